package deploy

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const runbookURL = "https://github.com/routegate/routegate/blob/main/docs/monitoring.md"

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	check(t, yaml.Unmarshal([]byte(readFile(t, alertsFile)), &file))
	var all []alert
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("found no alert")
	}
	return all
}

func dashboardQueries(t *testing.T) []string {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(readFile(t, dashboardFile)), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("found no query")
	}
	return queries
}

func TestEveryAlertHasARunbookEntryAndAUnitTest(t *testing.T) {
	runbook, unitTests := readFile(t, "../../docs/monitoring.md"), readFile(t, alertTestsFile)
	exportedTests := readFile(t, "exported_test.go")
	for _, a := range alerts(t) {
		if !strings.Contains(runbook, "\n### "+a.Alert+"\n") {
			t.Errorf("%s has no entry in docs/monitoring.md", a.Alert)
		}
		if want := runbookURL + "#" + strings.ToLower(a.Alert); a.Annotations["runbook_url"] != want {
			t.Errorf("%s links to %q, want %q", a.Alert, a.Annotations["runbook_url"], want)
		}
		if !strings.Contains(unitTests, "alertname: "+a.Alert+"\n") && !strings.Contains(exportedTests, `"`+a.Alert+`"`) {
			t.Errorf("%s has no case in %s or exported_test.go", a.Alert, alertTestsFile)
		}
	}
}

var (
	metricInQuery = regexp.MustCompile(`\b(\w+)\{|\b(routegate_\w+)`)
	labelsInQuery = regexp.MustCompile(`by \(([^)]*)\)|(\w+)(?:=~?|!~)"`)
	// Prometheus adds these when it scrapes.
	scrapeLabels = []string{"job", "cluster", "namespace", "service"}
)

// checkQueriesAreServed looks for each metric and label of the alerts and the dashboard on a /metrics page.
// The probe's metrics are served only while it is on, so it looks for either those or the rest.
// The allocator's are left to its own test.
func checkQueriesAreServed(t *testing.T, page string, ofProbe bool) {
	t.Helper()
	queries := dashboardQueries(t)
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	for _, query := range queries {
		if strings.Contains(query, "routegate_probe_") != ofProbe || strings.Contains(query, "routegate_pod_cidrs") {
			continue
		}
		metrics := metricInQuery.FindAllStringSubmatch(query, -1)
		if len(metrics) == 0 {
			t.Errorf("found no metric in %s", query)
		}
		var samples []string
		for _, match := range metrics {
			name := match[1] + match[2]
			sample := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(page)
			if sample == "" && name != "up" {
				t.Errorf("%s is not served, but is used in %s", name, query)
			}
			samples = append(samples, sample)
		}
		for _, match := range labelsInQuery.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(match[1]+match[2], ", ") {
				if !slices.Contains(scrapeLabels, label) && !strings.Contains(strings.Join(samples, ""), label+`="`) {
					t.Errorf("no sample has the label %s, which is used in %s", label, query)
				}
			}
		}
	}
}
