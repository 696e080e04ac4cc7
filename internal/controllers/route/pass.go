package route

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// minPoll is the shortest wait before reading again for a node that is not confirmed.
const minPoll = 100 * time.Millisecond

// sweeps is the state of the reads of everything, once a period, that find drift.
type sweeps struct {
	next time.Time
	// routesMatter is set when a node depends on the route tables, or they may hold a route of ours.
	routesMatter bool
	// noVMSeenAt is the last sweep before which no lookup had shown a VM, as at the start or in the wrong account.
	noVMSeenAt time.Time
}

// pass decides on everything, and starts the reads and writes that follow. It waits for none
// of them. It returns when the next pass is due if no event comes first, and the number of nodes.
func (c *Controller) pass(ctx context.Context) (next time.Time, nodes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in.Now = c.Cloud.Now()
	swept := !c.in.Now.Before(c.sweeps.next)
	if swept {
		c.sweep()
	}
	c.nextPass = c.sweeps.next
	c.reviewDeletedNodes()
	if c.inOrder == nil {
		c.inOrder = slices.SortedFunc(maps.Values(c.nodes), func(a, b *record) int {
			return slices.CompareFunc(a.node.PodCIDRs, b.node.PodCIDRs, netip.Prefix.Compare)
		})
	}

	c.in.CheckPools()
	// Each decision rests on totals over all of them. If those turn out to have changed, as when the brake comes on, no decision may stand.
	braked, filling := c.in.BrakesGates(), c.in.TablesBeingFilled
	c.decideOnNodes()
	if c.in.BrakesGates() != braked || !slices.Equal(c.in.TablesBeingFilled, filling) {
		c.decideOnNodes()
	}
	c.orderQuotaQueue()

	// Joins and repairs start first. The other writes start only if that leaves no node writing.
	var spareWrites []plan.Write
	backlog, usesRoutes, writing := 0, false, false
	for _, r := range c.inOrder {
		c.requestReads(r)
		c.writeForNode(ctx, r)
		c.publish(r)
		spareWrites = append(spareWrites, r.decision.SpareWrites...)
		usesRoutes = usesRoutes || r.decision.UsesRoutes
		writing = writing || r.cancelJob != nil || r.decision.History.Failure.Cause == plan.CauseThrottled
		if c.waitsForReads(r) {
			backlog++
		}
	}
	c.Cloud.SetBacklog(backlog)
	if writing {
		c.nodesWriteSince = cmp.Or(c.nodesWriteSince, c.in.Now)
	} else {
		c.nodesWriteSince = time.Time{}
	}
	if c.in.Routes.Good() {
		c.cleanUp(ctx)
		c.writeInBackground(ctx, &c.spare, spareWrites, 1)
	}
	c.sweeps.routesMatter = usesRoutes || slices.ContainsFunc(c.in.Routes.Routes, c.in.MayOwn) || c.sweeps.routesMatter && !c.in.Routes.Good()
	c.reportBrake(ctx)
	if swept {
		c.reportStats(ctx)
	}
	return c.nextPass, len(c.nodes)
}

func (c *Controller) decideOnNodes() {
	totals := plan.Totals{VMsWithoutNode: c.in.VMsWithoutNode}
	c.quota.full = false
	for _, r := range c.inOrder {
		r.decision = c.in.ForNode(r.node, r.decision.History)
		r.decision.KeepKnownCause(r.node)
		totals.Add(r.node, &r.decision, c.in.Now)
		c.quota.full = c.quota.full || r.decision.History.Failure.Cause == plan.CauseQuota
	}
	c.in.Totals = totals
}

// wakeAt has a pass run at that time, unless it is past or an earlier one is due.
func (c *Controller) wakeAt(deadline time.Time) {
	if deadline.After(c.in.Now) && deadline.Before(c.nextPass) {
		c.nextPass = deadline
	}
}

// waitsUntil reports whether a deadline is still ahead, and calls wakeAt for it.
func (c *Controller) waitsUntil(deadline time.Time) bool {
	c.wakeAt(deadline)
	return deadline.After(c.in.Now)
}

func (c *Controller) sweep() {
	now, vms := c.in.Now, c.in.VMKeys()
	c.sweeps.next = now.Add(c.Policy.Period)
	if !slices.ContainsFunc(vms, func(key plan.VMKey) bool { return c.in.VM(key).Found() }) {
		c.sweeps.noVMSeenAt = now
	}
	c.Cloud.WantSweep(now, vms...)
	if c.needsRoutes() {
		c.Cloud.WantRoutes(now)
	}
	c.in.RecentWrites.Forget(now.Add(-10*c.Policy.StaleReadWindow - c.Policy.Period))
}

