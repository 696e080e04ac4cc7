// Package route is the route controller. It gives each Node's pod CIDRs a cloud route, and opens
// the Node's gate once a read shows the route.
//
// It is one loop. An event only records what has happened and wakes the loop. Each pass then
// decides on every node and every leftover route, so no node depends on being woken itself.
//
//	controller.go  the events and the loop
//	pass.go        one pass, and when the next one is due
//	writes.go      when cloud writes start, and their retries
//	send.go        the requests, and the check before each one
//	quota.go       who goes first when the route quota is full
//	gates.go       writes to Nodes, and what the other controllers ask
//	report.go      logs and metrics
package route

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// A pass costs in proportion to the cluster. Spacing passes in the same proportion keeps
// the cost of a burst of joins linear. The first few go at once, so a single join never waits.
const (
	unspacedPasses = 10
	spacingPerNode = 100 * time.Microsecond
	// spacingFactor times the last pass's duration is the least spacing, which matters on a slow machine.
	spacingFactor = 4
)

// standbyMemory covers a change of leader, and the period for which the last one keeps a deleted Node's route.
const standbyMemory = time.Minute

// Controller keeps routes and gates in step with the Nodes.
type Controller struct {
	controllers.Shared
	// InitializerSetsGate reports whether a new Node's gate is set by the write that initialises it.
	InitializerSetsGate func() bool
	// CheckLease fails once this process may have lost its lease.
	CheckLease func() error

	wake kube.Signal
	// gates holds the names of the Nodes whose gate may have to change.
	gates  kube.Queue
	keeper gate.Keeper
	jobs   sync.WaitGroup
	live   liveNodes

	// mu guards the rest. It is never held during a call to the cloud or the API server.
	mu sync.Mutex
	// in is what package plan decides on.
	in    plan.Input
	nodes map[string]*record
	// inOrder has the same records by pod CIDR, as the routes are, which makes a pass much faster. It is nil after a Node has come or gone.
	inOrder []*record
	// cleanup deletes leftover routes. spare fills the tables that no subnet uses, since a subnet may be moved to one at any time.
	cleanup, spare writer
	// nodesWriteSince is set while joins or repairs are writing. cleanup and spare then leave the cloud's rate limit to them.
	nodesWriteSince time.Time
	quota           quotaQueue
	sweeps          sweeps
	// nextPass is the earliest deadline that the last pass has found.
	nextPass       time.Time
	reported       reported
	onConfirmation []func(nodeName string)
}

// record is what is known of one Node.
type record struct {
	node plan.Node
	// decision is the last pass's. Its History is also changed by the end of a write, and by the probe.
	decision plan.Decision
	// undecided is set from a change of the Node until the next pass.
	undecided bool
	// published is what the gate workers were last told, and gatedSince is set while that is Close.
	published  gateState
	gatedSince time.Time
	gateMemory *gate.Memory
	writer
}

// New returns a controller.
func New(shared controllers.Shared, initializerSetsGate func() bool, checkLease func() error) *Controller {
	c := &Controller{
		Shared: shared, InitializerSetsGate: initializerSetsGate, CheckLease: checkLease,
		wake: kube.NewSignal(), nodes: map[string]*record{}, live: liveNodes{turn: make(chan struct{}, 1)},
	}
	c.in = plan.Input{Policy: c.Policy, Traits: c.Cloud.Traits(), Fleet: plan.NewFleet(), Memory: plan.Memory{
		RecentWrites: plan.RecentWrites{}, Writing: map[plan.Slot]bool{}, DeletedNodes: map[plan.PodRoute]plan.Deletion{},
	}}
	return c
}

