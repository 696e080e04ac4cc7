package e2e

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// In these set-ups a gate could stand open over a node that packets do not reach.

func TestSubnetWithAnotherRouteTable(t *testing.T) {
	on(t, mockcloud.AWS, func(s *scenario) {
		layout := s.Cloud.Layout()
		subnet, zone := layout.Subnets[2], layout.Zones[2]
		s.start("--gate-grace-period=200ms", "--stale-read-window=0s")
		veteran := s.joinVM(s.AddVM(mockcloud.VM{Name: "veteran", Zone: zone}))
		s.awaitUsable(veteran)

		anywhere := netip.MustParsePrefix("0.0.0.0/0")
		table := s.Cloud.AddTable(mockcloud.Table{Subnets: []string{subnet}})
		setDefaultRoute := func(gateway string) {
			s.removeRoutesTo(anywhere)
			s.Cloud.AddRoute(mockcloud.Route{Table: table, Destination: anywhere, Gateway: gateway})
		}
		s.idle()
		joining := s.joinVM(s.AddVM(mockcloud.VM{Name: "joining", Zone: zone}))
		s.awaitGated(joining, "SubnetNotRouted", subnet, table)
		s.awaitWarning(veteran, subnet, table)

		// The oracle wants a way from every subnet, and the fault is not this node's.
		s.excuse("elsewhere")
		s.awaitSchedulable(s.join("elsewhere"))

		for _, gateway := range []string{"igw-1", "nat-1"} {
			setDefaultRoute(gateway)
			s.idle()
			s.expectStillGated(joining)
		}
		setDefaultRoute("tgw-1")
		s.awaitUsable(joining)
		s.expectNeverClosed(veteran)
		if slices.ContainsFunc(s.Cloud.Calls(mockcloud.RouteWrites), func(c mockcloud.Call) bool { return c.Table == table }) {
			s.t.Error("a table that is not the cluster's was written to")
		}
	})
}

func TestIPv6RouteFollowsAVMThatRestartsWithAnotherRange(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		manager := s.start("--stale-read-window=0s")
		node := s.joinVM(s.AddVM(mockcloud.VM{DualStack: true}), fixedRange(0), ipv6Range)
		s.awaitUsable(node)
		s.stopVM(node)
		s.Cloud.ResetCalls()
		s.Cloud.UpdateVM(node.VM.ID, func(vm *mockcloud.VM) { vm.State, vm.Interfaces[0].IPv6 = mockcloud.Running, netip.Addr{} })
		s.resume(node)
		s.awaitSchedulable(node)
		s.must(s.Watcher.Usable(node.Name))
		s.expectNoWritesTo(fixedRange(0))

		s.stop(manager)
		s.Cloud.ResetCalls()
		s.start("--stale-read-window=0s")
		s.idle()
		s.expectCalls(mockcloud.Writes, 0)
	})
}

func TestTaintComesBackWhileReadsFail(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.excuse("node-a") // The test lifts its taint.
		outage := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, Fail: mockcloud.Denied})
		proxy := s.startBehindProxy()
		node := s.join("node-a", fixedRange(0))
		s.awaitInitialized(node)
		s.awaitHits(outage, 2)

		// Both changes are made before the manager sees either.
		proxy.StallWatches()
		s.writeCondition(node.Name, corev1.ConditionFalse, "CalicoIsUp")
		s.updateNode(node.Name, func(n *corev1.Node) {
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == rig.GateTaint })
		})
		proxy.Restore()
		s.await("the taint to come back", func() bool { return rig.HasTaint(s.node(node.Name), rig.GateTaint) })

		outage.Lift()
		s.awaitUsable(node)
	})
}

func TestGateFollowsARestoredEtcd(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		s.start()
		node := s.join("node-a", fixedRange(0))
		s.awaitGated(node, plan.CausePending)
		s.awaitInitialized(node)
		s.awaitNode(node.Name, "its last taint", func(n *corev1.Node) bool {
			return rig.HasTaint(n, corev1.TaintNodeNetworkUnavailable) && !rig.HasTaint(n, corev1.TaintNodeNotReady)
		})
		s.idle()
		backup := s.t.TempDir()
		s.must(s.Cluster.Backup(backup))
		hold.Lift()
		s.awaitUsable(node)
		opened := s.node(node.Name).ResourceVersion

		// The Node comes back gated, at a version that the manager has already written over.
		s.must(s.Cluster.Restore(s.t.Context(), backup))
		s.await("the gate to open anew", func() bool {
			restored := s.node(node.Name)
			return rig.Confirmed(restored) && rig.Schedulable(restored) && restored.ResourceVersion != opened
		})
		s.expectCalls(mockcloud.RouteWrites, 1)
	})
}
