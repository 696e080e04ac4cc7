// Package sim runs the real controllers against an in-memory cloud and API
// server, inside a testing/synctest bubble, where minutes pass in milliseconds.
// Only tests import it.
package sim

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Flavour is how a cloud behaves.
type Flavour struct {
	// Multipath is like GCE: routes have names and can share a destination, VMs
	// are born forwarding and vanish when terminated, lookups go by zone, and an
	// IPv6 route stays on the range that its VM had. Otherwise it is like AWS.
	Multipath bool
	// NoReplace makes ReplaceRoute unsupported, as it always is with Multipath.
	NoReplace bool
	// SharedVPC keeps the routes in another project than the VMs, so a route names an address and no VM.
	SharedVPC bool
}

// Flavours are the kinds of cloud that the real backends present.
var Flavours = map[string]Flavour{"aws": {}, "aws under the vendor's policy": {NoReplace: true}, "gce": {Multipath: true}}

// MainTable is the table that every cloud starts with.
const MainTable providers.TableID = "table-a"

// Route is a route in the model. It leads to a VM, or else to a gateway.
type Route struct {
	Table       providers.TableID
	Destination netip.Prefix
	VM          providers.VMID
	Name        string
	// Foreign marks a route that is not the cluster's.
	Foreign bool
	// Created is when the route was made or last re-pointed.
	Created time.Time
	// via is the IPv6 range that the VM had when an IPv6 route was made, on a cloud that sticks to it.
	via netip.Prefix
}

// State is the cloud at one moment.
type State struct {
	Tables []providers.TableID
	Routes []Route
	VMs    map[providers.VMID]providers.VM
	// Subnets gives the table of each VM.Subnet. It is empty if all use the cluster's tables.
	Subnets map[string]providers.SubnetTable
	// suspended holds, by VM, the boot that was suspended. GCE goes on showing such a VM's routes as active.
	suspended map[providers.VMID]time.Time
	at        time.Time
}

func (s State) clone() State {
	return State{
		Tables: slices.Clone(s.Tables), Routes: slices.Clone(s.Routes), VMs: maps.Clone(s.VMs),
		Subnets: maps.Clone(s.Subnets), suspended: maps.Clone(s.suspended),
	}
}

// Runs reports whether the VM is running.
func (s State) Runs(id providers.VMID) bool { return s.VMs[id].State == providers.StateRunning }

// Serves reports whether pods on the VM can be serving, as they are until a shutdown has finished.
func (s State) Serves(id providers.VMID) bool {
	return s.Runs(id) || s.VMs[id].State == providers.StateStopping
}

func (s State) isSuspended(id providers.VMID) bool {
	boot, ok := s.suspended[id]
	return ok && s.VMs[id].State == providers.StateStopped && s.VMs[id].Started.Equal(boot)
}

// Alive reports whether the VM runs or could run again.
func (s State) Alive(id providers.VMID) bool {
	vm, ok := s.VMs[id]
	return ok && vm.State != providers.StateTerminated
}

// Routed is the oracle: would every packet for the pod CIDR reach the VM, and its answer get back?
func (s State) Routed(id providers.VMID, podCIDR netip.Prefix) bool {
	vm := s.VMs[id]
	if !s.Serves(id) {
		return false
	}
	if covers(vm.NativeRanges, podCIDR) {
		return true
	}
	if !vm.Forwarding || covers(s.SubnetOf(id).Unrouted, podCIDR) {
		return false
	}
	return !slices.ContainsFunc(s.Tables, func(table providers.TableID) bool { return s.IsUsed(table) && !s.RoutedIn(table, id, podCIDR) })
}

// SubnetOf returns the table that the VM's packets meet. It is zero in a cloud without subnets.
func (s State) SubnetOf(id providers.VMID) providers.SubnetTable {
	if subnet, listed := s.Subnets[s.VMs[id].Subnet]; listed {
		return subnet
	}
	return s.Subnets[""]
}

