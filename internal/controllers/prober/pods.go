package prober

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

// pod is the little that is kept of a Pod.
type pod struct {
	metav1.ObjectMeta
	// nodeName is empty unless the probe's DaemonSet owns the pod, and it is not being deleted.
	nodeName string
	ips      []netip.Addr
	// whyNotRunning is empty while the probe runs.
	whyNotRunning string
	ready         bool
	challenge     probe.Challenge
	// answersOnce is set for the probe of an earlier release, which has no readiness check and stops calling after a
	// pass. A hosted manager finds such pods after an upgrade, until it is given the right to update their DaemonSet.
	answersOnce bool
}

func summarize(object *v1.Pod) *pod {
	p := &pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion, CreationTimestamp: object.CreationTimestamp,
	}}
	owner := metav1.GetControllerOfNoCopy(object)
	if object.DeletionTimestamp != nil || owner == nil || owner.APIVersion != "apps/v1" || owner.Kind != "DaemonSet" || owner.Name != probe.DaemonSetName {
		return p
	}
	p.nodeName, p.whyNotRunning = object.Spec.NodeName, whyNotRunning(object)
	p.ready = slices.ContainsFunc(object.Status.ContainerStatuses, func(s v1.ContainerStatus) bool { return s.Name == probe.Container && s.Ready })
	p.answersOnce = slices.ContainsFunc(object.Spec.Containers, func(c v1.Container) bool { return c.Name == probe.Container && c.ReadinessProbe == nil })
	// An annotation that makes no sense counts as one without calls, and so is replaced.
	p.challenge, _ = probe.ParseChallenge([]byte(object.Annotations[probe.Annotation]))
	for _, podIP := range object.Status.PodIPs {
		if addr, err := netip.ParseAddr(podIP.IP); err == nil {
			p.ips = append(p.ips, addr)
		}
	}
	return p
}

func whyNotRunning(object *v1.Pod) string {
	reason, message := object.Status.Reason, object.Status.Message
	for _, status := range object.Status.ContainerStatuses {
		switch state := status.State; {
		case status.Name != probe.Container:
		case state.Running != nil && object.Status.Phase == v1.PodRunning:
			return ""
		case state.Waiting != nil:
			reason, message = state.Waiting.Reason, state.Waiting.Message
		case state.Terminated != nil:
			reason, message = state.Terminated.Reason, state.Terminated.Message
		}
	}
	if reason == "" {
		return "the kubelet has not started it"
	}
	return strings.TrimRight(reason+": "+message, ":. \n")
}

// podsByNode has the newest probe pod of each node.
type podsByNode map[string]*pod

func (pods podsByNode) add(p *pod) {
	if other := pods[p.nodeName]; other == nil || other.CreationTimestamp.Before(&p.CreationTimestamp) {
		pods[p.nodeName] = p
	}
}

// podCache has the pods of the probe's namespace.
type podCache struct {
	informer cache.SharedIndexInformer
	listErr  atomic.Pointer[error]
}

// watchPods does not wait for the first list. If RBAC denies it, the waiting nodes should say so.
func watchPods(ctx context.Context, client kubernetes.Interface, namespace string, changed func()) (*podCache, error) {
	informer := coreinformers.NewPodInformer(client, namespace, 0, nil)
	pods := &podCache{informer: informer}
	transformErr := informer.SetTransform(func(obj any) (any, error) {
		if object, ok := obj.(*v1.Pod); ok {
			return summarize(object), nil
		}
		return obj, nil
	})
	watchErr := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		pods.listErr.Store(&err)
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	})
	_, handlerErr := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	go informer.RunWithContext(ctx)
	return pods, errors.Join(transformErr, watchErr, handlerErr)
}

// byNode returns an error if the pods have never been listed.
func (c *podCache) byNode() (podsByNode, error) {
	if err := c.listErr.Load(); err != nil && !c.informer.HasSynced() {
		return nil, *err
	}
	pods := podsByNode{}
	for _, obj := range c.informer.GetStore().List() {
		pods.add(obj.(*pod))
	}
	return pods, nil
}

// nodeProbe is a node's probe pod, if it has one.
type nodeProbe struct {
	pod
	// addrs has the probe's address in each of the Node's pod CIDRs, unless obstacle says why not.
	addrs    []netip.Addr
	obstacle plan.Problem
}

func (p *nodeProbe) usable() bool { return len(p.addrs) > 0 }

func (p *nodeProbe) outsideCIDR() bool { return p.obstacle.Cause == plan.CauseProbeAddress }

func probeOn(node *v1.Node, p *pod, namespace, gateTaint string, listErr error) nodeProbe {
	var found nodeProbe
	unusable := func(cause plan.Cause, format string, args ...any) nodeProbe {
		return nodeProbe{pod: found.pod, obstacle: plan.Problem{Cause: cause, Message: fmt.Sprintf(format, args...)}}
	}
	if listErr != nil {
		return unusable(plan.CauseProbeNoResult, "Could not list the pods in namespace %s: %v", namespace, listErr)
	}
	if p == nil {
		return unusable(plan.CauseProbeNotRunning, "The DaemonSet %s/%s has no pod on this node.", namespace, probe.DaemonSetName)
	}
	found.pod = *p
	if p.whyNotRunning != "" {
		return unusable(plan.CauseProbeNotRunning, "The probe pod %s/%s is not running: %s.%s", namespace, p.Name, p.whyNotRunning, networkPluginHint(p, node, gateTaint))
	}
	for _, cidr := range plan.PodCIDRs(node) {
		i := slices.IndexFunc(p.ips, cidr.Contains)
		if i < 0 {
			return unusable(plan.CauseProbeAddress, "The probe pod %s/%s has no address in the Node's pod CIDR %s; it has %v. Look at the network plugin's config.",
				namespace, p.Name, cidr, p.ips)
		}
		found.addrs = append(found.addrs, p.ips[i])
	}
	return found
}

// networkPluginHint is for a pod without an address. If the network plugin
// waits behind the gate, the pod itself only says ContainerCreating.
func networkPluginHint(p *pod, node *v1.Node, gateTaint string) string {
	if len(p.ips) > 0 {
		return ""
	}
	hint := fmt.Sprintf(" It needs the network plugin, which must tolerate the taints %s and %s.", gateTaint, v1.TaintNodeNetworkUnavailable)
	if ready := plan.NodeCondition(node, v1.NodeReady); ready.Status != "" && ready.Status != v1.ConditionTrue {
		hint += " The node is not Ready: " + ready.Message
	}
	return hint
}
