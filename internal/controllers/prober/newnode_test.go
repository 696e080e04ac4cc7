package prober

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/testing/fakeprobe"
)

func TestAPassCostsOnePatchAndOneLog(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 1)
		before := f.Requests()
		f.join(2)
		pass(time.Second)
		f.expect(2, mayOpen)
		f.expectEvent(2, eventPassed, "n1", "IPv4")
		if requests := f.Requests() - before; requests != 2 || f.Streams() != 0 || f.nodeWrites() != 0 {
			t.Errorf("%d requests, %d open logs and %d writes to Nodes, want 2, 0 and 0", requests, f.Streams(), f.nodeWrites())
		}
	})
}

func TestTheChallengeIsSentWhileThePodStarts(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 1)
		f.joinWithPod(2, func(p *v1.Pod) { p.Status = v1.PodStatus{} })
		pass(time.Minute / 2)
		if f.patches() != 1 || f.Streams() != 0 {
			t.Errorf("%d patches and %d open logs, want 1 and 0", f.patches(), f.Streams())
		}
	})
}

func TestEachFailureHasItsCauseAndMendsWithinSeconds(t *testing.T) {
	for outcome, cause := range map[probe.Outcome]plan.Cause{
		probe.NoAnswer: plan.CauseProbeNoAnswer, probe.NoCallBack: plan.CauseProbeNoCallBack, probe.SourceRewritten: plan.CauseProbeSourceRewritten,
	} {
		for _, lasts := range []time.Duration{8 * time.Second, time.Hour} {
			scenario(t, func(f *fixture) {
				f.setNetwork(always(outcome))
				f.join(1, open)
				f.run(Enforce)
				f.join(2)
				pass(reportAfter - time.Second)
				f.expect(2, noResultYet)
				pass(lasts)
				f.expect(2, cause, "n1", "10.0.1.2", "IPv4")
				if got := strings.Contains(f.results["n2"].Problem.Message, firewall); got == (outcome == probe.SourceRewritten) {
					t.Errorf("%s names the cloud's firewall = %t", cause, got)
				}
				f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(cause)), 1)
				f.setNetwork(always(probe.Passed))
				pass(12 * time.Second)
				f.expect(2, mayOpen)
				f.expectTainted()
				f.expectGauge(metrics.ProbeFailingNodes.WithLabelValues(string(cause)), 0)
			})
		}
	}
}

func TestAPodThatCannotProbeSaysWhy(t *testing.T) {
	for _, tc := range []struct {
		edit  func(*v1.Pod)
		cause plan.Cause
		says  []string
	}{
		{func(p *v1.Pod) { p.OwnerReferences = nil }, plan.CauseProbeNotRunning, []string{"has no pod"}},
		{func(p *v1.Pod) { p.OwnerReferences[0].Name = "other" }, plan.CauseProbeNotRunning, []string{"has no pod"}},
		{func(p *v1.Pod) { p.DeletionTimestamp = &p.CreationTimestamp }, plan.CauseProbeNotRunning, []string{"has no pod"}},
		{func(p *v1.Pod) { p.Status = v1.PodStatus{} }, plan.CauseProbeNotRunning, []string{"has not started it", taintKey, v1.TaintNodeNetworkUnavailable, "cni plugin not initialized"}},
		{func(p *v1.Pod) {
			p.Status.ContainerStatuses[0].State = v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "denied"}}
		}, plan.CauseProbeNotRunning, []string{"ErrImagePull: denied."}},
		{func(p *v1.Pod) { p.Status.PodIPs[0].IP = "10.0.9.2" }, plan.CauseProbeAddress, []string{"10.0.2.0/24", "10.0.9.2"}},
		{func(p *v1.Pod) { p.Status.PodIPs = p.Status.PodIPs[:1] }, plan.CauseProbeAddress, []string{"fd00:2::/64"}},
	} {
		// The node is alone: even without a peer, its own probe must be right.
		scenario(t, func(f *fixture) {
			f.run(Enforce)
			node := f.register(2, notReady, dualStack)
			f.Start("n2", plan.PodCIDRs(node), tc.edit)
			f.confirm("n2", plan.Confirmation{UID: "n2"})
			pass(time.Minute)
			f.expect(2, tc.cause, tc.says...)
			f.Start("n2", plan.PodCIDRs(node))
			pass(time.Second)
			f.expect(2, mayOpen)
			f.expectEvent(2, eventSkipped, "Nothing was proved for IPv4 and IPv6")
		})
	}
}

