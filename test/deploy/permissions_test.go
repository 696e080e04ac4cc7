package deploy

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func shippedPermissions(t *testing.T, kind mockcloud.Kind) []string {
	t.Helper()
	return permissionsIn(t, map[mockcloud.Kind]string{mockcloud.AWS: "aws-policy.json", mockcloud.GCE: "gce-role.yaml"}[kind])
}

func permissionsIn(t *testing.T, file string) []string {
	t.Helper()
	var definition struct {
		Statement           []struct{ Action []string }
		IncludedPermissions []string
	}
	check(t, yaml.Unmarshal([]byte(readFile(t, manifestsDir+"iam/"+file)), &definition))
	permissions := definition.IncludedPermissions
	for _, statement := range definition.Statement {
		permissions = append(permissions, statement.Action...)
	}
	slices.Sort(permissions)
	return slices.Compact(permissions)
}

func TestShippedPermissionsAreEnoughAndAllUsed(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind})
		shipped := shippedPermissions(t, kind)
		s.Cloud.Allow(shipped...)
		manager := s.start(rig.ManagerOptions{Flags: brisk, Env: []string{"AWS_ENDPOINT_URL_EC2=" + withoutZoneIDs(s)}})

		s.serve(cluster.NodeSpec{Name: "plain"})
		if kind == mockcloud.AWS {
			useRareAWSPermissions(s)
		} else {
			// A create whose answer is lost is settled by reading the route.
			s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Times: 1, AfterWrite: true, Error: &mockcloud.Error{Status: 409, Code: "alreadyExists"}})
		}
		s.terminate(s.serve(cluster.NodeSpec{Name: "goes"}))
		result, err := s.Run(t.Context(), append([]string{"check"}, s.Args(s.Cluster.Kubeconfig)...)...)
		if err != nil || result.ExitCode != 0 {
			t.Errorf("check: %v, exit code %d:\n%s%s", err, result.ExitCode, result.Stdout, result.Stderr)
		}

		if diff := cmp.Diff(shipped, s.Cloud.PermissionsUsed()); diff != "" {
			t.Errorf("permissions (-shipped +used):\n%s", diff)
		}
		denied, err := manager.Metric(t.Context(), "routegate_cloud_calls_total", `outcome="denied"`)
		check(t, err)
		if denied > 0 {
			t.Errorf("the cloud denied %v calls", denied)
		}
	})
}

// useRareAWSPermissions joins an accelerated instance with two interfaces, whose range a dead route holds.
func useRareAWSPermissions(s stage) {
	podCIDR := netip.MustParsePrefix("10.244.255.0/24")
	s.Cloud.AddRoute(mockcloud.Route{Destination: podCIDR, Interface: "eni-0000000000000dead"})
	vm := s.AddVM(mockcloud.VM{Name: "large", Type: "p5.48xlarge", Topology: []string{"nn-1", "nn-2"}, Interfaces: make([]mockcloud.Interface, 2)})
	_, err := s.JoinVM(s.t.Context(), vm, cluster.NodeSpec{PodCIDRs: []string{podCIDR.String()}})
	check(s.t, err)
	check(s.t, s.AwaitUsable(s.t.Context(), vm.Name))
}

// withoutZoneIDs returns the address of an EC2 whose instances lack their zone's ID, so that it has to be looked up.
func withoutZoneIDs(s stage) string {
	target, err := url.Parse(s.Cloud.URL())
	check(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		// Clients skip an unknown element, and this one keeps the length.
		response.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("availabilityZoneId>"), []byte("availabilityZoneXx>"))))
		return err
	}
	server := httptest.NewServer(proxy)
	s.t.Cleanup(server.Close)
	return server.URL
}
