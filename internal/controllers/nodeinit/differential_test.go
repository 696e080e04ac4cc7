// The race detector would compile both cloud SDKs a second time for this file.
//go:build !race

package nodeinit_test

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudproviderapi "k8s.io/cloud-provider/api"
	stock "k8s.io/cloud-provider/controllers/node"
	"k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	stockcloud "github.com/routegate/routegate/internal/testing/stock"
	"github.com/routegate/routegate/pkg/providers"
	_ "github.com/routegate/routegate/pkg/providers/aws"
	_ "github.com/routegate/routegate/pkg/providers/gce"
	"github.com/routegate/routegate/test/mockcloud"
)

// This file is the audit at each Kubernetes upgrade. It gives the same Nodes and
// VMs to the stock cloud-node controller and to ours, and compares what they leave.

// world is one Node and its VM, which a case arranges.
type world struct {
	node *v1.Node
	vm   *providers.VM
}

func address(kind v1.NodeAddressType, text string) v1.NodeAddress {
	return v1.NodeAddress{Type: kind, Address: text}
}

var (
	internalA, internalB = address(v1.NodeInternalIP, "10.0.0.1"), address(v1.NodeInternalIP, "10.0.0.2")
	internal6, external  = address(v1.NodeInternalIP, "fd00::1"), address(v1.NodeExternalIP, "203.0.113.1")
	cloudHost, ownHost   = address(v1.NodeHostName, "from-the-cloud"), address(v1.NodeHostName, "from-the-kubelet")
)

func (w world) nodeIP(text string) {
	w.node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: text}
}

func (w world) addresses(ofVM []v1.NodeAddress, ofNode ...v1.NodeAddress) {
	w.vm.Addresses, w.node.Status.Addresses = ofVM, ofNode
}

type list = []v1.NodeAddress

// cases run on a new Node, and on one that is initialised already and is only refreshed.
var cases = map[string]struct {
	arrange func(world)
	// stuck is set where a new Node must keep its taint.
	stuck bool
}{
	"the VM as the backend shows it":    {arrange: func(world) {}},
	"the kubelet gives the provider ID": {arrange: func(w world) { w.node.Spec.ProviderID = w.vm.ProviderID }},
	"the node IP is the VM's first":     {arrange: func(w world) { w.nodeIP(w.vm.Addresses[0].Address) }},
	"the VM is stopped":                 {arrange: func(w world) { w.vm.State = providers.StateStopped }},
	"no VM has the name":                {arrange: func(w world) { w.vm.ID = "" }, stuck: true},
	"another provider's Node":           {arrange: func(w world) { w.node.Spec.ProviderID = "other://x" }, stuck: true},
	"a malformed provider ID":           {arrange: func(w world) { w.node.Spec.ProviderID = w.vm.ProviderID[:6] + "?" }, stuck: true},
	"the cloud gives no provider ID":    {arrange: func(w world) { w.vm.ProviderID = "" }, stuck: true},
	"an exempt Node":                    {arrange: func(w world) { w.node.Labels[plan.IgnoreLabel] = "true" }},
	"other taints":                      {arrange: func(w world) { kube.SetTaint(w.node, "theirs", true) }},

	"no labels on either": {arrange: func(w world) {
		w.node.Labels, w.vm.Zone, w.vm.Region, w.vm.InstanceType, w.vm.Labels = nil, "", "", "", nil
	}},
	"the Node has other topology labels": {arrange: func(w world) {
		w.node.Labels = map[string]string{v1.LabelTopologyZone: "x", v1.LabelFailureDomainBetaRegion: "y", v1.LabelInstanceType: ""}
	}},
	"only the Node has a deprecated label": {arrange: func(w world) {
		w.vm.Zone, w.node.Labels[v1.LabelFailureDomainBetaZone], w.node.Labels[v1.LabelTopologyZone] = "", "beta", "stable"
	}},
	"further labels, reserved or taken": {arrange: func(w world) {
		w.node.Labels["taken"] = "by the kubelet"
		w.vm.Labels = map[string]string{
			"taken": "x", "free": "x", "kubernetes.io/a": "x", "a.k8s.io/b": "x", "topology.k8s.aws/zone-id": "x", "notk8s.io/c": "x",
		}
	}},

	"the cloud gives no address":       {arrange: func(w world) { w.addresses(nil, internalB, ownHost) }},
	"the kubelet's host name is kept":  {arrange: func(w world) { w.addresses(list{internalA, external}, ownHost) }},
	"the cloud's host name wins":       {arrange: func(w world) { w.addresses(list{internalA, cloudHost}, ownHost) }},
	"the addresses are right":          {arrange: func(w world) { w.addresses(list{internalA, external}, internalA, external) }},
	"only the order of types differs":  {arrange: func(w world) { w.addresses(list{internalA, external}, external, internalA) }},
	"the order within a type differs":  {arrange: func(w world) { w.addresses(list{internalA, internalB}, internalB, internalA) }},
	"an address has changed":           {arrange: func(w world) { w.addresses(list{internalA, external}, internalB, external) }},
	"an address has gone":              {arrange: func(w world) { w.addresses(list{internalA}, internalA, external, ownHost) }},
	"the node IP is a secondary one":   {arrange: func(w world) { w.addresses(list{internalA, internalB, external}, ownHost); w.nodeIP("10.0.0.2") }},
	"the node IP is the external one":  {arrange: func(w world) { w.addresses(list{internalA, internalB, external}); w.nodeIP("203.0.113.1") }},
	"the node IP is spelled otherwise": {arrange: func(w world) { w.addresses(list{internalA, internal6}); w.nodeIP("fd00:0::01") }},
	"node IPs of both families":        {arrange: func(w world) { w.addresses(list{internalA, internalB, internal6}); w.nodeIP("fd00::1,10.0.0.2") }},
	"one of two node IPs is unknown":   {arrange: func(w world) { w.addresses(list{internalA}); w.nodeIP("10.0.0.1,fd00::1") }, stuck: true},
	"two node IPs of one family":       {arrange: func(w world) { w.addresses(list{internalA, internalB}); w.nodeIP("10.0.0.1,10.0.0.2") }, stuck: true},
	"the node IP is a tunnel's":        {arrange: func(w world) { w.addresses(list{internalA}, internalB); w.nodeIP("100.70.0.9") }, stuck: true},
	"the node IP is no address":        {arrange: func(w world) { w.nodeIP("eth0") }, stuck: true},
	"the node IP is empty":             {arrange: func(w world) { w.nodeIP("") }, stuck: true},
	"a node IP, and the VM has none":   {arrange: func(w world) { w.addresses(nil); w.nodeIP("10.0.0.1") }, stuck: true},
	"the node IP is only a host name": {stuck: true, arrange: func(w world) {
		w.addresses(list{internalA}, internalA, address(v1.NodeHostName, "10.0.0.9"))
		w.nodeIP("10.0.0.9")
	}},
}

