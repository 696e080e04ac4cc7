// Package gate is the only writer of the NetworkUnavailable condition and of the gate taint.
//
// Every write names the UID and resourceVersion of the Node that it was decided
// on, keeps other writers' conditions and taints, and is skipped when it would
// change nothing. Each method returns the Node as its last good write left it.
package gate

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

// reasonNoRouteCreated is the stock route controller's reason for a True.
const reasonNoRouteCreated = "NoRouteCreated"

// Gate opens and closes Nodes.
type Gate struct {
	Nodes    corev1.NodeInterface
	TaintKey string
	// Observe is --gate=observe. Each Node whose taint is then lifted gets plan.SkippedAnnotation.
	Observe bool
}

// Close taints the Node, then says why in its condition.
func (g Gate) Close(ctx context.Context, node *v1.Node, problem plan.Problem) (*v1.Node, error) {
	node, err := g.Taint(ctx, node)
	if err != nil || plan.ConditionOf(node) == Closed(problem) {
		return node, err
	}
	return kube.SetStatus(ctx, g.Nodes, node, nil, nodeCondition(node, Closed(problem)))
}

// Closed returns the condition that Close writes.
func Closed(problem plan.Problem) plan.Condition {
	problem.Message = sanitize.Message(problem.Message)
	return plan.Condition{Status: v1.ConditionTrue, Problem: problem}
}

// Taint closes the gate and leaves the condition alone.
func (g Gate) Taint(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	return kube.Update(ctx, g.Nodes, node, func(next *v1.Node) { kube.SetTaint(next, g.TaintKey, true) })
}

// isOthersFalse is true of a network plugin's False. Some installers wait for the route controller's reason.
func isOthersFalse(c plan.Condition) bool {
	return c.Status == v1.ConditionFalse && c.Cause != plan.RoutesConfirmed.Cause
}

// AwaitsConfirmation reports whether this condition keeps a confirmed Node out of service until Open rewrites it.
func AwaitsConfirmation(c plan.Condition) bool {
	if c.Status == v1.ConditionTrue {
		// The controller that we replace will not come back to clear its own True.
		return c.ClosedByUs() || c.Cause == reasonNoRouteCreated
	}
	return c.Status != v1.ConditionFalse
}

// IsClosed reports whether the Node has anything for Release to take away.
func (g Gate) IsClosed(node *v1.Node) bool {
	return plan.HasTaint(node, g.TaintKey) || plan.ConditionOf(node).ClosedByUs()
}

// Release takes away our taint and our True. It removes the condition, because
// a False would claim a route that nobody has seen.
func (g Gate) Release(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	if !g.IsClosed(node) {
		return node, nil
	}
	if plan.ConditionOf(node).ClosedByUs() {
		var err error
		if node, err = kube.RemoveCondition(ctx, g.Nodes, node, v1.NodeNetworkUnavailable); err != nil {
			return node, err
		}
	}
	return kube.Update(ctx, g.Nodes, node, g.lift)
}

// lift removes our taint from the object, and the one that mirrors the condition.
// kube-controller-manager would get to that one, but only at about ten nodes a second.
func (g Gate) lift(next *v1.Node) {
	if g.Observe && plan.HasTaint(next, g.TaintKey) {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, plan.SkippedAnnotation, "true")
	}
	kube.SetTaint(next, g.TaintKey, false)
	if plan.ConditionOf(next).Status != v1.ConditionTrue {
		next.Spec.Taints = slices.DeleteFunc(next.Spec.Taints, func(t v1.Taint) bool {
			return t.Key == v1.TaintNodeNetworkUnavailable && t.Effect == v1.TaintEffectNoSchedule
		})
	}
}

// ReleaseAll releases every gated Node, and every one that arrives gated, until
// ctx is done. It needs no cloud, so it works in whatever trouble the cloud is.
func (g Gate) ReleaseAll(ctx context.Context, informer coreinformers.NodeInformer) error {
	return kube.Enforce(ctx, "routegate-release", g.Nodes, informer, g.IsClosed, func(ctx context.Context, node *v1.Node) (*v1.Node, error) {
		written, err := g.Release(ctx, node)
		if err == nil && written != node {
			klog.FromContext(ctx).Info("Released node", "node", klog.KObj(node))
		}
		return written, err
	})
}

// nodeCondition returns the condition as it is to be written on this Node.
func nodeCondition(node *v1.Node, want plan.Condition) v1.NodeCondition {
	now := metav1.Now()
	condition := v1.NodeCondition{
		Type: v1.NodeNetworkUnavailable, Status: want.Status, Reason: string(want.Cause), Message: want.Message,
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	if plan.ConditionOf(node).Status == want.Status {
		condition.LastTransitionTime = metav1.NewTime(plan.ConditionSince(node))
	}
	return condition
}
