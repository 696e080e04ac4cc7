package route_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func names(from, to int) []string {
	var list []string
	for i := from; i <= to; i++ {
		list = append(list, sim.Name(i))
	}
	return list
}

func inService(t sim.Test) int {
	return len(slices.DeleteFunc(t.API.All(), func(node *v1.Node) bool { return !t.Read(node).InService() }))
}

func forbidClosing(t sim.Test) {
	t.API.OnWrite(func(before, after *v1.Node) {
		if t.Read(before).InService() && (after == nil || !t.Read(after).InService()) {
			t.Errorf("%s was taken out of service", before.Name)
		}
	})
}

func TestLostRouteIsRepairedWithinAPeriod(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		forbidClosing(t)
		t.Start()
		for range 20 {
			time.Sleep(time.Second)
			t.Cloud.RemoveRoutes(sim.Range(1))
			time.Sleep(t.Options.Period + sim.WriteTime + 2*sim.ReadTime)
			t.WantServed("n1", "n2")
		}
	})
}

func TestGraceRunsFromTheFirstUnthrottledRepair(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		failWrites(t, errThrottled)
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(10 * time.Minute)
		t.WantOpen("n1")
		failWrites(t, errDenied)
		time.Sleep(59 * time.Second)
		t.WantOpen("n1")
		time.Sleep(90 * time.Second)
		t.WantClosed("n1", plan.CauseDenied, "")
		t.WantServed("n2")
	})
}

func TestBadReadsCloseNothing(t *testing.T) {
	for name, fault := range map[string]func(*sim.Faults){
		"outage":                   func(f *sim.Faults) { f.ReadErr, f.WriteErr = sim.ErrOutage, sim.ErrOutage },
		"wrong account":            func(f *sim.Faults) { f.WrongAccount = true },
		"VM left out of lists":     func(f *sim.Faults) { f.Unlisted = "a" },
		"reads from before a join": func(f *sim.Faults) { f.Stale = 30 * time.Minute },
		"reads that go back":       func(f *sim.Faults) { f.Stale, f.Flicker = 30*time.Minute, true },
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.Cloud.AddVM("a")
				t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.Forwarding = true })
				time.Sleep(time.Hour)
				forbidClosing(t)
				t.Cloud.OnRemove(func(route sim.Route, _ sim.State) { t.Errorf("%v was removed", route) })
				t.Start()
				t.API.Add(sim.NewNode("a", sim.Range(1)))
				time.Sleep(time.Second)
				t.Cloud.Misbehave(fault)
				time.Sleep(20 * time.Minute)
				t.WantServed("a")
			})
		})
	}
}

func TestRangeIsHandedOnAndStaleReadsDoNotUndoIt(t *testing.T) {
	t.Run("in one process", func(t *testing.T) { handRangeOn(t, false) })
	t.Run("across a restart", func(t *testing.T) { handRangeOn(t, true) })
}

func handRangeOn(t *testing.T, restart bool) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.SetState("n1", providers.StateTerminated)
		t.API.Remove("n1")
		t.Cloud.AddVM("heir")
		time.Sleep(time.Minute)
		t.API.Add(sim.NewNode("heir", sim.Range(1)))
		t.Cloud.OnRemove(func(route sim.Route, _ sim.State) {
			if route.VM != "n1" {
				t.Errorf("%v was removed", route)
			}
		})
		t.Start()
		time.Sleep(time.Second)
		t.WantServed("heir")
		if t.Cloud.Flavour == (sim.Flavour{}) {
			t.WantCount("route writes where one step will do", t.Cloud.RouteWrites(), 1, 1)
		}
		if restart {
			t.Stop()
			t.Start()
		}
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 45 * time.Second })
		time.Sleep(5 * time.Minute)
		t.WantServed("heir", "n2")
	})
}

