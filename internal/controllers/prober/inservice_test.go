package prober

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

func TestANodeThatIsCutOffIsTaintedUntilItIsMended(t *testing.T) {
	for _, size := range []int{3, 4, 5, 8, 40} {
		for outcome, cause := range map[probe.Outcome]plan.Cause{probe.NoAnswer: plan.CauseProbeNoAnswer, probe.NoCallBack: plan.CauseProbeNoCallBack} {
			t.Run(fmt.Sprint(size, "/", outcome), func(t *testing.T) {
				scenario(t, func(f *fixture) {
					f.serve(Auto, size)
					f.setNetwork(partition(outcome, 2))
					pass(20 * time.Second)
					if f.routeReads == 0 {
						t.Error("the routes were not read at the first sign")
					}
					pass(9 * time.Second)
					f.expectTainted()
					pass(26 * time.Second)
					f.expectTainted(2)
					f.expectEvent(2, "PodNetworkProblem", string(cause), firewall)
					f.run(Auto)
					pass(10 * time.Minute)
					f.expectTainted(2)
					f.expectGauge(metrics.ProbeProblemNodes.WithLabelValues(), 1)
					f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(cause)), 1)
					if f.nodeWrites() != 2 || len(f.warnings) > 0 {
						t.Errorf("%d writes to Nodes and the warnings %q, want 2 and none", f.nodeWrites(), f.warnings)
					}

					f.setNetwork(always(probe.Passed))
					pass(20 * time.Second)
					f.expectTainted()
					f.expectEvent(2, eventRestored)
					pass(time.Minute)
					f.expectRest(time.Minute)
				})
			})
		}
	}
}

func TestOneBrokenIPFamilyIsEnough(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Enforce, 5, dualStack)
		f.setNetwork(func(node string, call probe.Call) probe.Outcome {
			if call.To.Is4() {
				return probe.Passed
			}
			return partition(probe.NoAnswer, 2)(node, call)
		})
		pass(time.Minute)
		f.expectTainted(2)
		f.expectEvent(2, "PodNetworkProblem", "IPv6")
	})
}

// inRingOrder returns nodes 1 to count so that each calls the next three.
func inRingOrder(count int) []int {
	return slices.SortedFunc(slices.Values(between(1, count)), func(a, b int) int { return cmp.Compare(placeOf(name(a)), placeOf(name(b))) })
}

func TestAHealthyNodeIsNotBlamedForItsPeers(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 50)
		// These reach each other, and are all the peers of the node before them.
		pool := inRingOrder(50)[1:4]
		f.setNetwork(partition(probe.NoAnswer, pool...))
		for range 300 {
			pass(time.Second)
			if _, taints := f.marked(); slices.ContainsFunc(taints, func(n int) bool { return !slices.Contains(pool, n) }) {
				t.Fatalf("%v are tainted, and only %v are cut off", taints, pool)
			}
		}
		f.expectTainted(pool...)
	})
}

func TestTheLastNodeAliveIsNotTainted(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 4)
		for n := 2; n <= 4; n++ {
			f.Freeze(name(n))
		}
		pass(10 * time.Minute)
		f.expectTainted()
	})
}

func TestAPartitionIntoHalvesIsOneAlertAndNoTaint(t *testing.T) {
	for _, size := range []int{2, 4, 6, 8, 20, 60} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.serve(Auto, size)
				f.setNetwork(partition(probe.NoAnswer, between(1, size/2)...))
				pass(4 * time.Minute)
				f.expectGauge(metrics.ProbeWidespread.WithLabelValues(), 1)
				before := f.Requests()
				pass(time.Minute)
				if more := f.Requests() - before; f.nodeWrites() > 0 || len(f.warnings) != 1 || more > 70 {
					t.Errorf("%d writes to Nodes, %d requests a minute and the warnings %q; want 0, at most 70, and one", f.nodeWrites(), more, f.warnings)
				}
				f.setNetwork(always(probe.Passed))
				pass(time.Minute)
				f.expectGauge(metrics.ProbeWidespread.WithLabelValues(), 0)
				f.expectRest(time.Minute)
			})
		})
	}
}

func TestATenthOfTheNodesAreTaintedAndNoMore(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 20)
		ring := inRingOrder(20)
		isolate := func(nodes ...int) {
			f.setNetwork(func(node string, call probe.Call) probe.Outcome {
				if slices.ContainsFunc(nodes, func(n int) bool { return name(n) == node || name(n) == call.Node }) {
					return probe.NoAnswer
				}
				return probe.Passed
			})
			pass(2 * time.Minute)
		}
		isolate(ring[3], ring[4])
		f.expectTainted(ring[3], ring[4])
		f.expectGauge(metrics.ProbeWidespread.WithLabelValues(), 0)
		isolate(ring[3], ring[4], ring[12])
		f.expectTainted(ring[3], ring[4])
		f.expectGauge(metrics.ProbeWidespread.WithLabelValues(), 1)
	})
}

