package config

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/routegate/routegate/pkg/providers"
)

func init() {
	providers.Register("test", func(context.Context, providers.Config) (providers.Cloud, error) { return nil, providers.ErrUnsupported })
}

func parse(t *testing.T, line string) *Options {
	t.Helper()
	options, err := New()
	if err != nil {
		t.Fatal(err)
	}
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, section := range options.Sections.FlagSets {
		fs.AddFlagSet(section)
	}
	if err := fs.Parse(strings.Fields("--cloud-provider=test --cluster-cidr=10.244.0.0/16 " + line)); err != nil {
		t.Fatal(err)
	}
	for name := range ignoredFlags {
		if fs.Lookup(name) == nil {
			t.Errorf("ignored flag --%s does not parse", name)
		}
	}
	return options
}

func TestVendorsCommandLineParsesAndWarns(t *testing.T) {
	options := parse(t, "--controllers=*,tagging,nodeipam,-gke-service --tags=a=b --resources=instance --resources=x "+
		"--allocate-node-cidrs --cidr-allocator-type=CloudAllocator --node-cidr-mask-size 24 --enable-multi-project --use-service-account-credentials")
	settings, err := options.Settings()
	if err != nil || !settings.RunsRoutes || !settings.RunsCloudNode || !settings.RunsLifecycle || !settings.CloudPodCIDRs {
		t.Fatalf("got %+v, %v", settings, err)
	}
	warnings := strings.Join(options.Warnings(), "\n")
	for _, want := range []string{"--tags", "--node-cidr-mask-size", "controller tagging", "LoadBalancer"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("no warning of %s in:\n%s", want, warnings)
		}
	}
	if warnings := parse(t, "--controllers=*,-service").Warnings(); len(warnings) > 0 {
		t.Errorf("needless warnings: %q", warnings)
	}
}

func TestControllerChoice(t *testing.T) {
	for line, want := range map[string][3]bool{
		"--controllers=route":                             {false, true, false},
		"--controllers=*,-node-route-controller":          {true, false, true},
		"--controllers=-cloud-node,*":                     {false, true, true},
		"--configure-cloud-routes=false --cluster-cidr=?": {true, false, true},
	} {
		s, err := parse(t, line).Settings()
		if err != nil || [3]bool{s.RunsCloudNode, s.RunsRoutes, s.RunsLifecycle} != want {
			t.Errorf("%s: got %+v, %v", line, s, err)
		}
	}
}

func TestPodCIDRsComeFromTheCloudOnlyWithTheVendorsFlags(t *testing.T) {
	const both = "--allocate-node-cidrs --cidr-allocator-type=CloudAllocator "
	for line, want := range map[string]struct {
		on, warns bool
		ranges    int
	}{
		"":   {},
		both: {on: true, ranges: 1},
		both + "--controllers=route,node-ipam-controller":            {on: true, ranges: 1},
		both + "--configure-cloud-routes=false":                      {on: true, ranges: 1},
		both + "--configure-cloud-routes=false --cluster-cidr=":      {on: true},
		both + "--controllers=*,-nodeipam":                           {warns: true},
		both + "--controllers=route":                                 {warns: true},
		"--allocate-node-cidrs":                                      {warns: true},
		"--allocate-node-cidrs --cidr-allocator-type=RangeAllocator": {warns: true},
		"--cidr-allocator-type=CloudAllocator":                       {warns: true},
		"--controllers=route,nodeipam":                               {warns: true},
	} {
		options := parse(t, line)
		s, err := options.Settings()
		if err != nil {
			t.Fatal(line, err)
		}
		warns := strings.Contains(strings.Join(options.Warnings(), "\n"), "another allocator")
		if s.CloudPodCIDRs != want.on || warns != want.warns || len(s.Cloud.AllocatorRanges) != want.ranges {
			t.Errorf("%s: on = %t with %v, and warns = %t; want %+v", line, s.CloudPodCIDRs, s.Cloud.AllocatorRanges, warns, want)
		}
	}
}

func TestRemovedFeatureGatesOnlyWarn(t *testing.T) {
	options := parse(t, "--feature-gates=CloudDualStackNodeIPs=true,ContextualLogging=false,StableLoadBalancerNodeSet=false --feature-gates=Gone=true")
	t.Cleanup(func() { parse(t, "--feature-gates=ContextualLogging=true") })
	warnings := strings.Join(options.Warnings(), "\n")
	for gate, want := range map[string]bool{"CloudDualStackNodeIPs": true, "StableLoadBalancerNodeSet": true, "Gone": true, "ContextualLogging": false} {
		if strings.Contains(warnings, gate) != want {
			t.Errorf("want a warning of %s to be %t in:\n%s", gate, want, warnings)
		}
	}
	if utilfeature.DefaultFeatureGate.Enabled(logsapi.ContextualLogging) {
		t.Error("the gate that exists was not set")
	}
}

func TestEmptyRulesFileChangesNoLabel(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	options := parse(t, "--label-control-plane-as-worker --label-rules-file="+file)
	if s, err := options.Settings(); err != nil || s.Labels != nil {
		t.Fatalf("got %+v, %v", s, err)
	}
	if warnings := strings.Join(options.Warnings(), "\n"); !strings.Contains(warnings, "rules: []") {
		t.Errorf("no warning points to rules: [] in:\n%s", warnings)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, line := range []string{
		"--cloud-provider=azure", "--cloud-provider=", "--cluster-cidr=", "--gate-taint-key=a/b/c", "--gate-taint-key=node.kubernetes.io/unschedulable",
		"--route-reconciliation-period=0s", "--gate-grace-period=-1s", "--brake-percent=101", "--concurrent-node-syncs=0", "--vm-not-found-wait=0s", "--label-rules-file=missing.yaml",
		"--node-selector=node-role.kubernetes.io/worker --label-control-plane-as-worker",
	} {
		flag, _, _ := strings.Cut(line, "=")
		if _, err := parse(t, line).Settings(); err == nil || !strings.Contains(err.Error(), flag) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestShadowNeverTakesAnotherManagersLeaseOrPort(t *testing.T) {
	for flags, lease := range map[string]string{
		"": "routegate-shadow",
		"--leader-elect-resource-name=cloud-controller-manager --secure-port=10258": "routegate-shadow",
		"--leader-elect-resource-name=routegate --probe=enforce":                    "routegate-shadow",
		"--leader-elect-resource-name=prod-shadow":                                  "prod-shadow",
	} {
		options := parse(t, "--shadow "+flags)
		settings, err := options.Settings()
		if err != nil {
			t.Fatal(err)
		}
		if got, port := options.Stock.Generic.LeaderElection.ResourceName, options.Stock.SecureServing.BindPort; got != lease || port != shadowPort || settings.Probe.On() {
			t.Errorf("with %q: lease %s, port %d, probe %s", flags, got, port, settings.Probe.Mode)
		}
	}
	if _, err := parse(t, "--shadow --configure-cloud-routes=false").Settings(); err == nil {
		t.Error("a shadow without routes was accepted")
	}
}