func TestStaleReadOfARouteThatWeDeletedConfirmsNothing(t *testing.T) {
	t.Run("the create fails", func(t *testing.T) { registerAgainAfterDelete(t, sim.Faults{WriteErr: errDenied}, plan.CauseDenied) })
	t.Run("the create is lost", func(t *testing.T) { registerAgainAfterDelete(t, sim.Faults{LoseWrites: true}, plan.CausePending) })
}

func registerAgainAfterDelete(t *testing.T, faults sim.Faults, cause plan.Cause) {
	faults.Stale = 50 * time.Second
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(time.Minute)
		t.API.Remove("n1")
		time.Sleep(25 * time.Second)
		t.WantCount("routes", len(t.Cloud.State().Routes), 1, 1)
		t.Cloud.Misbehave(func(f *sim.Faults) { *f = faults })
		t.API.Add(sim.NewNode("n1", sim.Range(1)))
		time.Sleep(20 * time.Second)
		t.WantClosed("n1", cause, "")
		t.Cloud.Mend()
		time.Sleep(time.Minute)
		t.WantServed("n1")
	})
}

func TestHungWriteDelaysNoOtherNode(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Hang = sim.Range(0) })
		t.Start()
		t.Join("stuck", sim.Range(0))
		time.Sleep(time.Second)
		for i := 1; i <= 50; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		time.Sleep(2 * time.Second)
		t.WantServed(names(1, 50)...)
		t.WantClosed("stuck", plan.CausePending, "")
	})
}

func TestQuota(t *testing.T) {
	large(t)
	sim.RunAll(t, func(t sim.Test) {
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = 100 })
		t.Start()
		for i := 1; i <= 200; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		time.Sleep(5 * time.Minute)
		t.WantCount("nodes in service", inService(t), 100, 100)
		var served []string
		for _, name := range names(1, 200) {
			if t.Get(name).InService() {
				served = append(served, name)
			} else {
				t.WantClosed(name, plan.CauseQuota, "quota")
			}
		}
		writes := t.Cloud.RouteWrites()
		time.Sleep(10 * time.Minute)
		t.WantCount("retries in ten minutes", t.Cloud.RouteWrites()-writes, 1, 12)

		for _, name := range served[:10] {
			t.Cloud.SetState(name, providers.StateTerminated)
			t.API.Remove(name)
		}
		time.Sleep(10 * time.Second)
		t.WantCount("nodes in service once dead routes have gone", inService(t), 100, 100)

		t.Cloud.Mend()
		time.Sleep(90 * time.Second)
		t.WantCount("nodes in service once the quota is raised", inService(t), 190, 190)
	})
}

func TestNewNodesGoBeforeCleanUp(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		failWrites(t, errThrottled)
		t.Join("a", sim.Range(9))
		time.Sleep(time.Second)
		t.Cloud.SetState("n1", providers.StateTerminated)
		t.API.Remove("n1")
		time.Sleep(30 * time.Second)
		t.WantCount("deletes while a new node is throttled", t.Cloud.Calls("DeleteRoute"), 0, 0)
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a")
		t.WantCount("routes", len(t.Cloud.State().Routes), 2, 2)
	})
}

func TestBrakeKeepsTheClusterOpen(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		forbidClosing(t)
		t.Start()
		failWrites(t, errDenied)
		t.Cloud.RemoveRoutes(sim.ClusterRange)
		time.Sleep(30 * time.Minute)
		t.WantCount("brake events", len(t.Events("n1", "BrakeEngaged")), 1, 2)
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed(names(1, 10)...)
	})
}

