package karpenter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kwokv1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const instanceType = "m5.2xlarge"

// capacity is what a simulated kubelet reports.
var capacity = corev1.ResourceList{
	corev1.ResourceCPU:    resource.MustParse("8"),
	corev1.ResourceMemory: resource.MustParse("32Gi"),
	corev1.ResourcePods:   resource.MustParse("110"),
}

// provider launches VMs of one type in the mock cloud, and starts a simulated kubelet on each.
type provider struct {
	rig *rig.Rig
	// initialized stands for another manager, such as that of EKS, which initialises each Node.
	initialized bool
	// boot runs a function once a VM has had time to boot, whether or not Karpenter still runs.
	boot func(func(context.Context) error)

	mu       sync.Mutex
	claims   map[string]*karpv1.NodeClaim // of the VMs that run, by provider ID
	launches int
}

var _ cloudprovider.CloudProvider = (*provider)(nil)

func (p *provider) Create(_ context.Context, claim *karpv1.NodeClaim) (*karpv1.NodeClaim, error) {
	vm := p.rig.AddVM(mockcloud.VM{Name: claim.Name, Type: instanceType, Zone: p.zone()})
	claim = claim.DeepCopy()
	maps.Copy(claim.Labels, p.labels())
	claim.Status = karpv1.NodeClaimStatus{ProviderID: vm.ProviderID, Capacity: capacity, Allocatable: capacity}

	// Karpenter asks its providers to have the kubelet register with these taints.
	spec := cluster.NodeSpec{
		Taints:  slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints, []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}),
		RunPods: true, NoImages: true,
	}
	if p.initialized {
		spec.Initialized, spec.ProviderID = true, vm.ProviderID
	}
	p.boot(func(ctx context.Context) error {
		_, err := p.rig.JoinVM(ctx, vm, spec)
		return err
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	p.claims[vm.ProviderID] = claim
	p.launches++
	return claim.DeepCopy(), nil
}

func (p *provider) Delete(ctx context.Context, claim *karpv1.NodeClaim) error {
	if _, err := p.Get(ctx, claim.Status.ProviderID); err != nil {
		return err
	}
	p.rig.Cloud.SetState(claim.Name, mockcloud.Terminated)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.claims, claim.Status.ProviderID)
	return nil
}

func (p *provider) Get(_ context.Context, providerID string) (*karpv1.NodeClaim, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if claim, found := p.claims[providerID]; found {
		return claim.DeepCopy(), nil
	}
	return nil, cloudprovider.NewNodeClaimNotFoundError(fmt.Errorf("no VM has the provider ID %q", providerID))
}

func (p *provider) List(context.Context) (claims []*karpv1.NodeClaim, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, claim := range p.claims {
		claims = append(claims, claim.DeepCopy())
	}
	return claims, nil
}

func (p *provider) GetInstanceTypes(context.Context, *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	requirements := scheduling.NewLabelRequirements(p.labels())
	return []*cloudprovider.InstanceType{{
		Name: instanceType, Requirements: requirements, Capacity: capacity, Overhead: &cloudprovider.InstanceTypeOverhead{},
		Offerings: cloudprovider.Offerings{{Requirements: requirements, Price: 1, Available: true}},
	}}, nil
}

func (*provider) IsDrifted(context.Context, *karpv1.NodeClaim) (cloudprovider.DriftReason, error) {
	return "", nil
}

func (*provider) RepairPolicies() []cloudprovider.RepairPolicy { return nil }

func (*provider) Name() string { return "mockcloud" }

// GetSupportedNodeClasses borrows a kind, since a NodePool must name one. Nothing is read from it.
func (*provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&kwokv1.KWOKNodeClass{}}
}

func (p *provider) zone() string { return p.rig.Cloud.Layout().Zones[0] }

func (p *provider) labels() map[string]string {
	return map[string]string{
		corev1.LabelInstanceTypeStable: instanceType,
		corev1.LabelTopologyZone:       p.zone(),
		corev1.LabelOSStable:           "linux",
		corev1.LabelArchStable:         "amd64",
		karpv1.CapacityTypeLabelKey:    karpv1.CapacityTypeOnDemand,
	}
}

// counts returns how many VMs Karpenter has launched, and how many of them it has terminated.
func (p *provider) counts() (launched, terminated int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.launches, p.launches - len(p.claims)
}
