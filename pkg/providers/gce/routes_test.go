package gce

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
	"github.com/routegate/routegate/test/mockcloud"
)

// created is when the mock made its route to the destination, as precisely as the API says.
func (w *world) created(destination netip.Prefix) time.Time {
	return w.mock.RoutesTo(destination)[0].Created.Truncate(time.Millisecond).UTC()
}

// vendorRoute is a route as the vendor's manager writes it.
func vendorRoute(name, vm string, destination netip.Prefix) mockcloud.Route {
	return mockcloud.Route{Name: name, Description: "k8s-node-route", Destination: destination, VM: vm}
}

func TestVendorsRouteIsOurs(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	w.mock.AddRoute(vendorRoute(nameA, "node-a", rangeA))
	want := providers.Route{
		Created: w.created(rangeA),
		Table:   "mock-project/mock-network", Name: nameA, Destination: rangeA,
		Hop: "mock-project/us-central1-a/node-a", Target: vm.ID, Working: true, Owner: providers.OwnerCluster,
	}
	if got := w.route(rangeA); got != want || !got.LeadsTo(vm) {
		t.Errorf("route = %+v, want %+v", got, want)
	}
}

func TestOwnership(t *testing.T) {
	const long = "abcdefghijklmnopqrstuvwxyz"
	for _, tc := range []struct {
		cluster, name, description string
		ours                       bool
	}{
		{"prod", "prod-" + uidA, "k8s-node-route", true},
		{"prod-2", "prod-2-" + uidA, "k8s-node-route", true},
		{long + "-blue", long + "-" + uidA, "k8s-node-route", true},
		{"prod", "prod-2-" + uidA, "k8s-node-route", false},
		{"prod-2", "prod-" + uidA, "k8s-node-route", false},
		{"red", "blue-" + uidA, "k8s-node-route", false},
		{"prod", "prod-" + uidA, "by hand", false},
		{"prod", "prod-" + uidA, "", false},
		{"prod", "prod-vpn", "k8s-node-route", false},
		{"prod", "prod-" + uidA + "-old", "k8s-node-route", false},
		{"prod", "prod-" + strings.ReplaceAll(uidA, "-", ""), "k8s-node-route", false},
	} {
		w := newWorld(t)
		w.reopen(tc.cluster, w.mock.Config())
		w.mock.AddRoute(mockcloud.Route{Name: tc.name, Description: tc.description, Destination: rangeA, VM: "node-a"})
		route := w.route(rangeA)
		err := w.cloud.DeleteRoute(t.Context(), route)
		if gone := len(w.mock.RoutesTo(rangeA)) == 0; (route.Owner == providers.OwnerCluster) != tc.ours || gone != tc.ours || (err == nil) != tc.ours {
			t.Errorf("%+v: owner = %v, deleted = %t, error = %v", tc, route.Owner, gone, err)
		}
	}
}

func TestForeignRoutesAreDescribed(t *testing.T) {
	w := newWorld(t)
	w.addNode("vpn")
	w.addOtherNetwork()
	w.mock.AddRoute(mockcloud.Route{Table: "other", Destination: rangeA, Gateway: "default-internet-gateway"})
	if routes := w.routesTo(rangeA); len(routes) > 0 {
		t.Errorf("another network's routes are listed: %+v", routes)
	}
	for i, tc := range []struct {
		route mockcloud.Route
		want  providers.Route
	}{
		{mockcloud.Route{VM: "vpn"}, providers.Route{Hop: "mock-project/us-central1-a/vpn", Target: "mock-project/us-central1-a/vpn"}},
		{mockcloud.Route{Gateway: "default-internet-gateway", Priority: new(0)}, providers.Route{Hop: "gateway default-internet-gateway", Rank: -1000}},
		{mockcloud.Route{Gateway: "vpnTunnels/office", Priority: new(1001)}, providers.Route{Hop: "tunnel office", Rank: 1}},
		{mockcloud.Route{Gateway: "forwardingRules/nat", Tags: []string{"private"}}, providers.Route{Hop: "load balancer nat", Restricted: true}},
		{mockcloud.Route{Gateway: "peerings/shared", Origin: mockcloud.Propagated}, providers.Route{Hop: "peering shared"}},
	} {
		tc.route.Destination, tc.route.Name = nthRange(100+i), "by-hand-"+string(rune('a'+i))
		tc.want.Destination, tc.want.Name, tc.want.Table, tc.want.Working = tc.route.Destination, tc.route.Name, w.cloud.network.table(), true
		w.mock.AddRoute(tc.route)
		tc.want.Created = w.created(tc.route.Destination)
		if got := w.route(tc.route.Destination); got != tc.want {
			t.Errorf("route = %+v, want %+v", got, tc.want)
		}
	}
}

