package gce

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
	"github.com/routegate/routegate/test/mockcloud"
)

// inspect surveys the named Nodes as the check command does.
func (w *world) inspect(nodes ...string) []providers.Finding {
	w.Helper()
	survey := providers.Survey{VMs: map[string]providers.VM{}}
	survey.Routes, _ = w.cloud.ListRoutes(w.Context())
	for node, answer := range w.cloud.FindVMs(w.Context(), nodes) {
		if answer.Err == nil {
			survey.VMs[node] = answer.VM
		}
	}
	writes := w.mock.Count(mockcloud.Writes)
	findings := w.cloud.Inspect(w.Context(), survey)
	w.wantCalls(mockcloud.Writes, writes)
	for _, f := range findings {
		if needsRemedy := f.Status == providers.StatusWarning || f.Status == providers.StatusFailed; needsRemedy != (f.Remedy != "") || f.Detail == "" {
			w.Errorf("finding %+v has no detail, or is wrong about a remedy", f)
		}
	}
	return findings
}

func (w *world) wantFinding(findings []providers.Finding, check string, status providers.Status, phrase string) {
	w.Helper()
	if !slices.ContainsFunc(findings, func(f providers.Finding) bool {
		return f.Check == check && f.Status == status && strings.Contains(f.Detail, phrase)
	}) {
		w.Errorf("no %s finding is %s with %q: %+v", check, status, phrase, findings)
	}
}

func rolePermissions(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile("../../../manifests/iam/gce-role.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var role struct{ IncludedPermissions []string }
	if err := yaml.Unmarshal(text, &role); err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(role.IncludedPermissions))
}

func TestRoleHasWhatIsUsedAndNoMore(t *testing.T) {
	w, role := newWorld(t), rolePermissions(t)
	w.mock.Allow(role...)
	vm := w.addNode("node-a")
	w.must(w.listed(vm.ID).Err)
	for _, destination := range []netip.Prefix{rangeA, rangeA6} {
		w.must(w.create(vm, uidA, destination))
		w.must(w.cloud.DeleteRoute(t.Context(), w.route(destination)))
	}
	findings := w.inspect("node-a")
	if used := w.mock.PermissionsUsed(); !slices.Equal(used, role) {
		t.Errorf("used %v, and the role has %v", used, role)
	}
	if bad := backend.Where(findings, func(f providers.Finding) bool {
		return f.Status == providers.StatusFailed || f.Status == providers.StatusUnknown
	}); len(bad) > 0 {
		t.Errorf("under the role: %+v", bad)
	}
}

func TestInspectAccountsForEachPermission(t *testing.T) {
	role := rolePermissions(t)
	needWrite := []string{"compute.instances.use", "compute.networks.updatePolicy", "compute.routes.create", "compute.routes.delete"}
	for i, permission := range role {
		w := newWorld(t)
		w.mock.Allow(slices.Delete(slices.Clone(role), i, i+1)...)
		status := providers.StatusFailed
		if slices.Contains(needWrite, permission) {
			status = providers.StatusUnchecked
		}
		w.wantFinding(w.inspect(), checkOf(permission), status, permission+" on project mock-project")
	}
}

