package providers

import (
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Traits are the facts about a cloud that change what the controllers do.
type Traits struct {
	// Multipath is set when one table can have several routes to one destination.
	Multipath bool
	// ListsOnlyOwnRoutes is set when no other cluster's route is ever OwnerCluster.
	// Such a route is then removed without the proof that comes from its VM.
	ListsOnlyOwnRoutes bool
	// EnablesForwarding is set when EnableForwarding works.
	EnablesForwarding bool
	// ForwardingRemedy tells an operator how to turn forwarding on by hand.
	ForwardingRemedy string
	// FixedIPv6Hops is set when an IPv6 route keeps leading to the IPv6 range
	// that its VM had when the route was made, although reads show only the VM.
	FixedIPv6Hops bool
	// PodIPv4 and PodIPv6 are the IP families of a cluster that takes its pod
	// CIDRs from the cloud and has no --cluster-cidr.
	PodIPv4, PodIPv6 bool
	// FirewallRemedy names what usually drops traffic between pods on this cloud.
	FirewallRemedy string
}

// VMID names a VM. Every spelling of one VM's provider ID gives the same VMID.
type VMID string

// TableID names a route table.
type TableID string

// Hop is where a route delivers its packets, such as a network interface, a
// gateway or an address. It is compared for equality and shown to operators.
type Hop string

// State is a VM's power state, in the order in which one boot passes through them.
type State int

const (
	// StateStarting is a VM that does not run yet.
	StateStarting State = iota
	// StateRunning is a VM that runs.
	StateRunning
	// StateStopping is a VM that is being stopped, suspended or terminated. Its
	// pods may still be serving, over a route that still works.
	StateStopping
	// StateStopped is a VM that is stopped or suspended, and may run again.
	StateStopped
	// StateTerminated is a VM that has finished terminating, and can never run again.
	StateTerminated
)

func (s State) String() string {
	switch s {
	case StateStarting:
		return "starting"
	case StateRunning:
		return "running"
	case StateStopping:
		return "shutting down"
	case StateStopped:
		return "stopped"
	case StateTerminated:
		return "terminated"
	}
	return "unknown"
}

// VM is a virtual machine as one read showed it.
type VM struct {
	ID VMID
	// ProviderID is spelled as cloud-provider-aws or cloud-provider-gcp would write it on a Node.
	ProviderID string
	State      State
	// PoweredOff is set when the cloud says that a stopped VM has lost its memory, and so can
	// write to no disk until it boots. It is never set for a VM that is suspended, hibernated
	// or under repair, nor by a backend that cannot tell. Volumes are detached on its word.
	PoweredOff bool
	// Started is when the VM was last created or started, which tells a stale
	// answer from a new boot. It is zero if the cloud does not say.
	Started time.Time
	// Forwarding is set when Hops accept packets for addresses not their own.
	Forwarding bool
	// Hops are the next hops at which a pod route reaches this VM.
	Hops []Hop
	// NativeRanges reach the VM without a route.
	NativeRanges []netip.Prefix
	// PodCIDRs are what the VM's Node gets when pod CIDRs come from the cloud: at
	// most one for each IP family, primary first, each inside NativeRanges.
	PodCIDRs []netip.Prefix
	// Subnet names the subnet that the VM's pods send from. It may be empty.
	Subnet string
	// Tagged is set when the cloud marks the VM as this cluster's.
	Tagged bool
	// Unroutable says why no route of the cluster can lead to this VM, such as
	// its being in another network. It is empty for an ordinary VM.
	Unroutable string

	Addresses    []v1.NodeAddress
	Zone         string
	Region       string
	InstanceType string
	// Labels are further labels to set on a new Node.
	Labels map[string]string
}

// Answer is the outcome of looking up one VM. VM is set when Err is nil.
type Answer struct {
	VM  VM
	Err error
}

// Owner is a backend's judgement of whose a route looks to be. It is no proof, since
// two clusters can share a name. The controllers also require the route's destination
// to lie wholly inside a cluster CIDR.
type Owner int

const (
	// OwnerOther is a route that is not the cluster's.
	OwnerOther Owner = iota
	// OwnerCluster is a route that is marked as the cluster's, such as by its name.
	OwnerCluster
	// OwnerOfTarget is a route without such marks, which belongs to whoever its VM does.
	OwnerOfTarget
)

// Route is a route as one read showed it.
type Route struct {
	Table TableID
	// Name is empty on a cloud whose routes have none.
	Name        string
	Destination netip.Prefix
	Hop         Hop
	// Target is empty unless the route names a VM.
	Target VMID
	// Working is set when the cloud would send packets along the route.
	Working bool
	// Disregarded is set when the cloud passes over the route in favour of others
	// to its destination. One that is neither this nor Working drops packets.
	Disregarded bool
	// Restricted is set when only some senders use the route.
	Restricted bool
	// TargetGone is set when the cloud itself says, on the route, that the VM it led to
	// no longer exists. A stopped VM is not gone.
	TargetGone bool
	// Created is when the route was made, on a cloud that says so. Of two clusters'
	// routes to one destination, the older one stays.
	Created time.Time
	// Rank orders routes to one destination; the lowest wins. Routes made by
	// CreateRoute have rank 0.
	Rank  int
	Owner Owner
}

// LeadsTo reports whether the route points at the VM, working or not.
func (r Route) LeadsTo(vm VM) bool {
	return slices.Contains(vm.Hops, r.Hop)
}

// RouteList is one complete read of the cluster's route tables.
type RouteList struct {
	Tables []TableID
	Routes []Route
	// Subnets gives the table of each VM.Subnet, on a cloud where subnets can use
	// different tables. The key "" stands for every subnet that is not listed.
	Subnets map[string]SubnetTable
}

// SubnetTable is the route table that a subnet uses.
type SubnetTable struct {
	Table TableID
	// Unrouted are the cluster CIDRs that this table has no way to. It is empty
	// for the cluster's own tables.
	Unrouted []netip.Prefix
}

// RouteSpec is a route to write.
type RouteSpec struct {
	Table       TableID
	Destination netip.Prefix
	// Target is the VM as a read returned it.
	Target VM
	// NodeUID names the route on a cloud whose routes have names.
	NodeUID string
	// Secondary is set for every pod CIDR of a Node but its first.
	Secondary bool
}
