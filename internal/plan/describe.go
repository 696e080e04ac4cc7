package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/cloud-provider/node/helpers"

	"github.com/routegate/routegate/pkg/providers"
)

// A Node's labels and addresses describe its VM. They are set when the Node is initialised,
// and again when the VM has booted again, since it may then have another type, host or address.

// stableLabels maps each deprecated label to the one that replaces it.
var stableLabels = map[string]string{
	v1.LabelFailureDomainBetaZone:   v1.LabelTopologyZone,
	v1.LabelFailureDomainBetaRegion: v1.LabelTopologyRegion,
	v1.LabelInstanceType:            v1.LabelInstanceTypeStable,
}

// reservedLabel matches the keys that a cloud may not set.
var reservedLabel = regexp.MustCompile(`(^|\.)(kubernetes|k8s)\.io/`)

// SetVMLabels sets the Node's zone, region and instance type, over any values that it has.
func SetVMLabels(node *v1.Node, vm providers.VM) {
	for beta, value := range map[string]string{
		v1.LabelFailureDomainBetaZone: vm.Zone, v1.LabelFailureDomainBetaRegion: vm.Region, v1.LabelInstanceType: vm.InstanceType,
	} {
		if value != "" {
			metav1.SetMetaDataLabel(&node.ObjectMeta, beta, value)
			metav1.SetMetaDataLabel(&node.ObjectMeta, stableLabels[beta], value)
		}
	}
}

// MissingStableLabels returns the stable labels that differ from their deprecated twins, with the twins' values.
func MissingStableLabels(node *v1.Node) map[string]string {
	missing := map[string]string{}
	for beta, stable := range stableLabels {
		want, wanted := node.Labels[beta]
		if have, ok := node.Labels[stable]; wanted && (!ok || have != want) {
			missing[stable] = want
		}
	}
	return missing
}

// AddCloudLabels gives the Node the further labels that the cloud has for its VM. Without overwrite, those that it has keep their values.
func AddCloudLabels(node *v1.Node, vm providers.VM, overwrite bool) {
	for key, value := range vm.Labels {
		if _, taken := node.Labels[key]; (overwrite || !taken) && !reservedLabel.MatchString(key) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}
}

// ChangedAddresses returns the addresses that the Node should have, or none if
// it has them. They are the VM's, with the kubelet's --node-ip first, and the
// kubelet's host name unless the cloud gives one.
func ChangedAddresses(node *v1.Node, vm providers.VM) ([]v1.NodeAddress, error) {
	addresses := slices.Clone(vm.Addresses)
	if nodeIP, ok := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]; ok {
		var err error
		if addresses, err = helpers.GetNodeAddressesFromNodeIP(nodeIP, addresses); err != nil {
			return nil, fmt.Errorf("the kubelet's --node-ip %s is not one of VM %s's addresses, %v: %w", nodeIP, vm.ID, vm.Addresses, err)
		}
	}
	isHostName := func(address v1.NodeAddress) bool { return address.Type == v1.NodeHostName }
	if at := slices.IndexFunc(node.Status.Addresses, isHostName); at >= 0 && len(addresses) > 0 && !slices.ContainsFunc(addresses, isHostName) {
		addresses = append(addresses, node.Status.Addresses[at])
	}
	if slices.Equal(byType(addresses), byType(node.Status.Addresses)) {
		return nil, nil
	}
	return addresses, nil
}

// byType sorts addresses for comparison. Only the order within one type has a meaning.
func byType(addresses []v1.NodeAddress) []v1.NodeAddress {
	return slices.SortedStableFunc(slices.Values(addresses), func(a, b v1.NodeAddress) int { return cmp.Compare(a.Type, b.Type) })
}

// addressProblem is for a VM that has booted again without the Node's InternalIP, which may be another
// VM's by now. If routegate can correct the address, it does so in the write that opens the gate.
func (a *assessor) addressProblem() Problem {
	vm := &a.vm.VM
	isNodes := func(address v1.NodeAddress) bool { return address.Address == a.node.InternalIP }
	switch {
	case a.node.InternalIP == "" || len(vm.Addresses) == 0 || slices.ContainsFunc(vm.Addresses, isNodes) || !a.node.HasBootedAgain(*vm):
		return Problem{}
	case a.Policy.UpdatesNodes && a.nodeIPFits():
		return Problem{}
	}
	return Problem{CauseAddressOutdated, fmt.Sprintf("VM %s has booted again, and no longer has the Node's InternalIP, %s.", vm.ID, a.node.InternalIP)}
}

// nodeIPFits is false if the kubelet's --node-ip is no address of the VM.
func (a *assessor) nodeIPFits() bool {
	if a.node.NodeIP == "" || len(a.vm.VM.Addresses) == 0 {
		return true
	}
	_, err := helpers.GetNodeAddressesFromNodeIP(a.node.NodeIP, a.vm.VM.Addresses)
	return err == nil
}
