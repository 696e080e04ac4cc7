package prober

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

// Taint keeps new pods off a node in service that is cut off. It is not the
// gate's taint, which autoscalers read as "still starting".
const Taint = "routegate.io/pod-network-problem"

// mark is how a Node shows that it is at fault: the condition PodNetworkProblem, and the Taint.
// A later leader reads it back from the Node. The zero mark has no condition and no taint.
type mark struct {
	problem plan.Problem
	tainted bool
}

func markOn(node *v1.Node) mark {
	return mark{problem: ProblemOn(node), tainted: plan.HasTaint(node, Taint)}
}

func (s *nodeState) marked() bool { return s.mark != mark{} }

// markedAsCutOff leaves out a new node, whose mark only keeps its gate closed.
func (s *nodeState) markedAsCutOff() bool { return s.marked() && !s.gated }

// ProblemOn returns what the Node's condition PodNetworkProblem says, if the probe has set it.
func ProblemOn(node *v1.Node) plan.Problem {
	if c := plan.NodeCondition(node, kube.PodNetworkProblem); c.Status == v1.ConditionTrue && plan.Cause(c.Reason).IsProbe() {
		return plan.Problem{Cause: plan.Cause(c.Reason), Message: c.Message}
	}
	return plan.Problem{}
}

func sanitized(problem plan.Problem) plan.Problem {
	problem.Message = sanitize.Message(problem.Message)
	return problem
}

// write returns the Node as the last good write left it.
func (m mark) write(ctx context.Context, client corev1.NodeInterface, node *v1.Node) (*v1.Node, error) {
	node, err := kube.Update(ctx, client, node, func(next *v1.Node) { kube.SetTaint(next, Taint, m.tainted) })
	switch {
	case err != nil || ProblemOn(node) == m.problem:
		return node, err
	case m.problem.Cause == "":
		return kube.RemoveCondition(ctx, client, node, kube.PodNetworkProblem)
	}
	now := metav1.Now()
	return kube.SetStatus(ctx, client, node, nil, v1.NodeCondition{
		Type: kube.PodNetworkProblem, Status: v1.ConditionTrue, Reason: string(m.problem.Cause), Message: m.problem.Message,
		LastHeartbeatTime: now, LastTransitionTime: now,
	})
}

func (c *Controller) queueMark(s *nodeState, now time.Time) {
	// The cache takes a moment to show a write that worked. One that failed is queued already, with a delay.
	if c.NodeWriter != nil && s.mark != s.onNode && now.Sub(s.markQueuedAt) >= tick && c.marks.NumRequeues(s.node.Name) == 0 {
		s.markQueuedAt = now
		c.marks.Add(s.node.Name)
	}
}

func (c *Controller) writeMark(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	wanted := markOn(node)
	c.mu.Lock()
	if s := c.nodes[node.Name]; s != nil && s.node.UID == node.UID {
		wanted = s.mark
	}
	c.mu.Unlock()
	return wanted.write(ctx, c.NodeWriter, node)
}

// Unmark removes the probe's condition and taint from a Node.
func Unmark(ctx context.Context, client corev1.NodeInterface, node *v1.Node) (*v1.Node, error) {
	return mark{}.write(ctx, client, node)
}

// UnmarkAll removes them from every Node, until ctx is done. It needs no cloud and no probe.
func UnmarkAll(ctx context.Context, client corev1.NodeInterface, informer coreinformers.NodeInformer) error {
	marked := func(node *v1.Node) bool { return markOn(node) != mark{} }
	return kube.Enforce(ctx, "probe-release", client, informer, marked, func(ctx context.Context, node *v1.Node) (*v1.Node, error) {
		return Unmark(ctx, client, node)
	})
}
