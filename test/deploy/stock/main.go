// Command stock stands in for a vendor's manager: Kubernetes' own command and
// controllers, unchanged, over one of our backends.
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
	"k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/testing/stock"
	"github.com/routegate/routegate/pkg/providers"
	_ "github.com/routegate/routegate/pkg/providers/aws"
	_ "github.com/routegate/routegate/pkg/providers/gce"
)

func main() {
	defaults, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Exit(err)
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(
		defaults, open, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), flag.NamedFlagSets{}, wait.NeverStop)))
}

func open(completed *config.CompletedConfig) cloudprovider.Interface {
	shared := completed.ComponentConfig.KubeCloudShared
	factory, err := providers.Lookup(shared.CloudProvider.Name)
	if err != nil {
		klog.Exit(err)
	}
	clusterRange, err := netip.ParsePrefix(shared.ClusterCIDR)
	if err != nil {
		klog.Exitf("--cluster-cidr must be one range: %v", err)
	}
	cloud, err := factory(context.Background(), providers.Config{
		File: shared.CloudProvider.CloudConfigFile, ClusterName: shared.ClusterName, ClusterRanges: []netip.Prefix{clusterRange},
	})
	if err != nil {
		klog.Exit(err)
	}
	return stock.New(cloud)
}
