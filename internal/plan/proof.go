package plan

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
)

// Two clusters in one network can have the same name and the same cluster CIDR, so
// nothing on a route says whose it is. A route is deleted or re-pointed only if
//
//   - the cloud says that its VM is gone,
//   - it is a pod route to the VM of a Node that we manage, or
//   - this process saw the Node deleted that had this VM and this CIDR.

// maxBrakeDelay is how long the brake keeps the route of a deleted Node's running VM.
const maxBrakeDelay = 10 * time.Minute

// PodRoute is one pod CIDR on one VM.
type PodRoute struct {
	VM   providers.VMID
	CIDR netip.Prefix
}

// Hold is why a route that may be the cluster's is not removed.
type Hold string

// The holds.
const (
	HoldUnproven Hold = "its VM exists, and nothing proves that it is this cluster's route"
	HoldDelay    Hold = "its VM is running, and its Node was deleted only a moment ago"
	HoldBrake    Hold = "its VM is running, and the brake is on, since many Nodes were deleted at once"
)

// MayOwn is false for a route that is not the cluster's, wherever it leads.
func (in *Input) MayOwn(route providers.Route) bool {
	return route.Owner != providers.OwnerOther && in.Policy.Covers(route.Destination)
}

// LooksLikeOurs tells the route of a cluster with our name from a hand-made one. It is no proof.
func (in *Input) LooksLikeOurs(route providers.Route) bool {
	return in.MayOwn(route) && (route.Owner == providers.OwnerCluster || in.Target(route).VM.Tagged)
}

// HoldOn says why a route for which MayOwn is true has to stay. It returns "" if the route may be removed.
func (in *Input) HoldOn(route providers.Route) Hold {
	deletion, sawDeletion := in.DeletedNodes[in.podRoute(route)]
	switch {
	case in.vmIsGone(route) || in.isPodRouteToOurNode(route):
		return ""
	case !sawDeletion && !in.Traits.ListsOnlyOwnRoutes:
		return HoldUnproven
	case !in.Carries(route):
		return ""
	case in.BrakesDeletions() && in.countsForBrake(route):
		return HoldBrake
	case in.Now.Before(deletion.At.Add(in.Policy.Period)):
		// Someone may be deleting every Node by mistake, one after another. The
		// first route must not go before there have been enough to turn the brake on.
		return HoldDelay
	}
	return ""
}

func (in *Input) podRoute(route providers.Route) PodRoute {
	return PodRoute{in.targetKey(route).ID, route.Destination}
}

// vmIsGone never takes "not found" alone for proof: a VM in another account is not found either.
func (in *Input) vmIsGone(route providers.Route) bool {
	if target := in.Target(route); target.Found() {
		return target.VM.State == providers.StateTerminated
	}
	return route.TargetGone
}

// isPodRouteToOurNode is false for a route such as a /32 that someone has made by hand for a service on a node.
func (in *Input) isPodRouteToOurNode(route providers.Route) bool {
	hasThatSize := func(cidr netip.Prefix) bool {
		return cidr.Bits() == route.Destination.Bits() && isIPv4(cidr) == isIPv4(route.Destination)
	}
	return slices.ContainsFunc(in.Fleet.OnVM(in.targetKey(route).ID), func(node *Node) bool {
		// A silent Node's VM may have been reset and joined to another cluster. And an address
		// that the VM once had may be another cluster's VM's by now. Either vouches only for the Node's own CIDR.
		vouches := !node.IsSilent() && (route.Target != "" || route.LeadsTo(in.Target(route).VM))
		isPodRoute := route.Owner == providers.OwnerCluster || slices.ContainsFunc(node.PodCIDRs, hasThatSize)
		return node.Exempt == "" && (vouches && isPodRoute || slices.Contains(node.PodCIDRs, route.Destination))
	})
}

// BrakesDeletions reports whether so many Nodes have just been deleted that their running VMs' routes wait.
func (in *Input) BrakesDeletions() bool {
	return in.Policy.Brakes(in.VMsWithoutNode, in.VMsWithoutNode+in.Fleet.Managed())
}

// CountVMsWithoutNode returns the figure for Totals.VMsWithoutNode.
func (in *Input) CountVMsWithoutNode() int {
	hops := sets.New[providers.Hop]()
	for _, route := range in.Routes.Routes {
		if in.countsForBrake(route) && in.needsTarget(route) && in.Carries(route) {
			hops.Insert(route.Hop)
		}
	}
	return len(hops)
}

func (in *Input) countsForBrake(route providers.Route) bool {
	if deletion, sawDeletion := in.DeletedNodes[in.podRoute(route)]; sawDeletion {
		return in.Now.Before(deletion.At.Add(maxBrakeDelay))
	}
	return in.Traits.ListsOnlyOwnRoutes
}

// DeletionMatters reports whether a Node's deletion at that time must still be remembered.
// Once its route has gone, the VM may join another cluster, and get the same CIDR there.
func (in *Input) DeletionMatters(deleted PodRoute, at time.Time) bool {
	if slices.ContainsFunc(in.Fleet.OnVM(deleted.VM), func(node *Node) bool { return slices.Contains(node.PodCIDRs, deleted.CIDR) }) {
		return false // The Node has registered again.
	}
	return !in.Routes.Good() && in.Now.Sub(at) < 24*time.Hour || in.Now.Sub(at) < in.Policy.StaleReadWindow+2*in.Policy.Period ||
		slices.ContainsFunc(in.Routes.Within(deleted.CIDR), func(route providers.Route) bool { return in.podRoute(route) == deleted })
}
