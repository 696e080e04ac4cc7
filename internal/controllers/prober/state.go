package prober

import (
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const (
	// podStartTime is how long a new probe may be unready only because the kubelet has not checked it yet.
	podStartTime = 10 * time.Second
	// reportAfter passes before a problem is reported, since every join has some while its pod starts.
	reportAfter = 5 * time.Second
	// routeReadSpacing keeps many failing probes from using up the cloud's API allowance.
	routeReadSpacing = 5 * time.Second
)

// role is how a node takes part.
type role int

const (
	// bystander is a node that is exempt or uninitialised, or whose routes are not confirmed.
	bystander role = iota
	// newNode has confirmed routes and a closed gate.
	newNode
	inService
)

// nodeFacts are the parts of a Node whose change wakes the loop. Anything else that matters changes its confirmation too.
type nodeFacts struct {
	ready, uninitialized, gated bool
	// takesWorkloads is set on a Node that is marked as in service, unless it is kept for the control plane.
	takesWorkloads bool
	onNode         mark
}

func (c *Controller) factsOf(node *v1.Node) nodeFacts {
	const controlPlane = "node-role.kubernetes.io/control-plane"
	facts := nodeFacts{
		ready: plan.IsReady(node), uninitialized: plan.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider),
		gated: plan.HasTaint(node, c.GateTaint), onNode: markOn(node),
	}
	// A node that the emergency exit has let in must pass as a new one does, although its gate is open meanwhile.
	facts.gated = facts.gated || c.Acts() && node.Annotations[plan.SkippedAnnotation] != ""
	_, labelled := node.Labels[controlPlane]
	reserved := plan.HasTaint(node, controlPlane) || labelled && len(node.Spec.Taints) > 0
	facts.takesWorkloads = !facts.gated && !facts.uninitialized && !reserved && plan.ConditionOf(node).Status == v1.ConditionFalse
	return facts
}

// nodeState is what is known of one Node.
type nodeState struct {
	// These follow the caches.
	node *v1.Node
	nodeFacts
	confirmation plan.Confirmation
	role         role
	// place is the node's place on the rings of peers.
	place uint64
	probe nodeProbe
	// tested lasts while the node is Ready and its probe runs, in one role and with one confirmation.
	tested lasting
	// alarmed is set while the probe signals that some call fails.
	alarmed bool

	// calls are those that the probe should be making.
	calls []probe.Call
	// attempts are the latest results with nodes that still count as peers.
	attempts []probe.Attempt
	// wantsFresh is set when a decision needs a new result from this node. Each pass sets it anew.
	wantsFresh bool
	exchange   *exchange

	// problem is what is wrong now. failure lasts while there is any problem.
	problem plan.Problem
	failure lasting
	// announced is the cause in the last event about a failure of this node in service.
	announced plan.Cause
	// mark is what the Node should carry.
	mark         mark
	markQueuedAt time.Time
	// answeredAt is when its probe last gave a result.
	answeredAt time.Time
	join       join
}

// lasting times how long something has been true without a break.
type lasting struct{ since time.Time }

func (l *lasting) set(isSo bool, now time.Time) {
	if !isSo {
		l.since = time.Time{}
	} else if l.since.IsZero() {
		l.since = now
	}
}

func (l *lasting) isSo() bool { return !l.since.IsZero() }

func (l *lasting) lasted(now time.Time, d time.Duration) bool {
	return l.isSo() && now.Sub(l.since) >= d
}

// refresh brings the states in line with the caches, and returns them.
func (c *Controller) refresh(now time.Time) []*nodeState {
	nodes := c.Nodes.All()
	pods, listErr := c.pods.byNode()
	known := c.nodes
	c.nodes = make(map[string]*nodeState, len(nodes))
	all := make([]*nodeState, len(nodes))
	for i, node := range nodes {
		s := known[node.Name]
		if s == nil || s.node.UID != node.UID {
			// An earlier leader's mark stays until this leader has a result of its own.
			s = &nodeState{place: placeOf(node.Name), mark: markOn(node), answeredAt: now, exchange: newExchange()}
		}
		c.update(s, node, probeOn(node, pods[node.Name], c.Namespace, c.GateTaint, listErr), now)
		all[i], c.nodes[node.Name] = s, s
	}
	return all
}

func (c *Controller) update(s *nodeState, node *v1.Node, found nodeProbe, now time.Time) {
	s.node, s.nodeFacts, s.wantsFresh = node, c.factsOf(node), false
	confirmation, confirmed := c.Routes.Confirmation(node.Name)
	role := inService
	// Before initialisation a Node has no address at which the API server could read a log.
	if !confirmed || confirmation.UID != node.UID || s.uninitialized {
		role = bystander
	} else if s.gated {
		role = newNode
	}
	// A result counts for one boot of one Node, and for one pod.
	startsOver := role != s.role || confirmation != s.confirmation
	if startsOver {
		s.join, s.failure = join{began: now}, lasting{}
	}
	if startsOver || found.UID != s.probe.UID {
		s.exchange.stop()
		s.exchange, s.tested = newExchange(), lasting{}
	}
	s.role, s.confirmation, s.probe = role, confirmation, found
	s.tested.set(role != bystander && s.ready && found.usable(), now)

	alarmed := role == inService && !found.ready && s.tested.lasted(now, podStartTime)
	if alarmed != s.alarmed {
		s.alarmed, s.exchange.answer = alarmed, nil
		// The likeliest reason is a lost route, which the route controller can repair.
		if alarmed && c.routeReads.Allow() {
			c.Routes.ReadRoutesNow()
		}
	}
}

// atRest reports whether the node has no deadline.
func (s *nodeState) atRest(now time.Time) bool {
	unready := s.tested.isSo() && !s.probe.ready
	aboutToReport := s.failure.isSo() && !s.failure.lasted(now, reportAfter)
	return !s.waitsAtGate() && !unready && !aboutToReport && !s.outdated() && !s.wantsFresh && !s.marked() && s.onNode == mark{}
}

// outdated reports whether a running probe needs a new challenge, because its peers have changed.
func (s *nodeState) outdated() bool {
	return s.ready && s.probe.usable() && !slices.Equal(s.calls, s.probe.challenge.Calls)
}

// family is an IP family.
type family string

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

// filter returns a copy that has only the items to keep.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func count[T any](items []T, matches func(T) bool) int { return len(filter(items, matches)) }
