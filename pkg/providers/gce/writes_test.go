package gce

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestCreateWritesTheVendorsFormInTwoCalls(t *testing.T) {
	w := newWorld(t)
	vm := w.add(mockcloud.VM{Name: "node-a", Zone: "europe-west1-b", Forwarding: true})
	w.mock.ResetCalls()
	w.must(w.create(vm, uidA, rangeA))
	w.wantCalls(mockcloud.API, 2)
	w.wantCalls("globalOperations.wait", 1)
	w.wantRouted("node-a", rangeA)
	r := w.mock.RoutesTo(rangeA)[0]
	if r.Name != nameA || r.Description != "k8s-node-route" || *r.Priority != 1000 || len(r.Tags) > 0 || r.VM != "node-a" || r.Zone != "europe-west1-b" {
		t.Errorf("route = %#v", r)
	}
}

func TestEveryCreatedRouteIsOurs(t *testing.T) {
	for _, cluster := range []string{"k", strings.Repeat("long-", 10)} {
		for _, uid := range []string{uidA, strings.ToUpper(uidA), "not a UUID"} {
			w := newWorld(t)
			w.reopen(cluster, w.mock.Config())
			vm := w.addNode("node-a")
			for _, destination := range []netip.Prefix{rangeA, rangeA6} {
				w.must(w.create(vm, uid, destination))
				w.wantRouted("node-a", destination)
				if route := w.route(destination); route.Owner != providers.OwnerCluster {
					t.Errorf("cluster %s, UID %s: route = %+v", cluster, uid, route)
				}
			}
		}
	}
}

// A release that named the route differently would add a second one.
func TestDerivedNamesAreFixed(t *testing.T) {
	if got, want := prefixOf("mock").derived(uidA, rangeA6, 0), "mock-bafbdb53-a461-590f-a840-903348423de1"; got != want {
		t.Errorf("name = %s, want %s", got, want)
	}
}

func TestCreatesNothingThatItWouldNotOwn(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	wantError(t, w.create(vm, uidA, cidr("192.168.50.0/24")), nil, "--cluster-cidr")
	wantError(t, w.create(vm, uidA, cidr("10.244.0.0/15")), nil, "--cluster-cidr")
	wantError(t, w.create(vm, "", rangeA), nil, "UID")
	spec := w.spec(vm, uidA, rangeA)
	spec.Table = "mock-project/other"
	wantError(t, w.cloud.CreateRoute(t.Context(), spec), nil, "not the cluster's network")
	w.wantCalls(mockcloud.Writes, 0)
}

func TestVendorGaveThePlainNameToEitherRange(t *testing.T) {
	for _, ranges := range [][2]netip.Prefix{{rangeA, rangeA6}, {rangeA6, rangeA}} {
		vendors, missing := ranges[0], ranges[1]
		w := newWorld(t)
		vm := w.addNode("node-a")
		w.mock.AddRoute(vendorRoute(nameA, "node-a", vendors))
		w.must(w.create(vm, uidA, missing))
		w.reopen("mock", w.mock.Config())
		for _, destination := range ranges {
			wantError(t, w.create(vm, uidA, destination), providers.ErrConflict)
		}
		for _, destination := range ranges {
			w.wantRouted("node-a", destination)
			if route := w.route(destination); route.Owner != providers.OwnerCluster {
				t.Errorf("route = %+v", route)
			}
		}
	}
}

func TestNameHeldByAHandChangedRoute(t *testing.T) {
	for name, change := range map[string]func(*mockcloud.Route){
		"destination": func(r *mockcloud.Route) { r.Destination = rangeB },
		"next hop":    func(r *mockcloud.Route) { r.VM = "elsewhere" },
		"priority":    func(r *mockcloud.Route) { r.Priority = new(2000) },
		"tags":        func(r *mockcloud.Route) { r.Tags = []string{"some"} },
		"network":     func(r *mockcloud.Route) { r.Table = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addOtherNetwork()
			vm := w.addNode("node-a")
			changed := vendorRoute(nameA, "node-a", rangeA)
			change(&changed)
			w.mock.AddRoute(changed)
			w.must(w.create(vm, uidA, rangeA))
			w.wantRouted("node-a", rangeA)
			wantError(t, w.create(vm, uidA, rangeA), providers.ErrConflict)

			// The plain name comes free, which must not lead to a second route.
			if removed := w.mock.RemoveRoutes(func(r mockcloud.Route) bool { return r.Name == nameA }); removed != 1 {
				t.Fatal("the changed route was not left alone")
			}
			wantError(t, w.create(vm, uidA, rangeA), providers.ErrConflict)
			w.reopen("mock", w.mock.Config())
			w.route(rangeA)
			wantError(t, w.create(vm, uidA, rangeA), providers.ErrConflict)
			w.route(rangeA)
		})
	}
}

