package nodeipam_test

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics/testutil"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim.

func poolOf(cidr string, bits int) plan.Pool {
	return plan.Pool{Ranges: []netip.Prefix{netip.MustParsePrefix(cidr)}, Bits: bits}
}

// run gives the manager a pool of eight /24s, which are sim.Range(0) to sim.Range(7).
func run(t *testing.T, test func(sim.Test)) {
	t.Helper()
	sim.RunAll(t, func(t sim.Test) {
		t.Pools = []plan.Pool{poolOf("10.244.0.0/21", 24)}
		test(t)
	})
}

func wantCIDRs(t sim.Test, name string, want ...netip.Prefix) {
	t.Helper()
	if got := t.Get(name).PodCIDRs; !slices.Equal(got, want) {
		t.Fatalf("%s has %v, want %v", name, got, want)
	}
}

// joinAndWant adds a node, which must get this CIDR and be served.
func joinAndWant(t sim.Test, name string, want int) {
	t.Helper()
	t.Join(name)
	time.Sleep(2 * time.Second)
	wantCIDRs(t, name, sim.Range(want))
	t.WantServed(name)
}

func terminate(t sim.Test, name string) {
	t.Power(name, providers.StateTerminated)
	t.API.Remove(name)
	time.Sleep(time.Minute)
}

func TestTheCIDRsGoInTheWriteThatInitialises(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Pools = []plan.Pool{poolOf("fd00:10::/48", 64), t.Pools[0]}
		t.API.OnWrite(func(before, after *v1.Node) {
			if len(before.Spec.PodCIDRs) != len(after.Spec.PodCIDRs) != (before.Spec.ProviderID != after.Spec.ProviderID) {
				t.Errorf("the pod CIDRs and the provider ID came apart: %+v", after.Spec)
			}
		})
		t.Start()
		time.Sleep(time.Minute)
		t.Join("a")
		time.Sleep(2 * time.Second)
		wantCIDRs(t, "a", sim.Range6(0), sim.Range(0))
		t.WantServed("a")
		t.WantCount("Node writes", t.API.Writes(), 1, 4)
	})
}

func TestEveryModeGivesEveryNodeACIDR(t *testing.T) {
	for name, arrange := range map[string]func(sim.Test){
		"another manager initialises": func(t sim.Test) { t.NoCloudNode = true; t.Join("a") },
		"the gate is off":             func(t sim.Test) { t.Options.Observe = true; t.Join("a") },
		"its VM is never found":       func(t sim.Test) { t.API.Add(sim.NewNode("a")) },
		"initialised already":         func(t sim.Test) { t.Cloud.AddVM("a"); t.API.Add(sim.Initialized("a")) },
		"routes are off, and cannot be read": func(t sim.Test) {
			t.NoRoutes = true
			t.Cloud.Change(func(s *sim.State) { s.Tables = nil })
			t.Join("a")
		},
		"another provider's Node": func(t sim.Test) {
			node := sim.Initialized("a")
			node.Spec.ProviderID = "metal://a"
			t.API.Add(node)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t sim.Test) {
				arrange(t)
				t.Start()
				time.Sleep(7 * time.Second)
				wantCIDRs(t, "a", sim.Range(0))
			})
		})
	}
}

func TestNoCIDROverlapsARouteANodeOrTheServices(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Pools[0].Services = []netip.Prefix{sim.Range(4)}
		for _, destination := range []string{"0.0.0.0/0", "10.0.0.0/8", "10.244.0.0/21", "10.244.0.0/23", "10.244.3.77/32"} {
			t.Cloud.AddRoute(sim.Route{Destination: netip.MustParsePrefix(destination), Foreign: true})
		}
		t.API.Add(sim.NewNode("unrouted", netip.MustParsePrefix("10.244.2.128/25")))
		t.Start()
		time.Sleep(time.Minute + time.Second)
		// Another cluster makes this one between two periodic reads.
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(5), Foreign: true})
		joinAndWant(t, "a", 6)
	})
}