func TestNodesEndAsUnderTheStockController(t *testing.T) {
	onBothClouds(t, func(t *testing.T, backend providers.Cloud, name string, vms []providers.VM) {
		for title, c := range cases {
			for _, isNew := range []bool{true, false} {
				outcomeUnder := func(start starter) outcome {
					w := world{sim.NewNode(name), new(vms[0])}
					if !isNew {
						w.node.Spec.Taints, w.node.Spec.ProviderID = nil, w.vm.ProviderID
					}
					if c.arrange(w); !isNew {
						// Unlike the stock controller, we would add these if they were missing.
						plan.AddCloudLabels(w.node, *w.vm, false)
					}
					return run(t, start, &recorded{Cloud: backend, vm: *w.vm}, w.node)
				}
				want, got := outcomeUnder(startStock), outcomeUnder(startOurs)
				if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("%s (new: %t): (-stock +ours)\n%s", title, isNew, diff)
				}
				if isNew && (got.Synced == 0) != c.stuck {
					t.Errorf("%s: the Node ends as %+v", title, got)
				}
			}
		}
	})
}

// The stock controller gives the second Node the first one's provider ID, which can never be changed.
// Ours must leave it as the stock one leaves a Node that had no predecessor.
func TestNodeThatIsRecreatedMidwayGetsItsOwnVM(t *testing.T) {
	onBothClouds(t, func(t *testing.T, backend providers.Cloud, name string, vms []providers.VM) {
		want := run(t, startStock, &recorded{Cloud: backend, vm: vms[1]}, sim.NewNode(name))
		for _, during := range []string{"the lookup", "the writes"} {
			cloud := &recorded{Cloud: backend, vm: vms[0]}
			got := run(t, func(c *sim.Cluster) {
				recreate := sync.OnceFunc(func() {
					cloud.set(vms[1])
					c.API.Remove(name)
					c.API.Add(sim.NewNode(name))
				})
				if during == "the lookup" {
					time.AfterFunc(lookupTime/2, recreate)
				} else {
					c.API.OnWrite(func(_, _ *v1.Node) { recreate() })
				}
				startOurs(c)
			}, cloud, sim.NewNode(name))
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("re-created during %s: (-stock +ours)\n%s", during, diff)
			}
		}
	})
}

