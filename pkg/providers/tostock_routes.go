package providers

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// stockRoutes lets the stock route controller run over a backend. That
// controller knows nothing of tables, so it sees the first, and its creates go to all.
type stockRoutes struct {
	cloud Cloud
	nodes corelisters.NodeLister

	mu     sync.Mutex
	listed RouteList
}

var errNoInformers = errors.New("the stock routes need the Nodes: call SetInformers first")

func (s *stockRoutes) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	if s.nodes == nil {
		return nil, errNoInformers
	}
	list, err := s.cloud.ListRoutes(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := s.nodes.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	names := map[VMID]types.NodeName{}
	for _, node := range nodes {
		if id, err := s.cloud.Identify(node.Name, node.Spec.ProviderID); err == nil {
			names[id] = types.NodeName(node.Name)
		}
	}
	s.mu.Lock()
	s.listed = list
	s.mu.Unlock()

	var routes []*cloudprovider.Route
	for _, route := range list.Routes {
		name, isNode := names[route.Target]
		if route.Table != list.Tables[0] || route.Owner == OwnerOther || route.Owner == OwnerOfTarget && !isNode {
			continue
		}
		routes = append(routes, &cloudprovider.Route{
			Name: route.Name, TargetNode: name, DestinationCIDR: route.Destination.String(), Blackhole: !isNode && !route.Working,
		})
	}
	return routes, nil
}

func (s *stockRoutes) lastListed() RouteList {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed
}

func (s *stockRoutes) CreateRoute(ctx context.Context, _, nameHint string, route *cloudprovider.Route) error {
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil {
		return err
	}
	tables := s.lastListed().Tables
	if len(tables) == 0 {
		return errors.New("the route tables are not known yet: call ListRoutes first")
	}
	node, err := s.nodes.Get(string(route.TargetNode))
	if err != nil {
		return err
	}
	vm, err := vmOfNode(ctx, s.cloud, node, s.cloud.GetVMs)
	if err != nil {
		return err
	}
	if !vm.Forwarding && s.cloud.Traits().EnablesForwarding {
		if err := s.cloud.EnableForwarding(ctx, vm); err != nil {
			return err
		}
	}
	spec := RouteSpec{Destination: destination, Target: vm, NodeUID: nameHint, Secondary: route.DestinationCIDR != node.Spec.PodCIDR}
	for _, spec.Table = range tables {
		if err := s.cloud.CreateRoute(ctx, spec); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *stockRoutes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	for _, listed := range s.lastListed().Routes {
		if listed.Owner != OwnerOther && listed.Name == route.Name && listed.Destination.String() == route.DestinationCIDR {
			if err := s.cloud.DeleteRoute(ctx, listed); err != nil {
				return err
			}
		}
	}
	return nil
}
