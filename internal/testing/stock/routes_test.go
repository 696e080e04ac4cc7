package stock_test

import (
	"testing"

	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/internal/testing/stock"
	"github.com/routegate/routegate/pkg/providers"
)

func stockRoutes(t sim.Test, factory informers.SharedInformerFactory) cloudprovider.Routes {
	cloud := stock.New(t.Cloud)
	if user, ok := cloud.(cloudprovider.InformerUser); ok {
		user.SetInformers(factory)
	}
	routes, _ := cloud.Routes()
	return routes
}

func TestStockRoutesNameANodeThatHasNoProviderIDYet(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		t.Join("a", sim.Range(1))
		factory := informers.NewSharedInformerFactory(t.Client(), 0)
		must(factory.Core().V1().Nodes().Informer().GetStore().Add(t.API.Node("a")))
		routes := stockRoutes(t, factory)
		_, err := routes.ListRoutes(t.Context(), "")
		must(err)
		must(routes.CreateRoute(t.Context(), "", "uid", &cloudprovider.Route{TargetNode: "a", DestinationCIDR: sim.Range(1).String()}))
		for range 2 {
			listed, err := routes.ListRoutes(t.Context(), "")
			if err != nil || len(listed) != 1 || listed[0].TargetNode != "a" {
				t.Fatalf("routes = %v, %v; want one, to Node a", listed, err)
			}
		}
	})
}

func TestStockRoutesShowAStoppedVMWithoutANodeAsABlackhole(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.SetState("n1", providers.StateStopped)
		listed, err := stockRoutes(t, informers.NewSharedInformerFactory(t.Client(), 0)).ListRoutes(t.Context(), "")
		if err != nil || len(listed) != 1 || !listed[0].Blackhole {
			t.Fatalf("routes = %v, %v; want one blackhole", listed, err)
		}
	})
}