func TestEveryNameHeld(t *testing.T) {
	w := newWorld(t)
	last := w.cloud.prefix.derived(uidA, rangeA, 1)
	for _, name := range []string{nameA, w.cloud.prefix.derived(uidA, rangeA, 0), last} {
		w.mock.AddRoute(mockcloud.Route{Name: name, Destination: rangeB, VM: "elsewhere"})
	}
	wantError(t, w.create(w.addNode("node-a"), uidA, rangeA), nil, "delete route "+last)
}

func TestConflictWithAnUnreadableHolderMakesNoSecondRoute(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	before := time.Now()
	w.must(w.create(vm, uidA, rangeA))
	stale := w.mock.Inject(mockcloud.Fault{On: "routes.get", AsOf: before})
	wantError(t, w.create(vm, uidA, rangeA), providers.ErrConflict)
	stale.Lift()
	w.mock.Inject(mockcloud.Fault{On: "routes.get", Fail: mockcloud.Outage})
	wantError(t, w.create(vm, uidA, rangeA), providers.ErrTransient)
	w.route(rangeA)
}

func TestRangePassedOnFromADeadNode(t *testing.T) {
	w := newWorld(t)
	w.must(w.create(w.addNode("dead"), uidA, rangeA))
	w.mock.SetState("dead", mockcloud.Terminated)
	heir, old := w.addNode("heir"), w.route(rangeA)
	wantError(t, w.cloud.ReplaceRoute(t.Context(), old, w.spec(heir, uidB, rangeA)), providers.ErrUnsupported)
	w.must(w.cloud.DeleteRoute(t.Context(), old))
	w.must(w.create(heir, uidB, rangeA))
	w.wantRouted("heir", rangeA)
}

func TestDeleteSparesTheNamesNextHolder(t *testing.T) {
	for name, next := range map[string]mockcloud.Route{
		"repaired": vendorRoute(nameA, "node-a", rangeA),
		"foreign":  {Name: nameA, Description: "by hand", Destination: rangeA, VM: "old"},
	} {
		w := newWorld(t)
		w.mock.AddRoute(vendorRoute(nameA, "old", rangeA))
		listed := w.route(rangeA)
		w.mock.RemoveRoutes(func(r mockcloud.Route) bool { return r.Name == nameA })
		w.mock.AddRoute(next)
		w.must(w.cloud.DeleteRoute(t.Context(), listed))
		if len(w.mock.RoutesTo(rangeA)) != 1 {
			t.Errorf("the %s route was deleted", name)
		}
	}
}

func TestDeleteThatLosesARaceHasAFailedReceipt(t *testing.T) {
	w := newWorld(t)
	w.must(w.create(w.addNode("node-a"), uidA, rangeA))
	var receipts []providers.Receipt
	cloud := w.cloud.WithGuard(providers.Guard{
		// The check comes between the backend's read of the route and its delete.
		Check: func() error {
			w.mock.RemoveRoutes(func(r mockcloud.Route) bool { return r.Name == nameA })
			return nil
		},
		Answered: func(receipt providers.Receipt) { receipts = append(receipts, receipt) },
	})
	w.must(cloud.DeleteRoute(t.Context(), w.route(rangeA)))
	if len(receipts) != 1 || !receipts[0].Failed {
		t.Errorf("receipts = %+v, want one that failed", receipts)
	}
}

func TestDeleteOfARouteWhoseVMStoppedSinceTheList(t *testing.T) {
	w := newWorld(t)
	w.must(w.create(w.addNode("node-a"), uidA, rangeA))
	listed := w.route(rangeA)
	w.mock.SetState("node-a", mockcloud.Stopped)
	w.must(w.cloud.DeleteRoute(t.Context(), listed))
	if left := w.mock.RoutesTo(rangeA); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestSharedVPCRoutesByAddress(t *testing.T) {
	w := newSharedWorld(t)
	vm := w.addNode("node-a")
	for _, destination := range []netip.Prefix{rangeA, rangeA6} {
		w.must(w.create(vm, uidA, destination))
		w.wantRouted("node-a", destination)
		if route := w.route(destination); !route.LeadsTo(vm) || route.Target != "" || route.Table != "host-project/shared" {
			t.Errorf("route = %+v", route)
		}
	}
	single := w.add(mockcloud.VM{Interfaces: []mockcloud.Interface{{Network: "shared"}}})
	wantError(t, w.create(single, uidB, cidr("fd00:10:0:1::/64")), nil, "dual-stack")
}

func TestSecondInterfaceInOurNetwork(t *testing.T) {
	w := newSharedWorld(t)
	vm := w.add(mockcloud.VM{Name: "node-a", Forwarding: true, Interfaces: []mockcloud.Interface{{}, {Network: "shared", IP: netip.MustParseAddr("10.8.0.77")}}})
	w.must(w.create(vm, uidA, rangeA))
	if route := w.route(rangeA); route.Hop != "10.8.0.77" || !route.Working {
		t.Errorf("route = %+v", route)
	}
}
