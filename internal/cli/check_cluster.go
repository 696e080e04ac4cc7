package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/pkg/providers"
)

func (c *checker) checkLoadBalancers(ctx context.Context) providers.Finding {
	var names []string
	err := kube.EachItem(ctx, c.kube.CoreV1().Services("").List, metav1.ListOptions{}, func(service *v1.Service) {
		if vendorServes(service, c.cloudName()) {
			names = append(names, service.Namespace+"/"+service.Name)
		}
	})
	switch {
	case err != nil:
		return clusterUnread(err, "list Services")
	case len(names) > 0 && c.lease().Name != discovery.VendorLease:
		return found(providers.StatusOK, fmt.Sprintf("routegate has a lease of its own, so the vendor's manager can keep running for %d Services", len(names)), "")
	}
	return judge("no Service needs the vendor's manager", failure("these Services would lose their load balancer controller", names,
		"Keep the vendor's manager for them, and install routegate with loadBalancers=vendor, which gives routegate its own lease and port."))
}

// vendorServes reports whether the vendor's manager makes a Service's load balancer. A class names another controller,
// except for two of cloud-provider-gcp's own. Two values of an annotation hand it to the AWS Load Balancer Controller.
func vendorServes(service *v1.Service, cloud string) bool {
	class, awsType := service.Spec.LoadBalancerClass, service.Annotations["service.beta.kubernetes.io/aws-load-balancer-type"]
	switch {
	case service.Spec.Type != v1.ServiceTypeLoadBalancer:
		return false
	case class != nil:
		return cloud == "gce" && (*class == "networking.gke.io/l4-regional-internal-legacy" || *class == "networking.gke.io/l4-regional-external-legacy")
	}
	return cloud != "aws" || awsType != "external" && awsType != "nlb-ip"
}

// apiServersOffNodes returns the API server's addresses that are no Node's. It returns none if
// they cannot be read, as in the pod of `helm test`: most clusters have none.
func (c *checker) apiServersOffNodes(ctx context.Context) (addresses []netip.Addr) {
	if c.nodesErr != nil {
		return nil
	}
	slice, err := c.kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return nil
	}
	onNodes := map[string]bool{}
	for _, node := range c.nodes {
		for _, address := range node.Status.Addresses {
			onNodes[address.Address] = true
		}
	}
	for _, endpoint := range slice.Endpoints {
		for _, text := range endpoint.Addresses {
			if address, err := netip.ParseAddr(text); err == nil && !onNodes[text] {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// checkDaemonSets looks for the agents that a node needs before its gate opens.
func (c *checker) checkDaemonSets(ctx context.Context) providers.Finding {
	var neededByProbe, late []string
	err := kube.EachItem(ctx, c.kube.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(set *appsv1.DaemonSet) {
		switch pod := set.Spec.Template.Spec; {
		case len(missingGateTolerations(pod, discovery.DaemonSet, c.Policy.TaintKey)) == 0:
		case installsPlugin(pod) && c.Policy.AwaitProbe:
			neededByProbe = append(neededByProbe, set.Namespace+"/"+set.Name)
		case installsPlugin(pod) || pod.HostNetwork && strings.Contains(set.Name, "kube-proxy"):
			late = append(late, set.Namespace+"/"+set.Name)
		}
	})
	if err == nil && c.Policy.AwaitProbe {
		// In a new cluster every node is gated, and these plugins start no pod until their operator has run.
		err = kube.EachItem(ctx, c.kube.AppsV1().Deployments("").List, metav1.ListOptions{}, func(deployment *appsv1.Deployment) {
			isOperator := strings.Contains(deployment.Name, "cilium-operator") || strings.Contains(deployment.Name, "tigera-operator")
			if isOperator && len(missingGateTolerations(deployment.Spec.Template.Spec, discovery.Deployment, c.Policy.TaintKey)) > 0 {
				neededByProbe = append(neededByProbe, deployment.Namespace+"/"+deployment.Name)
			}
		})
	}
	if err != nil && len(neededByProbe)+len(late) == 0 {
		return clusterUnread(err, "list DaemonSets and Deployments")
	}
	remedy := fmt.Sprintf("Give them tolerations, with operator: Exists, for the keys %s and %s.", c.Policy.TaintKey, v1.TaintNodeNetworkUnavailable)
	blocksProbe := warning("a new node waits a minute and then opens untested, because the probe needs these workloads and they do not tolerate the gate", neededByProbe, remedy)
	if c.settings.Probe.Mode == prober.Enforce {
		blocksProbe = failure("new nodes deadlock, because the probe needs these workloads and they do not tolerate the gate", neededByProbe, remedy)
	}
	return judge("every network DaemonSet tolerates the gate", blocksProbe, warning("these DaemonSets do not start on a node until its gate opens", late, remedy))
}

// missingGateTolerations returns the keys of the gate's taints that keep a workload's pod off a gated node.
func missingGateTolerations(pod v1.PodSpec, kind discovery.Kind, taintKey string) []string {
	return slices.DeleteFunc([]string{taintKey, v1.TaintNodeNetworkUnavailable}, func(key string) bool {
		// The DaemonSet controller itself lets a pod on the host's network tolerate the second taint.
		added := kind == discovery.DaemonSet && pod.HostNetwork && key == v1.TaintNodeNetworkUnavailable
		return kind == discovery.StaticPod || added || tolerate(pod.Tolerations, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	})
}

func tolerate(tolerations []v1.Toleration, taint v1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), tolerations, &taint, false)
}

func installsPlugin(pod v1.PodSpec) bool {
	return slices.ContainsFunc(pod.Volumes, func(volume v1.Volume) bool {
		return volume.HostPath != nil && strings.Contains(volume.HostPath.Path, "/cni")
	})
}
