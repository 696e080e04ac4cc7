package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

var logField = regexp.MustCompile(`(\w+)="([^"]*)"`)

func TestEachWriteIsLoggedForTheAudit(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		podCIDR := fixedRange(0)
		manager := s.start("--stale-read-window=1s", "--vm-not-found-wait=1s")
		s.inService(1)
		node := s.join("leaver", podCIDR)
		s.awaitUsable(node)
		route := s.Cloud.RoutesTo(podCIDR)[0]
		s.terminate(node)
		s.awaitNoRoute(podCIDR)

		logged := map[string]map[string]string{}
		s.await("a line for the create and the delete", func() bool {
			for line := range strings.Lines(manager.Log()) {
				fields := map[string]string{}
				for _, match := range logField.FindAllStringSubmatch(line, -1) {
					fields[match[1]] = match[2]
				}
				if strings.Contains(line, "Wrote to the cloud") && fields["destination"] == podCIDR.String() {
					logged[fields["action"]] = fields
				}
			}
			return len(logged) == 2
		})
		for action, fields := range logged {
			if !strings.HasSuffix(fields["table"], route.Table) || fields["route"] != route.Name || fields["requestID"] == "" {
				s.t.Errorf("the %s of %+v was logged with %v", action, route, fields)
			}
		}
		vm := map[mockcloud.Kind]string{mockcloud.AWS: node.VM.ID, mockcloud.GCE: node.VM.Name}[s.Cloud.Kind()]
		if fields := logged["create"]; fields["node"] != node.Name || !strings.HasSuffix(fields["newTarget"], vm) {
			s.t.Errorf("the create was logged with %v", fields)
		}
		hop := map[mockcloud.Kind]string{mockcloud.AWS: node.VM.Interfaces[0].ID, mockcloud.GCE: node.VM.Name}[s.Cloud.Kind()]
		if fields := logged["delete"]; fields["node"] != node.Name || !strings.HasSuffix(fields["oldHop"], hop) {
			s.t.Errorf("the delete was logged with %v", fields)
		}
	})
}

func TestEachDeleteOfCleanupIsPrintedForTheAudit(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		podCIDR := fixedRange(0)
		node := s.vendorsNode("live", podCIDR, true)
		route := s.Cloud.RoutesTo(podCIDR)[0]
		result, err := s.Run(s.t.Context(), append(s.Args(s.Cluster.Kubeconfig), "--cluster-cidr="+clusterRanges, "cleanup", "--yes", "--include-in-use", "-o=json")...)
		s.must(err)

		_, line, _ := strings.Cut(result.Stderr, "Deleted a route:")
		fields := map[string]string{}
		for _, match := range logField.FindAllStringSubmatch(line, -1) {
			fields[match[1]] = match[2]
		}
		vm := map[mockcloud.Kind]string{mockcloud.AWS: node.VM.ID, mockcloud.GCE: node.VM.Name}[s.Cloud.Kind()]
		hop := map[mockcloud.Kind]string{mockcloud.AWS: node.VM.Interfaces[0].ID, mockcloud.GCE: node.VM.Name}[s.Cloud.Kind()]
		if !strings.HasSuffix(fields["table"], route.Table) || fields["destination"] != podCIDR.String() || fields["route"] != route.Name ||
			!strings.HasSuffix(fields["oldTarget"], vm) || !strings.HasSuffix(fields["oldHop"], hop) || fields["requestID"] == "" {
			s.t.Errorf("the delete of %+v was printed as %q", route, result.Stderr)
		}
		var report struct{ Routes []struct{ RequestID string } }
		s.must(json.Unmarshal([]byte(result.Stdout), &report))
		if len(report.Routes) != 1 || report.Routes[0].RequestID != fields["requestID"] {
			s.t.Errorf("want the request ID %q in %s", fields["requestID"], result.Stdout)
		}
	})
}
