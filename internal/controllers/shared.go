// Package controllers holds what every controller that reads the cloud works with. Each controller has a package below this one.
package controllers

import (
	"context"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

// Shared is the same for all the controllers of one leader. Whoever runs them starts the cache and the inventory.
type Shared struct {
	Client kubernetes.Interface
	Nodes  *kube.NodeCache
	Cloud  *inventory.Inventory
	Policy plan.Policy
}

// NodeOf returns all that decisions use of a Node.
func (s *Shared) NodeOf(node *v1.Node) plan.Node { return s.Policy.NodeOf(node, s.Cloud.Identify) }

// WritePodCIDRs gives pod CIDRs to a Node that has none.
func (s *Shared) WritePodCIDRs(ctx context.Context, node *v1.Node, cidrs []netip.Prefix) (*v1.Node, error) {
	written, err := kube.Update(ctx, s.Client.CoreV1().Nodes(), node, func(next *v1.Node) { kube.SetPodCIDRs(next, cidrs) })
	if err == nil {
		klog.FromContext(ctx).Info("Set pod CIDRs", "node", klog.KObj(node), "podCIDRs", cidrs)
	}
	return written, err
}
