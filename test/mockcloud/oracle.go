package mockcloud

import (
	"net/netip"
	"slices"
	"time"
)

// Routed reports whether every packet for the range would now reach the VM,
// and since when that has been so without a break.
//
// The VM must be running. Unless it owns the range, it must also forward, and
// the routes must bring it the whole range from every subnet (AWS) and from
// senders with any network tag (GCE). Longer prefixes, priorities, equal-cost
// rivals and blackholes all count.
func (c *Cloud) Routed(vm string, podRange netip.Prefix) (since time.Time, routed bool) {
	return c.RoutedAt(vm, podRange, time.Now())
}

// RoutedAt is [Cloud.Routed] for a moment in the past.
func (c *Cloud) RoutedAt(vm string, podRange netip.Prefix, moment time.Time) (since time.Time, routed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nearby []*destination
	for _, d := range c.routeOrder {
		if d.prefix.Overlaps(podRange) {
			nearby = append(nearby, d)
		}
	}
	if !(view{c, moment}).reaches(vm, podRange, nearby) {
		return time.Time{}, false
	}
	for _, change := range slices.Backward(c.changesAround(vm, nearby)) {
		if change.After(moment) {
			continue
		}
		if !(view{c, change}).reaches(vm, podRange, nearby) {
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

// sender is a class of VMs that all see the same routes.
type sender struct{ table, tag string }

func (v view) reaches(name string, podRange netip.Prefix, nearby []*destination) bool {
	vm := v.namedVM(name)
	if vm == nil || vm.State != Running {
		return false
	}
	for _, nic := range vm.Interfaces {
		ownsIPv6 := v.kind == GCE && nic.IPv6.IsValid() && covers(netip.PrefixFrom(nic.IPv6, 96), podRange)
		if ownsIPv6 || anyCovers(nic.Ranges, podRange) {
			return true
		}
	}
	// A VM in several networks is judged in the layout's, if it is there at all.
	network := vm.Interfaces[0].Network
	if home := v.Layout().Network; slices.ContainsFunc(vm.Interfaces, func(nic Interface) bool { return nic.Network == home }) {
		network = home
	}
	senders := v.senders(network, nearby)
	return len(senders) > 0 && !slices.ContainsFunc(senders, func(from sender) bool {
		return !v.carries(from, vm, podRange, nearby)
	})
}

func (v view) senders(network string, nearby []*destination) []sender {
	if v.kind == GCE {
		senders := []sender{{table: network}}
		for _, d := range nearby {
			for _, route := range d.routes.at(v.moment) {
				for _, tag := range route.Tags {
					senders = append(senders, sender{network, tag})
				}
			}
		}
		return senders
	}
	var senders []sender
	tables := v.tables.at(v.moment)
	for _, subnet := range v.mustNetwork(network).Subnets {
		table, ok := first(tables, func(t Table) bool { return slices.Contains(t.Subnets, subnet.ID) })
		if !ok {
			table, _ = first(tables, func(t Table) bool { return t.Main && t.Network == network })
		}
		senders = append(senders, sender{table: table.ID})
	}
	return slices.Compact(senders)
}

// carries checks the longest prefix that covers the range, and every prefix inside it.
func (v view) carries(from sender, vm *VM, podRange netip.Prefix, nearby []*destination) bool {
	var longest []*Route
	for _, d := range nearby {
		routes := slices.DeleteFunc(slices.Clone(d.routes.at(v.moment)), func(r *Route) bool {
			return r.Table != from.table || len(r.Tags) > 0 && !slices.Contains(r.Tags, from.tag)
		})
		switch {
		case len(routes) == 0:
		case d.prefix.Bits() > podRange.Bits():
			if !v.deliver(routes, vm) {
				return false
			}
		case longest == nil || d.prefix.Bits() > longest[0].Destination.Bits():
			longest = routes
		}
	}
	return v.deliver(longest, vm)
}

// deliver reports whether the winners among routes to one prefix all lead to the VM.
func (v view) deliver(routes []*Route, vm *VM) bool {
	best, delivered := 1<<20, false
	for _, route := range routes {
		target, nic := v.target(route)
		live := nic >= 0 && target.State == Running
		rank := 0
		switch {
		case v.kind == GCE && !live && route.Origin == Static && route.Gateway == "":
			continue // Compute disregards it; EC2 drops its packets.
		case v.kind == GCE:
			rank = *route.Priority
		case route.Origin == Propagated:
			rank = 1
		}
		arrives := live && target == vm && route.State == "" && v.forwards(vm, nic) &&
			(v.kind == AWS || route.Destination.Addr().Is4() || vm.Interfaces[nic].IPv6.IsValid())
		if rank < best {
			best, delivered = rank, arrives
		} else if rank == best {
			delivered = delivered && arrives
		}
	}
	return delivered
}
