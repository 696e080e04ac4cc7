package kube

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

// NewInformers returns a factory whose Node informer keeps only trimmed Nodes.
func NewInformers(client kubernetes.Interface) informers.SharedInformerFactory {
	client = Intercept(client, func(inner corev1.NodeInterface) corev1.NodeInterface { return cacheClient{inner} })
	return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(func(obj any) (any, error) {
		if node, ok := obj.(*v1.Node); ok {
			Trim(node)
		}
		return obj, nil
	}))
}

// cacheClient is the client behind the informer.
type cacheClient struct{ corev1.NodeInterface }

// Watch has the informer list again after etcd has been restored. The API server
// accepts a watch from a version that it has not reached, and then says nothing.
func (l cacheClient) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	if opts.ResourceVersion != "" {
		latest, err := l.NodeInterface.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, err
		}
		if order, err := resourceversion.CompareResourceVersion(latest.ResourceVersion, opts.ResourceVersion); err == nil && order < 0 {
			return nil, apierrors.NewResourceExpired("the API server has gone back to an earlier resourceVersion")
		}
	}
	return l.NodeInterface.Watch(ctx, opts)
}

// List keeps the informer from holding every whole Node at once.
func (l cacheClient) List(ctx context.Context, opts metav1.ListOptions) (*v1.NodeList, error) {
	if opts.ResourceVersion != "" {
		// A list at a given version is served in one page, and may be stale too.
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

// PodNetworkProblem is the condition of a Node that fails the probe while other nodes pass it.
const PodNetworkProblem v1.NodeConditionType = "PodNetworkProblem"

// Trim drops what no controller reads, which is most of a Node.
func Trim(node *v1.Node) {
	var conditions []v1.NodeCondition
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeReady || c.Type == v1.NodeNetworkUnavailable || c.Type == PodNetworkProblem {
			conditions = append(conditions, c)
		}
	}
	node.ManagedFields = nil
	node.Status = v1.NodeStatus{Conditions: conditions, Addresses: node.Status.Addresses, NodeInfo: v1.NodeSystemInfo{MachineID: node.Status.NodeInfo.MachineID}}
}

// Watch calls changed for every Node in the cache, and then returns. It goes on calling
// changed for each later change. Old is nil for a new Node, and node is nil for a deleted
// one. A Node that was re-created under its name is reported as deleted, and then as new.
func Watch(ctx context.Context, informer coreinformers.NodeInformer, changed func(old, node *v1.Node, initial bool)) error {
	nodes := coreinformers.ToNodeIndexInformer(informer.Informer())
	registration, err := nodes.AddTypedEventHandler(coreinformers.NodeDetailedHandlerFuncs{
		AddFunc: func(node *v1.Node, initial bool) { changed(nil, node, initial) },
		UpdateFunc: func(old, node *v1.Node) {
			if old.UID != node.UID {
				changed(old, nil, false)
				old = nil
			}
			changed(old, node, false)
		},
		DeleteFunc: func(deleted coreinformers.DeletedNode) {
			if old := deleted.OptionalObj; old != nil {
				changed(old, nil, false)
			}
		},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = nodes.RemoveEventHandler(registration) })
	if !cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return ctx.Err()
	}
	return nil
}
