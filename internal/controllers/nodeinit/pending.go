package nodeinit

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// A Node is tried again after minRetryDelay, then ever more slowly. In the
	// end all are tried together every retryPeriod, so that they share one lookup.
	minRetryDelay = 100 * time.Millisecond
	retryPeriod   = 20 * time.Second
	// warningDelay keeps a VM that the cloud is slow to list from raising a warning.
	warningDelay = 5 * time.Second
)

// The reasons of events. The first is the stock controller's, and the last kube-controller-manager's.
const (
	eventSynced      = "Synced"
	eventFailed      = "InitializationFailed"
	eventCIDRChanged = "PodCIDRChanged"
	eventNoCIDR      = "CIDRNotAvailable"
)

// pendingNode is a Node that waits for something from its VM. Only the Node's
// own worker changes it.
type pendingNode struct {
	name      string
	firstSeen time.Time
	// readAfter is when a lookup must have begun to be of use. One from before the
	// Node was seen could show an earlier VM of the same name.
	readAfter time.Time
	warned    string
}

// remember asks for the lookup before any worker is free, so that a burst of Nodes shares it.
func (c *Controller) remember(node plan.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[node.UID] != nil || node.Exempt == plan.ExemptForeign {
		return
	}
	now := c.Cloud.Now()
	c.pending[node.UID] = &pendingNode{name: node.Name, firstSeen: now, readAfter: now}
	if node.BadProviderID == "" {
		c.Cloud.WantVMs(now, node.VMKey())
	}
}

func (c *Controller) forget(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, uid)
}

func (c *Controller) retryPending() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pending := range c.pending {
		c.queue.Add(pending.name)
	}
}

func (c *Controller) pendingNode(uid types.UID) *pendingNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[uid]
}

// lookUp returns a lookup of the Node's VM, if there is one new enough. If not,
// it asks for one, and queues the Node again when that has ended.
func (c *Controller) lookUp(ctx context.Context, node plan.Node, after time.Time) (plan.VMRead, bool) {
	if node.BadProviderID != "" {
		return plan.VMRead{Began: after, Answer: providers.Answer{Err: errors.New(node.BadProviderID)}}, true
	}
	if read := c.Cloud.VM(node.VMKey()); read.Began.After(after) {
		return read, true
	}
	go func() {
		if c.Cloud.AwaitVMs(ctx, after, node.VMKey()) == nil {
			c.queue.Add(node.Name)
		}
	}()
	return plan.VMRead{}, false
}

func (c *Controller) lookAgainLater(pending *pendingNode, read plan.VMRead) {
	pending.readAfter = read.Began
	if waited := time.Since(pending.firstSeen); waited < retryPeriod/2 {
		c.queue.AddAfter(pending.name, max(waited, minRetryDelay))
	}
}

// warn says once why a Node is still waiting.
func (c *Controller) warn(ctx context.Context, node *v1.Node, pending *pendingNode, reason, failure string, cause error) {
	if message := failure + ": " + cause.Error(); pending.warned != message && time.Since(pending.firstSeen) >= warningDelay {
		pending.warned = message
		c.recorder.Announce(ctx, node, v1.EventTypeWarning, reason, message)
	}
}
