package property

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// The neighbour is a second cluster in the same network, with the same name and cluster CIDR, and a manager
// of its own. Its allocator hands out the same pod CIDRs. The judge knows its VMs by their names, which no manager looks at.

const neighbourPrefix = "green-"

func isNeighbours(vm providers.VMID) bool { return strings.HasPrefix(string(vm), neighbourPrefix) }

var neighbourEvents = map[string]event{
	"a neighbour joins": func(h *history, pick int) {
		taken := func(node *v1.Node) bool { return node.Spec.PodCIDRs[0] == sim.Range(pick+1).String() }
		if !slices.ContainsFunc(h.neighbour.API.All(), taken) {
			h.neighbours++
			h.notef("  %s%d joins with %v", neighbourPrefix, h.neighbours, h.podCIDRs(pick+1))
			h.neighbour.Join(fmt.Sprint(neighbourPrefix, h.neighbours), h.podCIDRs(pick+1)...)
		}
	},
	"both clusters get a node with one CIDR": func(h *history, pick int) {
		if cidrs := h.freeCIDRs(pick); cidrs != nil && !slices.ContainsFunc(h.neighbour.API.All(), func(node *v1.Node) bool { return node.Spec.PodCIDRs[0] == cidrs[0].String() }) {
			h.neighbours++
			h.neighbour.Join(fmt.Sprint(neighbourPrefix, h.neighbours), cidrs...)
			h.join(cidrs, unchanged)
		}
	},
	"a neighbour leaves": onNeighbour(func(h *history, name string) {
		h.Cloud.SetState(name, providers.StateTerminated)
		h.neighbour.API.Remove(name)
	}),
	"a neighbour stops or starts": onNeighbour(func(h *history, name string) {
		state := providers.StateRunning
		if h.Cloud.State().Runs(providers.VMID(name)) {
			state = providers.StateStopped
		}
		h.neighbour.Power(name, state)
	}),
	"the neighbour's manager restarts": func(h *history, _ int) {
		h.neighbour.Stop()
		h.neighbour.Start()
	},
}

func onNeighbour(apply func(h *history, name string)) event {
	return func(h *history, pick int) {
		if all := h.neighbour.API.All(); len(all) > 0 {
			node := h.Read(all[pick%len(all)])
			h.notef("  on %s %v", node.Name, node.PodCIDRs)
			// If it has a route beside one of ours, that route starts or stops taking our node's packets.
			for _, cidr := range node.PodCIDRs {
				h.noteDiversion(cidr)
			}
			apply(h, node.Name)
		}
	}
}

// startNeighbour gives the other cluster two nodes in service: one on a CIDR that our allocator will hand out.
func (r *referee) startNeighbour() {
	r.neighbour = r.Neighbour()
	r.neighbour.Options.ClusterRanges = r.Options.ClusterRanges
	r.neighbour.Seed(neighbourPrefix+"a", sim.Range(rangeCount))
	r.neighbour.Seed(neighbourPrefix+"b", sim.Range(100))
	r.neighbour.Cloud.OnCreate(func(route sim.Route, before sim.State) {
		r.notef("the neighbour routes %s to %s in %s", route.Destination, route.VM, route.Table)
		r.noteDiversion(route.Destination)
		r.checkNotShared(route, before)
	})
	r.neighbour.Cloud.OnRemove(func(route sim.Route, before sim.State) {
		r.notef("the neighbour removes the route for %s to %s in %s", route.Destination, route.VM, route.Table)
		r.noteDiversion(route.Destination)
		r.noteRemoved(route)
		if route.Foreign || !isNeighbours(route.VM) {
			r.checkRemovalOfAnothers(route, before)
		}
	})
	r.neighbour.API.OnWrite(func(before, after *v1.Node) {
		if after == nil && r.Cloud.State().Alive(providers.VMID(before.Name)) {
			r.foulf("promise 3: the neighbour deleted the Node of its live VM %s", before.Name)
		}
	})
	r.neighbour.Start()
}

// checkRemovalOfAnothers judges a manager that has removed a route which is not its cluster's.
func (r *referee) checkRemovalOfAnothers(route sim.Route, before sim.State) {
	// EC2 deletes and replaces by destination, so a request that was meant for the route before this one takes this one.
	raced := !r.Cloud.Multipath && time.Since(route.Created) < minBlindSpot && r.wasRemovedLately(route.Destination, route.Created)
	if (route.VM == "" || before.Alive(route.VM)) && !raced {
		r.foulf("promise 3: the route for %s to %q was removed by a manager that it did not belong to", route.Destination, route.VM)
	}
}

// checkNotShared judges a new route. Reads can miss the other cluster's for a while, so two managers may race.
// The one that has a route for the CIDR already, or had one a moment ago, may go on to finish its tables.
func (r *referee) checkNotShared(route sim.Route, before sim.State) {
	var theirs, mine bool
	for _, other := range before.Routes {
		if other.Destination == route.Destination && !other.Foreign && before.Alive(other.VM) {
			mine = mine || other.VM == route.VM
			theirs = theirs || isNeighbours(other.VM) != isNeighbours(route.VM) && time.Since(other.Created) > minBlindSpot
		}
	}
	if theirs && !mine && !r.hadRouteLately(route) {
		r.foulf("promise 3: %s got a route for %s, which the other cluster has long had", route.VM, route.Destination)
	}
}

// contested returns the CIDRs that running nodes of both clusters still have routes for.
func (r *referee) contested() (cidrs []netip.Prefix) {
	state := r.Cloud.State()
	for _, ours := range state.Routes {
		if ours.Foreign || isNeighbours(ours.VM) || !state.Runs(ours.VM) {
			continue
		}
		if slices.ContainsFunc(state.Routes, func(theirs sim.Route) bool {
			return theirs.Destination == ours.Destination && isNeighbours(theirs.VM) && state.Runs(theirs.VM)
		}) {
			cidrs = append(cidrs, ours.Destination)
		}
	}
	return cidrs
}

// noteRemoved notes a route that has gone, whoever took it away.
func (r *referee) noteRemoved(route sim.Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removed = append(r.removed, removal{route, time.Now()})
}

type removal struct {
	sim.Route
	at time.Time
}

// wasRemovedLately reports whether another route had this destination shortly before that time.
func (r *referee) wasRemovedLately(destination netip.Prefix, before time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.removed, func(old removal) bool {
		return old.Destination == destination && old.Created.Before(before) && time.Since(old.at) < minBlindSpot
	})
}

func (r *referee) hadRouteLately(route sim.Route) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.removed, func(old removal) bool {
		return old.Destination == route.Destination && old.VM == route.VM && time.Since(old.at) < minBlindSpot
	})
}
