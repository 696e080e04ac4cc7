package aws

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

// inspect surveys the VMs as the check command does, and returns the findings by name.
func (f *fixture) inspect(vms ...mockcloud.VM) map[string]providers.Finding {
	f.Helper()
	survey := providers.Survey{VMs: map[string]providers.VM{}}
	survey.Routes, _ = f.cloud.ListRoutes(f.ctx)
	for _, vm := range vms {
		id := providers.VMID(vm.ID)
		if answer := f.cloud.ListVMs(f.ctx, []providers.VMID{id})[id]; answer.Err == nil {
			survey.VMs[vm.Name] = answer.VM
		}
	}
	findings := map[string]providers.Finding{}
	for _, finding := range f.cloud.Inspect(f.ctx, survey) {
		findings[finding.Check] = finding
		if bad := finding.Status == providers.StatusFailed || finding.Status == providers.StatusWarning; bad && finding.Remedy == "" {
			f.Errorf("%+v has no remedy", finding)
		}
	}
	f.wantCalls(mockcloud.Writes, 0)
	return findings
}

func TestHealthyClusterPassesEveryCheck(t *testing.T) {
	f := newFixture(t)
	f.mock.Allow(shippedPolicy(t)...)
	vm := f.mock.AddVM(mockcloud.VM{})
	f.mock.AddRoute(mockcloud.Route{Destination: podCIDR, VM: vm.ID})
	f.mock.AddRoute(mockcloud.Route{Destination: cidr("0.0.0.0/0"), Gateway: "igw-1"})
	findings := f.inspect(vm)
	for _, finding := range findings {
		if finding.Status != providers.StatusOK {
			t.Errorf("%+v", finding)
		}
	}
	if len(findings) != 6+len(buckets) || !strings.HasPrefix(findings["route-quota"].Detail, "497 more nodes") {
		t.Errorf("findings = %+v", findings)
	}
}

func TestInspectNamesEachProblem(t *testing.T) {
	const ok, warning, failed, unknown = providers.StatusOK, providers.StatusWarning, providers.StatusFailed, providers.StatusUnknown
	type arrangement = func(f *fixture, node mockcloud.VM)
	inject := func(fault mockcloud.Fault) arrangement {
		return func(f *fixture, _ mockcloud.VM) { f.mock.Inject(fault) }
	}
	deny := func(a action) arrangement {
		return inject(mockcloud.Fault{On: mockcloud.Op(a), Fail: mockcloud.Denied})
	}
	change := func(edit func(*mockcloud.VM)) arrangement {
		return func(f *fixture, node mockcloud.VM) { f.mock.UpdateVM(node.ID, edit) }
	}
	ranges := func(text string) arrangement {
		return func(f *fixture, _ mockcloud.VM) { f.cloud.clusterCIDRs = []netip.Prefix{cidr(text)} }
	}
	fill := func(count int, route mockcloud.Route) arrangement {
		return func(f *fixture, _ mockcloud.VM) {
			f.cloud.clusterCIDRs = []netip.Prefix{cidr("10.244.0.0/14")}
			for i := range count {
				route.Destination = nthRange(i)
				f.mock.AddRoute(route)
			}
		}
	}
	secondInterface := change(func(vm *mockcloud.VM) { vm.Interfaces = append(vm.Interfaces, mockcloud.Interface{}) })
	vendors := func(f *fixture, _ mockcloud.VM) { f.mock.Allow(vendorPolicy...) }
	for _, tc := range []struct {
		check   string
		arrange arrangement
		status  providers.Status
		detail  string
	}{
		{"cloud-config", func(f *fixture, _ mockcloud.VM) { f.open(hostedConfig + "VPCs = x") }, warning, `"VPCs" is unknown`},
		{"credentials", inject(mockcloud.Fault{Fail: mockcloud.Expired}), failed, "AWS_ACCESS_KEY_ID"},
		{"credentials", inject(mockcloud.Fault{On: mockcloud.RouteReads, Fail: mockcloud.Outage}), unknown, "Unavailable"},
		{"cluster-identity", change(func(vm *mockcloud.VM) { vm.Tags = map[string]string{} }), warning, "node-a lack its tag"},
		{"route-tables", inject(mockcloud.Fault{WrongAccount: true}), failed, "no route table"},
		{"route-tables", func(f *fixture, _ mockcloud.VM) {
			f.mock.AddTable(mockcloud.Table{ID: "rtb-spare", Tags: clusterTags})
		}, warning, "no subnet uses rtb-spare,"},
		{"permission-describe-route-tables", deny(describeRouteTables), failed, codeUnauthorized},
		{"permission-create-route", deny(createRoute), failed, "grant ec2:CreateRoute"},
		{"permission-create-route", deny(deleteRoute), ok, "allowed"},
		{"permission-create-route", func(f *fixture, node mockcloud.VM) { f.mock.Forget(node.ID) }, providers.StatusUnchecked, "a Node's instance"},
		{"permission-replace-route", vendors, warning, "a delete and a create"},
		{"permission-modify-instance", deny(modifyInstance), warning, "in its place"},
		{"permission-modify-network-interface", vendors, warning, "several interfaces"},
		{"permission-modify-network-interface", func(f *fixture, node mockcloud.VM) { vendors(f, node); secondInterface(f, node) }, failed, "grant"},
		{"subnet-coverage", func(f *fixture, _ mockcloud.VM) {
			f.mock.AddTable(mockcloud.Table{ID: "rtb-stray", Subnets: f.layout.Subnets[:1]})
		}, failed, "node-a use rtb-stray"},
		{"range-overlap", ranges("10.0.128.0/17"), failed, "10.0.0.0/16"},
		{"range-overlap", fill(1, mockcloud.Route{Gateway: "pcx-1"}), warning, "via pcx-1"},
		{"route-quota", fill(480, mockcloud.Route{Gateway: "pcx-1"}), warning, "19 more nodes"},
		{"route-quota", fill(600, mockcloud.Route{Gateway: "pcx-1"}), ok, "quota of 1000"},
		{"route-quota", fill(480, mockcloud.Route{Interface: "eni-dead"}), ok, "499 more nodes"},
		{"route-quota", fill(1, mockcloud.Route{Gateway: "tgw-1", PrefixList: "pl-1", MaxEntries: 498}), warning, "pl-1 cannot be counted"},
		{"route-quota", fill(1, mockcloud.Route{Gateway: "vpce-1", PrefixList: "pl-s3", MaxEntries: 1}), ok, "498 more nodes"},
		{"route-quota", deny(describeRouteTables), unknown, "could not be read"},
		{"vendor-takeover", func(f *fixture, _ mockcloud.VM) { f.mock.AddTable(mockcloud.Table{Tags: clusterTags}) }, warning, "not 2"},
		{"vendor-takeover", ranges("fd00:10::/48"), warning, "IPv6"},
		{"vendor-takeover", secondInterface, warning, "several interfaces: node-a"},
		{"vendor-takeover", func(f *fixture, _ mockcloud.VM) {
			f.mock.AddRoute(mockcloud.Route{Destination: cidr("192.168.50.0/24"), VM: f.mock.AddVM(mockcloud.VM{ID: "i-0f"}).ID})
		}, warning, "not Nodes: i-0f"},
	} {
		t.Run(tc.check+"/"+tc.detail, func(t *testing.T) {
			f := newFixture(t)
			node := f.mock.AddVM(mockcloud.VM{Name: "node-a"})
			tc.arrange(f, node)
			if got := f.inspect(node)[tc.check]; got.Status != tc.status || !strings.Contains(got.Detail, tc.detail) {
				t.Errorf("finding = %+v, want %s", got, tc.status)
			}
		})
	}
}

