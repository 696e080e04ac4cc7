//go:build helm

package deploy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func renderValues(t *testing.T, values string) *manifest {
	t.Helper()
	return parseManifest(t, render(t, "--values="+writeFile(t, "values.yaml", values)))
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestChartNamesAndLabelsEveryObject(t *testing.T) {
	m := renderValues(t, `
fullnameOverride: ccm
probe: {mode: "off"}
commonLabels: {team: net, app.kubernetes.io/name: other}
podLabels: {team: net}
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {team: net}}`)
	for id, object := range m.objects {
		if !strings.HasPrefix(object.Name, "ccm") || object.Labels["team"] != "net" {
			t.Errorf("%s has the labels %v; want the name ccm and the label team=net", id, object.Labels)
		}
	}
	want := map[string]string{"team": "net", "app.kubernetes.io/name": "routegate", "app.kubernetes.io/instance": "routegate"}
	same(t, "the pod's labels", m.deployment.Spec.Template.Labels, want)
	// A Deployment's selector cannot be changed, so a new label there would fail the upgrade.
	delete(want, "team")
	same(t, "the selector", m.deployment.Spec.Selector.MatchLabels, want)
}

func TestChartUsesAnotherServiceAccount(t *testing.T) {
	m := renderValues(t, `{serviceAccount: {name: ccm, annotations: {a: b}}}`)
	same(t, "annotations", m.objects["ServiceAccount/ccm"].Annotations, map[string]string{"a": "b"})

	m = renderValues(t, `serviceAccount: {create: false, name: ccm}`)
	same(t, "the pod's account", m.deployment.Spec.Template.Spec.ServiceAccountName, "ccm")
	same(t, "bindings to the account", strings.Count(m.text, "{kind: ServiceAccount, name: ccm,"), 3)
	if _, created := m.objects["ServiceAccount/ccm"]; created {
		t.Error("serviceAccount.create=false created the account")
	}

	m = renderValues(t, `rbac: {create: false}`)
	if _, created := m.objects["ServiceAccount/routegate"]; !created || strings.Contains(m.text, "rbac.authorization.k8s.io") {
		t.Errorf("rbac.create=false should leave out the roles and bindings alone:\n%s", m.text)
	}
}

const podValues = `
imagePullSecrets: [{name: registry}]
tolerations: [{key: dedicated, operator: Exists}]
envFrom: [{secretRef: {name: proxy}}]
env: [{name: AWS_REGION, value: eu-west-1}]
cloudConfigSecret: cloud
podSecurityContext: {runAsUser: null, runAsGroup: 0, fsGroup: 7}
securityContext: {readOnlyRootFilesystem: false}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]
`

func TestChartTakesTheUsualPodValues(t *testing.T) {
	plain, m := renderValues(t, "").deployment.Spec.Template.Spec, renderValues(t, podValues)
	pod := m.deployment.Spec.Template.Spec
	same(t, "pull secrets", pod.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "registry"}})
	same(t, "tolerations", pod.Tolerations, append(plain.Tolerations, corev1.Toleration{Key: "dedicated", Operator: "Exists"}))
	same(t, "envFrom", m.container().EnvFrom[0].SecretRef.Name, "proxy")
	same(t, "spread", pod.TopologySpreadConstraints[0].TopologyKey, "zone")
	same(t, "anti-affinity", pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey, "zone")
	same(t, "node affinity", pod.Affinity.NodeAffinity, plain.Affinity.NodeAffinity)
	same(t, "the pod's security context", pod.SecurityContext, &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsGroup: new(int64(0)), FSGroup: new(int64(7)), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"},
	})
	same(t, "the container's security context", m.container().SecurityContext, &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	})

	own := renderValues(t, `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}`)
	same(t, "own node affinity", own.deployment.Spec.Template.Spec.Affinity.NodeAffinity,
		&corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1}}})
}

func TestChartChecksWithTheManagersOwnIdentity(t *testing.T) {
	m := renderValues(t, podValues)
	want := m.deployment.Spec.Template.Spec.DeepCopy()
	want.RestartPolicy, want.PriorityClassName = corev1.RestartPolicyNever, ""
	// The replicas hold the host port, and their anti-affinity would leave the check no node.
	want.Affinity.PodAntiAffinity, want.TopologySpreadConstraints = nil, nil
	container := &want.Containers[0]
	container.Ports, container.LivenessProbe, container.ReadinessProbe = nil, nil, nil
	container.Name, container.Args = "check", append([]string{"check"}, container.Args...)
	same(t, "the pod of helm test", &m.checkPod.Spec, want)
	same(t, "its hook", m.checkPod.Annotations["helm.sh/hook"], "test")
	if labels.SelectorFromSet(m.deployment.Spec.Selector.MatchLabels).Matches(labels.Set(m.checkPod.Labels)) {
		t.Error("the disruption budget and the Service would count the check as a replica")
	}
}

func TestChartSetsTheScrapeIntervalAndThresholds(t *testing.T) {
	shipped := readFile(t, alertsFile)
	for values, changes := range map[string]*strings.Replacer{
		"{}": strings.NewReplacer(),
		"{gatedSeconds: 120, readAgeSeconds: 400, awsRoutes: 160, gceRoutes: 300, throttledShare: 0.5}": strings.NewReplacer(
			"> 300", "> 120", "> 120", "> 400", "> 400", "> 160", "> 160", "> 300", "> 0.25", "> 0.5"),
	} {
		text := renderValues(t, "monitoring: {alerts: true, serviceMonitor: true, interval: 45s, thresholds: "+values+"}").text
		if !strings.Contains(strings.ReplaceAll(text, "\n  ", "\n"), changes.Replace(shipped)) || !strings.Contains(text, "interval: 45s") {
			t.Errorf("thresholds %s, with an interval of 45s:\n%s", values, text)
		}
	}
}

