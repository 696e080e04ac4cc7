package mockcloud

import (
	"math"
	"net/netip"
	"slices"
	"strings"
)

// sender is a class of VMs that all see the same routes.
type sender struct{ network, table, tag string }

func (v view) reaches(q question) bool {
	vm := v.namedVM(q.vm)
	if vm == nil || !vm.State.GuestRuns() {
		return false
	}
	for _, nic := range vm.Interfaces {
		ownsIPv6 := v.kind == GCE && nic.IPv6.IsValid() && covers(netip.PrefixFrom(nic.IPv6, 96), q.podCIDR)
		if ownsIPv6 || anyCovers(nic.Ranges, q.podCIDR) {
			return true
		}
	}
	// A VM in several networks is judged in the layout's, if it is there at all.
	network := vm.Interfaces[0].Network
	if home := v.Layout().Network; slices.ContainsFunc(vm.Interfaces, func(nic Interface) bool { return nic.Network == home }) {
		network = home
	}
	senders := v.senders(network, q)
	return len(senders) > 0 && !slices.ContainsFunc(senders, func(from sender) bool { return !v.carries(from, vm, q) })
}

func (v view) senders(network string, q question) (senders []sender) {
	if v.kind == AWS {
		for _, subnet := range v.mustNetwork(network).Subnets {
			if q.subnet == "" || q.subnet == subnet.ID {
				senders = append(senders, sender{network: network, table: v.tableOf(network, subnet.ID)})
			}
		}
		return slices.Compact(senders)
	}
	senders = []sender{{network: network, table: network}}
	for _, d := range q.nearby {
		for _, route := range d.routes.at(v.moment) {
			for _, tag := range route.Tags {
				senders = append(senders, sender{network, network, tag})
			}
		}
	}
	return senders
}

// carries checks the longest prefix that covers the pod CIDR, and every prefix inside it.
func (v view) carries(from sender, vm *VM, q question) bool {
	var longest []*Route
	for _, d := range q.nearby {
		routes := slices.DeleteFunc(slices.Clone(d.routes.at(v.moment)), func(r *Route) bool {
			return r.Table != from.table || len(r.Tags) > 0 && !slices.Contains(r.Tags, from.tag)
		})
		switch {
		case len(routes) == 0:
		case d.prefix.Bits() > q.podCIDR.Bits():
			if !v.deliver(routes, vm) {
				return false
			}
		case longest == nil || d.prefix.Bits() > longest[0].Destination.Bits():
			longest = routes
		}
	}
	if winners := v.winners(longest); len(winners) == 1 && strings.HasPrefix(winners[0].Gateway, "tgw-") && winners[0].State == "" {
		main := v.tableOf(from.network, "")
		return from.table != main && v.carries(sender{network: from.network, table: main}, vm, q)
	}
	return v.deliver(longest, vm)
}

// deliver reports whether the winners among routes to one prefix all lead to the VM.
func (v view) deliver(routes []*Route, vm *VM) bool {
	winners := v.winners(routes)
	return len(winners) > 0 && !slices.ContainsFunc(winners, func(route *Route) bool { return !v.leadsTo(route, vm) })
}

// winners returns the routes that share the traffic for one prefix.
func (v view) winners(routes []*Route) (winners []*Route) {
	best := math.MaxInt
	for _, route := range routes {
		switch rank, used := v.rank(route); {
		case used && rank < best:
			best, winners = rank, []*Route{route}
		case used && rank == best:
			winners = append(winners, route)
		}
	}
	return winners
}

// rank orders the routes to one prefix, lowest first. Compute disregards a route
// to a VM that does not run, whereas EC2 uses it and drops its packets.
func (v view) rank(route *Route) (rank int, used bool) {
	switch {
	case v.kind == GCE:
		target, nic := v.target(route)
		return *route.Priority, route.Origin != Static || route.Gateway != "" || nic >= 0 && target.State.GuestRuns()
	case route.Origin == Propagated:
		return 2, true
	case route.PrefixList != "":
		return 1, true
	default:
		return 0, true
	}
}

func (v view) leadsTo(route *Route, vm *VM) bool {
	target, nic := v.target(route)
	if target != vm || nic < 0 || route.State != "" || !v.forwards(vm, nic) {
		return false
	}
	if v.kind == AWS || route.Destination.Addr().Is4() {
		return true
	}
	// Compute looks the instance's IPv6 range up once, when the route is made.
	address := vm.Interfaces[nic].IPv6
	if then, nic := (view{v.Cloud, route.Created}).target(route); nic >= 0 && then.Interfaces[nic].IPv6 != address {
		return false
	}
	return address.IsValid()
}