func TestAMissingResultSaysWhereItWasLost(t *testing.T) {
	deny := func(verb string) func(*fixture, *bool) {
		return func(f *fixture, broken *bool) {
			f.API.PrependReactor(verb, "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
				f.mu.Lock()
				defer f.mu.Unlock()
				if *broken {
					return true, nil, errors.New("forbidden")
				}
				return false, nil, nil
			})
		}
	}
	fault := func(faults fakeprobe.Faults) func(*fixture, *bool) {
		return func(f *fixture, _ *bool) { f.Misbehave(func(have *fakeprobe.Faults) { *have = faults }) }
	}
	for says, harm := range map[string]func(*fixture, *bool){
		"Could not list":     deny("list"),
		"Could not annotate": deny("patch"),
		"no route to host":   fault(fakeprobe.Faults{LogErr: errors.New("no route to host")}),
		"has no answer":      fault(fakeprobe.Faults{Deaf: true}),
		"has no answer to":   fault(fakeprobe.Faults{Lose: true}),
	} {
		scenario(t, func(f *fixture) {
			broken := true
			harm(f, &broken)
			f.join(1, open)
			f.join(2)
			f.run(Enforce)
			pass(time.Minute)
			f.expect(2, plan.CauseProbeNoResult, says)
			f.mu.Lock()
			broken = false
			f.mu.Unlock()
			fault(fakeprobe.Faults{})(f, nil)
			pass(3 * time.Minute)
			f.expect(2, mayOpen)
			f.expectEvent(2, eventPassed)
		})
	}
}

func TestAnotherPlatformIsJudgedByTheReadBack(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.run(Enforce)
		f.register(1, func(node *v1.Node) { node.Labels[v1.LabelOSStable] = "windows" })
		f.confirm("n1", plan.Confirmation{UID: "n1"})
		pass(time.Millisecond)
		f.expect(1, mayOpen)
		f.expectEvent(1, eventSkipped, "windows/arm64")
	})
}

func TestOnlyReadyConfirmedNodesWithAProbeArePeers(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.join(1, open, notReady)
		f.join(2, open)
		f.confirm("n2", plan.Confirmation{})
		f.join(3, open)
		f.Delete("n3")
		f.run(Enforce)
		f.join(4)
		pass(peerWait - time.Second)
		f.expect(4, noResultYet)
		pass(2 * time.Second)
		f.expect(4, mayOpen)
		f.expectEvent(4, eventSkipped, "Nothing was proved")
	})
}

func TestANewClusterStartsAlthoughLogsNeedANodeInService(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = errors.New("no agent available") })
		f.run(Enforce)
		f.register(2)
		f.join(1)
		f.Start("n2", []netip.Prefix{cidr4(2)})
		f.confirm("n2", plan.Confirmation{UID: "n2"})
		pass(peerWait - time.Second)
		f.expect(2, plan.CauseProbeNoResult, "no agent available")
		pass(5 * time.Second)
		f.expect(1, mayOpen)
		f.expect(2, mayOpen)
		f.expectEvent(2, eventSkipped, "Nothing was proved", "no agent available")

		f.edit(1, open)
		f.join(3)
		pass(time.Hour)
		f.expect(3, plan.CauseProbeNoResult)
	})
}

func TestTheFirstWorkerStartsAlthoughLogsNeedAWorker(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = errors.New("no agent available") })
		f.join(1, open, tainted("node-role.kubernetes.io/control-plane"))
		f.run(Enforce)
		f.join(2)
		pass(peerWait + 2*time.Second)
		f.expect(2, mayOpen)
	})
}

func TestANewLeaderWaitsForItsPeersToBeConfirmed(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setNetwork(always(probe.NoAnswer))
		f.join(1, open)
		f.confirm("n1", plan.Confirmation{})
		f.join(2)
		f.run(Enforce)
		pass(3 * time.Second)
		f.confirm("n1", plan.Confirmation{UID: "n1"})
		pass(time.Minute)
		f.expect(2, plan.CauseProbeNoAnswer)
		// Nor does an upgrade of the only peer's probe let the node through.
		f.Delete("n1")
		pass(peerWait - time.Second)
		f.Start("n1", []netip.Prefix{cidr4(1)})
		pass(time.Minute)
		f.expect(2, plan.CauseProbeNoAnswer)
	})
}

