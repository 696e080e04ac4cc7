package mockcloud_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestOracle(t *testing.T) {
	type route = mockcloud.Route
	const aws, gce, both = mockcloud.AWS, mockcloud.GCE, ""
	wider, half := netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.244.1.128/25")
	ours := route{Destination: podCIDR, VM: "a"}
	defaultVia := func(gateway string) func(client) {
		return func(c client) {
			table := c.AddTable(mockcloud.Table{Subnets: c.Layout().Subnets[2:]})
			c.AddRoute(route{Table: table, Destination: netip.MustParsePrefix("0.0.0.0/0"), Gateway: gateway})
		}
	}
	for name, tc := range map[string]struct {
		only   mockcloud.Kind
		routes []route
		then   func(client)
		routed bool
	}{
		"no route":                {only: both},
		"a route":                 {routes: []route{ours}, routed: true},
		"to another VM":           {routes: []route{{Destination: podCIDR, VM: "b"}}},
		"a wider route":           {routes: []route{{Destination: wider, VM: "a"}}, routed: true},
		"a wider one elsewhere":   {routes: []route{ours, {Destination: wider, VM: "b"}}, routed: true},
		"half goes elsewhere":     {routes: []route{ours, {Destination: half, VM: "b"}}},
		"only half":               {routes: []route{{Destination: half, VM: "a"}}},
		"no fallback from a dead": {routes: []route{{Destination: wider, VM: "a"}, {Destination: podCIDR, VM: "dead"}}},
		"stopped":                 {routes: []route{ours}, then: func(c client) { c.SetState("a", mockcloud.Stopped) }},
		"forwarding off":          {routes: []route{ours}, then: func(c client) { c.UpdateVM("a", func(vm *mockcloud.VM) { vm.Forwarding = false }) }},
		"an alias range": {routed: true, then: func(c client) {
			c.UpdateVM("a", func(vm *mockcloud.VM) { vm.Forwarding, vm.Interfaces[0].Ranges = false, []netip.Prefix{podCIDR} })
		}},

		"static beats propagated": {only: aws, routes: []route{{Destination: podCIDR, Gateway: "vgw-1", Origin: mockcloud.Propagated}, ours}, routed: true},
		"one subnet's table lacks it": {only: aws, routes: []route{ours}, then: func(c client) {
			c.AddTable(mockcloud.Table{Subnets: c.Layout().Subnets[2:]})
		}},
		"a subnet's default is the internet": {only: aws, routes: []route{ours}, then: defaultVia("igw-1")},
		"a subnet's default is NAT":          {only: aws, routes: []route{ours}, then: defaultVia("nat-1")},
		"a subnet's default is transit":      {only: aws, routes: []route{ours}, then: defaultVia("tgw-1"), routed: true},
		"transit, and no route beyond":       {only: aws, routes: []route{{Destination: wider, Gateway: "tgw-1"}}, then: defaultVia("tgw-1")},
		"static beats a prefix list":         {only: aws, routes: []route{{Destination: podCIDR, Gateway: "vgw-1", PrefixList: "pl-1"}, ours}, routed: true},
		"a prefix list takes half":           {only: aws, routes: []route{ours, {Destination: half, Gateway: "vgw-1", PrefixList: "pl-1"}}},
		"an unused table lacks it":           {only: aws, routes: []route{ours}, routed: true, then: func(c client) { c.AddTable(mockcloud.Table{}) }},
		"a successor does not inherit":       {only: aws, routes: []route{ours}, then: func(c client) { c.ReplaceVM("a", mockcloud.VM{Forwarding: true}) }},
		"a successor inherits":               {only: gce, routes: []route{ours}, routed: true, then: func(c client) { c.ReplaceVM("a", mockcloud.VM{Forwarding: true}) }},
		"equal cost":                         {only: gce, routes: []route{ours, {Destination: podCIDR, VM: "b"}}},
		"equal cost to a dead VM":            {only: gce, routes: []route{ours, {Destination: podCIDR, VM: "dead"}}, routed: true},
		"a better priority":                  {only: gce, routes: []route{ours, {Destination: podCIDR, VM: "b", Priority: new(0)}}},
		"a worse priority":                   {only: gce, routes: []route{ours, {Destination: podCIDR, VM: "b", Priority: new(1001)}}, routed: true},
		"a rival for tagged senders":         {only: gce, routes: []route{ours, {Destination: podCIDR, VM: "b", Tags: []string{"db"}}}},
		"ours only for tagged senders":       {only: gce, routes: []route{{Destination: podCIDR, VM: "a", Tags: []string{"db"}}}},
		"by address":                         {only: gce, routes: []route{{Destination: podCIDR, IP: netip.MustParseAddr("10.0.0.4")}}, routed: true},
		"by an address that nobody has":      {only: gce, routes: []route{{Destination: podCIDR, IP: netip.MustParseAddr("10.0.9.9")}}},
	} {
		for _, kind := range []mockcloud.Kind{aws, gce} {
			if tc.only != both && tc.only != kind {
				continue
			}
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				c := newClient(t, kind)
				for _, vm := range []string{"a", "b", "dead"} {
					c.AddVM(mockcloud.VM{Name: vm, Forwarding: true})
				}
				for _, r := range tc.routes {
					c.AddRoute(r)
				}
				c.SetState("dead", mockcloud.Terminated)
				if tc.then != nil {
					tc.then(c)
				}
				c.expectRouted("a", tc.routed)
			})
		}
	}
}

