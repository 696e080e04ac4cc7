package route_test

import (
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about the proof that it takes to remove a route.

func forbidRemovals(t sim.Test) {
	t.Cloud.OnRemove(func(route sim.Route, _ sim.State) { t.Errorf("%+v was removed", route) })
}

func wantRoutes(t sim.Test, count int) {
	t.Helper()
	t.WantCount("routes", len(t.Cloud.State().Routes), count, count)
}

func removeNodes(t sim.Test, names ...string) {
	for _, name := range names {
		t.API.Remove(name)
	}
}

func TestClusterBuiltBesideAnotherLeavesItsRoutes(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Beside(func(old sim.Test) {
			for i := 11; i <= 13; i++ {
				old.Seed("old-"+sim.Name(i), sim.Range(i))
			}
			old.Power("old-n13", providers.StateStopped)
			forbidRemovals(t)
			forbidRemovals(old)
			old.Start()
			t.SeedMany(5)
			t.Start()
			time.Sleep(15 * time.Minute)
			t.WantServed(names(1, 5)...)
			old.WantServed("old-n11", "old-n12")
		})
	})
}

func TestNodeWithAnotherClustersPodCIDRWaits(t *testing.T) {
	for name, arrange := range map[string]func(old sim.Test){
		"running":       func(sim.Test) {},
		"shutting down": func(old sim.Test) { old.Cloud.SetState("old", providers.StateStopping) },
		"stopped":       func(old sim.Test) { old.Power("old", providers.StateStopped) },
		"suspended":     func(old sim.Test) { old.Cloud.Suspend("old") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.Beside(func(old sim.Test) {
					old.Seed("old", sim.Range(9))
					arrange(old)
					old.Start()
					t.SeedMany(3)
					t.Start()
					t.Join("new", sim.Range(9))
					time.Sleep(15 * time.Minute)
					t.WantClosed("new", plan.CauseRouteInUse, "to old in")
					t.WantClosed("new", plan.CauseRouteInUse, "cleanup --route "+sim.Range(9).String())
					t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 0)

					old.Power("old", providers.StateTerminated)
					time.Sleep(2 * time.Minute)
					t.WantServed("new")
				})
			})
		})
	}
}

func TestTwoManagersThatRaceForAPodCIDRSettle(t *testing.T) {
	for _, lead := range []time.Duration{0, 50 * time.Millisecond, 5 * time.Second} {
		sim.RunAll(t, func(t sim.Test) {
			t.Beside(func(other sim.Test) {
				time.Sleep(time.Minute)
				t.Cloud.AddVM("a")
				t.Cloud.AddVM("b")
				time.Sleep(time.Minute)
				t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 20 * time.Second })
				t.Start()
				other.Start()
				t.API.Add(sim.NewNode("a", sim.Range(1), sim.Range6(1)))
				time.Sleep(lead)
				other.API.Add(sim.NewNode("b", sim.Range(1), sim.Range6(1)))
				time.Sleep(10 * time.Minute)
				winner, loser := t, other
				if inService(t) == 0 {
					winner, loser = other, t
				}
				winner.WantServed(winner.API.All()[0].Name)
				loser.WantClosed(loser.API.All()[0].Name, plan.CauseRouteInUse, "")
				wantRoutes(t, 2)
			})
		})
	}
}

func TestManagersThatEachWonOneTableSettle(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Beside(func(other sim.Test) {
			t.Cloud.Change(func(s *sim.State) { s.Tables = append(s.Tables, "table-b") })
			t.Join("a", sim.Range(1))
			other.Join("b", sim.Range(1))
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "a"})
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "b", Table: "table-b"})
			t.Start()
			other.Start()
			time.Sleep(2 * time.Minute)
			t.WantServed("a")
			other.WantClosed("b", plan.CauseRouteInUse, "")
		})
	})
}

