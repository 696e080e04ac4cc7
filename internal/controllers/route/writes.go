package route

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	concurrentWrites = 64
	// maxYield is the longest that background writes wait for joins and repairs.
	maxYield = time.Minute
	// staleRetry is the retry delay while a repair waits for --stale-read-window to pass.
	staleRetry = 4 * time.Second
)

// retryBackoff applies after a success too, since a write can be acknowledged and never show.
var retryBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: time.Minute}

// writer runs one job at a time. A job is all the writes that one pass has planned for a node, or for a background task.
type writer struct {
	// cancelJob is set while a job runs. It drops the writes that have not been sent.
	cancelJob context.CancelFunc
	// jobCreates is set while that job adds routes.
	jobCreates         bool
	backoff            wait.Backoff
	lastWrite, retryAt time.Time
}

func (w *writer) resetRetries(now time.Time) { w.backoff, w.retryAt = wait.Backoff{}, now }

func (w *writer) jobEnded(now time.Time) {
	if w.backoff.Duration == 0 {
		w.backoff = retryBackoff
	}
	delay := w.backoff.Step()
	w.cancelJob, w.jobCreates, w.lastWrite, w.retryAt = nil, false, now, now.Add(delay)
	if delay == retryBackoff.Cap {
		// Each delete or replace first lists the Nodes. If the cloud keeps denying those of many
		// nodes, their retries all fall on the minute, and so share one list.
		w.retryAt = w.retryAt.Truncate(delay)
	}
}

// writeForNode starts the node's writes, unless it must wait.
func (c *Controller) writeForNode(ctx context.Context, r *record) {
	d := &r.decision
	creates := slices.ContainsFunc(d.Writes, plan.Write.UsesQuota)
	switch {
	case r.cancelJob != nil:
	case len(d.Writes) == 0:
		if d.Evidence == plan.Confirmed || d.Evidence == plan.Down {
			r.resetRetries(c.in.Now)
		}
	case !c.waitsUntil(r.retryAt) && (!creates || c.mayTakeRoom(r)):
		r.jobCreates = creates
		c.startJob(ctx, &r.writer, d.Writes, concurrentWrites, func(outcomes []plan.Outcome) { c.nodeJobEnded(r, outcomes) })
	}
}

func (c *Controller) nodeJobEnded(r *record, outcomes []plan.Outcome) {
	if len(outcomes) == 0 {
		return
	}
	h := &r.decision.History
	*h = h.AfterWrites(outcomes, c.Cloud.Now())
	if r.jobCreates {
		c.quota.afterJob(h.Failure)
	}
	if slices.ContainsFunc(outcomes, func(o plan.Outcome) bool { return o.Write.NoDelete && errors.Is(o.Err, providers.ErrConflict) }) {
		// The real repair has yet to be tried, and should be as soon as the read is believed.
		r.backoff.Duration, r.backoff.Steps = min(r.backoff.Duration, staleRetry), retryBackoff.Steps
	}
}

// writeInBackground starts writes that no node waits for, so many at a time. They make way for
// joins and repairs, unless the quota is full: deletes then make the room that the nodes need.
func (c *Controller) writeInBackground(ctx context.Context, w *writer, writes []plan.Write, concurrency int) {
	yields := !c.quota.full && !c.nodesWriteSince.IsZero() && c.waitsUntil(c.nodesWriteSince.Add(maxYield))
	switch {
	case w.cancelJob != nil:
		if yields {
			w.cancelJob()
		}
	case len(writes) == 0:
		if c.in.Routes.Began.After(w.lastWrite) {
			w.resetRetries(c.in.Now)
		}
	case !c.waitsUntil(w.retryAt) && !yields:
		c.startJob(ctx, w, writes, concurrency, func([]plan.Outcome) {})
	}
}

// startJob sends the writes, and then has them read back. Those for one slot go in order.
func (c *Controller) startJob(ctx context.Context, w *writer, writes []plan.Write, concurrency int, ended func([]plan.Outcome)) {
	j := &job{Controller: c, planned: c.in.Now, refusing: map[providers.TableID]bool{}}
	jobCtx, cancel := context.WithCancel(ctx)
	w.cancelJob, j.cancelled = cancel, jobCtx.Done()
	c.jobs.Go(func() {
		defer cancel()
		var running errgroup.Group
		running.SetLimit(concurrency)
		for rest := writes; len(rest) > 0; {
			slot, count := rest[0].Slot(), 1
			for count < len(rest) && rest[count].Slot() == slot {
				count++
			}
			forSlot := rest[:count]
			rest = rest[count:]
			running.Go(func() error {
				j.writeSlot(ctx, slot, forSlot)
				return nil
			})
		}
		_ = running.Wait() // Each write's error is in its outcome.
		c.onEvent(func() {
			// The first error is the node's cause, which must not change with the order in which the cloud answers.
			slices.SortStableFunc(j.outcomes, func(a, b plan.Outcome) int { return a.Write.Slot().Compare(b.Write.Slot()) })
			ended(j.outcomes)
			w.jobEnded(c.Cloud.Now())
			if j.wroteRoutes {
				c.Cloud.WantRoutes(w.lastWrite)
			}
		})
	})
}
