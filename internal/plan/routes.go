package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Link is the state of one pod CIDR in one table. Its table is empty for a CIDR that needs no route.
type Link struct {
	Slot Slot
	OK   bool
	// Route is the working route, if the link is OK and needs one.
	Route *providers.Route
	// Detail says what the table holds, where Route and Problem do not.
	Detail  string
	Problem Problem
}

// slotRoutes sorts the routes that one table has for one pod CIDR, or for a part of it.
type slotRoutes struct {
	slot Slot
	// working, inactive and outdated are for exactly this CIDR, to the node's VM.
	// An outdated one looks sound, but leads to an IPv6 range that the VM has lost.
	working, inactive, outdated *providers.Route
	// removable lead elsewhere, are the cluster's, and may go.
	removable []providers.Route
	// diverted is set when some route takes traffic from the node's.
	diverted bool
	// blocker is why such a route cannot go.
	blocker Problem
	// noWrites is set when a route of ours would be refused, would take traffic
	// from a route that stays, or must wait for a lookup.
	noWrites bool
}

func (s *slotRoutes) routed() bool { return s.working != nil && s.outdated == nil && !s.diverted }

// claimProblem says why routegate will not route this pod CIDR to the node, if it will not.
func (a *assessor) claimProblem(cidr netip.Prefix) Problem {
	if !a.Policy.Covers(cidr) {
		return Problem{CauseOutsideCluster, fmt.Sprintf(
			"Pod CIDR %s is outside the cluster's CIDRs %v, so routegate will not route it.", cidr, a.Policy.ClusterRanges)}
	}
	if other := a.duplicateClaim(cidr); other != nil {
		return Problem{CauseDuplicateRange, fmt.Sprintf("Node %s also claims %s, or a part of it.", other.Name, cidr)}
	}
	return Problem{}
}

// assessSlot adds the slot's link, and the writes that would repair it. Claim and rival
// are why the node is not to be routed for this CIDR in any table.
func (a *assessor) assessSlot(slot Slot, claim, rival Problem) {
	routes := a.sortRoutes(slot)
	if rival.Cause != "" {
		routes.diverted, routes.blocker = true, rival
	}
	a.out.Links = append(a.out.Links, linkOf(&routes, claim))
	switch {
	case a.awaitsWrite(slot):
		a.out.NeedsRoutes = a.out.NeedsRoutes || !a.Writing[slot]
	case claim.Cause != "":
	case a.routesAreOld():
		a.out.NeedsRoutes = a.out.NeedsRoutes || !routes.routed()
	case rival.Cause == CauseRouteInUse || rival.Cause == CauseForeignRoute:
		a.giveUp(cmp.Or(routes.working, routes.outdated, routes.inactive), "another route has a better right to the pod CIDR")
	case rival.Cause != "" || routes.noWrites:
	case a.history.BehindInQuota && a.history.NeverInService() && routes.working != nil:
		a.giveUp(routes.working, "the node has only some of its routes, and another node needs the room")
	default:
		a.planRepair(&routes)
	}
}

func (a *assessor) sortRoutes(slot Slot) slotRoutes {
	s := slotRoutes{slot: slot}
	var others []providers.Route
	routes := a.Routes.Within(slot.Range)
	for i, route := range routes {
		switch {
		case route.Table != slot.Table:
		case !route.LeadsTo(a.vm.VM):
			others = append(others, route)
		case route.Destination != slot.Range || route.Restricted || a.mayBeDeletedAlready(route):
		case a.lastLeaderMayHaveDeleted(route):
			// An earlier Node's route has another name, so a create would only add a second one. Then time must tell.
			s.noWrites = s.noWrites || !route.Created.IsZero() && route.Created.Before(a.node.Created)
		case !route.Working:
			s.inactive = &routes[i]
		case a.leadsToLostRange(route):
			s.outdated = &routes[i]
		case s.working == nil || route.Rank < s.working.Rank:
			s.working = &routes[i]
		}
	}
	for _, other := range others {
		a.sortOtherRoute(&s, other)
	}
	return s
}

// leadsToLostRange is true from a change of the VM's IPv6 range until we have written the route again.
// A route from before the VM's boot is also suspect on a new node: it may have been made for an earlier Node.
func (a *assessor) leadsToLostRange(route providers.Route) bool {
	if !a.Traits.FixedIPv6Hops || !isIPv6(route.Destination) || a.history.IPv6ChangedAt.IsZero() && !a.history.NeverInService() {
		return false
	}
	return a.RecentWrites[SlotOf(route)].putAt.Before(a.history.IPv6ChangedAt) || !route.Created.IsZero() && !route.Created.After(a.vm.VM.Started)
}

