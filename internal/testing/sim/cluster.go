package sim

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/routes"
)

func init() {
	klog.SetLogger(logr.Discard())
	// The stock handlers sleep by the real clock's last error, which is years away from a bubble's.
	utilruntime.ErrorHandlers = nil
}

// ClusterRange holds every IPv4 pod CIDR.
var ClusterRange = netip.MustParsePrefix("10.244.0.0/16")

// Range returns the nth IPv4 pod CIDR.
func Range(n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", n)) }

// Range6 returns the nth IPv6 pod CIDR.
func Range6(n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf("fd00:10:0:%x::/64", n)) }

// Cluster is a cloud, an API server and a manager that can be started and stopped.
type Cluster struct {
	Cloud *Cloud
	API   *API
	// Backend is what the manager runs over: Cloud, unless a test puts another in.
	Backend providers.Cloud
	Options routes.Options
	// Other holds every resource but Nodes and events.
	Other *fake.Clientset
	// NoCloudNode leaves initialisation to the test. NoRoutes is --configure-cloud-routes=false.
	NoCloudNode, NoRoutes bool
	// CloudPodCIDRs is --allocate-node-cidrs --cidr-allocator-type=CloudAllocator.
	CloudPodCIDRs bool
	// Pools turn routegate's allocator on.
	Pools []plan.Pool
	// Logger gets each manager's log. The zero one discards it.
	Logger logr.Logger
	// Configure, if set, has the last word on what each manager is started with.
	Configure func(*wiring.Controllers, *wiring.Process)

	manager    *manager
	lateWrites atomic.Int64

	mu     sync.Mutex
	events []v1.Event
}

// New returns a cluster without Nodes, whose manager has the defaults and is not running.
func New(flavour Flavour) *Cluster {
	c := &Cluster{Cloud: NewCloud(flavour), API: NewAPI(), Options: routes.DefaultOptions(), Other: fake.NewSimpleClientset()}
	c.Backend = c.Cloud
	c.Options.ClusterRanges = []netip.Prefix{ClusterRange, netip.MustParsePrefix("fd00:10::/48")}
	c.Other.PrependReactor("*", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if action.GetVerb() == "list" {
			return true, &v1.EventList{Items: slices.Clone(c.events)}, nil
		}
		create, ok := action.(clienttesting.CreateAction)
		if !ok {
			return true, &v1.Event{}, nil
		}
		if event, ok := create.GetObject().(*v1.Event); ok {
			c.events = append(c.events, *event)
		}
		return true, create.GetObject(), nil
	})
	return c
}

// Neighbour returns a second cluster in the same network, with the same name and cluster CIDR.
func (c *Cluster) Neighbour() *Cluster {
	other := New(c.Cloud.Flavour)
	other.Cloud.model, other.API.uidPrefix = c.Cloud.model, "neighbour-"
	return other
}

// Client returns a client of the API server.
func (c *Cluster) Client() kubernetes.Interface {
	return kube.Intercept(c.Other, func(corev1.NodeInterface) corev1.NodeInterface { return c.API })
}

// NewNode returns a Ready Node as a kubelet with an external cloud provider registers it.
func NewNode(name string, ranges ...netip.Prefix) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	kube.SetTaint(node, cloudproviderapi.TaintExternalCloudProvider, true)
	for _, podCIDR := range ranges {
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, podCIDR.String())
	}
	SetCondition(node, v1.NodeReady, v1.ConditionTrue, "KubeletReady")
	return node
}

// Initialized returns a Node that some manager has initialised.
func Initialized(name string, ranges ...netip.Prefix) *v1.Node {
	node := NewNode(name, ranges...)
	node.Spec.Taints, node.Spec.ProviderID = nil, scheme+name
	return node
}

// SetCondition sets one condition of a Node.
func SetCondition(node *v1.Node, kind v1.NodeConditionType, status v1.ConditionStatus, reason string) {
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == kind })
	node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: kind, Status: status, Reason: reason})
}

// Join adds a VM and registers its Node.
func (c *Cluster) Join(name string, ranges ...netip.Prefix) {
	c.Cloud.AddVM(name)
	c.API.Add(NewNode(name, ranges...))
}

// Seed adds a node as another controller would have left it: routed and in service.
func (c *Cluster) Seed(name string, podCIDR netip.Prefix) {
	c.Cloud.AddVM(name)
	c.Cloud.ChangeVM(name, func(vm *providers.VM) { vm.Forwarding = true })
	c.Cloud.AddRoute(Route{Destination: podCIDR, VM: providers.VMID(name)})
	node := Initialized(name, podCIDR)
	SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionFalse, "RouteCreated")
	c.API.Add(node)
}

// SeedMany seeds nodes n1 to nN, on ranges 1 to N.
func (c *Cluster) SeedMany(count int) {
	for i := 1; i <= count; i++ {
		c.Seed(Name(i), Range(i))
	}
}

// Name returns the name of the nth node.
func Name(n int) string { return fmt.Sprint("n", n) }

// SetReady sets what the node's kubelet is known to say.
func (c *Cluster) SetReady(name string, ready bool) {
	status := v1.ConditionUnknown
	if ready {
		status = v1.ConditionTrue
	}
	c.API.Edit(name, func(node *v1.Node) {
		SetCondition(node, v1.NodeReady, status, "")
		node.Status.Conditions[len(node.Status.Conditions)-1].LastTransitionTime = metav1.Now()
	})
}

// Power sets a VM's state, and its Node's readiness to match.
func (c *Cluster) Power(name string, state providers.State) {
	c.Cloud.SetState(name, state)
	c.SetReady(name, state == providers.StateRunning)
}

// Read returns a Node as the plan sees it.
func (c *Cluster) Read(node *v1.Node) plan.Node {
	return plan.Policy{Options: plan.Options(c.Options)}.NodeOf(node, c.Cloud.Identify)
}

// Events returns the messages of a node's events with this reason.
func (c *Cluster) Events(name, reason string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var messages []string
	for _, event := range c.events {
		if event.InvolvedObject.Name == name && event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}
