package plan

import (
	"net/netip"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// World is everything that a decision rests on.
type World struct {
	Policy Policy
	Traits providers.Traits
	Now    time.Time
	Fleet  *Fleet
	Routes RouteRead
	// VM returns the latest lookup of a VM.
	VM func(VMKey) VMRead

	// The rest is the controller's memory, and may be left empty.

	Ledger Ledger
	// Busy holds the ranges that have a write under way.
	Busy map[netip.Prefix]bool
	// Departed holds when each VM's Node was seen to be deleted.
	Departed map[providers.VMID]time.Time
	// Adopted holds the VMs that had no route until we made them one.
	Adopted map[providers.VMID]bool
	// Unrouted counts the nodes in service that have no working route.
	Unrouted int
}

// Owns reports whether the route is the cluster's.
func (w *World) Owns(route providers.Route) bool {
	if !w.Policy.Covers(route.Destination) {
		return false
	}
	if route.Owner != providers.OwnerOfTarget {
		return route.Owner == providers.OwnerCluster
	}
	_, departed := w.Departed[route.Target]
	return departed || w.Fleet.HasVM(route.Target) || w.target(route).VM.Tagged
}

func (w *World) target(route providers.Route) VMRead {
	if route.Target == "" {
		return VMRead{}
	}
	return w.VM(VMKey{ID: route.Target})
}

// needsTarget reports whether judging the route takes a lookup of a VM that is no Node's.
func (w *World) needsTarget(route providers.Route) bool {
	return route.Target != "" && route.Owner != providers.OwnerOther &&
		w.Policy.Covers(route.Destination) && !w.Fleet.HasVM(route.Target)
}

// VMKeys returns every VM that decisions ask about: the Nodes', and the other targets of routes that may be ours.
func (w *World) VMKeys() []VMKey {
	var keys []VMKey
	for _, node := range w.Fleet.nodes {
		if node.Exempt == "" && node.BadProviderID == "" {
			keys = append(keys, node.VMKey())
		}
	}
	for _, route := range w.Routes.Routes {
		if w.needsTarget(route) {
			keys = append(keys, VMKey{ID: route.Target})
		}
	}
	return keys
}

// Carries reports whether the route may be carrying a running VM's traffic.
// Where the two reads disagree, it believes the one that says so.
func (w *World) Carries(route providers.Route) bool {
	target := w.target(route)
	if !target.Found() {
		return route.Working
	}
	return target.VM.State <= providers.StateRunning || route.Working && target.VM.State == providers.StateStopped
}

// leadsToNode reports whether the route points at that Node's VM.
func (w *World) leadsToNode(route providers.Route, node *Node) bool {
	return route.Target != "" && route.Target == node.VM || route.LeadsTo(w.VM(node.VMKey()).VM)
}
