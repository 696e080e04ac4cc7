//go:build promtool

package deploy

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestPromtoolPassesTheAlerts(t *testing.T) {
	promtool(t, "check", "rules", alertsFile)
	promtool(t, "test", "rules", alertTestsFile)
}

func TestPromtoolParsesTheDashboard(t *testing.T) {
	rules := []string{"groups:", "- name: dashboard", "  rules:"}
	for i, query := range dashboardQueries(t) {
		rules = append(rules, fmt.Sprintf("  - {record: query%d, expr: %q}", i, strings.ReplaceAll(query, "$__rate_interval", "5m")))
	}
	promtool(t, "check", "rules", writeFile(t, "rules.yaml", strings.Join(rules, "\n")))
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}
