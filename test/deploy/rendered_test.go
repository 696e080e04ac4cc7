package deploy

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// plainYAML is the shipped file, edited as docs/getting-started/install.md says.
func plainYAML(s stage) *manifest {
	text := readFile(s.t, manifestsDir+string(s.Cloud.Kind())+".yaml")
	return parseManifest(s.t, strings.ReplaceAll(text, "--cluster-name=kubernetes", "--cluster-name="+s.ClusterName))
}

// runPlainYAML runs the pod on a VM whose metadata tells it all about the cluster.
func runPlainYAML(s stage, flags ...string) *rig.Manager {
	s.Cloud.SetMetadataVM(s.AddVM(mockcloud.VM{Name: "control"}).Name)
	options := plainYAML(s).pod(s.t, s.Cluster)
	options.Flags = flags
	if s.Cloud.Kind() == mockcloud.GCE {
		// Only a config can point the GCE backend at the mock.
		config := writeFile(s.t, "cloud.conf", "[global]\napi-endpoint = "+s.Cloud.URL()+"/compute/v1/\n")
		options.Flags = append(options.Flags, "--cloud-config="+config)
	}
	return s.start(options)
}

func TestRenderedDeploymentServesNodes(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind, ClusterName: "prod"})
		manager := runPlainYAML(s, brisk...)
		s.serve(cluster.NodeSpec{Name: "amd64"})
		// Where the pod cannot run, routes are still due.
		s.serve(cluster.NodeSpec{Name: "windows", OS: "windows"})
		s.terminate(s.serve(cluster.NodeSpec{Name: "s390x", Arch: "s390x"}))
		s.awaitEvent("s390x", "DeletingNode")

		if status := anonymousGet(t, manager, "/metrics"); status != http.StatusForbidden {
			t.Errorf("/metrics with no token: status %d, want 403", status)
		}
		page, err := manager.Get(t.Context(), "/metrics")
		check(t, err)
		checkQueriesAreServed(t, page, false)
		checkNothingForbidden(t, manager)
	})
}

func TestProbesWhileTheCloudIsDown(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind})
		container := plainYAML(s).container()
		probeDuring := func(outage *mockcloud.Injection, manager *rig.Manager, ready bool) {
			t.Helper()
			eventually(t, "the manager to meet the outage", func() bool { return outage.Hits() > 2 })
			for path, passes := range map[string]bool{container.LivenessProbe.HTTPGet.Path: true, container.ReadinessProbe.HTTPGet.Path: ready} {
				if status := anonymousGet(t, manager, path); (status == http.StatusOK) != passes {
					t.Errorf("%s during an outage: status %d", path, status)
				}
			}
			outage.Lift()
		}
		outage := s.Cloud.Inject(mockcloud.Fault{Fail: mockcloud.Outage})
		manager := runPlainYAML(s, brisk...)
		// Only on AWS does discovery need the cloud's API, without which the replica cannot lead.
		probeDuring(outage, manager, kind == mockcloud.GCE)
		s.serve(cluster.NodeSpec{Name: "a"})
		probeDuring(s.Cloud.Inject(mockcloud.Fault{Fail: mockcloud.Outage}), manager, true)
	})
}

// The manager's own account may do only what a vendor's manifest must grant
// for this flag. Every write to a Node goes through Kubernetes' built-in roles.
func TestSwappingOnlyTheBinary(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind})
		check(t, s.Cluster.Apply(t.Context(), []byte(readFile(t, "testdata/vendor-rbac.yaml"))))
		kubeconfig, err := s.Cluster.ServiceAccountKubeconfig(t.Context(), "kube-system", "vendor")
		check(t, err)
		manager := s.start(rig.ManagerOptions{
			Args:  s.Args(kubeconfig),
			Flags: slices.Concat(brisk, []string{"--use-service-account-credentials", "--allocate-node-cidrs", "--configure-cloud-routes", "--v=2"}),
		})
		s.serve(cluster.NodeSpec{Name: "stays"})
		s.terminate(s.serve(cluster.NodeSpec{Name: "goes"}))
		s.awaitEvent("goes", "DeletingNode")
		checkNothingForbidden(t, manager)
	})
}

// anonymousGet asks as a kubelet's probe does.
func anonymousGet(t *testing.T, manager *rig.Manager, path string) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("https://127.0.0.1:%d%s", manager.Port, path))
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}
