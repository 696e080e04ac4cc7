//go:build promtool

package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// These tests put a manager through a failure, and give promtool the series that it exported on the way.

func TestPromtoolPagesForANodeThatLostItsRoute(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.AWS})
	flags := append(slices.Clone(brisk), "--leader-elect=false")
	manager := s.start(rig.ManagerOptions{Flags: flags})
	s.serve(cluster.NodeSpec{Name: "healthy"})
	s.serve(cluster.NodeSpec{Name: "lost"})
	// A node that has never had a route has no pods to lose.
	s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Fail: mockcloud.Denied})
	s.join(cluster.NodeSpec{Name: "new"})
	var r recording
	r.scrape(s, manager, 10, `routegate_gated_nodes{cause="PermissionDenied"} 1`)

	s.Cloud.RemoveRoutes(func(route mockcloud.Route) bool { return route.Destination == s.rangeOf("lost") })
	r.scrape(s, manager, 1, "routegate_unrouted_nodes 1")
	_, err := manager.Stop(t.Context())
	check(t, err)
	manager = s.start(rig.ManagerOptions{Flags: append(flags, "--gate-grace-period=0s")})
	r.scrape(s, manager, 4, `routegate_gated_nodes{cause="PermissionDenied"} 2`, "routegate_unrouted_nodes 0")

	// The next leader finds the node gated, and never sees it in service. It goes by the gate's
	// having closed long after the Node was made, and a Node's creation cannot be dated back.
	_, err = manager.Stop(t.Context())
	check(t, err)
	_, err = s.Client.CoreV1().Nodes().PatchStatus(t.Context(), "lost", fmt.Appendf(nil,
		`{"status":{"conditions":[{"type":"NetworkUnavailable","lastTransitionTime":%q}]}}`, time.Now().Add(10*time.Minute).Format(time.RFC3339)))
	check(t, err)
	r.scrape(s, s.start(rig.ManagerOptions{Flags: flags}), 10, `routegate_gated_nodes{cause="PermissionDenied"} 2`)

	const summary = "Running pods are unreachable, because their node has no working route. Nodes: lost"
	r.expect(t, "RoutegatePodsUnreachable", "critical", map[int]string{9: "", 12: summary, 24: summary})
}

func TestPromtoolWarnsOfAStoppedVMUntilItFailsOver(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.GCE})
	flags := append(slices.Clone(brisk), "--leader-elect=false")
	manager := s.start(rig.ManagerOptions{Flags: flags})
	node := s.serve(cluster.NodeSpec{Name: "stopped"})
	var r recording
	r.scrape(s, manager, 10, "routegate_stopped_nodes 0")

	s.Cloud.SetState(node.VM.ID, mockcloud.Stopped)
	check(t, node.Die(t.Context()))
	r.scrape(s, manager, 10, `routegate_node_problem{node="stopped",problem="stopped"} 1`, `routegate_gated_nodes{cause="VMStopped"} 1`)
	_, err := manager.Stop(t.Context())
	check(t, err)
	manager = s.start(rig.ManagerOptions{Flags: append(flags, "--fail-over-stopped-nodes")})
	s.awaitEvent(node.Name, "OutOfService")
	r.scrape(s, manager, 10, "routegate_stopped_nodes 0")

	r.expect(t, "RoutegateVMStopped", "warning", map[int]string{
		12: "", 16: "A VM is stopped, and its StatefulSet pods and volumes cannot move. Nodes: stopped", 22: "",
	})
	r.expect(t, "RoutegatePodsUnreachable", "critical", map[int]string{16: ""})

	s.Cloud.SetState(node.VM.ID, mockcloud.Running)
	eventually(t, "the taint to be lifted", func() bool {
		return !rig.HasTaint(s.Watcher.Record(node.Name).Node, corev1.TaintNodeOutOfService)
	})
}

