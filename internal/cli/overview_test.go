package cli

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/leaderinfo"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func addLeader(t sim.Test, gate string, age time.Duration) {
	lease := heldLease("routegate", "cp-1_routegate")
	text, err := json.Marshal(leaderinfo.Info{
		Holder: "cp-1_routegate", Version: "routegate v9 (abc)", Gate: gate, Probe: "off", FailOver: true, GateSince: time.Now().Add(-age),
	})
	must(t, err)
	lease.Annotations = map[string]string{leaderinfo.Annotation: string(text)}
	add(t, lease)
}

func TestExplainStartsWithTheWholeCluster(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(6)
		out, _ := execute(t, "explain")
		wantText(t, out, "Leader:  none found", "Brake:   off", "Routes:  6 in table-a")

		addLeader(t, leaderinfo.GateObserve, 3*time.Hour)
		t.Cloud.RemoveRoutes(sim.ClusterRange)
		out, _ = execute(t, "explain")
		wantText(t, out, "Leader:  cp-1_routegate, routegate v9 (abc)", "gate observe (set 3h ago), probe off, failover on", "Brake:   on", "Routes:  0 in table-a")
		out, _ = execute(t, "explain", "n1")
		wantText(t, out, "!Leader:")
	})
}

func TestCheckWarnsOfAGateThatHasBeenOffForAnHour(t *testing.T) {
	for _, tc := range []struct {
		gate string
		age  time.Duration
		want providers.Status
	}{
		{leaderinfo.GateObserve, 59 * time.Minute, providers.StatusOK},
		{leaderinfo.GateObserve, 61 * time.Minute, providers.StatusWarning},
		{leaderinfo.GateEnforce, 61 * time.Minute, providers.StatusOK},
	} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			t.SeedMany(1)
			addLeader(t, tc.gate, tc.age)
			wantFinding(t, "gate-mode", tc.want, tc.gate)
		})
	}
}

func TestExplainCountsUnreachablePods(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		for i, change := range []func(*v1.Pod){
			func(*v1.Pod) {},
			func(*v1.Pod) {},
			func(pod *v1.Pod) { pod.Spec.HostNetwork = true },
			func(pod *v1.Pod) { pod.Spec.NodeName = "n2" },
			func(pod *v1.Pod) { pod.Status.Phase = v1.PodSucceeded },
			func(pod *v1.Pod) {
				pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
			},
		} {
			pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)}, Spec: v1.PodSpec{NodeName: "n1"}, Status: v1.PodStatus{Phase: v1.PodRunning}}
			change(pod)
			add(t, pod)
		}
		t.Cloud.RemoveRoutes(sim.Range(1))
		wantExplained(t, "n1", plan.CausePending, "Unreachable pods: 2", "kubectl drain n1")
		if got := decode[explainReport](t, Attention, "explain").Nodes; got[0].UnreachablePods != 2 || got[1].UnreachablePods != 0 {
			t.Errorf("explain = %+v", got)
		}
	})
}

func TestStoppedVMComesWithTheCommandThatMovesItsPods(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Power("n1", providers.StateStopped)
		wantExplained(t, "n1", plan.CauseVMStopped, "kubectl taint node NODE node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
	})
}

func TestCleanupLiftsOnlyOurOutOfServiceTaint(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		for name, value := range map[string]string{"n1": "routegate-boot-20260101T000000Z", "n2": "nodeshutdown"} {
			t.API.Edit(name, func(node *v1.Node) {
				node.Spec.Taints = []v1.Taint{{Key: v1.TaintNodeOutOfService, Value: value, Effect: v1.TaintEffectNoExecute}}
			})
		}
		decode[cleanupReport](t, Fine, "cleanup", "--nodes", "--yes")
		t.WantCount("taints on n1", len(t.API.Node("n1").Spec.Taints), 0, 0)
		t.WantCount("taints on n2", len(t.API.Node("n2").Spec.Taints), 1, 1)
	})
}

func TestPlanListsTheOutOfServiceTaint(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.State, vm.PoweredOff = providers.StateStopped, true })
		t.API.Edit("n2", func(node *v1.Node) {
			node.Spec.Taints = []v1.Taint{{Key: v1.TaintNodeOutOfService, Value: "routegate-boot-19990101T000000Z", Effect: v1.TaintEffectNoExecute}}
		})
		out, _ := execute(t, "plan")
		wantText(t, out, "it is out of service, and the kubelet reports again", "!powered off")
		out, _ = execute(t, "plan", "--fail-over-stopped-nodes")
		wantText(t, out, "its VM is powered off")
	})
}
