package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

const (
	// causePodsOutside is never on a Node: the manager watches no pods.
	causePodsOutside  plan.Cause = "PodsOutsideCIDR"
	podsOutsideRemedy            = "The network plugin has kept an old pod CIDR, or does not use the Node's. " +
		"Drain the node, remove its bridge and generated CNI config, and reboot it."
)

// nodePods sums up the pods that run on one node's pod network.
type nodePods struct {
	// outside describes the pods whose address no route leads to.
	outside []string
	// drainable leaves out the pods of DaemonSets, which no drain moves.
	drainable int
}

// readPods returns the running pods of the managed Nodes, by Node. An empty name means every Node.
func (v *view) readPods(ctx context.Context, nodeName string) (map[string]nodePods, error) {
	v.progress.sayf("Reading the pods")
	options := metav1.ListOptions{FieldSelector: "status.phase=Running"}
	if nodeName != "" {
		options.FieldSelector += ",spec.nodeName=" + nodeName
	}
	byNode := map[string]nodePods{}
	err := kube.EachItem(ctx, v.kube.CoreV1().Pods("").List, options, func(pod *v1.Pod) {
		node, ok := v.Fleet.Get(pod.Spec.NodeName)
		if !ok || node.Exempt != "" || pod.Spec.HostNetwork || pod.Status.Phase != v1.PodRunning {
			return
		}
		pods := byNode[node.Name]
		if ips := addressesOutside(pod, node.PodCIDRs); len(ips) > 0 {
			pods.outside = append(pods.outside, fmt.Sprintf("%s/%s at %s", pod.Namespace, pod.Name, strings.Join(ips, " and ")))
		}
		if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "DaemonSet" {
			pods.drainable++
		}
		byNode[node.Name] = pods
	})
	return byNode, err
}

// addressesOutside passes over an IP family for which the Node has no pod CIDR.
func addressesOutside(pod *v1.Pod, cidrs []netip.Prefix) (ips []string) {
	for _, podIP := range pod.Status.PodIPs {
		ip, err := netip.ParseAddr(podIP.IP)
		at := slices.IndexFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Addr().Is4() == ip.Is4() })
		if err == nil && at >= 0 && !cidrs[at].Contains(ip) {
			ips = append(ips, podIP.IP)
		}
	}
	return ips
}
