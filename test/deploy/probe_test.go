//go:build helm

package deploy

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestChartHasNothingOfTheProbeWhileItIsOff(t *testing.T) {
	for _, values := range []string{"probe: {mode: off}", `probe: {mode: "off"}`, "{probe: {mode: enforce}, configureRoutes: false}"} {
		text := renderValues(t, values).text
		if strings.Contains(text, "probe") || strings.Contains(text, "pods") {
			t.Errorf("%s renders the probe, or a permission for pods:\n%s", values, text)
		}
	}
}

func TestChartRunsTheProbeInEveryMode(t *testing.T) {
	const hosted = "cloudConfig: x, hosted: {enabled: true, kubeconfigSecret: s}"
	for _, mode := range []string{"mode: full", "mode: routes-only", "mode: routes-and-lifecycle", hosted} {
		m := renderValues(t, "{probe: {mode: enforce, namespace: net}, "+mode+"}")
		same(t, mode+": flags", m.flag("probe")+" "+m.flag("probe-namespace"), "enforce net")
		same(t, mode+": the DaemonSet", m.probe.Namespace+"/"+m.probe.Name, "net/routegate-probe")
		// `helm --wait` would wait for its pods on nodes that are down.
		if _, rendered := m.objects["DaemonSet/routegate-probe"]; rendered {
			t.Errorf("%s: the DaemonSet is Helm's", mode)
		}
		if mode == hosted {
			same(t, "the namespace in the hosting cluster", m.objects["Namespace/net"].Name, "")
			m = parseManifest(t, m.files["routegate-probe"]["manifest"])
		}
		for _, id := range []string{"Namespace/net", "PriorityClass/net", "ServiceAccount/routegate-probe", "Role/routegate-probe", "RoleBinding/routegate-probe"} {
			if _, rendered := m.objects[id]; !rendered {
				t.Errorf("%s: no %s", mode, id)
			}
		}
	}
	m := renderValues(t, "{probe: {mode: observe, createNamespace: false}, rbac: {create: false}}")
	if strings.Contains(m.text, "kind: Namespace") || strings.Contains(m.text, "kind: Role") || m.probe.Name == "" {
		t.Errorf("want the DaemonSet without its namespace and role:\n%s", m.text)
	}
}

func TestChartAgreesWithTheProbesCode(t *testing.T) {
	m := renderValues(t, "{}")
	same(t, "the default mode", m.flag("probe"), "auto")
	daemonSet := m.probe
	pod := daemonSet.Spec.Template.Spec
	same(t, "name", daemonSet.Namespace+"/"+daemonSet.Name, probe.DefaultNamespace+"/"+probe.DaemonSetName)
	same(t, "container", pod.Containers[0].Name, probe.Container)
	same(t, "port", pod.Containers[0].Ports[0].ContainerPort, probe.Port)
	same(t, "readiness port", pod.Containers[0].ReadinessProbe.TCPSocket.Port.IntValue(), probe.ReadyPort)
	same(t, "service account", pod.ServiceAccountName, probe.DaemonSetName)
	same(t, "challenge", pod.Volumes[0].DownwardAPI.Items[0].FieldRef.FieldPath, "metadata.annotations['"+probe.Annotation+"']")
	same(t, "tolerations", pod.Tolerations, []corev1.Toleration{{Operator: "Exists"}})
	same(t, "host network", pod.HostNetwork, false)
	same(t, "token", pod.AutomountServiceAccountToken, new(false))

	// A node that the manager probes and the DaemonSet skips would never open.
	affinity, matched := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod}), 0
	for _, os := range []string{"linux", "windows"} {
		for _, arch := range []string{"amd64", "arm", "arm64", "ppc64le", "riscv64", "s390x"} {
			for key, value := range map[string]string{"pool": "a", "eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"} {
				labels := map[string]string{corev1.LabelOSStable: os, corev1.LabelArchStable: arch, key: value}
				scheduled, err := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
				check(t, err)
				same(t, os+"/"+arch+" "+value+" has a probe", scheduled, probe.Runs(labels))
				if scheduled {
					matched++
				}
			}
		}
	}
	same(t, "kinds of node with a probe", matched, 2)
}

// The only node that is up may be one whose out-of-service taint the manager has yet to lift.
func TestChartToleratesTheOutOfServiceTaintThatItMaySet(t *testing.T) {
	for values, want := range map[string][]corev1.Toleration{
		"{}":                         {},
		"failOverStoppedNodes: true": {{Key: corev1.TaintNodeOutOfService, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(60))}},
	} {
		all := renderValues(t, values).deployment.Spec.Template.Spec.Tolerations
		same(t, "the toleration with "+values, slices.DeleteFunc(all, func(each corev1.Toleration) bool { return each.Key != corev1.TaintNodeOutOfService }), want)
	}
}

