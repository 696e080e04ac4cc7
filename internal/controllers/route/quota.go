package route

import (
	"cmp"
	"slices"

	"github.com/routegate/routegate/internal/plan"
)

// quotaQueue decides who may create routes once the cloud has refused one for the quota.
//
// Every node that needs a new route is then in one queue, sorted by inQuotaOrder. Only the first
// tries again, with the usual back-off. After one success the first two may try, after two the first
// three, and so on, so the queue empties quickly once the quota is raised. A refusal puts that back to one.
// A new node further back gives up any routes that it has got, so that the room goes to whole nodes.
type quotaQueue struct {
	// full is set by each pass in which some node's last failure is for the quota.
	full bool
	// successes counts the nodes that have got their routes since the last refusal.
	successes int
	// roomFreed is set from a delete of ours until the next pass.
	roomFreed bool
}

// inQuotaOrder puts repairs before joins, then the nodes with the fewest pod CIDRs, then those that came first.
func inQuotaOrder(a, b *record) int {
	isJoin := func(r *record) int {
		if r.decision.History.NeverInService() {
			return 1
		}
		return 0
	}
	return cmp.Or(isJoin(a)-isJoin(b), len(a.node.PodCIDRs)-len(b.node.PodCIDRs), a.decision.History.Since.Compare(b.decision.History.Since))
}

// needsRoom leaves out a node whose writes fail for another reason, or it would block all those behind it.
func needsRoom(r *record) bool {
	d := &r.decision
	creates := r.jobCreates || slices.ContainsFunc(d.Writes, plan.Write.UsesQuota)
	return d.Evidence == plan.Unrouted && (d.Problem.Cause == plan.CauseQuota || d.Problem == plan.Pending && creates)
}

// orderQuotaQueue marks the nodes that have to wait for others. Package plan drops that mark along with the node's failure.
func (c *Controller) orderQuotaQueue() {
	roomFreed := c.quota.roomFreed
	c.quota.roomFreed = false
	if !c.quota.full {
		return
	}
	queue := slices.DeleteFunc(slices.Clone(c.inOrder), func(r *record) bool { return !needsRoom(r) })
	slices.SortFunc(queue, inQuotaOrder)
	for place, r := range queue {
		c.setPlaceInQuota(r, place > c.quota.successes)
	}
	if roomFreed && len(queue) > 0 {
		queue[0].resetRetries(c.in.Now)
	}
}

func (c *Controller) setPlaceInQuota(r *record, behind bool) {
	if h := &r.decision.History; h.BehindInQuota != behind {
		// The node's writes were planned for its old place. The next pass plans them again.
		*h, r.decision.Writes = h.WithPlaceInQuota(behind), nil
		r.resetRetries(c.in.Now)
		c.wake.Send()
	}
}

// mayTakeRoom has a new node wait for a read that began after retryAt, when its turn came. If there is room
// now, that may be because a node in service has lost its route, and the repair must go first.
func (c *Controller) mayTakeRoom(r *record) bool {
	if !c.quota.full || !r.decision.History.NeverInService() || c.in.Routes.Began.After(r.retryAt) {
		return true
	}
	c.readAt(r, r.retryAt, ofRoutes)
	return false
}

// afterWrite notes how one write ended.
func (q *quotaQueue) afterWrite(o plan.Outcome) {
	q.roomFreed = q.roomFreed || o.Write.Action == plan.Delete && o.Err == nil
}

// afterJob notes how a node's creates ended.
func (q *quotaQueue) afterJob(failure plan.Problem) {
	switch {
	case failure.Cause == plan.CauseQuota:
		q.successes = 0
	case failure.Cause == "" && q.full:
		q.successes++
	}
}
