package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// checkout returns the text of the files that have one of the extensions, by their paths from the root.
func checkout(t *testing.T, extensions ...string) map[string]string {
	t.Helper()
	files, tree := map[string]string{}, os.DirFS(root(t))
	err := fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if slices.Contains([]string{"bin", "dist", "test/compat/testdata/release"}, path) {
			return fs.SkipDir
		}
		if err != nil || !slices.Contains(extensions, filepath.Ext(path)) {
			return err
		}
		text, err := fs.ReadFile(tree, path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	return files
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	docsPath    = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	command     = regexp.MustCompile(`(?m)^\$ (.*)`)
)

// resolves reports whether a path from the root exists, and has the heading that its anchor names on GitHub.
func resolves(t *testing.T, target string) bool {
	t.Helper()
	path, anchor, _ := strings.Cut(target, "#")
	path = filepath.Join(root(t), path)
	if anchor == "" {
		_, err := os.Stat(path)
		return err == nil
	}
	text, _ := os.ReadFile(path) // A missing file has no headings.
	return slices.ContainsFunc(heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1), func(match []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

func TestEveryLinkResolves(t *testing.T) {
	for page, text := range checkout(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(page), match[1])
			if strings.HasPrefix(match[1], "#") {
				target = page + match[1]
			}
			if !resolves(t, target) {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			}
		}
	}
}

// These paths are in the last release's messages, alerts, manifests and package docs.
const printedByTheRelease = "docs/aws.md docs/gce.md docs/install.md docs/label-rules.md docs/managed.md docs/mockcloud.md docs/monitoring.md docs/probe.md docs/swap.md"

func TestEveryPageThatTheProductNamesExists(t *testing.T) {
	files := checkout(t, ".go", ".yaml", ".tpl", ".txt", ".json", ".sh", ".md")
	files["the last release"] = printedByTheRelease
	for file, text := range files {
		for _, target := range docsPath.FindAllString(text, -1) {
			if !resolves(t, target) {
				t.Errorf("%s names %s, which does not exist", file, target)
			}
		}
	}
}

func TestSomeTestChecksEveryOutput(t *testing.T) {
	var tests []string
	for _, text := range checkout(t, ".go") {
		if strings.Contains(text, "manual.Open(") {
			tests = append(tests, text)
		}
	}
	for page, text := range checkout(t, ".md") {
		for _, match := range command.FindAllStringSubmatch(text, -1) {
			if !slices.ContainsFunc(tests, func(test string) bool {
				return strings.Contains(test, `"`+page+`"`) && strings.Contains(test, `"`+match[1]+`"`)
			}) {
				t.Errorf("%s shows the output of %q, which no test gives to Page.Shows", page, match[1])
			}
		}
	}
}

func TestOnlyTheWordingCounts(t *testing.T) {
	const shown = "LAST DEPLOYED: Tue Dec 29 13:30:56 2026\nworker-1  open  10.244.1.0/24  for 3m4s"
	for output, same := range map[string]bool{
		"LAST DEPLOYED: Fri Jan  1 09:00:00 2027\nworker-12 open 10.244.12.0/24 for 9s":    true,
		"LAST DEPLOYED: Tue Dec 29 13:30:56 2026\nworker-1  closed  10.244.1.0/24  for 9s": false,
		"LAST DEPLOYED: Tue Dec 29 13:30:56 2026\nworker-1  open  for 9s":                  false,
	} {
		if got := wording(output) == wording(shown); got != same {
			t.Errorf("%q counts as the same: %t, want %t", output, got, same)
		}
	}
}
