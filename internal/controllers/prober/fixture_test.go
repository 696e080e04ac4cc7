package prober

import (
	"context"
	"fmt"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/testing/fakeprobe"
)

const (
	taintKey = "example.com/gate"
	firewall = "Check the security groups."
)

func init() {
	klog.SetLogger(logr.Discard())
	// The stock handlers sleep by the real clock, which is years away from a bubble's.
	utilruntime.ErrorHandlers = nil
	// The fake's watches panic when they are full.
	watch.DefaultChanSize = 2000
	// These tests make much garbage and keep little, so the collector would take a fifth of their time.
	debug.SetGCPercent(400)
}

// reporter is a testing.T or a rapid.T.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// network says how a call from a node ends.
type network func(node string, call probe.Call) probe.Outcome

// fixture plays the route controller's part.
type fixture struct {
	reporter
	*fakeprobe.DaemonSet
	client *fake.Clientset
	nodes  coreinformers.NodeInformer
	close  func()
	// stop ends the running controller.
	stop func()

	mu         sync.Mutex
	confirmed  map[string]plan.Confirmation
	results    map[string]plan.ProbeResult
	listener   func(string)
	network    network
	warnings   []string
	routeReads int
}

// scenario runs on virtual time, with a controller that it has to start.
func scenario(t *testing.T, run func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		defer f.close()
		run(f)
	})
}

func newFixture(t reporter) *fixture {
	f := &fixture{
		reporter: t, DaemonSet: fakeprobe.New(), client: fake.NewSimpleClientset(), listener: func(string) {}, stop: func() {},
		confirmed: map[string]plan.Confirmation{}, results: map[string]plan.ProbeResult{}, network: always(probe.Passed),
	}
	f.Network = func(node string, call probe.Call) probe.Outcome {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.network(node, call)
	}
	done := make(chan struct{})
	factory := informers.NewSharedInformerFactory(f.client, 0)
	f.nodes = factory.Core().V1().Nodes()
	f.nodes.Informer()
	factory.Start(done)
	synctest.Wait()
	f.close = func() {
		f.stop()
		f.Close()
		close(done)
		time.Sleep(time.Hour)
	}
	return f
}

func (f *fixture) config(mode Mode) Config {
	return Config{
		Options: Options{Mode: mode, Namespace: probe.DefaultNamespace},
		Client:  f.Serve(f.client), Nodes: &kube.NodeCache{NodeInformer: f.nodes}, NodeWriter: f.client.CoreV1().Nodes(), Routes: f,
		GateTaint: taintKey, FirewallRemedy: firewall, Warn: f.warn,
	}
}

func (f *fixture) warn(reason, message string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.warnings = append(f.warnings, reason+": "+message)
}

// run starts a leader that remembers nothing, in place of any other.
func (f *fixture) run(mode Mode) { f.runWith(mode, func(*Controller) {}) }

func (f *fixture) runWith(mode Mode, adjust func(*Controller)) {
	f.stop()
	clear(f.results)
	ctx, cancel := context.WithCancel(context.Background())
	c := New(f.config(mode))
	adjust(c)
	var running sync.WaitGroup
	running.Go(func() { _ = c.Run(ctx) })
	f.stop = func() {
		cancel()
		running.Wait()
		f.listener = func(string) {}
	}
	pass(200 * time.Millisecond)
}

// probeStartPeriod is how long a new probe polls its challenge often. That costs the simulation nothing until it has one.
const probeStartPeriod = time.Minute

// serve has nodes 1 to count in service, and lets their probes settle.
func (f *fixture) serve(mode Mode, count int, edits ...nodeEdit) {
	for n := 1; n <= count; n++ {
		f.join(n, append(edits, open)...)
	}
	pass(probeStartPeriod)
	f.run(mode)
	pass(time.Minute)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) Confirmation(name string) (plan.Confirmation, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	confirmation, ok := f.confirmed[name]
	return confirmation, ok
}

func (f *fixture) OnConfirmationChange(listener func(string)) { f.listener = listener }

func (f *fixture) SetProbeResult(name string, result plan.ProbeResult) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results[name] = result
}

func (f *fixture) ReadRoutesNow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routeReads++
}

// confirm drops the node's result. A zero confirmation is none.
func (f *fixture) confirm(name string, confirmation plan.Confirmation) {
	f.mu.Lock()
	delete(f.results, name)
	delete(f.confirmed, name)
	if confirmation.UID != "" {
		f.confirmed[name] = confirmation
	}
	f.mu.Unlock()
	f.listener(name)
}

func (f *fixture) setNetwork(network network) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.network = network
}

func always(outcome probe.Outcome) network {
	return func(string, probe.Call) probe.Outcome { return outcome }
}

// partition lets these nodes reach each other, and no others.
func partition(outcome probe.Outcome, nodes ...int) network {
	inside := func(node string) bool { return slices.ContainsFunc(nodes, func(n int) bool { return name(n) == node }) }
	return func(node string, call probe.Call) probe.Outcome {
		if inside(node) != inside(call.Node) {
			return outcome
		}
		return probe.Passed
	}
}

func between(first, last int) (numbers []int) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func name(n int) string { return fmt.Sprint("n", n) }

func cidr4(n int) netip.Prefix {
	return netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.0/24", n/256, n%256))
}

func cidr6(n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf("fd00:%x::/64", n)) }

type nodeEdit func(*v1.Node)

func open(node *v1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == taintKey })
	node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse})
}

func tainted(key string) nodeEdit {
	return func(node *v1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
}

func dualStack(node *v1.Node) {
	addr := netip.MustParsePrefix(node.Spec.PodCIDRs[0]).Addr().As4()
	node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, cidr6(int(addr[1])*256+int(addr[2])).String())
}

