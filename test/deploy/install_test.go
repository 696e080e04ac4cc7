//go:build helm

package deploy

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// site is a cluster in which the chart's pods are scheduled, but run nothing.
type site struct {
	*cluster.Cluster
	t *testing.T
}

func TestChartInACluster(t *testing.T) {
	t.Parallel()
	c, err := cluster.Start(t.Context(), cluster.Options{})
	check(t, err)
	t.Cleanup(c.Stop)
	for name, scenario := range map[string]func(site){
		"one new node on aws": func(s site) { testOneNewNode(s, "aws") },
		"one new node on gce": func(s site) { testOneNewNode(s, "gce") },
		"one replica":         testOneReplica,
		"two nodes":           testTwoNodesKeepOneRunning,
		"one of two is lost":  testOneOfTwoNodesIsLost,
		"prefer workers":      testPreferWorkers,
		"foreign platforms":   testForeignPlatforms,
		"a lax namespace":     testUnrestrictedProbeNamespace,
	} {
		t.Run(name, func(t *testing.T) {
			s := site{c, t}
			defer func() {
				s.uninstall()
				check(t, c.Reset(t.Context()))
			}()
			scenario(s)
		})
	}
}

func testOneNewNode(s site, cloud string) {
	spec := controlPlaneNode("only")
	spec.Initialized, spec.NotReady = false, true
	spec.Taints = append(spec.Taints, corev1.Taint{Key: rig.GateTaint, Effect: corev1.TaintEffectNoSchedule})
	s.join(spec)
	_, err := s.Client.CoreV1().Nodes().PatchStatus(s.t.Context(), "only", []byte(`{"status":{"conditions":[{"type":"NetworkUnavailable","status":"True"}]}}`))
	check(s.t, err)
	s.awaitTaint("only", corev1.TaintNodeNetworkUnavailable, true)

	s.helm("install", "--set=cloud="+cloud+",image.tag=v1")
	s.awaitPods("v1", "only")
	s.helm("upgrade", "--set=cloud="+cloud+",image.tag=v2")
	s.awaitPods("v2", "only")
	s.drain("only")
	s.awaitPods("v2")
}

func testOneReplica(s site) {
	s.join(controlPlaneNode("only"))
	s.helm("install", "--set=replicas=1,keepOneRunning=true,image.tag=v1")
	s.awaitPods("v1", "only")
	s.helm("upgrade", "--set=replicas=1,keepOneRunning=true,image.tag=v2", "--wait")
	s.awaitPods("v2", "only")
	s.drain("only")
}

func testTwoNodesKeepOneRunning(s site) {
	s.join(controlPlaneNode("a"), controlPlaneNode("b"), workerNode("worker"))
	s.helm("install", "--set=image.tag=v1")
	s.awaitPods("v1", "a", "b")
	s.helm("upgrade", "--set=image.tag=v2")
	s.awaitPods("v2", "a", "b")
	if got := s.deployment().Spec.Strategy.RollingUpdate.MaxUnavailable.String(); got != "1" {
		s.t.Errorf("an update may stop %s replicas, want 1", got)
	}
	s.drain("a")
	s.awaitPods("v2", "b")
	if err := s.evict(s.podsOn("b")[0]); !apierrors.IsTooManyRequests(err) {
		s.t.Errorf("evicting the last replica: %v, want the budget to refuse", err)
	}
}

func testOneOfTwoNodesIsLost(s site) {
	s.join(controlPlaneNode("a"), controlPlaneNode("b"))
	s.helm("install", "--set=image.tag=v1")
	s.awaitPods("v1", "a", "b")
	s.drain("a")
	s.awaitTaint("a", corev1.TaintNodeUnschedulable, true)
	s.helm("upgrade", "--set=image.tag=v2")
	s.awaitPods("v2", "b")
	s.helm("upgrade", "--set=image.tag=v3,keepOneRunning=true,gate.mode=observe")
	s.awaitPods("v3", "b")
}

func testPreferWorkers(s site) {
	s.join(controlPlaneNode("control"), workerNode("worker"))
	s.helm("install", "--set=placement=prefer-workers,apiServer=https://api.example:6443,replicas=1,image.tag=v1")
	s.awaitPods("v1", "worker")
	s.drain("worker")
	s.awaitPods("v1", "control")
}

