package cluster_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/routegate/routegate/test/cluster"
)

func TestCluster(t *testing.T) {
	began := time.Now()
	c, err := cluster.Start(t.Context(), cluster.Options{ClusterCIDR: "10.244.0.0/16,fd00:10::/56", NodeMonitorGrace: 3 * time.Second})
	check(t, err)
	t.Cleanup(c.Stop)
	version, err := c.Client.Discovery().ServerVersion()
	check(t, err)
	t.Logf("Kubernetes %s started in %s", version, time.Since(began).Round(time.Millisecond))

	for name, scenario := range map[string]func(*testing.T, *cluster.Cluster){
		"kubelet": testKubelet, "pods": testPods, "service account": testServiceAccount, "proxy": testProxy,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, c)
			check(t, c.Reset(t.Context()))
			nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
			check(t, err)
			if len(nodes.Items) > 0 {
				t.Errorf("%d nodes outlived the reset", len(nodes.Items))
			}
		})
	}
}

func testKubelet(t *testing.T, c *cluster.Cluster) {
	awaitNode := func(what string, holds func(*corev1.Node) bool) {
		t.Helper()
		eventually(t, what, func() bool {
			node, err := c.Client.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
			return err == nil && holds(node)
		})
	}
	awaitReady := func(status corev1.ConditionStatus) {
		t.Helper()
		awaitNode("Ready="+string(status), func(n *corev1.Node) bool {
			return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == status
			})
		})
	}
	kubelet, err := c.Join(t.Context(), cluster.NodeSpec{Name: "a"})
	check(t, err)
	awaitNode("two ranges and the uninitialized taint alone", func(n *corev1.Node) bool {
		return len(n.Spec.PodCIDRs) == 2 && len(n.Spec.Taints) == 1 && strings.HasSuffix(n.Spec.Taints[0].Key, "/uninitialized")
	})
	renewals := map[time.Time]bool{}
	eventually(t, "the lease to be renewed", func() bool {
		if lease, err := c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), "a", metav1.GetOptions{}); err == nil {
			renewals[lease.Spec.RenewTime.Time] = true
		}
		return len(renewals) > 1
	})
	kubelet.Silence()
	awaitReady(corev1.ConditionUnknown)
	check(t, kubelet.Resume(t.Context()))
	awaitReady(corev1.ConditionTrue)
	check(t, kubelet.SetReady(t.Context(), false))
	awaitReady(corev1.ConditionFalse)
}

func testPods(t *testing.T, c *cluster.Cluster) {
	_, err := c.Join(t.Context(), cluster.NodeSpec{Name: "a", Initialized: true, RunPods: true})
	check(t, err)
	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err = pods.Create(t.Context(), cluster.Pod("web"), metav1.CreateOptions{})
	check(t, err)
	eventually(t, "the pod to run", func() bool {
		pod, err := pods.Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil && cluster.PodReady(pod)
	})
	check(t, pods.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	eventually(t, "the pod to go", func() bool {
		_, err := pods.Get(t.Context(), "web", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func testServiceAccount(t *testing.T, c *cluster.Cluster) {
	kubeconfig, err := c.ServiceAccountKubeconfig(t.Context(), "kube-system", "reader")
	check(t, err)
	nodes := clientFor(t, kubeconfig).CoreV1().Nodes()
	if _, err := nodes.List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("listing nodes with no role: %v, want forbidden", err)
	}
	check(t, c.Apply(t.Context(), []byte(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {kind: ClusterRole, name: "system:node-proxier", apiGroup: rbac.authorization.k8s.io}
subjects: [{kind: ServiceAccount, name: reader, namespace: kube-system}]
---
apiVersion: v1
kind: LeftOut
`), cluster.RBACKinds...))
	eventually(t, "the role to apply", func() bool {
		_, err := nodes.List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
}

func testProxy(t *testing.T, c *cluster.Cluster) {
	proxy, err := c.NewProxy(c.Kubeconfig)
	check(t, err)
	defer proxy.Close()
	pods := clientFor(t, proxy.Kubeconfig).CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(t.Context(), metav1.ListOptions{})
	check(t, err)
	watch, err := pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	check(t, err)
	defer watch.Stop()

	proxy.StallWatches()
	_, err = pods.Create(t.Context(), cluster.Pod("web"), metav1.CreateOptions{})
	check(t, err)
	select {
	case event := <-watch.ResultChan():
		t.Fatalf("a stalled watch delivered %v", event)
	case <-time.After(300 * time.Millisecond):
	}
	proxy.Restore()
	if event := <-watch.ResultChan(); event.Type != "ADDED" {
		t.Errorf("after the stall: %v, want the held event", event)
	}

	proxy.Cut()
	if err := pods.Delete(t.Context(), "web", metav1.DeleteOptions{}); err == nil {
		t.Error("a client that is cut off deleted a pod")
	}
	proxy.Restore()
	check(t, pods.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	if pods, nodes := proxy.Writes("pods"), proxy.Writes("nodes"); pods != 2 || nodes != 0 {
		t.Errorf("counted %d pod writes and %d node writes, want 2 and 0", pods, nodes)
	}
}

func TestMissingProgramIsAnError(t *testing.T) {
	t.Setenv(cluster.ProgramsEnv, t.TempDir())
	if _, err := cluster.Programs(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "no program etcd") {
		t.Errorf("Programs in an empty folder: %v", err)
	}
}

func TestReservedPortsDiffer(t *testing.T) {
	// Among this many random picks, some would collide.
	seen := map[int]bool{}
	for range 500 {
		port, release, err := cluster.ReservePort()
		check(t, err)
		t.Cleanup(release)
		if seen[port] {
			t.Fatalf("port %d was reserved twice", port)
		}
		seen[port] = true
	}
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}