func TestPromtoolWarnsOfAGateThatStaysOff(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.AWS})
	var r recording
	for _, step := range []struct {
		flag, series string
		minutes      int
	}{
		{"--configure-cloud-routes=false", `routegate_mode{gate="off",probe="off"} 1`, 70},
		{"--gate=observe", `routegate_mode{gate="observe",probe="off"} 1`, 30},
		{"--gate=observe", `routegate_mode{gate="observe",probe="off"} 1`, 40},
		{"--gate=enforce", `routegate_mode{gate="enforce",probe="off"} 1`, 10},
	} {
		manager := s.start(rig.ManagerOptions{Flags: []string{step.flag}})
		r.scrape(s, manager, step.minutes, step.series)
		_, err := manager.Stop(t.Context())
		check(t, err)
		r.minutes = append(r.minutes, nil) // Nobody leads.
	}
	r.expect(t, "RoutegateGateOff", "warning", map[int]string{
		69: "", 125: "", 135: "The gate has been off for an hour, so pods can land on nodes that have no route.", 152: "",
	})
}

// recording has, for each minute, the value of each series.
type recording struct{ minutes []map[string]string }

// scrape waits for a /metrics page that has these lines, and holds it for some minutes.
func (r *recording) scrape(s stage, manager *rig.Manager, minutes int, lines ...string) {
	s.t.Helper()
	var page string
	eventually(s.t, fmt.Sprint("the manager to export ", lines), func() bool {
		page, _ = manager.Get(s.t.Context(), "/metrics") // It may not serve yet.
		return !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(page, "\n"+line+"\n") })
	})
	// The gauges are set one after another, and the first page may have caught only some.
	reads := s.Cloud.Count(mockcloud.VMReads)
	eventually(s.t, "more reads", func() bool { return len(s.Watcher.Names()) == 0 || s.Cloud.Count(mockcloud.VMReads) > reads+2 })
	page, err := manager.Get(s.t.Context(), "/metrics")
	check(s.t, err)
	values := map[string]string{}
	for line := range strings.Lines(page) {
		if at := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "routegate_") {
			values[asScraped(line[:at])] = strings.TrimSpace(line[at:])
		}
	}
	r.minutes = append(r.minutes, slices.Repeat([]map[string]string{values}, minutes)...)
}

// asScraped adds the labels that Prometheus does.
func asScraped(series string) string {
	name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
	return name + `{job="routegate",namespace="kube-system",service="routegate",` + labels + "}"
}

// expect has promtool check the alert's summary at each of these minutes. An empty one means that it does not fire.
func (r *recording) expect(t *testing.T, name, severity string, summaries map[int]string) {
	t.Helper()
	type (
		series struct {
			Series string `json:"series"`
			Values string `json:"values"`
		}
		firing struct {
			Labels      map[string]string `json:"exp_labels"`
			Annotations map[string]string `json:"exp_annotations"`
		}
		moment struct {
			Name   string   `json:"alertname"`
			At     string   `json:"eval_time"`
			Alerts []firing `json:"exp_alerts"`
		}
		group struct {
			Interval string   `json:"interval"`
			Series   []series `json:"input_series"`
			Moments  []moment `json:"alert_rule_test"`
		}
	)
	g, seen := group{Interval: "1m"}, map[string]string{}
	for _, values := range r.minutes {
		maps.Copy(seen, values)
	}
	for key := range seen {
		var values []string
		for _, minute := range r.minutes {
			values = append(values, cmp.Or(minute[key], "stale"))
		}
		g.Series = append(g.Series, series{key, strings.Join(values, " ")})
	}
	for minute, summary := range summaries {
		m := moment{Name: name, At: fmt.Sprint(minute, "m")}
		if summary != "" {
			m.Alerts = []firing{{
				Labels:      map[string]string{"severity": severity, "namespace": "kube-system", "service": "routegate"},
				Annotations: map[string]string{"summary": summary, "runbook_url": runbookURL + "#" + strings.ToLower(name)},
			}}
		}
		g.Moments = append(g.Moments, m)
	}
	rules, err := filepath.Abs(alertsFile)
	check(t, err)
	text, err := yaml.Marshal(struct {
		Rules []string `json:"rule_files"`
		Tests []group  `json:"tests"`
	}{[]string{rules}, []group{g}})
	check(t, err)
	promtool(t, "test", "rules", writeFile(t, "test.yaml", string(text)))
}