// IsUsed reports whether any packet can meet the table.
func (s State) IsUsed(table providers.TableID) bool {
	return len(s.Subnets) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(s.Subnets)), func(subnet providers.SubnetTable) bool { return subnet.Table == table })
}

// RoutedIn reports whether one table sends every packet for the pod CIDR to the VM.
func (s State) RoutedIn(table providers.TableID, id providers.VMID, podCIDR netip.Prefix) bool {
	reaches := false
	for _, route := range s.Routes {
		if route.Table != table || !route.Destination.Overlaps(podCIDR) || route.Destination.Bits() < podCIDR.Bits() {
			continue
		}
		exact := route.Destination == podCIDR
		switch {
		case s.LeadsToLostRange(route) && s.Serves(route.VM):
			return false
		case route.VM == id:
			reaches = reaches || exact
		case !exact || route.VM == "" || s.Serves(route.VM) || s.isSuspended(route.VM):
			return false
		}
	}
	return reaches
}

// LeadsToLostRange reports whether the route still leads to an IPv6 range that its VM no longer has.
func (s State) LeadsToLostRange(route Route) bool {
	return route.via.IsValid() && route.via != ipv6Range(s.VMs[route.VM])
}

func covers(outer []netip.Prefix, cidr netip.Prefix) bool {
	return slices.ContainsFunc(outer, func(o netip.Prefix) bool { return o.Bits() <= cidr.Bits() && o.Contains(cidr.Addr()) })
}

func ipv6Range(vm providers.VM) netip.Prefix {
	for _, native := range vm.NativeRanges {
		if native.Addr().Is6() {
			return native
		}
	}
	return netip.Prefix{}
}

// made returns the route as the cloud stores it when it is made now.
func (f Flavour) made(s State, route Route) Route {
	route.Created = time.Now()
	if f.Multipath && route.Destination.Addr().Is6() {
		route.via = ipv6Range(s.VMs[route.VM])
	}
	return route
}

func (f Flavour) show(s State, route Route) providers.Route {
	shown := providers.Route{Table: route.Table, Name: route.Name, Destination: route.Destination, Hop: "gateway", Working: true}
	if f.Multipath {
		shown.Created = route.Created
	}
	if route.VM == "" {
		return shown
	}
	shown.Hop, shown.Working = hopOf(route.VM), s.Serves(route.VM) || s.isSuspended(route.VM)
	if !f.SharedVPC {
		shown.Target = route.VM
	}
	shown.Disregarded = f.Multipath && !shown.Working
	shown.TargetGone = !s.Alive(route.VM)
	switch {
	case route.Foreign && f.Multipath:
	case f.Multipath:
		shown.Owner, shown.Working = providers.OwnerCluster, shown.Working && s.VMs[route.VM].Forwarding
	case s.Alive(route.VM):
		shown.Owner = providers.OwnerOfTarget
	default:
		shown.Owner, shown.Target = providers.OwnerCluster, ""
	}
	return shown
}

func hopOf(id providers.VMID) providers.Hop { return providers.Hop("nic-" + id) }

const scheme = "sim://"

// Identify implements providers.Cloud. A VM is named as its Node is.
func (Flavour) Identify(_, providerID string) (providers.VMID, error) {
	if providerID == "" {
		return "", providers.ErrNotFound
	}
	if id, ok := strings.CutPrefix(providerID, scheme); ok {
		return providers.VMID(id), nil
	}
	return "", providers.ErrForeign
}

// Traits implements providers.Cloud.
func (f Flavour) Traits() providers.Traits {
	return providers.Traits{
		Multipath: f.Multipath, FixedIPv6Hops: f.Multipath, EnablesForwarding: !f.Multipath, PodIPv4: f.Multipath, PodIPv6: !f.Multipath,
		ForwardingRemedy: "Turn it on.", FirewallRemedy: "Open the firewall.",
	}
}
