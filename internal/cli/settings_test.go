package cli

import (
	"slices"
	"testing"
	"time"

	"github.com/spf13/pflag"
	authv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/testing/sim"
)

func TestSettingsComeFromTheVendorsManifests(t *testing.T) {
	for manifest, want := range map[string]struct{ notes, err, config string }{
		"aws-chart": {
			notes:  "DaemonSet kube-system/aws-cloud-controller-manager: --cloud-provider=aws --cluster-cidr=10.244.0.0/16 --cluster-name=prod\n",
			config: "[global]\nRegion=\"us-east-1\"\nKubernetesClusterID=\"prod\"",
		},
		"kops-gce": {
			notes: "DaemonSet kube-system/cloud-controller-manager: --cloud-provider=gce --cluster-cidr=100.96.0.0/11 --cluster-name=prod-k8s-local\n",
			err:   "host path /etc/kubernetes/cloud.config is unreadable",
		},
		"kubeadm-static": {
			notes: "static pod kube-system/cloud-controller-manager-cp1: --allow-untagged-cloud=true --cloud-provider=aws --cluster-cidr=10.244.0.0/16 --cluster-name=prod\n",
			err:   "host path /srv/kubernetes/aws/cloud.conf is unreadable",
		},
		"gce-static": {notes: "-master: --cloud-provider=gce --cluster-cidr=10.64.0.0/14 --cluster-name=prod\n"},
		"script": {
			notes:  "--cloud-provider=gce --cluster-cidr=10.128.0.0/14 --cluster-name=prod\nUsing the cloud config config in Secret kube-system/gce\n",
			config: "[global]\nproject-id=\"p-1\"",
		},
	} {
		t.Run(manifest, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				load(t, manifest, "bystanders")
				r := run(t, "explain")
				wantText(t, r.notes, want.notes)
				if want.err != "" {
					wantText(t, r.out, want.err, "--cloud-config=FILE")
					r = run(t, "explain", "--cloud-config=")
				}
				if r.code != Fine || openedText != want.config {
					t.Errorf("exit code %d with the cloud config %q, want %q: %s", r.code, openedText, want.config, r.out)
				}
			})
		})
	}
}

func TestRoutegatesOwnSettingsComeFirstAndFlagsOverrideThem(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		add(t, vendor("--cluster-name=theirs"), ours("--cluster-name=ours", "--gate-taint-key=example.com/gate"))
		wantText(t, run(t, "plan").notes, "Deployment kube-system/routegate", "--cluster-name=ours", "--gate-taint-key=example.com/gate")
		if r := run(t, "plan", "--cluster-name=mine"); opened.ClusterName != "mine" || r.options.Routes.TaintKey != "example.com/gate" {
			t.Errorf("opened %+v: %+v", opened, r)
		}
		if r := run(t, "plan", "--cloud-provider=sim", "--cluster-cidr=10.1.0.0/16"); opened.ClusterName != "kubernetes" || r.notes != "" {
			t.Errorf("with --cloud-provider, opened %+v: %+v", opened, r)
		}
	})
}

func TestSeveralManagersAreListed(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		wantText(t, run(t, "plan").out, "found no manager", "--cloud-provider")
		load(t, "aws-chart", "gce-static")
		wantText(t, run(t, "plan").out, "DaemonSet kube-system/aws-cloud-controller-manager", "static pod kube-system/cloud-controller-manager-master", "--manager")
		wantText(t, run(t, "plan", "--manager=kube-system/typo").out, "not among", "aws-cloud-controller-manager")
		wantText(t, run(t, "plan", "--manager=kube-system/cloud-controller-manager-master").notes, "--cloud-provider=gce")
	})
}

func TestAManagerOutsideKubeSystemNeedsTheRightToPatchNodes(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		grant(t, func(user string, _ authv1.ResourceAttributes) bool { return user == "system:serviceaccount:infra:real" })
		add(t, deployment("tenant", "fake", "routegate", "--cluster-name=victim"))
		wantText(t, run(t, "cleanup", "--yes").out, "Deployment tenant/fake", "--manager")
		add(t, vendor())
		wantText(t, run(t, "plan").notes, "kube-system/vendor")
		add(t, deployment("infra", "real", "routegate"))
		wantText(t, run(t, "plan").notes, "infra/real")
		wantText(t, run(t, "plan", "--manager=tenant/fake").notes, "victim")
	})
}

func TestAStaticPodOnAWorkerIsNotTrusted(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		load(t, "gce-static")
		t.API.Edit("master", func(node *v1.Node) { node.Labels = nil })
		wantText(t, run(t, "cleanup", "--yes").out, "a worker's kubelet could have made", "--manager")
	})
}

