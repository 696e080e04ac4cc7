package karpenter

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestLaunchesForOneBatchBehindASlowRoute(t *testing.T) {
	t.Parallel()
	// The route takes less than the 30 s after which routegate would ask for it again.
	const needed, routeTime = 3, 20 * time.Second
	documented := documentedTaints(t)
	gateOnly := slices.DeleteFunc(slices.Clone(documented), func(taint corev1.Taint) bool { return taint.Key != rig.GateTaint })
	for name, tc := range map[string]struct {
		setup   setup
		tooMany bool
	}{
		"both taints":              {setup: setup{startupTaints: documented}},
		"both taints, routes only": {setup: setup{startupTaints: documented, routesOnly: true}},
		"only the gate's taint":    {setup: setup{startupTaints: gateOnly}, tooMany: true},
		"no taints":                {tooMany: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, tc.setup)
			s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Latency: routeTime})
			began := time.Now()
			s.deploy(needed)
			s.awaitPods()
			launched, terminated := s.provider.counts()
			t.Logf("the pods ran after %.0f s: Karpenter launched %d nodes where %d were needed, and terminated %d",
				time.Since(began).Seconds(), launched, needed, terminated)
			if tooMany := launched > needed; tooMany != tc.tooMany {
				t.Errorf("launched too many nodes = %t, want %t", tooMany, tc.tooMany)
			}
		})
	}
}

func TestKarpenterWaitsForANodeThatStaysGated(t *testing.T) {
	t.Parallel()
	gatedFor := time.Minute
	if os.Getenv("LONG") == "1" {
		gatedFor = 17 * time.Minute // Karpenter gives a node 15 minutes to register.
	}
	s := start(t, setup{startupTaints: documentedTaints(t)})
	s.Cloud.SetRouteQuota(0)
	s.deploy(1)
	claim := s.awaitGatedClaim()

	time.Sleep(gatedFor) // There is no condition to wait for: nothing is to happen.
	if launched, terminated := s.provider.counts(); launched != 1 || terminated != 0 {
		t.Fatalf("in %v Karpenter launched %d nodes and terminated %d, want 1 and 0", gatedFor, launched, terminated)
	}
	if bindings := s.Watcher.Bindings(); len(bindings) > 0 {
		t.Fatalf("pods were bound: %v", bindings)
	}

	// Deleting the NodeClaim gets another node, which the same cause holds back.
	check(t, s.client.Delete(t.Context(), claim))
	s.awaitCounts(2, 1)
	s.awaitGatedClaim()

	s.Cloud.SetRouteQuota(1)
	s.awaitPods()
	s.awaitInitializedClaim()
	s.awaitCounts(2, 1)
}

// Karpenter copies the startupTaints to a Node when it first sees it. If Karpenter
// is restarting as the node joins, that is after routegate has opened the gate.
func TestTaintsThatKarpenterAddsLateAreLifted(t *testing.T) {
	t.Parallel()
	holdBoot := make(chan struct{})
	s := start(t, setup{startupTaints: documentedTaints(t), holdBoot: holdBoot})
	s.deploy(1)
	node := s.awaitClaim(karpv1.ConditionTypeRegistered, "NodeNotFound").Name
	s.stopKarpenter()
	close(holdBoot)
	s.await("the gate to open", func() error {
		record := s.Watcher.Record(node)
		if !record.Exists() || !rig.Confirmed(record.Node) || rig.HasTaint(record.Node, rig.GateTaint) {
			return errors.New("it is closed")
		}
		return nil
	})
	s.startKarpenter()
	s.awaitPods()
	s.awaitInitializedClaim()
	s.awaitCounts(1, 0)
	if closings := s.Watcher.Record(node).Closings; closings != 1 {
		t.Errorf("the gate's taint came back %d times, want once", closings)
	}
}

func TestAddingTheTaintsReplacesThePoolsNodes(t *testing.T) {
	t.Parallel()
	s := start(t, setup{})
	s.deploy(1)
	s.awaitPods()
	old := s.awaitInitializedClaim().Name
	oldCIDR := rig.PodCIDRs(s.Watcher.Record(old).Node)[0]

	var pool karpv1.NodePool
	check(t, s.client.Get(t.Context(), client.ObjectKey{Name: name}, &pool))
	patch := client.MergeFrom(pool.DeepCopy())
	pool.Spec.Template.Spec.StartupTaints = documentedTaints(t)
	check(t, s.client.Patch(t.Context(), &pool, patch))

	s.await("the old node and its route to go", func() error {
		if s.Watcher.Record(old).Exists() || len(s.Cloud.RoutesTo(oldCIDR)) > 0 {
			return errors.New("one of them is left")
		}
		return nil
	})
	s.awaitInitializedClaim()
	s.awaitPods()
}
