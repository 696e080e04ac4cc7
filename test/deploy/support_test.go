package deploy

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/routegate/routegate/test/internal/rig"
)

const (
	manifestsDir   = "../../manifests/"
	chartDir       = manifestsDir + "chart"
	platformsFile  = chartDir + "/files/platforms.txt"
	alertsFile     = chartDir + "/files/alerts.yaml"
	dashboardFile  = chartDir + "/files/dashboard.json"
	alertTestsFile = "testdata/alerts_test.yaml"
)

func TestMain(m *testing.M) { rig.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check(t, rig.Await(t.Context(), what, func() error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	}))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
