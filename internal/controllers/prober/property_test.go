// The race detector would take minutes over this, and the other tests run the same code under it.
//go:build !race

package prober

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/testing/fakeprobe"
)

// noticeTime is how long after its repair a node may still be tainted for the first time, on results that were on their way.
const noticeTime = 15 * time.Second

// packets is the truth about a pod network. The fixture's mu guards it.
type packets struct {
	size int
	// side is the part of the network that each node is in. Parts cannot reach each other.
	side                  map[string]int
	noInbound, noOutbound map[string]bool
	// brokenLinks are pairs of nodes between which nothing passes, although both reach the rest.
	brokenLinks map[[2]string]bool
}

func newPackets(size int) *packets {
	return &packets{size: size, side: map[string]int{}, noInbound: map[string]bool{}, noOutbound: map[string]bool{}, brokenLinks: map[[2]string]bool{}}
}

func (p *packets) connects(from, to string) bool {
	return p.side[from] == p.side[to] && !p.noOutbound[from] && !p.noInbound[to] && !p.brokenLinks[[2]string{from, to}]
}

func (p *packets) outcome(node string, call probe.Call) probe.Outcome {
	switch {
	case !p.connects(node, call.Node):
		return probe.NoAnswer
	case !p.connects(call.Node, node):
		return probe.NoCallBack
	}
	return probe.Passed
}

// healthy reports whether a node talks both ways with more than half of the cluster, itself included, or has no fault of its own
// in a cluster that is in one piece. Only a probe can show that a node is reached, so the node must have that majority among
// the nodes with a probe too. If its side of a partition loses all other probes, nothing tells it from a node that is cut off.
func (p *packets) healthy(node string, hasProbe func(node string) bool) bool {
	// A margin is the number of nodes that it reaches, less the number that it does not.
	margin, marginOfProbes, intact := 0, 0, !p.noInbound[node] && !p.noOutbound[node]
	for n := 1; n <= p.size; n++ {
		other, vote := name(n), 1
		if other != node && (!p.connects(node, other) || !p.connects(other, node)) {
			vote = -1
			intact = intact && p.side[other] == p.side[node] && !p.brokenLinks[[2]string{node, other}] && !p.brokenLinks[[2]string{other, node}]
		}
		if margin += vote; hasProbe(other) {
			marginOfProbes += vote
		}
	}
	return intact || margin > 0 && marginOfProbes > 0
}

var mishaps = map[string]func(f *fixture, p *packets, a, b int){
	"no inbound":    func(_ *fixture, p *packets, a, _ int) { p.noInbound[name(a)] = true },
	"no outbound":   func(_ *fixture, p *packets, a, _ int) { p.noOutbound[name(a)] = true },
	"a broken link": func(_ *fixture, p *packets, a, b int) { p.brokenLinks = map[[2]string]bool{{name(a), name(b)}: true} },
	"a partition": func(_ *fixture, p *packets, a, b int) {
		clear(p.side)
		for _, n := range between(min(a, b), max(a, b)) {
			p.side[name(n)] = 1
		}
	},
	"a partition of neighbours": func(_ *fixture, p *packets, a, b int) {
		clear(p.side)
		for i := range 1 + b%5 {
			p.side[name(inRingOrder(p.size)[(a+i)%p.size])] = 1
		}
	},
	"a repair":            func(_ *fixture, p *packets, _, _ int) { *p = *newPackets(p.size) },
	"a probe dies unseen": func(f *fixture, _ *packets, a, _ int) { f.Freeze(name(a)) },
	"a probe is evicted":  func(f *fixture, _ *packets, a, _ int) { f.Delete(name(a)) },
	"a probe is replaced": func(f *fixture, _ *packets, a, _ int) { f.Start(name(a), plan.PodCIDRs(f.node(a))) },
	"results are late": func(f *fixture, _ *packets, a, _ int) {
		f.Misbehave(func(faults *fakeprobe.Faults) { faults.Delay = time.Duration(a%3) * 8 * time.Second })
	},
}

func TestNoHealthyNodeIsEverTainted(t *testing.T) {
	kinds := append(slices.Sorted(maps.Keys(mishaps)), "a new leader", "no inbound")
	histories, taints := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{3, 4, 5, 7, 12, 30}).Draw(t, "size")
		type step struct {
			Kind          string
			A, B, Seconds int
		}
		script := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
			node := rapid.IntRange(1, size)
			return step{rapid.SampledFrom(kinds).Draw(t, "kind"), node.Draw(t, "a"), node.Draw(t, "b"), rapid.SampledFrom([]int{70, 25, 8, 1}).Draw(t, "seconds")}
		}), 3, 10).Draw(t, "script")
		rapid.SyncTest(t, func(t *rapid.T) {
			f, p := newFixture(t), newPackets(size)
			defer f.close()
			f.setNetwork(p.outcome)
			f.serve(Auto, size)
			lastUnhealthy, wasTainted := map[int]time.Time{}, []int(nil)
			watchOneSecond := func() {
				for n := 1; n <= size; n++ {
					if !p.healthy(name(n), f.Has) {
						lastUnhealthy[n] = time.Now()
					}
				}
				pass(time.Second)
				_, tainted := f.marked()
				for _, n := range tainted {
					if slices.Contains(wasTainted, n) {
						continue
					}
					if taints++; time.Since(lastUnhealthy[n]) > noticeTime {
						t.Fatalf("n%d was tainted, and is healthy", n)
					}
					if len(tainted) > 1 && len(tainted)*10 > size {
						t.Fatalf("%v of %d are tainted", tainted, size)
					}
				}
				wasTainted = tainted
			}
			for _, s := range script {
				if mishap := mishaps[s.Kind]; mishap != nil {
					f.mu.Lock()
					mishap(f, p, s.A, s.B)
					f.mu.Unlock()
				} else {
					f.run(Auto)
				}
				for range s.Seconds {
					watchOneSecond()
				}
			}

			f.setNetwork(always(probe.Passed))
			f.Misbehave(func(faults *fakeprobe.Faults) { *faults = fakeprobe.Faults{} })
			for n := 1; n <= size; n++ {
				if !f.Has(name(n)) {
					f.Start(name(n), plan.PodCIDRs(f.node(n)))
				}
			}
			pass(3 * time.Minute)
			f.expectTainted()
			f.expectRest(30 * time.Second)
			histories++
		})
	})
	t.Logf("%d taints in %d histories", taints, histories)
}
