package route

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
)

// maxUnprovenSeries bounds the metric, since a neighbouring cluster can have thousands of routes. `plan` lists them all.
const maxUnprovenSeries = 20

// reported is what has been logged already.
type reported struct {
	held                 sets.Set[plan.HeldRoute]
	braking, flagsJudged bool
}

// reportStats runs once a period.
func (c *Controller) reportStats(ctx context.Context) {
	gated, oldest, allVMsRead := map[plan.Cause]int{}, time.Duration(0), true
	for _, r := range c.inOrder {
		allVMsRead = allVMsRead && (r.node.Exempt != "" || r.node.VM == "" || r.decision.VM.Answered())
		if cause := r.decision.Problem.Cause; !r.gatedSince.IsZero() {
			gated[cause]++
			if !cause.IsShutdown() {
				oldest = max(oldest, c.in.Now.Sub(r.gatedSince))
			}
		}
	}
	for cause := range plan.Remedies {
		metrics.GatedNodes.WithLabelValues(string(cause)).Set(float64(gated[cause]))
	}
	metrics.OldestGatedSeconds.WithLabelValues().Set(oldest.Seconds())
	metrics.UnroutedNodes.WithLabelValues().Set(float64(c.in.Unrouted))
	c.reportNodes()
	if !c.needsRoutes() {
		// No alert should wait for a read that is not needed.
		metrics.LastGoodRead.Delete(map[string]string{"kind": "routes"})
	}
	if allVMsRead && c.in.Routes.Good() && !c.reported.flagsJudged {
		c.reported.flagsJudged = true
		for _, wrong := range c.in.WrongSettings() {
			klog.FromContext(ctx).Error(nil, "A flag does not fit the cluster", "problem", sanitize.Text(wrong))
		}
	}
}

// reportNodes counts the nodes whose pods are cut off, and names the nodes behind each alert.
func (c *Controller) reportNodes() {
	var gated, unrouted, unreachable []string
	for name, r := range c.nodes {
		d := &r.decision
		if !r.gatedSince.IsZero() && !d.Problem.Cause.IsShutdown() {
			gated = append(gated, name)
		}
		// Closing the gate moves no pod, and a failed read mends no route, so neither changes this.
		if !d.History.UnroutedSince.IsZero() && !d.History.NeverInService() {
			unreachable = append(unreachable, name)
			if r.node.InService() {
				unrouted = append(unrouted, name)
			}
		}
	}
	metrics.UnreachableNodes.WithLabelValues().Set(float64(len(unreachable)))
	slices.Sort(unreachable)
	slices.Sort(unrouted)
	// The alert is about the longest wait, so a burst of joins must not crowd that node out.
	slices.SortFunc(gated, func(a, b string) int {
		return cmp.Or(c.nodes[a].gatedSince.Compare(c.nodes[b].gatedSince), cmp.Compare(a, b))
	})
	metrics.NameNodes(metrics.ProblemGated, gated)
	metrics.NameNodes(metrics.ProblemUnrouted, unrouted)
	metrics.NameNodes(metrics.ProblemUnreachable, unreachable)
}

func (c *Controller) reportBrake(ctx context.Context) {
	logger := klog.FromContext(ctx)
	braking := c.in.BrakesGates() || c.in.BrakesDeletions()
	metrics.SetFlag(metrics.Brake.WithLabelValues("routes"), braking)
	if braking && !c.reported.braking {
		logger.Error(nil, "The brake is on: many nodes have lost their routes, and stay in service, or many Nodes were deleted, and their running VMs keep their routes for now",
			"nodes", c.in.Fleet.Managed(), "unrouted", c.in.Unrouted, "deleted", c.in.VMsWithoutNode)
	} else if c.reported.braking && !braking {
		logger.Info("The brake is off")
	}
	c.reported.braking = braking
}

// reportHeld logs each route that stays, once, and gives each one that lacks proof a series of its own.
func (c *Controller) reportHeld(ctx context.Context, routes []plan.HeldRoute) {
	held := sets.New(routes...)
	if c.reported.held != nil && held.Equal(c.reported.held) {
		return
	}
	metrics.UnprovenRoutes.Reset()
	metrics.UnprovenRoutes.WithLabelValues("", "").Set(0) // So that the metric always exists.
	counts := map[string]int{}
	for _, h := range routes {
		reason := metrics.HeldBrake
		if h.Hold == plan.HoldDelay {
			continue
		} else if h.Hold == plan.HoldUnproven {
			reason = metrics.HeldUnproven
		}
		counts[reason]++
		if reason == metrics.HeldUnproven && counts[reason] <= maxUnprovenSeries {
			metrics.UnprovenRoutes.WithLabelValues(h.Route.Destination.String(), sanitize.Text(plan.NextHop(h.Route))).Set(1)
		}
		if !c.reported.held.Has(h) {
			metrics.DeletionsHeld.WithLabelValues(metrics.KindRoute, reason).Inc()
			klog.FromContext(ctx).Info("Keeping a route that serves no Node of this cluster", "route", sanitize.Text(plan.Describe(h.Route)), "because", h.Hold)
		}
	}
	metrics.DeletionsOnHold.WithLabelValues(metrics.KindRoute).Set(float64(counts[metrics.HeldBrake] + counts[metrics.HeldUnproven]))
	c.reported.held = held
}

// audit logs a call that did not fail. It says that we wrote only if a request made the change.
func (w *slotWriter) audit(ctx context.Context, request plan.Write, wasSent bool, err error) {
	switch logger := auditLogger(ctx, request, w.receipt); {
	case errors.Is(err, providers.ErrConflict):
		// An earlier attempt, whose answer was lost, may have made the route.
		logger.Info("The cloud has that route already")
	case err != nil:
	case !wasSent || w.receipt.Failed:
		// Someone else has deleted the route since our read, or an attempt of ours whose answer was lost.
		logger.Info("The cloud needed no change")
	default:
		logger.Info("Wrote to the cloud")
		if request.Action == plan.Delete {
			metrics.Deletions.WithLabelValues(metrics.KindRoute).Inc()
		}
	}
}

// auditLogger has what finds a request in the cloud's audit log, and what puts a deleted route back.
func auditLogger(ctx context.Context, request plan.Write, receipt providers.Receipt) klog.Logger {
	old, created := request.Old, request.Route
	switch request.Action {
	case plan.Create:
		old = providers.Route{}
	case plan.Delete:
		created = providers.RouteSpec{Table: old.Table, Destination: old.Destination}
	case plan.Replace, plan.Forward:
	}
	destination, _ := created.Destination.MarshalText() // Unlike String, it is empty for a write that has none.
	return klog.FromContext(ctx).WithValues(
		"action", request.Action, "node", cmp.Or(request.Node, request.FormerNode), "table", created.Table, "destination", string(destination),
		"route", sanitize.Text(cmp.Or(receipt.RouteName, old.Name)), "oldTarget", sanitize.Text(string(old.Target)), "oldHop", sanitize.Text(string(old.Hop)),
		"newTarget", created.Target.ID, "requestID", sanitize.Text(receipt.ID), "reason", sanitize.Text(request.Reason))
}

func (w *slotWriter) reportWrite(ctx context.Context, write plan.Write, err error) {
	switch {
	case err == nil:
		if node, err := w.Nodes.Lister().Get(write.Node); err == nil && w.NodeOf(node).InService() {
			metrics.Repairs.WithLabelValues(string(write.Action)).Inc()
		}
	case !errors.Is(err, providers.ErrConflict):
		auditLogger(ctx, write, w.receipt).Error(sanitize.Error(err), "Could not write to the cloud; will retry")
	}
}
