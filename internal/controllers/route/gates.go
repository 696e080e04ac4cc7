package route

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/plan"
)

// gateWorkers wait only on the API server. Reads and writes of the cloud never wait for them.
const gateWorkers = 16

// gateState is the part of a decision that the gate workers and the other controllers act on.
type gateState struct {
	verdict          plan.Verdict
	problem, warning plan.Problem
	confirmation     plan.Confirmation
}

// publish queues the node's gate if the Node or the decision has changed.
func (c *Controller) publish(r *record) {
	d := &r.decision
	state := gateState{d.Verdict, d.Problem, d.Warning, d.History.Confirmation}
	if state != r.published || r.undecided {
		c.gates.Add(r.node.Name)
	}
	// In a burst, initialisation waits for a confirmation, but not for a node that turns out to be stuck.
	if state.confirmation != r.published.confirmation || r.node.Uninitialized && state != r.published {
		c.confirmationChanged(r.node.Name)
	}
	r.published, r.undecided = state, false
	switch {
	case d.Verdict != plan.Close:
		r.gatedSince = time.Time{}
	case !r.gatedSince.IsZero():
	case r.node.Condition.ClosedByUs():
		r.gatedSince = r.node.ConditionSince
	default:
		r.gatedSince = c.in.Now
	}
}

func (c *Controller) confirmationChanged(name string) {
	for _, changed := range c.onConfirmation {
		changed(name)
	}
}

// syncGate takes the decision only now, since the node may have waited long in the queue.
func (c *Controller) syncGate(ctx context.Context, current *v1.Node) (*v1.Node, error) {
	request := c.gateRequest(current)
	if request == nil {
		return current, nil // The pass that decides on this version of the Node will queue it again.
	}
	written, err := c.keeper.Apply(ctx, request)
	if request.After > 0 {
		c.gates.AddAfter(current.Name, request.After)
	}
	return written, err
}

func (c *Controller) gateRequest(current *v1.Node) *gate.Request {
	node := c.NodeOf(current)
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.nodes[node.Name]; r != nil && !r.undecided && r.node.Equal(node) {
		return &gate.Request{Current: current, Node: node, Decision: r.decision, Memory: r.gateMemory}
	}
	return nil
}

// AtInitialization decides on a Node as initialisation is about to leave it. It returns the verdict
// on its gate, and how long initialisation should wait for its routes.
func (c *Controller) AtInitialization(next *v1.Node) (verdict plan.Verdict, delay time.Duration) {
	node := c.NodeOf(next)
	if node.Exempt != "" {
		return plan.Keep, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.nodes[node.Name]
	// A Node that --node-selector exempts until it has its labels gets no route before then.
	if r == nil || r.node.UID != node.UID || r.node.Exempt != "" {
		return plan.Close, 0
	}
	in := c.in
	in.Now, node.Uninitialized = c.Cloud.Now(), true
	d := in.ForNode(node, r.decision.History)
	return d.Verdict, in.InitializationDelay(&d)
}

// Confirmation returns the node's confirmation, while the last reads that could tell have confirmed it.
func (c *Controller) Confirmation(nodeName string) (plan.Confirmation, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.nodes[nodeName]; r != nil {
		return r.published.confirmation, r.published.confirmation != plan.Confirmation{}
	}
	return plan.Confirmation{}, false
}

// OnConfirmationChange has changed called when the answer of Confirmation or AtInitialization may
// have changed. It is called during a pass, so it may only queue the name, and must not call the controller.
func (c *Controller) OnConfirmationChange(changed func(nodeName string)) {
	c.onEvent(func() { c.onConfirmation = append(c.onConfirmation, changed) })
}

// SetProbeResult takes the probe's result for a node. One for an earlier confirmation is dropped.
func (c *Controller) SetProbeResult(nodeName string, result plan.ProbeResult) {
	c.onEvent(func() {
		if r := c.nodes[nodeName]; r != nil && result.For == r.decision.History.Confirmation {
			r.decision.History = r.decision.History.WithProbe(result)
		}
	})
}
