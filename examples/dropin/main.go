// Command dropin is a stock cloud-controller-manager with routegate's route
// controller in it. To make it yours, import your cloud provider's package.
package main

import (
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

	"github.com/routegate/routegate/pkg/dropin"
	"github.com/routegate/routegate/pkg/routes"
)

func main() {
	managerOptions, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}
	constructors := app.DefaultInitFuncConstructors
	var flags cliflag.NamedFlagSets

	// These three lines are the whole change to a stock manager.
	gateOptions := routes.DefaultOptions()
	gateOptions.AddFlags(flags.FlagSet("routegate"))
	dropin.Install(constructors, &gateOptions)

	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(managerOptions, openCloud, constructors, names.CCMControllerAliases(), flags, wait.NeverStop)))
}

func openCloud(cfg *config.CompletedConfig) cloudprovider.Interface {
	provider := cfg.ComponentConfig.KubeCloudShared.CloudProvider
	cloud, err := cloudprovider.InitCloudProvider(provider.Name, provider.CloudConfigFile)
	if err != nil {
		klog.Fatal(err)
	}
	return cloud
}
