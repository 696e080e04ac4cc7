package nodeinit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

// refresh keeps what initialised Nodes say of their VMs current, until ctx is
// done. It has its own queue, so that a walk over every Node delays no join.
func (c *Controller) refresh(ctx context.Context) {
	queue := kube.NewQueue(ctx, "routegate-addresses", c.Client.CoreV1().Nodes(), c.Nodes)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { c.queueInitialized(ctx, queue) }, c.RefreshPeriod)
	queue.Work(ctx, c.RefreshWorkers, c.refreshNode)
}

// queueInitialized costs at most one lookup, and none while the route controller is making its own.
func (c *Controller) queueInitialized(ctx context.Context, queue kube.Queue) {
	all := c.Nodes.All()
	var names []string
	var keys []plan.VMKey
	for _, current := range all {
		if node := c.NodeOf(current); !node.Uninitialized && node.VM != "" {
			names, keys = append(names, node.Name), append(keys, node.VMKey())
		}
	}
	if c.Cloud.AwaitSweep(ctx, c.Cloud.Now().Add(-min(maxReadAge, c.RefreshPeriod)), keys...) != nil {
		return
	}
	for _, name := range names {
		queue.Add(name)
	}
}

func (c *Controller) refreshNode(ctx context.Context, current *v1.Node) (*v1.Node, error) {
	node := c.NodeOf(current)
	read := c.Cloud.VM(node.VMKey())
	if node.Uninitialized || node.VM == "" || !read.Found() {
		return current, nil
	}
	updates := c.Policy.UpdatesNodes && len(read.VM.Addresses) > 0
	written, err := kube.Update(ctx, c.Client.CoreV1().Nodes(), current, func(next *v1.Node) {
		if node.Exempt == "" && !node.VMWasSeen() {
			// The Node was initialised by another manager, or before this one was installed.
			plan.RecordVM(next, read.VM)
		}
		if updates {
			// A backend leaves out the labels that it could not read when the Node was initialised.
			plan.AddCloudLabels(next, read.VM, false)
		}
	})
	if err != nil || !updates {
		return written, err
	}
	addresses, err := plan.ChangedAddresses(current, read.VM)
	if err != nil {
		klog.FromContext(ctx).Error(sanitize.Error(err), "Could not refresh the node's addresses", "node", klog.KObj(current))
	}
	return kube.SetStatus(ctx, c.Client.CoreV1().Nodes(), written, addresses)
}
