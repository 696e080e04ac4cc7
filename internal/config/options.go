// Package config is the command line that the manager and the operator commands share.
package config

import (
	"fmt"
	"strconv"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	metricsfeatures "k8s.io/component-base/metrics/features"

	"github.com/routegate/routegate/internal/controllers/nodeinit"
	"github.com/routegate/routegate/internal/controllers/nodelifecycle"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/pkg/routes"
)

// --feature-gates takes what the stock manager's does.
func init() {
	utilruntime.Must(metricsfeatures.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
	utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
}

// OwnSection is the section of the help that has routegate's own flags.
const OwnSection = "routegate"

// InCluster is the value of --leader-elect-kubeconfig that means the pod's own cluster.
const InCluster = "in-cluster"

// IdentitySuffix ends the name under which routegate holds a lease. It tells our leader from another manager's.
const IdentitySuffix = "_routegate"

// ShadowSuffix ends the name of a shadow's lease, and follows IdentitySuffix in the name of its holder.
const ShadowSuffix = "-shadow"

// Options are the flags' values.
type Options struct {
	Stock     *options.CloudControllerManagerOptions
	Logs      *logs.Options
	Routes    routes.Options
	Lifecycle nodelifecycle.Options
	Probe     prober.Options

	FailOver              bool
	LabelRulesFile        string
	ControlPlaneAsWorker  bool
	LeaderElectKubeconfig string
	ShutdownTimeout       time.Duration
	Shadow                bool
	ShadowWait            time.Duration

	// A command sets these to the content of files that it has read from the cluster. The files' flags then only name them.
	CloudConfigContent, LabelRulesContent []byte

	// Sections holds every flag.
	Sections cliflag.NamedFlagSets

	allocator allocatorOptions
	// warnings are those that come up while the flags are parsed and the label rules are read.
	warnings []string
}

// New returns the defaults, bound to their flags.
func New() (*Options, error) {
	stock, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("default options: %w", err)
	}
	// A join takes up to four writes, and the API server's own fairness rules protect it.
	stock.Generic.ClientConnection.QPS, stock.Generic.ClientConnection.Burst = 200, 400
	stock.NodeController.ConcurrentNodeSyncs = nodeinit.DefaultWorkers
	// A standby polls every 1 to 2.2 retry periods, and should lead within 3 s of a release.
	stock.Generic.LeaderElection.RetryPeriod.Duration = time.Second
	// As in kube-scheduler. Otherwise a manager that starts while its API server is down exits.
	stock.Authentication.TolerateInClusterLookupFailure = true

	o := &Options{
		Stock: stock, Logs: logs.NewOptions(), Routes: routes.DefaultOptions(), Lifecycle: nodelifecycle.DefaultOptions(),
		Probe: prober.DefaultOptions(), ShutdownTimeout: 10 * time.Second,
	}
	o.Sections = stock.Flags(controllerNames(), unsupportedControllers(), controllerAliases(), nil, nil)
	o.addOwnFlags()
	logsapi.AddFlags(o.Logs, o.Sections.FlagSet("logs"))
	o.allocator.addFlags(o.Sections.FlagSet(allocatorSection))
	addVendorFlags(o.Sections.FlagSet(vendorSection))
	generic := o.Sections.FlagSet("generic")
	gates := generic.Lookup("feature-gates")
	gates.Value = knownGates{gates.Value, &o.warnings}
	generic.Lookup("cluster-cidr").Usage = "The CIDRs that hold every pod CIDR, with commas between them. No route outside them is written."
	generic.Lookup("configure-cloud-routes").Usage = "Give each pod CIDR a route, and gate its node until the cloud confirms it."
	generic.Lookup("allocate-node-cidrs").Usage = "Set the pod CIDRs of each Node that has none, as --cidr-allocator-type says."
	generic.Lookup("cidr-allocator-type").Usage = RoutegateAllocator + " takes pod CIDRs from --cluster-cidr, " + CloudAllocator +
		" copies the VM's own ranges, and any other value leaves them to another allocator."
	return o, nil
}

func (o *Options) addOwnFlags() {
	fs := o.Sections.FlagSet(OwnSection)
	// Ours come first in the help.
	o.Sections.Order = append([]string{OwnSection}, o.Sections.Order[:len(o.Sections.Order)-1]...)
	o.Routes.AddFlags(fs)
	o.Probe.AddFlags(fs)
	fs.DurationVar(&o.Lifecycle.NotFoundWait, "vm-not-found-wait", o.Lifecycle.NotFoundWait,
		"How long a VM must be missing before routegate deletes its unready Node. While the brake is on, routegate waits five times as long.")
	fs.DurationVar(&o.Lifecycle.NewNotFoundWait, "new-vm-not-found-wait", o.Lifecycle.NewNotFoundWait,
		"How long a VM must be missing before routegate deletes a Node that was never initialised. It also sets a safeguard for VMs in other accounts, which docs/architecture.md describes.")
	fs.BoolVar(&o.FailOver, "fail-over-stopped-nodes", false,
		"Set the out-of-service taint on a Node whose VM is powered off, so that its pods and volumes move. The kubelet must have stopped reporting, and the VM must have been off for --stale-read-window.")
	fs.BoolVar(&o.Shadow, "shadow", false,
		"Run beside another manager, write nothing to the cloud or to any Node, and report what would have been written. "+
			"A shadow uses the lease "+shadow.Lease+", unless you name a lease that ends in "+ShadowSuffix+". Its port defaults to "+strconv.Itoa(shadowPort)+".")
	fs.DurationVar(&o.ShadowWait, "shadow-wait", time.Minute, "With --shadow, how long to wait for the other manager to make the same write. If it does not, that counts as a disagreement.")
	fs.StringVar(&o.LabelRulesFile, "label-rules-file", "", "YAML file of label rules, read at start.")
	fs.BoolVar(&o.ControlPlaneAsWorker, "label-control-plane-as-worker", false,
		"Give the worker role to control-plane nodes that accept ordinary pods. Take care: add-ons that reconfigure or reboot every worker will then include these nodes.")
	fs.StringVar(&o.LeaderElectKubeconfig, "leader-elect-kubeconfig", "",
		"Kubeconfig of the cluster that holds the lease. The value "+InCluster+" means the cluster that the pod runs in. By default, the lease is in the cluster that routegate manages.")
	fs.DurationVar(&o.ShutdownTimeout, "shutdown-timeout", o.ShutdownTimeout,
		"How long a stopping leader waits for its writes. If they outlast this, it leaves the lease to expire.")
}
