package deploy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// brisk shortens the waits that come before a deletion.
var brisk = []string{"--route-reconciliation-period=500ms", "--node-monitor-period=500ms", "--stale-read-window=1s", "--vm-not-found-wait=1s"}

// stage is a rig whose errors, and broken promises, fail the test.
type stage struct {
	*rig.Rig
	t *testing.T
}

func newStage(t *testing.T, options rig.Options) stage {
	t.Helper()
	s := stage{rig.ForTest(t, options), t}
	t.Cleanup(func() {
		for _, violation := range s.Watcher.Violations() {
			t.Error(violation)
		}
	})
	return s
}

func onEachCloud(t *testing.T, scenario func(*testing.T, mockcloud.Kind)) {
	t.Parallel()
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			scenario(t, kind)
		})
	}
}

func (s stage) start(options rig.ManagerOptions) *rig.Manager {
	s.t.Helper()
	manager, err := s.StartManager(s.t.Context(), options)
	check(s.t, err)
	return manager
}

func (s stage) join(spec cluster.NodeSpec) *rig.Node {
	s.t.Helper()
	node, err := s.Join(s.t.Context(), spec)
	check(s.t, err)
	eventually(s.t, "the watcher to see "+node.Name, func() bool { return s.Watcher.Record(node.Name).Exists() })
	return node
}

// serve joins a node, and waits until it has taken a pod.
func (s stage) serve(spec cluster.NodeSpec) *rig.Node {
	s.t.Helper()
	check(s.t, s.addPod(spec.Name, spec.Name))
	node := s.join(spec)
	s.awaitBound(spec.Name, 1)
	check(s.t, s.AwaitUsable(s.t.Context(), spec.Name))
	return node
}

// addPod creates a pod that fits only the named node.
func (s stage) addPod(name, node string) error {
	pod := cluster.Pod(name)
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	_, err := s.Client.CoreV1().Pods(pod.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
	return err
}

func (s stage) bound(node string) (pods int) {
	for _, binding := range s.Watcher.Bindings() {
		if binding.Node == node {
			pods++
		}
	}
	return pods
}

func (s stage) awaitBound(node string, pods int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d pods on %s", pods, node), func() bool { return s.bound(node) == pods })
}

func (s stage) rangeOf(node string) netip.Prefix {
	return rig.PodCIDRs(s.Watcher.Record(node).Node)[0]
}

// terminate ends a node's VM, and waits until its Node and its route are gone.
func (s stage) terminate(node *rig.Node) {
	s.t.Helper()
	s.endVM(node)
	s.awaitGone(node)
}

func (s stage) endVM(node *rig.Node) {
	s.t.Helper()
	check(s.t, node.Die(s.t.Context()))
	s.Cloud.SetState(node.VM.Name, mockcloud.Terminated)
}

func (s stage) awaitGone(node *rig.Node) {
	s.t.Helper()
	eventually(s.t, "the Node and the route of "+node.Name+" to go", func() bool {
		return !s.Watcher.Record(node.Name).Exists() && len(s.Cloud.RoutesTo(s.rangeOf(node.Name))) == 0
	})
}

func (s stage) awaitEvent(node, reason string) (event corev1.Event) {
	s.t.Helper()
	eventually(s.t, "the event "+reason+" on "+node, func() bool {
		events, err := s.Client.CoreV1().Events(metav1.NamespaceAll).
			List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + node + ",reason=" + reason})
		if err != nil || len(events.Items) == 0 {
			return false
		}
		event = events.Items[0]
		return true
	})
	return event
}

// checkNothingForbidden catches refusals that a scenario survives, such as of an event.
func checkNothingForbidden(t *testing.T, manager *rig.Manager) {
	t.Helper()
	for line := range strings.Lines(manager.Log()) {
		if strings.Contains(line, "is forbidden") {
			t.Errorf("RBAC refused the manager: %s", line)
		}
	}
}

// holderOf is empty while nobody holds the lease.
func holderOf(t *testing.T, c *cluster.Cluster, namespace, name string) string {
	lease, err := c.Client.CoordinationV1().Leases(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}