func TestLaterChangeOfAddressIsFollowedAsByTheStockController(t *testing.T) {
	onBothClouds(t, func(t *testing.T, backend providers.Cloud, name string, vms []providers.VM) {
		moved := vms[0]
		moved.Addresses = list{internalB, external, cloudHost}
		for title, start := range map[string]starter{"stock": startStock, "ours": startOurs} {
			cloud := &recorded{Cloud: backend, vm: vms[0]}
			got := run(t, func(c *sim.Cluster) {
				time.AfterFunc(time.Minute, func() { cloud.set(moved) })
				start(c)
			}, cloud, sim.NewNode(name))
			if !slices.Equal(got.Addresses, moved.Addresses) {
				t.Errorf("%s leaves the addresses %v", title, got.Addresses)
			}
		}
	})
}

// onBothClouds hands the test a real backend, and two VMs that bore one name in turn, as it showed them.
func onBothClouds(t *testing.T, test func(t *testing.T, backend providers.Cloud, name string, vms []providers.VM)) {
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) {
			mock := mockcloud.New(t, kind)
			mock.Setenv(t)
			file := filepath.Join(t.TempDir(), "cloud.conf")
			must(t, os.WriteFile(file, []byte(mock.Config()), 0o600))
			open, err := providers.Lookup(string(kind))
			must(t, err)
			backend, err := open(t.Context(), providers.Config{File: file, ClusterName: mockcloud.ClusterName})
			must(t, err)

			name := mock.AddVM(mockcloud.VM{DualStack: true, Interfaces: []mockcloud.Interface{{PublicIP: netip.MustParseAddr("203.0.113.7")}}}).Name
			find := func() providers.VM {
				answer := backend.FindVMs(t.Context(), []string{name})[name]
				must(t, answer.Err)
				return answer.VM
			}
			first := find()
			mock.ReplaceVM(name, mockcloud.VM{Name: name, Type: "another-type"})
			test(t, backend, name, []providers.VM{first, find()})
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const lookupTime = time.Second

// recorded answers every lookup with one VM, so that a real backend can be used on virtual time.
type recorded struct {
	providers.Cloud
	mu sync.Mutex
	vm providers.VM
}

func (r *recorded) set(vm providers.VM) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vm = vm
}

func answer[K ~string](r *recorded, keys []K, matches func(K, providers.VM) bool) map[K]providers.Answer {
	r.mu.Lock()
	vm := r.vm
	r.mu.Unlock()
	time.Sleep(lookupTime)
	answers := map[K]providers.Answer{}
	for _, key := range keys {
		if answers[key] = (providers.Answer{Err: providers.ErrNotFound}); vm.ID != "" && matches(key, vm) {
			answers[key] = providers.Answer{VM: vm}
		}
	}
	return answers
}

func (r *recorded) FindVMs(_ context.Context, names []string) map[string]providers.Answer {
	return answer(r, names, func(string, providers.VM) bool { return true })
}

func (r *recorded) ListVMs(_ context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return answer(r, ids, func(id providers.VMID, vm providers.VM) bool { return id == vm.ID })
}

func (r *recorded) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return r.ListVMs(ctx, ids)
}

// outcome is all that either controller changes.
type outcome struct {
	Labels, Annotations map[string]string
	Spec                v1.NodeSpec
	Addresses           []v1.NodeAddress
	Conditions          []v1.NodeCondition
	// Synced is 1 if there is an event of that name.
	Synced int
}

const runTime = 6 * time.Minute

type starter func(*sim.Cluster)

func run(t *testing.T, start starter, cloud providers.Cloud, node *v1.Node) (result outcome) {
	synctest.Test(t, func(*testing.T) {
		c := sim.New(sim.Flavour{})
		defer c.Close()
		c.Backend = cloud
		c.API.Add(node)
		start(c)
		time.Sleep(runTime)
		end := c.API.Node(node.Name)
		// The one difference that is meant.
		annotations := map[string]string{}
		maps.Copy(annotations, end.Annotations)
		delete(annotations, plan.VMAnnotation)
		result = outcome{end.Labels, annotations, end.Spec, end.Status.Addresses, end.Status.Conditions, min(len(c.Events(node.Name, "Synced")), 1)}
	})
	return result
}

func startOurs(c *sim.Cluster) {
	c.Configure = func(s *wiring.Controllers, _ *wiring.Process) { s.RunsRoutes, s.RunsLifecycle = false, false }
	c.Start()
}

func startStock(c *sim.Cluster) {
	ctx, stop := context.WithCancel(context.Background())
	time.AfterFunc(runTime, stop)
	factory := informers.NewSharedInformerFactory(c.Client(), 0)
	controller, err := stock.NewCloudNodeController(factory.Core().V1().Nodes(), c.Client(), stockcloud.New(c.Backend), 5*time.Minute, 1, 1)
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	go controller.RunWithContext(ctx, controllers.NewControllerManagerMetrics("stock"))
}
