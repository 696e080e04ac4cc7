package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// In these set-ups a route or a Node looks dead, and nothing proves that it is.

const unprovenRoutes = "routegate_unproven_routes"

// noWaits leaves a manager no excuse for not having acted yet.
var noWaits = []string{"--stale-read-window=0s", "--gate-grace-period=200ms", "--vm-not-found-wait=200ms"}

// joinAt joins a node for each of these fixed ranges, and waits until they are usable.
func (s *scenario) joinAt(prefix string, ranges ...int) (nodes []*rig.Node) {
	s.t.Helper()
	for _, i := range ranges {
		nodes = append(nodes, s.join(fmt.Sprint(prefix, "-", i), fixedRange(i)))
	}
	s.awaitUsable(nodes...)
	return nodes
}

// vmName is what an operator knows the node's VM by.
func (s *scenario) vmName(node *rig.Node) string {
	if s.onAWS() {
		return node.VM.ID
	}
	return node.VM.Name
}

func destination(podCIDR netip.Prefix) string { return fmt.Sprintf("destination=%q", podCIDR) }

func TestClusterRebuiltBesideTheOldOneTakesNoRoute(t *testing.T) {
	onBothClouds(t, func(blue *scenario) {
		blue.start(noWaits...)
		old := blue.joinAt("blue", 0, 1, 2)
		since := time.Now()

		green := newScenario(blue.t, rig.Options{Cloud: blue.Cloud})
		manager := green.start(noWaits...)
		rebuilt := green.joinAt("green", 10, 11, 12, 13)
		rebuiltSince := time.Now()
		green.stop(manager)
		manager = green.start(noWaits...)
		green.awaitReading(manager)
		green.outlast(2*time.Second, mockcloud.RouteReads)
		blue.expectUndisturbed(since, old...)

		green.awaitMetric(manager, 3, unprovenRoutes)
		planned, checked := green.readOnly(0, "plan"), green.readOnly(0, "check", "--service-account=kube-system/routegate")
		if len(planned.Writes) > 0 {
			green.t.Errorf("plan lists %+v", planned.Writes)
		}
		shared := checked.finding("shared-range")
		if shared.Status != "warning" || !strings.Contains(shared.Detail+shared.Remedy, "another cluster") {
			green.t.Errorf("check says %+v, want a warning of another cluster", shared)
		}
		for i, node := range old {
			podCIDR, vm := fixedRange(i).String(), blue.vmName(node)
			green.awaitMetric(manager, 1, unprovenRoutes, destination(fixedRange(i)), vm)
			if !containsAll(shared.Detail, podCIDR, vm) {
				green.t.Errorf("check does not name %s and %s: %s", podCIDR, vm, shared.Detail)
			}
			if !slices.ContainsFunc(planned.LeftAlone, func(r routeOutput) bool { return r.Destination == podCIDR && strings.Contains(r.Target, vm) }) {
				green.t.Errorf("plan does not leave %s to %s alone: %+v", podCIDR, vm, planned.LeftAlone)
			}
		}
		blue.expectCalls(mockcloud.RouteDeletes, 0)

		// The end of an old VM is proof, to either manager.
		blue.terminate(old[0])
		blue.awaitNoRoute(fixedRange(0))
		green.awaitMetric(manager, 2, unprovenRoutes)
		blue.expectUndisturbed(since, old[1:]...)
		green.expectUndisturbed(rebuiltSince, rebuilt...)
		green.judge()
	})
}

// A GCE route's name has room for only the first 26 bytes of the cluster's.
func TestClustersWhoseNamesDifferOnlyAtTheEndKeepTheirRoutes(t *testing.T) {
	on(t, mockcloud.GCE, func(blue *scenario) {
		blue.start(append(noWaits, "--cluster-name=payments-prod-europe-west1-blue")...)
		old := blue.joinAt("blue", 0, 1, 2)
		since := time.Now()

		green := newScenario(blue.t, rig.Options{Cloud: blue.Cloud})
		flags := append([]string{"--cluster-name=payments-prod-europe-west1-green"}, noWaits...)
		manager := green.start(flags...)
		green.joinAt("green", 10, 11, 12, 13)
		green.stop(manager)
		manager = green.start(flags...)
		green.awaitReading(manager)
		green.outlast(2*time.Second, mockcloud.RouteReads)
		blue.expectUndisturbed(since, old...)
		green.awaitMetric(manager, 3, unprovenRoutes)
		green.judge()
	})
}

