//go:build helm

package deploy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/internal/testing/manual"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// The test plays the vendor's part, so every write that the cloud or a Node gets is its own.
func TestChartShadow(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		// Not newStage: nodes take pods before they are routed, as they do under the vendor.
		s := stage{rig.ForTest(t, rig.Options{Kind: kind}), t}
		s.Cloud.Allow(permissionsIn(t, map[mockcloud.Kind]string{mockcloud.AWS: "aws-policy-read-only.json", mockcloud.GCE: "gce-role-read-only.yaml"}[kind])...)
		var old []*rig.Node
		for i := range 3 {
			old = append(old, s.joinUnderVendor(i))
			s.routeAsVendor(old[i])
		}
		rendered := parseManifest(t, helm(t, os.DevNull, "template", "routegate-shadow", chartDir, "--namespace=kube-system", "--set-file=cloudConfig="+s.ConfigFile,
			fmt.Sprintf("--set=mode=shadow,image.repository=registry.example/routegate,cloud=%s,clusterName=%s,clusterCIDR=%s", kind, s.ClusterName, s.Cluster.ClusterCIDR())))
		if strings.Contains(rendered.text, "patch") || strings.Contains(rendered.text, "delete]") {
			t.Errorf("the chart lets a shadow write:\n%s", rendered.text)
		}
		options := rendered.pod(t, s.Cluster)
		options.Flags = append(slices.Clip(brisk), "--shadow-wait=10s", "--gate-grace-period=1s")
		manager := s.start(options)
		awaitMetric := func(name, label string) {
			t.Helper()
			eventually(t, name+label, func() bool {
				value, _ := manager.Metric(t.Context(), "routegate_"+name, label)
				return value > 0
			})
		}
		awaitMetric("last_good_read_timestamp_seconds", `kind="routes"`)

		// A join that the vendor routes is early, and no disagreement.
		joined := s.joinUnderVendor(3)
		awaitMetric("shadow_early_nodes_total", "")
		s.routeAsVendor(joined)

		s.Cloud.RemoveRoutes(func(route mockcloud.Route) bool { return route.Destination == s.rangeOf(old[0].Name) })
		s.endVM(old[1])
		for _, action := range []string{"create", "close_gate", "delete_node"} {
			awaitMetric("shadow_disagreements_total", `action="`+action+`"`)
		}
		// The vendor deletes the Node after all, and forgets its route.
		check(t, s.Client.CoreV1().Nodes().Delete(t.Context(), old[1].Name, metav1.DeleteOptions{}))
		awaitMetric("shadow_disagreements_total", `action="delete"`)

		want := []string{"route 10.244.200.0/24 to", "gate of Node node-0\" reason=\"the node still takes pods: Route", "delete Node node-1", "delete the route for 10.244.201.0/24"}
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(manager.Log())), func(line string) bool { return !strings.Contains(line, "Shadow: disagreement") })
		if len(lines) != len(want) || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(strings.Join(lines, ""), text) }) {
			t.Errorf("want one disagreement for each of %q, got:\n%s", want, lines)
		}
		eventually(t, "check to report the shadow's figures", func() bool {
			result, err := s.Run(t.Context(), append([]string{"check", "-o=json", "--shadow"}, s.Args(s.Cluster.Kubeconfig)...)...)
			check(t, err)
			var out struct{ Shadow shadow.Report }
			check(t, json.Unmarshal([]byte(result.Stdout), &out))
			return out.Shadow.Disagreements == len(want) && out.Shadow.Joins == 1 && out.Shadow.EarlyNodes == 1 && out.Shadow.EarlySeconds > 0
		})
		if kind == mockcloud.AWS {
			result, err := s.Run(t.Context(), append([]string{"check", "--shadow"}, s.Args(s.Cluster.Kubeconfig)...)...)
			check(t, err)
			manual.Open(t, "docs/guides/shadow.md").Shows("kubectl routegate check | grep ^shadow",
				strings.Join(regexp.MustCompile(`(?m)^shadow.*`).FindAllString(result.Stdout, -1), "\n"))
		}

		checkNothingForbidden(t, manager)
		if log := manager.Log(); strings.Contains(log, "Wrote to the cloud") || strings.Contains(log, "Deleted the Node") {
			t.Errorf("the log tells of writes:\n%s", log)
		}
		for _, call := range s.Cloud.Calls(mockcloud.API) {
			if call.Code == "UnauthorizedOperation" || call.Code == "forbidden" {
				t.Errorf("the cloud denied %s", call.Op)
			}
		}
		if writes := s.Cloud.Count(mockcloud.Writes); writes > 0 {
			t.Errorf("the cloud got %d writes", writes)
		}
		if node := s.Watcher.Record(old[0].Name).Node; rig.HasTaint(node, rig.GateTaint) || s.leader() != "" {
			t.Errorf("the Node is %s, and the vendor's lease is held by %q", rig.Describe(node), s.leader())
		}
	})
}

// joinUnderVendor registers a Node that is initialised, and has no route yet.
func (s stage) joinUnderVendor(i int) *rig.Node {
	s.t.Helper()
	vm := s.AddVM(mockcloud.VM{Name: fmt.Sprint("node-", i), Forwarding: true})
	podCIDR := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(200 + i), 0}), 24)
	node, err := s.JoinVM(s.t.Context(), vm, cluster.NodeSpec{ProviderID: vm.ProviderID, Initialized: true, PodCIDRs: []string{podCIDR.String()}})
	check(s.t, err)
	eventually(s.t, "the watcher to see "+node.Name, func() bool { return s.Watcher.Record(node.Name).Exists() })
	return node
}

func (s stage) routeAsVendor(node *rig.Node) {
	s.t.Helper()
	route := mockcloud.Route{Destination: s.rangeOf(node.Name), VM: node.VM.ID}
	if s.Cloud.Kind() == mockcloud.GCE {
		route.Name, route.Description = s.ClusterName+"-"+string(node.UID), "k8s-node-route"
	}
	s.Cloud.AddRoute(route)
	_, err := s.Client.CoreV1().Nodes().PatchStatus(s.t.Context(), node.Name,
		fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"False","reason":"RouteCreated"}]}}`, corev1.NodeNetworkUnavailable))
	check(s.t, err)
}
