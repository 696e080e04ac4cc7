package prober

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

// autoWait is the longest that --probe=auto keeps a node gated without proof that the node is at fault.
const autoWait = time.Minute

// The reasons of the events about a new node.
const (
	eventPassed       = "ProbePassed"
	eventSkipped      = "ProbeSkipped"
	eventInconclusive = "ProbeInconclusive"
)

// join is the progress of a new node, under one confirmation.
type join struct {
	began     time.Time
	lacksPeer lasting
	// failed is the node's latest failure, first seen at failedAt.
	failed   plan.Problem
	failedAt time.Time
	// reported is the problem that the route controller has.
	reported plan.Problem
	opened   bool
}

func (s *nodeState) waitsAtGate() bool { return s.role == newNode && !s.join.opened }

// cluster is what the decision about a new node needs to know of all nodes.
type cluster struct {
	readyNodes     int
	takesWorkloads bool
	// pluginHasOwnAddresses is set if half the probes in service are outside their pod CIDRs. It does not take all of
	// them, because a plugin that hands out its own parts of the cluster CIDR matches some Nodes' pod CIDRs by chance.
	pluginHasOwnAddresses bool
}

func (c *Controller) judgeNewNodes(ctx context.Context, all []*nodeState, now time.Time) {
	outside := count(all, func(s *nodeState) bool { return s.role == inService && s.probe.outsideCIDR() })
	inside := count(all, func(s *nodeState) bool { return s.role == inService && s.probe.usable() })
	whole := cluster{
		readyNodes:            count(all, func(s *nodeState) bool { return s.ready }),
		takesWorkloads:        slices.ContainsFunc(all, func(s *nodeState) bool { return s.takesWorkloads }),
		pluginHasOwnAddresses: outside >= max(inside, 1),
	}
	for _, s := range all {
		if c.Acts() && s.waitsAtGate() {
			c.judgeNewNode(ctx, s, whole, now)
		}
	}
}

// hasAllItsPeers is false while the node has no peer in some IP family, and another Ready node may be about to become one.
func (s *nodeState) hasAllItsPeers(readyNodes int, now time.Time) bool {
	othersReady := readyNodes > 1 || readyNodes == 1 && !s.ready
	return s.probe.usable() && (len(s.familiesWithoutPeer()) == 0 || !othersReady || s.join.lacksPeer.lasted(now, peerWait))
}

// failsWith reports whether the node has no pass in the call's IP family. One peer that passes is enough for a new node.
func (s *nodeState) failsWith(call probe.Call) bool { return !probe.Passes(s.attempts, call.To) }

func (s *nodeState) familiesWithoutPeer() (families []string) {
	for _, addr := range s.probe.addrs {
		if !slices.ContainsFunc(s.calls, func(call probe.Call) bool { return call.From == addr }) {
			families = append(families, string(familyOf(addr)))
		}
	}
	return families
}

func (c *Controller) judgeNewNode(ctx context.Context, s *nodeState, whole cluster, now time.Time) {
	if !probe.Runs(s.node.Labels) {
		c.open(ctx, s, metrics.ProbeUnsupported, eventSkipped, fmt.Sprintf("The probe does not run on this node (%s/%s), so its routes alone decide.",
			s.node.Labels[v1.LabelOSStable], s.node.Labels[v1.LabelArchStable]))
		return
	}
	failed := failure(filter(s.attempts, func(a probe.Attempt) bool { return s.failsWith(a.Call) }), c.FirewallRemedy)
	if s.probe.outsideCIDR() {
		failed = s.probe.obstacle
	}
	if failed != s.join.failed {
		s.join.failed, s.join.failedAt = failed, now
	}
	s.problem = cmp.Or(s.probe.obstacle, failed, s.exchange.problem, s.mark.problem)
	auto, waited := c.Mode == Auto, now.Sub(s.join.began)
	excused := auto && whole.pluginHasOwnAddresses && s.probe.outsideCIDR()
	atFault, hasPeers := c.atFault(s, now) && !excused, s.hasAllItsPeers(whole.readyNodes, now)

	switch {
	case hasPeers && len(s.calls) > 0 && !slices.ContainsFunc(s.calls, s.failsWith):
		c.openOnResult(ctx, s, now)
	case atFault:
		// The mark keeps the gate closed until the node passes, even if its peers go away or the leader changes.
		if failed.Cause != "" && failed.Cause != s.mark.problem.Cause {
			s.mark.problem = sanitized(failed)
		}
		c.reportToGate(s, now)
	case hasPeers && len(s.calls) == 0:
		c.openOnResult(ctx, s, now)
	case !auto && s.exchange.logUnreadable && s.probe.usable() && !whole.takesWorkloads && waited >= peerWait:
		// Logs may depend on a pod that the gates keep out, such as konnectivity's agent.
		c.open(ctx, s, metrics.ProbeNoPeer, eventSkipped, "Nothing was proved, but the gate opens because no node takes workloads yet. "+s.problem.Message)
	case auto && waited >= autoWait:
		c.open(ctx, s, metrics.ProbeInconclusive, eventInconclusive, "The node has not passed in a minute, but nothing shows that it is at fault, so its gate opens. "+
			withRemedy(cmp.Or(s.problem, logProblem(s.probe.Name, errNoAnswer))))
	default:
		s.mark = mark{}
		c.reportToGate(s, now)
	}
}

