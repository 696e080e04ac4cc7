package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// occupants are the routes that bear on one slot of one node.
type occupants struct {
	// working and inactive are routes for exactly this range to this VM.
	working, inactive *providers.Route
	// others lead elsewhere, for the range or a part of it.
	others []providers.Route
}

func (a *assessment) occupants(slot Slot) occupants {
	var o occupants
	routes := a.Routes.Within(slot.Range)
	for i, route := range routes {
		switch {
		case route.Table != slot.Table:
		case !route.LeadsTo(a.vm):
			o.others = append(o.others, route)
		case route.Destination != slot.Range || route.Restricted || a.ghost(route):
		case !route.Working:
			o.inactive = &routes[i]
		case o.working == nil || route.Rank < o.working.Rank:
			o.working = &routes[i]
		}
	}
	return o
}

// rivals reports whether the route would take some of the slot's traffic from ours.
func rivals(route providers.Route, slot Slot, ours *providers.Route) bool {
	if route.Destination != slot.Range {
		// The longest prefix wins even when it leads nowhere.
		return true
	}
	rank := 0
	if ours != nil {
		rank = ours.Rank
	}
	return route.Rank <= rank && !route.Disregarded
}

// assessRange judges one of the node's ranges, in every table.
func (a *assessment) assessRange(podRange netip.Prefix) {
	contest := a.contest(podRange)
	for _, table := range a.Routes.Tables {
		a.assessSlot(Slot{table, podRange}, contest)
	}
}

func (a *assessment) assessSlot(slot Slot, contest Problem) {
	o := a.occupants(slot)
	var blocker Problem
	var leftovers []providers.Route
	mayWrite, rivalled := true, false
	for _, other := range o.others {
		rival := rivals(other, slot, o.working)
		rivalled = rivalled || rival
		obstacle := a.obstacle(other)
		switch {
		case obstacle == Problem{}:
			leftovers = append(leftovers, other)
		case obstacle == Pending && !rival:
			// A create now would have us doubt the reads, and put off this route's delete.
			mayWrite = false
		case rival:
			blocker = obstacle
			// Our route would be refused, or would take traffic from that one.
			mayWrite = mayWrite && other.Destination != slot.Range
		}
	}
	routed := o.working != nil && !rivalled
	switch {
	case routed:
		mayWrite = mayWrite && contest == Problem{} && a.Policy.Covers(slot.Range)
	case contest != Problem{}:
		blocker, mayWrite = contest, false
	case !a.Policy.Covers(slot.Range):
		blocker, mayWrite = Problem{CauseOutsideCluster, fmt.Sprintf(
			"Pod range %s is outside the cluster's ranges %v, so routegate will not route it.", slot.Range, a.Policy.ClusterRanges)}, false
	case o.working == nil && o.inactive != nil && blocker == Problem{}:
		blocker = Problem{CauseRouteInactive, "The cloud does not use the " + Describe(*o.inactive) + "."}
	}

	link := Link{Slot: slot, OK: routed, Problem: blocker}
	switch {
	case routed:
		link.Route = o.working
	case blocker == Problem{}:
		link.Problem = Pending
		link.Detail = fmt.Sprintf("%s has no route for %s to this VM", slot.Table, slot.Range)
		if rivalled {
			link.Detail = "the " + Describe(leftovers[0]) + " leads elsewhere"
		}
	}
	a.Links = append(a.Links, link)

	if a.Busy[slot.Range] || a.Ledger.WrittenSince(slot, a.Routes.Began) {
		a.awaitsWrite = true
		a.NeedsRoutes = a.NeedsRoutes || !a.Busy[slot.Range]
	} else if mayWrite {
		a.planSlot(slot, o, leftovers)
	}
}

