package nodelifecycle_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim.

func vanish(t sim.Test, name string) {
	t.Cloud.Change(func(s *sim.State) { delete(s.VMs, providers.VMID(name)) })
	t.SetReady(name, false)
}

func wantNodes(t sim.Test, count int) {
	t.Helper()
	t.WantCount("Nodes", len(t.API.All()), count, count)
}

func wantEvent(t sim.Test, name, reason, text string) {
	t.Helper()
	if events := t.Events(name, reason); len(events) != 1 || !strings.Contains(events[0], text) {
		t.Errorf("%s events of %s = %q, want one with %q", reason, name, events, text)
	}
}

func started(t sim.Test, nodes int) {
	t.SeedMany(nodes)
	t.Start()
	time.Sleep(time.Minute + time.Second)
}

func TestTerminatedVMLosesItsNodeAtOnce(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		started(t, 1)
		t.Cloud.SetState("n1", providers.StateTerminated)
		time.Sleep(time.Minute)
		wantNodes(t, 1) // A Ready Node is never deleted.
		t.SetReady("n1", false)
		time.Sleep(time.Second)
		wantNodes(t, 0)
		t.WantCount("routes", len(t.Cloud.State().Routes), 0, 0)
		wantEvent(t, "n1", "DeletingNode", "terminated")
	})
}

func TestVanishedVMLosesItsNodeAfterTheWait(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		vanish(t, "n1")
		t.Start()
		time.Sleep(29 * time.Second)
		wantNodes(t, 2)
		time.Sleep(8 * time.Second)
		wantNodes(t, 1)
		t.WantCount("routes", len(t.Cloud.State().Routes), 1, 1)
		wantEvent(t, "n1", "DeletingNode", "lookups by ID")
	})
}

func TestNodeThatWasNeverInitialisedWaitsLonger(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		started(t, 1)
		for i, name := range []string{"late", "never"} {
			node := sim.NewNode(name, sim.Range(5+i))
			node.Spec.ProviderID = "sim://" + name
			t.API.Add(node)
			t.SetReady(name, false)
		}
		time.Sleep(4*time.Minute + 50*time.Second)
		wantNodes(t, 3)
		t.Cloud.AddVM("late")
		time.Sleep(30 * time.Second)
		wantNodes(t, 2)
		t.WantServed("late")
	})
}

func TestLiveVMKeepsItsUnreadyNode(t *testing.T) {
	for name, misbehave := range map[string]func(f *sim.Faults, second int){
		"no fault":          func(*sim.Faults, int) {},
		"outage":            func(f *sim.Faults, _ int) { f.ReadErr = sim.ErrOutage },
		"wrong account":     func(f *sim.Faults, _ int) { f.WrongAccount = true },
		"left out of lists": func(f *sim.Faults, _ int) { f.Unlisted = "n1" },
		"not found for 25 s in every 40": func(f *sim.Faults, second int) {
			if f.Denied = ""; second%40 < 25 {
				f.Denied = "n1"
			}
		},
		"not found, between errors": func(f *sim.Faults, second int) {
			if f.Denied, f.ReadErr = "n1", nil; second%30 < 15 {
				f.ReadErr = sim.ErrOutage
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				started(t, 3)
				t.SetReady("n1", false)
				for second := range 1200 {
					t.Cloud.Misbehave(func(f *sim.Faults) { misbehave(f, second) })
					time.Sleep(time.Second)
				}
				t.WantServed("n1", "n2", "n3")
				if name == "wrong account" {
					wantEvent(t, "n1", "NodeDeletionHeld", "no other Node's VM")
				}
			})
		})
	}
}

func TestNodesThatAreNotOursAreLeftAlone(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		for name, providerID := range map[string]string{"edge-1": "", "hybrid": "other://x"} {
			node := sim.Initialized(name)
			node.Spec.ProviderID = providerID
			t.API.Add(node)
			t.SetReady(name, false)
		}
		t.API.OnWrite(func(before, _ *v1.Node) {
			if before.Name != "n1" {
				t.Errorf("%s was written to", before.Name)
			}
		})
		started(t, 1)
		time.Sleep(time.Hour)
		wantNodes(t, 3)
	})
}

func TestBrakeLengthensTheWaitAndAScaleDownCompletes(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		started(t, 20)
		for i := 1; i <= 10; i++ {
			vanish(t, sim.Name(i))
		}
		time.Sleep(149 * time.Second)
		wantNodes(t, 20)
		wantEvent(t, "n1", "NodeDeletionHeld", "brake")
		t.WantCount("lookups by ID", t.Cloud.Calls("GetVMs"), 3, 30)
		time.Sleep(10 * time.Second)
		wantNodes(t, 10)
		t.WantCount("routes", len(t.Cloud.State().Routes), 10, 10)
	})
}

func TestStoppedVMGetsTheShutdownTaint(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		started(t, 1)
		shutDown := func() bool { return plan.HasTaint(t.API.Node("n1"), cloudproviderapi.TaintNodeShutdown) }
		t.Power("n1", providers.StateStopped)
		time.Sleep(time.Second)
		if !shutDown() {
			t.Fatal("no shutdown taint")
		}
		time.Sleep(time.Hour)
		t.Cloud.SetState("n1", providers.StateRunning)
		time.Sleep(15 * time.Second)
		if shutDown() {
			t.Fatal("the shutdown taint stays on a running VM's Node")
		}

		t.Power("n1", providers.StateStopped)
		time.Sleep(time.Minute)
		t.API.Edit("n1", func(node *v1.Node) { node.Labels = map[string]string{plan.IgnoreLabel: ""} })
		t.Power("n1", providers.StateRunning)
		time.Sleep(time.Second)
		if shutDown() {
			t.Fatal("the shutdown taint stays on a Node that was exempted meanwhile")
		}
	})
}

// interrupted runs a function in the middle of the first lookup that shows a terminated VM.
type interrupted struct {
	*sim.Cloud
	meanwhile func()
}

func (i interrupted) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	answers := i.Cloud.ListVMs(ctx, ids)
	if answers["n1"].VM.State == providers.StateTerminated {
		i.meanwhile()
	}
	return answers
}

func TestNodeThatChangesInMidDecisionSurvives(t *testing.T) {
	for name, change := range map[string]func(sim.Test){
		"re-created": func(t sim.Test) {
			t.API.Remove("n1")
			t.API.Add(sim.NewNode("n1", sim.Range(1)))
		},
		"Ready again": func(t sim.Test) { t.SetReady("n1", true) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.Backend = interrupted{t.Cloud, sync.OnceFunc(func() {
					t.Cloud.AddVM("n1")
					change(t)
				})}
				started(t, 1)
				t.Power("n1", providers.StateTerminated)
				time.Sleep(time.Minute)
				t.WantServed("n1")
			})
		})
	}
}
