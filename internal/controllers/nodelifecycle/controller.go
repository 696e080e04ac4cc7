package nodelifecycle

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

const (
	// minPassInterval gathers Nodes that turn unready together into one pass.
	minPassInterval = 100 * time.Millisecond
	// A pass may read every VM, so passes are further apart in a larger cluster.
	intervalPerNode = time.Millisecond
)

// Controller watches the VMs of unready Nodes.
type Controller struct {
	controllers.Shared
	Options

	recorder kube.Recorder
	// Only the running pass touches these.
	unready map[types.UID]*unreadyNode
	braking bool
}

// Run works until ctx is done.
func (c *Controller) Run(ctx context.Context) error {
	c.recorder, c.unready = kube.NewRecorder(ctx, c.Client, "routegate"), map[types.UID]*unreadyNode{}
	due := kube.NewSignal()
	c.setBrake(ctx, 0, 0)
	err := kube.Watch(ctx, c.Nodes, func(_, node *v1.Node, _ bool) {
		if node != nil && (!plan.IsReady(node) || isShutDown(node)) {
			due.Send()
		}
	})
	if err != nil {
		return err
	}
	ticker := time.NewTicker(c.MonitorPeriod)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := c.pass(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not update a Node; will retry")
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(max(minPassInterval, time.Duration(len(c.Nodes.All()))*intervalPerNode), c.MonitorPeriod)):
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-due:
		}
	}
	return nil
}

func isShutDown(node *v1.Node) bool { return plan.HasTaint(node, cloudproviderapi.TaintNodeShutdown) }
