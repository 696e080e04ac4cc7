package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func (s *scenario) await(what string, holds func() bool) {
	s.t.Helper()
	s.must(rig.Await(s.t.Context(), what, func() error {
		for _, manager := range s.Managers() {
			select {
			case <-manager.Exited():
				if code, _ := manager.Wait(s.t.Context()); code > 0 {
					s.t.Fatalf("waiting for %s: a manager ended with code %d", what, code)
				}
			default:
			}
		}
		if !holds() {
			return errors.New("it did not happen")
		}
		return nil
	}))
}

func (s *scenario) awaitNode(name, what string, holds func(*corev1.Node) bool) {
	s.t.Helper()
	s.await(name+" to have "+what, func() bool {
		record := s.Watcher.Record(name)
		return record.Exists() && holds(record.Node)
	})
}

func (s *scenario) awaitUsable(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.await(node.Name+" to be usable", func() bool { return s.Watcher.Usable(node.Name) == nil })
	}
}

func (s *scenario) awaitSchedulable(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.awaitNode(node.Name, "no taint", rig.Schedulable)
	}
}

func gatedFor(node *corev1.Node, cause plan.Cause) bool {
	condition := rig.Network(node)
	return rig.HasTaint(node, rig.GateTaint) && condition.Status == corev1.ConditionTrue && condition.Reason == string(cause)
}

// awaitGated waits for a closed gate with this cause, and with a message that has all the words.
func (s *scenario) awaitGated(node *rig.Node, cause plan.Cause, words ...string) {
	s.t.Helper()
	s.awaitNode(node.Name, fmt.Sprintf("a gate closed for %s %q", cause, words), func(n *corev1.Node) bool {
		return gatedFor(n, cause) && containsAll(rig.Network(n).Message, words...)
	})
}

func (s *scenario) awaitInitialized(node *rig.Node) {
	s.t.Helper()
	s.awaitNode(node.Name, "been initialised", func(n *corev1.Node) bool {
		return !rig.HasTaint(n, cloudproviderapi.TaintExternalCloudProvider) && len(n.Status.Addresses) > 0
	})
}

func (s *scenario) awaitGone(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.await(node.Name+" to go", func() bool { return !s.Watcher.Record(node.Name).Deleted.IsZero() })
	}
}

func (s *scenario) awaitNoRoute(ranges ...netip.Prefix) {
	s.t.Helper()
	for _, podCIDR := range ranges {
		s.await("the route for "+podCIDR.String()+" to go", func() bool { return len(s.Cloud.RoutesTo(podCIDR)) == 0 })
	}
}

// awaitExactRoutes waits until the cluster's range holds one route for each of the nodes, and no other.
func (s *scenario) awaitExactRoutes(nodes ...*rig.Node) {
	s.t.Helper()
	s.awaitUsable(nodes...)
	clusterRange := netip.MustParsePrefix("10.244.0.0/16")
	s.await("exactly one route for each node", func() bool {
		return len(nodes) == len(slices.DeleteFunc(s.Cloud.Routes(), func(r mockcloud.Route) bool {
			return !clusterRange.Contains(r.Destination.Addr())
		}))
	})
}

func (s *scenario) awaitHits(fault *mockcloud.Injection, count int) {
	s.t.Helper()
	s.await(fmt.Sprintf("the fault to strike %d times", count), func() bool { return fault.Hits() >= count })
}

func (s *scenario) awaitEvent(node *rig.Node, reason string, words ...string) {
	s.t.Helper()
	s.await(fmt.Sprintf("an event %s %q on %s", reason, words, node.Name), func() bool { return s.hasEvent(node, "reason="+reason, words) })
}

func (s *scenario) awaitWarning(node *rig.Node, words ...string) {
	s.t.Helper()
	s.await(fmt.Sprintf("a warning %q on %s", words, node.Name), func() bool { return s.hasEvent(node, "type=Warning", words) })
}

func (s *scenario) hasEvent(node *rig.Node, selector string, words []string) bool {
	s.t.Helper()
	events, err := s.Client.CoreV1().Events(metav1.NamespaceAll).List(s.t.Context(), metav1.ListOptions{
		FieldSelector: "involvedObject.name=" + node.Name + "," + selector,
	})
	s.must(err)
	return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return containsAll(e.Message, words...) })
}

func (s *scenario) awaitLog(manager *rig.Manager, text string) {
	s.t.Helper()
	s.await("the manager to log "+text, func() bool { return strings.Contains(manager.Log(), text) })
}

func (s *scenario) awaitMetric(manager *rig.Manager, want float64, name string, labels ...string) {
	s.t.Helper()
	s.must(rig.Await(s.t.Context(), fmt.Sprintf("%s%v to be %v", name, labels, want), func() error {
		got, err := manager.Metric(s.t.Context(), name, labels...)
		if err == nil && got != want {
			return fmt.Errorf("it is %v", got)
		}
		return err
	}))
}