func TestRivalsAreListed(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	w.addNode("thief")
	w.must(w.create(vm, uidA, rangeA))
	w.mock.AddRoute(mockcloud.Route{Destination: rangeA, VM: "thief"})
	w.mock.AddRoute(mockcloud.Route{Destination: cidr("10.244.1.128/25"), VM: "thief"})
	rivals := backend.Where(w.routes().Routes, func(r providers.Route) bool {
		return backend.Covers([]netip.Prefix{rangeA}, r.Destination) && !r.LeadsTo(vm) && r.Working
	})
	if len(rivals) != 2 {
		t.Errorf("rivals = %+v, want two", rivals)
	}
}

func TestWarningsMeanNotWorking(t *testing.T) {
	for name, change := range map[string]func(*mockcloud.VM){
		"cannot forward":  func(vm *mockcloud.VM) { vm.Forwarding = false },
		"stopped":         func(vm *mockcloud.VM) { vm.State = mockcloud.Stopped },
		"deleted":         func(vm *mockcloud.VM) { vm.State = mockcloud.Terminated },
		"no IPv6":         func(vm *mockcloud.VM) { vm.DualStack, vm.Interfaces[0].IPv6 = false, netip.Addr{} },
		"another network": func(vm *mockcloud.VM) { vm.Interfaces = []mockcloud.Interface{{Network: "other"}} },
	} {
		w := newWorld(t)
		w.addOtherNetwork()
		w.must(w.create(w.addNode("node-a"), uidA, rangeA6))
		before := w.route(rangeA6)
		w.mock.UpdateVM("node-a", change)
		if after := w.route(rangeA6); !before.Working || after.Working {
			t.Errorf("%s: Working went from %t to %t", name, before.Working, after.Working)
		} else if strings.Contains(name, "forward") && after.Disregarded || strings.Contains(name, "stopped") && !after.Disregarded {
			t.Errorf("%s: Disregarded = %t", name, after.Disregarded)
		}
	}
}

func TestMisspeltNetworkIsNoEmptyTable(t *testing.T) {
	w := newWorld(t)
	w.reopen("mock", w.config("project-id = mock-project", "network-name = typo"))
	_, err := w.cloud.ListRoutes(t.Context())
	wantError(t, err, nil, "no network typo", "network-name")
}

func TestRouteListCostsPages(t *testing.T) {
	w := newWorld(t)
	before := len(w.routes().Routes)
	for i := range 1000 {
		w.mock.AddRoute(mockcloud.Route{Destination: nthRange(i), VM: "node-a"})
	}
	w.mock.ResetCalls()
	if got := len(w.routes().Routes); got != before+1000 {
		t.Errorf("%d routes, want %d", got, before+1000)
	}
	w.wantCalls(mockcloud.API, 3)
}

func TestOnlyADeletedInstanceIsATargetGone(t *testing.T) {
	w := newWorld(t)
	w.must(w.create(w.addNode("node-a"), uidA, rangeA))
	live := w.route(rangeA)
	for _, state := range []mockcloud.State{mockcloud.Running, mockcloud.Stopped, mockcloud.Terminated} {
		w.mock.SetState("node-a", state)
		if got := w.route(rangeA).TargetGone; got != (state == mockcloud.Terminated) {
			t.Errorf("TargetGone = %t in the mock's state %d", got, state)
		}
	}
	// The warning came after the caller's read, and makes it no other route.
	w.must(w.cloud.DeleteRoute(t.Context(), live))
	w.wantCalls(mockcloud.RouteDeletes, 1)
}

func TestOnlyAnUnassignedAddressIsATargetGone(t *testing.T) {
	w := newSharedWorld(t)
	w.must(w.create(w.addNode("node-a"), uidA, rangeA))
	for _, state := range []mockcloud.State{mockcloud.Running, mockcloud.Stopping, mockcloud.Stopped, mockcloud.Terminated} {
		w.mock.SetState("node-a", state)
		if got := w.route(rangeA).TargetGone; got != (state == mockcloud.Terminated) {
			t.Errorf("TargetGone = %t in the mock's state %d", got, state)
		}
	}
}

func TestRouteThatWasMadeAgainSinceTheListIsNotDeleted(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	w.must(w.create(vm, uidA, rangeA))
	listed := w.route(rangeA)
	w.eventually("a new route would have a later timestamp", func() bool { return time.Since(listed.Created) > time.Millisecond })
	w.must(w.cloud.DeleteRoute(t.Context(), listed))
	w.must(w.create(vm, uidA, rangeA))

	w.must(w.cloud.DeleteRoute(t.Context(), listed))
	w.wantRouted("node-a", rangeA)
}

func TestIPv6RouteMustBeRewrittenToFollowItsVM(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	w.must(w.create(vm, uidA, rangeA6))
	w.mock.UpdateVM("node-a", func(vm *mockcloud.VM) { vm.Interfaces[0].IPv6 = netip.Addr{} })
	if _, routed := w.mock.Routed("node-a", rangeA6); routed || !w.cloud.Traits().FixedIPv6Hops {
		t.Errorf("routed = %t, and the traits are %+v", routed, w.cloud.Traits())
	}
	w.must(w.cloud.DeleteRoute(t.Context(), w.route(rangeA6)))
	w.must(w.create(w.get(vm.ID).VM, uidA, rangeA6))
	w.wantRouted("node-a", rangeA6)
}
