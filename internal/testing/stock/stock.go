// Package stock lets tests run Kubernetes' own cloud controllers over one of
// routegate's backends, to compare them with routegate's.
package stock

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
)

// New serves the stock cloud provider interface over any backend:
// instances and routes, and no load balancers.
func New(cloud providers.Cloud) cloudprovider.Interface {
	return &stockCloud{cloud: cloud, routes: stockRoutes{cloud: cloud}}
}

type stockCloud struct {
	cloud  providers.Cloud
	routes stockRoutes
}

func (*stockCloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (*stockCloud) LoadBalancer() (cloudprovider.LoadBalancer, bool)                  { return nil, false }
func (*stockCloud) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (*stockCloud) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (*stockCloud) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (*stockCloud) ProviderName() string                                              { return "routegate" }
func (*stockCloud) HasClusterID() bool                                                { return true }
func (s *stockCloud) InstancesV2() (cloudprovider.InstancesV2, bool)                  { return s, true }
func (s *stockCloud) Routes() (cloudprovider.Routes, bool)                            { return &s.routes, true }

// SetInformers gives the routes the Nodes, by whose names the stock interface knows them.
func (s *stockCloud) SetInformers(factory informers.SharedInformerFactory) {
	s.routes.nodes = factory.Core().V1().Nodes().Lister()
}

type lookup func(context.Context, []providers.VMID) map[providers.VMID]providers.Answer

func vmOfNode(ctx context.Context, cloud providers.Cloud, node *v1.Node, byID lookup) (providers.VM, error) {
	id, err := cloud.Identify(node.Name, node.Spec.ProviderID)
	var answer providers.Answer
	switch {
	case err == nil:
		answer = byID(ctx, []providers.VMID{id})[id]
	case errors.Is(err, providers.ErrNotFound):
		answer = cloud.FindVMs(ctx, []string{node.Name})[node.Name]
	default:
		answer.Err = err
	}
	return answer.VM, sanitize.Error(answer.Err)
}

func (s *stockCloud) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	vm, err := vmOfNode(ctx, s.cloud, node, s.cloud.GetVMs)
	if errors.Is(err, providers.ErrNotFound) {
		return false, nil
	}
	return vm.State != providers.StateTerminated, err
}

func (s *stockCloud) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	vm, err := vmOfNode(ctx, s.cloud, node, s.cloud.GetVMs)
	return vm.State == providers.StateStopped, err
}

func (s *stockCloud) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	uninitialized := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return t.Key == cloudproviderapi.TaintExternalCloudProvider
	})
	if !uninitialized {
		return s.refresh(ctx, node)
	}
	vm, err := vmOfNode(ctx, s.cloud, node, s.cloud.GetVMs)
	if errors.Is(err, providers.ErrForeign) {
		return nil, nil // The stock controller's way to say "not my Node".
	}
	if err != nil {
		return nil, err
	}
	return metadataOf(vm), nil
}

// refresh serves the periodic update of addresses, where nil metadata would
// panic and empty metadata changes nothing.
func (s *stockCloud) refresh(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if node.Spec.ProviderID == "" {
		return &cloudprovider.InstanceMetadata{}, nil
	}
	vm, err := vmOfNode(ctx, s.cloud, node, s.cloud.ListVMs)
	if errors.Is(err, providers.ErrForeign) || errors.Is(err, providers.ErrNotFound) {
		return &cloudprovider.InstanceMetadata{}, nil
	}
	if err != nil {
		return nil, err
	}
	return metadataOf(vm), nil
}

func metadataOf(vm providers.VM) *cloudprovider.InstanceMetadata {
	return &cloudprovider.InstanceMetadata{
		ProviderID: vm.ProviderID, InstanceType: vm.InstanceType, Zone: vm.Zone, Region: vm.Region,
		NodeAddresses: slices.Clone(vm.Addresses), AdditionalLabels: maps.Clone(vm.Labels),
	}
}
