package mockcloud

import (
	"net/netip"
	"slices"
	"time"
)

// Routed reports whether every packet for the range would now reach the VM,
// and since when that has been so without a break.
//
// The VM must run, as it still does on its way down: see [State.GuestRuns].
// Unless it owns the range, it must also forward, and
// the routes must bring it the whole range from every subnet (AWS) and from
// senders with any network tag (GCE). Longer prefixes, priorities, equal-cost
// routes and blackholes all count. A transit gateway is taken to bring packets
// back to the VPC's main table. On GCE an IPv6 route to an instance works only
// while the instance has the /96 that it had when the route was made.
func (c *Cloud) Routed(vm string, podCIDR netip.Prefix) (since time.Time, routed bool) {
	return c.RoutedAt(vm, podCIDR, time.Now())
}

// RoutedAt is [Cloud.Routed] for a moment in the past.
func (c *Cloud) RoutedAt(vm string, podCIDR netip.Prefix, moment time.Time) (since time.Time, routed bool) {
	return c.answer(question{vm: vm, podCIDR: podCIDR}, moment)
}

// RoutedFrom is [Cloud.Routed] for the packets of one AWS subnet.
func (c *Cloud) RoutedFrom(subnet, vm string, podCIDR netip.Prefix) (since time.Time, routed bool) {
	return c.answer(question{vm: vm, podCIDR: podCIDR, subnet: subnet}, time.Now())
}

// question is what the oracle was asked.
type question struct {
	vm      string
	podCIDR netip.Prefix
	subnet  string // of the senders; empty for all
	// nearby are the destinations that overlap the pod CIDR.
	nearby []*destination
}

func (c *Cloud) answer(q question, moment time.Time) (since time.Time, routed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.routeOrder {
		if d.prefix.Overlaps(q.podCIDR) {
			q.nearby = append(q.nearby, d)
		}
	}
	if !(view{c, moment}).reaches(q) {
		return time.Time{}, false
	}
	for _, change := range slices.Backward(c.changesAround(q.vm, q.nearby)) {
		if change.After(moment) {
			continue
		}
		if !(view{c, change}).reaches(q) {
			break
		}
		since = change
	}
	if since = since.Add(c.packetDelay); since.After(moment) {
		return time.Time{}, false
	}
	return since, true
}

// SetPacketDelay makes packets trail the API: the oracle calls a range routed
// only once the model has shown it so for this long.
func (c *Cloud) SetPacketDelay(delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.packetDelay = delay
}

// changesAround returns, in order, every moment at which the answer may have changed.
func (c *Cloud) changesAround(vm string, nearby []*destination) []time.Time {
	moments := c.tables.appendChanges(nil)
	ids := append([]string{vm}, c.vmsNamed[vm]...)
	for _, d := range nearby {
		moments = d.routes.appendChanges(moments)
		for _, past := range d.routes {
			for _, r := range past.value {
				ids = slices.Concat(ids, c.vmsNamed[r.VM], c.vmsNamed[r.Interface], c.vmsNamed[r.IP.String()])
			}
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if history := c.vms[id]; history != nil {
			moments = history.appendChanges(moments)
		}
	}
	slices.SortFunc(moments, time.Time.Compare)
	return moments
}
