package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestFiftyPodsWaitForTheRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		s.start("--leader-elect=true")
		s.createPods(50)
		node := s.join("node-a")
		s.awaitHits(hold, 1)
		s.awaitInitialized(node)
		s.awaitGated(node, plan.CausePending, "route")

		// Neither side's status writes may undo the other's.
		s.setReady(false, node)
		s.setReady(true, node)
		s.awaitEvent(node, string(plan.CausePending))
		s.expectOnlyTheGateHolds()
		s.expectStillGated(node)

		hold.Lift()
		s.await("all the pods to be bound", func() bool { return s.appPods() == 50 })
		s.awaitEvent(node, "RouteConfirmed")
		if !slices.ContainsFunc(s.node(node.Name).Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			s.t.Error("the Node has lost its Ready condition")
		}
		s.expectCalls(mockcloud.RouteWrites, 1)
	})
}

func TestNodeIsInitialisedAsByTheVendor(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start()
		layout := s.Cloud.Layout()
		vm := s.AddVM(mockcloud.VM{Name: "node-a", Zone: layout.Zones[1]})
		// Confirmation must not wait for Ready, or a network plugin that waits for it never starts.
		joined := s.register(vm, cluster.NodeSpec{NotReady: true})
		s.awaitInitialized(joined)
		s.awaitNode(vm.Name, "an open gate", func(n *corev1.Node) bool { return rig.Confirmed(n) && !rig.HasTaint(n, rig.GateTaint) })

		node := s.node(vm.Name)
		labels := map[string]string{
			corev1.LabelTopologyZone: vm.Zone, corev1.LabelTopologyRegion: layout.Region, corev1.LabelInstanceTypeStable: vm.Type,
		}
		if s.onAWS() {
			labels["topology.k8s.aws/zone-id"] = "use1-az2"
		}
		for key, want := range labels {
			if node.Labels[key] != want {
				s.t.Errorf("label %s is %q, want %q", key, node.Labels[key], want)
			}
		}
		address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: vm.Interfaces[0].IP.String()}
		if node.Spec.ProviderID != vm.ProviderID || node.Status.Addresses[0] != address {
			s.t.Errorf("provider ID %s and addresses %v, want %s and %v", node.Spec.ProviderID, node.Status.Addresses, vm.ProviderID, address)
		}
	})
}

func TestLostWriteIsNoConfirmation(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		lose := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Lose: true})
		s.start()
		s.createPods(3)
		node := s.join("node-a")
		s.awaitHits(lose, 2)
		s.idle()
		s.expectOnlyTheGateHolds()
		s.expectStillGated(node)

		lose.Lift()
		s.awaitUsable(node)
		s.await("the pods to be bound", func() bool { return s.appPods() == 3 })
	})
}

func TestLostReplyLeavesOneRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Fail: mockcloud.Outage, AfterWrite: true, Times: 1})
		s.start()
		s.awaitExactRoutes(s.join("node-a"))
		s.idle()
		s.expectCalls(mockcloud.RouteDeletes, 0)
	})
}

func TestNetworkPluginCannotOpenTheGate(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		proxy := s.startBehindProxy()
		s.createPods(5)
		node := s.join("node-a")
		s.awaitInitialized(node)

		// Like Cilium's operator, it puts its own False back whenever it sees anything else.
		const reason = "CiliumIsUp"
		rewrites, reads, writes := 0, s.Cloud.Count(mockcloud.RouteReads), proxy.Writes("nodes")
		s.await("twenty reads of the routes", func() bool {
			if rig.Network(s.node(node.Name)).Reason != reason {
				rewrites++
				s.writeCondition(node.Name, corev1.ConditionFalse, reason)
			}
			return s.Cloud.Count(mockcloud.RouteReads) >= reads+20
		})
		if writes = proxy.Writes("nodes") - writes; rewrites > 5 || writes > 8 {
			s.t.Errorf("a write loop: %d writes by the plugin, %d by routegate", rewrites, writes)
		}
		s.expectOnlyTheGateHolds()

		hold.Lift()
		s.await("the pods to be bound", func() bool { return s.appPods() == 5 })

		// Calico says this as it shuts down.
		s.writeCondition(node.Name, corev1.ConditionTrue, "CalicoIsDown")
		s.idle()
		if got := s.node(node.Name); rig.Network(got).Reason != "CalicoIsDown" || rig.HasTaint(got, rig.GateTaint) {
			s.t.Errorf("another writer's True was not left alone: %s", rig.Describe(got))
		}
	})
}

func TestVendorsRoutesAreAdopted(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		var nodes []*rig.Node
		for i, zone := range s.Cloud.Layout().Zones {
			vm := s.AddVM(mockcloud.VM{Zone: zone})
			node := s.register(vm, cluster.NodeSpec{Initialized: true, ProviderID: vm.ProviderID, PodCIDRs: texts(fixedRange(i))})
			s.seedRoute(fixedRange(i), vm, node.UID)
			s.writeCondition(node.Name, corev1.ConditionFalse, "RouteCreated")
			nodes = append(nodes, node)
		}
		swapped := time.Now()
		s.start("--gate-grace-period=0s", "--stale-read-window=0s")
		s.outlast(0, mockcloud.RouteReads)
		s.idle()
		s.expectCalls(mockcloud.Writes, 0)
		s.expectUndisturbed(swapped, nodes...)
	})
}

func TestGateCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--configure-cloud-routes=false", "--gate=observe"} {
		t.Run(flag, func(t *testing.T) {
			onBothClouds(t, func(s *scenario) {
				s.excuse("gated", "new")
				denial := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Fail: mockcloud.Denied})
				manager := s.start()
				gated := s.join("gated")
				s.awaitGated(gated, plan.CauseDenied)
				s.stop(manager)

				s.Cloud.ResetCalls()
				s.start(flag)
				s.awaitSchedulable(gated)
				fresh := s.join("new")
				s.awaitSchedulable(fresh)
				if record := s.Watcher.Record(fresh.Name); len(record.Reasons) > 0 || record.Closings > 0 {
					s.t.Errorf("the new node was gated: %v", record.Reasons)
				}
				if condition := rig.Network(s.node(gated.Name)); condition.Status != "" {
					s.t.Errorf("the released node has NetworkUnavailable=%s", condition.Status)
				}

				if flag != "--gate=observe" {
					s.expectCalls(mockcloud.RouteReads, 0)
					s.expectCalls(mockcloud.Writes, 0)
					return
				}
				denial.Lift()
				s.awaitUsable(gated, fresh)
				s.awaitNode(fresh.Name, "been confirmed", rig.Confirmed)
			})
		})
	}
}

func TestExemptNodesAreReleasedAndKeepTheirRoutes(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.excuse("unselected", "opted-out")
		s.start("--node-selector=pool!=own", "--stale-read-window=0s")
		routed := s.join("routed", fixedRange(0))
		s.awaitUsable(routed)
		since := time.Now()

		unselected := s.register(s.AddVM(mockcloud.VM{Name: "unselected"}), cluster.NodeSpec{
			Labels: map[string]string{"pool": "own"}, PodCIDRs: texts(fixedRange(1)),
		})
		s.awaitSchedulable(unselected)

		s.Cloud.Inject(mockcloud.Fault{Destination: fixedRange(2), Fail: mockcloud.Denied})
		optedOut := s.join("opted-out", fixedRange(2))
		s.awaitGated(optedOut, plan.CauseDenied)
		for _, node := range []*rig.Node{optedOut, routed} {
			s.updateNode(node.Name, func(n *corev1.Node) { n.Labels[plan.IgnoreLabel] = "true" })
		}
		s.awaitSchedulable(optedOut)
		s.idle()
		s.expectUndisturbed(since, routed)
		s.expectNoWritesTo(fixedRange(1))
	})
}

func TestSettleDelayCoversTrailingPackets(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.Cloud.SetPacketDelay(time.Second)
		s.start("--gate-settle-delay=1s")
		s.createPods(1)
		s.join("node-a")
		s.awaitBound("app-0") // The watcher judges when.
	})
}

func TestOddNodesDelayNoOther(t *testing.T) {
	t.Parallel()
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, rig.Options{Kind: kind, ControlPlane: cluster.Options{ManualPodCIDRs: true}})
			s.start("--concurrent-node-syncs=1")
			s.createPods(1)
			rangeless := s.join("rangeless")
			unknown := s.register(mockcloud.VM{Name: "unknown"}, cluster.NodeSpec{PodCIDRs: texts(fixedRange(0))})
			garbled := s.register(mockcloud.VM{Name: "garbled"}, cluster.NodeSpec{ProviderID: string(kind) + "://?", PodCIDRs: texts(fixedRange(1))})
			s.awaitGated(rangeless, plan.CauseNoPodRange)
			s.awaitGated(unknown, plan.CauseNoProviderID)
			s.awaitGated(garbled, plan.CauseBadProviderID)

			s.awaitUsable(s.join("ordinary", fixedRange(2)))
			s.awaitBound("app-0")
			s.expectStillGated(rangeless, unknown, garbled)

			s.updateNode(rangeless.Name, func(n *corev1.Node) { n.Spec.PodCIDR, n.Spec.PodCIDRs = fixedRange(3).String(), texts(fixedRange(3)) })
			s.awaitUsable(rangeless)
			s.judge()
		})
	}
}

func TestFiftyNodesJoinInParallelAndHeartbeatsAddNoWork(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		hold := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		proxy := s.startBehindProxy("--route-reconciliation-period=1h", "--node-monitor-period=1h")
		nodes := s.joinMany("node", 50)
		s.awaitHits(hold, 50)
		hold.Lift()
		s.awaitUsable(nodes...)
		for _, node := range nodes {
			s.awaitInitialized(node)
		}

		// One more join shows that the manager has seen every heartbeat before it.
		s.Cloud.ResetCalls()
		writes := proxy.Writes("nodes")
		for range 2 {
			for _, node := range nodes {
				s.must(node.PostStatus(s.t.Context()))
			}
		}
		s.awaitUsable(s.join("last"))
		if calls, writes := s.Cloud.Count(mockcloud.API), proxy.Writes("nodes")-writes; calls > 20 || writes > 20 {
			s.t.Errorf("100 heartbeats and one join took %d cloud calls and %d Node writes", calls, writes)
		}
	})
}
