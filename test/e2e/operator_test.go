package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// commandOutput is the documented JSON of all four commands.
type commandOutput struct {
	Findings  []findingOutput
	Writes    []struct{ Action, Destination, Target string }
	Gates     []struct{ Action, Node string }
	Nodes     []struct{ Action, Node, Cause, Message, Remedy string }
	LeftAlone []routeOutput
	Problems  []struct {
		Node      string
		Available bool
	}
}

type (
	findingOutput struct{ Check, Status, Detail, Remedy string }
	routeOutput   struct{ Destination, Target, Reason string }
)

// finding is zero if check made none of that name.
func (o commandOutput) finding(check string) findingOutput {
	for _, finding := range o.Findings {
		if finding.Check == check {
			return finding
		}
	}
	return findingOutput{}
}

func (s *scenario) command(kubeconfig string, wantCode int, args ...string) (out commandOutput) {
	s.t.Helper()
	result, err := s.Run(s.t.Context(), slices.Concat(s.Args(kubeconfig), []string{"--cluster-cidr=" + clusterRanges, "-o=json"}, args)...)
	s.must(err)
	if err := json.Unmarshal([]byte(result.Stdout), &out); err != nil || result.ExitCode != wantCode {
		s.t.Fatalf("%v: %v, exit code %d, want %d\n%s%s", args, err, result.ExitCode, wantCode, result.Stdout, result.Stderr)
	}
	return out
}

// readOnly runs a command as an administrator, and fails the test if it writes anything.
func (s *scenario) readOnly(wantCode int, args ...string) commandOutput {
	s.t.Helper()
	proxy, err := s.Cluster.NewProxy(s.Cluster.Kubeconfig)
	s.must(err)
	defer proxy.Close()
	writes := s.Cloud.Count(mockcloud.Writes)
	out := s.command(proxy.Kubeconfig, wantCode, args...)
	s.expectCalls(mockcloud.Writes, writes)
	for _, request := range proxy.Requests() {
		// An access review is a question, and nothing stores it.
		if request.Method != http.MethodGet && !strings.HasSuffix(request.Path, "accessreviews") {
			s.t.Errorf("%v sent %+v", args, request)
		}
	}
	return out
}

// vendorsNode registers a node that another manager has initialised and called available.
func (s *scenario) vendorsNode(name string, podCIDR netip.Prefix, routed bool) *rig.Node {
	s.t.Helper()
	s.excuse(name)
	vm := s.AddVM(mockcloud.VM{Name: name, Forwarding: true})
	node := s.register(vm, cluster.NodeSpec{PodCIDRs: texts(podCIDR), ProviderID: vm.ProviderID, Initialized: true})
	s.writeCondition(name, corev1.ConditionFalse, "RouteCreated")
	if routed {
		s.seedRoute(podCIDR, vm, node.UID)
	}
	return node
}

func TestPlanIsWhatTheManagerThenDoes(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		healthy, unrouted := s.vendorsNode("healthy", fixedRange(0), true), s.vendorsNode("unrouted", fixedRange(1), false)
		s.seedDeadRoute(fixedRange(2))
		heir := s.join("heir", fixedRange(2))
		s.seedDeadRoute(fixedRange(3))
		s.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: fixedRange(4), Gateway: s.gateway()})

		first := s.readOnly(1, "plan")
		planned := map[string]int{}
		for _, write := range first.Writes {
			planned[write.Destination]++
			if write.Action == "replace" && !s.onAWS() {
				planned[write.Destination]++ // A delete, then an insert.
			}
		}
		if fmt.Sprint(first.Problems, first.Gates) != "[{unrouted true}] [{close heir} {open heir}]" {
			s.t.Errorf("the plan is %+v", first)
		}

		manager := s.start()
		s.awaitUsable(healthy, unrouted, heir)
		s.awaitNoRoute(fixedRange(3))
		s.idle()
		s.stop(manager)
		written := map[string]int{}
		for _, call := range s.Cloud.Calls(mockcloud.Writes) {
			key := "" // Forwarding has no destination.
			if call.Destination.IsValid() {
				key = call.Destination.String()
			}
			written[key]++
		}
		if !maps.Equal(planned, written) || len(planned) < 3 {
			s.t.Errorf("writes by range: planned %v, made %v", planned, written)
		}
		if second := s.readOnly(0, "plan"); len(second.Writes)+len(second.Gates)+len(second.Nodes)+len(second.Problems) > 0 {
			s.t.Errorf("the second plan is %+v", second)
		}
	})
}

