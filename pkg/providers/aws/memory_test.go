package aws

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/routegate/routegate/internal/testing/memcap"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestAnswersAreBoundedInMemory(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit, 15<<20/len(unit)) }
	instances := func(items, more string) string {
		return "<r><reservationSet><item><instancesSet>" + items + "</instancesSet></item></reservationSet>" + more + "</r>"
	}
	for name, body := range map[string]func() string{
		"empty items":        func() string { return instances(fill("<item/>"), "") },
		"in another case":    func() string { return instances(fill("<x:Item />"), "") },
		"nested elements":    func() string { return instances(fill("<a>"), "") },
		"attributes":         func() string { return instances("<item"+fill(` a=""`)+"/>", "") },
		"endless full pages": func() string { return instances(strings.Repeat("<item/>", 90_000), "<nextToken>more</nextToken>") },
	} {
		t.Run(name, func(t *testing.T) {
			f, body := newMock(t), body()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
			t.Cleanup(server.Close)
			t.Setenv("AWS_ENDPOINT_URL", server.URL)
			f.open(hostedConfig)
			memcap.Run(t, 256, func(ctx context.Context) {
				wantError(t, f.cloud.GetVMs(ctx, []providers.VMID{"i-1", "i-2"})["i-1"].Err, providers.ErrTransient, "over the limit")
			})
		})
	}
}

func TestFullBatchOfLargeInstancesIsWithinTheLimits(t *testing.T) {
	f := newFixture(t)
	var (
		vms []mockcloud.VM
		ids []providers.VMID
	)
	address := netip.MustParseAddr("10.0.128.0")
	for range maxInstanceIDs {
		interfaces := make([]mockcloud.Interface, 32)
		for i := range interfaces {
			address = address.Next()
			interfaces[i].IP = address
		}
		vm := f.mock.AddVM(mockcloud.VM{Interfaces: interfaces})
		vms, ids = append(vms, vm), append(ids, providers.VMID(vm.ID))
	}
	f.wantFound(f.cloud.GetVMs(f.ctx, ids), vms...)
}