// Run works until ctx is done. It then starts nothing new, and returns once the
// writes that are on their way to the cloud have ended.
func (c *Controller) Run(ctx context.Context) error {
	nodes := c.Client.CoreV1().Nodes()
	c.gates = kube.NewQueue(ctx, "routegate-routes", nodes, c.Nodes)
	c.keeper = gate.Keeper{
		Gate: gate.Gate{Nodes: nodes, TaintKey: c.Policy.TaintKey, Observe: c.Policy.Observe}, UpdatesNodes: c.Policy.UpdatesNodes,
		Recorder: kube.NewRecorder(ctx, c.Client, "routegate"), InitializerSetsGate: c.InitializerSetsGate,
	}
	c.onEvent(func() { c.in.Started = c.Cloud.Now() })
	if err := kube.Watch(ctx, c.Nodes, c.nodeChanged); err != nil {
		return err
	}
	c.onEvent(c.rememberDeletedAsStandby)
	c.Cloud.Listen(func(reads plan.Reads) { c.onEvent(func() { c.in.Reads = reads }) })
	c.jobs.Go(func() { c.gates.Work(ctx, gateWorkers, c.syncGate) })
	c.loop(ctx)
	c.jobs.Wait()
	return nil
}

func (c *Controller) loop(ctx context.Context) {
	spacing := rate.NewLimiter(1, unspacedPasses)
	for spacing.Wait(ctx) == nil {
		began := time.Now()
		next, nodes := c.pass(ctx)
		spacing.SetLimit(rate.Every(max(time.Duration(nodes+1)*spacingPerNode, spacingFactor*time.Since(began))))
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-time.After(time.Until(next)):
		}
	}
}

// onEvent is how every event reaches the loop: it makes the change, and has a pass follow.
func (c *Controller) onEvent(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.wake.Send()
}

func (c *Controller) nodeChanged(old, current *v1.Node, existedAtStart bool) {
	if current == nil {
		c.onEvent(func() { c.nodeDeleted(old.Name) })
		return
	}
	node := c.NodeOf(current)
	if old != nil && c.NodeOf(old).Equal(node) {
		return // A heartbeat.
	}
	c.onEvent(func() {
		r := c.nodes[node.Name]
		if now := c.Cloud.Now(); r == nil {
			r, c.inOrder = &record{gateMemory: gate.NewMemory(), writer: writer{retryAt: now}}, nil
			if existedAtStart {
				r.decision.History = plan.NewHistory(node, now)
			} else {
				r.decision.History = plan.JoiningHistory(now)
				// Initialisation asks whether this is a burst, and does not wait for a pass to count it.
				c.in.Joining++
			}
		}
		r.node, r.undecided, c.nodes[node.Name] = node, true, r
		c.in.Fleet.Put(node)
	})
}

func (c *Controller) nodeDeleted(name string) {
	r := c.nodes[name]
	if r.cancelJob != nil {
		r.cancelJob()
	}
	delete(c.nodes, name)
	c.inOrder = nil
	c.in.Fleet.Remove(name)
	c.rememberDeleted(r.node, c.Cloud.Now())
	if c.in.VM(r.node.VMKey()).VM.State == providers.StateRunning {
		// The brake keeps running VMs' routes when many Nodes are deleted at once. A delete that
		// is already queued must see this one, and the next pass may come too late to count it.
		c.in.VMsWithoutNode++
	}
	c.confirmationChanged(name)
}

// rememberDeletedAsStandby takes only the latest deletions. The last leader has dealt with the others, and
// those VMs may have joined another cluster since. If its brake was on, it takes none, so that all those routes stay.
func (c *Controller) rememberDeletedAsStandby() {
	all := c.Nodes.RecentlyDeleted()
	for _, deleted := range all {
		if time.Since(deleted.At) < standbyMemory && !c.Policy.Brakes(len(all), len(all)+c.in.Fleet.Managed()) {
			c.rememberDeleted(c.NodeOf(deleted.Node), deleted.At)
		}
	}
}

// rememberDeleted keeps the proof that the Node's routes are the cluster's.
func (c *Controller) rememberDeleted(node plan.Node, at time.Time) {
	// A Node that goes before it is initialised was routed to the VM that has its name.
	vm := &c.in.VM(node.VMKey()).VM
	for _, cidr := range node.PodCIDRs {
		if id := cmp.Or(node.VM, vm.ID); id != "" && node.Exempt == "" && !slices.Contains(vm.PodCIDRs, cidr) {
			c.in.DeletedNodes[plan.PodRoute{VM: id, CIDR: cidr}] = plan.Deletion{Node: node.Name, At: at}
		}
	}
}

// ReadRoutesNow has the routes read without waiting for the period to end.
func (c *Controller) ReadRoutesNow() { c.Cloud.WantRoutes(c.Cloud.Now()) }
