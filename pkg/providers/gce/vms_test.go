package gce

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func (w *world) addOtherNetwork() {
	w.mock.AddNetwork(mockcloud.Network{ID: "other", Subnets: []mockcloud.Subnet{{ID: "other", Ranges: []netip.Prefix{cidr("172.16.0.0/24")}}}})
}

func TestVMIsDescribedAsTheVendorDoes(t *testing.T) {
	w := newWorld(t)
	w.addOtherNetwork()
	addr, created := netip.MustParseAddr, time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	got := w.add(mockcloud.VM{
		Name: "node-a", Zone: "us-central1-c", Type: "n2-standard-8", Forwarding: true, Created: created, Started: created.Add(time.Hour),
		Interfaces: []mockcloud.Interface{
			{Network: "other", IP: addr("172.16.0.5"), Ranges: []netip.Prefix{cidr("172.16.0.128/28")}},
			{IP: addr("10.0.0.9"), PublicIP: addr("203.0.113.7"), IPv6: addr("fd20::1:2:5:0:0"), Ranges: []netip.Prefix{cidr("10.0.64.0/24")}},
		},
	})
	want := providers.VM{
		ID: "mock-project/us-central1-c/node-a", ProviderID: "gce://mock-project/us-central1-c/node-a",
		State: providers.StateRunning, Started: created.Add(time.Hour), Forwarding: true,
		Hops:         []providers.Hop{"mock-project/us-central1-c/node-a", "10.0.0.9", "fd20::1:2:5:0:0"},
		NativeRanges: []netip.Prefix{cidr("10.0.64.0/24"), cidr("fd20::1:2:5:0:0/96")},
		PodCIDRs:     []netip.Prefix{cidr("10.0.64.0/24"), cidr("fd20::1:2:5:0:0/112")},
		Addresses: []v1.NodeAddress{
			{Type: v1.NodeInternalIP, Address: "172.16.0.5"},
			{Type: v1.NodeInternalIP, Address: "10.0.0.9"},
			{Type: v1.NodeExternalIP, Address: "203.0.113.7"},
			{Type: v1.NodeInternalIP, Address: "fd20::1:2:5:0:0"},
		},
		Zone: "us-central1-c", Region: "us-central1", InstanceType: "n2-standard-8",
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("VM (-want +got):\n%s", diff)
	}

	w.reopen("mock", w.mock.Config()+"stack-type = IPV6\n")
	if addresses := w.get(got.ID).VM.Addresses; addresses[0] != want.Addresses[3] {
		t.Errorf("with stack-type IPV6 the addresses are %v", addresses)
	}
}

func TestStatesAndNeverTerminated(t *testing.T) {
	w := newWorld(t)
	for want, statuses := range map[providers.State][]string{
		providers.StateStarting: {"PENDING", "PROVISIONING", "STAGING", "NEW_IN_2030"},
		providers.StateRunning:  {"RUNNING"},
		providers.StateStopping: {"PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"},
		providers.StateStopped:  {"TERMINATED", "STOPPED", "SUSPENDED", "REPAIRING"},
	} {
		for _, status := range statuses {
			if got := w.add(mockcloud.VM{Status: status}).State; got != want {
				t.Errorf("%s is %s, want %s", status, got, want)
			}
		}
	}
}

func TestReplacementThatHasNotStartedIsANewBoot(t *testing.T) {
	w := newWorld(t)
	old := w.addNode("node-a")
	w.mock.ReplaceVM("node-a", mockcloud.VM{State: mockcloud.Starting})
	if next := w.get(old.ID).VM; !next.Started.After(old.Started) {
		t.Errorf("Started = %v, and was %v", next.Started, old.Started)
	}
}

func TestVMInAnotherNetworkIsUnroutable(t *testing.T) {
	w := newWorld(t)
	w.addOtherNetwork()
	vm := w.add(mockcloud.VM{Interfaces: []mockcloud.Interface{{Network: "other"}}})
	if vm.Unroutable == "" || len(vm.Hops) > 0 {
		t.Errorf("VM = %+v", vm)
	}
	wantError(t, w.create(vm, uidA, rangeA), nil, "no interface in network")
	w.wantCalls(mockcloud.Writes, 0)
}