func TestNewNodeWaitsForACIDRThatTheOldClusterUses(t *testing.T) {
	onBothClouds(t, func(blue *scenario) {
		blue.start(noWaits...)
		old := blue.joinAt("blue", 0)[0]
		since := time.Now()

		green := newScenario(blue.t, rig.Options{Cloud: blue.Cloud})
		manager := green.start(noWaits...)
		green.joinAt("green", 10, 11, 12)
		green.stop(manager)
		green.Cloud.ResetCalls()
		green.start(noWaits...)
		waiting := green.join("waiting", fixedRange(0))
		green.awaitInitialized(waiting)
		green.outlast(2*time.Second, mockcloud.RouteReads)
		green.expectNoWritesTo(fixedRange(0))

		words := []string{fixedRange(0).String(), blue.vmName(old), "cleanup --route"}
		green.awaitGated(waiting, plan.CauseRouteInUse, words...)
		if got := green.readOnly(1, "explain", waiting.Name).Nodes[0]; got.Cause != string(plan.CauseRouteInUse) || !containsAll(got.Message+got.Remedy, words...) {
			green.t.Errorf("explain says %+v, want %q", got, words)
		}
		if writes := green.readOnly(1, "plan").Writes; len(writes) > 0 {
			green.t.Errorf("plan lists %+v", writes)
		}
		green.expectStillGated(waiting)
		blue.expectUndisturbed(since, old)

		blue.terminate(old)
		green.awaitUsable(waiting)
		green.judge()
	})
}

func TestGracefulShutdownKeepsTheNodeAndItsRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start(noWaits...)
		node := s.joinAt("node", 0, 1)[0]
		since := time.Now()

		s.Cloud.SetState(node.VM.ID, mockcloud.Terminating)
		s.setReady(false, node)
		s.outlast(time.Second, mockcloud.VMReads)
		s.expectKept(node)
		s.awaitGated(node, plan.CauseVMStopping)

		// The kubelet may end before its last pod does.
		s.silence(node)
		s.outlast(time.Second, mockcloud.VMReads)
		s.expectKept(node)
		s.expectRoutedSince(since, node)

		s.Cloud.SetState(node.VM.ID, mockcloud.Terminated)
		s.awaitGone(node)
		s.awaitNoRoute(fixedRange(0))
	})
}

func TestNodeWhoseKubeletReportsOutlivesReadsThatMissItsVM(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start(noWaits...)
		node := s.joinAt("node", 0, 1)[0]
		since := time.Now()
		s.setReady(false, node)
		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.VMReads, HideVMs: []string{node.Name}})
		s.outlast(2*time.Second, mockcloud.VMReads)
		s.expectKept(node)
		s.expectRoutedSince(since, node)

		s.silence(node)
		s.awaitGone(node)
	})
}

// Only EC2 deletes a route by its destination, whatever it leads to by then.
func TestCleanupSparesRoutesThatWereMadeWhileItRan(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		const dead, reused = 60, 5
		others := len(s.Cloud.Routes())
		for i := range dead {
			s.seedDeadRoute(fixedRange(i))
		}
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteDeletes, Hold: true})
		var result rig.Result
		var err error
		var running sync.WaitGroup
		defer running.Wait()
		defer hold.Lift()
		running.Go(func() {
			result, err = s.Run(s.t.Context(), append(s.Args(s.Cluster.Kubeconfig), "--cluster-cidr="+clusterRanges, "cleanup", "--yes")...)
		})
		s.awaitHits(hold, 1)

		// Another manager gives the CIDRs that are last in the queue to new nodes.
		var heirs []*rig.Node
		for i := dead - reused; i < dead; i++ {
			s.expectNoWritesTo(fixedRange(i))
			heir := s.vendorsNode(fmt.Sprint("heir-", i), fixedRange(i), false)
			s.repoint(fixedRange(i), heir.VM, heir.UID)
			heirs = append(heirs, heir)
		}
		since := time.Now()
		hold.Lift()
		running.Wait()
		s.must(err)

		s.expectRoutedSince(since, heirs...)
		if left := len(s.Cloud.Routes()) - others; left != reused {
			s.t.Errorf("%d routes are left, want %d\n%s%s", left, reused, result.Stdout, result.Stderr)
		}
	})
}

func TestCleanupRemovesOneRouteWhileAManagerLeads(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		// Two Nodes were deleted while no manager watched, and their VMs run on.
		for i := range 2 {
			s.seedRoute(fixedRange(i), s.AddVM(mockcloud.VM{}), newUID())
		}
		manager := s.start("--leader-elect=true", "--stale-read-window=0s")
		live := s.joinAt("live", 2)[0]
		since := time.Now()
		heir := s.join("heir", fixedRange(0))
		s.awaitGated(heir, plan.CauseRouteInUse)

		s.readOnly(1, "cleanup", "--route="+fixedRange(0).String())
		s.command(s.Cluster.Kubeconfig, 0, "cleanup", "--route="+fixedRange(0).String(), "--yes")
		s.awaitUsable(heir)
		s.awaitMetric(manager, 1, unprovenRoutes)
		s.awaitMetric(manager, 1, unprovenRoutes, destination(fixedRange(1)))

		// A slip of the finger names the route of a node in service.
		result, err := s.Run(s.t.Context(), append(s.Args(s.Cluster.Kubeconfig),
			"--cluster-cidr="+clusterRanges, "cleanup", "--route="+fixedRange(2).String(), "--yes")...)
		s.must(err)
		if result.ExitCode == 0 || !strings.Contains(result.Stdout+result.Stderr, live.Name) {
			s.t.Errorf("exit code %d, want a refusal that names %s\n%s%s", result.ExitCode, live.Name, result.Stdout, result.Stderr)
		}
		s.expectUndisturbed(since, live)
		s.expectCalls(mockcloud.RouteDeletes, 1)
	})
}
