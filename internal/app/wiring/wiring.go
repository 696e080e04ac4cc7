// Package wiring starts the controllers and connects them to each other. The
// binary and the simulator both call [Run], so tests run what users run.
package wiring

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/controllers/failover"
	"github.com/routegate/routegate/internal/controllers/labelrules"
	"github.com/routegate/routegate/internal/controllers/nodeinit"
	"github.com/routegate/routegate/internal/controllers/nodeipam"
	"github.com/routegate/routegate/internal/controllers/nodelifecycle"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/controllers/route"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/routes"
)

// Controllers say which controllers run, and how.
type Controllers struct {
	RunsCloudNode, RunsRoutes, RunsLifecycle bool
	// CloudPodCIDRs is set when Nodes take their pod CIDRs from their VMs.
	CloudPodCIDRs bool
	// Pools are set when routegate allocates the pod CIDRs.
	Pools []plan.Pool
	// FailOver is set when the Nodes of powered-off VMs get the out-of-service taint.
	FailOver bool

	Init      nodeinit.Options
	Routes    routes.Options
	Lifecycle nodelifecycle.Options
	Probe     prober.Options
	// Labels is nil when no rules are configured.
	Labels *labelrules.Set
}

// Policy returns the settings as the plan takes them.
func (s Controllers) Policy() plan.Policy {
	return plan.Policy{
		Options: plan.Options(s.Routes), CloudPodCIDRs: s.CloudPodCIDRs, Pools: s.Pools, UpdatesNodes: s.RunsCloudNode,
		AwaitProbe: s.Gates() && s.Probe.Acts(),
	}
}

// SetsPodCIDRs reports whether the manager gives Nodes their pod CIDRs, in either way.
func (s Controllers) SetsPodCIDRs() bool { return s.CloudPodCIDRs || len(s.Pools) > 0 }

// Gates reports whether the manager gates nodes. If not, it releases those that are gated.
func (s Controllers) Gates() bool { return s.RunsRoutes && !s.Routes.Observe }

// Process is what the controllers need from the process that runs them.
type Process struct {
	// Client makes the controllers' requests. The probe uses WatchClient, so that its
	// requests never queue ahead of a write to a Node.
	Client, WatchClient kubernetes.Interface
	Nodes               *kube.NodeCache
	// OpenCloud returns the cloud. It may wait until ctx is done.
	OpenCloud func(ctx context.Context) (providers.Cloud, error)
	// CheckLease fails once the process may have lost its lease. It makes no call.
	CheckLease func() error
	// OnlyLeaderFrom is one lease duration after the process began. An upgrade that renames the lease takes away the
	// right to renew the old one, and then starts this process, which leads at once. The old leader can write until then.
	OnlyLeaderFrom time.Time
	// Warn reports a fault of the whole manager, which no one Node would show.
	Warn func(reason, message string)
	// Watch, if set, runs beside the route controller, and can ask it whether a node is confirmed.
	Watch func(ctx context.Context, nodes coreinformers.NodeInformer, confirmation func(nodeName string) (plan.Confirmation, bool)) error
}

// Run runs the controllers until stop is done or one fails, and returns once their writes have ended.
func Run(stop context.Context, settings Controllers, process Process) error {
	process.Client = whileLeading(process.Client, process.CheckLease)
	running, ctx := errgroup.WithContext(stop)

	// These need no cloud, so they do not wait for it.
	nodes, informer := process.Client.CoreV1().Nodes(), process.Nodes
	if !settings.Gates() {
		running.Go(func() error {
			return gate.Gate{Nodes: nodes, TaintKey: settings.Routes.TaintKey, Observe: settings.Routes.Observe}.ReleaseAll(ctx, informer)
		})
	}
	if !settings.Gates() || !settings.Probe.On() {
		running.Go(func() error { return prober.UnmarkAll(ctx, nodes, informer) })
	}
	if settings.RunsRoutes && settings.Probe.On() && settings.Probe.DaemonSetFile != "" {
		running.Go(func() error { return settings.Probe.KeepDaemonSet(ctx, process.WatchClient, process.Warn) })
	}
	if settings.Labels != nil {
		running.Go(func() error { return settings.Labels.Run(ctx, nodes, informer) })
	}
	running.Go(func() error { return startCloudControllers(ctx, running, settings, process) })
	// A controller that is stopped while it starts returns an error, but has not failed.
	if err := running.Wait(); stop.Err() == nil {
		return err
	}
	return nil
}

func startCloudControllers(ctx context.Context, running *errgroup.Group, settings Controllers, process Process) error {
	backend, err := process.OpenCloud(ctx)
	if err != nil {
		return err
	}
	policy := settings.Policy()
	shared := controllers.Shared{Client: process.Client, Nodes: process.Nodes, Cloud: inventory.Start(ctx, backend, policy.StaleReadWindow), Policy: policy}
	start := func(run func(context.Context) error) { running.Go(func() error { return run(ctx) }) }
	initializer := &nodeinit.Controller{Shared: shared, Options: settings.Init}
	if settings.RunsRoutes {
		routeController := route.New(shared, func() bool { return settings.RunsCloudNode && settings.Gates() }, process.CheckLease)
		start(routeController.Run)
		if process.Watch != nil {
			running.Go(func() error { return process.Watch(ctx, process.Nodes, routeController.Confirmation) })
		}
		probe := prober.Config{
			Options: settings.Probe, Client: process.WatchClient, Nodes: process.Nodes, Routes: routeController,
			GateTaint: policy.TaintKey, FirewallRemedy: backend.Traits().FirewallRemedy, Warn: process.Warn,
		}
		if settings.Gates() {
			initializer.Routes, probe.NodeWriter = routeController, process.Client.CoreV1().Nodes()
		} else {
			probe.Mode = prober.Observe
		}
		if settings.Probe.On() {
			start(prober.New(probe).Run)
		}
	}
	if settings.RunsLifecycle {
		start((&nodelifecycle.Controller{Shared: shared, Options: settings.Lifecycle}).Run)
	}
	start((&failover.Controller{Shared: shared, SetsTaint: settings.FailOver, Period: settings.Lifecycle.MonitorPeriod}).Run)
	if len(settings.Pools) > 0 {
		allocator := &nodeipam.Controller{Shared: shared, ReadsRoutes: settings.RunsRoutes, OnlyLeaderFrom: process.OnlyLeaderFrom}
		initializer.Allocator = allocator
		start(allocator.Run)
	}
	return initializer.Run(ctx)
}
