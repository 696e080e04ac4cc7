package nodeipam

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/kube"
)

// FenceAnnotation holds when a new leader found the Node without pod CIDRs. Only the write matters: nothing reads it.
const FenceAnnotation = "routegate.io/allocator-started"

// maxFenceTime is twice the API server's default limit on a request. After that no write is still
// on its way, so a Node that cannot be written, because a webhook refuses, stops holding the others up.
const maxFenceTime = 2 * time.Minute

var takeOverBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 10 * time.Second}

// takeOver returns once the ledger knows every pod CIDR that an earlier leader has given, or can still give.
//
// The cache may not show that leader's last writes yet, so this compares the ledger with a list from the API server.
// One of those writes may even be on its way still. It names the version of its Node, so this changes
// each Node that has no pod CIDRs. The old write has then either landed, and is in the next list, or can only conflict.
func (c *Controller) takeOver(ctx context.Context) error {
	var began time.Time
	// firstVersions are those of the first list.
	var firstVersions map[types.UID]string
	return takeOverBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		nodes, err := kube.ListNodes(ctx, c.Client.CoreV1().Nodes())
		if err != nil {
			klog.FromContext(ctx).Error(err, "Could not list the Nodes; no pod CIDR is given out until that works")
			return false, nil
		}
		if firstVersions == nil {
			began, firstVersions = time.Now(), map[types.UID]string{}
			for _, node := range nodes {
				firstVersions[node.UID] = node.ResourceVersion
			}
		}
		unfenced := slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			return len(podCIDRsOf(node)) > 0 || node.ResourceVersion != firstVersions[node.UID]
		})
		if len(unfenced) > 0 && time.Since(began) < maxFenceTime {
			c.fence(ctx, unfenced)
			return false, nil
		}
		return c.adopt(nodes), nil
	})
}

// fence gives each Node a new version. The next list shows whether that worked.
func (c *Controller) fence(ctx context.Context, nodes []*v1.Node) {
	stamp := func(next *v1.Node) {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, FenceAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	}
	workqueue.ParallelizeUntil(ctx, workers, len(nodes), func(i int) {
		if _, err := kube.Update(ctx, c.Client.CoreV1().Nodes(), nodes[i], stamp); kube.UnlessChanged(err) != nil {
			klog.FromContext(ctx).Error(err, "Could not write to a Node that waits for pod CIDRs; will retry", "node", klog.KObj(nodes[i]))
		}
	})
}

// adopt reports whether the ledger has the pod CIDRs of all these Nodes. If so, it goes on from the newest of them.
func (c *Controller) adopt(nodes []*v1.Node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var newest time.Time
	for _, node := range nodes {
		podCIDRs, e := podCIDRsOf(node), c.ledger.nodes[node.UID]
		if len(podCIDRs) == 0 {
			continue
		}
		if e == nil || !slices.Equal(e.podCIDRs, podCIDRs) {
			return false
		}
		// Creation times are in whole seconds, so the Nodes of a burst tie.
		if order := node.CreationTimestamp.Compare(newest); order > 0 || order == 0 && slices.CompareFunc(podCIDRs, c.ledger.newest, netip.Prefix.Compare) > 0 {
			newest, c.ledger.newest = node.CreationTimestamp.Time, podCIDRs
		}
	}
	return true
}