func TestNothingIsGivenOutWhileTheRoutesCannotBeRead(t *testing.T) {
	run(t, func(t sim.Test) {
		tables := t.Cloud.State().Tables
		t.Cloud.Change(func(s *sim.State) { s.Tables = nil })
		t.Start()
		t.Join("a")
		time.Sleep(time.Minute)
		wantCIDRs(t, "a")
		if events := t.Events("a", "CIDRNotAvailable"); t.Get("a").Uninitialized || len(events) != 1 || !strings.Contains(events[0], "routes cannot be read") {
			t.Fatalf("want it initialised, with one event: %+v, %q", t.Get("a"), events)
		}
		t.Cloud.Change(func(s *sim.State) { s.Tables = tables })
		time.Sleep(20 * time.Second)
		wantCIDRs(t, "a", sim.Range(0))
	})
}

func TestTheLongestFreedCIDRIsUsedFirst(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Start()
		for i := range 7 {
			joinAndWant(t, sim.Name(i), i)
		}
		for _, i := range []int{4, 1, 5} {
			terminate(t, sim.Name(i))
		}
		for i, want := range []int{7, 4, 1, 5} {
			joinAndWant(t, sim.Name(10+i), want)
		}
	})
}

func TestANewLeaderKeepsTheOrder(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Start()
		for i := range 6 {
			joinAndWant(t, sim.Name(i), i)
		}
		terminate(t, "n2")
		lead := t.StartStandby()
		time.Sleep(time.Second)
		terminate(t, "n1")
		t.Stop()
		lead()
		for i, want := range []int{6, 7, 2, 1} {
			joinAndWant(t, sim.Name(10+i), want)
		}
	})
}

func TestAFullRangeIsACauseAndAMetric(t *testing.T) {
	run(t, func(t sim.Test) {
		wantFree := func(want float64) {
			t.Helper()
			free, err := testutil.GetGaugeMetricValue(metrics.FreePodCIDRs.WithLabelValues("ipv4"))
			size, _ := testutil.GetGaugeMetricValue(metrics.PodCIDRs.WithLabelValues("ipv4"))
			if free != want || size != 8 || err != nil {
				t.Fatalf("%v of %v are free (%v), want %v of 8", free, size, err, want)
			}
		}
		t.SeedMany(7)
		t.Start()
		time.Sleep(10 * time.Second)
		wantFree(1)
		joinAndWant(t, "last", 0)
		t.Join("late")
		time.Sleep(time.Minute)
		t.WantClosed("late", plan.CauseClusterCIDRFull, "every /24 of [10.244.0.0/21]")
		t.WantCount("events", len(t.Events("late", "CIDRNotAvailable")), 1, 1)
		wantFree(0)

		// The CIDR is not free while its route is left.
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteErr = sim.ErrOutage })
		terminate(t, "n3")
		wantCIDRs(t, "late")
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		wantCIDRs(t, "late", sim.Range(3))
		t.WantServed("late")
	})
}

func wantDistinct(t sim.Test) {
	t.Helper()
	holders := map[string]string{}
	for _, node := range t.API.All() {
		if len(node.Spec.PodCIDRs) == 0 || holders[node.Spec.PodCIDRs[0]] != "" {
			t.Fatalf("%s has %v, and the others %v", node.Name, node.Spec.PodCIDRs, holders)
		}
		holders[node.Spec.PodCIDRs[0]] = node.Name
	}
}

func TestAWriteWhoseAnswerIsLostKeepsItsCIDR(t *testing.T) {
	run(t, func(t sim.Test) {
		t.NoCloudNode = true
		t.Start()
		time.Sleep(time.Minute)
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteErr = errors.New("a webhook refuses") })
		t.Join("a")
		t.Join("b")
		time.Sleep(5 * time.Minute)
		// The cache never shows that the writes have landed.
		t.API.Disrupt(false, true)
		t.API.Misbehave(func(f *sim.APIFaults) { *f = sim.APIFaults{LoseReplies: true} })
		time.Sleep(5 * time.Minute)
		t.API.Mend()
		t.Join("c")
		time.Sleep(time.Minute)
		wantDistinct(t)
		wantCIDRs(t, "c", sim.Range(2))
	})
}

