package labelrules_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"

	"github.com/routegate/routegate/internal/controllers/labelrules"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/testing/sim"
)

// keeper runs rules over one Node.
type keeper struct {
	sim.Test
	stop context.CancelFunc
}

func withNode(t *testing.T, labels map[string]string, test func(*keeper)) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		node := sim.Initialized("a")
		node.Labels = labels
		t.API.Add(node)
		k := &keeper{Test: t, stop: func() {}}
		defer func() { k.stop() }()
		test(k)
	})
}

// restart replaces the controller with one that has these rules.
func (k *keeper) restart(set labelrules.Set) {
	k.stop()
	synctest.Wait()
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	factory := informers.NewSharedInformerFactory(k.Client(), 0)
	informer := factory.Core().V1().Nodes()
	informer.Informer()
	factory.Start(ctx.Done())
	go func() { _ = set.Run(ctx, k.API, informer) }()
}

func (k *keeper) rules(text string) labelrules.Set {
	set, err := labelrules.LoadText(k.T, text)
	if err != nil {
		k.Fatal(err)
	}
	return set
}

func (k *keeper) taint(keys ...string) {
	k.API.Edit("a", func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "soft", Effect: v1.TaintEffectPreferNoSchedule}}
		for _, key := range keys {
			kube.SetTaint(node, key, true)
		}
	})
}

func (k *keeper) want(keys string) {
	k.Helper()
	time.Sleep(time.Second) // Virtual.
	if got := strings.Join(slices.Sorted(maps.Keys(k.API.Node("a").Labels)), " "); got != keys {
		k.Fatalf("labels = %q, want %q", got, keys)
	}
}

func TestLabelsFollowTaints(t *testing.T) {
	withNode(t, map[string]string{"pool": "batch"}, func(k *keeper) {
		k.taint("routegate.io/route-pending")
		k.restart(k.rules(labelrules.Sample(t)))
		k.want("pool")
		k.taint()
		k.want("example.com/batch-ready example.com/web-ready pool")
		k.taint("example.com/upgrading")
		k.want("example.com/batch-ready pool")
		k.taint("example.com/upgrading", v1.TaintNodeUnschedulable)
		k.want("pool")
		k.taint()
		k.want("example.com/batch-ready example.com/web-ready pool")
		k.WantCount("writes", k.API.Writes(), 4, 4)

		k.restart(k.rules("rules: []"))
		k.want("pool")
		k.WantCount("annotations", len(k.API.Node("a").Annotations), 0, 0)
	})
}

func TestAPersonsLabelIsNeverRemoved(t *testing.T) {
	withNode(t, map[string]string{"pool": "batch", "example.com/batch-ready": "true"}, func(k *keeper) {
		k.restart(k.rules(labelrules.Sample(t)))
		k.want("example.com/batch-ready example.com/web-ready pool")
		k.API.Edit("a", func(node *v1.Node) { node.Labels["example.com/web-ready"] = "mine" })
		k.taint("anything")
		k.restart(labelrules.Set{})
		k.want("example.com/batch-ready example.com/web-ready pool")
	})
}

func TestChainedRulesSettleInOneWrite(t *testing.T) {
	withNode(t, nil, func(k *keeper) {
		k.restart(k.rules("rules: [{name: c, label: c, nodeSelector: '!b'}, {name: b, label: b, nodeSelector: a}, {name: a, label: a}]"))
		k.want("a b")
		k.WantCount("writes", k.API.Writes(), 1, 1)
	})
}

func TestWorkerRole(t *testing.T) {
	const controlPlane = "node-role.kubernetes.io/control-plane"
	withNode(t, map[string]string{controlPlane: ""}, func(k *keeper) {
		k.taint(controlPlane)
		k.restart(labelrules.WorkerSet)
		k.want(controlPlane)
		k.taint(v1.TaintNodeUnschedulable, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
		k.want(controlPlane + " node-role.kubernetes.io/worker")
	})
}
