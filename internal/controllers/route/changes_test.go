package route_test

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about VMs and networks that change under a cluster.

func onOpening(t sim.Test, name string, check func(*v1.Node)) {
	t.API.OnWrite(func(before, after *v1.Node) {
		if after != nil && after.Name == name && t.Read(before).Gated() && !t.Read(after).Gated() {
			check(after)
		}
	})
}

func wantEvent(t sim.Test, name, reason string, texts ...string) {
	t.Helper()
	events := t.Events(name, reason)
	if len(events) != 1 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(events[0], text) }) {
		t.Errorf("%s events of %s = %q, want one with %q", reason, name, events, texts)
	}
}

func TestFirstNodeOfANewZoneOpensOnceItCanReachTheOthers(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(100)
		associate(t, "", sim.MainTable)
		t.Start()
		time.Sleep(2*time.Minute + time.Second)
		// No table can have a route for any of these three, so they hold nobody back.
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), Foreign: true, Table: "table-b"})
		t.Cloud.SetState("n2", providers.StateStopped)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap, f.Denied = 200*time.Millisecond, "n3" })
		// The table was last used by a cluster that is gone.
		for i := 4; i <= 100; i++ {
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(i), VM: "long-gone", Table: "table-b"})
		}
		addTables(t, "table-b")
		associate(t, "subnet-b", "table-b")
		t.Cloud.AddVM("a")
		t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.Subnet = "subnet-b" })
		t.API.Add(sim.NewNode("a", sim.Range(101)))
		onOpening(t, "a", func(*v1.Node) {
			for i := 4; i <= 100; i++ {
				if !t.Cloud.State().RoutedIn("table-b", providers.VMID(sim.Name(i)), sim.Range(i)) {
					t.Errorf("the gate opened, and the node cannot reach %s", sim.Name(i))
					return
				}
			}
		})
		time.Sleep(45 * time.Second)
		t.WantServed("a")
	})
}

func TestNodeThatCannotReachTheOthersSaysSo(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(10)
		addTables(t, "table-b")
		associate(t, "subnet-b", "table-b")
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(11), VM: "a", Table: "table-b"})
		t.Cloud.Misbehave(func(f *sim.Faults) { f.FullTable = "table-b" })
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(11), VM: "a"})
		t.Join("a", sim.Range(11))
		t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.Subnet = "subnet-b" })
		t.Start()
		time.Sleep(10 * time.Minute)
		t.WantClosed("a", "PeersNotRouted", "table-b")
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a")
	})
}

func TestOldNodeWhoseRepairFailsHoldsNoNewcomerBack(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Cloud.RemoveRoutes(sim.Range(1))
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Hang = sim.Range(1) })
		t.Start()
		time.Sleep(40 * time.Second)
		t.Join("a", sim.Range(11))
		time.Sleep(time.Second)
		t.WantServed("a")
	})
}

func TestNewcomerWaitsForOldNodesWhoseRepairsWereOnlyThrottled(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(10)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteErr = providers.Classify(providers.ErrThrottled, errors.New("refused")) })
		for i := 1; i <= 10; i++ {
			t.Cloud.RemoveRoutes(sim.Range(i))
		}
		// By now the repairs are retried once a minute, so the newcomer's create is the first to go through.
		time.Sleep(3*time.Minute + 20*time.Second)
		t.Cloud.Mend()
		t.Join("a", sim.Range(11))
		onOpening(t, "a", func(*v1.Node) {
			for i := 1; i <= 10; i++ {
				if !t.Cloud.State().Routed(providers.VMID(sim.Name(i)), sim.Range(i)) {
					t.Errorf("the gate opened, and the node cannot reach %s", sim.Name(i))
				}
			}
		})
		time.Sleep(2 * time.Minute)
		t.WantServed("a")
	})
}

// joinOnOwnRanges adds nodes n1 to nN, whose VMs own ranges 1 to N.
func joinOnOwnRanges(t sim.Test, count int) {
	t.CloudPodCIDRs, t.Options.ClusterRanges = true, []netip.Prefix{sim.ClusterRange}
	for i := 1; i <= count; i++ {
		t.Join(sim.Name(i))
		t.Cloud.SetPodCIDRs(sim.Name(i), sim.Range(i))
	}
	t.Start()
	time.Sleep(2 * time.Minute)
}

func remake(t sim.Test, name string, podCIDR netip.Prefix) {
	t.Cloud.AddVM(name)
	t.Cloud.SetPodCIDRs(name, podCIDR)
}