func TestInspect(t *testing.T) {
	const ok, warning, failed = providers.StatusOK, providers.StatusWarning, providers.StatusFailed
	seed := func(count int) func(*world) {
		return func(w *world) {
			for i := range count {
				w.mock.AddRoute(mockcloud.Route{Destination: nthRange(i), VM: "node-a"})
			}
		}
	}
	route := func(r mockcloud.Route) func(*world) { return func(w *world) { w.mock.AddRoute(r) } }
	subnet := route(mockcloud.Route{Destination: cidr("10.244.0.0/17"), Origin: mockcloud.Local})
	for name, tc := range map[string]struct {
		arrange func(*world)
		check   string
		status  providers.Status
		phrase  string
	}{
		"plain name": {seed(0), "cluster-identity", ok, "mock-<UUID>"},

		"name in use":       {route(vendorRoute(nameA, "x", cidr("10.9.0.0/24"))), "cluster-identity", warning, "outside the cluster CIDR"},
		"network":           {seed(0), "route-tables", ok, "mock-project/mock-network"},
		"misspelt network":  {func(w *world) { w.cloud.network.name = "typo" }, "route-tables", failed, "typo"},
		"outage":            {func(w *world) { w.mock.Inject(mockcloud.Fault{On: "routes.list", Fail: mockcloud.Outage}) }, "route-quota", providers.StatusUnknown, ""},
		"no credentials":    {func(w *world) { w.useCredentials("{}"); w.reopen("mock", w.mock.Config()) }, "credentials", failed, "credentials.json"},
		"credentials":       {seed(0), "credentials", ok, "access token"},
		"unknown key":       {func(w *world) { w.reopen("mock", w.mock.Config()+"multizones = true\n") }, "cloud-config", warning, "multizones"},
		"no overlap":        {seed(0), "range-overlap", ok, "no subnet"},
		"subnet in the way": {subnet, "range-overlap", failed, "10.244.0.0/17"},
		"peer in the way":   {route(mockcloud.Route{Destination: rangeB, Gateway: "peerings/p", Origin: mockcloud.Propagated}), "range-overlap", warning, "peering p"},
		"alias ranges": {func(w *world) {
			subnet(w)
			w.mock.UpdateVM("node-a", func(vm *mockcloud.VM) { vm.Interfaces[0].Ranges = []netip.Prefix{rangeA} })
		}, "range-overlap", ok, "need no route"},
		"guest agent": {func(w *world) {
			w.mock.UpdateVM("node-a", func(vm *mockcloud.VM) { vm.Interfaces[0].Ranges = []netip.Prefix{rangeA} })
		}, "guest-agent", warning, "in use on node-a;"},
		"auto mode": {func(w *world) {
			w.mock.AddNetwork(mockcloud.Network{ID: "auto", AutoMode: true})
			w.cloud.network.name = "auto"
		}, "range-overlap", warning, "10.128.0.0/9"},
		"room":            {seed(49), "route-quota", ok, "50 static routes for the current Nodes; 150 more nodes"},
		"dual-stack room": {func(w *world) { seed(49)(w); w.cloud.clusterCIDRs = clusterRanges }, "route-quota", ok, "75 more nodes"},
		"nearly full":     {seed(195), "route-quota", warning, "4 more nodes"},
		"raised quota":    {seed(300), "route-quota", providers.StatusUnchecked, "raised"},
		"swap back":       {route(vendorRoute(nameA, "node-a", rangeA)), "vendor-takeover", ok, ""},
		"dual-stack":      {func(w *world) { w.cloud.clusterCIDRs = clusterRanges }, "vendor-takeover", warning, "only one pod CIDR"},
		"DNS name":        {func(w *world) { w.addNode("node-b") }, "vendor-takeover", warning, "node-b.internal"},
		"another region":  {func(w *world) { w.cloud.zone = "europe-west1-b" }, "vendor-takeover", warning, "would not find the VMs of node-a"},
		"longer name":     {route(vendorRoute("mock-2-"+uidA, "x", rangeB)), "vendor-takeover", warning, "another cluster's routes"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.cloud.clusterCIDRs = clusterRanges[:1]
			w.addNode("node-a")
			tc.arrange(w)
			w.wantFinding(w.inspect("node-a", "node-b.internal"), tc.check, tc.status, tc.phrase)
		})
	}
}

func TestInspectSharedVPC(t *testing.T) {
	w := newSharedWorld(t)
	findings := w.inspect()
	w.wantFinding(findings, "vendor-takeover", providers.StatusWarning, "Shared VPC")
	w.wantFinding(findings, "permission-routes-list", providers.StatusOK, "compute.routes.list on project host-project")
	w.wantFinding(findings, "permission-global-operations-get", providers.StatusOK, "on project host-project")
}

func TestQuotaCountsTheRoutesThatNodesStillNeed(t *testing.T) {
	w := newWorld(t)
	survey := providers.Survey{Routes: w.routes(), Creates: make([]providers.RouteSpec, 300)}
	w.wantFinding(w.cloud.Inspect(t.Context(), survey), "route-quota", providers.StatusWarning, "101 do not fit")
}

func TestWithoutRoutesOnlyInstancesAreChecked(t *testing.T) {
	w := newWorld(t)
	w.cloud.clusterCIDRs = nil
	w.mock.Allow("compute.instances.list", "compute.instances.get")
	for _, finding := range w.inspect() {
		if finding.Status != providers.StatusOK {
			t.Errorf("%+v", finding)
		}
	}
}

func TestAliasRangesNeedNoRoutePermissionAndNoLegalClusterName(t *testing.T) {
	w := newWorld(t)
	w.mock.Allow("compute.instances.list", "compute.instances.get")
	opened, err := New(t.Context(), providers.Config{
		File: writeFile(t, "gce.conf", w.mock.Config()), ClusterName: "k8s.example.com", ClusterRanges: clusterRanges, AllocatorRanges: clusterRanges,
	})
	w.must(err)
	w.cloud = opened.(*cloud)
	for _, finding := range w.cloud.Inspect(t.Context(), providers.Survey{NoRoutesNeeded: true}) {
		if finding.Status != providers.StatusOK {
			t.Errorf("%+v", finding)
		}
	}
	wantError(t, w.create(w.addNode("node-a"), uidA, rangeA), nil, "--cluster-name")
}

func TestQuotaFindingPointsAtAliasRanges(t *testing.T) {
	w := newWorld(t)
	got := w.cloud.inspectQuota(providers.Survey{Routes: w.routes(), Creates: make([]providers.RouteSpec, usualRouteQuota)})
	if !strings.Contains(got.Remedy, "CloudAllocator") {
		t.Errorf("finding = %+v", got)
	}
}
