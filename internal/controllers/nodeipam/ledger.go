package nodeipam

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/plan"
)

// ledger knows which pod CIDRs are taken, and chooses the next. It does no I/O, and lasts as long as one leader.
type ledger struct {
	pools []plan.Pool
	nodes map[types.UID]*entry
	// freed holds when a Node last gave up each CIDR.
	freed map[netip.Prefix]time.Time
	// newest are the pod CIDRs of the newest Node when this leader began.
	newest []netip.Prefix

	routes plan.RouteRead
	// sets has an item for each pool. It is nil when it has to be worked out again.
	sets []freeSets
}

// entry is one Node.
type entry struct {
	seen time.Time
	// podCIDRs are those that the Node has.
	podCIDRs []netip.Prefix
	// offer is what to write to a Node that has none, and offeredAt is when it got its first offer.
	offer     []netip.Prefix
	offeredAt time.Time
	// offered holds every CIDR that was ever on offer. A write that seemed to fail may have
	// landed, or may yet, so none is free until the Node is seen with its CIDRs, or is deleted.
	offered []netip.Prefix
	// warned is the message of the last event about the Node.
	warned string
}

// freeSets are three views of one pool. Each is a part of the one before.
type freeSets struct {
	// unclaimed is what no Node has and no route overlaps.
	unclaimed *netipx.IPSet
	// free is also on offer to no Node.
	free *netipx.IPSet
	// unused is also not known to have been some Node's.
	unused *netipx.IPSet
}

// observe records the pod CIDRs that a Node has. It reports whether they are not those that it was offered.
func (l *ledger) observe(uid types.UID, podCIDRs []netip.Prefix, now time.Time) (overruled bool) {
	e := l.nodes[uid]
	if e == nil {
		e = &entry{seen: now}
		l.nodes[uid] = e
	}
	if slices.Equal(e.podCIDRs, podCIDRs) {
		return false
	}
	// When an offer lands, no more is taken than before. Keeping the sets then makes a burst of joins linear.
	if len(e.podCIDRs) > 0 || !slices.Equal(e.offered, podCIDRs) {
		l.sets = nil
	}
	overruled = len(e.offered) > 0 && len(podCIDRs) > 0 && !slices.Contains(e.offered, podCIDRs[0])
	*e = entry{seen: now, podCIDRs: podCIDRs}
	return overruled
}

// release frees what a deleted Node had, or may have had.
func (l *ledger) release(uid types.UID, at time.Time) {
	if e := l.nodes[uid]; e != nil {
		l.noteFreed(slices.Concat(e.podCIDRs, e.offered), at)
		delete(l.nodes, uid)
	}
}

func (l *ledger) noteFreed(cidrs []netip.Prefix, at time.Time) {
	l.sets = nil
	for _, cidr := range cidrs {
		// A CIDR of another size, from before the mask was changed, is never handed out as it is.
		if slices.ContainsFunc(l.pools, func(pool plan.Pool) bool { return pool.Bits == cidr.Bits() && sameFamily(pool.Ranges[0], cidr) }) {
			l.freed[cidr] = at
		}
	}
}

func sameFamily(a, b netip.Prefix) bool { return a.Addr().Is4() == b.Addr().Is4() }

// update takes a good read of the routes, and brings the sets up to date.
func (l *ledger) update(routes plan.RouteRead) {
	sameRoutes := len(routes.Routes)+len(l.routes.Routes) == 0 || routes.Began.Equal(l.routes.Began)
	l.routes = routes
	if sameRoutes && l.sets != nil {
		return
	}
	var had, offered []netip.Prefix
	for _, e := range l.nodes {
		had, offered = append(had, e.podCIDRs...), append(offered, e.offered...)
	}
	l.sets = nil
	for _, pool := range l.pools {
		unclaimed := pool.Free(had, routes.Routes)
		free := without(unclaimed, offered...)
		l.sets = append(l.sets, freeSets{unclaimed, free, without(free, slices.Collect(maps.Keys(l.freed))...)})
	}
}

func without(set *netipx.IPSet, cidrs ...netip.Prefix) *netipx.IPSet {
	var rest netipx.IPSetBuilder
	rest.AddSet(set)
	for _, cidr := range cidrs {
		rest.RemovePrefix(cidr)
	}
	set, _ = rest.IPSet() // The CIDRs are valid.
	return set
}

// makeOffer gives a Node an offer of one CIDR from each pool, or returns a pool that has no room. An
// earlier offer stands unless a Node or a route has taken a part of it, so a write that is repeated wastes nothing.
func (l *ledger) makeOffer(e *entry, now time.Time) (full *plan.Pool) {
	offer := make([]netip.Prefix, len(l.pools))
	for i := range l.pools {
		if at := slices.IndexFunc(e.offered, l.sets[i].unclaimed.ContainsPrefix); at >= 0 {
			offer[i] = e.offered[at]
		} else if offer[i] = l.next(i); !offer[i].IsValid() {
			e.offer = nil
			return &l.pools[i]
		}
	}
	for i, cidr := range offer {
		if !slices.Contains(e.offered, cidr) {
			e.offered = append(e.offered, cidr)
			l.sets[i].free, l.sets[i].unused = without(l.sets[i].free, cidr), without(l.sets[i].unused, cidr)
		}
	}
	e.offer = offer
	if e.offeredAt.IsZero() {
		e.offeredAt = now
	}
	return nil
}

// next returns the CIDR of a pool that has been free for longest, or the zero prefix. Peers'
// connection tables, caches and firewalls have then had the most time to forget its last pods.
func (l *ledger) next(pool int) (best netip.Prefix) {
	bits, sets := l.pools[pool].Bits, l.sets[pool]
	// A new leader does not know what was freed before it began. CIDRs are given out in
	// ascending order, so those above the newest Node's have been free for longest.
	for _, block := range sets.unused.Prefixes() {
		if block.Bits() > bits {
			continue
		}
		cidr := netip.PrefixFrom(block.Addr(), bits)
		if slices.ContainsFunc(l.newest, func(newest netip.Prefix) bool { return sameFamily(newest, cidr) && newest.Addr().Less(cidr.Addr()) }) {
			return cidr
		}
		best = cmp.Or(best, cidr)
	}
	if best.IsValid() {
		return best
	}
	for cidr, at := range l.freed {
		// A read from before the Node was deleted may lack the route that was just being made for it.
		usable := sets.free.ContainsPrefix(cidr) && l.routes.Began.After(at)
		if usable && (!best.IsValid() || cmp.Or(at.Compare(l.freed[best]), cidr.Compare(best)) < 0) {
			best = cidr
		}
	}
	return best
}
