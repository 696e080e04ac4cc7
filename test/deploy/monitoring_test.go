package deploy

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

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
	for _, a := range alerts(t) {
		if !strings.Contains(runbook, "\n### "+a.Alert+"\n") {
			t.Errorf("%s has no entry in docs/monitoring.md", a.Alert)
		}
		if want := "docs/monitoring.md#" + strings.ToLower(a.Alert); a.Annotations["runbook"] != want {
			t.Errorf("%s links to %q, want %q", a.Alert, a.Annotations["runbook"], want)
		}
		if !strings.Contains(unitTests, "alertname: "+a.Alert+"\n") {
			t.Errorf("%s has no case in %s", a.Alert, alertTestsFile)
		}
	}
}
