package kube

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"
)

const enforceWorkers = 8

// Queue is a workqueue of Node names.
type Queue struct {
	workqueue.TypedRateLimitingInterface[string]
	nodes    corelisters.NodeLister
	outdated outdatedVersions
}

// NewQueue returns a queue that lasts until ctx is done. Its retries start fast, since
// most errors are conflicts that the next cache update settles.
func NewQueue(ctx context.Context, name string, client corev1.NodeInterface, informer coreinformers.NodeInformer) Queue {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 10*time.Second)
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[string]{Name: name})
	context.AfterFunc(ctx, queue.ShutDown)
	return Queue{queue, informer.Lister(), outdatedVersions{client, lru.New(outdatedMemory)}}
}

// Sync makes the writes that one Node needs. It returns the Node as its last good write left it.
type Sync func(context.Context, *v1.Node) (*v1.Node, error)

// Work hands the cached Nodes to the workers until ctx is done, and retries each one that fails.
func (q Queue) Work(ctx context.Context, workers int, syncNode Sync) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := q.Get(); !closed && ctx.Err() == nil; name, closed = q.Get() {
				q.process(ctx, name, syncNode)
			}
		})
	}
	running.Wait()
}

func (q Queue) process(ctx context.Context, name string, syncNode Sync) {
	defer q.Done(name)
	node, err := q.nodes.Get(name)
	if err == nil {
		err = q.outdated.sync(ctx, node, syncNode)
	}
	if err == nil || apierrors.IsNotFound(err) {
		q.Forget(name)
		return
	}
	if !apierrors.IsConflict(err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not update node; will retry", "node", klog.KRef("", name))
	}
	q.AddRateLimited(name)
}

// Enforce calls fix for every Node for which wrong is true, until ctx is done. The Node may be right again by then, and fix must then write nothing.
func Enforce(ctx context.Context, name string, client corev1.NodeInterface, informer coreinformers.NodeInformer, wrong func(*v1.Node) bool, fix Sync) error {
	queue := NewQueue(ctx, name, client, informer)
	err := Watch(ctx, informer, func(_, node *v1.Node, _ bool) {
		if node != nil && wrong(node) {
			queue.Add(node.Name)
		}
	})
	if err == nil {
		queue.Work(ctx, enforceWorkers, fix)
	}
	return err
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
