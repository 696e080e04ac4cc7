//go:build moto

package moto

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/selftest"
	"github.com/routegate/routegate/pkg/providers"
)

var podRanges = []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24"), netip.MustParsePrefix("fd00:10::/64")}

// TestAgainstMoto asserts only what moto and AWS's documentation agree on.
// The package comment lists the rest.
func TestAgainstMoto(t *testing.T) {
	address := startServer(t)
	for name, test := range map[string]func(*network){
		"tables":         tablesAreFound,
		"lookups":        lookupsAgree,
		"states":         statesAreFollowed,
		"routes":         routesAreWrittenAndReadBack,
		"foreign-routes": foreignRoutesAreTold,
		"forwarding":     forwardingIsTurnedOn,
		"role":           roleIsAssumed,
		"selftest":       selftestPasses,
		"check":          checkWritesNothing,
	} {
		t.Run(name, func(t *testing.T) { test(newNetwork(t, address)) })
	}
}

func tablesAreFound(n *network) {
	legacy, foreign := n.addTable("KubernetesCluster", n.cluster), n.addTable("KubernetesCluster", n.cluster+"-2")
	want := []providers.TableID{providers.TableID(n.table), providers.TableID(legacy)}
	if slices.Sort(want); !slices.Equal(n.list().Tables, want) {
		n.Errorf("tables = %v, want %v", n.list().Tables, want)
	}
	if n.open("RouteTableID = " + foreign); !slices.Equal(n.list().Tables, []providers.TableID{providers.TableID(foreign)}) {
		n.Errorf("tables = %v, want %s", n.list().Tables, foreign)
	}
	n.open("RouteTableID = rtb-0123456789abcdef0")
	if _, err := n.cloud.ListRoutes(n.Context()); err == nil || !strings.Contains(err.Error(), "cloud.conf:4: RouteTableID") {
		n.Errorf("ListRoutes = %v, want an error that points at the config", err)
	}
}

func lookupsAgree(n *network) {
	const unknown = "i-0123456789abcdef0"
	vm, other := n.addInstance(), n.addInstance()
	if vm.ProviderID != "aws:///us-east-1a/"+string(vm.ID) || !vm.Tagged || vm.Forwarding || len(vm.Hops) != 1 ||
		vm.Started.IsZero() || vm.InstanceType != "m5.large" || !strings.HasPrefix(vm.Labels["topology.k8s.aws/zone-id"], "use1-az") {
		n.Errorf("VM = %+v", vm)
	}
	ids := []providers.VMID{vm.ID, unknown, other.ID}
	for _, answers := range []map[providers.VMID]providers.Answer{n.cloud.ListVMs(n.Context(), ids), n.cloud.GetVMs(n.Context(), ids)} {
		if answers[vm.ID].VM.ID != vm.ID || answers[other.ID].VM.ID != other.ID || !errors.Is(answers[unknown].Err, providers.ErrNotFound) {
			n.Errorf("answers = %+v", answers)
		}
	}
	hostname := slices.IndexFunc(vm.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeHostName })
	if hostname < 0 || vm.Addresses[0].Type != v1.NodeInternalIP {
		n.Fatalf("addresses = %v", vm.Addresses)
	}
	for _, name := range []string{vm.Addresses[hostname].Address, string(vm.ID) + ".ec2.internal"} {
		if answer := n.cloud.FindVMs(n.Context(), []string{name})[name]; answer.VM.ID != vm.ID {
			n.Errorf("FindVMs of %s = %+v", name, answer)
		}
	}
	if err := n.cloud.FindVMs(n.Context(), []string{"edge-1"})["edge-1"].Err; !errors.Is(err, providers.ErrNotFound) {
		n.Errorf("FindVMs of an unknown name = %v", err)
	}
}

func statesAreFollowed(n *network) {
	id := n.addInstance().ID
	for _, step := range []struct {
		action string
		want   providers.State
	}{
		{"StopInstances", providers.StateStopped},
		{"StartInstances", providers.StateRunning},
		{"TerminateInstances", providers.StateTerminated},
	} {
		if n.ec2(step.action, "InstanceId.1="+string(id)); n.vm(id).State != step.want {
			n.Errorf("after %s the VM is %s", step.action, n.vm(id).State)
		}
	}
}

func routesAreWrittenAndReadBack(n *network) {
	first, second := n.addInstance(), n.addInstance()
	only := func(spec providers.RouteSpec) providers.Route {
		routes := n.routesTo(spec.Destination)
		if len(routes) != 1 || !routes[0].Working || !routes[0].LeadsTo(spec.Target) {
			n.Fatalf("routes = %+v, want one that works, to %v", routes, spec.Target.Hops)
		}
		return routes[0]
	}
	for _, destination := range podRanges {
		spec := providers.RouteSpec{Table: providers.TableID(n.table), Destination: destination, Target: first}
		n.must(n.cloud.CreateRoute(n.Context(), spec))
		route := only(spec)

		spec.Target = second
		n.must(n.cloud.ReplaceRoute(n.Context(), route, spec))
		route = only(spec)

		for range 2 {
			n.must(n.cloud.DeleteRoute(n.Context(), route))
		}
		if err := n.cloud.ReplaceRoute(n.Context(), route, spec); !errors.Is(err, providers.ErrNotFound) || len(n.routesTo(destination)) > 0 {
			n.Errorf("ReplaceRoute of a deleted route = %v, leaving %+v", err, n.routesTo(destination))
		}
	}
}

