package gce

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/providertest"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestConformance(t *testing.T) {
	providertest.Conformance(t, func(t *testing.T) providertest.Fixture { return &fixture{world: newWorld(t)} })
}

func TestConformanceInSharedVPC(t *testing.T) {
	providertest.Conformance(t, func(t *testing.T) providertest.Fixture { return &fixture{world: newSharedWorld(t)} })
}

type fixture struct {
	*world
	aliases int
}

func (f *fixture) Open(ctx context.Context, config providers.Config) (providers.Cloud, error) {
	config.ClusterName = mockcloud.ClusterName
	config.File = writeFile(f.T, "gce.conf", f.config("project-id = "+f.cloud.project, "network-name = "+f.cloud.network.path()))
	opened, err := New(ctx, config)
	if err == nil {
		f.cloud = opened.(*cloud)
	}
	return opened, err
}

func (f *fixture) AddVM() (nodeName, providerID string) {
	vm := f.mock.AddVM(mockcloud.VM{Forwarding: true, DualStack: true, Interfaces: []mockcloud.Interface{{Network: f.cloud.network.name}}})
	return vm.Name, vm.ProviderID
}

func (f *fixture) GivePodCIDRs(nodeName string) []netip.Prefix {
	f.aliases++
	alias := nthRange(f.aliases)
	f.mock.UpdateVM(nodeName, func(vm *mockcloud.VM) {
		vm.Interfaces[0].Ranges, vm.Interfaces[0].IPv6 = []netip.Prefix{alias}, netip.Addr{}
	})
	vm, _ := f.mock.VM(nodeName)
	return []netip.Prefix{alias, netip.PrefixFrom(vm.Interfaces[0].IPv6, 112)}
}

func (f *fixture) AddOtherRange(nodeName string) {
	f.mock.UpdateVM(nodeName, func(vm *mockcloud.VM) {
		vm.Interfaces[0].Ranges = append([]netip.Prefix{nthRange(200)}, vm.Interfaces[0].Ranges...)
	})
}

func (f *fixture) SetState(nodeName string, state providers.State) {
	f.mock.SetState(nodeName, map[providers.State]mockcloud.State{
		providers.StateRunning:    mockcloud.Running,
		providers.StateStopped:    mockcloud.Stopped,
		providers.StateTerminated: mockcloud.Terminated,
	}[state])
}

func (f *fixture) BeginStop(nodeName string, towards providers.State) {
	f.mock.SetState(nodeName, map[providers.State]mockcloud.State{
		providers.StateStopped:    mockcloud.Stopping,
		providers.StateTerminated: mockcloud.Terminating,
	}[towards])
}

func (f *fixture) AddForeignRoute(destination netip.Prefix) {
	f.mock.AddRoute(mockcloud.Route{Table: f.cloud.network.name, Destination: destination, Gateway: "vpnTunnels/office"})
}

func (f *fixture) Calls() (reads, writes int) {
	return f.mock.Count(mockcloud.Reads), f.mock.Count(mockcloud.Writes)
}

func (f *fixture) Break(fault providertest.Fault) (mend func()) {
	switch fault {
	case providertest.FaultQuota:
		f.mock.SetRouteQuota(0)
		return func() { f.mock.SetRouteQuota(200) }
	case providertest.FaultHang:
		f.cloud.api.deadlines.request = time.Second
	case providertest.FaultPartialRoutes:
		f.mock.Inject(mockcloud.Fault{PageSize: 1})
	default:
	}
	injection := f.mock.Inject(map[providertest.Fault]mockcloud.Fault{
		providertest.FaultOutage:        {Fail: mockcloud.Outage},
		providertest.FaultDenied:        {Fail: mockcloud.Denied},
		providertest.FaultThrottled:     {Fail: mockcloud.Throttled},
		providertest.FaultHang:          {Hang: true},
		providertest.FaultPartialRoutes: {On: mockcloud.RouteReads, Page: 2, Fail: mockcloud.Internal},
		providertest.FaultNoTable:       {WrongAccount: true},
		providertest.FaultLostReply:     {On: mockcloud.Writes, Fail: mockcloud.Internal, AfterWrite: true},
	}[fault])
	return func() {
		injection.Lift()
		f.cloud.api.deadlines = defaultDeadlines
	}
}
