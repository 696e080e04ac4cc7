package cli

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/testing/sim"
)

// test/bench carries the steps out, against cloud-provider-aws.

func TestSwapFitsHowTheVendorIsInstalled(t *testing.T) {
	for manifest, want := range map[string][]string{
		"aws-chart": {
			"clusterName: prod\n", "repository: registry.example:5000/routegate\n  tag: v2\n", "key: cloud.conf", "name: cloud-config\n",
			"patch daemonset/aws-cloud-controller-manager", "- --tags=team=net\n        - --controllers=*,tagging,-route\n",
			"- --controllers=*,tagging,-route,-cloud-node,-cloud-node-lifecycle\n", "key: routegate.io/route-pending", "key: node.cloudprovider",
			"AWS_SECRET_ACCESS_KEY", "!hunter2", "!role/admin", "may be ungated",
		},
		"kops-gce": {
			"apiServer: https://127.0.0.1:443\n", "path: /etc/kubernetes/cloud.config\n", `controllers: ["*", "-route"]`,
			"kops update cluster --yes --name ", "--cloud-config=cloud.conf", "!patch daemonset",
		},
		"kubeadm-static": {
			"--controllers=cloud-node-controller,cloud-node-lifecycle,service\n", "--controllers=service\n", "pod/cloud-controller-manager-cp2",
			"path: /srv/kubernetes/aws/cloud.conf\n", "- --allow-untagged-cloud\n",
		},
		"gce-static": {"cloud: gce\n", "--controllers=*,-route\n", "!extraVolumes"},
		"script":     {"secretName: gce\n", "edit deployment/gcp-cloud-controller-manager", "'--controllers=*,-route'", "!tokens.example"},
	} {
		t.Run(manifest, func(t *testing.T) {
			var script string
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				load(t, manifest, "bystanders")
				script = run(t, "swap", "--image=registry.example:5000/routegate:v2", "--context=it's prod").out
				wantText(t, script, append(want, "# 7. Verify", "mode=shadow", "uninstall routegate-shadow")...)
				for line := range strings.Lines(script) {
					if strings.HasPrefix(line, "helm ") || strings.HasPrefix(line, "kubectl ") {
						wantText(t, line, `context 'it'\''s prod'`)
					}
				}
				for _, action := range t.Other.Actions() {
					if action.GetVerb() != "list" {
						t.Errorf("swap sent %s %s", action.GetVerb(), action.GetResource())
					}
				}
			})
			if out, err := exec.CommandContext(t.Context(), "bash", "-n", "-c", script).CombinedOutput(); err != nil {
				t.Errorf("the shell cannot parse the steps: %v: %s", err, out)
			}
		})
	}
}

func TestSwapLeavesOutWhatIsDoneAndAlwaysKeepsAnInitializer(t *testing.T) {
	for name, tc := range map[string]struct {
		ours        *appsv1.Deployment
		controllers string
		steps       []string
	}{
		"from the start":  {stopped(ours()), "*", []string{"Optional:", "Prove", "Test", "Stop", "Let", "Leave", "Verify"}},
		"after step 2":    {stopped(ours()), "*,-route", []string{"Prove", "Let", "Leave", "Verify"}},
		"after step 3":    {ours(), "*,-route", []string{"Leave", "Verify"}},
		"installed early": {ours(), "*", []string{"Stop", "Leave", "Verify"}},
		"routes only":     {ours("--controllers=route"), "*", []string{"Stop", "Verify"}},
		"done":            {ours(), "service", []string{"Verify"}},
	} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			add(t, tc.ours, vendor("--cloud-provider=aws", "--controllers="+tc.controllers))
			var report swapReport
			must(t, json.Unmarshal([]byte(run(t, "swap", "-o=json").out), &report))
			var got []string
			for _, step := range report.Steps {
				got = append(got, strings.Fields(step.Title)[0])
			}
			if !slices.Equal(got, tc.steps) {
				t.Errorf("%s: the steps are %q, want %q", name, got, tc.steps)
			}
		})
	}
}

func TestSwapNeverEmptiesTheListAndAsksForNoMoreReplicasThanFit(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		wantText(t, run(t, "swap").out, "nothing to swap")
		add(t, vendor("--cloud-provider=aws", "--controllers=route,cloud-node"))
		t.SeedMany(3)
		for i, replicas := range []string{"1", "2", "2"} {
			t.API.Edit(sim.Name(i+1), func(node *v1.Node) { node.Labels[discovery.ControlPlaneLabel] = "" })
			wantText(t, run(t, "swap").out, "replicas: "+replicas+"\n", "--controllers=-route,-cloud-node,-cloud-node-lifecycle\n", "${IMAGE:?")
		}
	})
}
