package shadow

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
)

// join is a new Node. It is early if it can take pods before it has a route, which the gate would have prevented.
type join struct {
	name string
	// earlyUntil is when the node began to take pods, and then the start of the last read that showed it early.
	// It is zero while something keeps pods off the node. earlyFor is the time counted so far.
	earlyUntil time.Time
	earlyFor   time.Duration
}

func (j *join) update(takesPods bool) {
	if !takesPods {
		j.earlyUntil = time.Time{}
	} else if j.earlyUntil.IsZero() {
		j.earlyUntil = time.Now()
	}
}

// takesPods leaves out the taints of a node pool, since that pool's pods tolerate them.
func (s *Shadow) takesPods(node *v1.Node) bool {
	blocking := []string{
		s.gateTaint, cloudproviderapi.TaintExternalCloudProvider, cloudproviderapi.TaintNodeShutdown,
		v1.TaintNodeNetworkUnavailable, v1.TaintNodeNotReady, v1.TaintNodeUnreachable,
	}
	return plan.IsReady(node) && !node.Spec.Unschedulable && plan.ConditionOf(node).Status != v1.ConditionTrue &&
		!slices.ContainsFunc(blocking, func(key string) bool { return plan.HasTaint(node, key) })
}

// countEarly takes the start of a read that showed a route of the node missing. The route
// came at some time after that read, so the figures are the least that the gate would have bought.
func (s *Shadow) countEarly(j *join, readAt time.Time) {
	if j == nil || j.earlyUntil.IsZero() || !readAt.After(j.earlyUntil) {
		return
	}
	if j.earlyFor == 0 {
		s.report.EarlyNodes++
		metrics.ShadowEarlyNodes.WithLabelValues().Inc()
		s.logger.Info("Shadow: a node can take pods before its route works", "node", klog.KRef("", j.name))
	}
	more := readAt.Sub(j.earlyUntil)
	j.earlyUntil, j.earlyFor = readAt, j.earlyFor+more
	s.report.EarlySeconds += more.Seconds()
	s.report.LongestEarlySeconds = max(s.report.LongestEarlySeconds, j.earlyFor.Seconds())
	metrics.ShadowEarlySeconds.WithLabelValues().Add(more.Seconds())
}
