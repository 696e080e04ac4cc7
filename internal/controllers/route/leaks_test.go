package route_test

import (
	"testing"
	"time"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func TestDeadRouteAroundOtherNodesPodCIDRsGoes(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Seed("wide", sim.ClusterRange)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		t.Power("wide", providers.StateTerminated)
		time.Sleep(5 * time.Minute)
		t.WantServed("a")
		t.WantCount("routes to the dead VM", routesTo(t, "wide"), 0, 0)
	})
}

// With cloud pod CIDRs, the routes are read only while there may be any.
func TestDeadRouteOfAMigratingClusterGoesOnceTheAccountIsRight(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.CloudPodCIDRs = true
		t.SeedMany(1)
		t.Cloud.SetState("n1", providers.StateTerminated)
		t.API.Remove("n1")
		t.Join("alias")
		t.Cloud.SetPodCIDRs("alias", sim.Range(2), sim.Range6(2))
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WrongAccount = true })
		t.Start()
		time.Sleep(5 * time.Minute)
		t.Cloud.Mend()
		time.Sleep(3 * time.Minute)
		t.WantCount("routes", len(t.Cloud.State().Routes), 0, 0)
	})
}

func TestLastRouteOfAMigratingClusterGoesAfterAnOutage(t *testing.T) {
	for name, before := range map[string]time.Duration{"from the start": 0, "later": time.Minute} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.CloudPodCIDRs = true
				t.SeedMany(1)
				outage := func() { t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage }) }
				if before == 0 {
					outage()
				}
				t.Start()
				time.Sleep(before)
				outage()
				time.Sleep(time.Minute)
				t.Cloud.SetState("n1", providers.StateTerminated)
				t.API.Remove("n1")
				time.Sleep(time.Minute)
				t.Cloud.Mend()
				time.Sleep(3 * time.Minute)
				t.WantCount("routes", len(t.Cloud.State().Routes), 0, 0)
			})
		})
	}
}