func TestWrongViewOfTheNodesTakesNoRoute(t *testing.T) {
	large(t)
	for name, arrange := range map[string]func(sim.Test){
		"an empty cluster": func(sim.Test) {},
		"another cluster, with the same ranges": func(t sim.Test) {
			for i := 1; i <= 30; i++ {
				t.Join("other-"+sim.Name(i), sim.Range(i))
			}
		},
	} {
		for _, size := range []int{1, 3, 20} {
			t.Run(name+"/"+sim.Name(size), func(t *testing.T) {
				sim.RunAll(t, func(t sim.Test) {
					t.SeedMany(size)
					for _, name := range names(1, size) {
						t.API.Remove(name)
					}
					arrange(t)
					t.Cloud.OnRemove(func(route sim.Route, _ sim.State) { t.Errorf("%v was removed", route) })
					t.Join("free", sim.Range(99))
					for range 2 {
						t.Stop()
						t.Start()
						time.Sleep(15 * time.Minute)
					}
					// The manager is at work: it routes what it can, and says why it leaves the rest.
					t.WantServed("free")
					if t.API.Node("other-n1") != nil {
						t.WantClosed("other-n1", plan.CauseRouteInUse, "to n1 ")
						t.WantServed("other-n30")
					}
				})
			})
		}
	}
}

func TestMassDeletionOfNodesLeavesRoutesWhileTheVMsRun(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Start()
		for _, name := range names(1, 10) {
			time.Sleep(time.Second)
			t.API.Remove(name)
		}
		time.Sleep(9 * time.Minute)
		t.WantCount("routes", len(t.Cloud.State().Routes), 10, 10)
		for _, name := range names(1, 10) {
			t.Cloud.SetState(name, providers.StateTerminated)
		}
		time.Sleep(15 * time.Second)
		t.WantCount("routes", len(t.Cloud.State().Routes), 0, 0)
	})
}

func TestStalledWatchTakesNoRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(10)
		t.Start()
		time.Sleep(time.Second)
		t.API.Disrupt(false, true)
		// Behind the manager's back one node joins, and another takes over n1's range.
		t.Seed("unseen", sim.Range(11))
		t.API.Remove("n1")
		t.Cloud.RemoveRoutes(sim.Range(1))
		t.Seed("heir", sim.Range(1))
		time.Sleep(30 * time.Minute)
		t.WantServed("unseen", "heir")
	})
}

func TestTwoClaimsOnOneRangeCauseNoTugOfWar(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Start()
		t.Join("a-twin", sim.Range(1))
		t.Join("x", sim.Range(2))
		t.Join("y", sim.Range(2))
		time.Sleep(30 * time.Minute)
		t.WantServed("n1", "x")
		t.WantClosed("a-twin", plan.CauseDuplicateRange, "n1")
		t.WantClosed("y", plan.CauseDuplicateRange, "x")
		t.WantCount("route writes", t.Cloud.RouteWrites(), 1, 1)
		t.Power("n1", providers.StateTerminated)
		time.Sleep(time.Minute)
		t.WantServed("a-twin")
	})
}

func TestTableTaggedLaterIsBackFilled(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(3)
		forbidClosing(t)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.Change(func(s *sim.State) { s.Tables = append(s.Tables, "table-b") })
		time.Sleep(11 * time.Second)
		t.WantServed(names(1, 3)...)
	})
}

func TestStopWaitsForTheWriteUnderWay(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(sim.WriteTime)
		t.WantCount("routes before the stop", len(t.Cloud.State().Routes), 0, 0)
		t.Stop()
		t.WantCount("routes after it", len(t.Cloud.State().Routes), 1, 1)
	})
}

func TestLaggingCacheCausesNoStormOfConflicts(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Start()
		time.Sleep(time.Second)
		for i := 1; i <= 20; i++ {
			t.Join(sim.Name(i), sim.Range(i))
		}
		time.Sleep(time.Millisecond)
		t.API.Disrupt(false, true)
		for _, name := range names(1, 20) {
			t.SetReady(name, true)
		}
		time.Sleep(10 * time.Minute)
		t.WantCount("writes from the stale cache", t.API.Writes(), 1, 2*20)
		t.API.Disrupt(false, false)
		time.Sleep(time.Minute)
		t.WantServed(names(1, 20)...)
	})
}