func TestOracleKnowsSinceWhen(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		expectSince := func(change func()) {
			t.Helper()
			before := time.Now()
			change()
			after := time.Now()
			c.AddRoute(mockcloud.Route{Destination: netip.MustParsePrefix("10.0.0.0/8"), Gateway: "vgw-1"})
			if since, routed := c.Routed(vm.Name, podCIDR); !routed || since.Before(before) || since.After(after) {
				t.Errorf("routed %t since %v, want from %v to %v", routed, since, before, after)
			}
		}
		expectSince(func() { c.AddRoute(mockcloud.Route{Destination: podCIDR, VM: vm.Name}) })
		whileRunning := time.Now()
		c.SetState(vm.Name, mockcloud.Stopped)
		if _, routed := c.RoutedAt(vm.Name, podCIDR, whileRunning); !routed {
			t.Error("a stop changed the past")
		}
		expectSince(func() { c.SetState(vm.Name, mockcloud.Running) })
		if restarted, _ := c.VM(vm.Name); !restarted.Started.After(vm.Started) || !restarted.Created.Equal(vm.Created) {
			t.Errorf("a start turned %+v into %+v", vm, restarted)
		}
		c.SetPacketDelay(time.Hour)
		c.expectRouted(vm.Name, false)
	})
}

func TestOracleAnswersForOneSubnet(t *testing.T) {
	c := newClient(t, mockcloud.AWS)
	subnets := c.Layout().Subnets
	c.AddRoute(mockcloud.Route{Destination: podCIDR, VM: c.AddVM(mockcloud.VM{Name: "a", Forwarding: true}).Name})
	c.AddTable(mockcloud.Table{Subnets: subnets[2:]})
	for subnet, want := range map[string]bool{subnets[0]: true, subnets[2]: false, "subnet-unknown": false} {
		if _, routed := c.RoutedFrom(subnet, "a", podCIDR); routed != want {
			t.Errorf("routed from %s = %t", subnet, routed)
		}
	}
}

func TestIPv6RouteAfterTheVMGetsAnotherAddress(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, _ mockcloud.VM) {
		route := mockcloud.Route{Destination: netip.MustParsePrefix("fd00:10::/64"), VM: "a"}
		expect := func(when string, want bool) {
			t.Helper()
			if _, routed := c.Routed("a", route.Destination); routed != want {
				t.Errorf("%s: routed = %t", when, routed)
			}
		}
		c.AddVM(mockcloud.VM{Name: "a", Forwarding: true, DualStack: true})
		c.AddRoute(route)
		expect("at first", true)
		c.UpdateVM("a", func(vm *mockcloud.VM) { vm.Interfaces[0].IPv6 = netip.Addr{} })
		expect("with another address", c.Kind() == mockcloud.AWS)
		c.RemoveRoutes(func(r mockcloud.Route) bool { return r.VM == "a" })
		c.AddRoute(route)
		expect("with a new route", true)
	})
}

func TestRemoveRoutesLetsItsFunctionAskTheOracle(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		c.AddRoute(mockcloud.Route{Destination: podCIDR, VM: vm.Name})
		removed := c.RemoveRoutes(func(route mockcloud.Route) bool {
			_, routed := c.Routed(vm.Name, route.Destination)
			return routed
		})
		if left := c.RoutesTo(podCIDR); removed != 1 || len(left) > 0 {
			t.Errorf("removed %d routes, and left %v", removed, left)
		}
	})
}
