package aws

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

var states = map[types.InstanceStateName]providers.State{
	types.InstanceStateNamePending:      providers.StateStarting,
	types.InstanceStateNameRunning:      providers.StateRunning,
	types.InstanceStateNameStopping:     providers.StateStopping,
	types.InstanceStateNameStopped:      providers.StateStopped,
	types.InstanceStateNameShuttingDown: providers.StateStopping,
	types.InstanceStateNameTerminated:   providers.StateTerminated,
}

// answer converts an instance, and keeps what helps to ask for it next time.
func (c *cloud) answer(instance types.Instance) providers.Answer {
	id := aws.ToString(instance.InstanceId)
	state, ok := states[orZero(instance.State).Name]
	if !ok {
		return providers.Answer{Err: backend.Errorf(providers.ErrTransient, "EC2 shows instance %s in the unknown state %.40q", id, orZero(instance.State).Name)}
	}
	placement := orZero(instance.Placement)
	zone := aws.ToString(placement.AvailabilityZone)
	interfaces := attachedInterfaces(instance)
	vm := providers.VM{
		ID:           providers.VMID(id),
		ProviderID:   fmt.Sprintf("aws:///%s/%s", zone, id),
		State:        state,
		PoweredOff:   state == providers.StateStopped && !mayBeHibernated(instance),
		Started:      aws.ToTime(instance.LaunchTime),
		NativeRanges: delegatedPrefixes(interfaces...),
		Subnet:       aws.ToString(instance.SubnetId),
		Tagged:       c.identity.owns(instance.Tags),
		Addresses:    addresses(instance, interfaces, c.config.families),
		Zone:         zone,
		Region:       c.identity.region,
		InstanceType: string(instance.InstanceType),
	}
	if zoneID := aws.ToString(placement.AvailabilityZoneId); zoneID != "" {
		vm.Labels = map[string]string{zoneIDLabel: zoneID}
	}
	if len(interfaces) > 0 && slices.Equal(position(interfaces[0]), []int32{0, 0}) {
		primary := interfaces[0]
		vm.Hops = []providers.Hop{providers.Hop(aws.ToString(primary.NetworkInterfaceId))}
		vm.Forwarding = primary.SourceDestCheck != nil && !*primary.SourceDestCheck
		vm.PodCIDRs = c.podCIDRs(primary)
	}
	if own, its := c.vpc(), aws.ToString(instance.VpcId); own != "" && its != "" && own != its {
		vm.Unroutable = fmt.Sprintf("instance %s is in %s, and the cluster's route tables are in %s", id, its, own)
	}
	c.hints.Add(vm.ID, hint{zone: cmp.Or(zone, c.Zone(vm.ID)), manyInterfaces: len(instance.NetworkInterfaces) > 1})
	return providers.Answer{VM: vm}
}

// mayBeHibernated is for a stopped instance, which is how EC2 shows a hibernated one too. A Spot
// interruption or the guest itself can hibernate an instance, under a reason that does not say so.
func mayBeHibernated(instance types.Instance) bool {
	reason := aws.ToString(orZero(instance.StateReason).Code)
	return reason == "Client.UserInitiatedHibernate" ||
		aws.ToBool(orZero(instance.HibernationOptions).Configured) && reason != "Client.UserInitiatedShutdown"
}

// attachedInterfaces puts the primary one first. EC2 lists them in no fixed order.
func attachedInterfaces(instance types.Instance) []types.InstanceNetworkInterface {
	interfaces := backend.Where(instance.NetworkInterfaces, func(eni types.InstanceNetworkInterface) bool {
		return eni.Attachment != nil && eni.Status == types.NetworkInterfaceStatusInUse
	})
	slices.SortFunc(interfaces, func(a, b types.InstanceNetworkInterface) int { return slices.Compare(position(a), position(b)) })
	return interfaces
}

// position is the device and the network card. Only the primary interface has 0 for both, since every card has a device 0.
func position(eni types.InstanceNetworkInterface) []int32 {
	return []int32{aws.ToInt32(eni.Attachment.DeviceIndex), aws.ToInt32(eni.Attachment.NetworkCardIndex)}
}

func delegatedPrefixes(interfaces ...types.InstanceNetworkInterface) []netip.Prefix {
	var prefixes []netip.Prefix
	add := func(text *string) {
		if prefix, err := netip.ParsePrefix(aws.ToString(text)); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	for _, eni := range interfaces {
		for _, prefix := range eni.Ipv4Prefixes {
			add(prefix.Ipv4Prefix)
		}
		for _, prefix := range eni.Ipv6Prefixes {
			add(prefix.Ipv6Prefix)
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return prefixes
}

// podCIDRs is the IPv6 prefix that is delegated to the interface. Among several,
// it is the lowest one inside --cluster-cidr.
func (c *cloud) podCIDRs(eni types.InstanceNetworkInterface) []netip.Prefix {
	eni.Ipv4Prefixes = nil
	prefixes := backend.Prefer(delegatedPrefixes(eni), func(prefix netip.Prefix) bool { return backend.Covers(c.allocatorCIDRs, prefix) })
	return prefixes[:min(1, len(prefixes))]
}

// addresses follows cloud-provider-aws, so that a swap rewrites no Node.
func addresses(instance types.Instance, interfaces []types.InstanceNetworkInterface, families []string) []v1.NodeAddress {
	var all []v1.NodeAddress
	add := func(kind v1.NodeAddressType, text *string) {
		address := v1.NodeAddress{Type: kind, Address: aws.ToString(text)}
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			address.Address = ip.String()
		}
		if address.Address != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	for _, family := range families {
		for _, eni := range interfaces {
			switch {
			case family == familyIPv4:
				add(v1.NodeInternalIP, eni.PrivateIpAddress)
				for _, private := range eni.PrivateIpAddresses {
					add(v1.NodeInternalIP, private.PrivateIpAddress)
				}
			case len(eni.Ipv6Addresses) > 0:
				add(v1.NodeInternalIP, eni.Ipv6Addresses[0].Ipv6Address)
			}
		}
		if family == familyIPv4 {
			add(v1.NodeExternalIP, instance.PublicIpAddress)
			add(v1.NodeInternalDNS, instance.PrivateDnsName)
			add(v1.NodeHostName, instance.PrivateDnsName)
			add(v1.NodeExternalDNS, instance.PublicDnsName)
		}
	}
	return all
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
