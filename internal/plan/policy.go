package plan

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Policy is the operator's settings. It has the fields of routes.Options, which
// documents them and converts to it.
type Policy struct {
	ClusterRanges   []netip.Prefix
	Period          time.Duration
	Observe         bool
	TaintKey        string
	SettleDelay     time.Duration
	GracePeriod     time.Duration
	StaleReadWindow time.Duration
	NodeSelector    labels.Selector
	BrakePercent    int
	BrakeMinNodes   int
}

// Covers reports whether the range lies wholly inside a cluster range.
func (p Policy) Covers(podRange netip.Prefix) bool {
	return slices.ContainsFunc(p.ClusterRanges, func(cluster netip.Prefix) bool {
		return cluster.Bits() <= podRange.Bits() && cluster.Contains(podRange.Addr())
	})
}

// Brakes reports whether so many nodes are hit at once that the fault is more
// likely ours or the cloud's than theirs.
func (p Policy) Brakes(hit, total int) bool {
	return hit > p.BrakeMinNodes && hit*100 > total*p.BrakePercent
}
