package gate

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

// The reasons of events, besides the causes and the warnings of package plan.
const (
	eventConfirmed = "RouteConfirmed"
	eventRepaired  = "RouteRepaired"
	eventReleased  = "GateReleased"
	eventGap       = "GateGap"
	eventExempt    = "NodeExempt"
)

// CauseAnnotation is on each event, and holds the node's cause at that time. A node in service
// has no cause in its condition, so that is how the commands learn why its repair fails.
const CauseAnnotation = "routegate.io/cause"

// announced is what events have said of one Node, so that each thing is said once.
type announced struct {
	saidProblem, saidWarning plan.Problem
	// closed is set from a sight of our taint until the opening is announced.
	closed             bool
	joined, saidExempt bool
}

func (k *Keeper) announceOpen(ctx context.Context, r *Request) {
	switch {
	case r.closed || AwaitsConfirmation(r.Node.Condition):
		k.announce(ctx, r, v1.EventTypeNormal, eventConfirmed, fmt.Sprintf("The cloud confirms that %v reaches this node.", r.Node.PodCIDRs))
	case r.saidWarning.Cause != "":
		k.announce(ctx, r, v1.EventTypeNormal, eventRepaired, fmt.Sprintf("The cloud confirms that %v reaches this node again.", r.Node.PodCIDRs))
	}
	if r.History.SeenJoining && !r.joined {
		metrics.JoinSeconds.WithLabelValues().Observe(time.Since(r.History.Since).Seconds())
	}
	r.announced = announced{joined: true}
}

// announceGap is for a node that we have just gated, and that could take pods until then.
func (k *Keeper) announceGap(ctx context.Context, r *Request) {
	if !r.Node.Gated() && !r.closed && r.History.SeenJoining && !r.History.EverConfirmed {
		k.announce(ctx, r, v1.EventTypeWarning, eventGap, fmt.Sprintf(
			"The node joined without the gate taint, so pods could be bound to it before it had a route. "+
				"Start kubelets with --register-with-taints=%s:NoSchedule.", k.Gate.TaintKey))
	}
}

// announceExemption is for a Node that would be routed if it were not for its labels, which its own kubelet may have set.
func (k *Keeper) announceExemption(ctx context.Context, r *Request) {
	if r.Node.Exempt != "" && r.Node.VM != "" && !r.saidExempt {
		r.saidExempt = true
		k.announce(ctx, r, v1.EventTypeNormal, eventExempt, fmt.Sprintf("The Node's VM is %s, but it gets no route and no gate, because %s.", r.Node.VM, r.Node.Exempt))
	}
}

func (k *Keeper) announceCause(ctx context.Context, r *Request) {
	if r.saidProblem == r.Problem {
		return
	}
	r.saidProblem = r.Problem
	kind := v1.EventTypeWarning
	if r.Problem.Cause.IsOrdinary() {
		kind = v1.EventTypeNormal
	}
	k.announce(ctx, r, kind, r.Problem.Cause, r.Problem.Message)
}

func (k *Keeper) announceWarning(ctx context.Context, r *Request, warning plan.Problem) {
	if warning.Cause != "" && warning != r.saidWarning {
		r.saidWarning = warning
		k.announce(ctx, r, v1.EventTypeWarning, warning.Cause, warning.Message)
	}
}

func (k *Keeper) announce(ctx context.Context, r *Request, kind string, reason plan.Cause, message string) {
	message = sanitize.Message(message)
	klog.FromContext(ctx).Info("Gate", "node", klog.KObj(r.Current), "reason", reason, "message", message)
	k.Recorder.AnnotatedEventf(r.Current, map[string]string{CauseAnnotation: string(r.Problem.Cause)}, kind, string(reason), "%s", message)
}
