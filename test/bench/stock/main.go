// Command stock is the benchmark's peer on GCE: k8s.io/cloud-provider's own
// command and controllers, unchanged, over routegate's GCE backend.
package main

import (
	"context"
	"net/netip"
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/pkg/providers"
	_ "github.com/routegate/routegate/pkg/providers/gce"
)

func main() {
	defaults, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exit(err)
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(
		defaults, openCloud, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop)))
}

func openCloud(completed *config.CompletedConfig) cloudprovider.Interface {
	shared := completed.ComponentConfig.KubeCloudShared
	open, err := providers.Lookup(shared.CloudProvider.Name)
	if err != nil {
		klog.Exit(err)
	}
	clusterRange, err := netip.ParsePrefix(shared.ClusterCIDR)
	if err != nil {
		klog.Exitf("--cluster-cidr must be one range: %v", err)
	}
	cloud, err := open(context.Background(), providers.Config{
		File: shared.CloudProvider.CloudConfigFile, ClusterName: shared.ClusterName, ClusterRanges: []netip.Prefix{clusterRange},
	})
	if err != nil {
		klog.Exit(err)
	}
	return providers.NewInterface(cloud)
}