// The manager may create DaemonSets in the probe's namespace.
func testUnrestrictedProbeNamespace(s site) {
	const own = "--set=probe.createNamespace=false,probe.namespace=own"
	withLevel := func(level string) {
		manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: own, labels: {pod-security.kubernetes.io/enforce: " + level + "}}}"
		check(s.t, s.Apply(s.t.Context(), []byte(manifest)))
	}
	withLevel("baseline")
	const remedy = "kubectl label --overwrite namespace own pod-security.kubernetes.io/enforce=restricted"
	if out, err := tryHelm(s.t, s.Kubeconfig, chartArgs("install", own)...); err == nil || !strings.Contains(out, remedy) {
		s.t.Fatalf("helm install: %v, %.300q; want a refusal with %q", err, out, remedy)
	}
	withLevel("restricted")
	s.helm("install", own)
}

func TestChartNamesTheProbesImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for set, want := range map[string]string{
		"image.tag=v2":                                   "registry.example/routegate-probe:v2",
		"image.tag=v2,image.digest=" + digest:            "registry.example/routegate-probe:v2",
		"probe.image.repository=other,probe.image.tag=x": "other:x",
		"probe.image.digest=" + digest:                   "registry.example/routegate-probe@" + digest,
	} {
		m := parseManifest(t, render(t, "--set=probe.mode=observe,"+set))
		same(t, set, m.probe.Spec.Template.Spec.Containers[0].Image, want)
	}
}

// No kubelet runs here, so no probe can pass; test/lab has that. This is the
// chart's RBAC and pod against a real API server, and the two ways out.
func TestChartProbeGatesANodeUntilItIsTurnedOff(t *testing.T) {
	s := newStage(t, rig.Options{Kind: mockcloud.GCE})
	start := func(set string) *rig.Manager {
		m := parseManifest(t, render(t, "--set=cloud=gce,cloudConfigSecret=cloud,"+set))
		m.files["cloud"] = map[string]string{"cloud.conf": s.Config()}
		check(t, s.Cluster.Apply(t.Context(), []byte(m.text), "PriorityClass"))
		return s.start(m.pod(t, s.Cluster))
	}
	for node, exit := range map[string]string{"a": "probe.mode=off", "b": "probe.mode=enforce,gate.mode=observe"} {
		manager := start("probe.mode=enforce")
		s.serve(cluster.NodeSpec{Name: "windows-" + node, OS: "windows"})
		s.awaitEvent("windows-"+node, "ProbeSkipped")
		s.join(cluster.NodeSpec{Name: node})
		eventually(t, "the probe's pod to be admitted, and bound behind the gate", func() bool {
			pods, err := s.Client.CoreV1().Pods(probe.DefaultNamespace).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
			return err == nil && len(pods.Items) == 1 && *pods.Items[0].Spec.PreemptionPolicy == corev1.PreemptNever
		})
		s.awaitEvent(node, "ProbeNotRunning")
		// The manager's rights name the DaemonSet, and must still let it watch for this.
		sets := s.Client.AppsV1().DaemonSets(probe.DefaultNamespace)
		_, err := sets.Patch(t.Context(), probe.DaemonSetName, types.MergePatchType, []byte(`{"spec":{"minReadySeconds":7}}`), metav1.PatchOptions{})
		check(t, err)
		eventually(t, "the manager to undo a change to the DaemonSet", func() bool {
			kept, err := sets.Get(t.Context(), probe.DaemonSetName, metav1.GetOptions{})
			return err == nil && kept.Spec.MinReadySeconds == 0
		})
		page, err := manager.Get(t.Context(), "/metrics")
		check(t, err)
		checkQueriesAreServed(t, page, true)
		checkNothingForbidden(t, manager)
		_, err = manager.Stop(t.Context())
		check(t, err)

		manager = start(exit)
		check(t, s.AwaitUsable(t.Context(), node))
		_, err = manager.Stop(t.Context())
		check(t, err)
	}

	// This is what uninstalling the chart does.
	check(t, s.Client.CoreV1().ServiceAccounts(probe.DefaultNamespace).Delete(t.Context(), probe.DaemonSetName, metav1.DeleteOptions{}))
	eventually(t, "the DaemonSet to go with its owner", func() bool {
		_, err := s.Client.AppsV1().DaemonSets(probe.DefaultNamespace).Get(t.Context(), probe.DaemonSetName, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func TestChartHostedProbesTheServedCluster(t *testing.T) {
	t.Parallel()
	hosting, err := cluster.Start(t.Context(), cluster.Options{})
	check(t, err)
	t.Cleanup(hosting.Stop)
	s := newStage(t, rig.Options{Kind: mockcloud.AWS, ClusterName: "prod"})
	host(s, hosting, "--set=probe.mode=enforce")
	s.join(cluster.NodeSpec{Name: "a"})
	// Only a manager that may list the pods can say this of one.
	eventually(t, "the gate to wait for the probe's pod", func() bool {
		return strings.Contains(rig.Network(s.Watcher.Record("a").Node).Message, "The probe pod routegate-probe/routegate-probe-")
	})
}
