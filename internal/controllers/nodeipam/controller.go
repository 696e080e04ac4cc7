// Package nodeipam gives each Node a pod CIDR of each IP family from the cluster CIDRs.
//
// It does the job of kube-controller-manager's allocator, for clusters such as EKS where
// that cannot be turned on. Unlike that one it knows the cloud's routes, and avoids them.
// A Node's pod CIDRs can never be changed, so whenever it is in doubt it waits.
package nodeipam

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"go4.org/netipx"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudproviderapi "k8s.io/cloud-provider/api"
	netutils "k8s.io/utils/net"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

const (
	workers = 8
	// retryPeriod is how often a Node is tried again while there is no room, or the routes cannot be read.
	retryPeriod = 5 * time.Second
	// initializationTime is how long an offer is left for the write that initialises its Node.
	initializationTime = 5 * time.Second
)

// The reasons of events. The first is kube-controller-manager's.
const (
	eventNoCIDR    = "CIDRNotAvailable"
	eventOverruled = "CIDRAssignedElsewhere"
)

// Controller allocates pod CIDRs.
type Controller struct {
	controllers.Shared
	// ReadsRoutes is false when routes are off. The manager may then have no permission to read them.
	ReadsRoutes bool
	// OnlyLeaderFrom is when every leader under another lease must have stopped.
	OnlyLeaderFrom time.Time

	queue    kube.Queue
	recorder kube.Recorder

	mu      sync.Mutex
	ledger  ledger
	onOffer func(nodeName string)
}

// Offer returns the pod CIDRs that are set aside for a Node, if any are yet.
func (c *Controller) Offer(uid types.UID) []netip.Prefix {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.ledger.nodes[uid]; e != nil {
		return e.offer
	}
	return nil
}

// OnOffer has changed called when there is an offer for a Node that this manager has yet to initialise. It may only queue the name.
func (c *Controller) OnOffer(changed func(nodeName string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onOffer = changed
}

// Run works until ctx is done.
func (c *Controller) Run(ctx context.Context) error {
	c.recorder, c.queue = kube.NewRecorder(ctx, c.Client, "routegate"), kube.NewQueue(ctx, "routegate-pod-cidrs", c.Client.CoreV1().Nodes(), c.Nodes)
	c.mu.Lock()
	c.ledger = ledger{pools: c.Policy.Pools, nodes: map[types.UID]*entry{}, freed: map[netip.Prefix]time.Time{}}
	for _, deleted := range c.Nodes.RecentlyDeleted() {
		c.ledger.noteFreed(podCIDRsOf(deleted.Node), deleted.At)
	}
	c.mu.Unlock()
	if err := kube.Watch(ctx, c.Nodes, c.nodeChanged); err != nil {
		return err
	}
	if err := pace.Sleep(ctx, nil, time.Until(c.OnlyLeaderFrom)); err != nil {
		return err
	}
	if err := c.takeOver(ctx); err != nil {
		return err
	}
	go wait.Until(c.report, retryPeriod, ctx.Done())
	c.queue.Work(ctx, workers, c.syncNode)
	return nil
}

func podCIDRsOf(node *v1.Node) (cidrs []netip.Prefix) {
	for _, text := range node.Spec.PodCIDRs {
		// The API server's own parser, which lets leading zeros pass.
		if _, network, err := netutils.ParseCIDRSloppy(text); err == nil {
			cidr, _ := netipx.FromStdIPNet(network)
			cidrs = append(cidrs, cidr)
		}
	}
	return cidrs
}

func (c *Controller) nodeChanged(old, node *v1.Node, _ bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if node == nil {
		c.ledger.release(old.UID, c.Cloud.Now())
		return
	}
	podCIDRs := podCIDRsOf(node)
	if c.ledger.observe(node.UID, podCIDRs, c.Cloud.Now()) {
		c.recorder.Eventf(node, v1.EventTypeWarning, eventOverruled,
			"Another allocator gave the Node %v. Turn that one off, or two Nodes may get one CIDR.", podCIDRs)
	}
	if len(podCIDRs) == 0 {
		c.queue.Add(node.Name)
	}
}

func (c *Controller) syncNode(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	if len(node.Spec.PodCIDRs) > 0 {
		return node, nil
	}
	// The read must be newer than the Node, so that it shows a route that another cluster has just made.
	if c.ReadsRoutes {
		if err := c.Cloud.AwaitRoutes(ctx, c.firstSeen(node.UID)); err != nil {
			return node, err
		}
	}
	if offer := c.offerToWrite(node); len(offer) > 0 {
		return c.WritePodCIDRs(ctx, node, offer)
	}
	return node, nil
}

func (c *Controller) firstSeen(uid types.UID) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.ledger.nodes[uid]; e != nil {
		return e.seen
	}
	return c.Cloud.Now()
}

// offerToWrite returns the pod CIDRs to write to a Node now. If there are none, it sees to it that the Node is queued again.
func (c *Controller) offerToWrite(node *v1.Node) []netip.Prefix {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.ledger.nodes[node.UID]
	if e == nil || len(e.podCIDRs) > 0 {
		return nil // The ledger is at another version of the Node than the cache was, and nodeChanged queues each.
	}
	if problem := c.makeOffer(e); problem != "" {
		if problem != e.warned {
			e.warned = problem
			c.recorder.Event(node, v1.EventTypeWarning, eventNoCIDR, problem)
		}
		c.queue.AddAfter(node.Name, retryPeriod)
		return nil
	}
	left := initializationTime - time.Since(e.offeredAt)
	if c.Policy.UpdatesNodes && plan.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider) && left > 0 {
		if c.onOffer != nil {
			c.onOffer(node.Name)
		}
		c.queue.AddAfter(node.Name, left)
		return nil
	}
	return e.offer
}

// makeOffer says why it could make none. The caller holds mu.
func (c *Controller) makeOffer(e *entry) (problem string) {
	if err := c.updateLedger(); err != nil {
		e.offer = nil
		return sanitize.Message("The Node gets no pod CIDR while the routes cannot be read: " + err.Error())
	}
	if full := c.ledger.makeOffer(e, time.Now()); full != nil {
		return full.Full().Message
	}
	return ""
}

func (c *Controller) updateLedger() error {
	routes := plan.RouteRead{Began: c.Cloud.Now()}
	if c.ReadsRoutes {
		routes = c.Cloud.Routes()
	}
	if !routes.Good() {
		return cmp.Or(routes.Err, errNotRead)
	}
	c.ledger.update(routes)
	return nil
}

var errNotRead = errors.New("they have not been read yet")

// report sets the gauges. While the routes cannot be read, they keep their last values.
func (c *Controller) report() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.updateLedger() != nil {
		return
	}
	for i, pool := range c.Policy.Pools {
		metrics.PodCIDRs.WithLabelValues(pool.Family()).Set(pool.Size())
		metrics.FreePodCIDRs.WithLabelValues(pool.Family()).Set(pool.Room(c.ledger.sets[i].free))
	}
}
