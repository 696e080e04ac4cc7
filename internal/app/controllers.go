package app

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/metrics"
)

// clientName is the service account that the controllers use under --use-service-account-credentials.
// Its built-in role may change taints, which the role of route-controller may not.
const clientName = "node-controller"

// lead runs the controllers until ctx is done or one fails.
func (m *manager) lead(ctx context.Context, checkLease func() error) error {
	klog.FromContext(ctx).Info("Leading", "cloudNode", m.settings.RunsCloudNode, "routes", m.settings.RunsRoutes,
		"lifecycle", m.settings.RunsLifecycle, "gate", m.settings.Gates(), "cloudPodCIDRs", m.settings.CloudPodCIDRs, "allocator", len(m.settings.Pools) > 0)
	metrics.StartLeading(m.settings.RunsRoutes)
	modes := m.describe("")
	metrics.Mode.WithLabelValues(modes.Gate, modes.Probe).Set(1)
	client, err := m.client(ctx)
	if err != nil {
		return err
	}
	process := wiring.Process{
		Client: client, WatchClient: m.stock.VersionedClient, Nodes: m.nodes, OpenCloud: m.connect, CheckLease: checkLease, Warn: m.warn,
	}
	if election := m.options.Stock.Generic.LeaderElection; election.LeaderElect {
		process.OnlyLeaderFrom = m.began.Add(election.LeaseDuration.Duration)
	}
	if m.shadow != nil {
		klog.FromContext(ctx).Info("Shadow: nothing is written to the cloud or to any Node")
		ctx, process.Watch = klog.NewContext(ctx, klog.FromContext(ctx).V(shadowLogLevel).WithName("simulated")), m.shadow.Run
	}
	return wiring.Run(ctx, m.settings.Controllers, process)
}

// client returns the controllers' client. Under --use-service-account-credentials its
// token comes from the API server, so this waits until the API server answers.
func (m *manager) client(ctx context.Context) (client kubernetes.Interface, err error) {
	err = wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(context.Context) (bool, error) {
		if client, err = m.stock.ClientBuilder.Client(clientName); err != nil {
			klog.FromContext(ctx).Error(err, "Waiting for the credentials of service account kube-system/"+clientName)
		}
		return err == nil, nil
	})
	return client, err
}