func TestVMsThatReturnWithOtherRangesWhileNoManagerRunsAreGated(t *testing.T) {
	for name, arrange := range map[string]func(t sim.Test, i int){
		"each other's": func(t sim.Test, i int) { remake(t, sim.Name(i), sim.Range(i%5+1)) },
		"new ones":     func(t sim.Test, i int) { remake(t, sim.Name(i), sim.Range(50+i)) },
		"each other's, and the Nodes have nonsense for annotations": func(t sim.Test, i int) {
			remake(t, sim.Name(i), sim.Range(i%5+1))
			t.API.Edit(sim.Name(i), func(node *v1.Node) { node.Annotations = map[string]string{"routegate.io/vm": `{"ranges":7`} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
				joinOnOwnRanges(t, 10)
				t.Stop()
				for i := 1; i <= 5; i++ {
					arrange(t, i)
				}
				t.Start()
				time.Sleep(t.Options.StaleReadWindow + 2*t.Options.Period)
				for _, name := range names(1, 5) {
					t.WantClosed(name, plan.CauseVMRangeChanged, "")
				}
				t.WantServed(names(6, 10)...)
				t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 0)
			})
		})
	}
}

func TestNoTwoNodesGetOneCloudRange(t *testing.T) {
	for _, noRoutes := range []bool{false, true} {
		sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
			t.NoRoutes = noRoutes
			joinOnOwnRanges(t, 2)
			remake(t, "n1", sim.Range(50))
			t.Join("heir")
			t.Cloud.SetPodCIDRs("heir", cidr("10.244.1.128/25"))
			time.Sleep(10 * time.Minute)
			if cidrs := t.Get("heir").PodCIDRs; len(cidrs) > 0 {
				t.Fatalf("the new Node got %v, which n1 has", cidrs)
			}
			if noRoutes {
				wantEvent(t, "heir", "CIDRNotAvailable", "n1", "10.244.1.128/25")
			} else {
				t.WantClosed("heir", plan.CauseDuplicateRange, "n1")
			}
			t.API.Remove("n1")
			time.Sleep(time.Minute)
			t.WantCount("pod CIDRs", len(t.Get("heir").PodCIDRs), 1, 1)
		})
	}
}

func TestIPv6RouteFollowsARangeThatChangedWhileNoManagerRan(t *testing.T) {
	sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
		setRange := func(text string) {
			t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.NativeRanges = []netip.Prefix{cidr(text)} })
		}
		t.Join("a", sim.Range(1), sim.Range6(1))
		setRange("2001:db8:1::/96")
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Power("a", providers.StateStopped)
		time.Sleep(time.Minute)
		t.Stop()
		setRange("2001:db8:2::/96")
		t.Power("a", providers.StateRunning)
		onOpening(t, "a", func(*v1.Node) {
			if !t.Cloud.State().Routed("a", sim.Range6(1)) {
				t.Error("the gate opened before the route followed")
			}
		})
		t.Start()
		time.Sleep(15 * time.Second)
		t.WantServed("a")
		t.Stop()
		writes := t.Cloud.RouteWrites()
		t.Start()
		time.Sleep(10 * time.Minute)
		t.WantCount("route writes of the next leader", t.Cloud.RouteWrites()-writes, 0, 0)
	})
}

var newAddress = v1.NodeAddress{Type: v1.NodeInternalIP, Address: "10.0.0.77"}

func returnChanged(t sim.Test, name string) {
	t.Power(name, providers.StateStopped)
	time.Sleep(time.Minute)
	t.Cloud.ChangeVM(name, func(vm *providers.VM) { vm.Addresses, vm.InstanceType = []v1.NodeAddress{newAddress}, "larger" })
	t.Power(name, providers.StateRunning)
}

func TestNodeIsBroughtUpToDateBeforeItsGateOpensAgain(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Join("a", sim.Range(1))
		t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.InstanceType = "small" })
		t.Start()
		time.Sleep(time.Minute)
		onOpening(t, "a", func(node *v1.Node) {
			if !slices.Equal(node.Status.Addresses, []v1.NodeAddress{newAddress}) || node.Labels[v1.LabelInstanceTypeStable] != "larger" {
				t.Errorf("the gate opened on a Node with %v and %v", node.Status.Addresses, node.Labels)
			}
		})
		returnChanged(t, "a")
		version := func() int { n, _ := strconv.Atoi(t.API.Node("a").ResourceVersion); return n }
		before := version()
		time.Sleep(15 * time.Second)
		t.WantServed("a")
		t.WantCount("changes of the Node, one of them for the shutdown taint", version()-before, 2, 4)
	})
}

func TestGateWaitsForAnotherManagerToCorrectTheAddress(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.NoCloudNode = true
		t.SeedMany(1)
		setAddress := func(address v1.NodeAddress) {
			t.API.Edit("n1", func(node *v1.Node) { node.Status.Addresses = []v1.NodeAddress{address} })
		}
		setAddress(t.Cloud.State().VMs["n1"].Addresses[0])
		t.Start()
		time.Sleep(2 * time.Minute)
		returnChanged(t, "n1")
		time.Sleep(time.Minute)
		t.WantClosed("n1", "NodeAddressOutdated", "10.0.0.1")
		setAddress(newAddress)
		time.Sleep(time.Second)
		t.WantServed("n1")
	})
}

