package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/testing/fakeprobe"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const enforce, auto = "--probe=enforce", "--probe=auto"

func TestTheNetworkPluginMustTolerateTheGateOnceItWaitsForTheProbe(t *testing.T) {
	const gate, second = "routegate.io/route-pending", v1.TaintNodeNetworkUnavailable
	for name, tc := range map[string]struct {
		hostNetwork bool
		tolerates   []string
		late        bool
	}{
		"on the host's network, with no toleration": {true, nil, true},
		"on the host's network, with the gate's":    {true, []string{gate}, false},
		"on the pod network, with the gate's":       {false, []string{gate}, true},
		"on the pod network, with the second":       {false, []string{second}, true},
		"on the pod network, with both":             {false, []string{gate, second}, false},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				plugin := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "plugin"}}
				pod := &plugin.Spec.Template.Spec
				pod.HostNetwork = tc.hostNetwork
				pod.Volumes = []v1.Volume{{VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/etc/cni/net.d"}}}}
				for _, key := range tc.tolerates {
					pod.Tolerations = append(pod.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
				}
				add(t, plugin, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "logs"}})
				if !tc.late {
					wantFinding(t, "network-daemonsets", providers.StatusOK, enforce)
					return
				}
				wantFinding(t, "network-daemonsets", providers.StatusFailed, enforce, "deadlock", "kube-system/plugin", "!logs", gate, second)
				wantFinding(t, "network-daemonsets", providers.StatusWarning, "--probe=observe")
				wantFinding(t, "network-daemonsets", providers.StatusWarning, auto, "waits a minute", "kube-system/plugin")
			})
		})
	}
}

func TestCiliumsOperatorMustTolerateTheGate(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		operator := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "cilium-operator"}}
		operator.Spec.Template.Spec = v1.PodSpec{HostNetwork: true, Tolerations: []v1.Toleration{{Key: t.Options.TaintKey, Operator: v1.TolerationOpExists}}}
		add(t, operator)
		wantFinding(t, "network-daemonsets", providers.StatusFailed, enforce, "kube-system/cilium-operator", t.Options.TaintKey, v1.TaintNodeNetworkUnavailable)
		wantFinding(t, "network-daemonsets", providers.StatusOK)
	})
}

// holdForProbe leaves a routed node as a manager does while its probe has not passed.
func holdForProbe(t sim.Test, name string, cause plan.Cause) {
	t.API.Edit(name, func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: t.Options.TaintKey}}
		sim.SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionTrue, string(cause))
		node.Status.Conditions[len(node.Status.Conditions)-1].Message = "No answer from n2."
	})
}

func TestExplainShowsTheProbeAsALink(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(4)
		t.Join("unrouted", sim.Range(9))
		onLinux(t)
		holdForProbe(t, "n1", plan.CauseProbeNoAnswer)
		holdForProbe(t, "n3", plan.CauseProbePending)
		t.API.Edit("n4", func(node *v1.Node) { node.Labels[v1.LabelOSStable] = "windows" })
		var got []string
		for _, e := range decode[explainReport](t, Attention, "explain", enforce).Nodes {
			l := e.Chain[len(e.Chain)-2]
			got = append(got, fmt.Sprintf("%s: %s %s, %s\n", e.Node, l.Name, l.State, l.Detail))
		}
		wantText(t, fmt.Sprint(got), "n1: probe broken, No answer from n2.", "n2: probe unknown, untested: The DaemonSet", "n3: probe unknown", "n4: probe unknown, untested: This node cannot run", "unrouted: probe unknown")
		wantExplained(t, "n1", plan.CauseProbeNoAnswer, "No answer from n2.", "Fix: "+plan.Remedies[plan.CauseProbeNoAnswer])
		wantText(t, fmt.Sprint(decode[planReport](t, Attention, "plan", enforce).Problems), "[{n1 false ProbeNoAnswer No answer from n2.}]")
		out, _ := execute(t, "explain", "n2")
		wantText(t, out, "!probe")
	})
}

func TestCheckLooksAtWhatTheProbeNeeds(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		grant(t, func(_ string, what authv1.ResourceAttributes) bool { return what.Namespace != probe.DefaultNamespace })
		wantFinding(t, "kubernetes-permissions", providers.StatusOK)
		wantFinding(t, "kubernetes-permissions", providers.StatusFailed, enforce, "patch pods", "get pods/log")
		wantFinding(t, "probe", providers.StatusFailed, enforce, "no DaemonSet routegate-probe/routegate-probe")

		wantFinding(t, "probe", providers.StatusWarning, auto, "no DaemonSet")

		add(t, probeDaemonSet)
		holdForProbe(t, "n1", plan.CauseProbeNoAnswer)
		wantFinding(t, "probe", providers.StatusUnchecked, enforce, "no results yet")
		forbid(t, "daemonsets", "pods")
		wantFinding(t, "probe", providers.StatusUnchecked, enforce)
		time.Sleep(joinTime + time.Second)
		wantFinding(t, "probe", providers.StatusFailed, enforce, "ProbeNoAnswer: n1.")
	})
}

var probeDaemonSet = &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: probe.DefaultNamespace, Name: probe.DaemonSetName}}

