package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestMain(m *testing.M) { rig.Main(m) }

// The allocator has the lower half of the cluster's IPv4 range. The upper half
// is for scenarios that choose their ranges: see fixedRange.
const clusterRanges = "10.244.0.0/16,fd00:10::/56"

var controlPlane = cluster.Options{ClusterCIDR: "10.244.0.0/17", QPS: 200}

// baseFlags shorten only the periods. A scenario shortens the waits that it
// means to outlast, so that a slow machine cannot run out the others.
var baseFlags = []string{
	"--cluster-cidr=" + clusterRanges, "--leader-elect=false",
	"--route-reconciliation-period=250ms", "--node-monitor-period=250ms",
}

// scenario is a rig whose failures end the test. At its end it fails the test
// for any pod or gate that got ahead of its route, unless the node is excused.
type scenario struct {
	*rig.Rig
	t       *testing.T
	excused []string
}

func newScenario(t *testing.T, options rig.Options) *scenario {
	t.Helper()
	if options.ControlPlane == (cluster.Options{}) {
		options.ControlPlane = controlPlane
	}
	return &scenario{Rig: rig.ForTest(t, options), t: t}
}

// on runs a scenario beside the others.
func on(t *testing.T, kind mockcloud.Kind, run func(*scenario)) {
	t.Helper()
	t.Parallel()
	s := newScenario(t, rig.Options{Kind: kind})
	run(s)
	s.judge()
}

func onBothClouds(t *testing.T, run func(*scenario)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) { on(t, kind, run) })
	}
}

func (s *scenario) judge() {
	s.t.Helper()
	s.must(s.Watcher.Sync(s.t.Context()))
	for _, violation := range s.Watcher.Violations() {
		if !slices.Contains(s.excused, violation.Node) {
			s.t.Error(violation)
		}
	}
}

// excuse names nodes that the scenario lets into service without a route.
func (s *scenario) excuse(names ...string) { s.excused = append(s.excused, names...) }

func (s *scenario) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scenario) onAWS() bool { return s.Cloud.Kind() == mockcloud.AWS }

func (s *scenario) start(flags ...string) *rig.Manager {
	s.t.Helper()
	return s.startAs(s.Kubeconfig, flags...)
}

func (s *scenario) startAs(kubeconfig string, flags ...string) *rig.Manager {
	s.t.Helper()
	manager, err := s.StartManager(s.t.Context(), rig.ManagerOptions{Kubeconfig: kubeconfig, Flags: slices.Concat(baseFlags, flags)})
	s.must(err)
	return manager
}

// startBehindProxy starts a manager whose requests to the API server can be counted and disturbed.
func (s *scenario) startBehindProxy(flags ...string) *cluster.Proxy {
	s.t.Helper()
	proxy, err := s.Cluster.NewProxy(s.Kubeconfig)
	s.must(err)
	s.t.Cleanup(proxy.Close)
	s.startAs(proxy.Kubeconfig, flags...)
	return proxy
}

func (s *scenario) stop(manager *rig.Manager) {
	s.t.Helper()
	code, err := manager.Stop(s.t.Context())
	s.must(err)
	if code != 0 {
		s.t.Fatalf("exit code %d after SIGTERM", code)
	}
}

func (s *scenario) file(name, content string) string {
	s.t.Helper()
	path, err := s.WriteFile(name, content)
	s.must(err)
	return path
}

// join registers a node on an ordinary VM. Without ranges, the allocator gives it one.
func (s *scenario) join(name string, ranges ...netip.Prefix) *rig.Node {
	s.t.Helper()
	return s.joinVM(s.AddVM(mockcloud.VM{Name: name}), ranges...)
}

func (s *scenario) joinVM(vm mockcloud.VM, ranges ...netip.Prefix) *rig.Node {
	s.t.Helper()
	return s.register(vm, cluster.NodeSpec{PodCIDRs: texts(ranges...)})
}

func (s *scenario) register(vm mockcloud.VM, spec cluster.NodeSpec) *rig.Node {
	s.t.Helper()
	node, err := s.JoinVM(s.t.Context(), vm, spec)
	s.must(err)
	s.await("the watcher to see "+node.Name, func() bool {
		record := s.Watcher.Record(node.Name)
		return record.Node != nil && record.Node.UID == node.UID
	})
	return node
}

// joinMany registers prefix-0, prefix-1 and so on.
func (s *scenario) joinMany(prefix string, count int) (nodes []*rig.Node) {
	s.t.Helper()
	for i := range count {
		node, err := s.Join(s.t.Context(), cluster.NodeSpec{Name: fmt.Sprintf("%s-%d", prefix, i)})
		s.must(err)
		nodes = append(nodes, node)
	}
	return nodes
}

