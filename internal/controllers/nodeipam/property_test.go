package nodeipam_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// poolSize is small, so that histories fill the pool and reuse its CIDRs.
const poolSize = 8

// history is one random run of a cluster with the allocator, beside a second cluster in the same range.
type history struct {
	*sim.Cluster
	neighbour *sim.Cluster
	joined    int
	resume    []func()
	// standby makes the standby lead. It is nil if there is none.
	standby func()

	mu sync.Mutex
	// foreignSince holds when each route that is not ours was made.
	foreignSince map[netip.Prefix]time.Time
	registered   map[string]time.Time
	broken       []string
}

func (h *history) breakf(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broken = append(h.broken, fmt.Sprintf(format, args...))
}

// judge sees each write that lands. It knows only what the API server and the cloud hold.
func (h *history) judge(before, after *v1.Node) {
	if after == nil || len(before.Spec.PodCIDRs) > 0 || len(after.Spec.PodCIDRs) == 0 {
		return
	}
	cidrs := h.Read(after).PodCIDRs
	if len(cidrs) != len(h.Pools) {
		h.breakf("%s got %v, want one of each family", after.Name, cidrs)
		return
	}
	for i, cidr := range cidrs {
		if pool := h.Pools[i]; cidr.Bits() != pool.Bits || !pool.Ranges[0].Contains(cidr.Addr()) {
			h.breakf("%s got %s, which is not of the pool", after.Name, cidr)
		}
		for _, other := range h.API.All() {
			if other.UID != after.UID && slices.ContainsFunc(h.Read(other).PodCIDRs, cidr.Overlaps) {
				h.breakf("%s got %s, which %s has", after.Name, cidr, other.Name)
			}
		}
		// A route that is made after the Node has registered can always slip in between a read and the write.
		h.mu.Lock()
		foreign, registered := maps.Clone(h.foreignSince), h.registered[after.Name]
		h.mu.Unlock()
		for destination, since := range foreign {
			if destination.Overlaps(cidr) && since.Before(registered) {
				h.breakf("%s got %s, although %s had a route", after.Name, cidr, destination)
			}
		}
	}
}

func (h *history) register(name string) {
	h.mu.Lock()
	h.registered[name] = time.Now()
	h.mu.Unlock()
	h.API.Add(sim.NewNode(name))
}

func (h *history) join() {
	h.joined++
	h.Cloud.AddVM(sim.Name(h.joined))
	h.register(sim.Name(h.joined))
}

func (h *history) noteForeign(destination netip.Prefix) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.foreignSince[destination] = time.Now()
}

func (h *history) routed(cidr netip.Prefix) bool {
	return slices.ContainsFunc(h.Cloud.State().Routes, func(route sim.Route) bool { return route.Destination.Overlaps(cidr) })
}

func (h *history) lead() {
	if h.standby == nil {
		h.standby = h.StartStandby()
	}
	h.standby()
	h.standby = nil
}

func onNode(apply func(h *history, name string)) func(*history, int) {
	return func(h *history, pick int) {
		if nodes := h.API.All(); len(nodes) > 0 {
			apply(h, nodes[pick%len(nodes)].Name)
		}
	}
}

var events = map[string]func(h *history, pick int){
	"a node joins": func(h *history, _ int) { h.join() },
	"several join": func(h *history, pick int) {
		for range 2 + pick {
			h.join()
		}
	},
	"a node is terminated": onNode(func(h *history, name string) {
		h.Power(name, providers.StateTerminated)
		h.API.Remove(name)
	}),
	"a Node registers again": onNode(func(h *history, name string) {
		h.API.Remove(name)
		h.register(name)
	}),
	"the neighbour gains a node": func(h *history, pick int) {
		if cidr := sim.Range(pick); !h.routed(cidr) {
			h.neighbour.Seed(fmt.Sprint("theirs-", pick), cidr)
			h.noteForeign(cidr)
		}
	},
	"someone routes one address": func(h *history, pick int) {
		if cidr := netip.PrefixFrom(sim.Range(pick).Addr().Next(), 32); !h.routed(cidr) {
			h.Cloud.AddRoute(sim.Route{Destination: cidr, Foreign: true})
			h.noteForeign(cidr)
		}
	},
	"a standby starts": func(h *history, _ int) {
		if h.standby == nil {
			h.standby = h.StartStandby()
		}
	},
	"the leader stops": func(h *history, _ int) {
		h.Stop()
		h.lead()
	},
	"the leader is frozen": func(h *history, _ int) {
		h.resume = append(h.resume, h.Pause())
		h.lead()
	},
	"frozen leaders wake": func(h *history, _ int) { h.wake() },
	"watches stall":       func(h *history, _ int) { h.API.Disrupt(false, true) },
	"the API is down":     func(h *history, _ int) { h.API.Disrupt(true, false) },
	"answers are lost":    func(h *history, _ int) { h.API.Misbehave(func(f *sim.APIFaults) { f.LoseReplies = true }) },
	"writes land late": func(h *history, pick int) {
		h.API.Misbehave(func(f *sim.APIFaults) { f.LateBy = time.Duration(1+pick) * 5 * time.Second })
	},
	"writes are slow":  func(h *history, _ int) { h.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = 3 * time.Second }) },
	"cloud reads fail": func(h *history, _ int) { h.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage }) },
	"all is mended":    func(h *history, _ int) { h.mend() },
}

