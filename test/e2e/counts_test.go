package e2e

import (
	"testing"
	"time"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// These are the benchmark's counts that no machine's speed can raise.

const (
	countedNodes = 60
	// noSweeps leaves only the calls that the event under test causes.
	noSweeps = "--route-reconciliation-period=1h"
)

func TestBurstCostsAtMostThreeCallsANode(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		// Nodes that are there before the manager arrive at once, however slowly they registered.
		nodes := s.awaitingManager()
		// So do these writes end at once. Spread out by a slow machine, each would earn its own read-back.
		forwarding := s.Cloud.Inject(mockcloud.Fault{On: "ModifyInstanceAttribute", Hold: true})
		s.start(noSweeps)
		if s.onAWS() {
			s.awaitHits(forwarding, countedNodes)
		}
		forwarding.Lift()
		s.awaitServed(nodes)

		s.expectCalls(mockcloud.RouteWrites, countedNodes)
		s.expectAtMostCalls(3 * countedNodes)
	})
}

func TestIdleClusterCostsFewCallsAndNoWrite(t *testing.T) {
	// The default periods, twenty times as fast: 20 calls a minute become 20 in three seconds.
	const allowed, minute = 20, 3 * time.Second
	onBothClouds(t, func(s *scenario) {
		nodes := s.servedByAnEarlierManager()
		s.setReady(false, nodes[:countedNodes/10]...)
		proxy := s.startBehindProxy("--route-reconciliation-period=500ms", "--node-monitor-period=250ms", "--node-status-update-frequency=1s")
		s.idle()

		began := time.Now()
		s.Cloud.ResetCalls()
		for _, node := range nodes {
			s.must(node.PostStatus(s.t.Context()))
		}
		s.outlast(minute, mockcloud.RouteReads)

		calls := s.Cloud.Count(mockcloud.API)
		if minutes := float64(time.Since(began)) / float64(minute); float64(calls) > allowed*minutes {
			s.t.Errorf("%d calls in the periods of %.1f minutes, want at most %d a minute", calls, minutes, allowed)
		}
		s.expectCalls(mockcloud.Writes, 0)
		if writes := proxy.Writes("nodes"); writes > 0 {
			s.t.Errorf("%d Node writes since the restart, want none", writes)
		}
	})
}

func TestRestartReadsByThePageAndWritesNoRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		nodes := s.servedByAnEarlierManager()
		// The stock node controller asks about every node at start. Its putting the
		// addresses back shows that it has, and a repair that the routes were judged.
		for _, node := range nodes {
			_, err := s.Client.CoreV1().Nodes().PatchStatus(s.t.Context(), node.Name, []byte(`{"status":{"addresses":null}}`))
			s.must(err)
		}
		s.must(s.Watcher.Sync(s.t.Context()))
		began := time.Now()
		s.removeRoutesTo(s.rangeOf(nodes[0]))

		s.start(noSweeps)
		s.awaitServed(nodes)

		s.expectCalls(mockcloud.Writes, 1)
		s.expectUndisturbed(began, nodes[1:]...)
		s.expectAtMostCalls(countedNodes / 4)
	})
}

// awaitingManager registers the nodes, and waits for their ranges.
func (s *scenario) awaitingManager() []*rig.Node {
	s.t.Helper()
	nodes := s.joinMany("node", countedNodes)
	for _, node := range nodes {
		s.rangeOf(node)
	}
	return nodes
}

// servedByAnEarlierManager leaves nodes in service, no manager, and an empty log of calls.
func (s *scenario) servedByAnEarlierManager() []*rig.Node {
	s.t.Helper()
	nodes := s.awaitingManager()
	manager := s.start()
	s.awaitServed(nodes)
	s.stop(manager)
	s.Cloud.ResetCalls()
	return nodes
}

func (s *scenario) awaitServed(nodes []*rig.Node) {
	s.t.Helper()
	s.awaitUsable(nodes...)
	for _, node := range nodes {
		s.awaitInitialized(node)
	}
}

func (s *scenario) expectAtMostCalls(limit int) {
	s.t.Helper()
	calls := s.Cloud.Calls(mockcloud.API)
	byOp := map[mockcloud.Op]int{}
	for _, call := range calls {
		byOp[call.Op]++
	}
	s.t.Logf("calls: %v", byOp)
	if len(calls) > limit {
		s.t.Errorf("%d calls for %d nodes, want at most %d", len(calls), countedNodes, limit)
	}
}
