//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const rulesFile = "testdata/config/rules.yaml"

// managerFlags are the same for the release and its successor. The short periods bring every periodic pass round soon.
var managerFlags = []string{
	"--label-rules-file=" + rulesFile, "--route-reconciliation-period=500ms", "--node-monitor-period=500ms", "--node-status-update-frequency=500ms",
}

// member is a node of the recorded cluster.
type member struct {
	name     string
	podCIDRs []string
	labels   map[string]string
	// reason is that of its NetworkUnavailable condition, once the release is done with it.
	reason string
}

var members = []member{
	{"in-service", []string{"10.244.0.0/24"}, map[string]string{"pool": "batch", "version": "1.10", "gpu": "no"}, "RouteCreated"},
	{"dual-stack", []string{"10.244.1.0/24", "fd00:10:0:1::/64"}, map[string]string{"pool": "web", "spot": "true", "version": "1.1"}, "RouteCreated"},
	{"stopped", []string{"10.244.2.0/24"}, nil, "VMStopped"},
	{"blocked", []string{"10.244.3.0/24"}, nil, "ForeignRoute"},
	{"exempt", []string{"10.244.4.0/24"}, map[string]string{"routegate.io/ignore": "true"}, ""},
}

// snapshot is what a manager leaves behind.
type snapshot struct {
	Nodes  []corev1.Node `json:"nodes"`
	Routes []route       `json:"routes"`
}

type route struct {
	Destination netip.Prefix `json:"destination"`
	VM          string       `json:"vm,omitempty"`
	Interface   string       `json:"interface,omitempty"`
	Name        string       `json:"name,omitempty"`
	Description string       `json:"description,omitempty"`
	Priority    *int         `json:"priority,omitempty"`
}

func rigOptions(kind mockcloud.Kind) rig.Options {
	// Restored Nodes have no kubelet to keep them Ready.
	return rig.Options{Kind: kind, ControlPlane: cluster.Options{
		ClusterCIDR: "10.244.0.0/16,fd00:10::/56", ManualPodCIDRs: true, NodeMonitorGrace: 24 * time.Hour,
	}}
}

// addCloudSide adds what is not routegate's work: the VMs, and someone's route over the pod CIDR of "blocked".
func addCloudSide(r *rig.Rig) (vms []mockcloud.VM) {
	for i, m := range members {
		vm := mockcloud.VM{Name: m.name, Forwarding: true, Interfaces: dualStackInterface(i)}
		if r.Cloud.Kind() == mockcloud.AWS {
			vm.ID = fmt.Sprintf("i-0%d", i)
		}
		vms = append(vms, r.AddVM(vm))
	}
	gateway := map[mockcloud.Kind]string{mockcloud.AWS: "vgw-1", mockcloud.GCE: "vpnTunnels/office"}[r.Cloud.Kind()]
	r.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: netip.MustParsePrefix("10.244.3.0/24"), Gateway: gateway})
	return vms
}

// serveMembers has this checkout's manager serve the members, and returns the snapshot as YAML.
func serveMembers(t *testing.T, kind mockcloud.Kind) string {
	t.Helper()
	r := rig.ForTest(t, rigOptions(kind))
	vms := addCloudSide(r)
	manager, err := r.StartManager(t.Context(), rig.ManagerOptions{Flags: managerFlags})
	must(t, err)
	for i, m := range members {
		node, err := r.JoinVM(t.Context(), vms[i], cluster.NodeSpec{PodCIDRs: m.podCIDRs, Labels: m.labels})
		must(t, err)
		if m.name == "stopped" {
			must(t, r.AwaitUsable(t.Context(), m.name))
			r.Cloud.SetState(m.name, mockcloud.Stopped)
			must(t, node.SetReady(t.Context(), false))
		}
		awaitNode(t, r, m.name, func(node *corev1.Node) bool { return rig.Network(node).Reason == m.reason })
	}
	awaitPasses(t, r)
	_, err = manager.Stop(t.Context())
	must(t, err)

	list, err := r.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	var left snapshot
	for _, node := range list.Items {
		node.ResourceVersion, node.ManagedFields = "", nil
		node.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, Addresses: node.Status.Addresses}
		left.Nodes = append(left.Nodes, node)
	}
	for _, each := range r.Cloud.Routes() {
		if each.Origin == mockcloud.Static && each.Gateway == "" {
			left.Routes = append(left.Routes, route{each.Destination, each.VM, each.Interface, each.Name, each.Description, each.Priority})
		}
	}
	text, err := yaml.Marshal(left)
	must(t, err)
	return string(text)
}

