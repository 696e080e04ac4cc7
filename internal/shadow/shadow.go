// Package shadow lets the whole manager run beside another one, and write nothing.
//
// [Shadow.Cloud] and [Shadow.Transport] are the only two places that stop a write. They tell the
// controllers that it worked, so no controller knows of this package, and note it as an intent.
// An intent ends when the other manager does the same, or when the need for it passes. One
// that outlasts the wait is a disagreement.
package shadow

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
)

// forgetAfter is several times the longest that a controller waits before it repeats a write.
const forgetAfter = 5 * time.Minute

// Shadow keeps track of what the controllers would have done.
type Shadow struct {
	logger    klog.Logger
	wait      time.Duration
	gateTaint string

	mu      sync.Mutex
	intents map[intentKey]*intent
	// joining has the Nodes that registered while we watched, until they are confirmed.
	joining map[types.UID]*join
	report  Report
}

// intentKey is the same for every repeat of one write.
type intentKey struct {
	action plan.Action
	// what is the write in words, such as "delete Node a".
	what string
}

// intent is a write that a controller has asked for.
type intent struct {
	// reason is why the write is still needed, if the other manager does not make it.
	reason string
	// node is set for a change to a Node, and write for a change to a route.
	node  string
	write *plan.Write

	first, last time.Time
	disagreed   bool
}

// New returns a Shadow that gives the other manager that long to agree.
func New(logger klog.Logger, wait time.Duration, gateTaint string) *Shadow {
	// Each series starts at zero, so that an alert sees its first increase.
	for _, action := range []plan.Action{plan.Create, plan.Replace, plan.Delete, plan.Forward, CloseGate, DeleteNode} {
		metrics.ShadowActions.WithLabelValues(string(action))
		metrics.ShadowDisagreements.WithLabelValues(string(action))
	}
	metrics.ShadowEarlyNodes.WithLabelValues()
	metrics.ShadowEarlySeconds.WithLabelValues()
	return &Shadow{
		logger: logger, wait: wait, gateTaint: gateTaint,
		intents: map[intentKey]*intent{}, joining: map[types.UID]*join{},
		report: Report{Actions: map[plan.Action]int{}},
	}
}

// Run follows the Nodes until ctx is done. Confirmation is the route controller's.
func (s *Shadow) Run(ctx context.Context, nodes coreinformers.NodeInformer, confirmation func(nodeName string) (plan.Confirmation, bool)) error {
	s.mu.Lock()
	s.report.Since = time.Now()
	s.mu.Unlock()
	if err := kube.Watch(ctx, nodes, s.nodeChanged); err != nil {
		return err
	}
	wait.UntilWithContext(ctx, func(context.Context) { s.review(nodes.Lister(), confirmation) }, time.Second)
	return nil
}

func (s *Shadow) nodeChanged(old, node *v1.Node, initial bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node == nil {
		delete(s.joining, old.UID)
		delete(s.intents, closeGate(old.Name))
		delete(s.intents, deleteNode(old.Name))
		return
	}
	if old == nil && !initial {
		s.joining[node.UID] = &join{name: node.Name}
		s.report.Joins++
	}
	if j := s.joining[node.UID]; j != nil {
		j.update(s.takesPods(node))
	}
}

// intend notes a write. The controllers repeat a write for as long as their reads do not show
// it, so one that is asked for again after the wait is one that nobody else has made.
func (s *Shadow) intend(key intentKey, asked intent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, known := time.Now(), s.intents[key]
	if known == nil {
		known, asked.first = &asked, now
		s.intents[key] = known
		s.report.Actions[key.action]++
		metrics.ShadowActions.WithLabelValues(string(key.action)).Inc()
		s.logger.Info("Shadow: would write", "action", key.action, "write", sanitize.Text(key.what))
	}
	known.last = now
	if asked.reason != "" {
		known.reason = asked.reason
	}
	if key.action != CloseGate {
		s.judge(key, known)
	}
}

// review ends intents that are no longer needed. It also judges closed gates, whose writes are not repeated.
func (s *Shadow) review(nodes corelisters.NodeLister, confirmation func(nodeName string) (plan.Confirmation, bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, i := range s.intents {
		node, err := nodes.Get(i.node)
		switch _, confirmed := confirmation(i.node); {
		case key.action != CloseGate:
			if time.Since(i.last) > forgetAfter {
				delete(s.intents, key)
			}
		case err != nil || confirmed:
			delete(s.intents, key)
		case s.takesPods(node):
			s.judge(key, i)
		}
	}
	for uid, j := range s.joining {
		if _, confirmed := confirmation(j.name); confirmed {
			delete(s.joining, uid)
		}
	}
}

// judge reports an intent that has outlasted the wait, once.
func (s *Shadow) judge(key intentKey, i *intent) {
	if i.disagreed || time.Since(i.first) < s.wait {
		return
	}
	i.disagreed = true
	s.report.Disagreements++
	s.report.LastDisagreement = sanitize.Message(key.what + " (" + i.reason + ")")
	metrics.ShadowDisagreements.WithLabelValues(string(key.action)).Inc()
	s.logger.Info("Shadow: disagreement", "action", key.action, "write", sanitize.Text(key.what), "reason", sanitize.Message(i.reason))
}
