package prober

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

// After a hosted upgrade, the served cluster still has the last release's DaemonSet, which the manager may not update.

// releasedPod has no readiness check, and so is Ready while it runs.
func releasedPod(p *v1.Pod) {
	p.Spec.Containers = []v1.Container{{Name: probe.Container}}
	p.Status.ContainerStatuses[0].Ready = true
}

// releasedProgram behaves as the last release's probe. It takes at most six calls, and needs its own
// address in each. It stops at the first pass in every IP family, or after two minutes.
func releasedProgram(ctx context.Context, m *probe.Monitor) error {
	var printed probe.Result
	var id string
	var until time.Time
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		content, _ := m.ReadChallenge()
		challenge, _ := probe.ParseChallenge(content)
		if challenge.ID != id && len(challenge.Calls) <= 6 {
			id, until = challenge.ID, time.Now().Add(2*time.Minute)
		}
		if challenge.ID != id || !time.Now().Before(until) {
			continue
		}
		result := probe.Result{Challenge: id}
		for _, call := range challenge.Calls {
			attempt := m.Call(ctx, call, false)
			if attempt.Outcome == probe.Passed && !call.From.IsValid() {
				attempt.Outcome = probe.SourceRewritten
			}
			result.Attempts = append(result.Attempts, attempt)
			if !slices.ContainsFunc(challenge.Calls, func(c probe.Call) bool { return !probe.Passes(result.Attempts, c.To) }) {
				until = time.Time{}
				break
			}
		}
		if id != printed.Challenge || !slices.Equal(result.Attempts, printed.Attempts) {
			printed = result
			_ = json.NewEncoder(m.Log).Encode(result)
		}
	}
	return nil
}

func (f *fixture) serveWithReleasedProbes(mode Mode) {
	f.Program = releasedProgram
	for n := 1; n <= 4; n++ {
		f.joinWithPod(n, releasedPod, open, dualStack)
	}
	f.run(mode)
	pass(time.Minute)
}

func TestTheReleasedProbeStillDecidesTheGate(t *testing.T) {
	for _, mode := range []Mode{Auto, Enforce} {
		scenario(t, func(f *fixture) {
			f.serveWithReleasedProbes(mode)
			f.expectRest(time.Minute)
			f.expectGauge(metrics.ProbeUntestedNodes.WithLabelValues(), 4)
			if status := f.inspect(1); status.Passed || status.Failing || !strings.Contains(status.Message, "rbac.yaml") {
				t.Errorf("a command sees %+v, want it untested, and the remedy", status)
			}

			// The manager sees this pod before it has an address, as in every real join.
			var running v1.PodStatus
			f.joinWithPod(5, func(p *v1.Pod) {
				releasedPod(p)
				running = *p.Status.DeepCopy()
				p.Status.PodIPs = nil
			}, dualStack)
			pass(time.Second)
			f.SetStatus(name(5), running)
			pass(2 * time.Second)
			f.expect(5, mayOpen)
			f.expectEvent(5, eventPassed, "IPv4", "IPv6")

			f.setNetwork(partition(probe.NoAnswer, 6))
			f.joinWithPod(6, releasedPod, dualStack)
			pass(5 * time.Minute)
			f.expect(6, plan.CauseProbeNoAnswer)
			f.setNetwork(always(probe.Passed))
			pass(15 * time.Second)
			f.expect(6, mayOpen)
		})
	}
}

func TestObserveChallengesTheReleasedProbeUntilItPasses(t *testing.T) {
	scenario(t, func(f *fixture) {
		failing := metrics.ProbeFailingNodes.WithLabelValues(string(plan.CauseProbeSourceRewritten))
		f.setNetwork(always(probe.SourceRewritten))
		f.serveWithReleasedProbes(Observe)
		pass(5 * time.Minute)
		f.expectEvent(2, eventFailed, "ProbeSourceRewritten")
		f.expectGauge(failing, 4)
		f.setNetwork(always(probe.Passed))
		pass(20 * time.Second)
		f.expectGauge(failing, 0)
		f.expectRest(time.Minute)
	})
}