// inService joins nodes and waits until they are usable.
func (s *scenario) inService(count int) []*rig.Node {
	s.t.Helper()
	nodes := s.joinMany("node", count)
	s.awaitUsable(nodes...)
	return nodes
}

// node reads a Node from the API server.
func (s *scenario) node(name string) *corev1.Node {
	s.t.Helper()
	node, err := s.Client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	s.must(err)
	return node
}

func (s *scenario) rangeOf(node *rig.Node) netip.Prefix {
	s.t.Helper()
	s.awaitNode(node.Name, "a pod CIDR", func(n *corev1.Node) bool { return len(n.Spec.PodCIDRs) > 0 })
	return rig.PodCIDRs(s.Watcher.Record(node.Name).Node)[0]
}

func (s *scenario) updateNode(name string, change func(*corev1.Node)) {
	s.t.Helper()
	patient := retry.DefaultRetry
	patient.Steps = 100
	s.must(retry.RetryOnConflict(patient, func() error {
		node := s.node(name)
		change(node)
		_, err := s.Client.CoreV1().Nodes().Update(s.t.Context(), node, metav1.UpdateOptions{})
		return err
	}))
}

func (s *scenario) deleteNode(node *rig.Node) {
	s.t.Helper()
	s.must(s.Client.CoreV1().Nodes().Delete(s.t.Context(), node.Name, metav1.DeleteOptions{}))
	s.awaitGone(node)
}

// writeCondition writes NetworkUnavailable as a network plugin or another controller does.
func (s *scenario) writeCondition(name string, status corev1.ConditionStatus, reason string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Nodes().PatchStatus(s.t.Context(), name,
		fmt.Appendf(nil, `{"status":{"conditions":[{"type":"NetworkUnavailable","status":%q,"reason":%q}]}}`, status, reason))
	s.must(err)
}

func (s *scenario) setReady(ready bool, nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.must(node.SetReady(s.t.Context(), ready))
	}
}

// silence ends the kubelets, and does not wait for the control plane to miss them.
func (s *scenario) silence(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.must(node.Die(s.t.Context()))
	}
}

// resume brings silent kubelets back.
func (s *scenario) resume(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.must(node.Resume(s.t.Context()))
	}
}

// terminate ends the VMs, and with them their kubelets.
func (s *scenario) terminate(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.Cloud.SetState(node.VM.ID, mockcloud.Terminated)
	}
	s.silence(nodes...)
}

func (s *scenario) createPod(pod *corev1.Pod) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Pods(pod.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
	s.must(err)
}

func (s *scenario) createPods(count int) {
	s.t.Helper()
	for i := range count {
		s.createPod(cluster.Pod(fmt.Sprintf("app-%d", i)))
	}
}

// seedRoute adds a route as the vendor's manager writes it for a Node of this UID.
func (s *scenario) seedRoute(podCIDR netip.Prefix, vm mockcloud.VM, uid types.UID) {
	s.Cloud.UpdateVM(vm.ID, func(vm *mockcloud.VM) { vm.Forwarding = true })
	route := mockcloud.Route{Destination: podCIDR, VM: vm.ID}
	if !s.onAWS() {
		route.Name, route.Description, route.Priority = s.ClusterName+"-"+string(uid), "k8s-node-route", new(1000)
	}
	s.Cloud.AddRoute(route)
}

// seedDeadRoute adds a route of the cluster's whose VM and Node are long gone.
func (s *scenario) seedDeadRoute(podCIDR netip.Prefix) {
	vm := s.AddVM(mockcloud.VM{State: mockcloud.Stopped})
	s.seedRoute(podCIDR, vm, newUID())
	s.Cloud.Forget(vm.ID)
}

func (s *scenario) removeRoutesTo(podCIDR netip.Prefix) {
	s.Cloud.RemoveRoutes(func(r mockcloud.Route) bool { return r.Destination == podCIDR })
}

// repoint puts such a route in place of any other, and lets no read see the gap.
func (s *scenario) repoint(podCIDR netip.Prefix, vm mockcloud.VM, uid types.UID) {
	defer s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: time.Now()}).Lift()
	s.removeRoutesTo(podCIDR)
	s.seedRoute(podCIDR, vm, uid)
}

// gateway names a VPN.
func (s *scenario) gateway() string {
	if s.onAWS() {
		return "vgw-1"
	}
	return "vpnTunnels/office"
}

func newUID() types.UID { return types.UID(uuid.NewString()) }

// fixedRange returns a range of the cluster's that the allocator never hands out.
func fixedRange(i int) netip.Prefix {
	return netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", 128+i))
}

func texts(ranges ...netip.Prefix) (all []string) {
	for _, prefix := range ranges {
		all = append(all, prefix.String())
	}
	return all
}
