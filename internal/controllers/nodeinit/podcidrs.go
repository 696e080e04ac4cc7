package nodeinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// maxDeleted is more Nodes than are deleted within one stale-read window.
const maxDeleted = 5000

// deletedNode is the last Node of some name.
type deletedNode struct {
	at        time.Time
	machineID string
	podCIDRs  []netip.Prefix
}

func (c *Controller) nodeDeleted(node *v1.Node, at time.Time) {
	c.deleted.Add(node.Name, deletedNode{at, node.Status.NodeInfo.MachineID, plan.PodCIDRs(node)})
}

func (c *Controller) lastDeleted(name string) deletedNode {
	value, _ := c.deleted.Get(name)
	last, _ := value.(deletedNode)
	return last
}

// gotPodCIDRs warns when a machine has registered again with other pod CIDRs. Network plugins keep
// the old ones in their bridge and generated config, and no route leads to those any more.
func (c *Controller) gotPodCIDRs(current *v1.Node, node plan.Node) {
	if last := c.lastDeleted(node.Name); len(last.podCIDRs) > 0 && last.machineID == current.Status.NodeInfo.MachineID && !slices.Equal(last.podCIDRs, node.PodCIDRs) {
		c.recorder.Eventf(current, v1.EventTypeWarning, eventCIDRChanged, "This machine's last Node had the pod CIDRs %v, and this one has %v. "+
			"Unless its pod network was reset, its pods still get the old addresses, and nothing can reach them. "+
			"Drain the node, remove its bridge and generated CNI config, and reboot it.", last.podCIDRs, node.PodCIDRs)
	}
	if c.Policy.CloudPodCIDRs {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.claims.Put(plan.Node{Name: node.Name, PodCIDRs: node.PodCIDRs})
	}
}

func (c *Controller) lacksPodCIDRs(node *v1.Node) bool {
	return c.Policy.CloudPodCIDRs && len(node.Spec.PodCIDRs) == 0 && node.Spec.PodCIDR == ""
}

// podCIDRsOfVM returns the pod CIDRs that a Node takes from its VM, or says why it cannot. The
// field can never be corrected, so any doubt about the read is a reason to wait.
func (c *Controller) podCIDRsOfVM(name string, read plan.VMRead) ([]netip.Prefix, error) {
	if read.Err != nil {
		return nil, fmt.Errorf("look up its VM: %w", read.Err)
	}
	if read.VM.State != providers.StateRunning {
		return nil, fmt.Errorf("VM %s is %s", read.VM.ID, read.VM.State)
	}
	// A VM comes back with another range, and someone deletes its Node so that it
	// gets that one. For a while, a stale read can still show the old range.
	if deleted := c.lastDeleted(name).at; read.Began.Sub(deleted) < c.Policy.StaleReadWindow && !read.VM.Started.After(deleted) {
		return nil, errors.New("a Node of this name was deleted within --stale-read-window, so the cloud may still show its range")
	}
	cidrs, err := plan.CloudPodCIDRs(read.VM, c.Policy.ClusterRanges, c.Cloud.Traits())
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(err, c.claims.CheckFree(name, cidrs, c.Policy.ClusterRanges)); err != nil {
		return nil, err
	}
	// The ranges count as the Node's from before the write, since the cache shows them only some time after it.
	c.claims.Put(plan.Node{Name: name, PodCIDRs: cidrs})
	return cidrs, nil
}

// setPodCIDRs is for a Node that was initialised without them, or that another manager initialises.
func (c *Controller) setPodCIDRs(ctx context.Context, current *v1.Node, read plan.VMRead, pending *pendingNode) (*v1.Node, error) {
	cidrs, err := c.podCIDRsOfVM(current.Name, read)
	if err == nil {
		return c.WritePodCIDRs(ctx, current, cidrs)
	}
	c.lookAgainLater(pending, read)
	if c.Routes == nil {
		// There is no closed gate to say why the Node waits.
		c.warn(ctx, current, pending, eventNoCIDR, "The Node has no pod CIDRs yet", err)
	}
	return current, nil
}

// Allocator sets pod CIDRs aside for Nodes. It writes them by itself if initialisation does not do so soon.
type Allocator interface {
	// Offer returns nil if there are none for the Node yet.
	Offer(uid types.UID) []netip.Prefix
	OnOffer(changed func(nodeName string))
}

// maxOfferWait keeps a full cluster CIDR, or routes that cannot be read, from holding initialisation up.
const maxOfferWait = 10 * time.Second
