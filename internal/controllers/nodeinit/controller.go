// Package nodeinit gives a new Node the provider ID, labels and addresses of
// its VM, and takes the uninitialized taint off. Where pod CIDRs come from the
// cloud, or from routegate's allocator, it sets those too.
//
// It does the job of the stock cloud-node controller, and a test compares the two.
package nodeinit

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/controllers/route"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

// DefaultWorkers keeps a burst of joins from flooding the API server that also holds our lease.
const DefaultWorkers = 8

// maxReadAge is how long a lookup of a VM is reused.
const maxReadAge = time.Minute

// Options are the controller's settings.
type Options struct {
	// Workers is how many Nodes are initialised at once. No worker waits for the cloud.
	Workers int
	// RefreshWorkers bring the addresses of initialised Nodes up to date, every RefreshPeriod.
	RefreshWorkers int
	RefreshPeriod  time.Duration
}

// Controller initialises Nodes and keeps their addresses current.
type Controller struct {
	controllers.Shared
	Options
	// Routes decides each Node's gate. It is nil when there is no gate.
	Routes *route.Controller
	// Allocator is set when routegate allocates the pod CIDRs.
	Allocator Allocator

	initializer gate.Initializer
	recorder    kube.Recorder
	queue       kube.Queue
	// deleted holds a deletedNode for each name.
	deleted *lru.Cache

	mu      sync.Mutex
	pending map[types.UID]*pendingNode
	// claims holds every Node's pod CIDRs, where those come from the cloud.
	claims *plan.Fleet
}

// gateFor returns the verdict on the gate of a Node as initialisation will leave it, and how long initialisation should wait for its routes.
func (c *Controller) gateFor(next *v1.Node) (plan.Verdict, time.Duration) {
	if c.Routes == nil {
		return plan.Keep, 0
	}
	return c.Routes.AtInitialization(next)
}

// Run works until ctx is done.
func (c *Controller) Run(ctx context.Context) error {
	nodes := c.Client.CoreV1().Nodes()
	c.pending, c.deleted, c.claims = map[types.UID]*pendingNode{}, lru.New(maxDeleted), plan.NewFleet()
	c.initializer = gate.NewInitializer(gate.Gate{Nodes: nodes, TaintKey: c.Policy.TaintKey}, c.gateFor)
	// The stock controller's names, which dashboards and event filters use.
	c.recorder, c.queue = kube.NewRecorder(ctx, c.Client, "cloud-node-controller"), kube.NewQueue(ctx, "Nodes", nodes, c.Nodes)
	if c.Routes != nil {
		c.Routes.OnConfirmationChange(c.queue.Add)
	}
	for _, deleted := range c.Nodes.RecentlyDeleted() {
		c.nodeDeleted(deleted.Node, deleted.At)
	}
	if c.Allocator != nil {
		c.Allocator.OnOffer(c.queue.Add)
	}
	if err := kube.Watch(ctx, c.Nodes, c.nodeChanged); err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { c.refresh(ctx) })
	running.Go(func() { wait.Until(c.retryPending, retryPeriod, ctx.Done()) })
	c.queue.Work(ctx, c.Workers, c.syncNode)
	running.Wait()
	return nil
}

func (c *Controller) nodeChanged(old, current *v1.Node, _ bool) {
	if current == nil {
		c.forget(old.UID)
		c.nodeDeleted(old, time.Now())
		c.mu.Lock()
		defer c.mu.Unlock()
		c.claims.Remove(old.Name)
		return
	}
	node := c.NodeOf(current)
	if len(node.PodCIDRs) > 0 && (old == nil || len(plan.PodCIDRs(old)) == 0) {
		c.gotPodCIDRs(current, node)
	}
	needsVM := c.initializes(node) || c.lacksPodCIDRs(current) && node.VM != ""
	if needsVM {
		c.remember(node)
	} else {
		c.forget(node.UID)
	}
	if needsVM || len(c.missingLabels(current, node)) > 0 {
		c.queue.Add(node.Name)
	}
}

func (c *Controller) initializes(node plan.Node) bool {
	return node.Uninitialized && c.Policy.UpdatesNodes
}

// missingLabels is empty for a Node that is not initialised yet, since initialisation sets them all.
func (c *Controller) missingLabels(current *v1.Node, node plan.Node) map[string]string {
	if !c.Policy.UpdatesNodes || node.Uninitialized {
		return nil
	}
	return plan.MissingStableLabels(current)
}

func (c *Controller) syncNode(ctx context.Context, current *v1.Node) (*v1.Node, error) {
	node := c.NodeOf(current)
	if missing := c.missingLabels(current, node); len(missing) > 0 {
		return kube.Update(ctx, c.Client.CoreV1().Nodes(), current, func(next *v1.Node) { maps.Copy(next.Labels, missing) })
	}
	pending := c.pendingNode(node.UID)
	if pending == nil {
		return current, nil
	}
	read, ok := c.lookUp(ctx, node, pending.readAfter)
	if ok && time.Since(read.Began) > maxReadAge {
		// The writes have been failing for so long that the VM may have changed, so the next attempt needs a new lookup.
		pending.readAfter = read.Began
	}
	switch {
	case ok && c.initializes(node):
		return c.initialize(ctx, current, read, pending)
	case ok && c.lacksPodCIDRs(current) && node.VM != "":
		return c.setPodCIDRs(ctx, current, read, pending)
	}
	return current, nil
}

func (c *Controller) initialize(ctx context.Context, current *v1.Node, read plan.VMRead, pending *pendingNode) (*v1.Node, error) {
	const failure = "The Node cannot be initialised"
	next, addresses, err := plan.Initialized(current, read)
	if err != nil {
		c.lookAgainLater(pending, read)
		c.warn(ctx, current, pending, eventFailed, failure, err)
		return current, nil
	}
	var podCIDRs []netip.Prefix
	var delay time.Duration
	switch {
	case c.lacksPodCIDRs(current):
		// Initialisation does not wait for pod CIDRs. If the VM has none yet, setPodCIDRs follows.
		podCIDRs, _ = c.podCIDRsOfVM(current.Name, read)
	case c.Allocator != nil && len(current.Spec.PodCIDRs) == 0:
		if podCIDRs = c.Allocator.Offer(current.UID); len(podCIDRs) == 0 {
			delay = maxOfferWait - time.Since(pending.firstSeen)
		} else if _, forRoutes := c.gateFor(next); forRoutes > 0 {
			// In a burst the pod CIDRs go ahead alone. Initialisation then waits for
			// their routes, and opens the gate at once: three writes in all, and not four.
			return c.WritePodCIDRs(ctx, current, podCIDRs)
		}
	default:
		_, delay = c.gateFor(next)
	}
	if delay > 0 {
		// An offer, a confirmation or a problem queues it sooner.
		c.queue.AddAfter(current.Name, delay)
		return current, nil
	}
	if len(podCIDRs) > 0 {
		kube.SetPodCIDRs(next, podCIDRs)
	}
	plan.RecordVM(next, read.VM)
	if c.Policy.Observe {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, plan.SkippedAnnotation, "true")
	}
	written, err := c.initializer.Initialize(ctx, current, next, addresses)
	if err == nil {
		klog.FromContext(ctx).Info("Initialised node", "node", klog.KObj(current), "providerID", next.Spec.ProviderID, "podCIDRs", next.Spec.PodCIDRs)
		c.recorder.Event(current, v1.EventTypeNormal, eventSynced, "Node synced successfully")
	} else if kube.UnlessChanged(err) != nil && ctx.Err() == nil {
		c.warn(ctx, current, pending, eventFailed, failure, err)
	}
	return written, err
}