func TestChartPointsEveryAlertAtTheRunbook(t *testing.T) {
	text := renderValues(t, "monitoring: {alerts: true, runbookURL: 'https://wiki.example/$1?page=routegate'}").text
	for _, a := range alerts(t) {
		if want := `runbook_url: "https://wiki.example/$1?page=routegate#` + strings.ToLower(a.Alert) + `"`; !strings.Contains(text, want) {
			t.Errorf("no alert has %s", want)
		}
	}
}

func TestChartFailsOverOnlyWhenAsked(t *testing.T) {
	for values, want := range map[string]bool{"{}": false, "{failOverStoppedNodes: true}": true, "{failOverStoppedNodes: true, configureRoutes: false}": true} {
		same(t, values, strings.Contains(renderValues(t, values).text, "- --fail-over-stopped-nodes\n"), want)
	}
}

func TestChartChoosesTheAllocator(t *testing.T) {
	const allocate = "--allocate-node-cidrs --cidr-allocator-type=CloudAllocator"
	const own = "--allocate-node-cidrs --cidr-allocator-type=RoutegateAllocator"
	for values, want := range map[string]string{
		"{}":                    "",
		"{podCIDRs: cloud}":     allocate,
		"{podCIDRs: routegate}": own,
		"{podCIDRs: routegate, mode: routes-only}":      own + " --controllers=route,node-ipam-controller",
		"{mode: routes-only}":                           "--controllers=route",
		"{podCIDRs: cloud, mode: routes-only}":          allocate + " --controllers=route,node-ipam-controller",
		"{podCIDRs: cloud, mode: routes-and-lifecycle}": allocate + " --controllers=route,cloud-node-lifecycle,node-ipam-controller",
	} {
		args := slices.DeleteFunc(renderValues(t, values).container().Args, func(arg string) bool {
			return !strings.Contains(arg, "allocat") && !strings.HasPrefix(arg, "--controllers")
		})
		same(t, values, strings.Join(args, " "), want)
	}
}

func TestChartEmergencyExitOutranksExtraArgs(t *testing.T) {
	for _, values := range []string{
		"{gate: {mode: observe}, extraArgs: [--gate=enforce]}",
		"{gate: {mode: enforce}, extraArgs: [--gate=observe]}",
	} {
		args := renderValues(t, values).container().Args
		same(t, "the last argument with "+values, args[len(args)-1], "--gate=observe")
	}
}

// Otherwise no replica could start on a gated node to release it.
func TestChartToleratesATaintKeyFromExtraArgs(t *testing.T) {
	tolerations := renderValues(t, "extraArgs: [--gate-taint-key=example.com/x, --v=2]").deployment.Spec.Template.Spec.Tolerations
	if !slices.ContainsFunc(tolerations, func(each corev1.Toleration) bool { return each.Key == "example.com/x" }) {
		t.Errorf("the pod tolerates only %v", tolerations)
	}
}

func TestChartSchemaChecksShapes(t *testing.T) {
	for set, valid := range map[string]bool{
		`clusterCIDR="10.244.0.0/16,fd00:10::/56"`:                                true,
		`clusterCIDR="fd00:10::/108,100.64.0.0/10"`:                               true,
		`clusterCIDR="10.244.0/16"`:                                               false,
		`clusterCIDR="10.344.0.0/16"`:                                             false,
		`clusterCIDR="10.244.0.0/33"`:                                             false,
		`clusterCIDR="fd00:10::/129"`:                                             false,
		`clusterCIDR=",10.244.0.0/16"`:                                            false,
		`podCIDRs="alias"`:                                                        false,
		`gate.taintKey="pending"`:                                                 true,
		`gate.taintKey="example.com/a:NoSchedule"`:                                false,
		`monitoring.interval="30"`:                                                false,
		`monitoring.thresholds.throttledShare=25`:                                 false,
		`affinity={"nodeAfinity":{}}`:                                             false,
		`labelRules=[{"name":"a"}]`:                                               false,
		`labelRules=[{"name":"a","label":"a: b"}]`:                                false,
		`labelRules=[{"name":"a","label":"a","x":1}]`:                             false,
		`labelRules=[{"name":"a","label":"a","tolerations":[{"operator":"In"}]}]`: false,
		`labelRules=[{"name":"a","label":"x.io/a=b","nodeSelector":"p=q","tolerations":[{"key":"k"}]}]`: true,
		`labelRules=[{"name":"a","label":"a","nodeSelector":{"matchLabels":{"p":"q"}}}]`:                true,
	} {
		// --set would outrank --set-json.
		base := writeFile(t, "values.yaml", "{cloud: aws, loadBalancers: none, clusterCIDR: 10.244.0.0/16, image: {repository: r}}")
		out, err := tryHelm(t, os.DevNull, "template", chartDir, "--values="+base, "--set-json="+set)
		name := set[:strings.IndexAny(set, ".=")]
		if valid != (err == nil) || !valid && !strings.Contains(out, name) {
			t.Errorf("%s: %v, %.300q; valid = %t", set, err, out, valid)
		}
	}
}
