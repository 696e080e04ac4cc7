package routes

import (
	"context"
	"maps"
	"time"

	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// departedMemory is how long a deleted Node still vouches for its VM.
const departedMemory = 24 * time.Hour

// sweepState tracks the periodic read of everything, which finds drift.
type sweepState struct {
	began             time.Time
	routesDue, vmsDue bool
	witness           plan.VMKey
	braking           bool
}

// ends reports whether the update is one of the sweep's two reads. Each counts
// by itself, so that one that hangs hides nothing that the other shows.
func (s *sweepState) ends(update inventory.Update, cloud *inventory.Inventory) bool {
	switch {
	case update.Routes && s.routesDue && cloud.Routes().Began.After(s.began):
		s.routesDue = false
	case !update.Routes && s.vmsDue && cloud.VM(s.witness).Began.After(s.began):
		s.vmsDue = false
	default:
		return false
	}
	return true
}

// hasDrifted spares the queue the nodes that are, as nearly all always are, in service and still confirmed.
func (c *Controller) hasDrifted(world *plan.World, node plan.Node, state *nodeState) bool {
	if c.waiting[node.Name] {
		return state.abandon == nil
	}
	if !node.InService() || node.Mirrored {
		return true
	}
	decision := world.ForNode(node, state.history)
	if decision.Verdict != plan.Open || len(decision.Writes)+len(decision.Lookups) > 0 {
		return true
	}
	state.history = decision.History
	return false
}

func (c *Controller) sweepPeriodically(ctx context.Context) {
	ticker := time.NewTicker(c.policy.Period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			c.startSweep()
		}
	}
}

func (c *Controller) startSweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	world := c.world()
	keys := world.VMKeys()
	// While a slow sweep is still out, its start stands, or none would ever end.
	if !c.sweep.routesDue && !c.sweep.vmsDue {
		c.sweep.began = world.Now
	}
	c.sweep.routesDue, c.sweep.vmsDue = true, false
	for _, key := range keys {
		if key.ID != "" {
			// IDs are looked up in one batch, so any one of them marks its end.
			c.sweep.witness, c.sweep.vmsDue = key, true
			break
		}
	}
	c.cloud.WantRoutes(world.Now)
	c.cloud.WantVMs(world.Now, keys...)

	c.ledger.Forget(world.Now.Add(-10*c.policy.StaleReadWindow - c.policy.Period))
	maps.DeleteFunc(c.departed, func(_ providers.VMID, at time.Time) bool { return world.Now.Sub(at) > departedMemory })
	c.probeQuota(world.Now)
	c.reportGates(world.Now)
}

func (c *Controller) reportGates(now time.Time) {
	gated := map[plan.Cause]float64{}
	var oldest time.Duration
	for _, state := range c.states {
		if state.gatedSince.IsZero() {
			continue
		}
		gated[state.problem.Cause]++
		if cause := state.problem.Cause; cause != plan.CauseVMStopped && cause != plan.CauseVMTerminated {
			oldest = max(oldest, now.Sub(state.gatedSince))
		}
	}
	for cause := range plan.Remedies {
		metrics.GatedNodes.WithLabelValues(string(cause)).Set(gated[cause])
	}
	metrics.OldestGatedSeconds.WithLabelValues().Set(oldest.Seconds())
	metrics.UnroutedNodes.WithLabelValues().Set(float64(len(c.unrouted)))
}

func (c *Controller) reportBrake(ctx context.Context, braking bool) {
	metrics.SetFlag(metrics.Brake.WithLabelValues("routes"), braking)
	if braking == c.sweep.braking {
		return
	}
	c.sweep.braking = braking
	if braking {
		klog.FromContext(ctx).Error(nil, "The brake is on: too many nodes or routes are affected at once. "+
			"No running node is closed, and none loses its route. Check the route tables, the credentials and the kubeconfig",
			"nodes", c.fleet.Managed(), "unrouted", len(c.unrouted))
	} else {
		klog.FromContext(ctx).Info("The brake is off")
	}
}