func TestAMarkEndsAfterFiveMinutesWithoutAResult(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 5)
		f.setNetwork(partition(probe.NoAnswer, 2))
		pass(time.Minute)
		f.Delete("n2")
		pass(4 * time.Minute)
		f.expectTainted(2)
		pass(time.Minute + time.Second)
		f.expectTainted()
	})
}

func TestAStoppedOrUpgradedProbeChangesNothingElse(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 6)
		for n := 1; n <= 3; n++ {
			f.Delete(name(n))
		}
		pass(10 * time.Minute)
		f.expectGauge(metrics.ProbeUntestedNodes.WithLabelValues(), 3)
		if status := f.inspect(1); status.Passed || status.Failing || status.Cause != plan.CauseProbeNotRunning {
			t.Errorf("a command sees %+v, want it untested", status)
		}
		for n := 1; n <= 6; n++ {
			f.Start(name(n), plan.PodCIDRs(f.node(n)))
			pass(3 * time.Second)
		}
		pass(time.Minute)
		if status := f.inspect(1); !status.Passed || len(f.client.Actions()) > 2 {
			t.Errorf("a command sees %+v after %v; want a pass, and nothing but the list and watch of the Nodes", status, f.client.Actions())
		}
	})
}

func TestObserveReportsAndNeverTaints(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Observe, 4)
		f.setNetwork(partition(probe.SourceRewritten, 2))
		pass(29 * time.Second)
		f.expectEvent(2, eventFailed, "ProbeSourceRewritten", "masquerading")
		f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(plan.CauseProbeSourceRewritten)), 1)
		if failing, other := f.inspect(2), f.inspect(1); !failing.Failing || failing.Cause != plan.CauseProbeSourceRewritten || !other.Passed {
			t.Errorf("a command sees %+v and %+v, want only the first to fail", failing, other)
		}
		for _, mode := range []Mode{Observe, Auto, Observe} {
			f.run(mode)
			pass(time.Minute)
			if conditions, taints := f.marked(); !slices.Equal(conditions, []int{2}) || (len(taints) == 1) != (mode == Auto) {
				t.Errorf("%s: %v have the condition and %v the taint", mode, conditions, taints)
			}
		}
	})
}

func TestUnmarkAllNeedsNoProbe(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 4, tainted("pool"))
		f.setNetwork(partition(probe.NoAnswer, 2))
		pass(time.Minute)
		f.expectTainted(2)
		f.stop()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := UnmarkAll(ctx, f.client.CoreV1().Nodes(), f.nodes); err != nil || !plan.HasTaint(f.node(2), "pool") {
			t.Errorf("error %v, and the taints %v; want the pool's to stay", err, f.node(2).Spec.Taints)
		}
		f.expectTainted()
	})
}

func TestAWrongMTUIsReportedAndTaintsNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		mended := time.Now().Add(10 * time.Minute)
		f.LosesLargePackets = func(string, probe.Call) bool { return time.Now().Before(mended) }
		f.serve(Auto, 4)
		pass(2 * time.Minute)
		f.expectEvent(1, eventFailed, "ProbeLargePacketsLost", "MTU")
		f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(plan.CauseProbeMTU)), 4)
		if status := f.inspect(1); status.Cause != plan.CauseProbeMTU || f.nodeWrites() > 0 || len(f.warnings) > 0 {
			t.Errorf("a command sees %+v, after %d writes to Nodes and the warnings %q", status, f.nodeWrites(), f.warnings)
		}

		// Every probe is unready already, so nothing signals this fault.
		f.setNetwork(partition(probe.NoAnswer, 2))
		pass(time.Minute)
		f.expectTainted(2)
		f.setNetwork(always(probe.Passed))
		f.join(5)
		pass(time.Second)
		f.expect(5, mayOpen)
		pass(10 * time.Minute)
		f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(plan.CauseProbeMTU)), 0)
	})
}

func TestAJoinOrADepartureChangesThePeersOfThreeOthers(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 100)
		before := f.patches()
		f.join(101, open)
		pass(time.Minute)
		joined := f.patches()
		f.edit(7, notReady)
		pass(time.Minute)
		if joined-before != 1+peerCount || f.patches()-joined != peerCount {
			t.Errorf("%d patches for a join and %d for a departure, want %d and %d", joined-before, f.patches()-joined, 1+peerCount, peerCount)
		}
	})
}

func TestAnExemptNodeStopsCallingProbesThatHaveGone(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 2)
		f.confirm("n1", plan.Confirmation{})
		f.Delete("n2")
		pass(time.Minute)
		if status := f.inspect(1); !strings.Contains(status.Message, "no peer") {
			t.Errorf("a command sees %+v, want no peer", status)
		}
	})
}
