package nodelifecycle

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
)

// The reasons of events. The first is the stock controller's.
const (
	eventDeleting = "DeletingNode"
	eventHeld     = "NodeDeletionHeld"
	eventWaiting  = "NodeDeletionPending"
)

func (c *Controller) act(ctx context.Context, w *unreadyNode) error {
	switch w.decision.Action {
	case Taint, Untaint:
		w.announced = ""
		return c.setShutDown(ctx, w.node, w.decision.Action == Taint)
	case Wait:
		c.announce(ctx, w, v1.EventTypeWarning, eventWaiting)
	case Hold:
		if c.announce(ctx, w, v1.EventTypeWarning, eventHeld) {
			metrics.DeletionsHeld.WithLabelValues(metrics.KindNode, w.decision.HeldBy).Inc()
		}
	case Delete:
		return c.delete(ctx, w)
	case Leave:
	}
	return nil
}

// delete removes the Node only if it is still what it was before the deciding lookup.
func (c *Controller) delete(ctx context.Context, w *unreadyNode) error {
	if w.node.DeletionTimestamp != nil {
		// Somebody's finalizer holds it; there is nothing more to do or to look up.
		w.decision = Decision{}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err := c.Client.CoreV1().Nodes().Delete(ctx, w.node.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &w.node.UID, ResourceVersion: &w.node.ResourceVersion},
	})
	if err != nil {
		return kube.UnlessChanged(fmt.Errorf("delete node %s: %w", w.node.Name, err))
	}
	metrics.Deletions.WithLabelValues(metrics.KindNode).Inc()
	w.decision.Why = "Deleted the Node, because " + w.decision.Why
	c.announce(ctx, w, v1.EventTypeNormal, eventDeleting)
	return nil
}

func (c *Controller) setShutDown(ctx context.Context, node *v1.Node, shutDown bool) error {
	if isShutDown(node) == shutDown {
		return nil
	}
	_, err := kube.Update(ctx, c.Client.CoreV1().Nodes(), node, func(next *v1.Node) { kube.SetTaint(next, cloudproviderapi.TaintNodeShutdown, shutDown) })
	if err != nil {
		return kube.UnlessChanged(fmt.Errorf("set the shutdown taint of node %s: %w", node.Name, err))
	}
	klog.FromContext(ctx).Info("Changed the shutdown taint", "node", klog.KObj(node), "shutDown", shutDown)
	return nil
}

// announce says the decision's reason, and reports whether that is new.
func (c *Controller) announce(ctx context.Context, w *unreadyNode, kind, reason string) bool {
	if w.announced == w.decision.Why {
		return false
	}
	w.announced = w.decision.Why
	c.recorder.Announce(ctx, w.node, kind, reason, w.decision.Why+".")
	return true
}
