package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

// The router's addresses. The mock cloud and etcd answer at the first.
const (
	routerIPv4 = "10.0.0.1"
	routerIPv6 = "fd00:ffff::1"
)

const followInterval = 20 * time.Millisecond

// family is an IP family, as nft spells it.
type family string

const (
	ipv4 family = "ip"
	ipv6 family = "ip6"
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

type direction int

const (
	inbound direction = iota
	outbound
)

// block stops new connections to or from a VM's pods, as a cloud's stateful
// firewall does when its rules admit only the VMs' own addresses.
type block struct {
	vm        string
	direction direction
	family    family
}

// port is the router's end of a VM's link.
type port struct {
	link string
	nic  mockcloud.Interface
}

// router stands for the VPC. It keeps this network namespace's routes and
// firewall in step with the mock cloud: a prefix leads to a VM exactly while
// the oracle says so, and so trails the API by the cloud's packet delay.
type router struct {
	cloud *mockcloud.Cloud

	mu     sync.Mutex
	ports  map[string]port // by VM ID
	blocks map[block]bool
	// drops are further rules for nft, which apply to established connections too.
	drops string
	// routes and rules are what the kernel has now.
	routes map[netip.Prefix]string
	rules  string
}

func newRouter(cloud *mockcloud.Cloud) *router {
	return &router{cloud: cloud, ports: map[string]port{}, blocks: map[block]bool{}, routes: map[netip.Prefix]string{}}
}

// follow runs until the context ends or the kernel refuses a change.
func (r *router) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := r.catchUp(); err != nil {
			return err
		}
		time.Sleep(followInterval)
	}
	return nil
}

// plug gives the process's network namespace an eth0.
func (r *router) plug(ctx context.Context, vm mockcloud.VM, pid int) error {
	link := fmt.Sprint("vm", pid)
	commands := fmt.Sprintf("link add %[1]s type veth peer name eth0 netns %[2]d\naddress add fe80::1/64 dev %[1]s\nlink set %[1]s up\n", link, pid)
	if _, err := run(ctx, commands, "ip", "-batch", "-"); err != nil {
		return err
	}
	return r.change(func() { r.ports[vm.ID] = port{link, vm.Interfaces[0]} })
}

// unplug takes the VM's routes away. Its link goes with its namespace.
func (r *router) unplug(id string) error {
	return r.change(func() { delete(r.ports, id) })
}

func (r *router) setBlock(b block, blocked bool) error {
	return r.change(func() { r.blocks[b] = blocked })
}

func (r *router) setDrops(rules ...string) error {
	return r.change(func() { r.drops = strings.Join(rules, "\n") })
}

func (r *router) catchUp() error { return r.change(func() {}) }

// change returns once the kernel has caught up with the edit and with the cloud.
func (r *router) change(edit func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	if rules := r.wantedRules(); rules != r.rules {
		if _, err := run(context.Background(), rules, "nft", "--file", "-"); err != nil {
			return err
		}
		r.rules = rules
	}
	routes := r.wantedRoutes()
	var commands strings.Builder
	for prefix := range r.routes {
		if routes[prefix] == "" {
			fmt.Fprintf(&commands, "route delete %s\n", prefix)
		}
	}
	for prefix, hop := range routes {
		if r.routes[prefix] != hop {
			fmt.Fprintf(&commands, "route replace %s %s\n", prefix, hop)
		}
	}
	if commands.Len() == 0 {
		return nil
	}
	r.routes = routes
	_, err := run(context.Background(), commands.String(), "ip", "-batch", "-")
	return err
}

func (r *router) wantedRoutes() map[netip.Prefix]string {
	var destinations []netip.Prefix
	for _, route := range r.cloud.Routes() {
		destinations = append(destinations, route.Destination)
	}
	routes := map[netip.Prefix]string{}
	for id, port := range r.ports {
		hops := map[family]string{
			ipv4: fmt.Sprintf("via %s dev %s onlink", port.nic.IP, port.link),
			ipv6: "via fe80::2 dev " + port.link,
		}
		for _, prefix := range addressesOf(port.nic) {
			routes[prefix] = hops[familyOf(prefix.Addr())]
		}
		vm, _ := r.cloud.VM(id)
		for _, prefix := range slices.Concat(destinations, r.rangesOf(vm)) {
			if _, routed := r.cloud.Routed(id, prefix); routed {
				routes[prefix] = hops[familyOf(prefix.Addr())]
			}
		}
	}
	return routes
}

func (r *router) wantedRules() string {
	var sourceChecks, firewall strings.Builder
	for _, id := range slices.Sorted(maps.Keys(r.ports)) {
		port := r.ports[id]
		vm, _ := r.cloud.VM(id)
		for _, address := range addressesOf(port.nic) {
			family := familyOf(address.Addr())
			if !vm.Forwarding {
				sourceChecks.WriteString(sourceCheck(port.link, family, append([]netip.Prefix{address}, r.rangesOf(vm)...)))
			}
			if r.blocks[block{id, inbound, family}] {
				fmt.Fprintf(&firewall, "oifname %s %s daddr != %s drop\n", port.link, family, address)
			}
			if r.blocks[block{id, outbound, family}] {
				fmt.Fprintf(&firewall, "iifname %s %s saddr != %s drop\n", port.link, family, address)
			}
		}
	}
	// nft applies the whole file at once, so no packet meets an empty chain.
	return fmt.Sprintf(`table inet vpc
flush table inet vpc
table inet vpc {
chain forward {
type filter hook forward priority filter
%s%s
ct state established accept
%s}
}
`, &sourceChecks, r.drops, &firewall)
}

// sourceCheck returns the rule that drops what a VM sends from an address that it does not own.
func sourceCheck(link string, family family, owned []netip.Prefix) string {
	words := []string{"iifname", link}
	for _, prefix := range owned {
		if familyOf(prefix.Addr()) == family {
			words = append(words, fmt.Sprintf("%s saddr != %s", family, prefix))
		}
	}
	return strings.Join(words, " ") + " drop\n"
}

func addressesOf(nic mockcloud.Interface) []netip.Prefix {
	addresses := []netip.Prefix{netip.PrefixFrom(nic.IP, 32)}
	if nic.IPv6.IsValid() {
		addresses = append(addresses, netip.PrefixFrom(nic.IPv6, 128))
	}
	return addresses
}

// rangesOf returns what a VM owns, and so gets with no route and no forwarding.
func (r *router) rangesOf(vm mockcloud.VM) (ranges []netip.Prefix) {
	for _, nic := range vm.Interfaces {
		ranges = append(ranges, nic.Ranges...)
		if r.cloud.Kind() == mockcloud.GCE && nic.IPv6.IsValid() {
			ranges = append(ranges, netip.PrefixFrom(nic.IPv6, 96))
		}
	}
	return ranges
}
