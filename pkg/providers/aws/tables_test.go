package aws

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func (f *fixture) wantTables(want ...string) {
	f.Helper()
	if got := toStrings(f.list().Tables); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.Errorf("tables = %v, want %v", got, want)
	}
}

// addOtherVPC returns the subnet of a second VPC, vpc-other.
func (f *fixture) addOtherVPC() string {
	subnet := mockcloud.Subnet{ID: "subnet-other", Zone: f.layout.Zones[0], Ranges: []netip.Prefix{cidr("172.16.0.0/24")}}
	f.mock.AddNetwork(mockcloud.Network{ID: "vpc-other", Ranges: []netip.Prefix{cidr("172.16.0.0/16")}, Subnets: []mockcloud.Subnet{subnet}})
	return subnet.ID
}

func TestEveryTaggedTableIsReadInOneCallAndWritten(t *testing.T) {
	f := newFixture(t)
	f.wantTables(f.layout.Table)
	shared := f.mock.AddTable(mockcloud.Table{Subnets: f.layout.Subnets[1:2],
		Tags: map[string]string{"kubernetes.io/cluster/mock": "shared", "KubernetesCluster": "blue"}})
	legacy := f.mock.AddTable(mockcloud.Table{Subnets: f.layout.Subnets[2:], Tags: map[string]string{"KubernetesCluster": "mock"}})
	for _, tags := range []map[string]string{{}, {"KubernetesCluster": "mock-2"}, mockcloud.ClusterTags("mock-2"), mockcloud.ClusterTags("Mock")} {
		f.mock.AddTable(mockcloud.Table{Tags: tags})
	}
	f.mock.ResetCalls()
	f.wantTables(f.layout.Table, shared, legacy)
	f.wantCalls(mockcloud.API, 1)
	f.join(f.add(mockcloud.VM{}), podCIDR)

	f.mock.Inject(mockcloud.Fault{PageSize: 1, EmptyPages: true})
	f.wantTables(f.layout.Table, shared, legacy)
}

func TestNamedTablesReplaceTaggedOnes(t *testing.T) {
	f := newMock(t)
	a, b := f.mock.AddTable(mockcloud.Table{}), f.mock.AddTable(mockcloud.Table{})
	f.open(hostedConfig + "RouteTableID = " + a).wantTables(a)
	f.open(hostedConfig+"RouteTableID = "+b+" , "+a).wantTables(a, b)
	f.mock.RemoveTable(b)
	wantError(t, f.listErr(), nil, "cloud.conf:4: RouteTableID:", codeTableNotFound, b)
}

func TestNoTableIsAnErrorWithTheRemedy(t *testing.T) {
	f := newFixture(t)
	f.mock.UpdateTable(f.layout.Table, func(table *mockcloud.Table) { table.Tags = map[string]string{} })
	wantError(t, f.listErr(), nil, `"kubernetes.io/cluster/mock"`, "RouteTableID")
}

func TestNamesakeInAnotherVPC(t *testing.T) {
	f := newFixture(t)
	subnet := f.addOtherVPC()
	f.mock.AddTable(mockcloud.Table{Network: "vpc-other", Tags: clusterTags})
	wantError(t, f.listErr(), nil, "several VPCs", "set VPC")

	f.open(hostedConfig + "VPC = " + f.layout.Network).wantTables(f.layout.Table)
	outsider := f.add(mockcloud.VM{Interfaces: []mockcloud.Interface{{Network: "vpc-other", Subnet: subnet}}})
	if insider := f.add(mockcloud.VM{}); outsider.Unroutable == "" || insider.Unroutable != "" {
		t.Errorf("Unroutable = %q outside the VPC and %q inside", outsider.Unroutable, insider.Unroutable)
	}
	f.mock.AddVM(mockcloud.VM{Name: "twin", Interfaces: []mockcloud.Interface{{Network: "vpc-other", Subnet: subnet}}})
	wantError(t, f.cloud.FindVMs(f.ctx, []string{"twin"})["twin"].Err, providers.ErrNotFound, f.layout.Network)
	twin := f.add(mockcloud.VM{Name: "twin"})
	if answer := f.cloud.FindVMs(f.ctx, []string{"twin"})["twin"]; answer.VM.ID != twin.ID {
		t.Errorf("twin = %+v, want the instance in the cluster's VPC", answer)
	}
	wantError(t, f.open(hostedConfig+"VPC = vpc-0").listErr(), nil, "cloud.conf:4: VPC:", "only in")
}

