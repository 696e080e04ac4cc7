package aws

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/providertest"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestConformance(t *testing.T) {
	providertest.Conformance(t, func(t *testing.T) providertest.Fixture {
		f := newMock(t)
		second := f.mock.AddTable(mockcloud.Table{Tags: clusterTags, Subnets: f.layout.Subnets[1:]})
		return conformance{f, []string{f.layout.Table, second}, new(0)}
	})
}

type conformance struct {
	*fixture
	tables   []string
	prefixes *int
}

func (c conformance) Open(ctx context.Context, config providers.Config) (providers.Cloud, error) {
	c.ctx = ctx
	err := c.tryOpen(c.mock.Config(), config)
	return c.cloud, err
}

func (c conformance) AddVM() (nodeName, providerID string) {
	vm := c.mock.AddVM(mockcloud.VM{DualStack: true, Started: time.Now().Add(-time.Hour)})
	return vm.Name, vm.ProviderID
}

func (c conformance) GivePodCIDRs(nodeName string) []netip.Prefix {
	*c.prefixes++
	prefix := cidr(fmt.Sprintf("2001:db8:0:0:%x::/80", 1+*c.prefixes))
	c.mock.UpdateVM(nodeName, func(vm *mockcloud.VM) { vm.Interfaces[0].Ranges = []netip.Prefix{prefix} })
	return []netip.Prefix{prefix}
}

func (c conformance) AddOtherRange(nodeName string) {
	c.mock.UpdateVM(nodeName, func(vm *mockcloud.VM) {
		vm.Interfaces[0].Ranges = append(vm.Interfaces[0].Ranges, cidr("2001:db8:0:0:1::/80"))
	})
}

func (c conformance) SetState(nodeName string, state providers.State) {
	c.mock.SetState(nodeName, map[providers.State]mockcloud.State{
		providers.StateRunning:    mockcloud.Running,
		providers.StateStopped:    mockcloud.Stopped,
		providers.StateTerminated: mockcloud.Terminated,
	}[state])
}

func (c conformance) BeginStop(nodeName string, towards providers.State) {
	c.mock.SetState(nodeName, map[providers.State]mockcloud.State{
		providers.StateStopped:    mockcloud.Stopping,
		providers.StateTerminated: mockcloud.Terminating,
	}[towards])
}

func (c conformance) AddForeignRoute(destination netip.Prefix) {
	for _, table := range c.tables {
		c.mock.AddRoute(mockcloud.Route{Table: table, Destination: destination, Gateway: "pcx-1"})
	}
}

func (c conformance) Break(fault providertest.Fault) (mend func()) {
	switch fault {
	case providertest.FaultQuota:
		c.mock.SetRouteQuota(0)
		return func() { c.mock.SetRouteQuota(defaultRouteQuota) }
	case providertest.FaultHang:
		c.cloud.client.timeout = time.Second
		hang := c.mock.Inject(mockcloud.Fault{Hang: true})
		return func() { hang.Lift(); c.cloud.client.timeout = requestTimeout }
	case providertest.FaultPartialRoutes:
		paged := c.mock.Inject(mockcloud.Fault{PageSize: 1})
		failing := c.mock.Inject(mockcloud.Fault{Page: 2, Fail: mockcloud.Internal})
		return func() { paged.Lift(); failing.Lift() }
	default:
		return c.mock.Inject(map[providertest.Fault]mockcloud.Fault{
			providertest.FaultOutage:    {Fail: mockcloud.Outage},
			providertest.FaultDenied:    {Fail: mockcloud.Denied},
			providertest.FaultThrottled: {Fail: mockcloud.Throttled},
			providertest.FaultNoTable:   {WrongAccount: true},
			providertest.FaultLostReply: {On: mockcloud.Writes, Fail: mockcloud.Internal, AfterWrite: true},
		}[fault]).Lift
	}
}

func (c conformance) Calls() (reads, writes int) {
	return c.mock.Count(mockcloud.Reads), c.mock.Count(mockcloud.Writes)
}
