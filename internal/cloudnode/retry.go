package cloudnode

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// retryPeriod caps the stock controller's back-off, which grows to 17 minutes:
// after an outage, new Nodes would wait about as long again.
const retryPeriod = 20 * time.Second

// retrier is an informer that keeps the stock controller's handler, the only way into its queue.
type retrier struct {
	coreinformers.NodeInformer
	handler cache.ResourceEventHandler
}

func (r *retrier) Informer() cache.SharedIndexInformer {
	return handlerKeeper{r.NodeInformer.Informer(), r}
}

type handlerKeeper struct {
	cache.SharedIndexInformer
	retrier *retrier
}

func (k handlerKeeper) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	k.retrier.handler = handler
	return k.SharedIndexInformer.AddEventHandler(handler)
}

// requeue queues every Node that the controller has yet to initialise.
func (r *retrier) requeue(identify plan.Identify) {
	all, _ := r.Lister().List(labels.Everything()) // A cache's List cannot fail.
	for _, node := range all {
		if !plan.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider) {
			continue
		}
		if _, err := identify(node.Name, node.Spec.ProviderID); err == nil || errors.Is(err, providers.ErrNotFound) {
			r.handler.OnUpdate(node, node)
		}
	}
}
