package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestReadsFromBeforeTheJoinCloseNoGate(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--gate-grace-period=3s")
		before := time.Now()
		nodes := s.inService(3)
		since := time.Now()
		for _, every := range []int{2, 1} {
			routes := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: before, Every: every})
			vms := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.VMReads, AsOf: before, Every: every + 1})
			s.outlast(4*time.Second, mockcloud.RouteReads)
			routes.Lift()
			vms.Lift()
		}
		s.expectUndisturbed(since, nodes...)
		s.expectCalls(mockcloud.RouteDeletes, 0)
	})
}

func TestReadsThatShowAPredecessorCostTheHeirNothing(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--gate-grace-period=3s")
		old := s.join("old", fixedRange(0))
		s.awaitUsable(old)
		before := time.Now()
		s.deleteNode(old)
		s.Cloud.SetState(old.VM.ID, mockcloud.Terminated)
		heir := s.join("heir", fixedRange(0))
		s.awaitUsable(heir)
		since := time.Now()

		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: before, Every: 2})
		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.VMReads, AsOf: before, Every: 3})
		s.outlast(4*time.Second, mockcloud.RouteReads)
		s.expectUndisturbed(since, heir)
	})
}

func TestReadThatShowsADeletedRouteOpensNoGate(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start()
		node := s.join("node-a", fixedRange(0))
		s.awaitUsable(node)
		before := time.Now()
		s.deleteNode(node)
		s.awaitNoRoute(fixedRange(0))

		stale := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: before})
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		again := s.joinVM(node.VM, fixedRange(0))
		s.awaitHits(hold, 1)
		s.idle()
		s.expectStillGated(again)
		stale.Lift()
		hold.Lift()
		s.awaitExactRoutes(again)
	})
}

func TestHungWriteDelaysNoOtherNodeAndIsGivenUp(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		hang := s.Cloud.Inject(mockcloud.Fault{Destination: fixedRange(0), Hang: true, Times: 1})
		s.start()
		stuck := s.join("stuck", fixedRange(0))
		s.awaitHits(hang, 1)
		others := s.inService(5)
		if ended := s.writesTo(fixedRange(0))[0].Ended; !ended.IsZero() {
			s.t.Error("the others got in only after the hung call had ended")
		}
		// The fault is never lifted, so only the call's own deadline can end it.
		s.awaitExactRoutes(append(others, stuck)...)
	})
}

func TestRouteQuota(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const room, count = 10, 20
		foreign := len(s.Cloud.Routes())
		s.Cloud.SetRouteQuota(foreign + room)
		for i := range room {
			s.seedDeadRoute(fixedRange(i))
		}
		nodes := s.joinMany("node", count)
		s.start()
		s.await("the dead routes to make room, and the other nodes to name the quota", func() bool {
			usable, refused := 0, 0
			for _, node := range nodes {
				if s.Watcher.Usable(node.Name) == nil {
					usable++
				} else if n := s.Watcher.Record(node.Name).Node; n != nil && gatedFor(n, plan.CauseQuota) {
					refused++
				}
			}
			return usable == room && refused == count-room
		})

		s.idle()
		s.Cloud.ResetCalls()
		s.await("sixteen reads", func() bool { return s.Cloud.Count(mockcloud.RouteReads) >= 16 })
		if retries := s.Cloud.Count(mockcloud.RouteCreates); retries >= count-room {
			s.t.Errorf("%d retries for %d waiting nodes", retries, count-room)
		}
		s.Cloud.SetRouteQuota(foreign + count)
		s.awaitExactRoutes(nodes...)
	})
}

func TestBurstStaysUnderEC2sLimits(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		nodes := s.joinMany("node", 70) // The buckets hold 50.
		s.start()
		s.awaitUsable(nodes...)
		calls := s.Cloud.Calls(mockcloud.API)
		total := len(calls)
		if throttled := len(slices.DeleteFunc(calls, func(c mockcloud.Call) bool { return !c.Throttled })); throttled*20 > total {
			s.t.Errorf("%d of %d calls were throttled", throttled, total)
		}
	})
}

func TestThrottlingThatWasNotForeseenIsBackedOffFrom(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const count = 12
		s.Cloud.SetRateLimits(map[mockcloud.Op]mockcloud.RateLimit{mockcloud.RouteWrites: {Burst: 3, PerSecond: 3}})
		nodes := s.joinMany("node", count)
		s.start()
		s.awaitExactRoutes(nodes...)
		if calls := s.Cloud.Count(mockcloud.RouteWrites); calls > 5*count {
			s.t.Errorf("%d calls for %d routes", calls, count)
		}
	})
}

func TestThrottledNewNodeGoesBeforeCleanUp(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		throttle := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Fail: mockcloud.Throttled})
		s.start()
		s.createPods(1)
		node := s.join("node-a")
		s.awaitGated(node, plan.CauseThrottled)
		s.seedDeadRoute(fixedRange(0))
		s.idle()
		s.expectOnlyTheGateHolds()
		s.expectCalls(mockcloud.RouteDeletes, 0)
		throttle.Lift()
		s.awaitExactRoutes(node)
	})
}

