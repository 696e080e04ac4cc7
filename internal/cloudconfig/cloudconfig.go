// Package cloudconfig reads --cloud-config with gcfg, the library that defines
// its format for cloud-provider-aws and cloud-provider-gcp.
package cloudconfig

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/gcfg.v1"
	"gopkg.in/warnings.v0"

	"github.com/routegate/routegate/internal/textfile"
)

const (
	maxLines    = 10_000
	maxWarnings = 20
)

var (
	header  = regexp.MustCompile(`^\s*\[\s*(.*?)\s*\]`)
	setting = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)
	// gcfg knows only double quotes. The others come from shell habits and word processors.
	quoted = regexp.MustCompile(`^(\s*(?:[\w-]+\s*=|\[\s*\w+)\s*)(?:'([^']*)'|“([^”]*)”|‘([^’]*)’|"([^"\\]*)"\s*$)`)
	escape = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// File is a cloud config that has been read.
type File struct {
	// Warnings has one line for each name that was ignored.
	Warnings []string

	path  string
	lines map[[2]string]line // by section and key, in lower case
}

type line struct {
	number int
	// cut is set when an unquoted # or ; ends the value.
	cut bool
}

// Read fills a gcfg struct from a file. An empty path leaves the config empty.
// If content is not nil, it is read in place of the file, and path only names it in errors.
func Read[T any](path string, content []byte, config *T) (*File, error) {
	if path == "" {
		return &File{}, nil
	}
	text, err := textfile.Read(path, content)
	if err != nil {
		return nil, fmt.Errorf("cloud config: %w: point --cloud-config at a readable file, or leave it out on one of the cluster's VMs", err)
	}
	lines := strings.Split(text, "\n")
	if len(lines) > maxLines {
		return nil, fmt.Errorf("%s: the file has over %d lines: check that this is the cloud config", path, maxLines)
	}
	f := &File{path: path, lines: map[[2]string]line{}}
	f.prepare(lines)
	err = gcfg.ReadStringInto(config, strings.Join(lines, "\n"))
	if err := gcfg.FatalOnly(err); err != nil {
		return nil, fmt.Errorf(`%s:%w: save the file as UTF-8, and write each line as [Section] or key = value, with the value in double quotes if it has # or ;`, path, err)
	}
	for _, unknown := range warnings.WarningsOnly(err) {
		f.warn(strings.TrimPrefix(unknown.Error(), "can't store data at "))
	}
	return f, nil
}

// prepare rewrites the lines that gcfg would misread, and notes where each key is set.
func (f *File) prepare(lines []string) {
	var section string
	for i, text := range lines {
		if m := quoted.FindStringSubmatch(text); m != nil {
			text = m[1] + `"` + escape.Replace(strings.TrimSpace(cmp.Or(m[2:]...))) + `"` + text[len(m[0]):]
		}
		if m := header.FindStringSubmatch(text); m != nil {
			section = strings.ToLower(m[1])
			f.lines[[2]string{section}] = line{number: i + 1}
		} else if m := setting.FindStringSubmatch(text); m != nil {
			f.lines[[2]string{section, strings.ToLower(m[1])}] = line{i + 1, strings.ContainsAny(text, "#;") && !strings.Contains(text, `"`)}
			if strings.ContainsAny(m[1], "_.") {
				// A slip such as project_id would be a syntax error, and is only an unknown key.
				f.warn(fmt.Sprintf("section %q, variable %q", section, m[1]))
				text = ""
			}
		}
		lines[i] = text
	}
}

func (f *File) warn(name string) {
	warning := fmt.Sprintf("%s: %.100s is unknown, and is ignored", f.path, name)
	if len(f.Warnings) < maxWarnings && !slices.Contains(f.Warnings, warning) {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Line returns the number of the last line that sets a key, or 0 if none does.
func (f *File) Line(section, key string) int {
	return f.lines[[2]string{strings.ToLower(section), strings.ToLower(key)}].number
}

// Errorf is fmt.Errorf, preceded by the file, line and key if the file sets that
// key. An empty key stands for the section's header.
func (f *File) Errorf(section, key, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	at, ok := f.lines[[2]string{strings.ToLower(section), strings.ToLower(key)}]
	if !ok {
		return err
	}
	if at.cut {
		err = fmt.Errorf("%w (an unquoted # or ; cut the value short: if the rest belongs to it, put the value in double quotes)", err)
	}
	return fmt.Errorf("%s:%d: %s: %w", f.path, at.number, cmp.Or(key, section), err)
}

// IsWebAddress reports whether a value is an HTTP or HTTPS URL with a host.
func IsWebAddress(value string) bool {
	u, err := url.Parse(value)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
}
