package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func wantRouteCount(t sim.Test, count int) {
	t.Helper()
	t.WantCount("routes", len(t.Cloud.State().Routes), count, count)
}

func TestRouteThatLacksProofIsNamedAndGoesOnlyOnTheOperatorsWord(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		grantAll(t)
		t.SeedMany(5)
		wantFinding(t, "shared-range", providers.StatusOK)
		t.API.Remove("n4")
		t.API.Remove("n5")
		t.Join("heir", sim.Range(4))
		command := "cleanup --route 10.244.4.0/24 --yes"
		wantFinding(t, "shared-range", providers.StatusWarning, "another cluster", "10.244.4.0/24 to n4", "10.244.5.0/24 to n5", command)
		wantExplained(t, "heir", plan.CauseRouteInUse, "to n4", command)
		wantText(t, fmt.Sprint(decode[planReport](t, Attention, "plan").LeftAlone), "n4", "n5", command)
		t.WantCount("left alone", len(decode[cleanupReport](t, Attention, "cleanup", "--include-in-use").LeftAlone), 2, 2)

		t.API.Disrupt(true, false)
		decode[cleanupReport](t, Attention, "cleanup", "--route", "10.244.1.0/24", "--yes")
		t.API.Mend()

		t.Start()
		time.Sleep(time.Minute)
		add(t, ours(), heldLease("routegate", "host_routegate"))
		decode[cleanupReport](t, Attention, "cleanup", "--route", "10.244.4.0/24")
		decode[cleanupReport](t, Attention, "cleanup", "--route", "10.244.1.0/24", "--yes")
		wantRouteCount(t, 5)
		decode[cleanupReport](t, Fine, "cleanup", "--route", "10.244.4.0/24", "--yes")
		time.Sleep(15 * time.Second)
		t.WantServed("heir", "n1")
		wantRouteCount(t, 5)

		out, _ := execute(t, "cleanup", "--route", "10.244.4.1/24")
		wantText(t, out, "like 10.244.7.0/24")
	})
}

func TestCleanupLeavesARouteThatWasMadeWhileItRan(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		for i := 1; i <= 110; i++ {
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(i), VM: "long-gone"})
		}
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap = 500 * time.Millisecond })
		// The first of these deletes are already waiting in the rate limiter.
		taken := []int{22, 24, 60, 61, 110}
		time.AfterFunc(5*time.Second, func() {
			for _, i := range taken {
				t.Cloud.RemoveRoutes(sim.Range(i))
				t.Seed(sim.Name(i), sim.Range(i))
			}
		})
		t.WantCount("kept", decode[*cleanupReport](t, Attention, "cleanup", "--yes").count(stateKept), 5, 5)
		for _, i := range taken {
			t.WantServed(sim.Name(i))
		}
		wantRouteCount(t, 5)
	})
}

func TestCheckWarnsOfAClusterWithAnotherNameInTheSameRange(t *testing.T) {
	sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
		grantAll(t)
		t.SeedMany(1)
		t.Cloud.AddVM("theirs")
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(8), VM: "theirs", Foreign: true, Name: "by-hand"})
		wantFinding(t, "shared-range", providers.StatusOK)
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(9), VM: "theirs", Foreign: true, Name: "prod-0a1b2c3d-0000-4000-8000-000000000001"})
		wantFinding(t, "shared-range", providers.StatusWarning, "10.244.9.0/24 to theirs")
	})
}
