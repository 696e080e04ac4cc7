package sim

import (
	"strings"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// Test is a cluster in a bubble, with assertions about it.
type Test struct {
	*Cluster
	*testing.T
}

// Run runs the test in a bubble.
func Run(t *testing.T, flavour Flavour, test func(Test)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cluster := New(flavour)
		defer cluster.Close()
		test(Test{cluster, t})
	})
}

// RunAll runs the test on every flavour of cloud.
func RunAll(t *testing.T, test func(Test)) {
	t.Helper()
	for name, flavour := range Flavours {
		t.Run(name, func(t *testing.T) { Run(t, flavour, test) })
	}
}

// Beside runs the test with a [Cluster.Neighbour] too.
func (t Test) Beside(test func(neighbour Test)) {
	neighbour := t.Neighbour()
	defer neighbour.Stop()
	test(Test{neighbour, t.T})
}

// Get returns a Node that must exist.
func (t Test) Get(name string) plan.Node {
	t.Helper()
	node := t.API.Node(name)
	if node == nil {
		t.Fatalf("Node %s is gone", name)
	}
	return t.Read(node)
}

// WantOpen requires the nodes to be in service, routed or not.
func (t Test) WantOpen(names ...string) {
	t.Helper()
	for _, name := range names {
		if node := t.Get(name); !node.InService() {
			t.Fatalf("%s is not in service: %+v", name, node)
		}
	}
}

// WantServed requires the nodes to be in service, and routed by the oracle's word.
func (t Test) WantServed(names ...string) {
	t.Helper()
	t.WantOpen(names...)
	for _, name := range names {
		for _, podCIDR := range t.Get(name).PodCIDRs {
			if state := t.Cloud.State(); !state.Routed(providers.VMID(name), podCIDR) {
				t.Fatalf("%s does not reach %s: %+v", podCIDR, name, state.Routes)
			}
		}
	}
}

// WantClosed requires the node to be gated for this cause, with this text in the message.
func (t Test) WantClosed(name string, cause plan.Cause, text string) {
	t.Helper()
	node := t.Get(name)
	if !node.Tainted || node.Condition.Status != v1.ConditionTrue || node.Condition.Cause != cause || !strings.Contains(node.Condition.Message, text) {
		t.Fatalf("%s is %+v, want it closed for %s with %q", name, node, cause, text)
	}
}

// WantCount requires a count to lie between two bounds.
func (t Test) WantCount(what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s = %d, want %d to %d", what, got, least, most)
	}
}