func testForeignPlatforms(s site) {
	mainframe, windows, arm := workerNode("mainframe"), workerNode("windows"), workerNode("arm")
	mainframe.Arch, windows.OS, arm.Arch = "s390x", "windows", "arm64"
	s.join(mainframe, windows, arm)
	s.helm("install", "--set=placement=prefer-workers,apiServer=https://api.example:6443,image.tag=v1")
	eventually(s.t, "the scheduler to turn the second replica down for all three nodes", func() bool {
		return slices.ContainsFunc(s.podsOn(""), func(pod corev1.Pod) bool {
			return len(pod.Status.Conditions) > 0 && strings.HasPrefix(pod.Status.Conditions[0].Message, "0/3 nodes")
		})
	})
	s.awaitPods("v1", "arm")
}

func workerNode(name string) cluster.NodeSpec {
	return cluster.NodeSpec{Name: name, Initialized: true, RunPods: true}
}

func controlPlaneNode(name string) cluster.NodeSpec {
	spec := workerNode(name)
	spec.Labels = map[string]string{controlPlaneRole: ""}
	spec.Taints = []corev1.Taint{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	return spec
}

func (s site) join(specs ...cluster.NodeSpec) {
	s.t.Helper()
	for _, spec := range specs {
		_, err := s.Join(s.t.Context(), spec)
		check(s.t, err)
		// Admission taints every new node as unready, which would sway the scheduler's choice.
		s.awaitTaint(spec.Name, corev1.TaintNodeNotReady, spec.NotReady)
	}
}

func (s site) awaitTaint(name, key string, present bool) {
	s.t.Helper()
	eventually(s.t, "the taint "+key+" to settle on "+name, func() bool {
		node, err := s.Client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
		return err == nil && present == rig.HasTaint(node, key)
	})
}

func (s site) helm(command string, flags ...string) {
	s.t.Helper()
	helm(s.t, s.Kubeconfig, chartArgs(command, flags...)...)
}

func (s site) uninstall() {
	s.t.Helper()
	helm(s.t, s.Kubeconfig, "uninstall", "routegate", "--namespace=kube-system")
	if _, err := s.Client.RbacV1().ClusterRoles().Get(s.t.Context(), "routegate", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		s.t.Errorf("the ClusterRole after uninstalling: %v, want it gone", err)
	}
	eventually(s.t, "the pods to go", func() bool { return len(s.pods()) == 0 })
}

func (s site) deployment() *appsv1.Deployment {
	s.t.Helper()
	deployment, err := s.Client.AppsV1().Deployments("kube-system").Get(s.t.Context(), "routegate", metav1.GetOptions{})
	check(s.t, err)
	return deployment
}

func (s site) pods() []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods("kube-system").List(s.t.Context(), metav1.ListOptions{})
	check(s.t, err)
	return list.Items
}

func (s site) podsOn(node string) []corev1.Pod {
	return slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
}

// awaitPods waits until every pod has the image tag, and one is ready on each of the nodes and on no other.
func (s site) awaitPods(tag string, nodes ...string) {
	s.t.Helper()
	eventually(s.t, "pods of "+tag+" on "+strings.Join(nodes, ", "), func() bool {
		var running []string
		for _, pod := range s.pods() {
			if !strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+tag) || pod.Spec.NodeName != "" && !cluster.PodReady(&pod) {
				return false
			}
			if pod.Spec.NodeName != "" {
				running = append(running, pod.Spec.NodeName)
			}
		}
		slices.Sort(running)
		return slices.Equal(running, nodes)
	})
}

// drain does as kubectl does: it cordons, and evicts until the node is empty.
func (s site) drain(node string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Nodes().Patch(s.t.Context(), node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	check(s.t, err)
	eventually(s.t, "the drain of "+node, func() bool {
		pods := s.podsOn(node)
		for _, pod := range pods {
			if err := s.evict(pod); !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) {
				check(s.t, err)
			}
		}
		return len(pods) == 0
	})
}

func (s site) evict(pod corev1.Pod) error {
	eviction := &policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
	}
	// The typed client would wait out a refusal's Retry-After ten times.
	return s.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(s.t.Context()).Error()
}