// awaitReading waits until this manager has read the routes. Where two managers share
// a cloud, the count of reads that outlast goes by could be the other's alone.
func (s *scenario) awaitReading(manager *rig.Manager) {
	s.t.Helper()
	s.await("the manager to read the routes", func() bool {
		routes, _ := manager.Metric(s.t.Context(), "routegate_routes") // It may not serve yet.
		return routes > 0
	})
}

// outlast shows that something does not happen: it waits until the manager has
// made three such reads later than the given wait from now, and so has had the
// time, the evidence and the turns to act. Then the watcher catches up.
func (s *scenario) outlast(wait time.Duration, reads mockcloud.Op) {
	s.t.Helper()
	const turns = 3
	due := time.Now().Add(wait)
	s.await(fmt.Sprintf("%d %s after %s", turns, reads, wait), func() bool {
		if time.Now().Before(due) {
			return false
		}
		calls := s.Cloud.Calls(reads)
		return len(calls) >= turns && calls[len(calls)-turns].Began.After(due)
	})
	s.must(s.Watcher.Sync(s.t.Context()))
}

// idle gives the manager a few more turns.
func (s *scenario) idle() {
	s.t.Helper()
	s.outlast(500*time.Millisecond, mockcloud.RouteReads)
}

// appPods counts the bound pods of createPods.
func (s *scenario) appPods() int {
	return len(slices.DeleteFunc(s.Watcher.Bindings(), func(b rig.Binding) bool { return !strings.HasPrefix(b.Pod, "app-") }))
}

func (s *scenario) awaitBound(pod string) {
	s.t.Helper()
	s.await("pod "+pod+" to be bound", func() bool {
		return slices.ContainsFunc(s.Watcher.Bindings(), func(b rig.Binding) bool { return b.Pod == pod })
	})
}

// expectOnlyTheGateHolds binds a pod that tolerates the gate alone. That proves
// that the scheduler has seen the node, and has nothing else against it.
func (s *scenario) expectOnlyTheGateHolds() {
	s.t.Helper()
	probe := cluster.Pod("probe")
	for _, key := range []string{rig.GateTaint, corev1.TaintNodeNetworkUnavailable} {
		probe.Spec.Tolerations = append(probe.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	s.createPod(probe)
	s.awaitBound(probe.Name)
	if bound := s.appPods(); bound > 0 {
		s.t.Fatalf("%d pods were bound through a closed gate", bound)
	}
}

func (s *scenario) expectStillGated(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		if record := s.Watcher.Record(node.Name); !record.Confirmed.IsZero() || !record.Schedulable.IsZero() {
			s.t.Fatalf("the gate of %s has opened: %s", node.Name, rig.Describe(record.Node))
		}
	}
}

func (s *scenario) expectKept(nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		if uid := s.node(node.Name).UID; uid != node.UID {
			s.t.Fatalf("Node %s has UID %s, want %s", node.Name, uid, node.UID)
		}
	}
}

func (s *scenario) expectNeverClosed(nodes ...*rig.Node) {
	s.t.Helper()
	s.expectKept(nodes...)
	for _, node := range nodes {
		if record := s.Watcher.Record(node.Name); record.Closings > 0 || !rig.Confirmed(record.Node) {
			s.t.Fatalf("%s was taken out of service: reasons %v, %s", node.Name, record.Reasons, rig.Describe(record.Node))
		}
	}
}

// expectUndisturbed checks that the nodes have stayed in service, and routed without a break since then.
func (s *scenario) expectUndisturbed(then time.Time, nodes ...*rig.Node) {
	s.t.Helper()
	s.expectNeverClosed(nodes...)
	s.expectRoutedSince(then, nodes...)
}

func (s *scenario) expectRoutedSince(then time.Time, nodes ...*rig.Node) {
	s.t.Helper()
	for _, node := range nodes {
		if since, routed := s.Watcher.Routed(node.Name); !routed || since.After(then) {
			s.t.Fatalf("%s lost its route; routed now: %t", node.Name, routed)
		}
	}
}

func (s *scenario) expectCalls(op mockcloud.Op, want int) {
	s.t.Helper()
	if got := s.Cloud.Count(op); got != want {
		s.t.Fatalf("%d calls of %q, want %d", got, op, want)
	}
}

func (s *scenario) writesTo(podCIDR netip.Prefix) []mockcloud.Call {
	return slices.DeleteFunc(s.Cloud.Calls(mockcloud.RouteWrites), func(c mockcloud.Call) bool { return c.Destination != podCIDR })
}

func (s *scenario) expectNoWritesTo(ranges ...netip.Prefix) {
	s.t.Helper()
	for _, podCIDR := range ranges {
		if writes := s.writesTo(podCIDR); len(writes) > 0 {
			s.t.Fatalf("%s was called for %s", writes[0].Op, podCIDR)
		}
	}
}

func containsAll(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
