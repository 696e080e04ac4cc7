package e2e

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

var selftestCIDR = netip.MustParsePrefix("192.0.2.0/28")

// selftest runs with the chart's service account, and requires the exit code, parts of the output, and that no route is left.
func (s *scenario) selftest(wantCode int, flags string, parts ...string) string {
	s.t.Helper()
	result, err := s.Run(s.t.Context(), slices.Concat([]string{"selftest"}, s.Args(s.Kubeconfig), strings.Fields("--cluster-cidr="+clusterRanges+" "+flags))...)
	s.must(err)
	if out := result.Stdout + result.Stderr; result.ExitCode != wantCode || !containsAll(out, parts...) {
		s.t.Errorf("selftest %s: exit code %d, want %d with %q:\n%s", flags, result.ExitCode, wantCode, parts, out)
	}
	if left := s.Cloud.RoutesTo(selftestCIDR); len(left) > 0 {
		s.t.Fatalf("selftest %s left %+v", flags, left)
	}
	return result.Stdout
}

func TestSelftestBesideAManager(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		tables := 1
		if s.onAWS() {
			s.Cloud.AddTable(mockcloud.Table{Tags: mockcloud.ClusterTags(s.ClusterName)})
			tables++
		}
		s.start("--stale-read-window=1s")
		nodes := s.inService(2)
		s.await("each node's route in each table", func() bool { return s.Cloud.Count(mockcloud.RouteCreates) >= tables*len(nodes) })
		s.Cloud.ResetCalls()
		s.selftest(0, "", "Would route 192.0.2.0/28", "--yes")
		s.expectCalls(mockcloud.Writes, 0)

		s.t.Log(s.selftest(0, "--yes", "create", "read back", "repeat the create", "re-point", "delete", "Passed"))
		// Had the manager touched the route, there would be more deletes.
		s.expectCalls(mockcloud.RouteDeletes, tables)
		s.expectCalls(mockcloud.Writes, s.Cloud.Count(mockcloud.RouteWrites))

		s.selftest(2, "--yes --cidr=10.244.250.0/28", "overlaps the cluster CIDR")
		s.selftest(2, "--yes --cidr=192.0.2.1/28", "not a CIDR")
		theirs := netip.MustParsePrefix("198.51.100.0/28")
		s.Cloud.AddRoute(mockcloud.Route{Destination: theirs, Gateway: s.gateway()})
		s.selftest(2, "--yes --cidr="+theirs.String(), "choose another CIDR")
		// A hand-made way to a real network, through one of the nodes.
		s.Cloud.AddRoute(mockcloud.Route{Destination: netip.MustParsePrefix("172.31.0.0/24"), VM: nodes[0].VM.ID})
		s.selftest(2, "--yes --cidr=172.31.0.0/24", "choose another CIDR")
		s.selftest(2, "--yes --cidr=10.50.0.0/16", "not reserved for documentation")
		s.Cloud.AddRoute(mockcloud.Route{Destination: netip.MustParsePrefix("192.0.2.0/24"), Gateway: s.gateway()})
		s.selftest(2, "--yes", "choose another CIDR")
		s.expectCalls(mockcloud.RouteDeletes, tables)
	})
}

func TestSelftestNamesWhatFails(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		node := s.vendorsNode("a", fixedRange(0), true)
		during := func(fault mockcloud.Fault, flags string, parts ...string) string {
			defer s.Cloud.Inject(fault).Lift()
			return s.selftest(1, "--yes "+flags, parts...)
		}
		during(mockcloud.Fault{On: mockcloud.RouteWrites, Lose: true}, "--timeout=5s", "it was lost")
		during(mockcloud.Fault{On: mockcloud.RouteWrites, Hang: true}, "--timeout=3s", "no answer within --timeout")
		report := during(mockcloud.Fault{On: mockcloud.Writes, Fail: mockcloud.Denied}, "-o=json", "denied", "read-only")
		during(mockcloud.Fault{On: mockcloud.RouteReads, Stale: 4 * time.Second}, "--stale-read-window=500ms", "more than --stale-read-window", "clean up")
		if !s.onAWS() {
			s.Cloud.UpdateVM(node.VM.ID, func(vm *mockcloud.VM) { vm.Forwarding = false })
			report += s.selftest(1, "--yes -o=json --timeout=5s", "has a warning")
		}
		for _, identifier := range []string{node.VM.ID + `"`, s.Cloud.Layout().Table, "mock-project", "123456789012", "i-0", "eni-"} {
			if strings.Contains(report, identifier) {
				s.t.Errorf("the report has %q:\n%s", identifier, report)
			}
		}
	})
}

func TestSelftestCleansUpAfterASignal(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.vendorsNode("a", fixedRange(0), true)
		// s.await would give up once the first process has ended.
		awaitUnwatched := func(holds func() bool) {
			s.must(wait.PollUntilContextTimeout(s.t.Context(), 50*time.Millisecond, rig.Patience, true, func(context.Context) (bool, error) { return holds(), nil }))
		}
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			// It cannot get past the read-back.
			frozen := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: time.Now()})
			process, err := s.StartManager(s.t.Context(), rig.ManagerOptions{Args: append([]string{"selftest", "--yes"}, s.Args(s.Kubeconfig)...)})
			s.must(err)
			awaitUnwatched(func() bool { return len(s.Cloud.RoutesTo(selftestCIDR)) > 0 })
			reads := frozen.Hits()
			awaitUnwatched(func() bool { return frozen.Hits() >= reads+2 })
			process.Signal(signal)
			frozen.Lift()
			code, err := process.Wait(s.t.Context())
			s.must(err)
			if left := len(s.Cloud.RoutesTo(selftestCIDR)) > 0; code == 0 || left != (signal == syscall.SIGKILL) {
				s.t.Fatalf("after %s: exit code %d, route left: %t\n%s", signal, code, left, process.Log())
			}
		}
		s.selftest(0, "--yes", "delete a leftover")
	})
}
