package cli

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func TestAClusterCIDRIsWrongOnlyIfEveryRoutedNodeIsOutsideIt(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		const typo = "--cluster-cidr=10.245.0.0/16"
		grantAll(t)
		t.SeedMany(2)
		wantFinding(t, "settings", providers.StatusOK)
		wantFinding(t, "settings", providers.StatusWarning, "--cluster-cidr=10.244.0.0/23", "n2", "!n1")
		wantFinding(t, "settings", providers.StatusFailed, typo, "--cluster-cidr is [10.245.0.0/16]")
		for command, want := range map[string]ExitCode{"check": Attention, "plan": Attention, "explain": Fine} {
			out, code := execute(t, command, typo)
			t.WantCount(command+"'s exit code", int(code), int(want), int(want))
			wantText(t, out, "--cluster-cidr is [10.245.0.0/16]")
		}

		// A range that the VM owns needs no route, wherever it is.
		t.Cloud.SetPodCIDRs("n1", sim.Range(1))
		t.Cloud.SetPodCIDRs("n2", sim.Range(2))
		wantFinding(t, "settings", providers.StatusOK, typo)
	})
}

func TestANodeIPThatIsNotTheVMsIsNamed(t *testing.T) {
	for name, change := range map[string]func(*v1.Node){
		"routed":      func(*v1.Node) {},
		"no pod CIDR": func(node *v1.Node) { node.Spec.PodCIDRs = nil },
		"exempt":      func(node *v1.Node) { node.Labels[plan.IgnoreLabel] = "true" },
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				node := sim.NewNode("a", sim.Range(1))
				node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: "100.70.0.9"}
				change(node)
				t.Cloud.AddVM("a")
				t.API.Add(node)
				for range 2 { // Before a manager has run, and under one.
					wantExplained(t, "a", plan.CauseNodeIPNotOnVM, "100.70.0.9", "10.0.0.1", "Fix: Set the kubelet's --node-ip")
					wantFinding(t, "node-initialization", providers.StatusFailed, "100.70.0.9")
					t.Stop()
					t.Start()
					time.Sleep(time.Minute)
				}
			})
		})
	}
}

func TestOtherReasonsForStayingUninitializedAreNamed(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(t sim.Test)
		cause   plan.Cause
		text    string
	}{
		"no VM of its name": {func(t sim.Test) { t.Cloud.SetState("a", providers.StateTerminated) }, plan.CauseNoProviderID, "no VM by its name"},
		"a VM without a provider ID": {func(t sim.Test) {
			t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.ProviderID = "" })
		}, plan.CauseNotInitialized, "gives its VM no provider ID"},
		"a webhook refuses": {func(t sim.Test) {
			time.AfterFunc(joinTime, func() { add(t, heldLease("routegate", "a_1_routegate")) })
			t.API.Misbehave(func(f *sim.APIFaults) {
				f.WriteErr = apierrors.NewForbidden(v1.Resource("nodes"), "a", errors.New("the policy wants a team label"))
			})
		}, plan.CauseNotInitialized, "the policy wants a team label"},
		"nobody runs cloud-node": {func(t sim.Test) { t.NoCloudNode = true }, plan.CauseNotInitialized, "runs the cloud-node controller"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.Join("a", sim.Range(1))
				tc.arrange(t)
				t.Start()
				time.Sleep(joinTime + time.Second)
				wantExplained(t, "a", tc.cause, tc.text)
				wantFinding(t, "node-initialization", providers.StatusFailed)
			})
		})
	}
}

func TestANewClustersUninitializedNodesAreNoFailure(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		grantAll(t)
		t.Join("a", sim.Range(1))
		time.Sleep(time.Hour)
		wantFinding(t, "node-initialization", providers.StatusWarning, "install routegate")
		decode[checkReport](t, Fine, "check")
	})
}

func TestAStaleProviderIDIsNamed(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.SetState("n1", providers.StateTerminated)
		wantExplained(t, "n1", plan.CauseVMTerminated, "provider ID is stale", "drain", "reset the node's pod network")
		wantFinding(t, "node-vms", providers.StatusWarning, "n1", "provider ID is stale")

		// An hour later, EC2 no longer lists the instance.
		t.Cloud.Change(func(s *sim.State) { delete(s.VMs, "n1") })
		wantExplained(t, "n1", plan.CauseVMNotFound, "provider ID is stale", "drain")
		wantFinding(t, "node-vms", providers.StatusFailed, "n1")
	})
}

func runningPod(name, node string, ips ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: v1.PodSpec{NodeName: node}, Status: v1.PodStatus{Phase: v1.PodRunning}}
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, v1.PodIP{IP: ip})
	}
	return pod
}

func TestPodsOutsideTheirNodesCIDRAreNoticed(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Seed("exempt", netip.MustParsePrefix("10.9.0.0/24"))
		t.API.Edit("exempt", func(node *v1.Node) { node.Labels[plan.IgnoreLabel] = "true" })
		onHost, finished := runningPod("proxy", "n1", "10.0.0.1"), runningPod("job", "n1", "10.244.7.2")
		onHost.Spec.HostNetwork, finished.Status.Phase = true, v1.PodSucceeded
		add(t, onHost, finished, runningPod("fine", "n1", "10.244.1.5", "fd00::5"), runningPod("theirs", "exempt", "10.8.0.2"))
		wantFinding(t, "pod-addresses", providers.StatusOK)

		add(t, runningPod("web", "n2", "10.244.7.5"))
		wantFinding(t, "pod-addresses", providers.StatusFailed, "n2 (default/web at 10.244.7.5)", "Drain the node, remove its bridge")
		wantExplained(t, "n2", causePodsOutside, "default/web at 10.244.7.5", "Drain the node, remove its bridge")
		decode[explainReport](t, Attention, "explain")
		decode[explainReport](t, Fine, "explain", "n1")

		forbid(t, "pods")
		wantFinding(t, "pod-addresses", providers.StatusUnchecked)
		t.WantCount("warnings", len(decode[explainReport](t, Fine, "explain", "n2").Warnings), 1, 1)
	})
}

func TestAForeignProviderIDOnOurVMIsNamed(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.AddVM("node-a")
		for i, name := range []string{"node-a", "on-premises"} {
			node := sim.Initialized(name, sim.Range(5+i))
			node.Spec.ProviderID = "rke2://" + name
			t.API.Add(node)
		}
		wantFinding(t, "managed-nodes", providers.StatusWarning, "rke2://node-a", "!on-premises")
		out, code := execute(t, "plan")
		wantText(t, out, "rke2://node-a", "!on-premises", "Changes: 0")
		t.WantCount("plan's exit code", int(code), 0, 0)
	})
}
