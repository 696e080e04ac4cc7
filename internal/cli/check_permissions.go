package cli

import (
	"context"
	"fmt"
	"path"
	"strings"

	authv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/pkg/providers"
)

// permissions lists what the manager's own identity needs under these flags.
func permissions(settings *config.Settings, options *config.Options, leaseName types.NamespacedName) []authv1.ResourceAttributes {
	var list []authv1.ResourceAttributes
	need := func(needed bool, what authv1.ResourceAttributes, verbs ...string) {
		for _, what.Verb = range verbs {
			if needed {
				list = append(list, what)
			}
		}
	}
	// With --use-service-account-credentials it writes as node-controller, whose role is built in.
	direct := !options.Stock.KubeCloudShared.UseServiceAccountCredentials || settings.Shadow
	writes := direct && !settings.Shadow
	nodes, system := authv1.ResourceAttributes{Resource: "nodes"}, metav1.NamespaceSystem
	need(true, nodes, "list", "watch")
	need(direct, nodes, "get")
	need(writes, nodes, "patch")
	need(writes && settings.RunsLifecycle, nodes, "delete")
	need(writes, authv1.ResourceAttributes{Resource: "nodes", Subresource: "status"}, "patch")
	need(writes, authv1.ResourceAttributes{Resource: "events", Namespace: metav1.NamespaceDefault}, "create", "patch")
	need(!direct, authv1.ResourceAttributes{Resource: "serviceaccounts", Namespace: system}, "get", "create")
	need(!direct, authv1.ResourceAttributes{Resource: "serviceaccounts", Subresource: "token", Namespace: system, Name: "node-controller"}, "create")

	probes, pods := settings.RunsRoutes && settings.Probe.On(), authv1.ResourceAttributes{Resource: "pods", Namespace: settings.Probe.Namespace}
	need(probes, pods, "list", "watch", "patch")
	pods.Subresource = "log"
	need(probes, pods, "get")
	keepsDaemonSet := probes && settings.Probe.DaemonSetFile != ""
	need(keepsDaemonSet, authv1.ResourceAttributes{Group: "apps", Resource: "daemonsets", Namespace: pods.Namespace}, "create")
	need(keepsDaemonSet, authv1.ResourceAttributes{Group: "apps", Resource: "daemonsets", Namespace: pods.Namespace, Name: probe.DaemonSetName}, "list", "watch", "update")
	need(keepsDaemonSet, authv1.ResourceAttributes{Resource: "serviceaccounts", Namespace: pods.Namespace, Name: probe.DaemonSetName}, "get")

	elects := options.Stock.Generic.LeaderElection.LeaderElect && options.LeaderElectKubeconfig == ""
	lease := authv1.ResourceAttributes{Group: "coordination.k8s.io", Resource: "leases", Namespace: leaseName.Namespace}
	need(elects, lease, "create")
	lease.Name = leaseName.Name
	need(elects, lease, "get", "update")
	return list
}

// checkPermissions judges a service account, given as NAMESPACE/NAME. Without one it judges the
// account of the manager that supplied the settings, or else the kubeconfig's own identity.
func (c *checker) checkPermissions(ctx context.Context, account string) providers.Finding {
	if account == "" && c.source != nil {
		if !c.source.Routegate || c.source.Kind == discovery.StaticPod {
			return found(providers.StatusUnchecked, "routegate has no service account in this cluster to check; the chart installs one, with its roles", "")
		}
		account = c.source.ServiceAccount()
	}
	needed, subject := permissions(c.settings, c.options, c.lease()), "service account "+account
	if account == "" {
		subject = "the identity that runs this check"
	}
	var missing []string
	for _, what := range needed {
		allowed, err := discovery.May(ctx, c.kube, account, what)
		if err != nil {
			return clusterUnread(err, "create access reviews")
		}
		if !allowed {
			missing = append(missing, what.Verb+" "+path.Join(what.Resource, what.Subresource))
		}
	}
	if len(missing) > 0 {
		return found(providers.StatusFailed, subject+" may not "+strings.Join(missing, ", "), "Install the chart's RBAC, or grant these to the manager's identity.")
	}
	return found(providers.StatusOK, fmt.Sprintf("%s has all %d permissions", subject, len(needed)), "")
}
