package stock

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routegate/routegate/pkg/providers"
)

// stockRoutes lets the stock route controller run over a backend. That
// controller knows nothing of tables, so it sees the first, and its creates go to all.
type stockRoutes struct {
	cloud providers.Cloud
	nodes corelisters.NodeLister

	mu sync.Mutex
	// listed leaves out others' routes. A blackhole to a VM stays in, as it does with the vendors.
	listed providers.RouteList
	// foundByName holds the VMs of routed Nodes that have no provider ID yet.
	foundByName map[string]providers.VMID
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
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.nodeNames(nodes)
	list.Routes = slices.DeleteFunc(list.Routes, func(route providers.Route) bool {
		return route.Owner == providers.OwnerOther || route.Owner == providers.OwnerOfTarget && route.Working && names[route.Target] == ""
	})
	s.listed = list

	var routes []*cloudprovider.Route
	for _, route := range list.Routes {
		if route.Table != list.Tables[0] {
			continue
		}
		name, isNode := names[route.Target]
		routes = append(routes, &cloudprovider.Route{
			Name: route.Name, TargetNode: name, DestinationCIDR: route.Destination.String(), Blackhole: !isNode && !route.Working,
		})
	}
	return routes, nil
}

// nodeNames names each VM's Node. The stock controller deletes a route whose
// target has no name, and it routes Nodes before they are initialised.
func (s *stockRoutes) nodeNames(nodes []*v1.Node) map[providers.VMID]types.NodeName {
	names, stillByName := map[providers.VMID]types.NodeName{}, map[string]providers.VMID{}
	for _, node := range nodes {
		if id, err := s.cloud.Identify(node.Name, node.Spec.ProviderID); err == nil {
			names[id] = types.NodeName(node.Name)
		} else if id, ok := s.foundByName[node.Name]; ok {
			names[id], stillByName[node.Name] = types.NodeName(node.Name), id
		}
	}
	s.foundByName = stillByName
	return names
}

func (s *stockRoutes) lastListed() providers.RouteList {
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
	s.mu.Lock()
	s.foundByName[node.Name] = vm.ID
	s.mu.Unlock()
	if !vm.Forwarding && s.cloud.Traits().EnablesForwarding {
		if err := s.cloud.EnableForwarding(ctx, vm); err != nil {
			return err
		}
	}
	spec := providers.RouteSpec{Destination: destination, Target: vm, NodeUID: nameHint, Secondary: route.DestinationCIDR != node.Spec.PodCIDR}
	for _, spec.Table = range tables {
		// A conflict passes, since the route may be this very one in a table that the controller does not see.
		if err := s.cloud.CreateRoute(ctx, spec); err != nil && !errors.Is(err, providers.ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *stockRoutes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	for _, listed := range s.lastListed().Routes {
		if listed.Name == route.Name && listed.Destination.String() == route.DestinationCIDR {
			if err := s.cloud.DeleteRoute(ctx, listed); err != nil {
				return err
			}
		}
	}
	return nil
}
