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
	// VMAt, if set, returns the VM that a lookup last showed at a hop.
	VMAt func(providers.Hop) providers.VMID

	// The rest is the controller's memory, and may be left empty.

	// Started is when that memory began.
	Started time.Time
	Ledger  Ledger
	// Busy holds the ranges that have a write under way.
	Busy map[netip.Prefix]bool
	// Departed holds when each VM's Node was seen to be deleted.
	Departed map[providers.VMID]time.Time
	// Adopted holds the VMs that had no route until we made them one.
	Adopted map[providers.VMID]bool
	// Unrouted counts the nodes in service that have no working route.
	Unrouted int
	// Strays is that field of the last Cleanup.
	Strays int
}

func (w *World) brakes(strays int) bool {
	return w.Policy.Brakes(strays+w.Unrouted, strays+w.Fleet.Managed())
}

// Owns reports whether the route is the cluster's.
func (w *World) Owns(route providers.Route) bool {
	if !w.Policy.Covers(route.Destination) {
		return false
	}
	if route.Owner != providers.OwnerOfTarget {
		return route.Owner == providers.OwnerCluster
	}
	_, departed := w.Departed[w.targetID(route)]
	target := w.Target(route)
	// A list may leave out a VM by mistake.
	lost := target.Missing() && target.Began.Sub(target.LastSeen) > w.Policy.StaleReadWindow
	gone := !route.Working && (lost || target.VM.State == providers.StateTerminated)
	return departed || gone || w.Fleet.HasVM(w.targetID(route)) || target.VM.Tagged
}

// targetID returns the VM that the route leads to, even if it names only an address.
func (w *World) targetID(route providers.Route) providers.VMID {
	if route.Target != "" || w.VMAt == nil {
		return route.Target
	}
	return w.VMAt(route.Hop)
}

// Target returns the latest lookup of the VM that the route leads to.
func (w *World) Target(route providers.Route) VMRead {
	if id := w.targetID(route); id != "" {
		return w.VM(VMKey{ID: id})
	}
	return VMRead{}
}

// needsTarget reports whether judging the route takes a lookup of a VM that is no Node's.
func (w *World) needsTarget(route providers.Route) bool {
	id := w.targetID(route)
	return id != "" && route.Owner != providers.OwnerOther && w.Policy.Covers(route.Destination) && !w.Fleet.HasVM(id)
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
			keys = append(keys, VMKey{ID: w.targetID(route)})
		}
	}
	return keys
}

// Carries reports whether the route may be carrying a running VM's traffic.
// Where the two reads disagree, it believes the one that says so.
func (w *World) Carries(route providers.Route) bool {
	target := w.Target(route)
	if !target.Found() {
		return route.Working
	}
	return target.VM.State <= providers.StateRunning || route.Working && target.VM.State == providers.StateStopped
}

// leadsToNode reports whether the route points at that Node's VM.
func (w *World) leadsToNode(route providers.Route, node *Node) bool {
	return node.VM != "" && w.targetID(route) == node.VM || route.LeadsTo(w.VM(node.VMKey()).VM)
}