func TestWithoutRoutesOnlyReadsAreChecked(t *testing.T) {
	f := newMock(t)
	f.must(f.tryOpen(hostedConfig, providers.Config{}))
	f.mock.Allow("ec2:DescribeInstances", "ec2:DescribeAvailabilityZones", "ec2:DescribeInstanceTopology")
	for _, finding := range f.inspect(f.mock.AddVM(mockcloud.VM{})) {
		if finding.Status != providers.StatusOK {
			t.Errorf("%+v", finding)
		}
	}
}

func TestQuotaCountsTheRoutesThatNodesStillNeed(t *testing.T) {
	f := newFixture(t)
	f.mock.AddRoute(mockcloud.Route{Destination: podCIDR, Interface: "eni-dead"})
	survey := providers.Survey{Routes: f.list(), Reused: f.routesTo(podCIDR)}
	survey.Creates = slices.Repeat([]providers.RouteSpec{f.spec(providers.VM{}, podCIDR)}, 600)
	if got := f.cloud.inspectQuota(survey, []types.RouteTable{{RouteTableId: &f.layout.Table}}); got.Status != providers.StatusWarning || !strings.HasPrefix(got.Detail, "102 of the Nodes do not fit") {
		t.Errorf("finding = %+v", got)
	}
}

func TestNoCreateIsTriedWhereDryRunIsIgnored(t *testing.T) {
	f := newFixture(t)
	f.mock.Inject(mockcloud.Fault{On: mockcloud.Op(deleteRoute), Error: &mockcloud.Error{Status: http.StatusOK}})
	if got := f.inspect(f.mock.AddVM(mockcloud.VM{}))["permission-create-route"]; got.Status != providers.StatusUnchecked {
		t.Errorf("finding = %+v", got)
	}
}

func TestDelegatedPrefixesNeedNoTableAndNoRoutePermission(t *testing.T) {
	f, cidrs := newMock(t).runOn(mockcloud.VM{Tags: map[string]string{}}), []netip.Prefix{cidr("2001:db8::/56")}
	f.mock.UpdateTable(f.layout.Table, func(table *mockcloud.Table) { table.Tags = map[string]string{} })
	f.mock.Allow("ec2:DescribeInstances", "ec2:DescribeAvailabilityZones", "ec2:DescribeInstanceTopology")
	f.must(f.tryOpen("", providers.Config{ClusterRanges: cidrs, AllocatorRanges: cidrs, AllowUntagged: true}))
	for _, finding := range f.cloud.Inspect(f.ctx, providers.Survey{NoRoutesNeeded: true}) {
		if finding.Status != providers.StatusOK && finding.Check != "cluster-identity" {
			t.Errorf("%+v", finding)
		}
	}
}
