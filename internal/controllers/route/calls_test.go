package route_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/golang/mock/gomock"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/providertest"
	"github.com/routegate/routegate/pkg/routes"
)

// strictBackend reads from the simulated cloud, and allows only the writes that a test expects.
func strictBackend(t sim.Test) *providertest.MockCloudMockRecorder {
	mock := providertest.NewMockCloud(gomock.NewController(t))
	anything := gomock.Any()
	mock.EXPECT().Traits().DoAndReturn(t.Cloud.Traits).AnyTimes()
	mock.EXPECT().Identify(anything, anything).DoAndReturn(t.Cloud.Identify).AnyTimes()
	mock.EXPECT().ListRoutes(anything).DoAndReturn(t.Cloud.ListRoutes).AnyTimes()
	mock.EXPECT().ListVMs(anything, anything).DoAndReturn(t.Cloud.ListVMs).AnyTimes()
	mock.EXPECT().FindVMs(anything, anything).DoAndReturn(t.Cloud.FindVMs).AnyTimes()
	t.Backend = mock
	return mock.EXPECT()
}

func TestReplaceFallsBackToDeleteThenCreate(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "long-gone"})
		expect, anything := strictBackend(t), gomock.Any()
		expect.EnableForwarding(anything, anything).DoAndReturn(t.Cloud.EnableForwarding)
		gomock.InOrder(
			expect.ReplaceRoute(anything, anything, anything).Return(providers.ErrUnsupported),
			expect.DeleteRoute(anything, anything).DoAndReturn(t.Cloud.DeleteRoute),
			expect.CreateRoute(anything, anything).DoAndReturn(func(ctx context.Context, spec providers.RouteSpec) error {
				if _, ok := ctx.Deadline(); !ok {
					t.Error("the write has no deadline")
				}
				return t.Cloud.CreateRoute(ctx, spec)
			}),
		)
		t.Join("a", sim.Range(1))
		t.Start()
		time.Sleep(time.Minute)
		t.WantServed("a")
	})
}

func TestAlreadyExistsIsSettledByARead(t *testing.T) {
	for _, target := range []providers.VMID{"a", ""} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			expect, anything := strictBackend(t), gomock.Any()
			expect.EnableForwarding(anything, anything).DoAndReturn(t.Cloud.EnableForwarding)
			expect.CreateRoute(anything, anything).DoAndReturn(func(_ context.Context, spec providers.RouteSpec) error {
				t.Cloud.AddRoute(sim.Route{Destination: spec.Destination, VM: target})
				return providers.ErrConflict
			})
			t.Join("a", sim.Range(1))
			t.Start()
			time.Sleep(time.Minute)
			if target == "a" {
				t.WantServed("a")
			} else {
				t.WantClosed("a", plan.CauseForeignRoute, "gateway")
			}
		})
	}
}

func TestParseClusterRanges(t *testing.T) {
	ranges, err := routes.ParseClusterRanges(" 10.244.0.1/16 ,\tFD00:10:0::/56 ")
	if err != nil || len(ranges) != 2 || ranges[0] != sim.ClusterRange || ranges[1] != netip.MustParsePrefix("fd00:10::/56") {
		t.Errorf("got %v, %v", ranges, err)
	}
	for _, bad := range []string{"", " ", "10.244.0.0", "10.244.0.0/33", "10.244.0.0/16,", "0.0.0.0/0", "::ffff:10.0.0.0/104", "10.0.0.0/8 10.1.0.0/16"} {
		if _, err := routes.ParseClusterRanges(bad); err == nil || !strings.Contains(err.Error(), "--cluster-cidr") {
			t.Errorf("%q: error %v does not name the flag", bad, err)
		}
	}
}
