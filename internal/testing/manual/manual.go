// Package manual keeps the output that the docs show from drifting.
//
// In a console block, a line that starts with "$ " is a command, and the lines
// up to the next command are its output. A test runs the command, and gives
// what it printed to [Page.Shows]. `make docs-output` runs those tests with
// UPDATE_DOCS=1, which rewrites the pages.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// UpdateEnv is a variable and not a flag, because one run covers several packages, and the lab starts itself again.
const UpdateEnv = "UPDATE_DOCS"

// Page is a Markdown file that a test follows from top to bottom.
type Page struct {
	t    testing.TB
	path string
	// line is where the search for the next command starts, so that a page can show one command twice.
	line int
}

// Open takes the page's path from the root of the checkout.
func Open(t testing.TB, path string) *Page {
	t.Helper()
	return &Page{t: t, path: filepath.Join(root(t), path)}
}

func root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "docs", "README.md")); err == nil {
			return dir
		}
	}
	t.Fatalf("found no docs above the working directory (%v)", err)
	return ""
}

// Gives requires the command to come next on the page, on a line of its own and without output. It returns the command.
func (p *Page) Gives(command string) string {
	p.t.Helper()
	p.seek(command)
	return command
}

// Shows requires the command to come next on the page, with this output.
// Numbers, IDs, dates, the lab's node names and the widths of columns may differ.
func (p *Page) Shows(command, output string) {
	p.t.Helper()
	if err := p.Compare(command, output); err != nil {
		p.t.Errorf("%v", err)
	}
	lines, end := p.seekOutput(command)
	if os.Getenv(UpdateEnv) != "1" || wording(strings.Join(lines[p.line:end], "\n")) == wording(output) {
		return
	}
	output = trailingSpace.ReplaceAllString(strings.TrimSpace(output), "")
	text := strings.Join(lines[:p.line], "\n") + "\n" + output + "\n" + strings.Join(lines[end:], "\n")
	if err := os.WriteFile(p.path, []byte(text), 0o600); err != nil {
		p.t.Fatal(err)
	}
}

// Compare returns the error that Shows would report, and stays where it is on the page. So a test can wait for a cluster to settle.
func (p *Page) Compare(command, output string) error {
	p.t.Helper()
	ahead := *p
	lines, end := ahead.seekOutput(command)
	if shown := strings.Join(lines[ahead.line:end], "\n"); wording(shown) != wording(output) && os.Getenv(UpdateEnv) != "1" {
		return fmt.Errorf("%s is out of date: run make docs-output. For %q it shows:\n%s\nThe command printed:\n%s", p.path, command, shown, output)
	}
	return nil
}

// seekOutput moves to the start of the command's output. It returns all the page's lines, and where that output ends.
func (p *Page) seekOutput(command string) (lines []string, end int) {
	p.t.Helper()
	lines = p.seek("$ " + command)
	end = p.line
	for end < len(lines) && !strings.HasPrefix(lines[end], "$ ") && lines[end] != "```" {
		end++
	}
	return lines, end
}

// seek moves past the next line that is the wanted one, and returns all the page's lines.
func (p *Page) seek(wanted string) []string {
	p.t.Helper()
	text, err := os.ReadFile(p.path)
	if err != nil {
		p.t.Fatal(err)
	}
	lines := strings.Split(string(text), "\n")
	for i := p.line; i < len(lines); i++ {
		if lines[i] == wanted {
			p.line = i + 1
			return lines
		}
	}
	p.t.Fatalf("%s has no line %q after line %d", p.path, wanted, p.line)
	return nil
}

var (
	trailingSpace = regexp.MustCompile(`(?m) +$`)
	// A date as Helm prints it, a UUID, and the commit in a version.
	stamp = regexp.MustCompile(`\w{3} \w{3} +\d+ [\d:]{8} \d{4}|[0-9a-f]{8}-[0-9a-f-]{27}|\(([0-9a-f]{7,}(-dirty)?|unknown)\)`)
	// Either node can be the first to answer a probe. A word with a digit is a count, an address, a duration or an ID.
	variable = regexp.MustCompile(`\bcontrol-plane\b|worker-\d+|\w*\d[\w.:]*`)
)

func wording(output string) string {
	return strings.Join(strings.Fields(variable.ReplaceAllString(stamp.ReplaceAllString(output, "0"), "0")), " ")
}
