package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/pkg/providers"
)

// burstSize is the most nodes that can join together and still each show that they wait.
const burstSize = 8

// InitializationDelay returns how much longer a Node's initialisation should wait for its
// routes. In a burst the uninitialized taint holds the gate meanwhile, so
// a join takes two writes and not four, and there is no condition to mirror.
func (in *Input) InitializationDelay(d *Decision) time.Duration {
	// An allocator that copies the VM's range finds the VM by the provider ID, so it waits for us.
	awaitsAllocator := d.Problem.Cause == CauseNoPodRange && len(d.VM.VM.PodCIDRs) == 0
	if in.Joining > burstSize && d.Evidence != Confirmed && (d.Problem == Pending || awaitsAllocator) {
		return d.History.QuietUntil.Sub(in.Now)
	}
	return 0
}

// Initialized returns the Node's labels and spec as initialisation leaves them, and its addresses if those change.
func Initialized(node *v1.Node, read VMRead) (*v1.Node, []v1.NodeAddress, error) {
	if read.Err != nil {
		return nil, nil, fmt.Errorf("look up its VM: %w", read.Err)
	}
	next := node.DeepCopy()
	if next.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, read.VM.ProviderID); next.Spec.ProviderID == "" {
		// The taint is the only reason to come back to this Node.
		return nil, nil, errors.New("the cloud gives its VM no provider ID; start the kubelet with --provider-id")
	}
	next.Spec.Taints = slices.DeleteFunc(next.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintExternalCloudProvider })
	SetVMLabels(next, read.VM)
	AddCloudLabels(next, read.VM, false)
	addresses, err := ChangedAddresses(node, read.VM)
	return next, addresses, err
}

// CloudPodCIDRs returns the pod CIDRs that a Node without any takes from its VM.
// spec.podCIDRs can never be corrected, so it returns none, and says why, unless
// the VM has a range for every IP family of the cluster.
func CloudPodCIDRs(vm providers.VM, clusterCIDRs []netip.Prefix, traits providers.Traits) ([]netip.Prefix, error) {
	ipv4, ipv6 := traits.PodIPv4, traits.PodIPv6
	if len(clusterCIDRs) > 0 {
		ipv4, ipv6 = slices.ContainsFunc(clusterCIDRs, isIPv4), slices.ContainsFunc(clusterCIDRs, isIPv6)
	}
	cidrs := slices.DeleteFunc(slices.Clone(vm.PodCIDRs), func(cidr netip.Prefix) bool {
		return isIPv4(cidr) && !ipv4 || isIPv6(cidr) && !ipv6
	})
	at := slices.IndexFunc(cidrs, isIPv4)
	switch {
	case ipv4 && at < 0:
		return nil, fmt.Errorf("VM %s has no IPv4 range for pods", vm.ID)
	case ipv4 && len(clusterCIDRs) > 0 && !covers(clusterCIDRs, cidrs[at]):
		return nil, fmt.Errorf("VM %s has the range %s, which is outside --cluster-cidr", vm.ID, cidrs[at])
	case ipv6 && !slices.ContainsFunc(cidrs, isIPv6):
		return nil, fmt.Errorf("VM %s has no IPv6 range for pods", vm.ID)
	case len(cidrs) == 0:
		return nil, fmt.Errorf("VM %s has no range for pods", vm.ID)
	}
	return cidrs, nil
}
