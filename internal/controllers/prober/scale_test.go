// The race detector would take minutes over this, and the other tests run the same code under it.
//go:build !race

package prober

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/routegate/routegate/internal/plan"
)

func heapInUse() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestFiveThousandNodesAtRestCostNoRequestAndLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("thousands of nodes are too slow under the race detector")
	}
	const nodes = 5000
	// Every pod is patched at once, and the fake's watches panic when they are full.
	defer func(size int32) { watch.DefaultChanSize = size }(watch.DefaultChanSize)
	watch.DefaultChanSize = 2 * nodes
	scenario(t, func(f *fixture) {
		for n := 1; n <= nodes; n++ {
			node := f.register(n, open, dualStack)
			f.Start(node.Name, plan.PodCIDRs(node))
			f.confirm(node.Name, plan.Confirmation{UID: types.UID(node.Name)})
		}
		pass(probeStartPeriod)
		// The budget would spread the first challenges over eight minutes, each second of which is slow to simulate.
		f.runWith(Auto, func(c *Controller) { c.budgets[forNewPeers].SetLimit(rate.Inf) })
		pass(30 * time.Second)
		f.stop()
		pass(time.Second)

		before := heapInUse()
		f.run(Auto)
		pass(30 * time.Second)
		f.expectRest(time.Minute)
		perNode := (heapInUse() - before) / nodes
		t.Logf("the controller keeps %d bytes for each node", perNode)
		if perNode > 8<<10 || f.patches() != nodes || !f.inspect(nodes).Passed {
			t.Errorf("%d bytes for each node and %d patches, want at most 8 KiB, and one patch for each node whoever leads", perNode, f.patches())
		}
	})
}
