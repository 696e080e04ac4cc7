package plan

import (
	"net/netip"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// routableClaimants returns the Nodes whose pod CIDR overlaps this one, by name. It leaves
// out a wider CIDR that can never be routed: one Node with the cluster's whole
// /16 must not block every other.
func (in *Input) routableClaimants(cidr netip.Prefix) []*Node {
	return slices.DeleteFunc(in.Fleet.Claimants(cidr), func(node *Node) bool {
		return slices.ContainsFunc(node.PodCIDRs, func(own netip.Prefix) bool {
			return own.Overlaps(cidr) && own.Bits() < cidr.Bits() && !in.canBeRouted(own)
		})
	})
}

func (in *Input) canBeRouted(cidr netip.Prefix) bool {
	return in.Policy.Covers(cidr) && in.inServiceInside(cidr) == nil
}

// inServiceInside returns a node in service whose pod CIDR is a part of this one, or nil.
func (in *Input) inServiceInside(cidr netip.Prefix) *Node {
	for c := range in.Fleet.within(cidr) {
		if c.cidr != cidr && c.node.InService() {
			return c.node
		}
	}
	return nil
}

// duplicateClaim returns the Node that has a better claim to this node's pod CIDR, or nil.
func (a *assessor) duplicateClaim(cidr netip.Prefix) *Node {
	if inner := a.inServiceInside(cidr); inner != nil {
		return inner
	}
	for _, other := range a.routableClaimants(cidr) {
		if other.Name != a.node.Name && a.yieldsTo(other, cidr) {
			return other
		}
	}
	return nil
}

// yieldsTo never takes a route from a Node that may be alive, or two Nodes would take it in turns.
func (a *assessor) yieldsTo(other *Node, cidr netip.Prefix) bool {
	if other.Exempt != "" {
		return true
	}
	var theirs, theirsWorks, mine bool
	for _, route := range a.Routes.Within(cidr) {
		if route.LeadsTo(a.vm.VM) {
			mine = true
		} else if a.leadsToNode(route, other) {
			theirs, theirsWorks = true, theirsWorks || route.Working
		}
	}
	read := a.VM(other.VMKey())
	switch {
	case other.BadProviderID != "" || read.Found() && (read.VM.State == providers.StateTerminated || read.VM.ID == a.vm.VM.ID):
		return false
	case read.Missing():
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
