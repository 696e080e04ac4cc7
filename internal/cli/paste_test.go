package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/testing/sim"
)

// pasted is what happened when one printed step was fed to bash.
type pasted struct {
	// calls has the arguments of each program that ran, and stdin what kubectl was given to read.
	calls          [][]string
	stdin, stderr  string
	values         string
	shellIsStillUp bool
}

// paste runs a step of swap's output, with stand-ins for the programs. Those named in failing fail.
func paste(t *testing.T, output, number string, failing []string, env ...string) (p pasted) {
	t.Helper()
	_, step, _ := strings.Cut(output, "\n# "+number+". ")
	step, _, _ = strings.Cut(step, "\n\n")
	dir := t.TempDir()
	var script strings.Builder
	for _, program := range []string{"helm", "kubectl", "kops", "sleep"} {
		status := "0"
		if slices.Contains(failing, program) {
			status = "1"
		}
		script.WriteString(program + `() { printf '%s\0' ` + program + ` "$@" '' >>calls; case $* in *stdin*) cat >stdin;; esac; return ` + status + "; }\n")
	}
	// The stand-in for sleep also ends a loop that would never end.
	script.WriteString("naps=0; sleep() { [ $((naps+=1)) -lt 1000 ] || kill $$; }\n# " + step + "\ntouch still-up\n")
	var stderr strings.Builder
	shell := exec.CommandContext(t.Context(), "bash")
	shell.Dir, shell.Env, shell.Stdin, shell.Stderr = dir, slices.Concat(env, []string{"PATH=" + os.Getenv("PATH")}), strings.NewReader(script.String()), &stderr
	p.shellIsStillUp = shell.Run() == nil
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(dir, name)) // A step need not write every file.
		return string(content)
	}
	for call := range strings.SplitSeq(read("calls"), "\x00\x00") {
		if call != "" {
			p.calls = append(p.calls, strings.Split(call, "\x00"))
		}
	}
	p.stdin, p.values, p.stderr = read("stdin"), read(valuesFile), stderr.String()
	return p
}

// swapOutput returns what swap prints for a cluster.
func swapOutput(t *testing.T, arrange func(sim.Test), flags ...string) (output string) {
	t.Helper()
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		arrange(t)
		r := run(t, append([]string{"swap", "--image=registry.example/routegate"}, flags...)...)
		if output = r.out; r.code != Fine {
			t.Fatalf("swap: %s", r.out)
		}
	})
	return output
}

func TestSwapAsksForTheNameThatKOpsKnowsOnGCE(t *testing.T) {
	output := swapOutput(t, func(t sim.Test) { load(t, "kops-gce") })
	if p := paste(t, output, "4", nil); len(p.calls) > 0 || !strings.Contains(p.stderr, "KOPS_CLUSTER_NAME") || !p.shellIsStillUp {
		t.Errorf("without the name: %.200v", p)
	}
	p := paste(t, output, "4", nil, "KOPS_CLUSTER_NAME=prod.k8s.local")
	if want := []string{"kops", "edit", "cluster", "--name", "prod.k8s.local"}; len(p.calls) == 0 || !slices.Equal(p.calls[0], want) {
		t.Errorf("the first call is not %q:\n%s", want, output)
	}
}

func TestAPastedStepStopsAtItsFirstFailure(t *testing.T) {
	for _, manifest := range []string{"aws-chart", "kops-gce", "script"} {
		output := swapOutput(t, func(t sim.Test) { load(t, manifest) })
		for _, step := range []string{"1", "2", "3", "4", "5", "6", "7"} {
			if p := paste(t, output, step, []string{"helm", "kubectl", "kops"}, "KOPS_CLUSTER_NAME=a"); len(p.calls) != 1 || !p.shellIsStillUp {
				t.Errorf("%s, step %s: %d programs ran, want one, in a shell that stays (%t)", manifest, step, len(p.calls), p.shellIsStillUp)
			}
		}
	}
}

func TestAPastedStepDoesNotWaitForEver(t *testing.T) {
	for _, manifest := range []string{"kops-gce", "kubeadm-static"} {
		p := paste(t, swapOutput(t, func(t sim.Test) { load(t, manifest) }), "4", nil, "KOPS_CLUSTER_NAME=a")
		if !p.shellIsStillUp || !strings.Contains(p.stderr, "still lacks --controllers=") {
			t.Errorf("%s: the shell is up: %t, and it said %.200q", manifest, p.shellIsStillUp, p.stderr)
		}
	}
}