func TestOnlyAMissingInstanceIsNotFound(t *testing.T) {
	w := newWorld(t)
	wantError(t, w.get("mock-project/us-central1-a/gone").Err, providers.ErrNotFound, "gone")

	vm := w.addNode("node-a")
	for _, missing := range []string{"projects/mock-project", "projects/mock-project/zones/us-central1-a", "projects/mock-project/zones/us-central1-a/instances/node-a2"} {
		message := fmt.Sprintf("The resource '%s' was not found", missing)
		fault := w.mock.Inject(mockcloud.Fault{Error: &mockcloud.Error{Status: http.StatusNotFound, Code: "notFound", Message: message}})
		wantError(t, w.get(vm.ID).Err, nil, message)
		wantError(t, w.listed(vm.ID).Err, nil, message)
		fault.Lift()
	}

	proxy := w.serve(func(rw http.ResponseWriter, r *http.Request) {
		http.Error(rw, "<html>The URL '"+r.URL.Path+"' was not found</html>", http.StatusNotFound)
	})
	w.cloud.api.endpoint = proxy.URL
	wantError(t, w.get(vm.ID).Err, nil, "HTTP 404", "api-endpoint")
}

func TestPartialListProvesNothingGone(t *testing.T) {
	w := newWorld(t)
	seen, hidden := w.addNode("node-a"), w.add(mockcloud.VM{Name: "node-b", Zone: "us-central1-b"})
	ids := []providers.VMID{seen.ID, hidden.ID}
	w.mock.Inject(mockcloud.Fault{PageSize: 1})
	for phrase, fault := range map[string]mockcloud.Fault{
		"cannot reach us-central1-b": {ZoneDown: "us-central1-b"},
		"Internal error":             {Page: 2, Fail: mockcloud.Internal},
	} {
		injection := w.mock.Inject(fault)
		listed, found := w.cloud.ListVMs(t.Context(), ids), w.cloud.FindVMs(t.Context(), []string{"node-a", "node-b"})
		w.must(listed[seen.ID].Err)
		w.must(found["node-a"].Err)
		wantError(t, listed[hidden.ID].Err, providers.ErrTransient, phrase)
		wantError(t, found["node-b"].Err, providers.ErrTransient, phrase)
		injection.Lift()
	}
}

func TestLookupsCostPagesNotNodes(t *testing.T) {
	w := newWorld(t)
	var (
		ids   []providers.VMID
		names []string
	)
	for i := range 2000 {
		vm := w.mock.AddVM(mockcloud.VM{Name: fmt.Sprintf("pool-%08x", uint32(i)*2654435761), Zone: w.mock.Layout().Zones[i%3]})
		ids, names = append(ids, w.id(vm)), append(names, vm.Name)
	}
	// Three names, or a hundred, must not read the other VMs' pages.
	for count, pages := range map[int]int{3: 1, 100: 1, 2000: 4} {
		w.mock.ResetCalls()
		listed, found := w.cloud.ListVMs(t.Context(), ids[:count]), w.cloud.FindVMs(t.Context(), names[:count])
		w.wantCalls(mockcloud.API, 2*pages)
		for i, id := range ids[:count] {
			if listed[id].VM.ID != id || found[names[i]].VM.ID != id {
				t.Fatalf("the answers for %s are %+v and %+v", id, listed[id], found[names[i]])
			}
		}
	}
}

func TestThreeHundredNodesTakeOneCall(t *testing.T) {
	w := newWorld(t)
	var ids []providers.VMID
	for i := range 300 {
		ids = append(ids, w.id(w.mock.AddVM(mockcloud.VM{Name: fmt.Sprintf("prod-pool-%08x", uint32(i)*2654435761)})))
		w.mock.AddVM(mockcloud.VM{Name: fmt.Sprintf("prod-batch-%d", i)})
	}
	answers := w.cloud.ListVMs(t.Context(), ids)
	w.wantCalls(mockcloud.API, 1)
	if slices.ContainsFunc(ids, func(id providers.VMID) bool { return answers[id].VM.ID != id }) {
		t.Error("a VM is missing")
	}
}