func onLinux(t sim.Test) {
	for _, node := range t.API.All() {
		t.API.Edit(node.Name, func(node *v1.Node) {
			node.Labels = map[string]string{v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"}
		})
	}
}

// runProbes runs a manager and four nodes' probes, of which n2's is cut off after two minutes.
func runProbes(t sim.Test, mode prober.Mode) *fakeprobe.DaemonSet {
	probes, cutOff := fakeprobe.New(), time.Now().Add(2*time.Minute)
	probes.Network = func(node string, call probe.Call) probe.Outcome {
		if time.Now().After(cutOff) && (node == "n2" || call.Node == "n2") {
			return probe.NoAnswer
		}
		return probe.Passed
	}
	wrapClient = probes.Serve
	t.Cleanup(func() { wrapClient = nil })
	t.SeedMany(4)
	onLinux(t)
	add(t, probeDaemonSet)
	for n := 1; n <= 4; n++ {
		probes.Start(sim.Name(n), []netip.Prefix{sim.Range(n)})
	}
	t.Configure = func(settings *wiring.Controllers, process *wiring.Process) {
		settings.Probe = prober.Options{Mode: mode, Namespace: probe.DefaultNamespace}
		process.WatchClient = probes.Serve(process.WatchClient)
	}
	t.Start()
	return probes
}

func TestExplainAndCheckGiveTheLatestResultOfANodeInService(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		const observe = "--probe=observe"
		probes := runProbes(t, prober.Observe)
		defer probes.Close()
		wantLink := func(node string, code ExitCode, parts ...string) {
			t.Helper()
			chain := decode[explainReport](t, code, "explain", node, observe).Nodes[0].Chain
			wantText(t, fmt.Sprint(chain[len(chain)-2]), parts...)
		}
		wantLink("n2", Fine, "probe unknown untested", "no peer")
		time.Sleep(time.Minute)
		wantLink("n2", Fine, "probe ok", "was called back")
		wantFinding(t, "probe", providers.StatusOK, observe, "4 were seen to pass")

		probes.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = errors.New("bad certificate") })
		wantLink("n2", Fine, "probe unknown untested", "bad certificate")
		wantFinding(t, "probe", providers.StatusWarning, observe, "ProbeNoResult", "kubectl logs")
		probes.Misbehave(func(faults *fakeprobe.Faults) { faults.LogErr = nil })

		// The alert's metric moves before the Node has the condition.
		time.Sleep(80 * time.Second)
		for range 2 {
			wantLink("n2", Attention, "probe broken", "no answer")
			wantLink("n1", Fine, "probe ok")
			wantFinding(t, "probe", providers.StatusFailed, observe, "ProbeNoAnswer: n2.")
			time.Sleep(time.Minute)
		}
	})
}

// A probe goes on calling its peers until a manager gives it others, which a new leader does only after 15 s.
func TestNoNodeIsBlamedForCallsToPeersThatHaveLeft(t *testing.T) {
	for name, leave := range map[string]func(t sim.Test, probes *fakeprobe.DaemonSet, node string){
		"their Nodes are deleted": func(t sim.Test, _ *fakeprobe.DaemonSet, node string) { t.API.Remove(node) },
		"their VMs are stopped":   func(t sim.Test, _ *fakeprobe.DaemonSet, node string) { t.Cloud.SetState(node, providers.StateStopped) },
		"they are not Ready":      func(t sim.Test, _ *fakeprobe.DaemonSet, node string) { t.SetReady(node, false) },
		"their probes are gone":   func(_ sim.Test, probes *fakeprobe.DaemonSet, node string) { probes.Delete(node) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				probes := runProbes(t, prober.Auto)
				defer probes.Close()
				time.Sleep(time.Minute)
				t.Stop()
				for _, node := range []string{"n1", "n3", "n4"} {
					leave(t, probes, node)
				}
				time.Sleep(2 * time.Minute) // By now every call of n2 fails.
				chain := decode[explainReport](t, Fine, "explain", "n2", auto).Nodes[0].Chain
				wantText(t, fmt.Sprint(chain[len(chain)-2]), "probe unknown untested", "no peer")
				out, _ := execute(t, "check", auto)
				wantText(t, out, "!fail the probe")
			})
		})
	}
}

func TestTheWaysOutLiftTheProbesTaint(t *testing.T) {
	for name, exit := range map[string]func(sim.Test){
		"the emergency exit": func(t sim.Test) {
			t.Options.Observe = true
			t.Start()
		},
		"the probe is turned off": func(t sim.Test) {
			t.Configure = nil
			t.Start()
		},
		"cleanup": func(t sim.Test) {
			out, _ := execute(t, "cleanup", "--nodes", "--yes")
			wantText(t, out, "taint "+prober.Taint, "condition PodNetworkProblem")
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				defer runProbes(t, prober.Auto).Close()
				time.Sleep(3 * time.Minute)
				wantText(t, fmt.Sprint(t.API.Node("n2")), prober.Taint, "PodNetworkProblem")
				out, _ := execute(t, "explain", "n2", auto)
				wantText(t, out, "the taint "+prober.Taint+" keeps new pods off")
				t.Stop()
				exit(t)
				time.Sleep(2 * time.Minute)
				wantText(t, fmt.Sprint(t.API.Node("n2")), "!"+prober.Taint, "!PodNetworkProblem")
				t.WantOpen("n2")
			})
		})
	}
}
