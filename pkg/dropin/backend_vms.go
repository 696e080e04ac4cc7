package dropin

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routegate/routegate/pkg/providers"
)

// rememberedNodes is several times the largest cluster that Kubernetes supports.
const rememberedNodes = 20_000

func (s *stockBackend) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	answers := make(map[providers.VMID]providers.Answer, len(ids))
	for _, id := range ids {
		answers[id] = s.answer(ctx, id)
	}
	return answers
}

func (s *stockBackend) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return s.ListVMs(ctx, ids)
}

func (s *stockBackend) FindVMs(ctx context.Context, nodeNames []string) map[string]providers.Answer {
	answers := make(map[string]providers.Answer, len(nodeNames))
	for _, name := range nodeNames {
		answers[name] = s.answer(ctx, providers.VMID(name))
	}
	return answers
}

// answer calls the cloud only for a VM without a Node. Its route may be an
// orphan, and the brake needs to know whether it still serves anything.
func (s *stockBackend) answer(ctx context.Context, id providers.VMID) providers.Answer {
	vm := providers.VM{ID: id, State: providers.StateRunning, Forwarding: true, Hops: []providers.Hop{providers.Hop(id)}}
	if node, err := s.nodes.Get(string(id)); err == nil {
		vm.ProviderID = node.Spec.ProviderID
		s.providerIDs.Add(id, vm.ProviderID)
		return providers.Answer{VM: vm}
	}
	remembered, _ := s.providerIDs.Get(id)
	vm.ProviderID, _ = remembered.(string)
	exists, err := s.exists(ctx, string(id), vm.ProviderID)
	if err != nil {
		return providers.Answer{Err: err}
	}
	if !exists {
		vm.State = providers.StateTerminated
	}
	return providers.Answer{VM: vm}
}

func (s *stockBackend) exists(ctx context.Context, name, providerID string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	exists, err := true, cloudprovider.NotImplemented
	if instances, ok := s.cloud.InstancesV2(); ok {
		exists, err = instances.InstanceExists(ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.NodeSpec{ProviderID: providerID}})
	} else if instances, ok := s.cloud.Instances(); ok {
		_, err = instances.InstanceID(ctx, types.NodeName(name))
	}
	switch {
	case errors.Is(err, cloudprovider.InstanceNotFound):
		return false, nil
	case errors.Is(err, cloudprovider.NotImplemented), err != nil && providerID == "":
		// The provider cannot look this VM up, so its route's own state decides.
		return false, providers.Classify(providers.ErrNotFound, err)
	}
	return exists, err
}
