package prober

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

// failures starts with the calls that got furthest, since those say most. If one
// peer is dead and another cannot call back, the missing call back is reported.
var failures = []struct {
	outcome probe.Outcome
	cause   plan.Cause
	// format takes the IP family and the peers.
	format   string
	firewall bool
}{
	{probe.SourceRewritten, plan.CauseProbeSourceRewritten, "The %s source address was rewritten between the probe and %s. Look for masquerading between pods.", false},
	{probe.NoCallBack, plan.CauseProbeNoCallBack, "These peers could not connect back to this node's probe over %s: %s.", true},
	{probe.NoAnswer, plan.CauseProbeNoAnswer, "The probe's %s calls got no answer from %s. Look at this node's IP forwarding and local routes, and at firewalls.", true},
}

// failure describes the failed calls of the first IP family in which more calls fail than pass.
// It is zero if there is none, since a few failures are more likely the peers' fault.
func failure(attempts []probe.Attempt, firewallRemedy string) plan.Problem {
	for _, inFamily := range filter(byFamily(attempts), mostFail) {
		for _, f := range failures {
			if failed := withOutcome(inFamily, f.outcome); len(failed) > 0 {
				message := fmt.Sprintf(f.format, familyOf(failed[0].To), peersOf(failed))
				if f.firewall {
					message = strings.TrimSpace(message + " " + firewallRemedy)
				}
				return plan.Problem{Cause: f.cause, Message: message}
			}
		}
	}
	return plan.Problem{}
}

func mostFail(attempts []probe.Attempt) bool {
	return 2*count(attempts, func(a probe.Attempt) bool { return a.Outcome != probe.Passed }) > len(attempts)
}

// problemInService is what the alert, explain and check all say of a node in service with these results.
func problemInService(attempts []probe.Attempt, firewallRemedy string) plan.Problem {
	var mtu plan.Problem
	if stalled := filter(attempts, func(a probe.Attempt) bool { return a.LosesLargePackets }); len(stalled) > 0 {
		mtu = plan.Problem{Cause: plan.CauseProbeMTU, Message: fmt.Sprintf("Small packets pass, but full-size ones are lost between the probe and %s.", peersOf(stalled))}
	}
	return cmp.Or(failure(attempts, firewallRemedy), mtu)
}

// describePasses names one peer that passed in each IP family.
func describePasses(attempts []probe.Attempt) string {
	var sentences []string
	for _, inFamily := range byFamily(withOutcome(attempts, probe.Passed)) {
		sentences = append(sentences, fmt.Sprintf("The probe called node %s over %s, and was called back.", inFamily[0].Node, familyOf(inFamily[0].To)))
	}
	return strings.Join(sentences, " ")
}

func withRemedy(problem plan.Problem) string {
	return fmt.Sprintf("%s: %s %s", problem.Cause, problem.Message, plan.Remedies[problem.Cause])
}

// byFamily splits attempts, whose IP families are never interleaved.
func byFamily(attempts []probe.Attempt) [][]probe.Attempt {
	if len(attempts) == 0 {
		return nil
	}
	if i := slices.IndexFunc(attempts, func(a probe.Attempt) bool { return a.To.Is4() != attempts[0].To.Is4() }); i > 0 {
		return [][]probe.Attempt{attempts[:i], attempts[i:]}
	}
	return [][]probe.Attempt{attempts}
}

func withOutcome(attempts []probe.Attempt, outcome probe.Outcome) []probe.Attempt {
	return filter(attempts, func(a probe.Attempt) bool { return a.Outcome == outcome })
}

func peersOf(attempts []probe.Attempt) string {
	var peers []string
	for _, a := range attempts {
		peers = append(peers, strings.TrimSuffix(fmt.Sprintf("%s at %s (%s)", a.Node, a.To, a.Detail), " ()"))
	}
	return strings.Join(peers, ", ")
}
