// Package dropin puts routegate's route controller into another cloud's
// controller manager, over that cloud's existing cloudprovider.Routes.
//
// It imports no cloud SDK.
package dropin

import (
	"context"
	"sync"

	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	managerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/pkg/routes"
)

// clientName is the node controller's, because its built-in role may change taints.
// The role of the stock route controller may not.
const clientName = "node-controller"

// Install replaces the route controller among the constructors, and makes the
// cloud-node controller gate each Node as it initialises it.
//
// The options are read when the manager starts, so flags may be bound to them;
// nil means the defaults. The manager's own --cluster-cidr and
// --route-reconciliation-period supply ClusterRanges and Period.
func Install(constructors map[string]app.ControllerInitFuncConstructor, options *routes.Options) {
	if options == nil {
		options = new(routes.DefaultOptions())
	}
	i := &installation{options: options}
	constructors[names.NodeRouteController] = app.ControllerInitFuncConstructor{
		InitContext: app.ControllerInitContext{ClientName: clientName},
		Constructor: i.routeController,
	}
	if cloudNode, ok := constructors[names.CloudNodeController]; ok {
		cloudNode.Constructor = i.gated(cloudNode.Constructor)
		constructors[names.CloudNodeController] = cloudNode
	}
}

// installation builds the controller once, for whichever of the two starts first.
type installation struct {
	options *routes.Options

	once       sync.Once
	controller *routes.Controller
	err        error
}

// get returns nil when this manager runs no routes.
func (i *installation) get(cfg *config.CompletedConfig, cloud cloudprovider.Interface) (*routes.Controller, error) {
	i.once.Do(func() {
		shared := cfg.ComponentConfig.KubeCloudShared
		enabled := managerapp.IsControllerEnabled(names.NodeRouteController, app.ControllersDisabledByDefault, cfg.ComponentConfig.Generic.Controllers)
		nodes := cfg.SharedInformers.Core().V1().Nodes()
		backend, hasRoutes := newBackend(cloud, shared.ClusterName, nodes.Lister())
		if !enabled || !shared.ConfigureCloudRoutes || !hasRoutes {
			return
		}
		options := *i.options
		options.Period = shared.RouteReconciliationPeriod.Duration
		if options.ClusterRanges, i.err = routes.ParseClusterRanges(shared.ClusterCIDR); i.err == nil {
			i.controller, i.err = routes.New(cfg.ClientBuilder.ClientOrDie(clientName), nodes, backend, options)
		}
	})
	return i.controller, i.err
}

func (i *installation) routeController(_ app.ControllerInitContext, cfg *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, _ managerapp.ControllerContext) (controller.Interface, bool, error) {
		routeController, err := i.get(cfg, cloud)
		if err != nil {
			return nil, false, err
		}
		run := routeController.Run
		if routeController == nil {
			nodes := cfg.SharedInformers.Core().V1().Nodes()
			releaser := gate.Gate{Nodes: cfg.ClientBuilder.ClientOrDie(clientName).CoreV1().Nodes(), TaintKey: i.options.TaintKey, Observe: i.options.Observe}
			run = func(ctx context.Context) error { return releaser.ReleaseAll(ctx, nodes) }
		}
		go func() {
			if err := run(ctx); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "The route controller has stopped")
			}
		}()
		return nil, true, nil
	}
}

func (i *installation) gated(construct app.InitFuncConstructor) app.InitFuncConstructor {
	return func(initContext app.ControllerInitContext, cfg *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
		return func(ctx context.Context, managerContext managerapp.ControllerContext) (controller.Interface, bool, error) {
			routeController, err := i.get(cfg, cloud)
			if err != nil {
				return nil, false, err
			}
			gatedConfig := *cfg.Config
			if routeController != nil {
				gatedConfig.ClientBuilder = gatedBuilder{cfg.ClientBuilder, routeController}
			}
			return construct(initContext, gatedConfig.Complete(), cloud)(ctx, managerContext)
		}
	}
}

type gatedBuilder struct {
	cloudprovider.ControllerClientBuilder
	controller *routes.Controller
}

func (b gatedBuilder) Client(name string) (kubernetes.Interface, error) {
	client, err := b.ControllerClientBuilder.Client(name)
	if err != nil {
		return nil, err
	}
	return b.controller.GateInitialization(client), nil
}

func (b gatedBuilder) ClientOrDie(name string) kubernetes.Interface {
	return b.controller.GateInitialization(b.ControllerClientBuilder.ClientOrDie(name))
}