func TestExplainNamesTheTrueCause(t *testing.T) {
	t.Parallel()
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, rig.Options{Kind: kind, ControlPlane: cluster.Options{ManualPodCIDRs: true}})
			s.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: fixedRange(4), Gateway: s.gateway()})
			manager := s.start()
			stopped, forwarding, lacking := s.join("stopped", fixedRange(0)), s.join("forwarding", fixedRange(1)), s.join("lacking", fixedRange(2))
			s.awaitUsable(stopped, forwarding, lacking)
			s.Cloud.SetState(stopped.VM.ID, mockcloud.Stopped)
			s.join("no-range")
			s.register(mockcloud.VM{Name: "no-id"}, cluster.NodeSpec{PodCIDRs: texts(fixedRange(3))})
			s.join("outside", netip.MustParsePrefix("10.9.0.0/24"))
			s.join("foreign", fixedRange(4))
			s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Destination: fixedRange(5), Fail: mockcloud.Denied})
			s.awaitGated(s.join("denied", fixedRange(5)), plan.CauseDenied)
			s.Cloud.SetRouteQuota(1)
			s.awaitGated(s.join("quota", fixedRange(6)), plan.CauseQuota)
			s.stop(manager)

			s.Cloud.UpdateVM(forwarding.VM.ID, func(vm *mockcloud.VM) { vm.Forwarding = false })
			table := s.Cloud.Layout().Table
			if s.onAWS() {
				table = s.Cloud.AddTable(mockcloud.Table{Subnets: s.Cloud.Layout().Subnets[1:2], Tags: mockcloud.ClusterTags(s.ClusterName)})
			} else {
				s.removeRoutesTo(fixedRange(2))
			}
			want := map[string]plan.Cause{
				"stopped": plan.CauseVMStopped, "forwarding": plan.CauseForwardingOff, "lacking": plan.CausePending,
				"no-range": plan.CauseNoPodRange, "no-id": plan.CauseNoProviderID, "outside": plan.CauseOutsideCluster,
				"foreign": plan.CauseForeignRoute, "denied": plan.CauseDenied, "quota": plan.CauseQuota,
			}
			got := map[string]plan.Cause{}
			for _, node := range s.readOnly(1, "explain").Nodes {
				if got[node.Node] = plan.Cause(node.Cause); node.Remedy == "" {
					t.Errorf("%s has no remedy", node.Node)
				}
			}
			if !maps.Equal(got, want) {
				t.Errorf("causes = %v, want %v", got, want)
			}
			if one := s.readOnly(1, "explain", "lacking").Nodes; len(one) != 1 || !containsAll(one[0].Message, table, "has no route") {
				t.Errorf("explain lacking = %+v, want table %s named", one, table)
			}
		})
	}
}

func TestCheckFindsWhatWouldGoWrong(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.vendorsNode("healthy", fixedRange(0), true)
		s.readOnly(0, "check", "--service-account=kube-system/routegate")

		services, daemonSets := s.Client.CoreV1().Services("default"), s.Client.AppsV1().DaemonSets("default")
		_, err := services.Create(s.t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "shop"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		s.must(err)
		defer func() { s.must(services.Delete(s.t.Context(), "shop", metav1.DeleteOptions{})) }()
		proxy := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "proxy"}}, Spec: cluster.Pod("proxy").Spec}
		proxy.Spec.HostNetwork, proxy.Spec.NodeSelector = true, map[string]string{"no": "node"}
		_, err = daemonSets.Create(s.t.Context(), &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"},
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: proxy.Labels}, Template: proxy},
		}, metav1.CreateOptions{})
		s.must(err)
		defer func() { s.must(daemonSets.Delete(s.t.Context(), "kube-proxy", metav1.DeleteOptions{})) }()
		s.joinVM(s.Cloud.AddVM(mockcloud.VM{Name: "deaf"}), fixedRange(1))

		want := []string{"kubernetes-permissions", "load-balancers", "network-daemonsets", "range-overlap"}
		if !s.onAWS() {
			want = append(want, "forwarding")
		}
		findings := s.readOnly(1, "check", "--service-account=default/nobody", "--cluster-cidr=10.0.0.0/8").Findings
		for _, check := range want {
			if !slices.ContainsFunc(findings, func(f findingOutput) bool {
				return f.Check == check && (f.Status == "failed" || f.Status == "warning") && f.Remedy != ""
			}) {
				s.t.Errorf("%s does not fail with a remedy: %+v", check, findings)
			}
		}
	})
}

