package providers

import (
	"context"
	"errors"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// knownFor is how long the provider ID of a Node that nobody asks about is kept.
const knownFor = time.Hour

// knownNode keeps a provider ID, to ask about the VM after its Node is gone.
type knownNode struct {
	providerID string
	asked      time.Time
}

func (s *stockBackend) ListVMs(ctx context.Context, ids []VMID) map[VMID]Answer {
	answers := make(map[VMID]Answer, len(ids))
	for _, id := range ids {
		answers[id] = s.answer(ctx, id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.known, func(_ VMID, known knownNode) bool { return time.Since(known.asked) > knownFor })
	return answers
}

func (s *stockBackend) GetVMs(ctx context.Context, ids []VMID) map[VMID]Answer {
	return s.ListVMs(ctx, ids)
}

func (s *stockBackend) FindVMs(ctx context.Context, nodeNames []string) map[string]Answer {
	answers := make(map[string]Answer, len(nodeNames))
	for _, name := range nodeNames {
		answers[name] = s.answer(ctx, VMID(name))
	}
	return answers
}

// answer calls the cloud only for a VM without a Node. Its route may be an
// orphan, and the brake needs to know whether it still serves anything.
func (s *stockBackend) answer(ctx context.Context, id VMID) Answer {
	node, err := s.nodes.Get(string(id))
	s.mu.Lock()
	known := knownNode{providerID: s.known[id].providerID, asked: time.Now()}
	if err == nil {
		known.providerID = node.Spec.ProviderID
	}
	s.known[id] = known
	s.mu.Unlock()

	vm := VM{ID: id, ProviderID: known.providerID, State: StateRunning, Forwarding: true, Hops: []Hop{Hop(id)}}
	if err == nil {
		return Answer{VM: vm}
	}
	exists, err := s.exists(ctx, string(id), known.providerID)
	if err != nil {
		return Answer{Err: err}
	}
	if !exists {
		vm.State = StateTerminated
	}
	return Answer{VM: vm}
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
		return false, Classify(ErrNotFound, err)
	}
	return exists, err
}