func TestEmptyPagesAreFollowed(t *testing.T) {
	w := newWorld(t)
	vm := w.addNode("node-a")
	routes := w.routes().Routes
	w.mock.Inject(mockcloud.Fault{PageSize: 1, EmptyPages: true})
	w.must(w.listed(vm.ID).Err)
	if got := w.routes().Routes; !slices.Equal(got, routes) {
		t.Errorf("routes = %+v, want %+v", got, routes)
	}
}

func TestFindVMsAmongNamesakes(t *testing.T) {
	w := newWorld(t)
	w.addOtherNetwork()
	elsewhere := []mockcloud.Interface{{Network: "other"}}
	for _, vm := range []mockcloud.VM{
		{Name: "far", Zone: "europe-west1-b"},
		{Name: "twin", Zone: "us-central1-a", Interfaces: elsewhere}, {Name: "twin", Zone: "us-central1-b"},
		{Name: "abroad", Zone: "europe-west1-b"}, {Name: "abroad", Zone: "us-central1-c"},
		{Name: "stranger", Zone: "europe-west1-b", Interfaces: elsewhere},
		{Name: "neighbour", Zone: "us-central1-a", Interfaces: elsewhere},
		{Name: "both", Zone: "us-central1-a"}, {Name: "both", Zone: "us-central1-b"},
	} {
		w.mock.AddVM(vm)
	}
	for name, zone := range map[string]string{
		"far": "europe-west1-b", "far.c.mock-project.internal": "europe-west1-b", "twin": "us-central1-b", "abroad": "us-central1-c",
	} {
		if answer := w.find(name); answer.VM.Zone != zone {
			t.Errorf("%s = %+v, want the VM in %s", name, answer, zone)
		}
	}
	wantError(t, w.find("stranger").Err, providers.ErrNotFound)
	wantError(t, w.find("neighbour").Err, providers.ErrNotFound, "mock-network")
	wantError(t, w.find("both").Err, nil, "us-central1-a, us-central1-b", "--provider-id")

	w.reopen("mock", w.config("project-id = mock-project", "network-name = mock-network", "local-zone = us-central1-b"))
	if answer := w.find("both"); answer.VM.Zone != "us-central1-b" {
		t.Errorf("in a single-zone cluster, both = %+v", answer)
	}
}

func TestProviderIDOfAnotherProject(t *testing.T) {
	w := newWorld(t)
	home := w.addNode("node-a")
	guest := w.add(mockcloud.VM{Name: "node-a", Project: "guest-project"})
	if answers := w.cloud.ListVMs(t.Context(), []providers.VMID{home.ID, guest.ID}); answers[guest.ID].VM.Hops[1] != guest.Hops[1] ||
		answers[home.ID].VM.Hops[1] != home.Hops[1] || guest.Hops[1] == home.Hops[1] {
		t.Errorf("answers = %+v, want each project's own VM", answers)
	}

	// The vendor's manager would serve this Node, as it ignores the project.
	const misfiled = "no-such-project/us-central1-a/node-a"
	for _, answer := range []providers.Answer{w.get(misfiled), w.listed(misfiled)} {
		if answer.VM.ID != misfiled || !slices.Equal(answer.VM.Hops, home.Hops) {
			t.Errorf("answer = %+v, want the VM in the cluster's project", answer)
		}
	}
	w.must(w.create(w.get(misfiled).VM, uidA, rangeA))
	if route := w.route(rangeA); route.Target != home.ID {
		t.Errorf("route = %+v", route)
	}
	wantError(t, w.get("no-such-project/us-central1-a/node-b").Err, nil, "no-such-project")

	// Where the project can be read, as a Shared VPC's host can, the VM at home may be a mere namesake.
	namesake := string(w.addNode("node-c").ID)
	wantError(t, w.get("guest-project/us-central1-a/node-c").Err, nil, namesake)
	wantError(t, w.listed("guest-project/us-central1-a/node-c").Err, nil, namesake)
	wantError(t, w.get("guest-project/us-central1-a/node-b").Err, providers.ErrNotFound, "guest-project")
}