func foreignRoutesAreTold(n *network) {
	gateway, vm := n.element("internetGatewayId", n.ec2("CreateInternetGateway")), n.addInstance()
	n.ec2("CreateRoute", "RouteTableId="+n.table, "DestinationCidrBlock=0.0.0.0/0", "GatewayId="+gateway)
	n.ec2("CreateRoute", "RouteTableId="+n.table, "DestinationCidrBlock=10.244.1.0/24", "InstanceId="+string(vm.ID))
	for destination, want := range map[string]providers.Route{
		"0.0.0.0/0":     {Hop: providers.Hop(gateway), Owner: providers.OwnerOther},
		"10.0.0.0/16":   {Hop: "local", Owner: providers.OwnerOther},
		"10.244.1.0/24": {Hop: providers.Hop(vm.ID), Target: vm.ID, Owner: providers.OwnerOfTarget},
	} {
		want.Table, want.Destination, want.Working = providers.TableID(n.table), netip.MustParsePrefix(destination), true
		if got := n.routesTo(want.Destination); !slices.Equal(got, []providers.Route{want}) {
			n.Errorf("routes = %+v, want %+v", got, want)
		}
	}
}

func forwardingIsTurnedOn(n *network) {
	single, double := n.addInstance(), n.addInstance()
	n.must(n.cloud.EnableForwarding(n.Context(), single))
	// Moto keeps the instance's flag apart from its interface's, which is the one that the backend reads.
	if check := n.element("value", n.ec2("DescribeInstanceAttribute", "InstanceId="+string(single.ID), "Attribute=sourceDestCheck")); check != "false" {
		n.Errorf("the instance's check is %s", check)
	}

	eni := n.element("networkInterfaceId", n.ec2("CreateNetworkInterface", "SubnetId="+n.subnet))
	n.ec2("AttachNetworkInterface", "NetworkInterfaceId="+eni, "InstanceId="+string(double.ID), "DeviceIndex=1")
	n.must(n.cloud.EnableForwarding(n.Context(), n.vm(double.ID)))
	if vm := n.vm(double.ID); !vm.Forwarding || !slices.Equal(vm.Hops, double.Hops) {
		n.Errorf("VM = %+v, want it forwarding at %v", vm, double.Hops)
	}
}

func roleIsAssumed(n *network) {
	n.open("RoleARN = arn:aws:iam::123456789012:role/routegate")
	n.list()
	n.open("RoleARN = arn:aws:iam::210987654321:role/routegate")
	if list, err := n.cloud.ListRoutes(n.Context()); err == nil {
		n.Errorf("another account's role sees %v", list.Tables)
	}
}

// checkWritesNothing matters here, because moto ignores DryRun on route writes.
func checkWritesNothing(n *network) {
	vm, before := n.addInstance(), n.list()
	findings := n.cloud.(providers.Inspector).Inspect(n.Context(), providers.Survey{Routes: before, VMs: map[string]providers.VM{"node-a": vm}})
	statuses := map[string]providers.Status{}
	for _, finding := range findings {
		if statuses[finding.Check] = finding.Status; finding.Status == providers.StatusFailed {
			n.Errorf("%+v", finding)
		}
	}
	if statuses["route-tables"] != providers.StatusOK || statuses["permission-create-route"] != providers.StatusUnchecked {
		n.Errorf("findings = %+v", findings)
	}
	if !slices.Equal(n.list().Routes, before.Routes) || n.vm(vm.ID).Forwarding {
		n.Errorf("the check left %+v", n.list().Routes)
	}
}

func selftestPasses(n *network) {
	test := selftest.Test{
		Cloud: n.cloud, CIDR: selftest.DefaultIPv4, VMs: []providers.VM{n.addInstance(), n.addInstance()},
		Window: time.Minute, Timeout: time.Minute, Progress: func(providers.TableID, string) {},
	}
	before := n.list()
	n.must(test.Prepare(before))
	steps := test.Run(n.Context())
	if len(steps) != 5 || slices.ContainsFunc(steps, func(step selftest.Step) bool { return step.Status != providers.StatusOK }) {
		n.Errorf("steps = %+v", steps)
	}
	if !slices.Equal(n.list().Routes, before.Routes) {
		n.Errorf("the test left %+v", n.list().Routes)
	}
}
