package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/plan"
)

func (s *invocation) cloudName() string { return s.options.Stock.KubeCloudShared.CloudProvider.Name }

// loadSettings returns the settings of the flags or, without --cloud-provider, of the cluster's manager.
func (s *invocation) loadSettings(ctx context.Context) (*config.Settings, error) {
	if s.cloudName() != "" && s.managerID == "" {
		return s.options.Settings()
	}
	managers, err := s.managers()
	if err == nil {
		s.source, err = managers.Choose(s.managerID, managers.Routegates, managers.Vendors)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; or give the settings yourself, starting with --cloud-provider", err)
	}
	if err := cmp.Or(s.adoptFlags(s.source), s.adoptCloudConfig(ctx)); err != nil {
		return nil, err
	}
	s.adoptLabelRules(ctx)
	// A command never opens this file. A manager that has one needs the permissions to write the probe's DaemonSet.
	s.options.Probe.DaemonSetFile = s.source.Env(prober.DaemonSetEnv)
	settings, err := s.options.Settings()
	if err != nil {
		return nil, err
	}
	settings.Cloud.ProviderID, err = s.standInVM(ctx)
	return settings, err
}

// adoptFlags sets those of the manager's flags that the command line does not give, and says which.
// If any are named, it sets only those.
func (s *invocation) adoptFlags(m *discovery.Manager, only ...string) error {
	values := m.Settings()
	var used []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		flag, value := s.flags.Lookup(name), values[name]
		if flag == nil || flag.Changed || value == flag.DefValue || len(only) > 0 && !slices.Contains(only, name) {
			continue
		}
		if strings.Contains(value, "$") {
			return fmt.Errorf("%s has --%s=%s, a variable that only its pod knows: give --%s yourself", m, name, value, name)
		}
		if err := s.flags.Set(name, value); err != nil {
			return fmt.Errorf("%s has an %w: correct it there, or give --%s yourself", m, err, name)
		}
		used = append(used, "--"+name+"="+value)
	}
	s.progress.notef("%s", strings.TrimSuffix(fmt.Sprintf("Using the settings of %s: %s", m, strings.Join(used, " ")), ": "))
	return nil
}

func (s *invocation) adoptCloudConfig(ctx context.Context) error {
	file := s.source.File("cloud-config")
	if file == nil || s.flags.Changed("cloud-config") {
		return nil
	}
	content, err := file.Read(ctx, s.kube)
	var leftOut []string
	if err == nil && !s.trustCloudConfig {
		content, leftOut, err = discovery.FilterCloudConfig(file.String(), content)
	}
	if err != nil {
		return fmt.Errorf("read the cloud config: %w: give a copy with --cloud-config=FILE, or go on without it with --cloud-config=", err)
	}
	s.progress.notef("Using the cloud config %s", file)
	if len(leftOut) > 0 {
		s.progress.notef("Ignoring these keys of the cloud config, because they decide where your credentials are sent: %s. Add --trust-cloud-config to use them.", strings.Join(leftOut, ", "))
	}
	s.options.Stock.KubeCloudShared.CloudProvider.CloudConfigFile, s.options.CloudConfigContent = file.String(), content
	return nil
}

func (s *invocation) adoptLabelRules(ctx context.Context) {
	file := s.source.File("label-rules-file")
	if file == nil || s.flags.Changed("label-rules-file") {
		return
	}
	content, err := file.Read(ctx, s.kube)
	if err != nil {
		s.progress.notef("Going on without the label rules: %v. Give a copy with --label-rules-file.", err)
		return
	}
	s.progress.notef("Using the label rules %s", file)
	s.options.LabelRulesFile, s.options.LabelRulesContent = file.String(), content
}

// standInVM returns the provider ID of a VM like the one that the manager runs on. The manager asks its own VM
// for what the cloud config leaves out. A command cannot: it may run on a laptop, or in another cluster.
func (s *invocation) standInVM(ctx context.Context) (string, error) {
	nodes, err := s.listNodes(ctx)
	if err != nil {
		return "", err
	}
	nodes = slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !strings.HasPrefix(node.Spec.ProviderID, s.cloudName()+"://") })
	if len(nodes) == 0 {
		s.progress.notef("No Node has a provider ID. Cloud settings that you have not configured, such as the region, are read from this machine's metadata service.")
		return "", nil
	}
	// A kubelet can register any provider ID. So this prefers what a kubelet cannot choose: a role, and then an early creation time.
	best := slices.MinFunc(nodes, func(a, b *v1.Node) int {
		return cmp.Or(standInRank(a)-standInRank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	s.progress.notef("Taking the default cloud settings, such as the region, from the Node named %s (%s)", best.Name, best.Spec.ProviderID)
	return best.Spec.ProviderID, nil
}

// standInRank puts the control plane first, and then Ready Nodes, since their VMs exist.
func standInRank(node *v1.Node) int {
	rank := 0
	if !plan.IsReady(node) {
		rank++
	}
	if _, ok := node.Labels[discovery.ControlPlaneLabel]; !ok {
		rank += 2
	}
	return rank
}