// obstacle says why a route that leads elsewhere cannot be taken away, if it cannot.
func (a *assessment) obstacle(route providers.Route) Problem {
	if a.needsTarget(route) {
		target := a.Target(route)
		if !target.Began.After(a.History.Since) {
			a.Lookups = append(a.Lookups, VMKey{ID: a.targetID(route)})
			return Pending
		}
		if !target.Found() && !target.Missing() {
			return unreadable("VM "+string(a.targetID(route)), target.Err)
		}
	}
	if !a.Owns(route) {
		return Problem{CauseForeignRoute, "The " + Describe(route) + " is in the way, and is not the cluster's."}
	}
	// Giving a node back the range that it had is a repair, whatever else is wrong.
	if a.Carries(route) && !a.Fleet.HasVM(a.targetID(route)) && !a.History.Served {
		if hold := a.hold(route, a.census()); hold != "" {
			return Problem{CauseRouteInUse, fmt.Sprintf("The %s serves a running VM that has no Node. It stays because %s.", Describe(route), hold)}
		}
	}
	return Problem{}
}

// planSlot adds the writes that put the slot right.
func (a *assessment) planSlot(slot Slot, o occupants, leftovers []providers.Route) {
	spec := providers.RouteSpec{
		Table: slot.Table, Destination: slot.Range, Target: a.vm,
		NodeUID: string(a.node.UID), Secondary: slot.Range != a.node.Ranges[0],
	}
	if !a.routesFresh() && (o.inactive != nil || len(leftovers) > 0) {
		// An old read will do for a create, which can harm nothing.
		return
	}
	replaced := slices.IndexFunc(leftovers, func(r providers.Route) bool { return r.Destination == slot.Range && !a.ghost(r) })
	switch {
	case o.working != nil:
		replaced = -1
	case o.inactive != nil:
		replaced = -1
		// A route comes back by itself a moment after its VM starts.
		overdue := a.Routes.Began.Sub(a.History.UnroutedSince) > a.Policy.StaleReadWindow && !a.History.UnroutedSince.IsZero()
		if overdue && a.settled(slot) && a.vm.Forwarding && a.Owns(*o.inactive) {
			a.Writes = append(a.Writes, Write{Action: Replace, Route: spec, Old: *o.inactive, Reason: "the route has stayed inactive"})
		}
	case replaced >= 0:
		old := leftovers[replaced]
		a.Writes = append(a.Writes, Write{
			Action: Replace, Route: spec, Old: old, NoDelete: a.doubts(old), Reason: "the route leads to " + NextHop(old),
		})
	default:
		a.Writes = append(a.Writes, Write{Action: Create, Route: spec, Reason: "the table has no route for this range"})
	}
	for i, route := range leftovers {
		switch {
		case i == replaced:
		case !a.doubts(route):
			a.Writes = append(a.Writes, Write{Action: Delete, Old: route, Reason: "the range is this node's, and the route leads elsewhere"})
		case o.working != nil && !a.ghost(route) && rivals(route, slot, o.working):
			// The repair that matters is only put off, so the grace period has not begun.
			a.History.GraceFrom = time.Time{}
		}
	}
}

// doubts reports whether a write may already have put a working route where the
// read shows this one.
func (a *assessment) doubts(route providers.Route) bool {
	return a.inherited(a.Routes.Began) || a.mayBeOutdated(route)
}

// contest returns the problem of a range that another Node has a better claim to.
// A route is never taken from a claimant that may be alive, so there is no tug of war.
func (a *assessment) contest(podRange netip.Prefix) Problem {
	for _, other := range a.Fleet.Claimants(podRange) {
		if other.Name != a.node.Name && a.yieldsTo(other, podRange) {
			return Problem{CauseDuplicateRange, fmt.Sprintf("Node %s also claims %s.", other.Name, podRange)}
		}
	}
	return Problem{}
}

func (a *assessment) yieldsTo(other *Node, podRange netip.Prefix) bool {
	if other.Exempt != "" {
		return true
	}
	var theirs, theirsWorks, mine bool
	for _, route := range a.Routes.Within(podRange) {
		if route.LeadsTo(a.vm) {
			mine = true
		} else if a.leadsToNode(route, other) {
			theirs, theirsWorks = true, theirsWorks || route.Working
		}
	}
	vm := a.VM(other.VMKey())
	switch {
	case other.BadProviderID != "" || vm.Found() && (vm.VM.State == providers.StateTerminated || vm.VM.ID == a.vm.ID):
		return false
	case vm.Missing():
		return theirsWorks
	case theirs || mine:
		return theirs
	case other.InService() != a.node.InService():
		return other.InService()
	case !other.Created.Equal(a.node.Created):
		return other.Created.Before(a.node.Created)
	}
	return other.Name < a.node.Name
}
