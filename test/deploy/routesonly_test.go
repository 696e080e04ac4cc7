//go:build helm

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// renderExample renders a file of manifests/examples for the stage's cloud and cluster.
func renderExample(s stage, example, release, namespace string, flags ...string) *manifest {
	s.t.Helper()
	args := []string{
		"template", release, chartDir, "--namespace=" + namespace, "--values=" + manifestsDir + "examples/" + example + ".yaml",
		fmt.Sprintf("--set=cloud=%s,clusterName=%s,clusterCIDR=%s", s.Cloud.Kind(), s.ClusterName, s.Cluster.ClusterCIDR()),
		"--set-file=cloudConfig=" + s.ConfigFile,
	}
	return parseManifest(s.t, helm(s.t, os.DevNull, append(args, flags...)...))
}

func TestChartRoutesOnly(t *testing.T) {
	stock := filepath.Join(t.TempDir(), "stock")
	if out, err := exec.Command("go", "build", "-o", stock, "./stock").CombinedOutput(); err != nil {
		t.Fatalf("build the stock manager: %v\n%s", err, out)
	}
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		// Not newStage: the gap that this ends with is a violation.
		s := stage{rig.ForTest(t, rig.Options{Kind: kind, ClusterName: "prod"}), t}
		s.start(rig.ManagerOptions{Binary: stock, Kubeconfig: s.Cluster.Kubeconfig, Flags: []string{"--controllers=cloud-node"}})
		manager := s.start(renderExample(s, "routes-only", "routes", metav1.NamespaceSystem).pod(t, s.Cluster))
		eventually(t, "each manager to hold its own lease", func() bool {
			return s.leader() != "" && holderOf(t, s.Cluster, metav1.NamespaceSystem, "routegate") != ""
		})
		testRegisteredTaintHoldsPods(s)
		testGapIsReported(s)
		checkNothingForbidden(t, manager)
	})
}

func testRegisteredTaintHoldsPods(s stage) {
	const pods = 50
	for i := range pods {
		check(s.t, s.addPod(fmt.Sprint("waiting-", i), "tainted"))
	}
	held := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
	s.join(cluster.NodeSpec{Name: "tainted", Taints: []corev1.Taint{{Key: rig.GateTaint, Effect: corev1.TaintEffectNoSchedule}}})
	eventually(s.t, "the stock controller to initialise the node", func() bool {
		node := s.Watcher.Record("tainted").Node
		return held.Hits() > 0 && node != nil && !rig.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider, corev1.TaintNodeNotReady)
	})
	// Once this is bound, the scheduler has seen the node initialised.
	probe := cluster.Pod("probe")
	probe.Spec.Tolerations = []corev1.Toleration{{Key: rig.GateTaint, Operator: "Exists"}, {Key: corev1.TaintNodeNetworkUnavailable, Operator: "Exists"}}
	_, err := s.Client.CoreV1().Pods(probe.Namespace).Create(s.t.Context(), probe, metav1.CreateOptions{})
	check(s.t, err)
	eventually(s.t, "the probe to be bound", func() bool { return s.bound("tainted") > 0 })

	held.Lift()
	s.awaitBound("tainted", pods+1)
	for _, violation := range s.Watcher.Violations() {
		s.t.Error(violation)
	}
}

func testGapIsReported(s stage) {
	held := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
	// It arrives initialised, as when the vendor's manager is the quicker. Otherwise there is no gap.
	vm := s.AddVM(mockcloud.VM{Name: "bare"})
	_, err := s.JoinVM(s.t.Context(), vm, cluster.NodeSpec{ProviderID: vm.ProviderID, Initialized: true})
	check(s.t, err)
	if event := s.awaitEvent("bare", "GateGap"); !strings.Contains(event.Message, "--register-with-taints") {
		s.t.Errorf("the event does not say how to close the gap: %s", event.Message)
	}
	eventually(s.t, "the gate to close", func() bool {
		node := s.Watcher.Record("bare").Node
		return node != nil && rig.HasTaint(node, rig.GateTaint)
	})
	held.Lift()
	check(s.t, s.AwaitUsable(s.t.Context(), "bare"))
}

func TestChartPassesLabelRulesOn(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.GCE})
	rendered := parseManifest(t, render(t, "--set=cloud=gce,labelControlPlaneAsWorker=true,cloudConfigSecret=cloud",
		`--set-json=labelRules=[{"name":"web","label":"example.com/web=true","nodeSelector":{"pool":"web"}}]`))
	rendered.files["cloud"] = map[string]string{"cloud.conf": s.Config()}
	s.start(rendered.pod(t, s.Cluster))
	s.serve(cluster.NodeSpec{Name: "a", Labels: map[string]string{"pool": "web", controlPlaneRole: ""}})
	eventually(t, "both labels", func() bool {
		labels := s.Watcher.Record("a").Node.Labels
		_, worker := labels["node-role.kubernetes.io/worker"]
		return worker && labels["example.com/web"] == "true"
	})
}