func TestTheClusterNeverSteersTheOperatorsCredentials(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		load(t, "aws-chart")
		r := run(t, "plan")
		wantText(t, openedText, "!RoleARN")
		wantText(t, r.notes, "RoleARN", "--trust-cloud-config", "!hunter2")
		run(t, "plan", "--trust-cloud-config")
		wantText(t, openedText, "RoleARN")

		// These name files of the operator's machine, and other servers.
		add(t, ours("--kubeconfig=/root/other", "--master=https://api.example", "--leader-elect-kubeconfig=/root/other", "--label-rules-file=testdata/script.yaml"))
		r = run(t, "plan")
		if o := r.options; r.code != Fine || o.Stock.Master+o.Stock.Generic.ClientConnection.Kubeconfig+o.LeaderElectKubeconfig+o.LabelRulesFile != "" {
			t.Errorf("took over a path or an address: %+v", r)
		}
		add(t, deployment("kube-system", "local", "routegate", "--cloud-config=testdata/script.yaml"))
		wantText(t, run(t, "plan", "--manager=kube-system/local", "--trust-cloud-config").out, "unreadable")
	})
}

func TestAVariableThatOnlyThePodKnowsIsNamed(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		add(t, vendor("--cluster-name=$(NAME)"))
		wantText(t, run(t, "plan").out, "give --cluster-name yourself")
		if r := run(t, "plan", "--cluster-name=prod"); r.code != Fine {
			t.Errorf("%+v", r)
		}
	})
}

func TestLabelRulesComeFromTheirConfigMap(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		d := ours("--label-rules-file=/etc/rules.yaml")
		d.Spec.Template.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "rules", MountPath: "/etc/rules.yaml", SubPath: "key"}}
		d.Spec.Template.Spec.Volumes = []v1.Volume{{Name: "rules"}}
		d.Spec.Template.Spec.Volumes[0].ConfigMap = &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "rules"}}
		rules := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "rules"}, Data: map[string]string{"key": "rules: [{name: a, label: ready}]"}}
		add(t, d, rules)
		wantText(t, run(t, "plan").out, "a rule gives it ready")
		rules.Data["key"] = "rules: [{name: a}]"
		must(t, t.Other.Tracker().Update(v1.SchemeGroupVersion.WithResource("configmaps"), rules, "kube-system"))
		wantText(t, run(t, "plan").out, "key in ConfigMap kube-system/rules")
	})
}

func TestEveryFlagThatChangesADecisionComesFromTheManager(t *testing.T) {
	// These name a file, or concern only the manager's own process.
	notAdopted := []string{"label-rules-file", "leader-elect-kubeconfig", "shutdown-timeout", "shadow", "shadow-wait"}
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		options, err := config.New()
		must(t, err)
		var names, args []string
		options.Sections.FlagSet(config.OwnSection).VisitAll(func(flag *pflag.Flag) {
			if !slices.Contains(notAdopted, flag.Name) {
				names, args = append(names, flag.Name), append(args, "--"+flag.Name+"=x")
			}
		})
		add(t, ours(args...))
		managers, err := discovery.Find(t.Context(), t.Client())
		must(t, err)
		for _, name := range names {
			if managers.Routegates[0].Settings()[name] == "" {
				t.Errorf("the commands ignore the manager's --%s", name)
			}
		}
	})
}

func TestAManagerThatWritesTheProbesDaemonSetNeedsTheRightTo(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		d := ours("--probe=auto")
		d.Spec.Template.Spec.Containers[0].Env = []v1.EnvVar{{Name: prober.DaemonSetEnv, Value: "/etc/routegate/probe.yaml"}}
		add(t, d)
		grant(t, func(_ string, what authv1.ResourceAttributes) bool { return what.Resource != "daemonsets" })
		wantText(t, run(t, "check").out, "may not create daemonsets")
	})
}

func TestAControlPlaneVMStandsInForThisMachine(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		add(t, ours())
		for i := 1; i <= 4; i++ {
			t.Seed(sim.Name(i), sim.Range(i))
			time.Sleep(time.Minute)
			t.API.Edit(sim.Name(i), func(node *v1.Node) {
				if i > 1 {
					node.Labels[discovery.ControlPlaneLabel] = ""
				}
			})
		}
		t.SetReady("n2", false)
		if run(t, "plan"); opened.ProviderID != t.API.Node("n3").Spec.ProviderID {
			t.Errorf("%q stands in, want the oldest Ready control-plane Node, n3", opened.ProviderID)
		}
		t.SetReady("n3", false)
		t.SetReady("n4", false)
		wantText(t, run(t, "plan").notes, "from the Node named n2")
	})
}
