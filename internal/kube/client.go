package kube

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/watchlist"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/sanitize"
)

// RequestTimeout bounds one request to the API server.
const RequestTimeout = 30 * time.Second

const listPageSize = 100

// Intercept returns the client with its Nodes interface wrapped.
func Intercept(client kubernetes.Interface, wrap func(corev1.NodeInterface) corev1.NodeInterface) kubernetes.Interface {
	core := client.CoreV1()
	return interceptedClient{client, interceptedCore{core, wrap(core.Nodes())}}
}

type interceptedClient struct {
	kubernetes.Interface
	core interceptedCore
}

func (c interceptedClient) CoreV1() corev1.CoreV1Interface { return c.core }

// IsWatchListSemanticsUnSupported passes a fake client's answer on to informers.
func (c interceptedClient) IsWatchListSemanticsUnSupported() bool {
	return watchlist.DoesClientNotSupportWatchListSemantics(c.Interface)
}

type interceptedCore struct {
	corev1.CoreV1Interface
	nodes corev1.NodeInterface
}

func (c interceptedCore) Nodes() corev1.NodeInterface { return c.nodes }

// ListNodes returns every Node as the API server has it now, trimmed as those in the cache are.
func ListNodes(ctx context.Context, client corev1.NodeInterface) (nodes []*v1.Node, _ error) {
	err := EachItem(ctx, client.List, metav1.ListOptions{Limit: listPageSize}, func(node *v1.Node) {
		Trim(node)
		nodes = append(nodes, node)
	})
	return nodes, err
}

// EachItem visits every item that a typed client's List returns, without holding them all in memory.
func EachItem[Item, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error),
	options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		return list(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}

// Recorder records events.
type Recorder struct{ record.EventRecorder }

// NewRecorder returns a recorder that sends events until ctx is done.
func NewRecorder(ctx context.Context, client kubernetes.Interface, component string) Recorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return Recorder{broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})}
}

// Announce records an event on a Node, and logs it. The message may quote the cloud or a Node.
func (r Recorder) Announce(ctx context.Context, node *v1.Node, kind, reason, message string) {
	message = sanitize.Message(message)
	klog.FromContext(ctx).Info("Event", "node", klog.KObj(node), "type", kind, "reason", reason, "message", message)
	r.Event(node, kind, reason, message)
}
