package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// whyItStays says why a route in this node's way cannot be removed, if it cannot.
func (a *assessor) whyItStays(route providers.Route) Problem {
	if key, target := a.targetKey(route), a.Target(route); a.needsTarget(route) {
		if !target.Began.After(a.history.Since) {
			a.lookUp(key)
			return Pending
		}
		if !target.Answered() {
			return unreadable("VM "+string(key.ID), target.Err)
		}
	}
	if !a.MayOwn(route) {
		return Problem{CauseForeignRoute, "The " + Describe(route) + " is in the way, and is not the cluster's."}
	}
	hold, cause := a.HoldOn(route), CauseRouteInUse
	switch {
	case hold == "":
		return Problem{}
	case hold == HoldDelay:
		return Pending
	case hold == HoldUnproven && !a.LooksLikeOurs(route):
		cause = CauseForeignRoute
	}
	return Problem{cause, fmt.Sprintf("The %s is in the way. It stays because %s. If no other cluster uses it, run: %s",
		Describe(route), hold, RemovalCommand(route.Destination))}
}

// RemovalCommand returns the command that removes a route on the operator's word.
func RemovalCommand(destination netip.Prefix) string {
	return "kubectl routegate cleanup --route " + destination.String() + " --yes"
}

// rivalProblem looks, in every table, for a route that stays and has a better right to the pod CIDR
// than this node. The node then makes no route for that CIDR, which would take a share of the other's traffic.
func (a *assessor) rivalProblem(cidr netip.Prefix) Problem {
	routes := a.Routes.To(cidr)
	var own *providers.Route
	for i, route := range routes {
		if route.LeadsTo(a.vm.VM) && slices.Contains(a.Routes.Used, route.Table) && (own == nil || cameFirst(route, *own)) {
			own = &routes[i]
		}
	}
	// A new or gated node that has no route respects another cluster's route even in a table that no subnet uses.
	// The subnets may have just moved to a new table, where that cluster has not yet created its routes.
	isUnrouted := own == nil && (a.history.NeverInService() || a.node.Gated())
	for _, route := range routes {
		switch {
		case route.LeadsTo(a.vm.VM) || route.TargetGone:
		case route.Rank > 0:
			// It is a fallback, which is meant to lose to ours.
		case isUnrouted || slices.Contains(a.Routes.Used, route.Table) && a.givesWayTo(route, own):
			if problem := a.whyItStays(route); problem.Cause != "" {
				return problem
			}
		}
	}
	if isUnrouted {
		return a.widerRivalProblem(cidr)
	}
	return Problem{}
}

// widerRivalProblem is for another cluster that gives its nodes wider CIDRs. A wider
// route that already has our nodes inside it is only a summary, and is no rival.
func (a *assessor) widerRivalProblem(cidr netip.Prefix) Problem {
	for bits := range cidr.Bits() {
		outer := netip.PrefixFrom(cidr.Addr(), bits).Masked()
		if !a.Policy.Covers(outer) {
			continue
		}
		for _, route := range a.Routes.To(outer) {
			unread := a.needsTarget(route) && a.Target(route).Began.IsZero()
			if (unread || a.LooksLikeOurs(route)) && a.inServiceInside(outer) == nil {
				return a.whyItStays(route)
			}
		}
	}
	return Problem{}
}

// givesWayTo settles a race. Two clusters' managers can each find a CIDR free, and each route
// it. Both then see both routes, and both must agree on which one goes: the later one.
func (a *assessor) givesWayTo(rival providers.Route, own *providers.Route) bool {
	if a.history.NeverInService() {
		return !a.MayOwn(rival) || cameFirst(rival, *own)
	}
	if own == nil {
		// Until a lookup shows the rival's VM and its tags, the route may be another cluster's.
		return a.LooksLikeOurs(rival) || a.needsTarget(rival) && !a.Target(rival).Found()
	}
	// This node may have pods, so it keeps its routes beside a hand-made route, or one to a stopped VM.
	return a.LooksLikeOurs(rival) && cameFirst(rival, *own) && a.Carries(rival)
}

// cameFirst goes by the table on a cloud that does not say when a route was made.
func cameFirst(a, b providers.Route) bool {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Name, b.Name)) < 0
}
