package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/routegate/routegate/internal/kube"
)

// ControlPlaneLabel marks the control plane's Nodes.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// ErrNone means that the cluster shows no manager to choose.
var ErrNone = errors.New("found no manager to take the settings from")

// Find returns the managers that serve this cluster.
func Find(ctx context.Context, client kubernetes.Interface) (Managers, error) {
	var all []*Manager
	err := kube.EachItem(ctx, client.AppsV1().Deployments("").List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
		if m := recognize(Deployment, d.ObjectMeta, d.Spec.Template); m != nil {
			m.Stopped = d.Spec.Replicas != nil && *d.Spec.Replicas == 0
			all = append(all, m)
		}
	})
	if err != nil {
		return Managers{}, fmt.Errorf("list the Deployments: %w", err)
	}
	err = kube.EachItem(ctx, client.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(d *appsv1.DaemonSet) {
		if m := recognize(DaemonSet, d.ObjectMeta, d.Spec.Template); m != nil {
			if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
				m.ManualSelector = metav1.FormatLabelSelector(d.Spec.Selector)
			}
			all = append(all, m)
		}
	})
	if err != nil {
		return Managers{}, fmt.Errorf("list the DaemonSets: %w", err)
	}
	static, builtIn, err := findStaticPods(ctx, client)
	if err != nil {
		return Managers{}, fmt.Errorf("list the static pods: %w", err)
	}

	found := Managers{Kubernetes: builtIn}
	// A shadow writes nothing, so it competes with no manager and takes over from none.
	for _, m := range slices.DeleteFunc(append(all, static...), func(m *Manager) bool { return m.hosted() || m.Switch("shadow", false) }) {
		switch {
		case !trusted(ctx, client, m):
			found.Untrusted = append(found.Untrusted, m)
		case m.Routegate:
			found.Routegates = append(found.Routegates, m)
		default:
			found.Vendors = append(found.Vendors, m)
		}
	}
	return found, nil
}

// findStaticPods counts the copies on several nodes as one manager, as long as their
// flags agree. It also returns kube-controller-manager.
func findStaticPods(ctx context.Context, client kubernetes.Interface) (found []*Manager, builtIn *Manager, err error) {
	// A static pod has no service account, which spares us a list of every DaemonSet's pods.
	options := metav1.ListOptions{FieldSelector: "spec.serviceAccountName="}
	err = kube.EachItem(ctx, client.CoreV1().Pods(metav1.NamespaceSystem).List, options, func(pod *v1.Pod) {
		if pod.Annotations[v1.MirrorPodAnnotationKey] == "" {
			return
		}
		if strings.HasPrefix(pod.Name, "kube-controller-manager") {
			builtIn = &Manager{ObjectMeta: pod.ObjectMeta, Kind: StaticPod, flags: parseFlags(pod.Spec.Containers[0])}
			return
		}
		m := recognize(StaticPod, pod.ObjectMeta, v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
		if m == nil {
			return
		}
		at := slices.IndexFunc(found, func(other *Manager) bool {
			return other.Routegate == m.Routegate && maps.Equal(other.values(routegateFlags), m.values(routegateFlags))
		})
		if at < 0 {
			at, found = len(found), append(found, m)
		}
		found[at].Mirrors = append(found[at].Mirrors, pod.Name)
	})
	return found, builtIn, err
}

// trusted keeps a tenant's look-alike Deployment from pointing `cleanup --yes` at another cluster's routes.
func trusted(ctx context.Context, client kubernetes.Interface, m *Manager) bool {
	if m.Kind == StaticPod {
		// Any kubelet may mirror a pod into kube-system, but none may give its Node a role.
		node, err := client.CoreV1().Nodes().Get(ctx, m.Pod.NodeName, metav1.GetOptions{})
		return err == nil && metav1.HasLabel(node.ObjectMeta, ControlPlaneLabel)
	}
	if m.Namespace == metav1.NamespaceSystem {
		return true
	}
	allowed, err := May(ctx, client, m.ServiceAccount(), authv1.ResourceAttributes{Verb: "patch", Resource: "nodes"})
	return err == nil && allowed
}

// May asks the API server whether a service account, given as NAMESPACE/NAME, may do something.
// An empty account means the client's own identity. Nothing is stored for the question.
func May(ctx context.Context, client kubernetes.Interface, account string, what authv1.ResourceAttributes) (bool, error) {
	if account == "" {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	namespace, name, _ := strings.Cut(account, "/")
	review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
		ResourceAttributes: &what,
		User:               serviceaccount.MakeUsername(namespace, name),
		Groups:             append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
	}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Choose returns the manager with this NAMESPACE/NAME, trusted or not. Without an
// ID it returns the only member of the first group that has any.
func (ms Managers) Choose(id string, groups ...[]*Manager) (*Manager, error) {
	if id != "" {
		all := slices.Concat(ms.Routegates, ms.Vendors, ms.Untrusted)
		named := slices.DeleteFunc(slices.Clone(all), func(m *Manager) bool { return m.ID() != id })
		if len(named) == 0 {
			return nil, fmt.Errorf("--manager: %s is not among the cluster's managers, %q: name one as NAMESPACE/NAME", id, all)
		}
		groups = [][]*Manager{named}
	}
	for _, group := range groups {
		if len(group) == 1 {
			return group[0], nil
		}
		if len(group) > 1 {
			return nil, fmt.Errorf("found several managers, %q: choose one with --manager NAMESPACE/NAME", group)
		}
	}
	if len(ms.Untrusted) > 0 {
		return nil, fmt.Errorf("%w: %q is not trusted, because a tenant or a worker's kubelet could have made it: "+
			"if it is yours, name it with --manager NAMESPACE/NAME", ErrNone, ms.Untrusted)
	}
	return nil, ErrNone
}