func TestEveryIPFamilyWithAPeerMustPass(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setNetwork(func(_ string, call probe.Call) probe.Outcome {
			if call.From.Is6() {
				return probe.NoCallBack
			}
			return probe.Passed
		})
		f.join(1, open)
		f.run(Enforce)
		f.join(2, dualStack)
		pass(peerWait + 2*time.Second)
		f.expect(2, mayOpen)
		f.expectEvent(2, eventSkipped, "n1 over IPv4", "Nothing was proved for IPv6")
		f.join(3, dualStack)
		pass(time.Minute)
		f.expect(3, plan.CauseProbeNoCallBack, "IPv6", "fd00:2::2")
	})
}

func TestALatePassCountsOnlyForItsOwnConfirmation(t *testing.T) {
	for what, next := range map[string]plan.Confirmation{
		"another boot":      {UID: "n2", Boot: time.Unix(1, 0)},
		"a rewritten route": {UID: "n2", Since: time.Unix(1, 0)},
	} {
		t.Run(what, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.Misbehave(func(faults *fakeprobe.Faults) { faults.Delay = 3 * time.Second })
				f.join(1, open)
				f.run(Enforce)
				f.join(2)
				pass(time.Second)
				f.setNetwork(always(probe.NoAnswer))
				f.confirm("n2", next)
				pass(time.Minute)
				f.expect(2, plan.CauseProbeNoAnswer)
			})
		})
	}
}

func TestAConfirmationOfAnotherNodeOfThatNameStartsNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.join(1)
		f.confirm("n1", plan.Confirmation{UID: "earlier"})
		f.run(Enforce)
		pass(time.Minute)
		f.expect(1, noResultYet)
	})
}

func TestABurstCostsOnePatchPerNode(t *testing.T) {
	const peers, burst = 50, 200
	scenario(t, func(f *fixture) {
		f.serve(Auto, peers)
		before := f.patches()
		for _, n := range between(peers+1, peers+burst) {
			f.join(n)
		}
		pass(time.Second)
		for _, n := range between(peers+1, peers+burst) {
			f.expect(n, mayOpen)
		}
		if got := f.patches() - before; got != burst {
			t.Errorf("%d patches, want %d", got, burst)
		}
	})
}

func TestANewNodeCallsPeersInOtherZonesAndSubnets(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 10)
		f.confirm("n3", plan.Confirmation{UID: "n3", Zone: "b"})
		f.confirm("n5", plan.Confirmation{UID: "n5", Subnet: "b"})
		f.confirm("n8", plan.Confirmation{UID: "n8", Zone: "c"})
		f.setNetwork(partition(probe.NoAnswer, 3, 5, 8))
		f.join(11)
		pass(reportAfter + time.Second)
		f.expect(11, plan.CauseProbeNoAnswer, "n3 ", "n5 ", "n8 ")
	})
}

func TestAPoolThatAdmitsOnlyItselfStaysGated(t *testing.T) {
	for _, mode := range []Mode{Auto, Enforce} {
		scenario(t, func(f *fixture) {
			f.serve(mode, 3)
			f.setNetwork(partition(probe.NoAnswer, 4, 5))
			f.join(4)
			f.join(5)
			for range 2 {
				pass(10 * time.Minute)
				f.expect(4, plan.CauseProbeNoAnswer)
				f.expect(5, plan.CauseProbeNoAnswer)
				f.run(mode)
			}
			f.setNetwork(always(probe.Passed))
			pass(15 * time.Second)
			f.expect(4, mayOpen)
			f.expectTainted()
		})
	}
}

func TestANodeAtFaultOutlastsItsPeersAndTheLeader(t *testing.T) {
	for _, mode := range []Mode{Auto, Enforce} {
		scenario(t, func(f *fixture) {
			f.serve(mode, 3)
			f.setNetwork(partition(probe.NoCallBack, 4, 5))
			f.join(4)
			f.join(5)
			pass(10 * time.Minute)
			for n := 1; n <= 3; n++ {
				f.edit(n, notReady)
			}
			pass(5 * time.Minute)
			f.expect(4, plan.CauseProbeNoCallBack)
			f.run(mode)
			pass(5 * time.Minute)
			f.expect(4, plan.CauseProbeNoCallBack)
			if _, taints := f.marked(); taints != nil {
				t.Errorf("%v are tainted, although the gate keeps pods off", taints)
			}
		})
	}
}