func TestRestartOrFailedReadReleasesNoRoute(t *testing.T) {
	for name, disturb := range map[string]func(sim.Test){
		"a restart": func(t sim.Test) {
			t.Stop()
			t.Start()
		},
		"one zone's reads fail": func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.HangZone = "zone-b" }) },
		"a VM is not found":     func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.Denied = "n1" }) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.SeedMany(15)
				t.Cloud.AddVMIn("zone-b", "n1")
				t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Forwarding = true })
				// A VM without the cluster's tag is known to be ours only by its Node.
				t.Cloud.ChangeVM("n2", func(vm *providers.VM) { vm.Tagged = false })
				forbidRemovals(t)
				t.Start()
				time.Sleep(2 * time.Minute)
				removeNodes(t, names(1, 4)...)
				time.Sleep(time.Minute)
				disturb(t)
				time.Sleep(8 * time.Minute)
				wantRoutes(t, 15)
			})
		})
	}
}

func TestHandMadeNarrowRouteStays(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(5)
		t.Cloud.AddVM("tagged")
		t.Cloud.AddRoute(sim.Route{Destination: cidr("10.244.200.0/28"), VM: "n1"})
		t.Cloud.AddRoute(sim.Route{Destination: cidr("10.244.201.1/32"), VM: "tagged"})
		forbidRemovals(t)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.API.Remove("n1")
		t.Cloud.OnRemove(nil)
		time.Sleep(15 * time.Minute)
		t.WantCount("routes to n1", routesTo(t, "n1"), 1, 1)
		wantRoutes(t, 6)
	})
}

func TestVMThatIsShuttingDownKeepsItsNodeAndRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Cloud.SetState("n1", providers.StateStopping)
		t.API.Edit("n1", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "KubeletNotReady") })
		time.Sleep(10 * time.Minute)
		t.WantClosed("n1", plan.CauseVMStopping, "shutting down")
		wantRoutes(t, 2)
		t.Power("n1", providers.StateTerminated)
		time.Sleep(time.Minute)
		t.WantCount("Nodes", len(t.API.All()), 1, 1)
		wantRoutes(t, 1)
	})
}

func TestDeletedNodesHoldTheirRoutesForTenMinutesAndNoGateOpen(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(15)
		t.Start()
		time.Sleep(2 * time.Minute)
		removeNodes(t, names(1, 4)...)
		time.Sleep(time.Minute)
		t.Cloud.RemoveRoutes(sim.Range(5))
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(5), Foreign: true})
		time.Sleep(2 * time.Minute)
		t.WantClosed("n5", plan.CauseForeignRoute, "")
		wantRoutes(t, 15)
		time.Sleep(8 * time.Minute)
		wantRoutes(t, 11)
	})
}

func TestRestartedVMWithoutARouteIsGatedUnderTheBrake(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Start()
		time.Sleep(2 * time.Minute)
		failWrites(t, errDenied)
		t.Cloud.RemoveRoutes(sim.ClusterRange)
		time.Sleep(time.Minute)
		t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Started = time.Now() })
		time.Sleep(time.Minute)
		t.WantClosed("n1", plan.CauseDenied, "")
		t.WantOpen(names(2, 10)...)
	})
}

func TestRouteOfANodeDeletedWhileNoManagerRanGoesWithItsVMOrItsNextNode(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		removeNodes(t, "n1", "n2")
		t.Start()
		time.Sleep(15 * time.Minute)
		wantRoutes(t, 10)
		t.Cloud.SetState("n1", providers.StateTerminated)
		t.API.Add(sim.NewNode("n2", sim.Range(20)))
		time.Sleep(15 * time.Second)
		t.WantServed("n2")
		wantRoutes(t, 9)
	})
}

func TestRouteOfAStoppedVMGoesAsSoonAsItsNodeDoes(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Start()
		for _, name := range names(1, 5) {
			t.Power(name, providers.StateStopped)
		}
		time.Sleep(2 * time.Minute)
		removeNodes(t, names(1, 5)...)
		time.Sleep(3 * time.Second)
		wantRoutes(t, 5)
	})
}

func TestStandbyKnowsWhichNodesWereDeletedBeforeItLed(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		lead := t.StartStandby()
		time.Sleep(time.Minute)
		removeNodes(t, "n1", "n2")
		t.API.Add(sim.NewNode("n2", sim.Range(2)))
		time.Sleep(15 * time.Second)
		lead()
		time.Sleep(time.Second)
		t.WantCount("routes to the deleted Node's VM", routesTo(t, "n1"), 0, 0)
		time.Sleep(t.Options.StaleReadWindow + t.Options.Period)
		t.WantServed("n2")
		t.WantCount("deletes", t.Cloud.Calls("DeleteRoute"), 1, 1)
		wantRoutes(t, 9)
	})
}

