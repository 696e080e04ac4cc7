package route_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
)

func restartWith(t sim.Test, observe bool) {
	t.Stop()
	t.Options.Observe = observe
	t.Start()
}

// So many nodes lack a route that the brake would keep them open, if they counted as in service.
func TestComingBackFromTheExitGatesTheNodesThatStillHaveNoRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		failWrites(t, errDenied)
		released, joined := []string{"a", "b", "c"}, []string{"d", "e", "f"}
		for i, name := range released {
			t.Join(name, sim.Range(10+i))
		}
		time.Sleep(5 * time.Minute)
		restartWith(t, true)
		for i, name := range joined {
			t.Join(name, sim.Range(20+i))
		}
		time.Sleep(time.Minute)
		for _, name := range append(released, joined...) {
			writeCondition(t, name, v1.ConditionFalse, "CalicoIsUp")
			t.WantOpen(name)
		}
		time.Sleep(time.Hour)

		restartWith(t, false)
		time.Sleep(5 * time.Second)
		for _, name := range append(released, joined...) {
			t.WantClosed(name, plan.CauseDenied, "")
		}
		t.WantServed("n1", "n2")
	})
}

func TestComingBackFromTheExitClosesNoHealthyNode(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.API.OnWrite(func(_, after *v1.Node) {
			if t.Read(after).Tainted {
				t.Errorf("%s was gated", after.Name)
			}
		})
		t.Options.Observe, t.Options.SettleDelay = true, 5*time.Second
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Hour)
		restartWith(t, false)
		time.Sleep(time.Minute)
		if t.WantServed("a"); t.Get("a").SkippedGate {
			t.Error("the node still counts as having skipped the gate")
		}

		// From now on it has the grace period of any node in service.
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(time.Minute)
		t.WantServed("a")
	})
}
