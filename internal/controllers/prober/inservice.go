package prober

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const (
	// cutOffAfter is how long a node must fail, while two of its peers reach each other.
	cutOffAfter = 30 * time.Second
	// freshFor is how long after its challenge a result can help to taint a node. It is well
	// under cutOffAfter, so that the failure and the peers' passes overlap in time.
	freshFor = 12 * time.Second
	// markLifetime is how long a mark outlasts its node's last result.
	markLifetime = 5 * time.Minute
)

// The reasons of the events about nodes in service, besides the condition's name.
const (
	eventFailed     = "ProbeFailed"
	eventRestored   = "PodNetworkProblemEnded"
	eventWidespread = "ProbeFailsWidely"
)

// isolated reports whether a node with these attempts, all of one IP family, has two peers or more and passes with none.
func isolated(inFamily []probe.Attempt) bool {
	return len(inFamily) > 1 && !probe.Passes(inFamily, inFamily[0].To)
}

// cutOff reports whether an isolated node has, for cutOffAfter, failed with two peers that reached each other.
func cutOff(attempts []probe.Attempt, resultsOf func(nodeName string) []probe.Attempt) bool {
	lasted := func(a probe.Attempt) bool { return a.Seconds >= int(cutOffAfter.Seconds()) }
	return slices.ContainsFunc(filter(byFamily(attempts), isolated), func(inFamily []probe.Attempt) bool {
		failed := filter(inFamily, lasted)
		reachesAnother := func(between probe.Attempt) bool {
			return between.Outcome == probe.Passed && lasted(between) && slices.ContainsFunc(failed, func(a probe.Attempt) bool { return a.To == between.To })
		}
		return slices.ContainsFunc(failed, func(a probe.Attempt) bool { return slices.ContainsFunc(resultsOf(a.Node), reachesAnother) })
	})
}

// tooMany reports whether so many nodes are affected that the fault is more likely the
// network's, or the probe's. Tainting them would only crowd the pods onto the rest.
func tooMany(affected, total int) bool { return affected > 1 && affected*10 > total }

func (c *Controller) judgeNodesInService(ctx context.Context, all []*nodeState, now time.Time) {
	for _, s := range all {
		if s.role == newNode && c.Acts() {
			// The gate keeps pods off it, and judgeNewNode decides on its condition.
			s.mark.tainted = false
		} else {
			c.takeResults(ctx, s, now)
		}
	}
	marked := count(all, (*nodeState).markedAsCutOff)
	unmarked := filter(all, func(s *nodeState) bool { return s.serves() && s.ready })
	untested := count(unmarked, func(s *nodeState) bool { return len(s.calls) == 0 || s.probe.answersOnce })
	alarmed := filter(unmarked, func(s *nodeState) bool { return s.alarmed && len(s.calls) > 0 })
	unread := count(alarmed, func(s *nodeState) bool { return len(s.attempts) == 0 })
	failing := marked + count(alarmed, func(s *nodeState) bool { return slices.ContainsFunc(byFamily(s.attempts), mostFail) })
	tested := marked + len(unmarked) - untested
	for _, s := range all {
		if s.alarmed && !tooMany(failing+unread, tested) {
			c.markIfCutOff(ctx, s, now)
		}
	}

	c.widespread.set(tooMany(failing, tested), now)
	widespread := c.widespread.lasted(now, cutOffAfter)
	if widespread && !c.warned {
		c.Warn(eventWidespread, fmt.Sprintf("%d of %d nodes in service fail the probe, so no further node is tainted. "+
			"Look for a partition, or for a firewall, NetworkPolicy or masquerading that affects them all. `kubectl routegate check` names the causes.", failing, tested))
	}
	c.warned = widespread
	metrics.SetFlag(metrics.ProbeWidespread.WithLabelValues(), widespread)
	metrics.ProbeProblemNodes.WithLabelValues().Set(float64(marked))
	metrics.ProbeUntestedNodes.WithLabelValues().Set(float64(untested))
}