func TestSwapKeepsTextAsItIs(t *testing.T) {
	for _, text := range []string{"a\x7fb", "a\u00a0b", "a\tb", "a\nEOF\nb", "a\u202eb\u0085", "a\U000e0041'\\u00a0\"", "\x1b[2J", "Zürich 🙂 $HOME `id` !!", "no", "a: b #c"} {
		output := swapOutput(t, func(t sim.Test) {
			add(t, vendor("--cloud-provider=aws", "--tags", text))
		}, "--context="+text, "--cluster-name="+text)

		var patch appsv1.Deployment
		p := paste(t, output, "4", nil)
		if err := yaml.Unmarshal([]byte(p.stdin), &patch); err != nil || !slices.Contains(patch.Spec.Template.Spec.Containers[0].Args, text) {
			t.Errorf("%q is not in the patch (%v):\n%s", text, err, p.stdin)
		}
		if len(p.calls) == 0 || !slices.Contains(p.calls[0], text) {
			t.Errorf("%q is not the context: %q", text, p.calls)
		}
		var values struct{ ClusterName json.RawMessage }
		var name string
		p = paste(t, output, "1", nil)
		if yaml.Unmarshal([]byte(p.values), &values) != nil || json.Unmarshal(values.ClusterName, &name) != nil || name != text {
			// sigs.k8s.io/yaml reads values as Helm does.
			t.Errorf("%q is not the cluster's name:\n%s", text, p.values)
		}
	}
}

func keysOf(tolerations []v1.Toleration) (keys []string) {
	for _, toleration := range tolerations {
		keys = append(keys, toleration.Key)
	}
	return keys
}

func TestSwapGivesTheVendorBothTolerationsWhereItNeedsThem(t *testing.T) {
	const gate, second = "routegate.io/route-pending", v1.TaintNodeNetworkUnavailable
	for name, tc := range map[string]struct {
		daemonSet, hostNetwork bool
		has, want              []string
	}{
		"a Deployment":                       {hostNetwork: true, want: []string{gate, second}},
		"a DaemonSet on the pod network":     {daemonSet: true, has: []string{"own"}, want: []string{"own", gate, second}},
		"a DaemonSet on the host's network":  {daemonSet: true, hostNetwork: true, want: []string{gate}},
		"a Deployment that has only the one": {has: []string{gate}, want: []string{gate, second}},
		"a Deployment that has both":         {has: []string{gate, second}},
	} {
		output := swapOutput(t, func(t sim.Test) { add(t, vendorWorkload(tc.daemonSet, tc.hostNetwork, tc.has, "--cloud-provider=aws")) })
		var patch appsv1.Deployment
		err := yaml.Unmarshal([]byte(paste(t, output, "4", nil).stdin), &patch)
		if got := keysOf(patch.Spec.Template.Spec.Tolerations); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: the patch tolerates %q (%v), want %q", name, got, err, tc.want)
		}
	}
}

func TestSwapLetsRoutegateRunWhereTheVendorDoes(t *testing.T) {
	const critical, etcd = "CriticalAddonsOnly", "node-role.kubernetes.io/etcd"
	taintControlPlane := func(t sim.Test, name string) {
		t.API.Edit(name, func(node *v1.Node) {
			node.Labels[discovery.ControlPlaneLabel] = "true"
			node.Spec.Taints = []v1.Taint{{Key: etcd, Effect: v1.TaintEffectNoExecute}, {Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}}
		})
	}
	for name, tc := range map[string]struct {
		arrange func(sim.Test)
		want    []string
	}{
		"by name": {func(t sim.Test) {
			t.SeedMany(1)
			taintControlPlane(t, "n1")
			add(t, vendorWorkload(true, true, []string{critical, etcd, v1.TaintNodeUnreachable}, "--cloud-provider=aws"))
		}, []string{critical, etcd}},
		"by tolerating everything": {func(t sim.Test) {
			t.SeedMany(2)
			taintControlPlane(t, "n1")
			taintControlPlane(t, "n2")
			load(t, "kops-gce")
		}, []string{etcd}},
		"as a static pod": {func(t sim.Test) {
			load(t, "gce-static")
			taintControlPlane(t, "master")
		}, []string{etcd}},
	} {
		var values struct{ Tolerations []v1.Toleration }
		err := yaml.Unmarshal([]byte(paste(t, swapOutput(t, tc.arrange), "1", nil).values), &values)
		if got := keysOf(values.Tolerations); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: the values tolerate %q (%v), want %q", name, got, err, tc.want)
		}
	}
}
