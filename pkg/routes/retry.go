package routes

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/internal/plan"
)

const (
	// firstRetry also applies to a write that was acknowledged and does not show.
	firstRetry = time.Second
	maxRetry   = time.Minute
	// attemptsWhileInDoubt holds the back-off at 4 s.
	attemptsWhileInDoubt = 2

	// Nodes that wait for room do not each keep asking: one probes for them all.
	quotaRetry       = 30 * time.Minute
	maxQuotaProbeGap = time.Minute
)

func backoff(first, limit time.Duration, attempts int) time.Duration {
	return min(first<<min(attempts, 16), limit)
}

// quotaProbe paces the retries of the nodes that the route quota keeps out.
type quotaProbe struct {
	next   time.Time
	probes int
}

// scheduleRetry sets when the node may next be written for. The caller holds mu.
func (c *Controller) scheduleRetry(state *nodeState, now time.Time, wasOverQuota bool) {
	if state.history.Failure.Cause == plan.CauseQuota {
		state.retryAt = now.Add(quotaRetry)
		c.cleanupDue.Send()
		return
	}
	state.retryAt = now.Add(wait.Jitter(backoff(firstRetry, maxRetry, state.attempts), 0.2))
	state.attempts++
	if wasOverQuota && state.history.Failure.Cause == "" {
		// There was room for one, so there may be room for more.
		c.quota = quotaProbe{}
		c.admitFromQuota()
		c.admitFromQuota()
	}
}

func (c *Controller) probeQuota(now time.Time) {
	if now.Before(c.quota.next) {
		return
	}
	if !c.admitFromQuota() {
		c.quota = quotaProbe{}
		return
	}
	c.quota = quotaProbe{next: now.Add(backoff(c.policy.Period/2, maxQuotaProbeGap, c.quota.probes)), probes: c.quota.probes + 1}
}

// admitFromQuota lets the node that has waited longest for room try again, if any waits.
func (c *Controller) admitFromQuota() bool {
	var name string
	var longest *nodeState
	for candidate := range c.waiting {
		state := c.states[candidate]
		if state.problem.Cause == plan.CauseQuota && state.abandon == nil && !state.retryAt.IsZero() &&
			(longest == nil || state.retryAt.Before(longest.retryAt)) {
			name, longest = candidate, state
		}
	}
	if longest != nil {
		longest.retryAt = time.Time{}
		c.queue.Add(name)
	}
	return longest != nil
}