// lastLeaderGives sends the write of a leader that is gone. It lands after the delay, if the Node has not changed.
func lastLeaderGives(t sim.Test, name string, cidr netip.Prefix, delay time.Duration) {
	node := t.API.Node(name).DeepCopy()
	node.Spec.PodCIDRs = []string{cidr.String()}
	time.AfterFunc(delay, func() { _, _ = t.API.Update(t.Context(), node, metav1.UpdateOptions{}) })
}

func TestANewLeaderWaitsForItsCache(t *testing.T) {
	run(t, func(t sim.Test) {
		t.NoCloudNode, t.NoRoutes = true, true
		t.Join("a")
		// The cache shows the new leader's first write to "a", but not the Node that has a CIDR just after it.
		var once sync.Once
		t.API.OnWrite(func(_, _ *v1.Node) {
			once.Do(func() {
				time.AfterFunc(time.Millisecond, func() {
					t.API.Disrupt(false, true)
					t.API.Add(sim.NewNode("unseen", sim.Range(0)))
				})
			})
		})
		t.Start()
		time.Sleep(time.Minute)
		wantCIDRs(t, "a")
		t.API.Mend()
		time.Sleep(time.Minute)
		wantCIDRs(t, "a", sim.Range(1))
	})
}

func TestALateWriteOfTheLastLeaderTakesNoCIDRTwice(t *testing.T) {
	for _, late := range []string{"a", "b"} {
		for _, delay := range []time.Duration{500 * time.Millisecond, 1500 * time.Millisecond, 2500 * time.Millisecond} {
			run(t, func(t sim.Test) {
				t.NoCloudNode, t.NoRoutes = true, true
				t.Join("a")
				t.Join("b")
				t.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = time.Second })
				lastLeaderGives(t, late, sim.Range(0), delay)
				time.Sleep(time.Second)
				t.Start()
				time.Sleep(time.Minute)
				wantDistinct(t)
			})
		}
	}
}

func TestNodesThatCannotBeFencedHoldOthersUpOnlyForAWhile(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Join("a")
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteErr = sim.ErrWebhookConflict })
		t.Start()
		time.Sleep(3 * time.Minute)
		lists := t.API.Lists()
		time.Sleep(time.Minute)
		t.WantCount("further lists", t.API.Lists()-lists, 0, 0)
		t.API.Mend()
		time.Sleep(time.Minute)
		wantCIDRs(t, "a", sim.Range(0))
	})
}

func TestAnotherAllocatorIsReported(t *testing.T) {
	run(t, func(t sim.Test) {
		t.Start()
		time.Sleep(time.Minute)
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = 10 * time.Second })
		t.Join("a")
		time.Sleep(time.Second)
		t.API.Edit("a", func(node *v1.Node) { node.Spec.PodCIDRs = []string{sim.Range(5).String()} })
		t.API.Mend()
		time.Sleep(time.Minute)
		t.WantCount("events", len(t.Events("a", "CIDRAssignedElsewhere")), 1, 1)
		joinAndWant(t, "b", 0)
	})
}

func TestABurstTakesThreeWritesForEachNode(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		const count = 200
		t.Pools = []plan.Pool{poolOf("10.244.0.0/16", 24)}
		t.Start()
		time.Sleep(time.Minute)
		for i := range count {
			t.Join(sim.Name(i))
		}
		time.Sleep(time.Minute)
		wantDistinct(t)
		for i := range count {
			t.WantServed(sim.Name(i))
		}
		t.WantCount("Node writes", t.API.Writes(), 3*count, 3*count+20)
	})
}
