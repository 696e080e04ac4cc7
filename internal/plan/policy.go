package plan

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Policy is what the operator has chosen.
type Policy struct {
	Options
	// AwaitProbe keeps a confirmed node gated until its probe has passed.
	AwaitProbe bool
	// CloudPodCIDRs is set when Nodes take their pod CIDRs from their VMs.
	CloudPodCIDRs bool
	// UpdatesNodes is set when routegate, and not another manager, keeps the Nodes' addresses and labels.
	UpdatesNodes bool
	// Pools are set when routegate allocates the pod CIDRs. The primary IP family comes first.
	Pools []Pool
}

// Options are the route controller's options. Other programs set them as routes.Options.
type Options struct {
	// ClusterRanges hold every pod CIDR. No route outside them is written.
	ClusterRanges []netip.Prefix
	// Period is the time between the full reads that find drift.
	Period time.Duration
	// Observe manages routes but gates no node, and releases those that are gated.
	Observe bool
	// TaintKey is the key of the gate taint.
	TaintKey string
	// SettleDelay is how long a gate stays closed after its routes are confirmed.
	SettleDelay time.Duration
	// GracePeriod is how long a node stays in service while its route is being repaired.
	GracePeriod time.Duration
	// StaleReadWindow is how far the cloud's reads are assumed to trail its writes, at worst.
	StaleReadWindow time.Duration
	// NodeSelector exempts the Nodes that it does not match. Nil matches all.
	NodeSelector labels.Selector
	// The brake engages when over BrakePercent of the Nodes, and more than
	// BrakeMinNodes, are affected at once.
	BrakePercent  int
	BrakeMinNodes int
}

// Covers reports whether the CIDR lies wholly inside a cluster CIDR.
func (p Policy) Covers(cidr netip.Prefix) bool { return covers(p.ClusterRanges, cidr) }

// Brakes reports whether so many nodes are affected at once that the fault is more
// likely ours or the cloud's than theirs.
func (p Policy) Brakes(affected, total int) bool {
	return affected > p.BrakeMinNodes && affected*100 > total*p.BrakePercent
}

// covers reports whether the CIDR lies wholly inside one of the outer ones.
func covers(outer []netip.Prefix, cidr netip.Prefix) bool {
	return slices.ContainsFunc(outer, func(o netip.Prefix) bool { return o.Bits() <= cidr.Bits() && o.Contains(cidr.Addr()) })
}

func isIPv4(cidr netip.Prefix) bool { return cidr.Addr().Is4() }
func isIPv6(cidr netip.Prefix) bool { return cidr.Addr().Is6() }
