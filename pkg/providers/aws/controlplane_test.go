package aws

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestControlPlanesSubnetsAreJudged(t *testing.T) {
	f := newFixture(t)
	// The mock has interfaces only on instances, so these two stand for EKS's.
	var addresses []netip.Addr
	for i, subnet := range f.layout.Subnets[:2] {
		vm := f.mock.AddVM(mockcloud.VM{Zone: f.layout.Zones[i], Interfaces: []mockcloud.Interface{{Subnet: subnet}}})
		addresses = append(addresses, vm.Interfaces[0].IP)
	}
	want := func(addresses []netip.Addr, status providers.Status, text string) {
		t.Helper()
		findings := f.cloud.Inspect(f.ctx, providers.Survey{Routes: f.list(), APIServers: addresses})
		var got providers.Finding
		if at := slices.IndexFunc(findings, func(f providers.Finding) bool { return f.Check == "control-plane-subnets" }); at >= 0 {
			got = findings[at]
		}
		if got.Status != status || !strings.Contains(got.Detail, text) {
			t.Errorf("%v: got %+v, want %q with %q", addresses, got, status, text)
		}
	}
	want(nil, "", "")
	want(addresses, providers.StatusOK, "")

	table := f.mock.AddTable(mockcloud.Table{Subnets: f.layout.Subnets[1:2]})
	want(addresses, providers.StatusWarning, f.layout.Subnets[1]+" ("+table+")")
	want(addresses[:1], providers.StatusOK, "")
	want([]netip.Addr{netip.MustParseAddr("203.0.113.9")}, providers.StatusUnchecked, "203.0.113.9")

	f.mock.Allow("ec2:DescribeInstances", "ec2:DescribeRouteTables")
	want(addresses, providers.StatusUnchecked, "ec2:DescribeNetworkInterfaces")
}