func (h *history) wake() {
	for _, resume := range h.resume {
		resume()
	}
}

func (h *history) mend() {
	h.API.Mend()
	h.Cloud.Mend()
}

// judgeTheEnd requires that a Node waits only if something is in the way of every CIDR.
func (h *history) judgeTheEnd() {
	nodes := h.API.All()
	at := slices.IndexFunc(nodes, func(node *v1.Node) bool { return len(node.Spec.PodCIDRs) == 0 })
	for i := 0; at >= 0 && i < poolSize; i++ {
		held := slices.ContainsFunc(nodes, func(node *v1.Node) bool { return slices.Contains(node.Spec.PodCIDRs, sim.Range(i).String()) })
		if !held && !h.routed(sim.Range(i)) {
			h.breakf("%s still waits, although %s is free", nodes[at].Name, sim.Range(i))
		}
	}
	for _, node := range h.neighbour.API.All() {
		if cidr := h.Read(node).PodCIDRs[0]; !h.Cloud.State().RoutedIn(sim.MainTable, providers.VMID(node.Name), cidr) {
			h.breakf("the neighbour's %s has lost its route", node.Name)
		}
	}
}

func TestRandomHistories(t *testing.T) {
	type step struct {
		Event string
		Pick  int
		Wait  time.Duration
	}
	// A history has more joins than anything else.
	names := append(slices.Sorted(maps.Keys(events)), "a node joins", "a node joins", "a node is terminated", "the leader stops", "all is mended")
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			rapid.SampledFrom(names).Draw(t, "event"), rapid.IntRange(0, poolSize-1).Draw(t, "pick"),
			rapid.SampledFrom([]time.Duration{time.Millisecond, 100 * time.Millisecond, 2 * time.Second, 20 * time.Second}).Draw(t, "wait"),
		}
	}), 5, 30)
	rapid.Check(t, func(rt *rapid.T) {
		flavour := sim.Flavours[rapid.SampledFrom(slices.Sorted(maps.Keys(sim.Flavours))).Draw(rt, "cloud")]
		dualStack, initializes, steps := rapid.Bool().Draw(rt, "dual-stack"), rapid.Bool().Draw(rt, "initialises"), steps.Draw(rt, "steps")
		h := &history{foreignSince: map[netip.Prefix]time.Time{}, registered: map[string]time.Time{}}
		sim.Run(t, flavour, func(t sim.Test) {
			t.Beside(func(neighbour sim.Test) {
				h.Cluster, h.neighbour = t.Cluster, neighbour.Cluster
				t.NoCloudNode, t.Pools = !initializes, []plan.Pool{poolOf("10.244.0.0/21", 24)}
				t.API.OnWrite(h.judge)
				if dualStack {
					t.Pools = append(t.Pools, poolOf("fd00:10::/48", 64))
				}
				neighbour.Start()
				t.Start()
				for _, step := range steps {
					events[step.Event](h, step.Pick)
					time.Sleep(step.Wait)
				}
				h.mend()
				h.wake()
				if h.standby != nil {
					events["the leader stops"](h, 0)
				}
				time.Sleep(4 * time.Minute)
				h.judgeTheEnd()
			})
		})
		if len(h.broken) > 0 {
			rt.Fatal(h.broken)
		}
	})
}