// atFault tells a broken node from a probe that cannot work in this cluster. It asks the node's peers for the results that it needs.
func (c *Controller) atFault(s *nodeState, now time.Time) bool {
	if s.join.failed.Cause == "" || now.Sub(s.join.began) < reportAfter {
		return s.marked()
	}
	if c.Mode == Enforce {
		return s.marked() || slices.ContainsFunc(s.calls, func(call probe.Call) bool { return c.nodes[call.Node].serves() && s.failsWith(call) })
	}
	// Only passes from after the node's failure count: the peers may have died, or the port may have been closed everywhere.
	var worksWhereItFails, worksWhereItPasses bool
	for _, cidr := range plan.PodCIDRs(s.node) {
		works, passes := !c.workedAt[familyOf(cidr.Addr())].Before(s.join.failedAt), probe.Passes(s.attempts, cidr.Addr())
		worksWhereItFails, worksWhereItPasses = worksWhereItFails || works && !passes, worksWhereItPasses || works && passes
	}
	if !worksWhereItFails && !worksWhereItPasses && now.Sub(s.join.failedAt) < autoWait {
		c.askPeers(s)
	}
	// Say that a node was marked because its IPv4 route was slow to carry packets. Now IPv4 passes,
	// and IPv6 fails as it does on every node. The node's own fault is then over.
	mended := worksWhereItPasses && now.Sub(s.join.failedAt) >= freshFor
	return worksWhereItFails || s.marked() && !mended
}

func (c *Controller) reportToGate(s *nodeState, now time.Time) {
	// The failure is timed from the start of the join, since its cause changes as the pod starts.
	s.failure.set(s.problem.Cause != "", s.join.began)
	if s.failure.lasted(now, reportAfter) && s.problem != s.join.reported {
		s.join.reported = s.problem
		c.Routes.SetProbeResult(s.node.Name, plan.ProbeResult{For: s.confirmation, Problem: s.problem})
	}
}

func (c *Controller) openOnResult(ctx context.Context, s *nodeState, now time.Time) {
	message := describePasses(s.attempts)
	if unproved := s.familiesWithoutPeer(); len(unproved) > 0 {
		c.open(ctx, s, metrics.ProbeNoPeer, eventSkipped, strings.TrimSpace(fmt.Sprintf(
			"%s Nothing was proved for %s: no other node is Ready with confirmed routes and a running probe there.", message, strings.Join(unproved, " and "))))
		return
	}
	c.open(ctx, s, metrics.ProbePassed, eventPassed, message)
	if s.join.opened {
		metrics.ProbeSeconds.WithLabelValues().Observe(now.Sub(s.join.began).Seconds())
	}
}

// open lets the gate open. If the Node has a mark, that is removed first, and a later pass opens the gate.
func (c *Controller) open(ctx context.Context, s *nodeState, result, reason, message string) {
	s.mark = mark{}
	if s.onNode != s.mark {
		return
	}
	s.join.opened, s.failure = true, lasting{}
	s.exchange.stop()
	c.Routes.SetProbeResult(s.node.Name, plan.ProbeResult{For: s.confirmation})
	metrics.ProbeResults.WithLabelValues(result).Inc()
	kind := v1.EventTypeNormal
	if reason == eventInconclusive {
		kind = v1.EventTypeWarning
	}
	c.announce(ctx, s, kind, reason, message)
}
