package gate_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/internal/testing/sim"
)

const key = "example.com/gate"

type write func(context.Context, *v1.Node) (*v1.Node, error)

func closing(g gate.Gate, problem plan.Problem) write {
	return func(ctx context.Context, node *v1.Node) (*v1.Node, error) { return g.Close(ctx, node, problem) }
}

func opening(g gate.Gate) write {
	return func(ctx context.Context, node *v1.Node) (*v1.Node, error) {
		keeper := gate.Keeper{Gate: g, Recorder: &record.FakeRecorder{}}
		return keeper.Apply(ctx, &gate.Request{
			Current: node, Node: plan.Node{Condition: plan.ConditionOf(node)}, Memory: gate.NewMemory(),
			Decision: plan.Decision{Verdict: plan.Open, VM: &plan.VMRead{}},
		})
	}
}

func setUp() (*sim.API, gate.Gate) {
	api, node := sim.NewAPI(), sim.Initialized("a")
	kube.SetTaint(node, "theirs", true)
	api.Add(node)
	return api, gate.Gate{Nodes: api, TaintKey: key}
}

func TestWritesKeepOthersAndAreNotRepeated(t *testing.T) {
	api, g := setUp()
	for i, step := range []struct {
		write  write
		status v1.ConditionStatus
		taints []string
	}{
		{closing(g, plan.Pending), v1.ConditionTrue, []string{"theirs", key, v1.TaintNodeNetworkUnavailable}},
		{opening(g), v1.ConditionFalse, []string{"theirs"}},
		{g.Release, v1.ConditionFalse, []string{"theirs"}},
		{closing(g, plan.Pending), v1.ConditionTrue, []string{"theirs", key, v1.TaintNodeNetworkUnavailable}},
		{g.Release, "", []string{"theirs"}},
	} {
		if _, err := step.write(t.Context(), api.Node("a")); err != nil {
			t.Fatal(err)
		}
		if step.status == v1.ConditionTrue {
			api.Edit("a", func(n *v1.Node) { kube.SetTaint(n, v1.TaintNodeNetworkUnavailable, true) })
		}
		writes := api.Writes()
		node, err := step.write(t.Context(), api.Node("a"))
		sameTaints := slices.EqualFunc(node.Spec.Taints, step.taints, func(taint v1.Taint, key string) bool { return taint.Key == key })
		if err != nil || api.Writes() != writes || !sameTaints || plan.ConditionOf(node).Status != step.status || !plan.IsReady(node) {
			t.Fatalf("step %d: %v, %d repeated writes, %v, %v", i, err, api.Writes()-writes, node.Spec.Taints, node.Status.Conditions)
		}
	}
}

func TestWritesMissARecreatedNode(t *testing.T) {
	api, g := setUp()
	old, err := g.Close(t.Context(), api.Node("a"), plan.Pending)
	if err != nil {
		t.Fatal(err)
	}
	api.Remove("a")
	api.Add(old.DeepCopy())
	for _, write := range []write{opening(g), g.Release} {
		if _, err := write(t.Context(), old); !apierrors.IsConflict(err) {
			t.Errorf("got %v, want a conflict", err)
		}
	}
}

func TestCloudTextIsInertAndShortInTheCondition(t *testing.T) {
	api, g := setUp()
	node, err := g.Close(t.Context(), api.Node("a"), plan.Problem{Cause: plan.CauseDenied, Message: strings.Repeat("\x1b[2J\n", 1000)})
	if message := plan.ConditionOf(node).Message; err != nil || len(message) > sanitize.MessageLimit || strings.ContainsAny(message, "\x1b\n") {
		t.Errorf("got %q, %v", message, err)
	}
}
