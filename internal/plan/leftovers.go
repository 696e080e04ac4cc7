package plan

import (
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// Leftovers is the decision on the routes that may be the cluster's, and that serve none of its Nodes.
type Leftovers struct {
	Deletes []Write
	Held    []HeldRoute
	// NeedsRoutes and Lookups are the reads that could change the decision.
	NeedsRoutes bool
	Lookups     []VMKey
}

// HeldRoute is a leftover route that stays.
type HeldRoute struct {
	Route providers.Route
	Hold  Hold
}

// Leftovers decides on these routes.
func (in *Input) Leftovers(routes []providers.Route) (left Leftovers) {
	for _, route := range routes {
		if !in.MayOwn(route) || in.mayServeANode(route) {
			continue
		}
		target, deletedAt := in.Target(route), in.DeletedNodes[in.podRoute(route)].At
		// A Node is often deleted because its VM has just gone. Reads from before the deletion would not show that.
		if in.needsTarget(route) && (target.Began.IsZero() || in.Carries(route) && target.Began.Before(deletedAt)) {
			left.Lookups = append(left.Lookups, in.targetKey(route))
		}
		left.NeedsRoutes = left.NeedsRoutes || route.Working && in.Routes.Began.Before(deletedAt)
		switch hold := in.HoldOn(route); {
		case in.needsTarget(route) && target.Began.IsZero():
			// The lookup that was just asked for may show that the VM is gone, so the route is not reported as held.
		case hold != "":
			left.Held = append(left.Held, HeldRoute{route, hold})
		case in.needsTarget(route) && !target.Answered():
			// Without a lookup, a VM that still runs pods could be taken for one that has stopped.
		case !in.isClaimed(route) && !in.routesAreOld() && !in.awaitsWrite(SlotOf(route)) && !in.mayBeReplacedAlready(route):
			left.Deletes = append(left.Deletes, Write{Action: Delete, Old: route, FormerNode: in.formerNode(route), Reason: "no Node has this pod CIDR"})
		}
	}
	return left
}

// formerNode names the Node that a leftover route was made for, if that is known.
func (in *Input) formerNode(route providers.Route) string {
	if nodes := in.Fleet.OnVM(in.targetKey(route).ID); len(nodes) > 0 {
		return nodes[0].Name
	}
	return in.DeletedNodes[in.podRoute(route)].Node
}

// mayServeANode reports whether the route leads to the Node that has its CIDR. A route that
// names only an address may do so until that Node's VM has been looked up.
func (in *Input) mayServeANode(route providers.Route) bool {
	hasCIDR := func(node *Node) bool { return covers(node.PodCIDRs, route.Destination) }
	if slices.ContainsFunc(in.Fleet.OnVM(in.targetKey(route).ID), hasCIDR) {
		return true
	}
	return slices.ContainsFunc(in.routableClaimants(route.Destination), func(node *Node) bool {
		return hasCIDR(node) && (node.Exempt != "" || in.leadsToNode(route, node) || !in.VM(node.VMKey()).Answered())
	})
}

// isClaimed reports whether the route overlaps some Node's pod CIDR, and so is decided on with that Node.
// A dead route around other Nodes' CIDRs is not claimed, or one for the whole /16 would stay for ever.
func (in *Input) isClaimed(route providers.Route) bool {
	return slices.ContainsFunc(in.routableClaimants(route.Destination), func(node *Node) bool {
		return covers(node.PodCIDRs, route.Destination) || in.Carries(route)
	})
}
