// Package discovery finds the cloud-controller-managers that a cluster runs, and
// reads their settings. The vendors are cloud-provider-aws and cloud-provider-gcp.
//
// The commands use these settings with the operator's own credentials, which
// may be far stronger than those of whoever wrote them. So this package hands
// out only what it lists as harmless, and never a path, an address or a role.
package discovery

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is how a manager is run.
type Kind string

// The kinds.
const (
	Deployment Kind = "Deployment"
	DaemonSet  Kind = "DaemonSet"
	StaticPod  Kind = "static pod"
)

// VendorLease is the name of the vendors' lease, and the default of --leader-elect-resource-name.
const VendorLease = "cloud-controller-manager"

// Manager is a workload that runs a cloud-controller-manager.
type Manager struct {
	metav1.ObjectMeta
	Kind      Kind
	Pod       v1.PodSpec
	Container v1.Container
	// Routegate is false for a vendor's manager.
	Routegate bool
	// Stopped is set for a Deployment that is scaled to zero.
	Stopped bool
	// ManualSelector is set for a DaemonSet whose pods take a change only when they are deleted. It matches those pods.
	ManualSelector string
	// Mirrors names a static pod's copies in the API server, one for each node.
	Mirrors []string

	// flags holds every value of each flag, in order.
	flags map[string][]string
}

// managerName tells a manager from the other programs that take --cloud-provider, such as cluster-autoscaler.
var managerName = regexp.MustCompile(`cloud-controller|cloud-provider-(aws|gcp)|routegate`)

// recognize returns nil if no container of the pod is a manager.
func recognize(kind Kind, meta metav1.ObjectMeta, template v1.PodTemplateSpec) *Manager {
	for _, container := range template.Spec.Containers {
		m := &Manager{ObjectMeta: meta, Kind: kind, Pod: template.Spec, Container: container, flags: parseFlags(container)}
		program := strings.Join(append([]string{container.Name, container.Image}, container.Command...), " ")
		if cloud := m.Flag("cloud-provider"); cloud == "" || cloud == "external" || !managerName.MatchString(program) {
			continue
		}
		// When routegate runs from a vendor's manifest, only the image's name shows that.
		m.Routegate = template.Labels["app.kubernetes.io/name"] == "routegate" || strings.Contains(path.Base(container.Image), "routegate")
		return m
	}
	return nil
}

func (m *Manager) String() string { return string(m.Kind) + " " + m.ID() }

// ID is the manager's NAMESPACE/NAME.
func (m *Manager) ID() string { return m.Namespace + "/" + m.Name }

// Lease names the lease that the manager's replicas compete for.
func (m *Manager) Lease() types.NamespacedName {
	return types.NamespacedName{
		Namespace: cmp.Or(m.Flag("leader-elect-resource-namespace"), metav1.NamespaceSystem),
		Name:      cmp.Or(m.Flag("leader-elect-resource-name"), VendorLease),
	}
}

// ServiceAccount is the NAMESPACE/NAME of the account of the manager's pods.
func (m *Manager) ServiceAccount() string {
	return m.Namespace + "/" + cmp.Or(m.Pod.ServiceAccountName, "default")
}

// Env returns the value that the manager's container gives a variable, or "".
func (m *Manager) Env(name string) (value string) {
	for _, variable := range m.Container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// hosted reports whether the manager serves another cluster than the one that it runs in.
func (m *Manager) hosted() bool {
	file := m.File("kubeconfig")
	return file != nil && file.Secret != ""
}

// Managers are those of one cluster.
type Managers struct {
	// Routegates and Vendors are trusted: they are in kube-system, or may patch Nodes. A static pod must also be on the control plane.
	Routegates, Vendors []*Manager
	// Untrusted are the others. Anyone who has a namespace could have made them.
	Untrusted []*Manager
	// Kubernetes is kube-controller-manager, where it runs as a static pod.
	Kubernetes *Manager
}
