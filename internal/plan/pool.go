package plan

import (
	"fmt"
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/routegate/routegate/pkg/providers"
)

// Pool is where routegate's allocator takes the pod CIDRs of one IP family from.
type Pool struct {
	// Ranges are the cluster CIDRs of that family.
	Ranges []netip.Prefix
	// Bits is the prefix length of a Node's pod CIDR.
	Bits int
	// Services are the CIDRs of Services. No Node gets a part of them.
	Services []netip.Prefix
}

// Family is ipv4 or ipv6.
func (p Pool) Family() string {
	if isIPv4(p.Ranges[0]) {
		return "ipv4"
	}
	return "ipv6"
}

// Free returns the pool's addresses that neither these pod CIDRs nor any route overlaps. A route that holds a
// whole cluster CIDR does not count: it is a default route or a summary, and every node's route is more specific.
func (p Pool) Free(podCIDRs []netip.Prefix, routes []providers.Route) *netipx.IPSet {
	var free netipx.IPSetBuilder
	for _, cidr := range p.Ranges {
		free.AddPrefix(cidr)
	}
	for _, cidr := range slices.Concat(podCIDRs, p.Services) {
		free.RemovePrefix(cidr)
	}
	for _, route := range routes {
		holds := func(cidr netip.Prefix) bool { return covers([]netip.Prefix{route.Destination}, cidr) }
		if route.Destination.Bits() >= p.Bits || !slices.ContainsFunc(p.Ranges, holds) {
			free.RemovePrefix(route.Destination)
		}
	}
	set, _ := free.IPSet() // The error only lists prefixes that were not valid, and those overlap nothing.
	return set
}

// Room counts the pod CIDRs that fit in a set of addresses. An IPv6 pool can hold more than an int can count.
func (p Pool) Room(free *netipx.IPSet) (room float64) {
	for _, block := range free.Prefixes() {
		if block.Bits() <= p.Bits {
			room += math.Exp2(float64(p.Bits - block.Bits()))
		}
	}
	return room
}

// Size counts the pod CIDRs that the pool holds, free or not.
func (p Pool) Size() float64 { return p.Room(p.Free(nil, nil)) }

// Full is the problem of a Node for which the pool has no room.
func (p Pool) Full() Problem {
	return Problem{CauseClusterCIDRFull, fmt.Sprintf("The Node has no pod CIDR: a Node or a route overlaps every /%d of %v.", p.Bits, p.Ranges)}
}

// Room counts the pod CIDRs of a pool that no Node and no route overlaps.
func (in *Input) Room(pool Pool) float64 {
	podCIDRs := make([]netip.Prefix, len(in.Fleet.claims))
	for i, claim := range in.Fleet.claims {
		podCIDRs[i] = claim.cidr
	}
	return pool.Room(pool.Free(podCIDRs, in.Routes.Routes))
}

// CheckPools sets NoRoom. It looks at every Node and route, so it is called once for all the decisions on one input.
func (in *Input) CheckPools() {
	in.NoRoom = Problem{}
	if at := slices.IndexFunc(in.Policy.Pools, func(pool Pool) bool { return in.Room(pool) == 0 }); at >= 0 {
		in.NoRoom = in.Policy.Pools[at].Full()
	}
}
