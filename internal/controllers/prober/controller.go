// Package prober is the manager's side of the probe. It tells each node's probe
// which peers to call, and turns the results into two decisions: whether a new
// node's gate may open (newnode.go), and whether a node in service is cut off
// (inservice.go). See internal/probe for the protocol.
//
// One loop looks at every node. It waits for no request: requests.go talks to
// the probes, and marks.go writes to the Nodes.
package prober

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
)

const (
	// tick is how often deadlines are looked at, while some node has one.
	tick = time.Second
	// After a pass the loop rests for minRest plus restFactor times the pass's duration.
	// Changes that come together then share a pass, and a large cluster does not keep a core busy.
	minRest     = time.Millisecond
	restFactor  = 4
	markWorkers = 4
)

// Routes is the route controller. It says which nodes the cloud confirms, and takes the results for new nodes.
type Routes interface {
	Confirmation(nodeName string) (plan.Confirmation, bool)
	OnConfirmationChange(func(nodeName string))
	SetProbeResult(nodeName string, result plan.ProbeResult)
	ReadRoutesNow()
}

// Config is what a Controller works with.
type Config struct {
	Options
	// Client is for the probe's pods and for events.
	Client kubernetes.Interface
	Nodes  *kube.NodeCache
	// NodeWriter is nil if nothing may be written to a Node.
	NodeWriter corev1.NodeInterface
	Routes     Routes
	// GateTaint is the key of the gate's taint.
	GateTaint string
	// FirewallRemedy names what usually drops pod traffic on this cloud.
	FirewallRemedy string
	// Warn reports a fault of the whole cluster.
	Warn func(reason, message string)
}

// Controller probes nodes.
type Controller struct {
	Config
	wake     kube.Signal
	pods     *podCache
	recorder kube.Recorder
	// marks queues the Nodes whose condition or taint must be written.
	marks      kube.Queue
	background sync.WaitGroup
	started    time.Time
	// budgets keep a fault that affects thousands of nodes from flooding the API server.
	budgets    map[urgency]*rate.Limiter
	routeReads *rate.Limiter

	// mu guards the fields below, and is locked for the whole of a pass.
	mu    sync.Mutex
	nodes map[string]*nodeState
	// workedAt is when two nodes in service were last shown to pass with each other.
	workedAt map[family]time.Time
	// widespread lasts while too many nodes fail for any to be tainted, and warned is set once that has been said.
	widespread lasting
	warned     bool
}

// New returns a Controller that has not started.
func New(config Config) *Controller {
	shared := rate.NewLimiter(10, 20)
	c := &Controller{
		Config: config, wake: kube.NewSignal(),
		budgets:    map[urgency]*rate.Limiter{firstForNewNode: rate.NewLimiter(rate.Inf, 0), forDecision: shared, forNewPeers: shared, routine: rate.NewLimiter(1, 5)},
		routeReads: rate.NewLimiter(rate.Every(routeReadSpacing), 1),
		nodes:      map[string]*nodeState{}, workedAt: map[family]time.Time{},
	}
	config.Routes.OnConfirmationChange(func(string) { c.wake.Send() })
	return c
}

// Run probes until ctx is done.
func (c *Controller) Run(ctx context.Context) (err error) {
	defer c.background.Wait()
	c.marks = kube.NewQueue(ctx, "probe", c.NodeWriter, c.Nodes)
	metrics.StartProbing()
	c.started, c.recorder = time.Now(), kube.NewRecorder(ctx, c.Client, "routegate-probe")
	if c.pods, err = watchPods(ctx, c.Client, c.Namespace, c.wake.Send); err != nil {
		return err
	}
	err = kube.Watch(ctx, c.Nodes, func(old, node *v1.Node, _ bool) {
		if old == nil || node == nil || c.factsOf(old) != c.factsOf(node) {
			c.wake.Send()
		}
	})
	if err != nil {
		return err
	}
	c.background.Go(func() { c.marks.Work(ctx, markWorkers, c.writeMark) })
	for ctx.Err() == nil {
		began := time.Now()
		var deadline <-chan time.Time
		if atRest := c.pass(ctx, began); !atRest {
			deadline = time.After(tick)
		}
		time.Sleep(minRest + restFactor*time.Since(began))
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-deadline:
		}
	}
	return nil
}

// pass looks at every node, and reports whether there is nothing to do until something changes.
func (c *Controller) pass(ctx context.Context, now time.Time) (atRest bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.refresh(now)
	c.choosePeers(all, now)
	c.judgeNodesInService(ctx, all, now)
	c.judgeNewNodes(ctx, all, now)
	c.startRequests(ctx, all, now)

	atRest = true
	failing := map[plan.Cause]int{}
	var failingNames, cutOffNames []string
	for _, s := range all {
		if s.failure.lasted(now, reportAfter) {
			failing[s.problem.Cause]++
			failingNames = append(failingNames, s.node.Name)
		}
		if s.markedAsCutOff() {
			cutOffNames = append(cutOffNames, s.node.Name)
		}
		c.queueMark(s, now)
		atRest = atRest && s.atRest(now)
	}
	slices.Sort(failingNames)
	slices.Sort(cutOffNames)
	metrics.NameNodes(metrics.ProblemProbe, failingNames)
	metrics.NameNodes(metrics.ProblemCutOff, cutOffNames)
	for cause := range plan.Remedies {
		if cause.IsProbe() && cause != plan.CauseProbePending {
			metrics.ProbeFailingNodes.WithLabelValues(string(cause)).Set(float64(failing[cause]))
		}
	}
	return atRest
}

// announce records an event on the Node, and logs it. Only warnings are logged at the default verbosity.
func (c *Controller) announce(ctx context.Context, s *nodeState, kind, reason, message string) {
	if kind == v1.EventTypeNormal {
		ctx = klog.NewContext(ctx, klog.FromContext(ctx).V(2))
	}
	c.recorder.Announce(ctx, s.node, kind, reason, message)
}
