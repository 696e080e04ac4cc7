package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/controllers/labelrules"
	"github.com/routegate/routegate/internal/controllers/nodeinit"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/routes"
)

// Settings are the options, checked and put together.
type Settings struct {
	Factory providers.Factory
	Cloud   providers.Config
	// Shadow is set when nothing may be written.
	Shadow bool
	wiring.Controllers
}

// Settings checks the options, and reads the label rules. It makes no call.
func (o *Options) Settings() (*Settings, error) {
	shared := o.Stock.KubeCloudShared
	factory, err := providers.Lookup(shared.CloudProvider.Name)
	if err != nil {
		return nil, err
	}
	if err := o.Stock.Validate(controllerNames(), unsupportedControllers(), controllerAliases(), nil, nil); err != nil {
		return nil, fmt.Errorf("%w: see --help for the values that each flag takes", err)
	}
	s := &Settings{Factory: factory, Controllers: wiring.Controllers{
		Routes: o.Routes, Lifecycle: o.Lifecycle, Probe: o.Probe,
		RunsCloudNode: o.enabled(names.CloudNodeController),
		RunsRoutes:    o.enabled(names.NodeRouteController) && shared.ConfigureCloudRoutes,
		RunsLifecycle: o.enabled(names.CloudNodeLifecycleController),
		CloudPodCIDRs: o.allocates(CloudAllocator),
		FailOver:      o.FailOver,
		Init: nodeinit.Options{
			Workers:        int(o.Stock.NodeController.ConcurrentNodeSyncs),
			RefreshWorkers: int(cmp.Or(o.Stock.NodeController.ConcurrentNodeStatusUpdates, o.Stock.NodeController.ConcurrentNodeSyncs)),
			RefreshPeriod:  o.Stock.NodeStatusUpdateFrequency.Duration,
		},
	}}
	if min(s.Init.Workers, s.Init.RefreshWorkers) <= 0 || s.Init.RefreshPeriod <= 0 {
		return nil, errors.New("--concurrent-node-syncs, --concurrent-node-status-updates and --node-status-update-frequency " +
			"must be above zero: leave them out for the defaults")
	}
	s.Routes.Period = shared.RouteReconciliationPeriod.Duration
	s.Lifecycle.MonitorPeriod = o.Stock.NodeLifecycleController.NodeMonitorPeriod.Duration
	if s.RunsRoutes || s.CloudPodCIDRs && shared.ClusterCIDR != "" {
		if s.Routes.ClusterRanges, err = routes.ParseClusterRanges(shared.ClusterCIDR); err != nil {
			return nil, err
		}
	}
	if o.allocates(RoutegateAllocator) {
		if s.Pools, err = o.allocator.pools(shared.ClusterCIDR); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(s.Routes.Validate(), s.Probe.Validate()); err != nil {
		return nil, err
	}
	if min(s.Lifecycle.MonitorPeriod, s.Lifecycle.NotFoundWait, s.Lifecycle.NewNotFoundWait) <= 0 {
		return nil, errors.New("--node-monitor-period, --vm-not-found-wait and --new-vm-not-found-wait must be above zero: use a duration like 30s")
	}
	s.Cloud = providers.Config{
		File: shared.CloudProvider.CloudConfigFile, Content: o.CloudConfigContent, ClusterName: shared.ClusterName, AllowUntagged: shared.AllowUntaggedCloud,
	}
	if s.RunsRoutes {
		s.Cloud.ClusterRanges = s.Routes.ClusterRanges
	}
	if s.CloudPodCIDRs {
		s.Cloud.AllocatorRanges = s.Routes.ClusterRanges
	}
	if s.Labels, err = o.labelRules(); err == nil && o.Shadow {
		err = o.makeShadow(s)
	}
	return s, err
}

// shadowPort is free beside the vendor's 10258, and beside the chart's 10268.
const shadowPort = 10278

// makeShadow keeps a shadow out of the other manager's way, even if it is given that manager's own flags.
// A shadow that took the other's lease would leave the cluster with nobody to write.
func (o *Options) makeShadow(s *Settings) error {
	if !s.RunsRoutes || o.ShadowWait <= 0 {
		return errors.New("--shadow needs the route controller, and a --shadow-wait above zero: leave out --configure-cloud-routes=false, and name route in --controllers")
	}
	// The probe cannot work without writing to its pods.
	s.Shadow, s.Probe.Mode = true, prober.Off
	// Two allocators choose different CIDRs, so a shadow follows those of the allocator that runs.
	s.Pools = nil
	if lease := &o.Stock.Generic.LeaderElection.ResourceName; !strings.HasSuffix(*lease, ShadowSuffix) {
		*lease = shadow.Lease
	}
	if port := &o.Stock.SecureServing.BindPort; *port == cloudprovider.CloudControllerManagerPort {
		*port = shadowPort
	}
	return nil
}

func (o *Options) labelRules() (*labelrules.Set, error) {
	var rules []labelrules.Rule
	if o.ControlPlaneAsWorker {
		rules = append(rules, labelrules.WorkerRule())
	}
	if o.LabelRulesFile != "" {
		fromFile, err := labelrules.Load(o.LabelRulesFile, o.LabelRulesContent)
		if errors.Is(err, labelrules.ErrEmpty) {
			o.warnings = append(o.warnings, "--label-rules-file: "+labelrules.ErrEmpty.Error())
			return nil, nil // Even the worker rule alone would remove the labels of the file's rules.
		}
		if err != nil {
			return nil, fmt.Errorf("--label-rules-file: %w", err)
		}
		rules = append(rules, fromFile...)
	} else if len(rules) == 0 {
		return nil, nil // No rules is a setting, and differs from "rules: []".
	}
	for _, rule := range rules {
		// Setting the label would change whether the Node is gated, and the gate's taint would then take the label away.
		if slices.Contains(labelrules.Reads(o.Routes.NodeSelector), rule.Key) {
			return nil, rule.Errorf("label: --node-selector depends on %s, which could make it flap; select on other labels", rule.Key)
		}
	}
	set, err := labelrules.NewSet(rules)
	if err != nil {
		return nil, fmt.Errorf("--label-rules-file: %s: %w", o.LabelRulesFile, err)
	}
	return &set, nil
}

// Manager builds the stock manager's clients and opens its port.
func (o *Options) Manager() (*config.CompletedConfig, error) {
	// There are no webhooks, so their port stays free for the vendor's manager.
	o.Stock.Webhook, o.Stock.WebhookServing = nil, nil
	cfg, err := o.Stock.Config(controllerNames(), unsupportedControllers(), controllerAliases(), nil, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: check --kubeconfig and --secure-port", err)
	}
	return cfg.Complete(), nil
}

func (o *Options) enabled(controller string) bool {
	return ControllerEnabled(controller, o.Stock.Generic.Controllers)
}