func outsideTheCIDR(p *v1.Pod) { p.Status.PodIPs = []v1.PodIP{{IP: "192.168.0.9"}} }

func TestAutoGatesANodeWithAStaleBridge(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Auto, 2)
		f.joinWithPod(3, outsideTheCIDR)
		pass(time.Hour)
		f.expect(3, plan.CauseProbeAddress)
		f.expectRest(time.Minute)
	})
}

func TestAPoolTaintDoesNotMakeANewCluster(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.serve(Enforce, 50, tainted("pool"))
		f.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = errors.New("no route to host") })
		f.join(51)
		pass(10 * time.Minute)
		f.expect(51, plan.CauseProbeNoResult, "no route to host")
	})
}

func TestAutoWaitsAMinuteForAProbeThatCannotWorkHere(t *testing.T) {
	running := func(*v1.Pod) {}
	for name, tc := range map[string]struct {
		pod     func(*v1.Pod)
		outcome probe.Outcome
		logErr  error
		says    []string
	}{
		"the image is missing": {func(p *v1.Pod) {
			p.Status.ContainerStatuses[0].State = v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ErrImagePull"}}
		}, probe.Passed, nil, []string{"ProbeNotRunning", "ErrImagePull"}},
		"the port is blocked":                 {running, probe.NoAnswer, nil, []string{"ProbeNoAnswer", "NetworkPolicy"}},
		"the plugin waits for the gate":       {func(p *v1.Pod) { p.Status = v1.PodStatus{} }, probe.Passed, nil, []string{"ProbeNotRunning", "must tolerate"}},
		"logs are broken":                     {running, probe.Passed, errors.New("tls: bad certificate"), []string{"ProbeNoResult", "bad certificate"}},
		"pods are masqueraded":                {running, probe.SourceRewritten, nil, []string{"ProbeSourceRewritten", "masquerading"}},
		"the plugin has addresses of its own": {outsideTheCIDR, probe.Passed, nil, []string{"ProbeAddressOutsideCIDR", "192.168.0.9"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.setNetwork(always(tc.outcome))
				f.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = tc.logErr })
				for n := 1; n <= 5; n++ {
					f.joinWithPod(n, tc.pod, open)
				}
				f.run(Auto)
				pass(2 * time.Minute)
				f.joinWithPod(6, tc.pod)
				pass(autoWait - time.Second)
				f.expect(6, plan.Cause(tc.says[0]))
				pass(2 * time.Second)
				f.expect(6, mayOpen)
				f.expectEvent(6, eventInconclusive, tc.says...)
				f.edit(6, open)
				pass(10 * time.Minute)
				if status := f.inspect(6); f.nodeWrites() > 0 || status.Passed || string(status.Cause) != tc.says[0] {
					t.Errorf("%d writes to Nodes, and a command sees %+v; want none, and %s", f.nodeWrites(), status, tc.says[0])
				}
			})
		})
	}
}

// Each of these makes a healthy node fail, a moment after its peers were last seen to pass.
func TestAutoDoesNotBlameANodeOnOldPasses(t *testing.T) {
	for name, harm := range map[string]func(*fixture){
		"the port is closed everywhere": func(f *fixture) { f.setNetwork(always(probe.NoAnswer)) },
		"every peer dies": func(f *fixture) {
			for n := 1; n <= 3; n++ {
				f.Freeze(name(n))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.serve(Auto, 3)
				f.setNetwork(partition(probe.NoAnswer, 4))
				f.join(4)
				pass(20 * time.Second)
				harm(f)
				f.join(5)
				pass(autoWait + time.Second)
				f.expect(4, plan.CauseProbeNoAnswer)
				f.expect(5, mayOpen)
			})
		})
	}
}

func TestAutoOpensASlowNodeWhereOnlyIPv6NeverWorks(t *testing.T) {
	scenario(t, func(f *fixture) {
		withoutIPv6 := func(ipv4 network) network {
			return func(node string, call probe.Call) probe.Outcome {
				if call.To.Is6() {
					return probe.NoAnswer
				}
				return ipv4(node, call)
			}
		}
		f.setNetwork(withoutIPv6(partition(probe.NoAnswer, 4)))
		f.serve(Auto, 3, dualStack)
		f.join(4, dualStack)
		pass(30 * time.Second)
		f.setNetwork(withoutIPv6(always(probe.Passed)))
		pass(31 * time.Second)
		f.expect(4, mayOpen)
		f.expectTainted()
	})
}