func notReady(node *v1.Node) {
	for i, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeReady {
			node.Status.Conditions[i].Status, node.Status.Conditions[i].Message = v1.ConditionFalse, "cni plugin not initialized"
		}
	}
}

// register adds a gated, Ready Node.
func (f *fixture) register(n int, edits ...nodeEdit) *v1.Node {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name(n), UID: types.UID(name(n)), Labels: map[string]string{v1.LabelOSStable: "linux", v1.LabelArchStable: "arm64"}},
		Spec:       v1.NodeSpec{PodCIDRs: []string{cidr4(n).String()}, Taints: []v1.Taint{{Key: taintKey}}},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(node)
	}
	utilruntime.Must(f.client.Tracker().Add(node))
	return node
}

// join adds a confirmed node with a running probe.
func (f *fixture) join(n int, edits ...nodeEdit) {
	f.joinWithPod(n, func(*v1.Pod) {}, edits...)
}

func (f *fixture) joinWithPod(n int, editPod func(*v1.Pod), edits ...nodeEdit) {
	node := f.register(n, edits...)
	f.Start(node.Name, plan.PodCIDRs(node), editPod)
	f.confirm(node.Name, plan.Confirmation{UID: node.UID})
	synctest.Wait()
}

func (f *fixture) node(n int) *v1.Node {
	object, err := f.client.Tracker().Get(v1.SchemeGroupVersion.WithResource("nodes"), "", name(n))
	utilruntime.Must(err)
	return object.(*v1.Node)
}

func (f *fixture) edit(n int, edit nodeEdit) {
	synctest.Wait()
	node := f.node(n)
	edit(node)
	utilruntime.Must(f.client.Tracker().Update(v1.SchemeGroupVersion.WithResource("nodes"), node, ""))
}

// Two causes for expect, beside the real ones.
const (
	noResultYet plan.Cause = "(no result)"
	mayOpen     plan.Cause = ""
)

func (f *fixture) expect(n int, cause plan.Cause, parts ...string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	result, ok := f.results[name(n)]
	if !ok {
		result.Problem.Cause = noResultYet
	} else if result.For != f.confirmed[name(n)] {
		f.Errorf("%s has a result for %v, not for %v", name(n), result.For, f.confirmed[name(n)])
	}
	if result.Problem.Cause != cause || !containsAll(result.Problem.Message, parts) {
		f.Fatalf("%s has %q, want %q with %q", name(n), result.Problem, cause, parts)
	}
}

// marked returns the numbers of the Nodes with the condition, and of those with the taint.
func (f *fixture) marked() (conditions, taints []int) {
	nodes, _ := f.nodes.Lister().List(labels.Everything())
	for _, node := range nodes {
		var n int
		_, _ = fmt.Sscanf(node.Name, "n%d", &n)
		if slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == "PodNetworkProblem" && c.Status == "True" }) {
			conditions = append(conditions, n)
		}
		if slices.Contains(node.Spec.Taints, v1.Taint{Key: "routegate.io/pod-network-problem", Effect: "NoSchedule"}) {
			taints = append(taints, n)
		}
	}
	slices.Sort(conditions)
	slices.Sort(taints)
	return conditions, taints
}

// expectTainted requires these Nodes, and no others, to have the condition and the taint.
func (f *fixture) expectTainted(want ...int) {
	f.Helper()
	slices.Sort(want)
	if conditions, taints := f.marked(); !slices.Equal(conditions, want) || !slices.Equal(taints, want) {
		f.Fatalf("%v have the condition and %v the taint, want %v", conditions, taints, want)
	}
}

func (f *fixture) nodeWrites() (count int) {
	for _, action := range f.client.Actions() {
		if action.Matches("patch", "nodes") {
			count++
		}
	}
	return count
}

func (f *fixture) expectGauge(gauge metrics.GaugeMetric, want float64) {
	f.Helper()
	if got, err := testutil.GetGaugeMetricValue(gauge); err != nil || got != want {
		f.Errorf("the gauge is %v, %v; want %v", got, err, want)
	}
}

// expectRest requires a period in which the API server is asked nothing.
func (f *fixture) expectRest(period time.Duration) {
	f.Helper()
	requests := func() int { return f.Requests() + len(f.client.Actions()) }
	before := requests()
	pass(period)
	if more := requests() - before; more > 0 || f.Streams() > 0 {
		f.Fatalf("%d requests and %d open logs at rest, want none", more, f.Streams())
	}
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func (f *fixture) expectEvent(n int, reason string, parts ...string) {
	f.Helper()
	list, err := f.client.CoreV1().Events("").List(context.Background(), metav1.ListOptions{})
	utilruntime.Must(err)
	var seen []string
	for _, event := range list.Items {
		if event.InvolvedObject.Name == name(n) && event.Reason == reason && containsAll(event.Message, parts) {
			return
		}
		seen = append(seen, event.InvolvedObject.Name+" "+event.Reason+": "+event.Message)
	}
	f.Errorf("%s has no event %s with %q among %q", name(n), reason, parts, seen)
}

func (f *fixture) patches() int {
	count := 0
	for _, action := range f.API.Actions() {
		if action.GetVerb() == "patch" {
			count++
		}
	}
	return count
}

func (f *fixture) inspect(n int) *Status {
	statuses, err := f.config(Auto).Inspect(context.Background(), []*v1.Node{f.node(n)}, func(string) bool { return true })
	utilruntime.Must(err)
	return statuses[name(n)]
}
