package gate

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/lru"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

// maxInitializing is far more Nodes than are between their two writes at one time.
const maxInitializing = 1024

// Decide returns the verdict on a Node as initialisation will leave it, and how long initialisation may wait for a better one.
type Decide func(next *v1.Node) (plan.Verdict, time.Duration)

// Initializer sets a Node's gate in the writes that initialise it. The write
// that takes the uninitialized taint off puts the gate taint on, so no moment
// passes with neither. A Node that is confirmed by then is opened at once, which
// saves two writes.
type Initializer struct {
	gate   Gate
	decide Decide
	// conditionSet holds the Nodes whose condition we have set once. A network plugin
	// that undoes it at once would otherwise make the second write conflict for ever.
	conditionSet *lru.Cache
}

// NewInitializer returns an Initializer.
func NewInitializer(gate Gate, decide Decide) Initializer {
	return Initializer{gate, decide, lru.New(maxInitializing)}
}

// Initialize turns node into next, in at most two writes: the condition with
// the addresses, if any are given, and then the labels and the spec.
func (i Initializer) Initialize(ctx context.Context, node, next *v1.Node, addresses []v1.NodeAddress) (*v1.Node, error) {
	node, next, err := i.writeStatus(ctx, node, next, addresses)
	if err != nil {
		return node, err
	}
	return kube.Update(ctx, i.gate.Nodes, node, func(n *v1.Node) {
		n.Spec, n.Labels, n.Annotations = next.Spec, labels.Merge(n.Labels, next.Labels), labels.Merge(n.Annotations, next.Annotations)
	})
}

// writeStatus makes the first write. It returns the Node as that left it, and
// the Node to write second, which has the taints that the verdict calls for.
func (i Initializer) writeStatus(ctx context.Context, node, next *v1.Node, addresses []v1.NodeAddress) (written, second *v1.Node, err error) {
	verdict, _ := i.decide(next)
	have := plan.ConditionOf(node)
	_, setBefore := i.conditionSet.Get(node.UID)
	if verdict == plan.Open && setBefore && isOthersFalse(have) {
		// A gate that opens without our condition looks as if someone had removed the taint. The Keeper opens this one.
		verdict = plan.Close
	}
	var conditions []v1.NodeCondition
	switch {
	case verdict == plan.Close && !have.ClosedByUs() && !setBefore:
		conditions = append(conditions, nodeCondition(node, Closed(plan.Pending)))
	case verdict == plan.Open && (AwaitsConfirmation(have) || isOthersFalse(have)):
		conditions = append(conditions, nodeCondition(node, plan.RoutesConfirmed))
	}
	if written, err = kube.SetStatus(ctx, i.gate.Nodes, node, addresses, conditions...); err != nil {
		return written, nil, err
	}
	if len(conditions) > 0 {
		i.conditionSet.Add(node.UID, nil)
	}

	// That write named the old resourceVersion, so nothing else has changed in between.
	second = next.DeepCopy()
	second.ResourceVersion, second.Status = written.ResourceVersion, written.Status
	if verdict == plan.Open {
		// A slow API server may have held that write for long enough to lose the route.
		verdict, _ = i.decide(next)
	}
	switch verdict {
	case plan.Close:
		kube.SetTaint(second, i.gate.TaintKey, true)
	case plan.Open:
		i.gate.lift(second)
	case plan.Keep, plan.Release:
	}
	return written, second, nil
}

// Initialization returns a client that does the same for the stock cloud-node
// controller, whose only Update is the one that takes the uninitialized taint off.
func Initialization(client kubernetes.Interface, taintKey string, decide Decide) kubernetes.Interface {
	return kube.Intercept(client, func(inner corev1.NodeInterface) corev1.NodeInterface {
		return gatedUpdates{inner, NewInitializer(Gate{Nodes: inner, TaintKey: taintKey}, decide)}
	})
}

type gatedUpdates struct {
	corev1.NodeInterface
	initializer Initializer
}

// Update returns a conflict as it is: the stock controller then tries again from its cache.
func (g gatedUpdates) Update(ctx context.Context, next *v1.Node, opts metav1.UpdateOptions) (*v1.Node, error) {
	_, next, err := g.initializer.writeStatus(ctx, next, next, nil)
	if err != nil {
		return nil, err
	}
	return g.NodeInterface.Update(ctx, next, opts)
}
