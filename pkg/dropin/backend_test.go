package dropin

import (
	"errors"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/cloud-provider/fake"

	"github.com/routegate/routegate/pkg/providers"
)

func TestStockProvidersWritesObeyTheGuard(t *testing.T) {
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	if err := nodes.Add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}); err != nil {
		t.Fatal(err)
	}
	stock := &fake.Cloud{RouteMap: map[string]*fake.Route{}}
	cloud, _ := newBackend(stock, "test", corelisters.NewNodeLister(nodes))
	spec := providers.RouteSpec{Target: providers.VM{ID: "a"}, Destination: netip.MustParsePrefix("10.244.1.0/24"), NodeUID: "uid"}
	errRefused := errors.New("refused")
	refusing := cloud.(providers.Guarded).WithGuard(providers.Guard{Check: func() error { return errRefused }})
	if err := refusing.CreateRoute(t.Context(), spec); !errors.Is(err, errRefused) || len(stock.RouteMap) != 0 {
		t.Errorf("CreateRoute under a failing guard = %v, leaving %v", err, stock.RouteMap)
	}
	if err := cloud.CreateRoute(t.Context(), spec); err != nil || len(stock.RouteMap) != 1 {
		t.Errorf("CreateRoute without it = %v, leaving %v", err, stock.RouteMap)
	}
}
