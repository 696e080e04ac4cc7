package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/cloud-provider/names"
	"k8s.io/component-base/featuregate"
	managerapp "k8s.io/controller-manager/app"
)

const vendorSection = "accepted from cloud-provider-aws and cloud-provider-gcp, and ignored"

const (
	loadBalancers = "load balancers are left to the vendor's manager"
	podCIDRs      = "routegate gives a Node one pod CIDR of each IP family"
	tagging       = "tagging is left to the vendor's manager"
	notOurs       = "routegate has no such feature"
)

// unsupported names the vendors' controllers that routegate lacks, and says why.
var unsupported = map[string]string{
	names.ServiceLBController:       loadBalancers,
	"gke-service-lb-controller":     loadBalancers,
	"gke-tenant-controller-manager": notOurs,
	"gkenetworkparamset":            notOurs,
	"dynamicpodip":                  podCIDRs,
	"tagging":                       tagging,
}

func unsupportedControllers() []string { return slices.Sorted(maps.Keys(unsupported)) }

func controllerNames() []string {
	return append([]string{names.CloudNodeController, names.CloudNodeLifecycleController, names.NodeRouteController, nodeIPAMController}, unsupportedControllers()...)
}

func controllerAliases() map[string]string {
	aliases := names.CCMControllerAliases()
	aliases["nodeipam"] = nodeIPAMController
	aliases["gke-service"] = "gke-service-lb-controller"
	aliases["gke-tenant"] = "gke-tenant-controller-manager"
	return aliases
}

// FullNames returns the entries of a --controllers list with their aliases spelled out, so that -route becomes -node-route-controller.
func FullNames(list ...string) (full []string) {
	for _, entry := range list {
		name := strings.TrimPrefix(entry, "-")
		full = append(full, strings.TrimSuffix(entry, name)+cmp.Or(controllerAliases()[name], name))
	}
	return full
}

// ControllerEnabled reports whether a --controllers list turns a controller on, under any of its names.
func ControllerEnabled(controller string, list []string) bool {
	return managerapp.IsControllerEnabled(FullNames(controller)[0], nil, FullNames(list...))
}

// origin says who declares a flag: the stock manager, or a vendor, with a value or as a switch.
type origin int

const (
	stockFlag origin = iota
	vendorValue
	vendorSwitch
)

// ignoredFlags are accepted with a warning, so that a vendor's command line works as it is.
var ignoredFlags = map[string]struct {
	origin origin
	why    string
}{
	"concurrent-service-syncs":        {stockFlag, loadBalancers},
	"concurrent-node-lifecycle-syncs": {stockFlag, "lookups are batched instead"},
	"controller-start-interval":       {stockFlag, "the controllers start together"},
	"min-resync-period":               {stockFlag, "every node is checked again each reconciliation period"},
	"enable-leader-migration":         {stockFlag, notOurs},
	"leader-migration-config":         {stockFlag, notOurs},
	"webhooks":                        {stockFlag, notOurs},

	"tags":                           {vendorValue, tagging},
	"resources":                      {vendorValue, tagging},
	"tagging-controller-rate-limit":  {vendorValue, tagging},
	"tagging-controller-burst-limit": {vendorValue, tagging},
	"tagging-controller-concurrent-node-syncs": {vendorValue, tagging},
	"tagging-controller-enable-batching":       {vendorSwitch, tagging},

	"enable-multi-subnet-cluster":              {vendorSwitch, podCIDRs},
	"enable-multi-networking":                  {vendorSwitch, podCIDRs},
	"enable-node-network-config":               {vendorSwitch, podCIDRs},
	"enable-multi-project":                     {vendorSwitch, "the project in a provider ID is always honoured"},
	"enable-rbs-default-l4-netlb":              {vendorSwitch, loadBalancers},
	"enable-l4-lb-annotations":                 {vendorSwitch, loadBalancers},
	"enable-l4-deny-firewall":                  {vendorSwitch, loadBalancers},
	"enable-l4-deny-firewall-rollback-cleanup": {vendorSwitch, loadBalancers},
	"enable-l4-ilb-fine-grained-lock":          {vendorSwitch, loadBalancers},
	"enable-discrete-port-forwarding":          {vendorSwitch, loadBalancers},
	"override-l4-ilb-health-check-src-cidrs":   {vendorValue, loadBalancers},
	"override-l4-netlb-health-check-src-cidrs": {vendorValue, loadBalancers},
	"enable-dynamic-pod-ip-controller":         {vendorSwitch, podCIDRs},
	"populate-node-network-config":             {vendorSwitch, podCIDRs},
	"dynamic-pod-ip-backend":                   {vendorValue, podCIDRs},
	"multi-secondary-ranges":                   {vendorValue, podCIDRs},
	"enable-external-ipv6-node-address":        {vendorSwitch, "an external IPv6 address is reported as an InternalIP only"},
	"enable-gke-tenant-controller":             {vendorSwitch, notOurs},
}

func addVendorFlags(fs *pflag.FlagSet) {
	for name, flag := range ignoredFlags {
		switch flag.origin {
		case vendorValue:
			fs.StringArray(name, nil, "Ignored: "+flag.why+".")
		case vendorSwitch:
			fs.Bool(name, false, "Ignored: "+flag.why+".")
		case stockFlag:
		}
	}
}

// knownGates is --feature-gates without the gates that Kubernetes does not have.
// Old command lines name removed ones, such as CloudDualStackNodeIPs.
type knownGates struct {
	pflag.Value
	warnings *[]string
}

func (g knownGates) Set(text string) error {
	all := utilfeature.DefaultMutableFeatureGate.GetAll()
	var known []string
	for entry := range strings.SplitSeq(text, ",") {
		name, _, hasValue := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		if _, ok := all[featuregate.Feature(name)]; ok || !hasValue {
			known = append(known, entry)
		} else {
			*g.warnings = append(*g.warnings, "feature gate "+name+" is ignored: this version of Kubernetes has no such gate")
		}
	}
	return g.Value.Set(strings.Join(known, ","))
}

// Warnings lists what the command line asks for that routegate does not do. Call it after Settings.
func (o *Options) Warnings() []string {
	warnings := slices.Clone(o.warnings)
	for _, section := range o.Sections.Order {
		o.Sections.FlagSets[section].VisitAll(func(flag *pflag.Flag) {
			if ignored, ok := ignoredFlags[flag.Name]; ok && flag.Changed {
				warnings = append(warnings, "--"+flag.Name+" is ignored: "+ignored.why)
			}
		})
	}
	named := FullNames(o.Stock.Generic.Controllers...)
	for _, name := range named {
		if why, ok := unsupported[name]; ok {
			warnings = append(warnings, "controller "+name+" does not run: "+why)
		}
	}
	if o.enabled(names.ServiceLBController) && !slices.Contains(named, names.ServiceLBController) {
		warnings = append(warnings, "Services of type LoadBalancer get no controller here: "+loadBalancers)
	}
	return append(warnings, o.allocatorWarnings()...)
}