func TestVMThatHasMovedToAnotherClusterKeepsItsRouteThere(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Beside(func(other sim.Test) {
			t.SeedMany(3)
			t.Start()
			time.Sleep(time.Minute)
			t.API.Remove("n1")
			time.Sleep(2 * time.Minute)
			forbidRemovals(t)
			other.Start()
			other.API.Add(sim.NewNode("n1", sim.Range(1)))
			time.Sleep(10 * time.Minute)
			other.WantServed("n1")
		})
	})
}

func TestRouteInATableThatNothingUsesCostsNoNodeItsOwn(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		addTables(t, "a-spare")
		associate(t, "", sim.MainTable)
		t.Cloud.AddVM("old")
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "old", Table: "a-spare"})
		forbidClosing(t)
		forbidRemovals(t)
		t.Start()
		time.Sleep(10 * time.Minute)
		t.WantServed("n1")
	})
}

func TestAddressThatOurVMOnceHadProvesNothing(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true, SharedVPC: true}, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Hops = append([]providers.Hop{"nic-theirs"}, vm.Hops...) })
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Hops = vm.Hops[1:] })
		time.Sleep(time.Minute)
		t.Cloud.AddVM("theirs")
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(9), VM: "theirs"})
		time.Sleep(10 * time.Minute)
		wantRoutes(t, 3)
	})
}

func TestVMThatJoinsAnotherClusterWhileItsOldNodeStaysKeepsItsNewRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Beside(func(other sim.Test) {
			t.SeedMany(3)
			t.SetReady("n1", false)
			forbidRemovals(t)
			t.Start()
			other.Start()
			other.API.Add(sim.NewNode("n1", sim.Range(9)))
			time.Sleep(10 * time.Minute)
			other.WantServed("n1")
		})
	})
}

func TestNodeThatHasLostItsCIDRDoesNotTakeItBackInANewTable(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(3)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.RemoveRoutes(sim.Range(1))
		t.Beside(func(other sim.Test) {
			other.Seed("green", sim.Range(1))
			time.Sleep(5 * time.Minute)
			t.WantClosed("n1", plan.CauseRouteInUse, "green")
			// Until the other cluster's manager fills the new table, its route is only in one that no subnet uses.
			addTables(t, "table-b")
			associate(t, "", "table-b")
			time.Sleep(10 * time.Minute)
			t.WantCount("routes to the node that lost its CIDR", routesTo(t, "n1"), 0, 0)
			t.WantClosed("n1", plan.CauseRouteInUse, "green")
		})
	})
}

func TestNoRouteIsMadeInsideAnotherClustersWiderPodCIDR(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Beside(func(other sim.Test) {
			other.Seed("wide", cidr("10.244.8.0/23"))
			t.SeedMany(1)
			t.Join("a", sim.Range(9))
			t.Start()
			time.Sleep(10 * time.Minute)
			t.WantClosed("a", plan.CauseRouteInUse, "10.244.8.0/23")
			other.WantServed("wide")
		})
	})
}

func TestNewLeaderUsesNoProofThatTheLastOneHasSpentOrHeld(t *testing.T) {
	for name, meanwhile := range map[string]func(sim.Test){
		"the VM has joined another cluster": func(t sim.Test) {
			t.API.Remove("n1")
			time.Sleep(2 * time.Minute)
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "n1"})
		},
		"the brake is on": func(t sim.Test) {
			removeNodes(t, names(1, 4)...)
			time.Sleep(2 * time.Minute)
			t.API.Remove("n5")
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.SeedMany(10)
				t.Start()
				lead := t.StartStandby()
				time.Sleep(time.Minute)
				meanwhile(t)
				// Let the standby see the deleted Nodes first. If it saw them only as the leader, it would rightly remove their routes.
				synctest.Wait()
				t.Stop()
				lead()
				time.Sleep(5 * time.Minute)
				wantRoutes(t, 10)
			})
		})
	}
}