func TestAMistypedFlagIsNamed(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.vendorsNode("healthy", fixedRange(0), true)
		typos := map[string]string{"--cluster-cidr=10.245.0.0/16": "--cluster-cidr is [10.245.0.0/16]"}
		if !s.onAWS() {
			typos["--cluster-name=typo"] = "Use --cluster-name=" + s.ClusterName
		}
		for typo, want := range typos {
			for _, command := range []string{"check", "plan"} {
				result, err := s.Run(s.t.Context(), append(s.Args(s.Cluster.Kubeconfig), command, "--cluster-cidr="+clusterRanges, typo)...)
				s.must(err)
				// The GCE backend logs a wrong name, and no log line belongs in a command's output.
				if result.ExitCode != 1 || !strings.Contains(result.Stdout, want) || strings.Contains(result.Stderr, ".go:") {
					s.t.Errorf("%s %s: exit code %d\n%s%s", command, typo, result.ExitCode, result.Stdout, result.Stderr)
				}
			}
			manager := s.start(typo)
			s.await("the manager's warning of "+typo, func() bool { return strings.Contains(manager.Log(), want) })
			s.idle()
			s.stop(manager)
			if warnings := strings.Count(manager.Log(), want); warnings != 1 {
				s.t.Errorf("%s: %d warnings", typo, warnings)
			}
		}
	})
}

func TestCleanupAfterTheAPIServerIsGone(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: fixedRange(4), Gateway: s.gateway()})
		others := len(s.Cloud.Routes())
		s.vendorsNode("live", fixedRange(0), true)
		s.seedDeadRoute(fixedRange(1))
		s.readOnly(1, "cleanup")

		proxy, err := s.Cluster.NewProxy(s.Cluster.Kubeconfig)
		s.must(err)
		proxy.Close()
		for _, step := range []struct {
			flag       string
			code, left int
		}{{"--yes", 1, 1}, {"--include-in-use", 0, 0}, {"--include-in-use", 0, 0}} {
			s.command(proxy.Kubeconfig, step.code, "cleanup", "--yes", step.flag)
			if routes := s.Cloud.Routes(); len(routes) != others+step.left || len(s.Cloud.RoutesTo(fixedRange(4))) != 1 {
				s.t.Fatalf("after %s, the routes are %v", step.flag, routes)
			}
		}
		s.expectCalls(mockcloud.Writes, 2)
	})
}

func TestCleanupDoesNotTakeARefusalForAClusterThatIsGone(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.vendorsNode("live", fixedRange(0), true)
		forbidden, err := s.Cluster.ServiceAccountKubeconfig(s.t.Context(), "default", "default")
		s.must(err)
		for _, flag := range []string{"--kubeconfig=" + forbidden, "--context=typo"} {
			result, err := s.Run(s.t.Context(), append(s.Args(s.Kubeconfig), "cleanup", "--yes", "--include-in-use", flag)...)
			s.must(err)
			if result.ExitCode != 2 || !strings.Contains(result.Stderr, "--kubeconfig="+os.DevNull) {
				s.t.Errorf("%s: exit code %d: %s", flag, result.ExitCode, result.Stderr)
			}
		}
		s.expectCalls(mockcloud.Writes, 0)
		s.command(os.DevNull, 0, "cleanup", "--yes", "--include-in-use")
		s.expectCalls(mockcloud.Writes, 1)
	})
}

func TestMistypedCommandIsCouldNotTell(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		result, err := s.Run(s.t.Context(), "pln")
		s.must(err)
		if result.ExitCode != 2 {
			s.t.Errorf("exit code %d: %s", result.ExitCode, result.Stderr)
		}
	})
}
