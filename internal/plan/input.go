package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Input is everything that a decision rests on, besides the node's own History.
type Input struct {
	Policy Policy
	Traits providers.Traits
	Now    time.Time
	Fleet  *Fleet
	Reads
	Totals
	Memory
	// NoRoom is the problem of every Node without pod CIDRs, while one of the allocator's pools is full.
	NoRoom Problem
}

// Totals are the counts over the whole cluster that bear on single nodes and routes.
type Totals struct {
	// Unrouted counts the nodes in service that have no working route.
	Unrouted int
	// VMsWithoutNode counts the running VMs that still have a route, and whose Nodes were deleted lately.
	VMsWithoutNode int
	// Joining counts the new nodes that are in their quiet period.
	Joining int
	// TablesBeingFilled are the tables that lack the routes of some nodes in service, in order.
	TablesBeingFilled []providers.TableID
}

// Add counts one node.
func (t *Totals) Add(node Node, d *Decision, now time.Time) {
	h := &d.History
	// A failed read leaves UnroutedSince as it is, so it neither engages the brake nor releases it.
	if node.InService() && !h.NeverInService() && !h.UnroutedSince.IsZero() {
		t.Unrouted++
	}
	if cause := d.Problem.Cause; cause != "" && cause.IsOrdinary() && h.NeverInService() && now.Before(h.QuietUntil) {
		t.Joining++
	}
	for _, table := range d.TablesToFill {
		if at, found := slices.BinarySearch(t.TablesBeingFilled, table); !found {
			t.TablesBeingFilled = slices.Insert(t.TablesBeingFilled, at, table)
		}
	}
}

// Memory is what the route controller remembers. The operator's commands leave it empty.
type Memory struct {
	// Started is when the memory began.
	Started      time.Time
	RecentWrites RecentWrites
	// Writing holds the slots that have a write under way.
	Writing map[Slot]bool
	// DeletedNodes holds the routes of the Nodes that were seen to be deleted.
	DeletedNodes map[PodRoute]Deletion
}

// Deletion is that of one Node.
type Deletion struct {
	Node string
	At   time.Time
}

// VMKeys returns every VM that decisions ask about: the Nodes', and the other targets of routes that may be ours.
func (in *Input) VMKeys() []VMKey {
	keys := make([]VMKey, 0, len(in.Fleet.nodes))
	for _, node := range in.Fleet.nodes {
		if node.Exempt == "" && node.BadProviderID == "" {
			keys = append(keys, node.VMKey())
		}
	}
	for _, route := range in.Routes.Routes {
		if in.needsTarget(route) {
			keys = append(keys, in.targetKey(route))
		}
	}
	return keys
}

// targetKey names the VM that the route leads to, even if the route has only an address.
func (in *Input) targetKey(route providers.Route) VMKey {
	return VMKey{ID: cmp.Or(route.Target, in.Hops[route.Hop])}
}

// Target returns the latest lookup of the VM that the route leads to.
func (in *Input) Target(route providers.Route) *VMRead { return in.VM(in.targetKey(route)) }

// needsTarget reports whether judging the route takes a lookup of a VM that is no Node's.
func (in *Input) needsTarget(route providers.Route) bool {
	id := in.targetKey(route).ID
	return id != "" && in.MayOwn(route) && !in.Fleet.HasVM(id)
}

// Carries reports whether the route may be carrying a running VM's traffic.
// Where the two reads disagree, it believes the one that says so.
func (in *Input) Carries(route providers.Route) bool {
	target := in.Target(route)
	if !target.Found() {
		return route.Working
	}
	return target.VM.State <= providers.StateStopping || route.Working && target.VM.State == providers.StateStopped
}

// leadsToNode reports whether the route points at that Node's VM.
func (in *Input) leadsToNode(route providers.Route, node *Node) bool {
	return node.VM != "" && in.targetKey(route).ID == node.VM || route.LeadsTo(in.VM(node.VMKey()).VM)
}