// takeResults sets the node's problem, and removes its mark once it passes again.
func (c *Controller) takeResults(ctx context.Context, s *nodeState, now time.Time) {
	s.problem, s.wantsFresh = plan.Problem{}, c.awaitsSinglePass(s)
	switch {
	case s.role != inService || !s.ready:
	case s.probe.outsideCIDR():
		s.problem = s.probe.obstacle
	case s.alarmed || s.wantsFresh:
		s.problem = cmp.Or(problemInService(s.attempts, c.FirewallRemedy), s.exchange.problem)
	}
	s.failure.set(s.problem.Cause != "", now)
	if s.failure.lasted(now, reportAfter) && s.problem.Cause != s.announced {
		s.announced = s.problem.Cause
		c.announce(ctx, s, v1.EventTypeWarning, eventFailed, withRemedy(s.problem))
	} else if !s.failure.isSo() && !s.alarmed {
		s.announced = ""
	}
	for _, a := range withOutcome(s.attempts, probe.Passed) {
		if f := familyOf(a.To); s.role == inService && c.nodes[a.Node].role == inService && s.exchange.answerAfter.After(c.workedAt[f]) {
			c.workedAt[f] = s.exchange.answerAfter
		}
	}

	s.mark.tainted = s.mark.tainted && c.Acts()
	switch {
	case !s.markedAsCutOff():
	case s.isComplete() && probe.AllFamiliesPass(s.attempts):
		s.mark = mark{}
		c.announce(ctx, s, v1.EventTypeNormal, eventRestored, describePasses(s.attempts))
	case now.Sub(s.answeredAt) >= markLifetime:
		s.mark = mark{}
		c.announce(ctx, s, v1.EventTypeNormal, eventRestored, "The probe has given no result for 5 minutes, so the node is no longer known to be cut off.")
	}
}

// awaitsSinglePass is true while --probe=observe has seen no pass from a probe that answers only
// once. Such a probe never signals a failure, so it is challenged until it passes.
func (c *Controller) awaitsSinglePass(s *nodeState) bool {
	return !c.Acts() && s.probe.answersOnce && s.role == inService && s.tested.isSo() && !probe.AllFamiliesPass(s.attempts)
}

// isComplete reports whether there is a result for each of the calls that the probe should be making.
func (s *nodeState) isComplete() bool {
	return slices.EqualFunc(s.attempts, s.calls, func(a probe.Attempt, call probe.Call) bool { return a.Call == call })
}

// markIfCutOff asks for the results that would prove a node to be cut off, and marks it once they do.
func (c *Controller) markIfCutOff(ctx context.Context, s *nodeState, now time.Time) {
	families := filter(byFamily(s.attempts), isolated)
	if len(families) == 0 || s.mark.problem.Cause != "" && s.mark.tainted == c.Acts() {
		return
	}
	failed := families[0]
	s.wantsFresh = true
	if slices.ContainsFunc(failed, func(a probe.Attempt) bool { return a.Seconds >= int((cutOffAfter - freshFor).Seconds()) }) {
		c.askPeers(s)
	}
	// A peer's readiness is no proof that it passes: the pod of a VM that has just died is still Ready.
	fresh := func(nodeName string) []probe.Attempt {
		if peer := c.nodes[nodeName]; now.Sub(peer.exchange.answerAfter) <= freshFor {
			return peer.attempts
		}
		return nil
	}
	if s.isComplete() && s.tested.lasted(now, cutOffAfter) && cutOff(fresh(s.node.Name), fresh) {
		s.mark = mark{problem: sanitized(failure(failed, c.FirewallRemedy)), tainted: c.Acts()}
		c.announce(ctx, s, v1.EventTypeWarning, string(kube.PodNetworkProblem), withRemedy(s.mark.problem))
	}
}
