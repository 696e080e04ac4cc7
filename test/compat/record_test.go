//go:build compat

package compat

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const root = "../../"

var recording = flag.Bool("record", false, "write testdata/release from this checkout")

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, stderr.String())
	}
	return string(out)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// released returns the named record. With -record, it first saves what observe returns.
func released(t *testing.T, name string, observe func() string) string {
	t.Helper()
	path := filepath.Join("testdata", "release", name)
	if *recording {
		must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		must(t, os.WriteFile(path, []byte(observe()), 0o600))
	}
	return readFile(t, path)
}

// releasedList is a record with one item on each line.
func releasedList(t *testing.T, name string, observe func() []string) []string {
	t.Helper()
	text := released(t, name, func() string { return strings.Join(sortedSet(observe()), "\n") + "\n" })
	if strings.TrimSpace(text) == "" {
		t.Fatalf("the record %s is empty, so it would prove nothing", name)
	}
	return strings.Split(strings.TrimSpace(text), "\n")
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// wantNoneGone allows additions to a recorded list.
func wantNoneGone(t *testing.T, name string, current []string) {
	t.Helper()
	for _, item := range releasedList(t, name, func() []string { return current }) {
		if !slices.Contains(current, item) {
			t.Errorf("%s: the release had this, and it is gone: %s", name, item)
		}
	}
}

func onEachCloud(t *testing.T, test func(*testing.T, mockcloud.Kind)) {
	t.Helper()
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}
