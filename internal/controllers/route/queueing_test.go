package route_test

import (
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about who waits for whom.

func TestRoomInTheQuotaGoesToWholeNodes(t *testing.T) {
	for _, quota := range []int{10, 11} {
		sim.RunAll(t, func(t sim.Test) {
			t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = quota })
			// Each of the first nodes has only its IPv4 route, as if all twenty had raced for the room.
			for i := 1; i <= 20; i++ {
				t.Join(sim.Name(i), sim.Range(i), sim.Range6(i))
				if i <= quota {
					t.Cloud.AddRoute(sim.Route{Destination: sim.Range(i), VM: providers.VMID(sim.Name(i))})
				}
			}
			t.Start()
			time.Sleep(5 * time.Minute)
			t.WantCount("nodes in service", inService(t), 5, 5)
			writes := t.Cloud.RouteWrites()
			time.Sleep(10 * time.Minute)
			t.WantCount("route writes in ten minutes", t.Cloud.RouteWrites()-writes, 1, 24)
			t.Cloud.Mend()
			time.Sleep(2 * time.Minute)
			t.WantServed(names(1, 20)...)
		})
	}
}

func TestRepairGetsTheRoomBeforeANewNode(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = 10 })
		forbidClosing(t)
		t.Start()
		t.Join("a", sim.Range(11))
		for i := range 12 {
			time.Sleep(time.Minute + 7*time.Second)
			t.Cloud.RemoveRoutes(sim.Range(1))
			t.Join(sim.Name(20+i), sim.Range(20+i))
			time.Sleep(15 * time.Second)
			t.WantServed("n1")
			t.WantClosed("a", plan.CauseQuota, "")
		}
	})
}

func TestEveryNodeThatTheQuotaKeepsOutClosesOnceTheBrakeIsOff(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(20)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = 18 })
		t.Cloud.Change(func(s *sim.State) { s.Routes = nil })
		time.Sleep(10 * time.Minute)
		gated := 0
		for _, name := range names(1, 20) {
			if t.Get(name).Gated() {
				gated++
			}
		}
		t.WantCount("gated nodes", gated, 2, 2)
	})
}

func TestSlowNodeWritesDelayNoRepair(t *testing.T) {
	large(t)
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.NoCloudNode = true
		t.Start()
		time.Sleep(time.Minute)
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = 10 * time.Second })
		for i := 10; i < 210; i++ {
			t.Cloud.AddVM(sim.Name(i))
			t.API.Add(sim.Initialized(sim.Name(i), sim.Range(i)))
		}
		time.Sleep(15 * time.Second)
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(t.Options.Period)
		t.WantServed("n1")
	})
}

// wantPromptJoins has nodes join one after another, each in about the time of its route write.
func wantPromptJoins(t sim.Test) {
	t.Helper()
	for i := 220; i < 240; i++ {
		t.Cloud.AddVM(sim.Name(i))
		node := sim.NewNode(sim.Name(i), sim.Range(i))
		node.Spec.ProviderID = "sim://" + node.Name
		t.API.Add(node)
		time.Sleep(sim.WriteTime + 200*time.Millisecond)
		t.WantServed(node.Name)
	}
}

func TestStoppedNodesSlowNoJoin(t *testing.T) {
	large(t)
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(200)
		t.Start()
		time.Sleep(2 * time.Minute)
		for _, name := range names(1, 200) {
			t.Power(name, providers.StateStopped)
		}
		time.Sleep(5 * time.Minute)
		wantPromptJoins(t)
	})
}

func TestHangingZoneSlowsNoJoinElsewhere(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		t.SeedMany(3)
		t.Cloud.AddVMIn("zone-b", "far")
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.HangZone = "zone-b" })
		node := sim.NewNode("far", sim.Range(9))
		node.Spec.ProviderID = "sim://far"
		t.API.Add(node)
		time.Sleep(15 * time.Second)
		wantPromptJoins(t)
	})
}

// large marks a test that takes half a minute under the race detector. The smaller tests run the same code there.
func large(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under the race detector")
	}
}
