package route_test

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim.

var (
	errDenied    = providers.Classify(providers.ErrDenied, errors.New("no permission to create routes"))
	errThrottled = providers.Classify(providers.ErrThrottled, errors.New("slow down"))
)

func failWrites(t sim.Test, err error) { t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteErr = err }) }

func writeCondition(t sim.Test, name string, status v1.ConditionStatus, reason string) {
	t.API.Edit(name, func(node *v1.Node) { sim.SetCondition(node, v1.NodeNetworkUnavailable, status, reason) })
}

func TestJoinIsGatedUntilReadBack(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.API.OnWrite(func(_, after *v1.Node) {
			if !t.Read(after).Gated() && !t.Cloud.State().Routed("a", sim.Range(1)) {
				t.Errorf("the node is schedulable without a route: %v", after.Spec.Taints)
			}
		})
		t.Start()
		time.Sleep(time.Second)
		t.Join("a", sim.Range(1), sim.Range6(1))
		time.Sleep(sim.WriteTime)
		t.WantClosed("a", plan.CausePending, "Waiting")
		time.Sleep(200 * time.Millisecond)
		t.WantServed("a")
		t.WantCount("route writes", t.Cloud.RouteWrites(), 2, 2)
		t.WantCount("Node writes", t.API.Writes(), 4, 4)
		t.WantCount("confirmation events", len(t.Events("a", "RouteConfirmed")), 1, 1)
	})
}

func TestClosedGateSaysWhy(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(sim.Test)
		cause   plan.Cause
		text    string
	}{
		"throttled":   {func(t sim.Test) { failWrites(t, errThrottled) }, plan.CauseThrottled, "slow down"},
		"denied":      {func(t sim.Test) { failWrites(t, errDenied) }, plan.CauseDenied, "no permission"},
		"lost writes": {func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.LoseWrites = true }) }, plan.CausePending, "Waiting"},
		"outage":      {func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage }) }, plan.CauseCloudUnreadable, "unavailable"},
		"unlisted VM": {func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.Unlisted = "a" }) }, plan.CauseNoProviderID, "no VM"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				tc.arrange(t)
				t.Start()
				t.Join("a", sim.Range(1))
				time.Sleep(10 * time.Minute)
				t.WantClosed("a", tc.cause, tc.text)
				t.WantCount("events that name the cause", len(t.Events("a", string(tc.cause))), 1, 2)
				t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 16)
				t.Cloud.Mend()
				time.Sleep(90 * time.Second)
				t.WantServed("a")
			})
		})
	}
}

func TestNodeWaitsForItsPodRange(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		t.Join("a")
		time.Sleep(time.Minute)
		t.WantClosed("a", plan.CauseNoPodRange, "podCIDRs")
		t.API.Edit("a", func(node *v1.Node) { node.Spec.PodCIDRs = []string{sim.Range(1).String()} })
		time.Sleep(time.Second)
		t.WantServed("a")
	})
}

func TestPluginThatKeepsWritingFalseCausesNoLoop(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		failWrites(t, errDenied)
		t.API.OnWrite(func(_, after *v1.Node) {
			if plan.ConditionOf(after).Cause != "CiliumIsUp" {
				writeCondition(t, "a", v1.ConditionFalse, "CiliumIsUp")
			}
		})
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Hour)
		if !t.Get("a").Tainted {
			t.Fatal("the plugin's False opened the gate")
		}
		t.WantCount("Node writes in an hour", t.API.Writes(), 3, 25)
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a")
	})
}

func TestConfirmedNodeKeepsAnotherWritersTrue(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(3)
		writeCondition(t, "n1", v1.ConditionTrue, "CalicoIsDown")
		writeCondition(t, "n2", v1.ConditionFalse, "FlannelIsUp")
		writeCondition(t, "n3", v1.ConditionTrue, "NoRouteCreated")
		t.Start()
		time.Sleep(time.Minute)
		for name, want := range map[string]plan.Cause{"n1": "CalicoIsDown", "n2": "RouteCreated", "n3": "RouteCreated"} {
			if node := t.Get(name); node.Condition.Cause != want || node.Tainted {
				t.Errorf("%s is %+v, want reason %s and no taint", name, node, want)
			}
		}
	})
}

