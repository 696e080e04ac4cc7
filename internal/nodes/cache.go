package nodes

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const enforceWorkers = 8

// NewInformers returns a factory whose Node informer keeps only trimmed Nodes.
func NewInformers(client kubernetes.Interface) informers.SharedInformerFactory {
	client = Intercept(client, func(inner corev1.NodeInterface) corev1.NodeInterface { return trimmedLists{inner} })
	return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(func(obj any) (any, error) {
		if node, ok := obj.(*v1.Node); ok {
			Trim(node)
		}
		return obj, nil
	}))
}

// trimmedLists keeps an informer's first list from holding every whole Node at once.
type trimmedLists struct{ corev1.NodeInterface }

func (l trimmedLists) List(ctx context.Context, opts metav1.ListOptions) (*v1.NodeList, error) {
	if opts.ResourceVersion == "0" {
		// "Any version" is served in one page, and may be stale too.
		opts.ResourceVersion, opts.Limit = "", listPageSize
	}
	opts.Limit = min(opts.Limit, listPageSize)
	list, err := l.NodeInterface.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		Trim(&list.Items[i])
	}
	return list, nil
}

// Trim drops what no controller reads, which is
// most of a Node. Labels, annotations and the spec stay whole, because the stock
// cloud-node controller writes them back from the cache.
func Trim(node *v1.Node) {
	var conditions []v1.NodeCondition
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeReady || c.Type == v1.NodeNetworkUnavailable {
			conditions = append(conditions, c)
		}
	}
	node.ManagedFields = nil
	node.Status = v1.NodeStatus{Conditions: conditions, Addresses: node.Status.Addresses}
}

// Watch calls changed for every Node in the cache and for each later change,
// and returns once it has done the former. Old is nil for a new Node, and node
// is nil for a deleted one. A Node that was re-created is deleted, then new.
func Watch(ctx context.Context, informer coreinformers.NodeInformer, changed func(old, node *v1.Node, initial bool)) error {
	asNode := func(obj any) *v1.Node {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		node, _ := obj.(*v1.Node)
		return node
	}
	registration, err := informer.Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, initial bool) { changed(nil, asNode(obj), initial) },
		UpdateFunc: func(oldObj, obj any) {
			old, node := asNode(oldObj), asNode(obj)
			if old.UID != node.UID {
				changed(old, nil, false)
				old = nil
			}
			changed(old, node, false)
		},
		DeleteFunc: func(obj any) {
			if old := asNode(obj); old != nil {
				changed(old, nil, false)
			}
		},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = informer.Informer().RemoveEventHandler(registration) })
	if !cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return ctx.Err()
	}
	return nil
}

// Queue is a workqueue of Node names.
type Queue struct {
	workqueue.TypedRateLimitingInterface[string]
}

// NewQueue returns a queue whose retries start fast, since most errors are
// conflicts that the next cache update settles.
func NewQueue(name string) Queue {
	return Queue{workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 10*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: name},
	)}
}

// Work runs the workers until ctx is done, and retries each name whose sync fails.
func (q Queue) Work(ctx context.Context, workers int, syncNode func(ctx context.Context, name string) error) {
	context.AfterFunc(ctx, q.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := q.Get(); !closed && ctx.Err() == nil; name, closed = q.Get() {
				q.finish(ctx, name, syncNode(ctx, name))
			}
		})
	}
	running.Wait()
}

func (q Queue) finish(ctx context.Context, name string, err error) {
	defer q.Done(name)
	if err == nil || apierrors.IsNotFound(err) {
		q.Forget(name)
		return
	}
	if !apierrors.IsConflict(err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not update node; will retry", "node", klog.KRef("", name))
	}
	q.AddRateLimited(name)
}

// Enforce calls fix for every Node for which wrong is true, until ctx is done.
// Fix returns the Node as its last good write left it.
func Enforce(ctx context.Context, name string, informer coreinformers.NodeInformer,
	wrong func(*v1.Node) bool, fix func(context.Context, *v1.Node) (*v1.Node, error),
) error {
	queue := NewQueue(name)
	defer queue.ShutDown()
	spent := NewSpent()
	err := Watch(ctx, informer, func(_, node *v1.Node, _ bool) {
		if node != nil && wrong(node) {
			queue.Add(node.Name)
		}
	})
	if err != nil {
		return err
	}
	queue.Work(ctx, enforceWorkers, func(ctx context.Context, name string) error {
		node, err := informer.Lister().Get(name)
		if err != nil || !wrong(node) || spent.Has(node) {
			return err
		}
		written, err := fix(ctx, node)
		spent.Note(node, written, err)
		return err
	})
	return nil
}

// Signal wakes a loop. Any number of signals sent while it is busy wake it once.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
