package routes

import (
	"context"
	"time"

	"github.com/routegate/routegate/internal/plan"
)

// minPoll is the shortest wait before reading again for a node that is not confirmed.
const minPoll = 100 * time.Millisecond

// syncNode decides on one node, starts the reads and writes that this calls
// for, and applies the verdict to its gate.
func (c *Controller) syncNode(ctx context.Context, name string) error {
	current, err := c.informer.Lister().Get(name)
	if err != nil {
		return err
	}
	node := c.nodeOf(current)

	c.mu.Lock()
	if known, ok := c.fleet.Get(name); !ok || !known.Equal(node) {
		// The cache is ahead of our handler, which will queue the node again.
		c.mu.Unlock()
		return nil
	}
	state := c.states[name]
	world := c.world()
	decision := world.ForNode(node, state.history)
	state.history = decision.History
	c.track(node, state, decision, current)
	c.requestReads(world, node, state, decision)
	c.startWrites(ctx, world, node, state, decision.Writes)
	state.awaitsCache = c.spent.Has(current)
	outdated, backlog := state.awaitsCache, len(c.waiting)
	c.mu.Unlock()

	if outdated {
		// Our handler may have seen the newer version just before the flag was set.
		if latest, err := c.informer.Lister().Get(name); err == nil && latest != current {
			c.queue.Add(name)
		}
		return nil
	}
	return c.applyVerdict(ctx, current, node, state, decision, backlog)
}

// requestReads asks for the reads that the decision waits for, and keeps
// reading, ever more slowly, for a node that has only just joined or been written for.
func (c *Controller) requestReads(world *plan.World, node plan.Node, state *nodeState, decision plan.Decision) {
	if decision.NeedsRoutes {
		c.cloud.WantRoutes(world.Routes.Began)
	}
	for _, key := range decision.Lookups {
		c.cloud.WantVMs(world.VM(key).Began, key)
	}
	readAt := func(due time.Time, want func(after time.Time)) {
		if wait := due.Sub(world.Now); wait > 0 {
			c.queue.AddAfter(node.Name, wait)
		} else {
			want(due)
		}
	}
	if !decision.RereadAt.IsZero() {
		readAt(decision.RereadAt, c.cloud.WantRoutes)
	}
	if state.abandon != nil {
		return
	}
	poll := func(lastRead, since time.Time, want func(after time.Time)) {
		if gap := max(lastRead.Sub(since), minPoll); !lastRead.IsZero() && gap < c.policy.Period/2 {
			readAt(lastRead.Add(gap), want)
		}
	}
	since := later(state.history.Since, state.lastWrite)
	vm := world.VM(node.VMKey())
	wantVM := func(after time.Time) { c.cloud.WantVMs(after, node.VMKey()) }
	switch decision.Problem.Cause {
	case plan.CauseNoProviderID, plan.CauseVMNotFound, plan.CauseVMStarting:
		poll(vm.Began, since, wantVM)
	case plan.CausePending, plan.CauseCloudUnreadable:
		if vm.Err != nil || vm.Found() && !vm.VM.Forwarding {
			poll(vm.Began, since, wantVM)
		}
		if decision.Evidence == plan.Unrouted && !state.lastWrite.IsZero() || world.Routes.Err != nil {
			poll(world.Routes.Began, since, c.cloud.WantRoutes)
		}
	default:
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
