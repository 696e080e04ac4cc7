package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// In these set-ups the manager could change a route or a Node that it has no right to.

// The AWS backend sends 50 deletes at once, and then five a second.
const deadRoutes, deletesAtOnce = 85, 50

// queueDeletes leaves the manager with deletes that wait in its rate limiter for some seconds.
func (s *scenario) queueDeletes() {
	s.t.Helper()
	s.Cloud.SetRateLimits(nil)
	for i := range deadRoutes {
		s.seedDeadRoute(fixedRange(i))
	}
	// Just after a paced delete, the next is 200 ms away: none is half sent.
	s.await("the deletes to be paced", func() bool { return s.Cloud.Count(mockcloud.RouteDeletes) > deletesAtOnce+5 })
}

func TestPausedLeaderSendsNoWriteWhenItWakes(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		const leadersKey = "AKIAPAUSED"
		election := []string{"--leader-elect=true", "--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s"}
		leader, err := s.StartManager(s.t.Context(), rig.ManagerOptions{
			Flags: slices.Concat(baseFlags, election), Env: []string{"AWS_ACCESS_KEY_ID=" + leadersKey},
		})
		s.must(err)
		s.inService(1)
		s.queueDeletes()
		leader.Signal(syscall.SIGSTOP)

		var heirs []*rig.Node
		for i := range deadRoutes {
			if len(s.Cloud.RoutesTo(fixedRange(i))) > 0 {
				heirs = append(heirs, s.join(fmt.Sprint("heir-", i), fixedRange(i)))
			}
		}
		s.start(election...)
		s.awaitUsable(append(heirs, s.join("joining"))...)

		woke := time.Now()
		leader.Signal(syscall.SIGCONT)
		_, err = leader.Wait(s.t.Context())
		s.must(err)
		late := slices.DeleteFunc(s.Cloud.Calls(mockcloud.Writes), func(c mockcloud.Call) bool { return c.Credential != leadersKey || c.Began.Before(woke) })
		if len(late) > 0 {
			s.t.Errorf("the old leader sent %d writes after it woke", len(late))
		}
		s.expectUndisturbed(woke, heirs...)
	})
}

func TestHandMadeWideRouteStaysWhileItsInstanceExists(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		s.start("--stale-read-window=0s")
		s.inService(2)
		wide := netip.MustParsePrefix("10.244.192.0/18")
		bastion := s.AddVM(mockcloud.VM{Name: "bastion", Forwarding: true})
		s.Cloud.AddRoute(mockcloud.Route{Destination: wide, VM: bastion.ID})
		for _, state := range []mockcloud.State{mockcloud.Running, mockcloud.Stopped} {
			s.Cloud.SetState(bastion.ID, state)
			s.outlast(time.Second, mockcloud.RouteReads)
			s.expectNoWritesTo(wide)
		}
		s.Cloud.SetState(bastion.ID, mockcloud.Terminated)
		s.awaitNoRoute(wide)
	})
}

func TestRouteMadeBesideAVPNsIsGivenUp(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start("--stale-read-window=0s")
		s.inService(1)
		// The VPN's route comes after the manager's last read, and before its create lands.
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		node := s.join("node-a", fixedRange(0))
		s.awaitHits(hold, 1)
		s.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: fixedRange(0), Gateway: s.gateway()})
		hold.Lift()

		s.awaitGated(node, plan.CauseForeignRoute, "office")
		s.await("our route to be given up", func() bool {
			routes := s.Cloud.RoutesTo(fixedRange(0))
			return s.Cloud.Count(mockcloud.RouteDeletes) > 0 && len(routes) == 1 && routes[0].Name == "office"
		})
		s.idle()
		if writes := s.writesTo(fixedRange(0)); len(writes) != 2 {
			s.t.Errorf("%d writes, want one create and one delete", len(writes))
		}
		s.expectStillGated(node)
	})
}

func TestBrakeStopsDeletesThatAreAlreadyWaiting(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		manager := s.start("--stale-read-window=0s")
		nodes := s.inService(20)
		first, more := nodes[:3], nodes[3:10]
		s.queueDeletes()
		for _, node := range first {
			s.deleteNode(node)
		}
		s.idle()
		for _, node := range more {
			s.deleteNode(node)
		}
		s.awaitMetric(manager, 1, "routegate_brake_engaged", `controller="routes"`)
		engaged := time.Now()

		// Routes to VMs that are gone are deleted under the brake too, so this drains the queue.
		for i := range deadRoutes {
			s.awaitNoRoute(fixedRange(i))
		}
		s.outlast(time.Second, mockcloud.RouteReads)
		late := 0
		for _, node := range slices.Concat(first, more) {
			writes := s.writesTo(rig.PodCIDRs(s.Watcher.Record(node.Name).Node)[0])
			if writes[len(writes)-1].Began.After(engaged) {
				late++
			}
		}
		// One may have been on the wire.
		if late > 1 {
			s.t.Errorf("%d routes to running VMs were deleted under the brake", late)
		}
	})
}

func TestNodeThatWasReadyWhileItsVMWasNotFoundIsHeld(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		s.start("--vm-not-found-wait=200ms", "--new-vm-not-found-wait=500ms")
		s.inService(1)
		vm := s.AddVM(mockcloud.VM{Name: "guest", Project: "210987654321"})
		node := s.register(vm, cluster.NodeSpec{ProviderID: vm.ProviderID, Initialized: true})
		s.outlast(2*time.Second, mockcloud.VMReads)
		s.silence(node)
		s.await("a decision", func() bool {
			return s.hasEvent(node, "reason=NodeDeletionHeld", nil) || !s.Watcher.Record(node.Name).Exists()
		})
		s.outlast(time.Second, mockcloud.VMReads)
		s.expectKept(node)
	})
}

func TestEmptyAnswerOfABrokenProxyIsAFailedRead(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start("--gate-grace-period=200ms", "--stale-read-window=0s")
		nodes := s.inService(2)
		s.idle()
		since := time.Now()
		s.Cloud.ResetCalls()
		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, Error: &mockcloud.Error{Status: http.StatusOK, Body: "{}"}})
		s.outlast(time.Second, mockcloud.RouteReads)
		s.expectCalls(mockcloud.Writes, 0)
		s.expectUndisturbed(since, nodes...)
	})
}