func TestIdleClusterIsQuiet(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(100)
		for i := 1; i <= 10; i++ {
			t.SetReady(sim.Name(i), false)
		}
		t.Start()
		time.Sleep(time.Second)
		reads := func() int { return t.Cloud.Calls("ListRoutes", "ListVMs", "GetVMs", "FindVMs") }
		t.WantCount("reads at start", reads(), 2, 5)
		readsBefore, writesBefore := reads(), t.API.Writes()
		for range 60 {
			time.Sleep(10 * time.Second)
			t.SetReady("n50", true)
		}
		t.WantCount("reads in ten minutes", reads()-readsBefore, 120, 130)
		t.WantCount("Node writes", t.API.Writes()-writesBefore, 0, 0)
		t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 0)
	})
}

func TestExemptedNodeIsReleasedAndKeepsItsRoute(t *testing.T) {
	for _, label := range []string{plan.IgnoreLabel, "pool"} {
		t.Run(label, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.Options.NodeSelector, _ = labels.Parse("!pool")
				t.SeedMany(1)
				failWrites(t, errDenied)
				t.Start()
				t.Join("a", sim.Range(2))
				time.Sleep(time.Minute)
				t.WantClosed("a", plan.CauseDenied, "")
				for _, name := range []string{"a", "n1"} {
					t.API.Edit(name, func(node *v1.Node) { node.Labels = map[string]string{label: "x"} })
				}
				time.Sleep(time.Second)
				t.Cloud.Mend()
				writes := t.Cloud.RouteWrites()
				t.Power("n1", providers.StateTerminated)
				time.Sleep(10 * time.Minute)
				if node := t.Get("a"); node.Gated() || node.Condition.Status != "" {
					t.Errorf("a is %+v, want no taint and no condition", node)
				}
				t.WantOpen("n1")
				t.WantCount("route writes", t.Cloud.RouteWrites()-writes, 0, 0)
			})
		})
	}
}

func TestObserveRoutesButDoesNotGate(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		failWrites(t, errDenied)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		t.Stop()
		t.Options.Observe = true
		t.Start()
		t.Join("b", sim.Range(2))
		time.Sleep(time.Minute)
		for _, name := range []string{"a", "b"} {
			if node := t.Get(name); node.Gated() || node.Condition.Status != "" {
				t.Errorf("%s is %+v, want no taint and no condition", name, node)
			}
		}
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a", "b")
	})
}

func TestSettleDelay(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Options.SettleDelay = 33 * time.Second
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(33 * time.Second)
		t.WantClosed("a", plan.CausePending, "")
		time.Sleep(time.Second)
		t.WantServed("a")
	})
}

func TestNodeThatJoinsWithoutTheTaintIsGatedAndTheGapReported(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.NoCloudNode = true
		failWrites(t, errDenied)
		t.Start()
		time.Sleep(time.Second)
		for i, name := range []string{"bare", "plugin", "tainted"} {
			node := sim.Initialized(name, sim.Range(i))
			switch name {
			case "plugin":
				sim.SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionFalse, "FlannelIsUp")
			case "tainted":
				node.Spec.Taints = []v1.Taint{{Key: t.Options.TaintKey, Effect: v1.TaintEffectNoSchedule}}
			}
			t.Cloud.AddVM(name)
			t.API.Add(node)
		}
		time.Sleep(time.Second)
		for name, gaps := range map[string]int{"bare": 1, "plugin": 1, "tainted": 0} {
			t.WantClosed(name, plan.CauseDenied, "")
			t.WantCount("gap events of "+name, len(t.Events(name, "GateGap")), gaps, gaps)
		}
	})
}

func TestStoppedVMIsClosedUntilItsNextBootIsConfirmed(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Start()
		time.Sleep(time.Minute)
		t.Power("n1", providers.StateStopped)
		time.Sleep(time.Second)
		t.WantClosed("n1", plan.CauseVMStopped, "")

		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 45 * time.Second })
		time.Sleep(40 * time.Second)
		t.WantClosed("n1", plan.CauseVMStopped, "")

		t.Cloud.Mend()
		time.Sleep(8 * time.Hour)
		t.Power("n1", providers.StateRunning)
		time.Sleep(11 * time.Second)
		t.WantServed("n1")

		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 45 * time.Second })
		time.Sleep(30 * time.Second)
		t.WantServed("n1")
		t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 0)
	})
}

func TestVMReplacedUnderItsNameIsCheckedAnew(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		t.SeedMany(1)
		t.Start()
		time.Sleep(time.Minute + time.Second)
		t.Cloud.AddVM("n1")
		t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Forwarding = false })
		time.Sleep(10 * time.Second)
		t.WantClosed("n1", plan.CauseForwardingOff, "Turn it on")
	})
}
