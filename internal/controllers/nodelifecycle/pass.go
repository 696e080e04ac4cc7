package nodelifecycle

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// maxLookupGap is how far lookups slow down for a Node that stays unready.
	maxLookupGap     = time.Minute
	concurrentWrites = 16
	byIDTimeout      = 2 * time.Minute
)

// unreadyNode is what is remembered of one unready Node.
type unreadyNode struct {
	// node is the Node as it was before this pass's lookups.
	node *v1.Node
	plan.Node

	// since is when the Node was first seen unready, or else fell silent.
	since time.Time

	// decision was made at decidedAt, and announced is the last reason that an event gave.
	decision  Decision
	decidedAt time.Time
	announced string
}

// pass looks up the VMs that are due, all in one batch, and acts on the answers.
func (c *Controller) pass(ctx context.Context) error {
	all := c.Nodes.All()
	recovered := c.survey(all)
	start := c.Cloud.Now()
	var due []*unreadyNode
	for _, w := range c.unready {
		if read := c.Cloud.VM(w.VMKey()); c.isDue(w, read, start) {
			due = append(due, w)
		} else if read.Found() {
			c.decide(w, Evidence{VM: w.VM, Answer: read.Answer, At: start})
		}
	}
	for w, e := range c.gather(ctx, start, due, all) {
		c.decide(w, e)
	}

	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for _, node := range recovered {
		writes.Go(func() error { return c.setShutDown(ctx, node, false) })
	}
	held := 0
	for _, w := range c.unready {
		if w.decision.Action == Hold {
			held++
		}
		if w.decidedAt.Equal(start) {
			writes.Go(func() error { return c.act(ctx, w) })
		}
	}
	metrics.DeletionsOnHold.WithLabelValues(metrics.KindNode).Set(float64(held))
	return writes.Wait()
}

// survey brings the unready Nodes up to date with the cache. It returns the Ready
// Nodes that still have the shutdown taint.
func (c *Controller) survey(all []*v1.Node) (recovered []*v1.Node) {
	unready := map[types.UID]bool{}
	for _, current := range all {
		if plan.IsReady(current) && !isShutDown(current) {
			continue
		}
		node := c.NodeOf(current)
		// Even on an exempt Node: the taint may be ours from before, and nobody else would lift it.
		if node.VM != "" && node.Ready {
			recovered = append(recovered, current)
		}
		// A spot VM can die before its Node is initialised, and only its name is known then.
		identified := node.VM != "" || node.BadProviderID == "" && node.IsSilent()
		if node.Exempt != "" || !identified || node.Ready {
			continue
		}
		unready[node.UID] = true
		if w := c.unready[node.UID]; w == nil || w.VMKey() != node.VMKey() || w.IsSilent() != node.IsSilent() {
			c.unready[node.UID] = &unreadyNode{since: c.Cloud.Now()}
		}
		c.unready[node.UID].node, c.unready[node.UID].Node = current, node
	}
	maps.DeleteFunc(c.unready, func(uid types.UID, _ *unreadyNode) bool { return !unready[uid] })
	return recovered
}

// fleet returns the VM of every managed Node.
func (c *Controller) fleet(all []*v1.Node) (keys []plan.VMKey) {
	for _, current := range all {
		if node := c.NodeOf(current); node.Exempt == "" && node.VM != "" {
			keys = append(keys, node.VMKey())
		}
	}
	return keys
}

// isDue reports whether the VM needs a lookup of our own. The route controller's lookups stand in for ours while they find the VM.
func (c *Controller) isDue(w *unreadyNode, read plan.VMRead, now time.Time) bool {
	last := w.decidedAt
	if read.Found() {
		last = read.Began
	}
	// Lookups slow down as a Node stays as it is.
	gap := max(c.MonitorPeriod, min(now.Sub(w.since)/2, maxLookupGap))
	switch {
	case !w.IsSilent():
		// A joining Node is unready until its network plugin starts. One more list for each join would use up GCE's quota.
		gap = max(gap, maxLookupGap)
	case last.Before(w.since), last.Before(w.decision.Due) && !now.Before(w.decision.Due):
		return true
	case w.decision.Action != Hold && read.Missing():
		gap = c.MonitorPeriod
	}
	// Half a period of slack keeps a late tick from skipping a turn.
	return now.Sub(last) >= gap-c.MonitorPeriod/2
}

