package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const nodeKind = `kind="node"`

func shutDown(node *corev1.Node) bool { return rig.HasTaint(node, cloudproviderapi.TaintNodeShutdown) }

// stopVM stops a VM, and waits until the manager has seen that.
func (s *scenario) stopVM(node *rig.Node) {
	s.t.Helper()
	s.Cloud.SetState(node.VM.ID, mockcloud.Stopped)
	s.silence(node)
	s.awaitNode(node.Name, "the shutdown taint", shutDown)
	s.awaitGated(node, plan.CauseVMStopped)
}

func TestOnlyADeletedVMLosesItsNodeAndRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		manager := s.start("--vm-not-found-wait=200ms", "--gate-grace-period=200ms", "--stale-read-window=0s")
		nodes := s.inService(4)
		deleted, sick, stopped := nodes[0], nodes[1], nodes[2]
		since := time.Now()
		s.setReady(false, sick)
		s.stopVM(stopped)
		podCIDR := s.rangeOf(deleted)
		s.terminate(deleted)

		s.awaitGone(deleted)
		s.awaitNoRoute(podCIDR)
		s.awaitEvent(deleted, "DeletingNode", "VM")
		s.awaitMetric(manager, 1, "routegate_deletions_total", nodeKind)
		s.outlast(time.Second, mockcloud.VMReads)
		s.expectKept(stopped)
		s.expectUndisturbed(since, sick, nodes[3])
		s.expectCalls(mockcloud.RouteDeletes, 1)
	})
}

func TestTerminatedVMIsNotWaitedFor(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		// No period ever comes round: turning unready must be enough.
		s.start("--vm-not-found-wait=1h", "--node-monitor-period=1h", "--route-reconciliation-period=1h")
		node := s.inService(1)[0]
		podCIDR := s.rangeOf(node)
		s.terminate(node)
		s.awaitGone(node)
		s.awaitEvent(node, "DeletingNode", "terminated")
		s.awaitNoRoute(podCIDR)
	})
}

func TestVMThatVanishedWhileNoManagerRanGoesAfterTheWait(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const wait = 2 * time.Second
		manager := s.start("--vm-not-found-wait=" + wait.String())
		nodes := s.inService(2)
		s.stop(manager)
		s.silence(nodes[0])
		s.Cloud.Forget(nodes[0].VM.ID)

		restarted := time.Now()
		_, err := manager.Restart(s.t.Context())
		s.must(err)
		s.awaitGone(nodes[0])
		if took := s.Watcher.Record(nodes[0].Name).Deleted.Sub(restarted); took < wait {
			s.t.Errorf("the Node went after only %s", took)
		}
		s.awaitEvent(nodes[0], "DeletingNode", "not found", "by ID")
		s.awaitExactRoutes(nodes[1])
	})
}

func TestScaleDownOfHalfTheClusterCompletes(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const wait = time.Second
		manager := s.start("--vm-not-found-wait=" + wait.String())
		nodes := s.inService(12)
		gone, kept := nodes[:6], nodes[6:]
		since := time.Now()
		for _, node := range gone {
			s.Cloud.Forget(node.VM.ID)
		}
		s.silence(gone...)
		s.awaitGone(gone...)
		if took := s.Watcher.Record(gone[0].Name).Deleted.Sub(since); took < 5*wait {
			s.t.Errorf("under the brake, a Node went after only %s", took)
		}
		s.awaitExactRoutes(kept...)
		s.expectUndisturbed(since, kept...)
		s.awaitMetric(manager, 6, "routegate_deletions_total", nodeKind)
	})
}

func TestFlickeringNotFoundDeletesNothing(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		const wait = 2 * time.Second
		s.start("--vm-not-found-wait="+wait.String(), "--gate-grace-period=200ms")
		nodes := s.inService(2)
		since := time.Now()
		s.silence(nodes[0])
		for round := 0; round < 3 || time.Since(since) < 2*wait; round++ {
			hidden := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.VMReads, HideVMs: []string{nodes[0].Name}, Times: 5})
			s.awaitHits(hidden, 5)
			s.outlast(0, mockcloud.VMReads)
		}
		s.awaitEvent(nodes[0], "NodeDeletionPending")
		s.expectUndisturbed(since, nodes...)
	})
}

func TestVMMissingFromListsIsAskedForByID(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start("--vm-not-found-wait=200ms")
		nodes := s.inService(5)
		since := time.Now()
		s.awaitHits(s.Cloud.Inject(mockcloud.Fault{On: "instances.aggregatedList", HideVMs: []string{nodes[0].Name}}), 1)
		s.silence(nodes[0])
		s.outlast(time.Second, "instances.get")
		s.expectUndisturbed(since, nodes...)
	})
}

