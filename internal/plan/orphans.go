package plan

import (
	"maps"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// Hold is why a route of ours is not taken from a running VM.
type Hold string

// The holds.
const (
	HoldBrake    Hold = "the brake is on: too many nodes are affected at once"
	HoldUnproven Hold = "too few of the cluster's routes lead to these Nodes to prove that they are the cluster's"
)

// HeldRoute is an orphan that stays for now.
type HeldRoute struct {
	Route providers.Route
	Hold  Hold
}

// Cleanup is the decision on the routes that no Node claims.
type Cleanup struct {
	Deletes []Write
	Held    []HeldRoute
	// Lookups are the VMs that must be read before more can be decided.
	Lookups []VMKey
	// Braking is set while the brake is on.
	Braking bool
	// Strays counts the running VMs that have a route of ours and no Node.
	Strays int
}

// Orphans decides on the cluster's routes whose range no Node claims.
func (w *World) Orphans() Cleanup {
	census := w.census()
	cleanup := Cleanup{Braking: census.braking, Strays: census.strays}
	for _, route := range w.Routes.Routes {
		if route.Owner == providers.OwnerOther || len(w.Fleet.Claimants(route.Destination)) > 0 {
			continue
		}
		if w.needsTarget(route) {
			target := w.Target(route)
			if target.Began.IsZero() {
				cleanup.Lookups = append(cleanup.Lookups, VMKey{ID: w.targetID(route)})
			}
			if !target.Found() && !target.Missing() {
				continue
			}
		}
		if !w.Owns(route) || w.Busy[route.Destination] || w.mayBeOutdated(route) || w.justDeparted(route) {
			continue
		}
		if hold := w.hold(route, census); hold != "" {
			cleanup.Held = append(cleanup.Held, HeldRoute{route, hold})
			continue
		}
		cleanup.Deletes = append(cleanup.Deletes, Write{Action: Delete, Old: route, Reason: "no Node has this range"})
	}
	return cleanup
}

// justDeparted gives a mass deletion of Nodes time to show its size before the
// first running VM loses its route.
func (w *World) justDeparted(route providers.Route) bool {
	return w.Carries(route) && w.Now.Before(w.Departed[w.targetID(route)].Add(w.Policy.Period))
}

// census weighs the Nodes against the routes. A stray is a running VM that has
// a route of ours and no Node: one is a leftover, but many mean that the list
// of Nodes is incomplete, or another cluster's.
type census struct {
	strays, routedNodes int
	braking             bool
}

func (w *World) census() census {
	strays, routed := map[providers.Hop]bool{}, map[providers.VMID]bool{}
	straysTagged := false
	for _, route := range w.Routes.Routes {
		if !w.Owns(route) || !w.Carries(route) {
			continue
		}
		claimants := w.Fleet.Claimants(route.Destination)
		if at := slices.IndexFunc(claimants, func(node *Node) bool { return w.leadsToNode(route, node) }); at >= 0 {
			routed[claimants[at].VM] = true
		} else if !w.Fleet.HasVM(w.targetID(route)) {
			strays[route.Hop] = true
			straysTagged = straysTagged || w.Target(route).VM.Tagged
		}
	}
	// A route that we made for a Node proves nothing about that Node, and an
	// untagged VM does not outweigh a tagged one.
	maps.DeleteFunc(routed, func(id providers.VMID, _ bool) bool {
		return id == "" || w.Adopted[id] || straysTagged && !w.VM(VMKey{ID: id}).VM.Tagged
	})
	return census{
		strays:      len(strays),
		routedNodes: len(routed),
		braking:     w.brakes(len(strays)),
	}
}

func (w *World) hold(route providers.Route, census census) Hold {
	_, departed := w.Departed[w.targetID(route)]
	switch {
	case !w.Carries(route):
		return ""
	case census.braking:
		return HoldBrake
	case departed || w.Fleet.HasVM(w.targetID(route)) || census.routedNodes >= census.strays:
		return ""
	}
	return HoldUnproven
}