func TestDriftIsRepairedWithinAPeriod(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--route-reconciliation-period=1s", "--stale-read-window=0s")
		nodes := s.inService(2)
		node, podCIDR := nodes[0], s.rangeOf(nodes[0])
		drifts := []func(){
			func() { s.removeRoutesTo(podCIDR) },
			func() { s.repoint(podCIDR, nodes[1].VM, node.UID) },
		}
		if s.onAWS() {
			drifts = append(drifts, func() { s.Cloud.UpdateVM(node.Name, func(vm *mockcloud.VM) { vm.Forwarding = false }) })
		}
		for i, drift := range drifts {
			s.outlast(0, mockcloud.RouteReads) // The last write has been read back.
			s.Cloud.ResetCalls()
			drift()
			s.awaitExactRoutes(nodes...)
			// Each period has one read. The rest of the allowance is for a slow machine.
			repair := s.Cloud.Calls(mockcloud.Writes)[0].Began
			reads := slices.DeleteFunc(s.Cloud.Calls(mockcloud.RouteReads), func(c mockcloud.Call) bool { return c.Began.After(repair) })
			if len(reads) > 4 {
				s.t.Errorf("drift %d was repaired only after %d reads", i, len(reads))
			}
		}
		s.expectNeverClosed(nodes...)
	})
}

func TestDriftThatCannotBeRepairedClosesTheGateAfterTheGrace(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const grace = 2 * time.Second
		s.start("--gate-grace-period=" + grace.String())
		nodes := s.inService(3)
		lost, deaf := nodes[0], nodes[1]
		setForwarding := func(on bool) { s.Cloud.UpdateVM(deaf.Name, func(vm *mockcloud.VM) { vm.Forwarding = on }) }
		denial := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.Writes, Fail: mockcloud.Denied})
		since := time.Now()
		s.removeRoutesTo(s.rangeOf(lost))
		setForwarding(false)

		s.await("a gate to close", func() bool { return s.Watcher.Record(lost.Name).Closings+s.Watcher.Record(deaf.Name).Closings > 0 })
		if took := time.Since(since); took < grace {
			s.t.Errorf("a gate closed after only %s", took)
		}
		s.awaitGated(lost, plan.CauseDenied)
		s.awaitGated(deaf, map[bool]plan.Cause{true: plan.CauseDenied, false: plan.CauseForwardingOff}[s.onAWS()])
		s.awaitEvent(lost, "RouteLost")
		s.expectUndisturbed(since, nodes[2])

		denial.Lift()
		setForwarding(true)
		s.awaitUsable(nodes...)
	})
}

func TestCloudFailureIsNoNodeFailure(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]mockcloud.Fault{
		"outage":              {{Fail: mockcloud.Outage}},
		"expired credentials": {{Fail: mockcloud.Expired}},
		"failed page":         {{PageSize: 1}, {Page: 2, Fail: mockcloud.Internal}},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(s *scenario) {
				if s.onAWS() {
					s.Cloud.AddTable(mockcloud.Table{Tags: mockcloud.ClusterTags(s.ClusterName)})
				}
				s.start("--gate-grace-period=200ms", "--vm-not-found-wait=200ms", "--stale-read-window=0s")
				nodes := s.inService(3)
				since := time.Now()
				var injections []*mockcloud.Injection
				for _, fault := range faults {
					injections = append(injections, s.Cloud.Inject(fault))
				}
				s.silence(nodes[2])
				joining := s.join("joining")
				s.outlast(time.Second, mockcloud.RouteReads)
				s.outlast(0, mockcloud.VMReads)
				s.expectStillGated(joining)

				for _, injection := range slices.Backward(injections) {
					injection.Lift()
				}
				s.awaitUsable(joining)
				s.expectUndisturbed(since, nodes...)
				s.expectCalls(mockcloud.RouteDeletes, 0)
			})
		})
	}
}

func TestZoneOutageHarmsNoNode(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--gate-grace-period=200ms", "--vm-not-found-wait=200ms")
		zones := s.Cloud.Layout().Zones
		nodes := []*rig.Node{s.joinVM(s.AddVM(mockcloud.VM{Zone: zones[0]})), s.joinVM(s.AddVM(mockcloud.VM{Zone: zones[1]}))}
		s.awaitUsable(nodes...)
		since := time.Now()
		s.Cloud.Inject(mockcloud.Fault{ZoneDown: zones[1]})
		s.silence(nodes[1])
		s.outlast(time.Second, mockcloud.VMReads)

		vm := s.AddVM(mockcloud.VM{Zone: zones[0]})
		s.awaitUsable(s.register(vm, cluster.NodeSpec{ProviderID: vm.ProviderID}))
		s.expectUndisturbed(since, nodes...)
	})
}

func TestBrakeKeepsTheClusterOpenWhenEveryRouteIsLost(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		manager := s.start("--gate-grace-period=1s")
		nodes := s.inService(6)
		denial := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.Writes, Fail: mockcloud.Denied})
		s.Cloud.RemoveRoutes(func(r mockcloud.Route) bool { return r.VM != "" })
		for _, node := range nodes {
			s.awaitEvent(node, "BrakeEngaged")
		}
		s.awaitMetric(manager, 1, "routegate_brake_engaged", `controller="routes"`)
		s.idle()
		s.expectNeverClosed(nodes...)

		denial.Lift()
		s.awaitExactRoutes(nodes...)
		s.awaitMetric(manager, 0, "routegate_brake_engaged", `controller="routes"`)
		s.expectNeverClosed(nodes...)
	})
}
