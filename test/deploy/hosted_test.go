//go:build helm

package deploy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestChartHosted(t *testing.T) {
	hosting, err := cluster.Start(t.Context(), cluster.Options{})
	check(t, err)
	t.Cleanup(hosting.Stop)
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		prod := newStage(t, rig.Options{Kind: kind, ClusterName: "prod"})
		cloud := prod.Cloud
		prod2 := newStage(t, rig.Options{Cloud: cloud, ClusterName: "prod-2", ControlPlane: cluster.Options{ClusterCIDR: "10.245.0.0/16"}})
		cloud.Inject(mockcloud.Fault{On: mockcloud.Metadata, Fail: mockcloud.Disconnect})

		host(prod, hosting)
		neighbour := host(prod2, hosting)
		prod.serve(cluster.NodeSpec{Name: "prod-a"})
		prod2.serve(cluster.NodeSpec{Name: "prod-2-a"})

		// With its own manager away, prod-2's dead route is there for prod's to mistake.
		dead := prod2.serve(cluster.NodeSpec{Name: "prod-2-dead"})
		_, err := neighbour.Stop(t.Context())
		check(t, err)
		prod2.endVM(dead)
		prod.terminate(prod.serve(cluster.NodeSpec{Name: "prod-dead"}))
		if len(cloud.RoutesTo(prod2.rangeOf(dead.Name))) != 1 {
			t.Error("prod deleted a dead route of prod-2")
		}
		_, err = neighbour.Restart(t.Context())
		check(t, err)
		prod2.awaitGone(dead)

		for s, node := range map[stage]string{prod: "prod-a", prod2: "prod-2-a"} {
			writes := slices.DeleteFunc(cloud.Calls(mockcloud.RouteWrites), func(call mockcloud.Call) bool { return call.Destination != s.rangeOf(node) })
			if err := s.Watcher.Usable(node); err != nil || len(writes) != 1 {
				t.Errorf("%s: %v, and %d writes to its route; want it usable after one", node, err, len(writes))
			}
		}
		if calls := cloud.Count(mockcloud.Metadata); calls > 0 {
			t.Errorf("%d requests went to the hosting node's metadata server", calls)
		}
	})
}

// host installs routegate for a stage's cluster as docs/guides/managed.md says, and waits until it leads.
func host(s stage, hosting *cluster.Cluster, flags ...string) *rig.Manager {
	t, kind := s.t, string(s.Cloud.Kind())
	example, namespace := "hosted-"+kind, s.ClusterName+"-"+kind

	identity := renderExample(s, example, "routegate", metav1.NamespaceSystem, "--set=hosted.enabled=false")
	identity.installRBAC(t, s.Cluster)
	check(t, s.Cluster.Apply(t.Context(), []byte(identity.text), "PriorityClass"))
	_, err := hosting.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	check(t, err)
	rendered := renderExample(s, example, "routegate", namespace, flags...)
	rendered.files["served-kubeconfig"] = map[string]string{"kubeconfig": readFile(t, s.Kubeconfig)}
	exchange := startTokenExchange(t)
	rendered.files["federation"] = map[string]string{"credentials.json": fmt.Sprintf(federationFile, exchange)}
	if rendered.deployment.Spec.Template.Spec.HostNetwork {
		t.Error("a hosted pod is on the host's network")
	}

	options := rendered.pod(t, hosting)
	// The example's credentials must do, without the mock's keys.
	options.Env = append(options.Env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_ENDPOINT_URL_STS="+exchange)
	options.Flags = brisk
	manager := s.start(options)
	eventually(t, "the lease in the hosting cluster", func() bool { return holderOf(t, hosting, namespace, "routegate") != "" })
	if holder := s.leader() + holderOf(t, s.Cluster, metav1.NamespaceSystem, "routegate"); holder != "" {
		t.Errorf("%s holds a lease in the served cluster", holder)
	}
	t.Cleanup(func() { checkNothingForbidden(t, manager) })
	return manager
}

const federationFile = `{
	"type": "external_account",
	"audience": "//iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools/my-pool/providers/my-provider",
	"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
	"token_url": %q,
	"credential_source": {"file": "/var/run/secrets/cloud/token"}
}`

// startTokenExchange trades a pod's token for either cloud's credentials, and returns its URL.
func startTokenExchange(t *testing.T) string {
	exchange := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("subject_token") != "":
			fmt.Fprint(w, `{"access_token":"federated","token_type":"Bearer","expires_in":3600}`)
		case r.FormValue("WebIdentityToken") != "":
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>ASIAFEDERATED</AccessKeyId><SecretAccessKey>mock</SecretAccessKey><SessionToken>mock</SessionToken>
				<Expiration>%s</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, time.Now().Add(time.Hour).Format(time.RFC3339))
		default:
			http.Error(w, "no token to exchange", http.StatusBadRequest)
		}
	}))
	t.Cleanup(exchange.Close)
	return exchange.URL
}
