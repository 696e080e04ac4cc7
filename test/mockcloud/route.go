package mockcloud

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Origin says how a route came to be.
type Origin int

const (
	// Static is a route that someone wrote. Only these count against the quota.
	Static Origin = iota
	// Local is the route of a VPC's block or of a GCE subnet.
	Local
	// Propagated is a route learnt from an AWS VPN gateway or a GCE peering.
	Propagated
)

// Route is a route. To add one, set one of VM, Interface, IP and Gateway.
type Route struct {
	// Table is a table's ID on AWS and a network's name on GCE. It defaults to the layout's.
	Table       string
	Destination netip.Prefix
	Origin      Origin

	// VM is a VM's name. On AWS the route goes to its first interface. On GCE
	// it is nextHopInstance, and the VM need not exist.
	VM string
	// Zone is that VM's on GCE. It defaults to where the VM is, or to the layout's first.
	Zone string
	// Interface is an ENI's ID. One that no VM has makes a blackhole.
	Interface string
	// IP is nextHopIp on GCE.
	IP netip.Addr
	// Gateway is any other next hop. On AWS it is an ID such as "igw-1", "nat-1",
	// "eigw-1", "vgw-1", "pcx-1" or "tgw-1". On GCE it is "default-internet-gateway",
	// "vpnTunnels/NAME", "forwardingRules/NAME" or "peerings/NAME".
	Gateway string
	// State, if set, overrides the state on AWS: "blackhole" or "filtered".
	State string
	// PrefixList makes Destination an entry of this AWS prefix list, such as "pl-1".
	// EC2 shows a table's routes of one list as one, with no destination CIDR, and
	// counts that as MaxEntries against the quota.
	PrefixList string
	MaxEntries int

	// Name, Description, Priority and Tags are GCE's. Priority defaults to 1000.
	Name        string
	Description string
	Priority    *int
	Tags        []string

	// Created is set by the mock.
	Created time.Time
	serial  int
}

// AddRoute adds a route as it is given, without the API's checks.
func (c *Cloud) AddRoute(route Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seedRoute(route)
}

func (c *Cloud) seedRoute(route Route) {
	route = route.clone()
	route.Table = cmp.Or(route.Table, c.Layout().Table)
	route.Destination = route.Destination.Masked()
	switch {
	case c.kind == GCE:
		c.mustNetwork(route.Table)
		route.Name = cmp.Or(route.Name, fmt.Sprintf("route-%d", c.nextSerial()))
		route.Priority = cmp.Or(route.Priority, new(defaultPriority))
		if vm := c.present().namedVM(route.VM); vm != nil {
			route.VM, route.Zone = vm.Name, cmp.Or(route.Zone, vm.Zone)
		} else if route.VM != "" {
			route.Zone = cmp.Or(route.Zone, c.Layout().Zones[0])
		}
	case route.VM != "":
		vm := c.mustVM(route.VM)
		route.VM, route.Interface = vm.Name, cmp.Or(route.Interface, vm.Interfaces[0].ID)
	}
	c.swapRoute(route.Destination, nil, &route)
}

const defaultPriority = 1000

// Routes returns the static routes of every table, oldest destination first.
// On GCE they include the default route to the internet.
func (c *Cloud) Routes() []Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	var routes []Route
	for route := range c.present().allRoutes() {
		if route.Origin == Static {
			routes = append(routes, route.clone())
		}
	}
	return routes
}

// RoutesTo returns the routes, of any table and origin, with exactly this destination.
func (c *Cloud) RoutesTo(destination netip.Prefix) []Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	var routes []Route
	for _, route := range c.present().routesTo(destination) {
		routes = append(routes, route.clone())
	}
	return routes
}

// RemoveRoutes deletes the routes that match, and says how many they were.
func (c *Cloud) RemoveRoutes(match func(Route) bool) int {
	c.mu.Lock()
	var routes []Route
	for route := range c.present().allRoutes() {
		routes = append(routes, route.clone())
	}
	c.mu.Unlock()

	// The cloud is not locked meanwhile, because match may wait for a goroutine that is calling the cloud.
	matched := map[int]bool{}
	for _, route := range routes {
		matched[route.serial] = match(route)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	return c.removeRoutes(func(route Route) bool { return matched[route.serial] })
}

func (c *Cloud) removeRoutes(match func(Route) bool) (removed int) {
	for route := range c.present().allRoutes() {
		if match(route.clone()) {
			c.swapRoute(route.Destination, route, nil)
			removed++
		}
	}
	return removed
}

// SetRouteQuota limits static routes: for each table and IP family on AWS (500
// at first), and for each network on GCE (200 at first, of which the default
// route takes one).
func (c *Cloud) SetRouteQuota(limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routeQuota = limit
}

// SetTableQuota gives one table a limit of its own, in place of [Cloud.SetRouteQuota]'s.
func (c *Cloud) SetTableQuota(table string, limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tableQuotas[table] = limit
}

func (c *Cloud) quotaOf(table string) int {
	if limit, ok := c.tableQuotas[table]; ok {
		return limit
	}
	return c.routeQuota
}

func (c *Cloud) hasRoomFor(next *Route) bool {
	count := 0
	for _, route := range c.present().routesByTable()[next.Table] {
		sameFamily := route.Destination.Addr().Is4() == next.Destination.Addr().Is4()
		if route.Origin == Static && (sameFamily || c.kind == GCE) {
			count += max(route.MaxEntries, 1)
		}
	}
	return count < c.quotaOf(next.Table)
}

// routesByTable has one route for all the entries of a prefix list, as EC2 does.
func (v view) routesByTable() map[string][]*Route {
	tables := map[string][]*Route{}
	for route := range v.allRoutes() {
		sameList := func(other *Route) bool { return other.PrefixList == route.PrefixList }
		if route.PrefixList == "" || !slices.ContainsFunc(tables[route.Table], sameList) {
			tables[route.Table] = append(tables[route.Table], route)
		}
	}
	return tables
}

// target returns the VM at which a route points, if it exists, and the index of
// its interface there. The index is -1 if it has none in the route's network.
func (v view) target(route *Route) (vm *VM, nic int) {
	holder := func(key string, match func(Interface) bool) (*VM, int) {
		found := v.findVM(key, func(vm *VM) bool { return vm.State != Terminated && slices.ContainsFunc(vm.Interfaces, match) })
		if found == nil {
			return nil, -1
		}
		return found, slices.IndexFunc(found.Interfaces, match)
	}
	switch {
	case route.Interface != "":
		return holder(route.Interface, func(nic Interface) bool { return nic.ID == route.Interface })
	case route.IP.IsValid():
		return holder(route.IP.String(), func(nic Interface) bool {
			return (nic.IP == route.IP || nic.IPv6 == route.IP) && nic.Network == route.Table
		})
	case route.VM != "":
		if vm = v.instance(v.mustNetwork(route.Table).Project, route.Zone, route.VM); vm != nil {
			return vm, slices.IndexFunc(vm.Interfaces, func(nic Interface) bool { return nic.Network == route.Table })
		}
	}
	return nil, -1
}

func (r Route) clone() Route {
	r.Tags = slices.Clone(r.Tags)
	if r.Priority != nil {
		r.Priority = new(*r.Priority)
	}
	return r
}

// String describes the route for a failing test's message.
func (r Route) String() string {
	hop := cmp.Or(r.VM, r.Interface, r.Gateway, "local")
	if r.IP.IsValid() {
		hop = r.IP.String()
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %s to %s %s", r.Table, r.Destination, hop, r.Name))
}
