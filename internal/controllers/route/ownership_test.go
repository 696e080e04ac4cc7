package route_test

import (
	"slices"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about routes that must not be taken away, and those that must.

func routesTo(t sim.Test, vm providers.VMID) int {
	return len(slices.DeleteFunc(slices.Clone(t.Cloud.State().Routes), func(r sim.Route) bool { return r.VM != vm }))
}

func TestPausedLeaderSendsNoQueuedDelete(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		for i := 1; i <= 66; i++ {
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(i), VM: "long-gone"})
		}
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap = time.Second })
		t.Start()
		time.Sleep(2500 * time.Millisecond)
		resume := t.Pause()
		t.Cloud.Mend()
		for i := 1; i <= 66; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		t.Start()
		time.Sleep(3 * time.Minute)
		t.WantServed(names(1, 66)...)
		t.Cloud.OnRemove(func(route sim.Route, _ sim.State) { t.Errorf("%v was removed", route) })
		resume()
		time.Sleep(time.Minute)
	})
}

func TestNoWriteLeavesWithoutTheLease(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap = time.Second })
		t.Start()
		for i := 1; i <= 10; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		time.Sleep(2500 * time.Millisecond)
		t.SetLeaseHeld(false)
		writes := t.Cloud.RouteWrites()
		time.Sleep(time.Minute)
		t.WantCount("route writes", t.Cloud.RouteWrites()-writes, 0, 0)
		t.SetLeaseHeld(true)
		time.Sleep(2 * time.Minute)
		t.WantServed(names(1, 10)...)
	})
}

func TestHandMadeWideRouteStaysWhileItsVMExists(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(3)
		t.Cloud.AddVM("bastion")
		t.Cloud.AddRoute(sim.Route{Destination: cidr("10.244.192.0/18"), VM: "bastion"})
		t.Join("outside", cidr("192.168.0.0/16"))
		t.Join("around", cidr("10.244.0.0/17"))
		t.Start()
		time.Sleep(10 * time.Minute)
		t.WantCount("routes to the bastion", routesTo(t, "bastion"), 1, 1)
		t.Cloud.SetState("bastion", providers.StateTerminated)
		time.Sleep(15 * time.Second)
		t.WantCount("routes to the terminated bastion", routesTo(t, "bastion"), 0, 0)
	})
}

func TestWideRouteThatANodeHeldIsOurs(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(3)
		t.Seed("wide", cidr("10.244.192.0/18"))
		t.Start()
		time.Sleep(time.Minute)
		t.API.Remove("wide")
		time.Sleep(time.Minute)
		t.WantCount("routes", routesTo(t, "wide"), 0, 0)
	})
}

func TestRouteBesideAForeignOneIsGivenUpOnlyFromANewNode(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		t.SeedMany(5)
		t.Start()
		time.Sleep(time.Minute + time.Second)
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(200), Foreign: true})
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), Foreign: true})
		t.Join("a", sim.Range(200))
		time.Sleep(10 * time.Minute)
		t.WantClosed("a", plan.CauseForeignRoute, "")
		t.WantClosed("n1", plan.CauseForeignRoute, "")
		t.WantCount("routes to the new node", routesTo(t, "a"), 0, 0)
		t.WantCount("routes to the node that has pods", routesTo(t, "n1"), 1, 1)
		t.WantCount("route writes", t.Cloud.RouteWrites(), 2, 2)
	})
}

func TestBrakeStopsDeletesThatAreQueued(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(150)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap = 2 * time.Second })
		for _, name := range names(1, 25) {
			t.API.Remove(name)
		}
		time.Sleep(25 * time.Second)
		t.WantCount("deletes so far", t.Cloud.RouteWrites(), 1, 10)
		for _, name := range names(26, 75) {
			t.API.Remove(name)
		}
		time.Sleep(time.Millisecond)
		writes := t.Cloud.RouteWrites()
		time.Sleep(9 * time.Minute)
		t.WantCount("deletes under the brake", t.Cloud.RouteWrites()-writes, 0, 0)
	})
}

func TestImpossiblePodCIDRBlocksNobody(t *testing.T) {
	for text, cause := range map[string]plan.Cause{"10.244.0.0/16": plan.CauseDuplicateRange, "10.0.0.0/8": plan.CauseOutsideCluster} {
		sim.RunAll(t, func(t sim.Test) {
			t.SeedMany(2)
			t.Start()
			t.Join("greedy", cidr(text))
			time.Sleep(time.Minute)
			t.Join("a", sim.Range(9))
			t.Power("n2", providers.StateTerminated)
			time.Sleep(3 * time.Minute)
			t.WantServed("a", "n1")
			t.WantClosed("greedy", cause, "")
			t.WantCount("routes", len(t.Cloud.State().Routes), 2, 2)
		})
	}
}

func TestCIDROfANodeDeletedBeforeInitializationIsServedAgain(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		for i := 1; i <= 30; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		time.Sleep(time.Minute)
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteErr = sim.ErrOutage })
		t.Join("brief", sim.Range(31))
		time.Sleep(5 * time.Second)
		t.API.Remove("brief")
		t.API.Mend()
		t.Join("heir", sim.Range(31))
		time.Sleep(2 * time.Minute)
		t.WantServed("heir")
	})
}

func TestDeniedReplacesShareTheirListsOfNodes(t *testing.T) {
	large(t)
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		failWrites(t, errDenied)
		for i := 1; i <= 60; i++ {
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(i), VM: "long-gone"})
		}
		t.Start()
		for i := 1; i <= 60; i++ {
			t.Join(sim.Name(i), sim.Range(i))
			time.Sleep(time.Second)
		}
		time.Sleep(5 * time.Minute)
		lists := t.API.Lists()
		time.Sleep(10 * time.Minute)
		t.WantCount("lists in ten minutes", t.API.Lists()-lists, 5, 100)
	})
}
