package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// writeTimeout is a backstop that covers a write's time in the backend's queue.
// The backend's deadline for the request itself is much shorter.
const writeTimeout = 15 * time.Minute

// errCancelled ends a write whose reason no longer stands. It is no failure.
var errCancelled = errors.New("the write is no longer needed")

// job is a set of writes under way. The controller's mu guards its last three fields.
type job struct {
	*Controller
	planned   time.Time
	cancelled <-chan struct{}

	outcomes    []plan.Outcome
	wroteRoutes bool
	// refusing holds the tables that have denied a write or are full. The job's further slots in them are skipped.
	refusing map[providers.TableID]bool
}

// slotWriter carries out a job's writes to one destination in one table.
type slotWriter struct {
	*job
	// sent holds the requests that may have reached the cloud.
	sent []plan.Outcome
	// receipt is that of the last request.
	receipt providers.Receipt
}

// writeSlot does nothing if another job is writing to the slot. A later pass plans for it again.
func (j *job) writeSlot(ctx context.Context, slot plan.Slot, writes []plan.Write) {
	isRoute := writes[0].Action != plan.Forward
	if isRoute && !j.claim(slot) {
		return
	}
	w := slotWriter{job: j}
	var outcomes []plan.Outcome
	for _, write := range writes {
		if err := w.write(ctx, write); !errors.Is(err, errCancelled) && !errors.Is(err, context.Canceled) {
			outcomes = append(outcomes, plan.Outcome{Write: write, Err: err})
			w.reportWrite(ctx, write, err)
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.outcomes = append(j.outcomes, outcomes...)
	if !isRoute {
		return
	}
	delete(j.in.Writing, slot)
	for _, o := range w.sent {
		j.in.RecentWrites.Record(o, j.Cloud.Now())
		j.quota.afterWrite(o)
		j.wroteRoutes = true
		j.refusing[slot.Table] = j.refusing[slot.Table] || errors.Is(o.Err, providers.ErrDenied) || errors.Is(o.Err, providers.ErrQuota)
	}
}

func (j *job) claim(slot plan.Slot) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.in.Writing[slot] || j.refusing[slot.Table] {
		return false
	}
	j.in.Writing[slot] = true
	return true
}

// write turns a replace into a delete and a create, where the cloud cannot or may not do it in one step.
func (w *slotWriter) write(ctx context.Context, write plan.Write) error {
	err := w.send(ctx, write, write.Action)
	if write.Action != plan.Replace || !errors.Is(err, providers.ErrUnsupported) && !errors.Is(err, providers.ErrNotFound) {
		return err
	}
	if errors.Is(err, providers.ErrUnsupported) && !write.NoDelete {
		if err := w.send(ctx, write, plan.Delete); err != nil {
			return err
		}
	}
	return w.send(ctx, write, plan.Create)
}

// send makes one call for a planned write.
func (w *slotWriter) send(ctx context.Context, planned plan.Write, action plan.Action) (err error) {
	w.receipt = providers.Receipt{}
	var live *plan.Fleet
	if action == plan.Delete || action == plan.Replace {
		if live, err = w.liveFleet(ctx); err != nil {
			return err
		}
	}
	if err := w.check(planned, live); err != nil {
		return err
	}
	cloud := w.Cloud.Cloud
	guarded, isGuarded := cloud.(providers.Guarded)
	var passed atomic.Bool
	if isGuarded {
		cloud = guarded.WithGuard(providers.Guard{Stop: w.cancelled, Check: func() error {
			err := w.check(planned, live)
			passed.CompareAndSwap(false, err == nil)
			return err
		}, Answered: func(receipt providers.Receipt) { w.receipt = receipt }})
	}
	// A request that has been sent runs to its end, even if we are stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	request := planned
	request.Action = action
	switch action {
	case plan.Create:
		err = cloud.CreateRoute(ctx, request.Route)
	case plan.Replace:
		err = cloud.ReplaceRoute(ctx, request.Old, request.Route)
	case plan.Delete:
		err = cloud.DeleteRoute(ctx, request.Old)
	case plan.Forward:
		err = cloud.EnableForwarding(ctx, request.Route.Target)
	}
	wasSent := !isGuarded || passed.Load()
	if err == nil || wasSent {
		w.sent = append(w.sent, plan.Outcome{Write: request, Err: err})
	}
	w.audit(ctx, request, wasSent, err)
	return err
}

// check stands between every request and the cloud. A write may have waited for minutes in a rate
// limiter, and the process may have been paused meanwhile. So it must still be what package plan decides.
// For a request that removes a route, live holds the Nodes from the API server: a stalled watch must cost no node its route.
func (w *slotWriter) check(write plan.Write, live *plan.Fleet) error {
	select {
	case <-w.cancelled:
		return errCancelled
	default:
	}
	if err := w.CheckLease(); err != nil {
		return fmt.Errorf("%w: %w", errCancelled, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	in := w.in
	// The write must not wait for itself.
	in.Now, in.Writing = w.Cloud.Now(), nil
	planned := w.planAgain(&in, write)
	// The second half of a replace is planned as a create, once a read shows the first half.
	stands := slices.ContainsFunc(planned, write.SameRoute)
	if live != nil {
		in.Fleet = live
		stands = slices.ContainsFunc(planned, write.Same) && slices.ContainsFunc(w.planAgain(&in, write), write.Same)
	}
	if !stands {
		return errCancelled
	}
	return nil
}

func (c *Controller) planAgain(in *plan.Input, write plan.Write) []plan.Write {
	if write.Node == "" {
		return in.Leftovers(in.Routes.Within(write.Old.Destination)).Deletes
	}
	node, exists := in.Fleet.Get(write.Node)
	if r := c.nodes[write.Node]; exists && r != nil && r.node.UID == node.UID {
		d := in.ForNode(node, r.decision.History)
		return append(d.Writes, d.SpareWrites...)
	}
	return nil
}

// liveNodes is the last list of the Nodes that went past the cache. Only who has the turn touches it.
type liveNodes struct {
	turn  chan struct{}
	began time.Time
	fleet *plan.Fleet
	err   error
}

// liveFleet returns the Nodes from a list that began after the job was planned. Jobs that arrive during one list share the next.
func (j *job) liveFleet(ctx context.Context) (*plan.Fleet, error) {
	live := &j.live
	select {
	case live.turn <- struct{}{}:
		defer func() { <-live.turn }()
	case <-j.cancelled:
		return nil, errCancelled
	}
	if !live.began.After(j.planned) {
		live.began, live.fleet, live.err = j.Cloud.Now(), plan.NewFleet(), nil
		nodes, err := kube.ListNodes(ctx, j.Client.CoreV1().Nodes())
		for _, node := range nodes {
			live.fleet.Put(j.NodeOf(node))
		}
		if err != nil {
			live.err = fmt.Errorf("%w: %w", plan.ErrNodeList, err)
		}
	}
	return live.fleet, live.err
}