func TestWrongAccountDeletesNothing(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		manager := s.start("--vm-not-found-wait=200ms", "--gate-grace-period=200ms", "--stale-read-window=0s")
		nodes := s.inService(20)
		since := time.Now()
		// First a lost permission hides only the VMs; then the whole account is another.
		for _, op := range []mockcloud.Op{mockcloud.VMReads, mockcloud.API} {
			s.Cloud.Inject(mockcloud.Fault{On: op, WrongAccount: true})
			s.silence(nodes...)
			s.awaitMetric(manager, 20, "routegate_deletions_on_hold", nodeKind)
			s.outlast(1500*time.Millisecond, mockcloud.VMReads) // Longer than even the brake's wait.
		}
		s.awaitEvent(nodes[0], "NodeDeletionHeld", "credentials")
		s.awaitMetric(manager, 20, "routegate_deletions_held_total", nodeKind, `reason="unproven"`)
		s.expectUndisturbed(since, nodes...)
		s.expectCalls(mockcloud.RouteDeletes, 0)
	})
}

func TestNodeThatRegistersBeforeItsVMIsListedIsKept(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--vm-not-found-wait=200ms")
		s.inService(1)
		hidden := s.Cloud.Inject(mockcloud.Fault{HideVMs: []string{"by-id", "by-name"}})
		vm := s.AddVM(mockcloud.VM{Name: "by-id"})
		byID := s.register(vm, cluster.NodeSpec{ProviderID: vm.ProviderID, NotReady: true})
		byName := s.register(s.AddVM(mockcloud.VM{Name: "by-name"}), cluster.NodeSpec{NotReady: true})
		s.silence(byID, byName)
		s.awaitEvent(byID, "NodeDeletionPending")
		s.outlast(time.Second, mockcloud.VMReads)
		s.expectKept(byID, byName)

		hidden.Lift()
		s.resume(byID, byName)
		s.setReady(true, byID, byName)
		s.awaitUsable(byID, byName)
	})
}

func TestNodesOfNoVMOfOursAreLeftAlone(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--vm-not-found-wait=200ms", "--new-vm-not-found-wait=200ms", "--gate-grace-period=200ms")
		s.inService(1)
		var strangers []*rig.Node
		for i, providerID := range []string{"", "azure:///subscriptions/s/vm", "eks-hybrid:///us-east-1/mock/i-0123456789abcdef0"} {
			vm := mockcloud.VM{Name: "edge-" + string(rune('a'+i))}
			strangers = append(strangers, s.register(vm, cluster.NodeSpec{
				ProviderID: providerID, Initialized: true, NotReady: true, PodCIDRs: texts(fixedRange(i)),
			}))
		}
		s.silence(strangers...)
		s.seedDeadRoute(fixedRange(0))
		s.outlast(1500*time.Millisecond, mockcloud.VMReads)
		s.expectKept(strangers...)
		for _, node := range strangers {
			if got := s.node(node.Name); rig.HasTaint(got, rig.GateTaint) || rig.Network(got).Reason == string(plan.CauseNoProviderID) {
				s.t.Errorf("%s was gated: %s", node.Name, rig.Describe(got))
			}
		}
		s.expectNoWritesTo(fixedRange(0), fixedRange(1), fixedRange(2))
	})
}

func TestStoppedVMReturnsOnlyOnceConfirmedAnew(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--vm-not-found-wait=200ms", "--gate-grace-period=200ms")
		own := corev1.Taint{Key: "example.com/own", Effect: corev1.TaintEffectPreferNoSchedule}
		node := s.register(s.AddVM(mockcloud.VM{}), cluster.NodeSpec{Labels: map[string]string{"team": "a"}, Taints: []corev1.Taint{own}})
		s.awaitUsable(node)
		s.Cloud.ResetCalls()
		s.stopVM(node)
		s.createPods(3)
		s.idle()

		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, Hold: true})
		s.Cloud.SetState(node.VM.ID, mockcloud.Running)
		s.resume(node)
		s.awaitNode(node.Name, "no shutdown taint", func(n *corev1.Node) bool { return !shutDown(n) })
		s.outlast(500*time.Millisecond, mockcloud.VMReads)
		s.expectOnlyTheGateHolds()

		hold.Lift()
		s.await("the pods to be bound", func() bool { return s.appPods() == 3 })
		s.expectKept(node)
		s.expectCalls(mockcloud.Writes, 0)
		if got := s.node(node.Name); got.Labels["team"] != "a" || !rig.HasTaint(got, own.Key) {
			s.t.Errorf("labels %v, taints %v", got.Labels, got.Spec.Taints)
		}
	})
}

func TestVMReplacedUnderItsNameIsCheckedAnew(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start("--gate-grace-period=1h")
		node := s.inService(1)[0]
		s.Cloud.ReplaceVM(node.Name, mockcloud.VM{})
		s.awaitGated(node, plan.CauseForwardingOff)
		s.Cloud.ReplaceVM(node.Name, mockcloud.VM{Forwarding: true})
		s.awaitExactRoutes(node)
		s.expectKept(node)
		s.expectCalls(mockcloud.RouteWrites, 1)
	})
}
