package dropin

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/utils/lru"

	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// stockTable stands for whatever tables lie behind the stock interface.
	stockTable providers.TableID = "the cloud's routes"
	// stockTimeout is the deadline of one call. Some providers poll an operation inside it.
	stockTimeout = 2 * time.Minute
	// stockConcurrency is as many writes as the stock controller runs at once.
	stockConcurrency = 200
)

// newBackend makes a backend of a stock cloud provider, and reports whether
// that provider has routes. The stock interface knows a VM only by its Node's
// name and says nothing of forwarding, so every Node's VM is taken to run and forward.
func newBackend(cloud cloudprovider.Interface, clusterName string, nodes corelisters.NodeLister) (providers.Cloud, bool) {
	routes, ok := cloud.Routes()
	if !ok {
		return nil, false
	}
	return &stockBackend{
		cloud: cloud, routes: routes, clusterName: clusterName, nodes: nodes,
		writes: semaphore.NewWeighted(stockConcurrency), providerIDs: lru.New(rememberedNodes),
		listed: &atomic.Pointer[map[providers.Route]*cloudprovider.Route]{},
	}, true
}

type stockBackend struct {
	cloud       cloudprovider.Interface
	routes      cloudprovider.Routes
	clusterName string
	nodes       corelisters.NodeLister
	writes      *semaphore.Weighted
	guard       providers.Guard
	// listed has the provider's own value for each route, which it expects back in a delete.
	listed *atomic.Pointer[map[providers.Route]*cloudprovider.Route]
	// providerIDs are kept by VM, to ask about a VM after its Node is gone.
	providerIDs *lru.Cache
}

func (s *stockBackend) WithGuard(guard providers.Guard) providers.Cloud {
	guarded := *s
	guarded.guard = guard
	return &guarded
}

func (*stockBackend) Traits() providers.Traits { return providers.Traits{ListsOnlyOwnRoutes: true} }

func (*stockBackend) Identify(nodeName, _ string) (providers.VMID, error) {
	return providers.VMID(nodeName), nil
}

func (s *stockBackend) ListRoutes(ctx context.Context) (providers.RouteList, error) {
	ctx, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	routes, err := s.routes.ListRoutes(ctx, s.clusterName)
	if err != nil {
		return providers.RouteList{}, err
	}
	list, listed := providers.RouteList{Tables: []providers.TableID{stockTable}}, map[providers.Route]*cloudprovider.Route{}
	for _, stock := range routes {
		if destination, err := netip.ParsePrefix(stock.DestinationCIDR); err == nil {
			route := s.routeOf(stock, destination.Masked())
			list.Routes, listed[route] = append(list.Routes, route), stock
		}
	}
	s.listed.Store(&listed)
	return list, nil
}

func (s *stockBackend) routeOf(stock *cloudprovider.Route, destination netip.Prefix) providers.Route {
	route := providers.Route{
		Table: stockTable, Name: stock.Name, Destination: destination,
		Hop: providers.Hop(stock.TargetNode), Target: providers.VMID(stock.TargetNode), Working: !stock.Blackhole,
	}
	if stock.Blackhole || stock.TargetNode != "" {
		route.Owner = providers.OwnerCluster
	}
	if node, err := s.nodes.Get(string(stock.TargetNode)); err == nil && stock.EnableNodeAddresses &&
		!sets.New(stock.TargetNodeAddresses...).Equal(sets.New(node.Status.Addresses...)) {
		route.Hop += " at its former addresses"
	}
	return route
}

func (s *stockBackend) CreateRoute(ctx context.Context, spec providers.RouteSpec) error {
	node, err := s.nodes.Get(string(spec.Target.ID))
	if err != nil {
		return providers.Classify(providers.ErrNotFound, err)
	}
	return s.write(ctx, func(ctx context.Context) error {
		return s.routes.CreateRoute(ctx, s.clusterName, spec.NodeUID, &cloudprovider.Route{
			TargetNode: types.NodeName(node.Name), TargetNodeAddresses: node.Status.Addresses, DestinationCIDR: spec.Destination.String(),
		})
	})
}

func (s *stockBackend) DeleteRoute(ctx context.Context, route providers.Route) error {
	stock, ok := (*s.listed.Load())[route]
	if !ok {
		// A later list no longer shows it.
		return nil
	}
	return s.write(ctx, func(ctx context.Context) error { return s.routes.DeleteRoute(ctx, s.clusterName, stock) })
}

func (s *stockBackend) write(ctx context.Context, call func(context.Context) error) error {
	if err := pace.Acquire(ctx, s.guard.Stop, s.writes); err != nil {
		return err
	}
	defer s.writes.Release(1)
	if s.guard.Check != nil {
		if err := s.guard.Check(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	return call(ctx)
}

func (*stockBackend) ReplaceRoute(context.Context, providers.Route, providers.RouteSpec) error {
	return providers.Classify(providers.ErrUnsupported, errors.New("the stock interface cannot replace a route"))
}

func (*stockBackend) EnableForwarding(context.Context, providers.VM) error {
	return providers.Classify(providers.ErrUnsupported, errors.New("the stock interface cannot turn forwarding on"))
}
