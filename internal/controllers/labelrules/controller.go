package labelrules

import (
	"context"

	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/sanitize"
)

// Run applies the rules to every Node until ctx is done.
func (s Set) Run(ctx context.Context, client corev1.NodeInterface, informer coreinformers.NodeInformer) error {
	// Any change to a Node may change which rules match it. Update writes nothing if none does.
	return kube.Enforce(ctx, "routegate-labels", client, informer, func(*v1.Node) bool { return true }, func(ctx context.Context, node *v1.Node) (*v1.Node, error) {
		written, err := kube.Update(ctx, client, node, s.Apply)
		for key, value := range kube.Changes(node.Labels, written.Labels) {
			klog.FromContext(ctx).Info("Changed a label", "node", klog.KObj(node), "label", sanitize.Text(key), "present", value != nil)
		}
		return written, err
	})
}