// sortOtherRoute files a route that leads elsewhere.
func (a *assessor) sortOtherRoute(s *slotRoutes, route providers.Route) {
	diverts := s.takesTraffic(route)
	s.diverted = s.diverted || diverts
	switch obstacle := a.whyItStays(route); {
	case obstacle == Problem{}:
		s.removable = append(s.removable, route)
	case diverts:
		s.blocker = obstacle
		s.noWrites = s.noWrites || route.Destination == s.slot.Range
	case obstacle == Pending:
		// Delete the old route before creating ours. A create starts a new
		// stale-read window, and no delete is allowed until that window ends.
		s.noWrites = true
	}
}

// takesTraffic reports whether a route that leads elsewhere would get some of the slot's packets.
func (s *slotRoutes) takesTraffic(route providers.Route) bool {
	if route.Destination != s.slot.Range {
		// The longest prefix wins even when it leads nowhere.
		return true
	}
	rank := 0
	if s.working != nil {
		rank = s.working.Rank
	}
	return route.Rank <= rank && !route.Disregarded
}

func linkOf(s *slotRoutes, claim Problem) Link {
	link := Link{Slot: s.slot, Problem: Pending}
	switch {
	case s.routed():
		return Link{Slot: s.slot, OK: true, Route: s.working}
	case claim != Problem{}:
		link.Problem = claim
	case s.blocker != Problem{}:
		link.Problem = s.blocker
	case s.working == nil && s.inactive != nil:
		link.Problem = Problem{CauseRouteInactive, "The cloud does not use the " + Describe(*s.inactive) + "."}
	case s.diverted:
		link.Detail = "The " + Describe(s.removable[0]) + " leads elsewhere."
	default:
		link.Detail = "Route table " + string(s.slot.Table) + " has no route for this pod CIDR to this VM."
	}
	return link
}

func (a *assessor) write(write Write) {
	write.Node = a.node.Name
	a.out.Writes = append(a.out.Writes, write)
}

// giveUp deletes the node's own route, but only while the node is gated.
func (a *assessor) giveUp(route *providers.Route, reason string) {
	if route != nil && a.node.Gated() && a.MayOwn(*route) {
		a.write(Write{Action: Delete, Old: *route, Reason: reason})
	}
}

// planRepair gives the slot a working route to the node, and deletes those that lead elsewhere.
func (a *assessor) planRepair(s *slotRoutes) {
	if !a.Routes.Began.After(a.history.Since) && (s.inactive != nil || len(s.removable) > 0) {
		// A read from before the node came will do only for a create.
		return
	}
	put := a.put(s)
	if put.Action != "" && (!put.UsesQuota() || !a.history.BehindInQuota) {
		put.Route = providers.RouteSpec{
			Table: s.slot.Table, Destination: s.slot.Range, Target: a.vm.VM,
			NodeUID: string(a.node.UID), Secondary: s.slot.Range != a.node.PodCIDRs[0],
		}
		a.write(put)
	}
	for _, route := range s.removable {
		switch {
		case route == put.Old:
		case !a.readMayBeStale(route):
			a.write(Write{Action: Delete, Old: route, Reason: "the pod CIDR is this node's, and the route leads elsewhere"})
		case s.working != nil && !a.mayBeDeletedAlready(route) && s.takesTraffic(route):
			a.out.deleteDeferred = true
		}
	}
}

// put chooses between a create, a replace and neither.
func (a *assessor) put(s *slotRoutes) (write Write) {
	misdirected := slices.IndexFunc(s.removable, func(r providers.Route) bool {
		return r.Destination == s.slot.Range && !a.mayBeDeletedAlready(r)
	})
	switch {
	case s.outdated != nil:
		// The new route has the old one's name, so a delete that rests on a stale read would take the new one.
		if a.MayOwn(*s.outdated) && !a.inWindowAfter(a.RecentWrites[s.slot].deletedAt) {
			write = Write{Action: Replace, Old: *s.outdated, Reason: "the VM's IPv6 range has changed"}
		}
	case s.working != nil:
	case s.inactive != nil:
		// A route comes back by itself a moment after its VM starts, or forwarding is turned on.
		longAgo := func(t time.Time) bool { return !t.IsZero() && !a.inWindowAfter(t) }
		overdue := longAgo(a.history.UnroutedSince) && longAgo(a.history.ForwardingSince)
		if overdue && !a.inWindowAfter(a.RecentWrites[s.slot].changed) && a.MayOwn(*s.inactive) {
			write = Write{Action: Replace, Old: *s.inactive, Reason: "the route has stayed inactive"}
		}
	case misdirected >= 0:
		old := s.removable[misdirected]
		write = Write{Action: Replace, Old: old, NoDelete: a.readMayBeStale(old), Reason: "the route leads to " + NextHop(old)}
	default:
		write = Write{Action: Create, Reason: "the table has no route for this pod CIDR"}
	}
	return write
}
