//go:build helm

package deploy

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// minimalValues are the fewest with which the chart installs.
var minimalValues = []string{"--set=cloud=aws,loadBalancers=none,clusterCIDR=10.244.0.0/16,image.repository=registry.example/routegate"}

// tryHelm reaches no cluster but the kubeconfig's, whatever the user's environment says.
func tryHelm(t *testing.T, kubeconfig string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command("helm", args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return stderr.String(), err
	}
	return string(out), nil
}

func helm(t *testing.T, kubeconfig string, args ...string) string {
	t.Helper()
	out, err := tryHelm(t, kubeconfig, args...)
	if err != nil {
		t.Fatalf("helm %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// chartArgs are those of a helm command on the release kube-system/routegate.
// Later flags override earlier ones.
func chartArgs(command string, flags ...string) []string {
	return slices.Concat([]string{command, "routegate", chartDir, "--namespace=kube-system"}, minimalValues, flags)
}

func render(t *testing.T, flags ...string) string {
	t.Helper()
	return helm(t, os.DevNull, chartArgs("template", flags...)...)
}

func TestChartPassesLint(t *testing.T) {
	helm(t, os.DevNull, append([]string{"lint", "--strict", chartDir}, minimalValues...)...)
}

func TestChartNamesTheBadValue(t *testing.T) {
	for set, want := range map[string]string{
		"cloud=":                   "set it to aws or gce",
		"cloud=azure":              "cloud",
		"loadBalancers=":           "set loadBalancers=vendor",
		"clusterCIDR=":             "clusterCIDR is not set",
		"clusterCIDR=10.244.0.0":   "clusterCIDR",
		"image.repository=":        "make image",
		"placement=prefer-workers": "set apiServer",
		"replica=3":                "replica",
		"hosted.enabled=true":      "hosted.kubeconfigSecret",
		"hosted.enabled=true,hosted.kubeconfigSecret=prod":      "set cloudConfig",
		"extraArgs={--use-service-account-credentials}":         "out of extraArgs",
		"extraArgs={--v=2,--probe=enforce}":                     "set probe.mode",
		"image.pullSecrets={registry}":                          "in imagePullSecrets",
		"serviceAccountAnnotations.a=b":                         "to serviceAccount.annotations",
		"extraTolerations[0].operator=Exists":                   "to tolerations",
		"podCIDRs=routegate,configureRoutes=false,clusterCIDR=": "clusterCIDR is not set",
		"probe.mode=on": "probe",
		"probe.mode=observe,probe.namespace=kube-system":          "a namespace of its own",
		"cloudConfig=a,cloudConfigSecret=b":                       "keep one",
		"loadBalancers=vendor,leaseName=cloud-controller-manager": "leaseName is the vendor's",
	} {
		if out, err := tryHelm(t, os.DevNull, chartArgs("template", "--set="+set)...); err == nil || !strings.Contains(out, want) {
			t.Errorf("--set %s: %v, %.300q; want a refusal with %q", set, err, out, want)
		}
	}
}

func TestChartLeavesTheVendorItsLeaseAndPort(t *testing.T) {
	vendors := []string{"--leader-elect-resource-name=cloud-controller-manager", "--secure-port=10258"}
	for set, shared := range map[string]bool{
		"loadBalancers=none":              true,
		"loadBalancers=vendor":            false,
		"loadBalancers=,mode=routes-only": false,
		"mode=routes-and-lifecycle":       false,
	} {
		args := parseManifest(t, render(t, "--set="+set)).container().Args
		for _, arg := range vendors {
			if slices.Contains(args, arg) != shared {
				t.Errorf("--set %s: has %s = %t, want %t", set, arg, !shared, shared)
			}
		}
	}
}

func TestChartShipsTheAlertsAndTheDashboard(t *testing.T) {
	rendered := render(t, "--set=monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true,monitoring.labels.team=net")
	for _, a := range alerts(t) {
		if !strings.Contains(rendered, "alert: "+a.Alert) {
			t.Errorf("the PrometheusRule lacks %s", a.Alert)
		}
	}
	if got := parseManifest(t, rendered).files["routegate-dashboard"]["routegate.json"]; got != readFile(t, dashboardFile) {
		t.Errorf("the dashboard's ConfigMap holds %.80q, not the dashboard", got)
	}
	if got := strings.Count(rendered, "team: net"); got != 3 {
		t.Errorf("%d objects have the monitoring labels, want 3", got)
	}
}
