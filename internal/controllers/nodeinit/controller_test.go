package nodeinit_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim.

func wantInitialized(t sim.Test, name string, want bool) {
	t.Helper()
	if node := t.Get(name); node.Uninitialized == want {
		t.Fatalf("%s is %+v, want initialised to be %t", name, node, want)
	}
}

func wantWarning(t sim.Test, name, reason, text string) {
	t.Helper()
	if events := t.Events(name, reason); len(events) != 1 || !strings.Contains(events[0], text) {
		t.Errorf("%s events of %s = %q, want one with %q", reason, name, events, text)
	}
}

func TestGateIsSetInTheTwoWritesThatInitialise(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Cloud.Misbehave(func(f *sim.Faults) { f.LoseWrites = true })
		t.API.OnWrite(func(_, after *v1.Node) {
			if !t.Read(after).Gated() || len(after.Status.Addresses) == 0 {
				t.Errorf("a write leaves the taints %v and the addresses %v", after.Spec.Taints, after.Status.Addresses)
			}
		})
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Second)
		wantInitialized(t, "a", true)
		t.WantClosed("a", plan.CausePending, "Waiting")
		t.WantCount("Node writes", t.API.Writes(), 2, 2)
		t.WantCount("Synced events", len(t.Events("a", "Synced")), 1, 1)
	})
}

func TestNodeThatIsConfirmedByItsTurnNeedsOnlyTwoWrites(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		const nodes = 64
		var mu sync.Mutex
		writes := map[string]int{}
		t.API.OnWrite(func(before, _ *v1.Node) {
			mu.Lock()
			defer mu.Unlock()
			writes[before.Name]++
		})
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = 100 * time.Millisecond })
		t.Start()
		for i := 1; i <= nodes; i++ {
			t.Cloud.AddVM(sim.Name(i))
			node := sim.NewNode(sim.Name(i), sim.Range(i))
			kube.SetTaint(node, t.Options.TaintKey, true)
			kube.SetTaint(node, v1.TaintNodeNetworkUnavailable, true)
			t.API.Add(node)
		}
		time.Sleep(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		cheap := 0
		for name, count := range writes {
			t.WantServed(name)
			t.WantCount("taints of "+name, len(t.API.Node(name).Spec.Taints), 0, 0)
			if count == 2 {
				cheap++
			}
		}
		t.WantCount("nodes that took two writes", cheap, nodes/2, nodes)
	})
}

func TestPluginThatUndoesTheConditionAtOnceCannotStopInitialisation(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Cloud.Misbehave(func(f *sim.Faults) { f.LoseWrites = true })
		t.API.OnWrite(func(_, after *v1.Node) {
			if plan.ConditionOf(after).Status == v1.ConditionTrue {
				t.API.Edit("a", func(node *v1.Node) {
					sim.SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionFalse, "CiliumIsUp")
				})
			}
		})
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Second)
		if node := t.Get("a"); node.Uninitialized || !node.Tainted {
			t.Errorf("a is %+v, want it initialised and tainted", node)
		}
	})
}

func TestNoWriteIsSentForAVersionKnownToBeStale(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.NoRoutes = true
		t.Start()
		t.Join("a")
		time.Sleep(sim.ReadTime / 2)
		t.API.Disrupt(false, true)
		t.SetReady("a", true)
		time.Sleep(500 * time.Millisecond)
		t.WantCount("Node writes while the cache is behind", t.API.Writes(), 1, 1)
		t.API.Mend()
		time.Sleep(time.Millisecond)
		wantInitialized(t, "a", true)
	})
}

func TestNodeThatCannotBeInitialisedSaysWhyOnceAndRecovers(t *testing.T) {
	setNodeIP := func(t sim.Test, address string) {
		t.API.Edit("a", func(node *v1.Node) {
			node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: address}
		})
	}
	for text, harm := range map[string]func(sim.Test){
		"--node-ip 100.70.0.9": func(t sim.Test) { setNodeIP(t, "100.70.0.9") },
		"not found":            func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.Unlisted = "a" }) },
		"unavailable":          func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage }) },
		"policy forbids": func(t sim.Test) {
			t.API.Misbehave(func(f *sim.APIFaults) {
				f.WriteErr = apierrors.NewForbidden(v1.Resource("nodes"), "a", errors.New("policy forbids it"))
			})
		},
	} {
		t.Run(text, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.NoRoutes = true
				t.Join("a")
				harm(t)
				t.Start()
				time.Sleep(time.Hour)
				wantInitialized(t, "a", false)
				wantWarning(t, "a", "InitializationFailed", text)
				t.WantCount("lookups in an hour", t.Cloud.Calls("FindVMs"), 1, 200)
				t.Cloud.Mend()
				t.API.Mend()
				if strings.Contains(text, "node-ip") {
					setNodeIP(t, "10.0.0.2")
				}
				time.Sleep(21 * time.Second)
				wantInitialized(t, "a", true)
			})
		})
	}
}

func TestNodesThatWaitShareTheirLookups(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.NoRoutes = true
		t.Start()
		for i := range 50 {
			t.API.Add(sim.NewNode(sim.Name(i)))
			time.Sleep(700 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		before := t.Cloud.Calls("FindVMs")
		time.Sleep(10 * time.Minute)
		t.WantCount("lookups in ten minutes", t.Cloud.Calls("FindVMs")-before, 30, 90)
	})
}

func TestRefreshCostsOneLookupAndWritesOnlyChanges(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.NoRoutes = true
		t.SeedMany(50)
		t.Start()
		time.Sleep(time.Minute)
		lookups, writes := t.Cloud.Calls("ListVMs", "GetVMs"), t.API.Writes()
		t.Cloud.ChangeVM("n7", func(vm *providers.VM) {
			vm.Addresses = []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: "203.0.113.1"}}
		})
		time.Sleep(10 * time.Minute)
		t.WantCount("lookups", t.Cloud.Calls("ListVMs", "GetVMs")-lookups, 2, 2)
		t.WantCount("Node writes", t.API.Writes()-writes, 1, 1)
	})
}
