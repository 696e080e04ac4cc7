// Package cloudnode runs the stock cloud-node controller over the shared reads.
package cloudnode

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	stock "k8s.io/cloud-provider/controllers/node"
	stockconfig "k8s.io/cloud-provider/controllers/node/config"
	managermetrics "k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/nodes"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

func init() {
	// Nearly every new Node conflicts once, with kube-controller-manager, and the
	// cache has caught up within milliseconds. The stock wait is 50 to 100 ms.
	stock.UpdateNodeSpecBackoff = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.6, Jitter: 0.5}
}

// Run initialises Nodes and keeps their addresses current until ctx is done.
func Run(ctx context.Context, client kubernetes.Interface, informer coreinformers.NodeInformer, cloud *inventory.Inventory,
	config stockconfig.NodeControllerConfiguration, refreshPeriod time.Duration,
) error {
	fleet := func() []plan.VMKey {
		all, _ := informer.Lister().List(labels.Everything()) // A cache's List cannot fail.
		var keys []plan.VMKey
		for _, node := range all {
			if id, err := cloud.Identify(node.Name, node.Spec.ProviderID); err == nil {
				keys = append(keys, plan.VMKey{ID: id})
			}
		}
		return keys
	}
	client = nodes.Intercept(client, func(inner corev1.NodeInterface) corev1.NodeInterface { return withoutEmptyPatches{inner} })
	controller, err := stock.NewCloudNodeController(informer, client, providers.NewInterface(cloud.Shared(fleet)),
		refreshPeriod, config.ConcurrentNodeSyncs, config.ConcurrentNodeStatusUpdates)
	if err != nil {
		return err
	}
	managermetrics.Register()
	controller.RunWithContext(ctx, managermetrics.NewControllerManagerMetrics("cloud-controller-manager"))
	return nil
}

// withoutEmptyPatches drops the empty patch that the stock controller sends at
// every refresh for a Node with two addresses of one type.
type withoutEmptyPatches struct{ corev1.NodeInterface }

func (w withoutEmptyPatches) Patch(ctx context.Context, name string, kind types.PatchType, data []byte,
	opts metav1.PatchOptions, subresources ...string,
) (*v1.Node, error) {
	if string(data) == "{}" {
		return &v1.Node{}, nil // Its one caller drops the result.
	}
	return w.NodeInterface.Patch(ctx, name, kind, data, opts, subresources...)
}
