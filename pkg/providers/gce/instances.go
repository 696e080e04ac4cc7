package gce

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// instanceFields is all that toVM reads. A whole instance, with its disks and
// start-up scripts, is many times larger.
const instanceFields = "name,zone,status,machineType,canIpForward,creationTimestamp,lastStartTimestamp," +
	"networkInterfaces(network,networkIP,ipv6Address,internalIpv6PrefixLength,accessConfigs/natIP," +
	"ipv6AccessConfigs(externalIpv6,externalIpv6PrefixLength),aliasIpRanges(ipCidrRange,subnetworkRangeName))"

const (
	// nicIPv6Bits is the length of the IPv6 range that a network interface gets.
	nicIPv6Bits = 96
	// podIPv6Bits is the length of the pod CIDR that cloud-provider-gcp takes from the start of that range.
	podIPv6Bits = 112
)

// toVM translates an instance. The first of the VM's hops, if any, is the instance itself.
func (c *cloud) toVM(ref instanceRef, instance *computepb.Instance) providers.VM {
	id := ref.id()
	vm := providers.VM{
		ID:           id,
		ProviderID:   scheme + string(id),
		State:        stateOf(instance.GetStatus()),
		PoweredOff:   instance.GetStatus() == "TERMINATED" || instance.GetStatus() == "STOPPED",
		Started:      latest(instance.GetCreationTimestamp(), instance.GetLastStartTimestamp()),
		Forwarding:   instance.GetCanIpForward(),
		Addresses:    addressesOf(instance, c.stackType == stackIPv6),
		Zone:         ref.zone,
		Region:       regionOf(ref.zone),
		InstanceType: lastSegment(instance.GetMachineType()),
	}
	for _, nic := range instance.GetNetworkInterfaces() {
		if !c.network.isAt(nic.GetNetwork()) {
			continue
		}
		vm.Hops = append(make([]providers.Hop, 0, 2), providers.Hop(id))
		if address, err := netip.ParseAddr(nic.GetNetworkIP()); err == nil {
			vm.Hops = append(vm.Hops, providers.Hop(address.String()))
		}
		for _, alias := range nic.GetAliasIpRanges() {
			if owned, ok := parseRange(alias.GetIpCidrRange()); ok {
				vm.NativeRanges = append(vm.NativeRanges, owned)
			}
		}
		ipv6, bits := ipv6Of(nic)
		if address, err := netip.ParseAddr(ipv6); err == nil {
			vm.Hops = append(vm.Hops, providers.Hop(address.String()))
			vm.NativeRanges = append(vm.NativeRanges, netip.PrefixFrom(address, bits).Masked())
		}
		vm.PodCIDRs = c.podCIDRs(nic)
		c.zones.noteRegion(vm.Region)
		return vm
	}
	vm.Unroutable = fmt.Sprintf("it has no interface in network %s", c.network.table())
	return vm
}

// podCIDRs chooses one alias range and one IPv6 range, in the order of stack-type.
func (c *cloud) podCIDRs(nic *computepb.NetworkInterface) (cidrs []netip.Prefix) {
	aliases := backend.Prefer(nic.GetAliasIpRanges(),
		func(alias *computepb.AliasIpRange) bool {
			return c.podRangeName != "" && alias.GetSubnetworkRangeName() == c.podRangeName
		},
		func(alias *computepb.AliasIpRange) bool {
			cidr, ok := parseRange(alias.GetIpCidrRange())
			return ok && backend.Covers(c.allocatorCIDRs, cidr)
		})
	if len(aliases) > 0 {
		if cidr, ok := parseRange(aliases[0].GetIpCidrRange()); ok && cidr.Addr().Is4() {
			cidrs = append(cidrs, cidr)
		}
	}
	if ipv6, bits := ipv6Of(nic); ipv6 != "" && bits <= podIPv6Bits {
		if address, err := netip.ParseAddr(ipv6); err == nil {
			cidrs = append(cidrs, netip.PrefixFrom(netip.PrefixFrom(address, bits).Masked().Addr(), podIPv6Bits))
		}
	}
	if strings.HasPrefix(c.stackType, stackIPv6) {
		slices.Reverse(cidrs)
	}
	return cidrs
}

// stateOf never says terminated: GCE's TERMINATED is a stopped VM, and one that
// is being deleted looks the same as one that is being stopped.
func stateOf(status string) providers.State {
	switch status {
	case "RUNNING":
		return providers.StateRunning
	case "PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING":
		return providers.StateStopping
	case "TERMINATED", "STOPPED", "SUSPENDED", "REPAIRING":
		return providers.StateStopped
	}
	// A status that we do not know neither confirms a node nor marks it shut down.
	return providers.StateStarting
}

func latest(timestamps ...string) (last time.Time) {
	for _, timestamp := range timestamps {
		if t, err := time.Parse(time.RFC3339, timestamp); err == nil && t.After(last) {
			last = t.UTC()
		}
	}
	return last
}

// ipv6Of returns the interface's IPv6 address as the cloud spells it, and the length of its range.
func ipv6Of(nic *computepb.NetworkInterface) (address string, bits int) {
	address, length := nic.GetIpv6Address(), nic.GetInternalIpv6PrefixLength()
	if external := nic.GetIpv6AccessConfigs(); address == "" && len(external) > 0 {
		address, length = external[0].GetExternalIpv6(), external[0].GetExternalIpv6PrefixLength()
	}
	return address, int(cmp.Or(length, nicIPv6Bits))
}

// addressesOf lists a VM's addresses in cloud-provider-gcp's order, less its empty entries.
func addressesOf(instance *computepb.Instance, ipv6First bool) []v1.NodeAddress {
	var ipv4, ipv6 []v1.NodeAddress
	for _, nic := range instance.GetNetworkInterfaces() {
		if address := nic.GetNetworkIP(); address != "" {
			ipv4 = append(ipv4, v1.NodeAddress{Type: v1.NodeInternalIP, Address: address})
		}
		for _, access := range nic.GetAccessConfigs() {
			if address := access.GetNatIP(); address != "" {
				ipv4 = append(ipv4, v1.NodeAddress{Type: v1.NodeExternalIP, Address: address})
			}
		}
		if address, _ := ipv6Of(nic); address != "" {
			ipv6 = append(ipv6, v1.NodeAddress{Type: v1.NodeInternalIP, Address: address})
		}
	}
	if ipv6First {
		return slices.Concat(ipv6, ipv4)
	}
	return append(ipv4, ipv6...)
}

// parseRange reads a range, which GCE may spell as a lone address.
func parseRange(s string) (netip.Prefix, bool) {
	if prefix, err := netip.ParsePrefix(s); err == nil {
		return prefix.Masked(), true
	}
	address, err := netip.ParseAddr(s)
	return netip.PrefixFrom(address, address.BitLen()), err == nil
}
