package route_test

import (
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about VMs and managers that stop and start.

func TestNewBootIsNotConfirmedByRoutesReadBeforeIt(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		t.SeedMany(1)
		t.Start()
		time.Sleep(2*time.Minute + time.Second)
		failWrites(t, errThrottled)
		t.Cloud.AddVM("n1")
		t.Cloud.RemoveRoutes(sim.Range(1))
		t.SetReady("n1", false) // Has the VM looked up before the routes are.
		time.Sleep(time.Second)
		t.SetReady("n1", true)
		time.Sleep(time.Second)
		t.WantClosed("n1", plan.CauseThrottled, "")
	})
}

func TestStopThatAnotherControllerSeesClosesTheGate(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Options.Period = time.Hour
		t.SeedMany(1)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Power("n1", providers.StateStopped)
		time.Sleep(time.Second)
		t.WantClosed("n1", plan.CauseVMStopped, "")
	})
}

func TestStaleStopAfterARestartClosesNothing(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.SetState("n1", providers.StateStopped)
		time.Sleep(time.Hour)
		t.Cloud.SetState("n1", providers.StateRunning)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 45 * time.Second })
		forbidClosing(t)
		t.Start()
		time.Sleep(5 * time.Minute)
		t.WantServed("n1")
	})
}

func TestWaitForQuotaDoesNotOutliveAStop(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = 1 })
		t.Start()
		t.Join("a", sim.Range(2))
		time.Sleep(time.Minute)
		t.Power("a", providers.StateStopped)
		time.Sleep(time.Minute)
		t.Cloud.Mend()
		t.Power("a", providers.StateRunning)
		time.Sleep(15 * time.Second)
		t.WantServed("a")
	})
}

func TestRouteFoundMisdirectedAtStartIsRepairedWithoutClosing(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.Change(func(s *sim.State) { s.Routes[0].VM = "n2" })
		forbidClosing(t)
		t.Start()
		time.Sleep(t.Options.StaleReadWindow + t.Options.Period + time.Second)
		t.WantServed("n1", "n2")
	})
}

func TestInitializationResumesPromptlyAfterALongOutage(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		// In this mode no write of the gate's wakes the stock controller.
		t.Options.Observe = true
		t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Hour)
		t.Cloud.Mend()
		time.Sleep(21 * time.Second)
		t.WantServed("a")
	})
}