// gather reads the cloud for the unready Nodes. It returns nothing if it is cut short.
func (c *Controller) gather(ctx context.Context, start time.Time, due []*unreadyNode, all []*v1.Node) map[*unreadyNode]Evidence {
	if len(due) == 0 && !c.braking {
		return nil
	}
	fleet := c.fleet(all)
	var keys []plan.VMKey
	for _, w := range due {
		keys = append(keys, w.VMKey())
	}
	missing := func(key plan.VMKey) bool { return c.Cloud.VM(key).Missing() }
	// If one is missing, read them all: that shows whether the credentials see any VM, and how many are missing.
	if !slices.ContainsFunc(keys, missing) && c.Cloud.AwaitSweep(ctx, start, keys...) != nil {
		return nil
	}
	if slices.ContainsFunc(keys, missing) && c.Cloud.AwaitSweep(ctx, start, slices.Concat(fleet, keys)...) != nil {
		return nil
	}
	notFound, verified := 0, false
	for _, key := range fleet {
		read := c.Cloud.VM(key)
		verified = verified || read.Found() && read.Began.After(start)
		if read.Missing() {
			notFound++
		}
	}
	c.setBrake(ctx, notFound, len(fleet))
	return c.evidenceFor(ctx, start, due, verified)
}

// evidenceFor asks again, by its ID, for each VM that may cost its Node, since lists leave VMs out by mistake.
func (c *Controller) evidenceFor(ctx context.Context, start time.Time, due []*unreadyNode, verified bool) map[*unreadyNode]Evidence {
	evidence, gone := map[*unreadyNode]Evidence{}, GoneVMs(c.Cloud.Routes())
	unlisted := sets.New[providers.VMID]()
	for _, w := range due {
		read := c.Cloud.VM(w.VMKey())
		e := NewEvidence(w.Node, read, gone, start)
		e.Braking, e.CredentialsVerified = c.braking, e.CredentialsVerified || verified
		evidence[w] = e
		if read.Missing() && e.CredentialsVerified && e.Silent && e.VM != "" {
			unlisted.Insert(e.VM)
		}
	}
	if len(unlisted) == 0 {
		return evidence
	}
	ctx, cancel := context.WithTimeout(ctx, byIDTimeout)
	defer cancel()
	answers := c.Cloud.GetVMs(ctx, sets.List(unlisted))
	for w, e := range evidence {
		if unlisted.Has(e.VM) {
			e.Answer = inventory.AnswerFor(answers, e.VM)
			evidence[w] = e
		}
	}
	return evidence
}

func (c *Controller) decide(w *unreadyNode, e Evidence) {
	misses := w.decision.Misses
	if c.Cloud.VM(w.VMKey()).LastSeen.After(misses.First) {
		// Somebody's list has shown the VM since the run began.
		misses = Misses{}
	}
	w.decision, w.decidedAt = c.Decide(e, misses), e.At
}

func (c *Controller) setBrake(ctx context.Context, notFound, total int) {
	braking := c.Policy.Brakes(notFound, total)
	if braking && !c.braking {
		klog.FromContext(ctx).Error(nil, "The brake is on: many Nodes' VMs are not found at once, so deletions wait longer. "+
			"Unless the cluster is shrinking, check the credentials", "notFound", notFound, "nodes", total)
	}
	c.braking = braking
	metrics.SetFlag(metrics.Brake.WithLabelValues("lifecycle"), braking)
}