// needsRoutes is false for a cluster that lives wholly on its VMs' own ranges, and may have no route table.
// Reading goes on while a route might be hidden: in an outage, soon after our own write, and while the credentials see no VM.
func (c *Controller) needsRoutes() bool {
	read := &c.in.Routes
	outage := errors.Is(read.Err, providers.ErrTransient) || errors.Is(read.Err, providers.ErrThrottled)
	doubtful := outage || len(c.in.RecentWrites) > 0 || !read.Began.After(c.sweeps.noVMSeenAt.Add(c.Policy.StaleReadWindow))
	return !c.Policy.CloudPodCIDRs || c.sweeps.routesMatter || doubtful
}

// reviewDeletedNodes forgets the deletions that no longer matter, and counts the others for the brake.
func (c *Controller) reviewDeletedNodes() {
	maps.DeleteFunc(c.in.DeletedNodes, func(route plan.PodRoute, deletion plan.Deletion) bool {
		c.wakeAt(deletion.At.Add(c.Policy.Period)) // That is when a running VM's route may go.
		return !c.in.DeletionMatters(route, deletion.At)
	})
	if c.in.Routes.Good() {
		c.in.VMsWithoutNode = c.in.CountVMsWithoutNode()
	}
}

func (c *Controller) cleanUp(ctx context.Context) {
	left := c.in.Leftovers(c.in.Routes.Routes)
	for _, key := range left.Lookups {
		c.Cloud.WantSweep(c.in.VM(key).Began, key)
	}
	if left.NeedsRoutes {
		c.Cloud.WantRoutes(c.in.Routes.Began)
	}
	c.writeInBackground(ctx, &c.cleanup, left.Deletes, concurrentWrites)
	c.reportHeld(ctx, left.Held)
}

// awaitsFirstSweep is true of the nodes in service at the start. One list reads all their VMs, and they ask for nothing else.
func (c *Controller) awaitsFirstSweep(r *record) bool {
	h := &r.decision.History
	return r.node.InService() && !h.SeenJoining && r.decision.Problem == plan.Pending && !r.decision.VM.Began.After(h.Since)
}

// waitsForReads is true of a node that waits only for its own writes and reads, or has just joined. The more there are, the further apart reads are spaced.
func (c *Controller) waitsForReads(r *record) bool {
	cause, h := r.decision.Problem.Cause, &r.decision.History
	justJoined := h.SeenJoining && c.in.Now.Sub(h.Since) < plan.QuietPeriod
	return !c.awaitsFirstSweep(r) && (cause == plan.CausePending || r.cancelJob != nil || cause != "" && justJoined)
}

// requestReads asks for the reads that the decision waits for.
func (c *Controller) requestReads(r *record) {
	d := &r.decision
	if c.awaitsFirstSweep(r) {
		c.Cloud.WantSweep(d.History.Since, r.node.VMKey())
		return
	}
	if d.NeedsRoutes {
		c.Cloud.WantRoutes(c.in.Routes.Began)
	}
	for _, key := range d.Lookups {
		c.Cloud.WantVMs(c.in.VM(key).Began, key)
	}
	c.wakeAt(d.Expires)
	if !d.RereadAt.IsZero() {
		c.readAt(r, d.RereadAt, readKind(d.UsesRoutes))
	}
	if r.cancelJob != nil {
		return
	}
	switch d.Problem.Cause {
	case plan.CauseNoProviderID, plan.CauseVMNotFound, plan.CauseVMStarting, plan.CauseVMHasNoRange:
		c.poll(r, d.VM.Began, ofVM)
	case plan.CausePending, plan.CauseCloudUnreadable:
		if d.VM.Err != nil || d.UsesRoutes && !d.VM.VM.Forwarding {
			c.poll(r, d.VM.Began, ofVM)
		}
		if d.UsesRoutes && (d.Evidence == plan.Unrouted && !r.lastWrite.IsZero() || c.in.Routes.Err != nil) {
			c.poll(r, c.in.Routes.Began, ofRoutes)
		}
	default:
	}
}

// poll reads again for a node that has only just joined or been written for. The gap
// doubles with each read. Once it nears a period, the sweep takes over.
func (c *Controller) poll(r *record, lastRead time.Time, kind readKind) {
	gap := max(min(lastRead.Sub(r.decision.History.Since), lastRead.Sub(r.lastWrite)), minPoll)
	if !lastRead.IsZero() && gap < c.Policy.Period/2 {
		c.readAt(r, lastRead.Add(gap), kind)
	}
}

type readKind bool

const ofVM, ofRoutes readKind = false, true

// readAt has the routes, or the node's VM, read at that time.
func (c *Controller) readAt(r *record, at time.Time, kind readKind) {
	switch {
	case c.waitsUntil(at):
	case kind == ofRoutes:
		c.Cloud.WantRoutes(at)
	default:
		c.Cloud.WantVMs(at, r.node.VMKey())
	}
}