func TestTheTablesTellTheVPC(t *testing.T) {
	f := newFixture(t)
	f.list()
	if vm := f.add(mockcloud.VM{Interfaces: []mockcloud.Interface{{Network: "vpc-other", Subnet: f.addOtherVPC()}}}); vm.Unroutable == "" {
		t.Error("a VM in another VPC counts as routable")
	}
}

func TestRoutesAreJudged(t *testing.T) {
	f := newFixture(t)
	node, vpn := f.add(mockcloud.VM{}), f.add(mockcloud.VM{Tags: mockcloud.ClusterTags("blue")})
	stopped, dead := f.add(mockcloud.VM{}), f.add(mockcloud.VM{})
	cases := []struct {
		name string
		add  mockcloud.Route
		want providers.Route
	}{
		{"node", mockcloud.Route{VM: string(node.ID)}, providers.Route{Hop: node.Hops[0], Target: node.ID, Working: true, Owner: providers.OwnerOfTarget}},
		{"VPN instance", mockcloud.Route{VM: string(vpn.ID)}, providers.Route{Hop: vpn.Hops[0], Target: vpn.ID, Working: true, Owner: providers.OwnerOfTarget}},
		{"stopped", mockcloud.Route{VM: string(stopped.ID)}, providers.Route{Hop: stopped.Hops[0], Target: stopped.ID, Owner: providers.OwnerOfTarget}},
		{"terminated", mockcloud.Route{VM: string(dead.ID)}, providers.Route{Hop: dead.Hops[0], Owner: providers.OwnerCluster, TargetGone: true}},
		{"filtered", mockcloud.Route{VM: string(node.ID), State: "filtered"}, providers.Route{Hop: node.Hops[0], Target: node.ID}},
		{"NAT", mockcloud.Route{Gateway: "nat-1"}, providers.Route{Hop: "nat-1", Working: true}},
		{"transit", mockcloud.Route{Gateway: "tgw-1"}, providers.Route{Hop: "tgw-1", Working: true}},
		{"dead peering", mockcloud.Route{Gateway: "pcx-1", State: "blackhole"}, providers.Route{Hop: "pcx-1"}},
		{"propagated", mockcloud.Route{Gateway: "vgw-1", Origin: mockcloud.Propagated}, providers.Route{Hop: "vgw-1", Working: true, Rank: 1}},
	}
	for i, tc := range cases {
		tc.add.Destination = nthRange(i)
		f.mock.AddRoute(tc.add)
	}
	f.mock.SetState(string(stopped.ID), mockcloud.Stopped)
	f.mock.SetState(string(dead.ID), mockcloud.Terminated)
	for i, tc := range cases {
		tc.want.Table, tc.want.Destination = providers.TableID(f.layout.Table), nthRange(i)
		if got := f.routesTo(nthRange(i)); !slices.Equal(got, []providers.Route{tc.want}) {
			t.Errorf("%s: routes = %+v, want %+v", tc.name, got, tc.want)
		}
	}
	if local := f.routesTo(cidr("10.0.0.0/16"))[0]; local.Hop != localHop || local.Owner != providers.OwnerOther {
		t.Errorf("local route = %+v", local)
	}
	if !node.Tagged || vpn.Tagged {
		t.Errorf("Tagged = %v for our instance and %v for another cluster's", node.Tagged, vpn.Tagged)
	}
}

func TestDestinationsAreMatchedHoweverSpelled(t *testing.T) {
	f := newMock(t)
	f.rewriteAnswers(`fd00:10::/64`, "FD00:0010:0:0:0:0:0:0/64")
	f.rewriteAnswers(`<destinationCidrBlock>192.168.0.0/16</destinationCidrBlock>`, "<destinationPrefixListId>pl-1</destinationPrefixListId>")
	f.mock.AddRoute(mockcloud.Route{Destination: cidr("192.168.0.0/16"), Gateway: "igw-1"})
	destination := cidr("fd00:10::/64")
	f.open(hostedConfig).join(f.add(mockcloud.VM{DualStack: true}), destination)
	params := f.mock.Calls(mockcloud.RouteCreates)[0].Params
	if params.Get("DestinationIpv6CidrBlock") != "fd00:10::/64" || params.Has("DestinationCidrBlock") {
		t.Errorf("CreateRoute was sent %v", params)
	}
	if len(f.routesTo(destination)) != 1 || len(f.routesTo(cidr("192.168.0.0/16"))) != 0 {
		t.Errorf("routes = %+v", f.list().Routes)
	}
}
