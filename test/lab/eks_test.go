//go:build lab

package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	certutil "k8s.io/client-go/util/cert"
	nodecontroller "k8s.io/cloud-provider/controllers/node"
	controllersmetrics "k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/routegate/routegate/internal/testing/stock"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/aws"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// eksValues replace only what the example cannot know: the addresses of the API server and the cloud, the image and the cluster's ID.
const eksValues = `apiServer: https://%[1]s:6443
cloudConfig: %[2]q
image: {repository: %[3]s/routegate, tag: %[4]q, pullPolicy: Never}
env:
  - {name: AWS_ENDPOINT_URL, value: "%[5]s"}
  - {name: AWS_ENDPOINT_URL_STS, value: "%[5]s"}
  - {name: AWS_EC2_METADATA_SERVICE_ENDPOINT, value: "%[5]s"}
`

func TestEKSLikeControlPlaneCallsAWebhookOnThePodNetwork(t *testing.T) {
	long(t)
	if cloudKind() != mockcloud.AWS {
		t.Skip("EKS is on AWS")
	}
	discard()
	ctx := t.Context()
	l, err := startLab(ctx, options{clusterCIDR: ipv4Pods, managed: true})
	check(t, err)
	c := &cluster{lab: l}
	current = c
	t.Cleanup(discard)
	c.reportFailure(t)
	c.runStockNodeController(t)
	var workers []*machine
	for _, name := range []string{"worker-1", "worker-2"} {
		m, err := c.newMachine(ctx, c.launch(name), append([]string{"routegate.oci.tar"}, workerImages...))
		check(t, err)
		check(t, m.join(ctx))
		workers = append(workers, m)
	}
	callWebhook := c.addWebhook(t, workers[1].Name)
	awaitAnswer := func(what, want string) {
		t.Helper()
		check(t, await(ctx, what, func() error {
			if err := callWebhook(); err == nil || !strings.Contains(err.Error(), want) {
				return fmt.Errorf("the request ended with: %w", err)
			}
			return nil
		}))
	}

	for _, m := range workers {
		if node := awaitNode(t, m, "initialised", func(node *corev1.Node) bool { return node.Spec.ProviderID != "" }); !gated(node) || len(node.Spec.PodCIDRs) > 0 {
			t.Fatalf("without routegate, %s has %s and the pod CIDRs %v", m.Name, rig.Describe(node), node.Spec.PodCIDRs)
		}
	}
	awaitAnswer("the call to fail without routegate", "failed calling webhook")

	values := filepath.Join(c.dir, "eks.yaml")
	check(t, writeFile(values, fmt.Sprintf(eksValues, c.addressOf(c.controlPlane.VM), c.cloudConfig(), registry, os.Getenv("VERSION"), c.cloud.URL())))
	_, err = c.helm(ctx, "install", release, filepath.Join(c.root, "manifests/chart"),
		"--values", filepath.Join(c.root, "manifests/examples/eks/values.yaml"), "--values", values)
	check(t, err)
	var podCIDRs []netip.Prefix
	for _, m := range workers {
		podCIDRs = append(podCIDRs, rig.PodCIDRs(awaitNode(t, m, "in service", inService))...)
	}
	if nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{}); err != nil || len(nodes.Items) != 2 || len(slices.Compact(slices.Clone(podCIDRs))) != 2 {
		t.Fatalf("want only the two workers, with a pod CIDR each: %v, %v", podCIDRs, err)
	}
	// The address is one of the second worker's /24, and nothing on the way has rewritten the caller's.
	awaitAnswer("the webhook's own answer", fmt.Sprintf("%s called %s", c.addressOf(c.controlPlane.VM), strings.TrimSuffix(podCIDRs[1].Addr().String(), "0")))

	// The webhook's pod goes on running, so this shows that the call went by routegate's route.
	_, err = c.helm(ctx, "uninstall", release, "--wait", "--cascade=foreground")
	check(t, err)
	c.cloud.RemoveRoutes(func(route mockcloud.Route) bool { return slices.Contains(podCIDRs, route.Destination) })
	awaitAnswer("the call to fail without the routes", "failed calling webhook")
}

// runStockNodeController initialises Nodes as EKS's own manager does, with Kubernetes' controller.
func (c *cluster) runStockNodeController(t *testing.T) {
	t.Helper()
	// Not the mock's whole environment: its proxy would refuse the requests to the API server.
	for _, setting := range c.cloud.Environ() {
		if name, value, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, value)
		}
	}
	backend, err := aws.New(t.Context(), providers.Config{File: "cloud.conf", Content: []byte(c.cloudConfig())})
	check(t, err)
	factory := informers.NewSharedInformerFactory(c.client, 0)
	controller, err := nodecontroller.NewCloudNodeController(factory.Core().V1().Nodes(), c.client, stock.New(backend), 5*time.Minute, 1, 1)
	check(t, err)
	factory.Start(t.Context().Done())
	go controller.RunWithContext(t.Context(), controllersmetrics.NewControllerManagerMetrics("eks"))
}

// addWebhook starts a webhook in an ordinary pod behind a Service, and returns a function that makes a request which the webhook judges.
func (c *cluster) addWebhook(t *testing.T, node string) (call func() error) {
	t.Helper()
	ctx, marked := t.Context(), metav1.ObjectMeta{Name: "webhook", Labels: map[string]string{"webhook": "called"}}
	certificate, key, err := certutil.GenerateSelfSignedCertKey("webhook.default.svc", nil, nil)
	check(t, err)
	_, err = c.createPod(ctx, node, corev1.RestartPolicyAlways, "webhook", string(certificate), string(key))
	check(t, err)
	_, err = c.client.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{ObjectMeta: marked, Spec: corev1.ServiceSpec{
		Selector: map[string]string{appLabel: node}, Ports: []corev1.ServicePort{{Port: 443, TargetPort: intstr.FromInt32(8443)}},
	}}, metav1.CreateOptions{})
	check(t, err)
	_, err = c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: marked,
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "webhook.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), TimeoutSeconds: new(int32(3)),
			ClientConfig:   admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: metav1.NamespaceDefault, Name: marked.Name}, CABundle: certificate},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: marked.Labels},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
	return func() error {
		_, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, &corev1.ConfigMap{ObjectMeta: marked}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
}
