//go:build compat

package compat

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/cluster"
)

// installRelease installs the last release's chart in a new cluster, as docs/getting-started/install.md says.
// It returns a function that reads the manager's container.
func installRelease(t *testing.T, flags ...string) func() corev1.Container {
	t.Helper()
	c, err := cluster.Start(t.Context(), cluster.Options{})
	must(t, err)
	t.Cleanup(c.Stop)
	t.Setenv("KUBECONFIG", c.Kubeconfig)
	const releasedChart = "testdata/release/chart/routegate"
	if *recording {
		must(t, os.RemoveAll(releasedChart))
		must(t, os.CopyFS(releasedChart, os.DirFS(chartDir)))
	}
	run(t, "helm", append([]string{
		"install", "routegate", releasedChart, "--namespace=kube-system",
		"--set=cloud=aws,loadBalancers=none,clusterName=prod,clusterCIDR=10.244.0.0/16,image.repository=registry.example/routegate",
	}, flags...)...)
	return func() corev1.Container {
		deployment, err := c.Client.AppsV1().Deployments("kube-system").Get(t.Context(), "routegate", metav1.GetOptions{})
		must(t, err)
		return deployment.Spec.Template.Spec.Containers[0]
	}
}

// helmAsDocumented runs the first `helm upgrade` under a heading of a page, with this checkout's chart.
func helmAsDocumented(t *testing.T, page, heading string, flags ...string) {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, root+page), "\n## "+heading+"\n")
	command := regexp.MustCompile(`(?m)^helm upgrade .*`).FindString(section)
	if command == "" {
		t.Fatalf("%s shows no helm upgrade under %q", page, heading)
	}
	run(t, "helm", append(strings.Fields(strings.Replace(command, "manifests/chart", chartDir, 1))[1:], flags...)...)
}

// Someone who has pulled a newer clone, but has not upgraded yet, may need the emergency exit.
// Their registry holds only the release's image, and that image knows only the release's flags.
func TestEmergencyExitFromTheRelease(t *testing.T) {
	container := installRelease(t, "--set=probe.mode=enforce")
	want := container()
	want.Args[slices.Index(want.Args, "--gate=enforce")] = "--gate=observe"

	helmAsDocumented(t, "docs/guides/emergency-exit.md", "Turn the gate off")
	got := container()
	if diff := cmp.Diff(append(want.Args, want.Image), append(got.Args, got.Image)); diff != "" {
		t.Errorf("the manager's arguments and image (-want +got):\n%s", diff)
	}
}

// The release has the values that CHANGELOG.md says to move, and the upgrade takes that step.
func TestUpgradeFromTheRelease(t *testing.T) {
	container := installRelease(t, "--set=image.pullSecrets={registry},serviceAccountAnnotations.a=b,extraTolerations[0].operator=Exists")
	before := container().Image
	helmAsDocumented(t, "docs/guides/upgrade.md", "Upgrade the chart",
		"--set=imagePullSecrets[0].name=registry,serviceAccount.annotations.a=b,tolerations[0].operator=Exists",
		"--set=image.pullSecrets=null,serviceAccountAnnotations=null,extraTolerations=null")
	if container().Image == before {
		t.Errorf("the manager's image is still %s", before)
	}
}

// Helm 4 refuses to change a field that another program has set. Scaling to zero leaves the field to nobody, but scaling up makes it kubectl's.
func TestWayBackFromStoppingTheManager(t *testing.T) {
	installRelease(t)
	stop := regexp.MustCompile(`(?m)^kubectl .* scale .*`).FindString(readFile(t, root+"docs/guides/emergency-exit.md"))
	run(t, "sh", "-ec", stop)
	replicas := func() string {
		return run(t, "kubectl", "--namespace=kube-system", "get", "deployment/routegate", "--output=jsonpath={.spec.replicas}")
	}
	if got := replicas(); got != "0" {
		t.Fatalf("%q left %s replicas", stop, got)
	}

	helmAsDocumented(t, "docs/guides/emergency-exit.md", "If routegate cannot run")
	if got := replicas(); got != "2" {
		t.Errorf("the way back left %s replicas", got)
	}
	helmAsDocumented(t, "docs/guides/upgrade.md", "Upgrade the chart", "--set=replicas=3")
	if got := replicas(); got != "3" {
		t.Errorf("a later upgrade left %s replicas", got)
	}

	run(t, "sh", "-ec", strings.Replace(stop, "--replicas=0", "--replicas=1", 1))
	upgrade := []string{"upgrade", "routegate", chartDir, "--namespace=kube-system", "--reuse-values"}
	if output, err := exec.CommandContext(t.Context(), "helm", upgrade...).CombinedOutput(); err == nil || !strings.Contains(string(output), "conflict") {
		t.Errorf("docs/guides/emergency-exit.md says that Helm refuses after kubectl has scaled up, but it ended with %v:\n%s", err, output)
	}
	run(t, "helm", append(upgrade, "--force-conflicts")...)
}