func TestNodeThatRegistersAgainWithAnotherPodCIDRGetsAWarning(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(2 * time.Minute)
		removeNodes(t, "n1", "n2")
		time.Sleep(20 * time.Minute)
		t.API.Add(sim.NewNode("n1", sim.Range(7)))
		t.API.Add(sim.NewNode("n2", sim.Range(2)))
		time.Sleep(time.Minute)
		wantEvent(t, "n1", "PodCIDRChanged", sim.Range(1).String(), sim.Range(7).String())
		t.WantCount("warnings for the Node that has its old pod CIDR", len(t.Events("n2", "PodCIDRChanged")), 0, 0)
	})
}

func TestGateOpensOnlyOnARecentRead(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Cloud.HangTime = 100 * time.Second
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(sim.WriteTime / 2)
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteErr = sim.ErrOutage })
		time.Sleep(5 * time.Second)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.HangAll = true })
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(20 * time.Second)
		t.API.Mend()
		for range 120 {
			if time.Sleep(time.Second); !t.Get("a").Gated() {
				t.Fatal("the gate opened on the old read")
			}
		}
		t.Cloud.Mend()
		time.Sleep(3 * time.Minute)
		t.WantServed("a")
	})
}

func TestIgnoreLabelThatSaysFalseExemptsNoNode(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		for i, value := range []string{"False", "FALSE", "no"} {
			t.Cloud.AddVM(sim.Name(i))
			node := sim.NewNode(sim.Name(i), sim.Range(i))
			node.Labels[plan.IgnoreLabel] = value
			t.API.Add(node)
		}
		time.Sleep(time.Hour)
		t.WantServed("n0", "n1")
		wantRoutes(t, 2)
		wantEvent(t, "n2", "NodeExempt", plan.IgnoreLabel, "no route")
	})
}

func TestPluginsFalseBecomesRouteCreatedWithABackOff(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Start()
		time.Sleep(time.Minute)
		writeCondition(t, "n1", v1.ConditionFalse, "CiliumIsUp")
		time.Sleep(time.Second)
		if got := t.Get("n1").Condition.Cause; got != "RouteCreated" {
			t.Fatalf("the reason is %s", got)
		}
		writes := t.API.Writes()
		t.API.OnWrite(func(_, _ *v1.Node) { writeCondition(t, "n1", v1.ConditionFalse, "CiliumIsUp") })
		writeCondition(t, "n1", v1.ConditionFalse, "CiliumIsUp")
		time.Sleep(time.Hour)
		t.WantCount("Node writes in an hour", t.API.Writes()-writes, 3, 15)
		t.WantCount("RouteConfirmed events", len(t.Events("n1", "RouteConfirmed")), 0, 0)
	})
}

func TestKnownCauseStaysThroughAnOutage(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		t.Power("n1", providers.StateStopped)
		time.Sleep(time.Hour)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
		time.Sleep(time.Minute)
		t.WantClosed("n1", plan.CauseVMStopped, "")
		t.Stop()
		t.Start()
		time.Sleep(time.Minute)
		t.WantClosed("n1", plan.CauseVMStopped, "")
	})
}

// lateLabels is a cloud whose lookup of further labels fails at first.
type lateLabels struct {
	*sim.Cloud
	from time.Time
}

func (l lateLabels) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	answers := l.Cloud.ListVMs(ctx, ids)
	for id, answer := range answers {
		if time.Now().After(l.from) {
			answer.VM.Labels = map[string]string{"topology.k8s.aws/network-node-layer-1": "nn-1"}
			answers[id] = answer
		}
	}
	return answers
}

func TestLabelsThatALookupMissedAreAddedByTheNextRefresh(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Backend = lateLabels{t.Cloud, time.Now().Add(time.Minute)}
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(6 * time.Minute)
		if labels := t.API.Node("a").Labels; labels["topology.k8s.aws/network-node-layer-1"] != "nn-1" {
			t.Errorf("the labels are %v", labels)
		}
	})
}

func TestRouteThatTheLastLeaderDeletedOpensNoGate(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.API.Remove("n1")
		time.Sleep(15 * time.Second)
		t.Stop()
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 50 * time.Second })
		t.API.Add(sim.NewNode("n1", sim.Range(1)))
		onOpening(t, "n1", func(*v1.Node) {
			if !t.Cloud.State().Routed("n1", sim.Range(1)) {
				t.Error("the gate opened on the deleted route")
			}
		})
		t.Start()
		time.Sleep(2 * time.Minute)
		t.WantServed("n1")
	})
}

func TestEarlierNodesRouteToALostIPv6RangeIsWrittenAgain(t *testing.T) {
	sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
		for _, text := range []string{"2001:db8:1::/96", "2001:db8:2::/96"} {
			t.API.Remove("a")
			t.Join("a", sim.Range(1), sim.Range6(1))
			t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.NativeRanges = []netip.Prefix{cidr(text)} })
			t.Start()
			time.Sleep(2 * time.Minute)
			t.Stop()
			t.WantServed("a")
			wantRoutes(t, 2)
		}
	})
}
