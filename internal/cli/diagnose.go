package cli

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

// decide is package plan's decision, with what only the other controllers know.
func (v *view) decide(node plan.Node) plan.Decision {
	history := plan.NewHistory(node, v.since)
	// If a write fails for a node that is in service, or while the gate is off, only an event says why.
	if event := v.routeEvents[node.UID]; event != nil && !node.Gated() {
		if cause := plan.Cause(event.Annotations[gate.CauseAnnotation]); cause.IsWriteFailure() || cause == plan.CauseNodeListFailed {
			history.Failure = plan.Problem{Cause: cause, Message: event.Message}
		}
	}
	d := v.ForNode(node, history)
	// The Node's condition is all that a command can see of the probe.
	if d.Evidence == plan.Confirmed && waitsForProbe(node) && (d.Problem.Cause == "" || d.Problem.Cause == plan.CauseProbePending) && !v.Policy.Observe {
		d.Problem, d.Verdict = node.Condition.Problem, plan.Close
	}
	// A route that is still missing would come by itself, so this is the more useful answer.
	if obstacle := v.initializationObstacle(node); obstacle.Cause != "" && d.Problem.Cause.IsOrdinary() {
		d.Problem = obstacle
	}
	return d
}

func waitsForProbe(node plan.Node) bool {
	return node.Gated() && node.Condition.Status == v1.ConditionTrue && node.Condition.Cause.IsProbe()
}

// initializationObstacle says why a Node cannot be initialised, although its VM was found.
func (v *view) initializationObstacle(node plan.Node) plan.Problem {
	read := v.VM(node.VMKey())
	if !node.Uninitialized || node.Exempt == plan.ExemptForeign || !read.Found() {
		return plan.Problem{}
	}
	_, _, err := plan.Initialized(v.nodes[node.Name], *read)
	if err == nil {
		return plan.Problem{}
	}
	problem := plan.Problem{Cause: plan.CauseNotInitialized, Message: fmt.Sprintf("The Node cannot be initialised: %v.", err)}
	if node.NodeIP != "" && len(read.VM.Addresses) > 0 {
		problem.Cause = plan.CauseNodeIPNotOnVM
	}
	return problem
}

// onlyWaits reports whether a running manager would open the node's gate with nobody's help.
func (v *view) onlyWaits(node plan.Node, d plan.Decision) bool {
	return d.Problem == plan.Pending || d.Problem.Cause == plan.CauseProbePending || d.Problem.Cause == plan.CausePeersNotRouted ||
		d.Problem.Cause == plan.CauseNotInitialized && v.initializationObstacle(node).Cause == ""
}

// latestEvents returns each Node's latest event that matches. The field selector spares us most of the others.
func (v *view) latestEvents(ctx context.Context, selector string, matches func(*v1.Event) bool) map[types.UID]*v1.Event {
	latest := map[types.UID]*v1.Event{}
	// Events only add detail, so the answer stands without them.
	_ = kube.EachItem(ctx, v.kube.CoreV1().Events("").List, metav1.ListOptions{FieldSelector: "involvedObject.kind=Node," + selector}, func(event *v1.Event) {
		last := latest[event.InvolvedObject.UID]
		// Timestamps count whole seconds. An event's name ends in a finer one.
		if matches(event) && (last == nil || cmp.Or(event.LastTimestamp.Compare(last.LastTimestamp.Time), cmp.Compare(event.Name, last.Name)) > 0) {
			latest[event.InvolvedObject.UID] = event
		}
	})
	return latest
}

// foreignOnOurVMs describes the Nodes that run on the cluster's VMs, and are exempt for a provider ID such as rke2://node-a.
func (v *view) foreignOnOurVMs() (nodes []string) {
	for _, node := range v.Fleet.Nodes() {
		if read := v.VM(node.VMKey()); node.Exempt == plan.ExemptForeign && read.Found() && read.VM.Unroutable == "" {
			nodes = append(nodes, fmt.Sprintf("%s (%s, on VM %s)", node.Name, v.nodes[node.Name].Spec.ProviderID, read.VM.ID))
		}
	}
	return nodes
}

const (
	foreignProblem = "Nodes run on the cluster's VMs, but get no route because their provider ID is another provider's"
	foreignRemedy  = "Stop whatever sets that provider ID, then " + plan.Rejoin + ". If the provider ID is intended, label the Node " + plan.IgnoreLabel + "."
)