// restore fills an empty rig with the cluster as the release left it.
func restore(t *testing.T, r *rig.Rig) {
	t.Helper()
	var left snapshot
	text := released(t, string(r.Cloud.Kind())+"-cluster.yaml", func() string { return serveMembers(t, r.Cloud.Kind()) })
	must(t, yaml.UnmarshalStrict([]byte(text), &left))
	addCloudSide(r)
	// The API server picks new UIDs, and GCE's route names hold them.
	var uids []string
	for _, old := range left.Nodes {
		node, err := r.Client.CoreV1().Nodes().Create(t.Context(), &old, metav1.CreateOptions{})
		must(t, err)
		uids = append(uids, string(old.UID), string(node.UID))
		// Admission adds a not-ready taint, which kube-controller-manager then takes off the Ready ones.
		awaitNode(t, r, old.Name, func(node *corev1.Node) bool {
			return rig.HasTaint(node, corev1.TaintNodeNotReady) == rig.HasTaint(&old, corev1.TaintNodeNotReady)
		})
	}
	for _, each := range left.Routes {
		r.Cloud.AddRoute(mockcloud.Route{
			Destination: each.Destination, VM: each.VM, Interface: each.Interface,
			Name: strings.NewReplacer(uids...).Replace(each.Name), Description: each.Description, Priority: each.Priority,
		})
	}
	r.Cloud.SetState("stopped", mockcloud.Stopped)
}

func awaitNode(t *testing.T, r *rig.Rig, name string, holds func(*corev1.Node) bool) {
	t.Helper()
	must(t, rig.Await(t.Context(), "the Node "+name, func() error {
		node, err := r.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && !holds(node) {
			err = fmt.Errorf("it has %s", rig.Describe(node))
		}
		return err
	}))
}

// awaitPasses waits until the manager has judged every node several more times.
func awaitPasses(t *testing.T, r *rig.Rig) {
	t.Helper()
	enough := r.Cloud.Count(mockcloud.RouteReads) + 6
	must(t, rig.Await(t.Context(), "the manager's passes", func() error {
		if reads := r.Cloud.Count(mockcloud.RouteReads); reads < enough {
			return fmt.Errorf("%d of %d route reads", reads, enough)
		}
		return nil
	}))
}

// storedOnNodes describes what the release has left on each Node.
func storedOnNodes(t *testing.T, r *rig.Rig) (stored []string) {
	t.Helper()
	nodes, err := r.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, node := range nodes.Items {
		delete(node.Annotations, "routegate.io/vm")
		// Kubernetes adds and removes taints of its own meanwhile.
		stored = append(stored, fmt.Sprint(node.Name, rig.HasTaint(&node, rig.GateTaint), rig.Confirmed(&node), node.Labels, node.Annotations))
	}
	return stored
}

func TestTakeover(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		r := rig.ForTest(t, rigOptions(kind))
		restore(t, r)
		before := storedOnNodes(t, r)
		proxy, err := r.Cluster.NewProxy(r.Kubeconfig)
		must(t, err)
		defer proxy.Close()
		manager, err := r.StartManager(t.Context(), rig.ManagerOptions{Kubeconfig: proxy.Kubeconfig, Flags: managerFlags})
		must(t, err)
		awaitPasses(t, r)
		// Each Node gets one write, for the annotation that the release did not have.
		if proxy.Writes("nodes") > len(before) {
			t.Errorf("the manager wrote to Nodes: %v", slices.DeleteFunc(proxy.Requests(), func(request cluster.Request) bool {
				return request.Method == http.MethodGet || !strings.Contains(request.Path, "/nodes/")
			}))
		}
		if after := storedOnNodes(t, r); !slices.Equal(after, before) {
			t.Errorf("the Nodes had %q, and now have %q", before, after)
		}
		for _, call := range r.Cloud.Calls(mockcloud.Writes) {
			t.Errorf("the manager wrote to the cloud: %s %s %v", call.Op, call.Destination, call.VMs)
		}
		page, err := manager.Get(t.Context(), "/metrics")
		must(t, err)
		wantNoneGone(t, "metrics.txt", metricsOn(page))

		// A manager that did not know the gate, the labels and the routes for its own would write nothing either.
		r.Cloud.RemoveRoutes(func(each mockcloud.Route) bool { return each.Gateway != "" && each.Destination.Bits() == 24 })
		awaitNode(t, r, "blocked", func(node *corev1.Node) bool { return rig.Schedulable(node) && rig.Confirmed(node) })
		r.Cloud.SetState("in-service", mockcloud.Stopped)
		awaitNode(t, r, "in-service", func(node *corev1.Node) bool { return node.Labels["example.com/string"] == "" })
		r.Cloud.SetState("dual-stack", mockcloud.Terminated)
		must(t, r.Client.CoreV1().Nodes().Delete(t.Context(), "dual-stack", metav1.DeleteOptions{}))
		must(t, rig.Await(t.Context(), "the routes of dual-stack to go", func() error {
			for _, podCIDR := range members[1].podCIDRs {
				if routes := r.Cloud.RoutesTo(netip.MustParsePrefix(podCIDR)); len(routes) > 0 {
					return fmt.Errorf("%v is left", routes)
				}
			}
			return nil
		}))
	})
}