func TestUnreadableLogsAreRetriedEverLessAndNewNodesGoFirst(t *testing.T) {
	const stuck = 100
	scenario(t, func(f *fixture) {
		f.serve(Enforce, 3)
		for _, n := range between(4, 3+stuck) {
			f.register(n)
			f.Start(name(n), []netip.Prefix{cidr4(n)})
			f.Freeze(name(n))
			f.confirm(name(n), plan.Confirmation{UID: types.UID(name(n))})
		}
		// By now more retries are due than the budget allows.
		pass(5 * time.Second)
		f.join(200)
		pass(200 * time.Millisecond)
		f.expect(200, mayOpen)

		pass(10 * time.Minute)
		before := f.Requests()
		pass(10 * time.Minute)
		if perMinute := (f.Requests() - before) / 10; perMinute == 0 || perMinute > 2*stuck {
			t.Errorf("%d requests a minute, want a few, and at most %d", perMinute, 2*stuck)
		}
	})
}

func TestTheCallThatGotFurthestNamesTheCause(t *testing.T) {
	to := cidr4(1).Addr()
	problem := failure([]probe.Attempt{
		{Call: probe.Call{Node: "dead", To: to}, Outcome: probe.NoAnswer, Detail: "timed out"},
		{Call: probe.Call{Node: "a", To: to}, Outcome: probe.NoCallBack, Detail: "timed out"},
		{Call: probe.Call{Node: "b", To: to}, Outcome: probe.NoCallBack, Detail: "connection refused"},
	}, "")
	want := plan.Problem{Cause: plan.CauseProbeNoCallBack, Message: "These peers could not connect back to this node's probe over IPv4: a at 10.0.1.0 (timed out), b at 10.0.1.0 (connection refused)."}
	if problem != want {
		t.Errorf("problem = %q, want %q", problem, want)
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, options := range map[string]Options{"--probe ": {Mode: "on", Namespace: "a"}, "--probe-namespace ": {Mode: Observe}} {
		if err := options.Validate(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%+v: %v, want an error about %s", options, err, flag)
		}
	}
}

func TestAutoBlamesNoNodeForAPluginWhoseAddressesMatchByChance(t *testing.T) {
	scenario(t, func(f *fixture) {
		for n := 3; n <= 5; n++ {
			f.joinWithPod(n, outsideTheCIDR, open)
		}
		f.serve(Auto, 2)
		f.joinWithPod(6, outsideTheCIDR)
		pass(90 * time.Second)
		f.expect(6, mayOpen)
	})
}

func TestPartitionBetweenZonesBlamesNoHealthyNewNode(t *testing.T) {
	scenario(t, func(f *fixture) {
		for n := 1; n <= 10; n++ {
			if f.join(n, open); n <= 5 {
				f.confirm(name(n), plan.Confirmation{UID: types.UID(name(n)), Zone: "b"})
			}
		}
		f.run(Auto)
		pass(time.Minute)
		f.setNetwork(partition(probe.NoAnswer, 1, 2, 3, 4, 5))
		pass(2 * time.Minute)
		for n := 11; n <= 14; n++ {
			f.join(n)
			pass(90 * time.Second)
			f.expect(n, mayOpen)
		}
	})
}

// Two of five nodes are too many to be tainted as nodes in service.
func TestNodesThatTheEmergencyExitLetInAreJudgedAsNew(t *testing.T) {
	skipped := func(node *v1.Node) { node.Annotations = map[string]string{plan.SkippedAnnotation: "true"} }
	scenario(t, func(f *fixture) {
		f.serve(Observe, 3)
		f.setNetwork(partition(probe.NoAnswer, 4, 5))
		for n := 4; n <= 6; n++ {
			f.join(n, open, skipped)
		}
		pass(10 * time.Minute)
		f.run(Auto)
		pass(10 * time.Minute)
		f.expect(4, plan.CauseProbeNoAnswer)
		f.expect(5, plan.CauseProbeNoAnswer)
		f.expect(6, mayOpen)
	})
}
