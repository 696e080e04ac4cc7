package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/routegate/routegate/internal/controllers/failover"
	"github.com/routegate/routegate/internal/controllers/labelrules"
	"github.com/routegate/routegate/internal/controllers/nodeipam"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

// adoptTaintKey takes the settings of an installed routegate. Releasing nodes is the emergency exit, so it goes on without them.
func (c *cleaner) adoptTaintKey() {
	managers, err := c.managers()
	if err == nil {
		c.source, err = managers.Choose(c.managerID, managers.Routegates)
	}
	if err == nil {
		err = c.adoptFlags(c.source, "gate-taint-key", "leader-elect-resource-name", "leader-elect-resource-namespace")
	}
	if !c.flags.Changed("gate-taint-key") {
		c.Warnings.addError("Assuming that the gate's taint is "+c.options.Routes.TaintKey+". If you changed it, add --gate-taint-key. routegate's settings were not read", err)
	}
}

// cleanUpNodes needs no cloud.
func (c *cleaner) cleanUpNodes(ctx context.Context) error {
	c.adoptTaintKey()
	nodes, err := c.listNodes(ctx)
	if err != nil {
		return err
	}
	if err := cmp.Or(c.options.Routes.Validate(), c.refuseUnderLeader(ctx)); err != nil {
		return err
	}
	g := gate.Gate{Nodes: c.kube.CoreV1().Nodes(), TaintKey: c.options.Routes.TaintKey}
	for i, node := range nodes {
		removal := &nodeRemoval{State: stateListed, Node: node.Name, Removes: marksOn(node, g.TaintKey)}
		if len(removal.Removes) == 0 {
			continue
		}
		c.Nodes = append(c.Nodes, removal)
		if c.yes {
			c.progress.sayf("Cleaning Node %d of %d", i+1, len(nodes))
			removal.State = stateDone
			if err := unmark(ctx, g, node.Name); err != nil && !apierrors.IsNotFound(err) {
				removal.State, removal.Error = stateFailed, err.Error()
			}
		}
	}
	return nil
}

func marksOn(node *v1.Node, taintKey string) []string {
	var marks []string
	note := func(present bool, mark string) {
		if present {
			marks = append(marks, mark)
		}
	}
	note(plan.HasTaint(node, taintKey), "taint "+taintKey)
	note(failover.Tainted(node), "taint "+v1.TaintNodeOutOfService)
	note(plan.ConditionOf(node).ClosedByUs(), "condition NetworkUnavailable")
	note(plan.HasTaint(node, prober.Taint), "taint "+prober.Taint)
	note(prober.ProblemOn(node).Cause != "", "condition "+string(kube.PodNetworkProblem))
	cleaned := node.DeepCopy()
	removeMetadata(cleaned)
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		note(!metav1.HasLabel(cleaned.ObjectMeta, key), "label "+key)
	}
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		note(!metav1.HasAnnotation(cleaned.ObjectMeta, key), "annotation "+key)
	}
	return marks
}

// removeMetadata takes away the labels that rules have set, and routegate's annotations.
func removeMetadata(node *v1.Node) {
	labelrules.Set{}.Apply(node)
	delete(node.Annotations, plan.VMAnnotation)
	delete(node.Annotations, plan.SkippedAnnotation)
	delete(node.Annotations, nodeipam.FenceAnnotation)
}

func unmark(ctx context.Context, g gate.Gate, name string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := g.Nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node, err = g.Release(ctx, node); err != nil {
			return err
		}
		if node, err = prober.Unmark(ctx, g.Nodes, node); err != nil {
			return err
		}
		_, err = kube.Update(ctx, g.Nodes, node, func(next *v1.Node) {
			failover.Lift(next)
			removeMetadata(next)
		})
		return err
	})
}
