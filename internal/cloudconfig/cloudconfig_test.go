package cloudconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type sample struct {
	Global struct {
		Zone  string
		Token string `gcfg:"token-body"`
	}
	Override map[string]*struct{ Zone string }
}

func mustParse(t *testing.T, text string) (sample, *File) {
	t.Helper()
	var s sample
	file, err := Read("f", []byte(text), &s)
	if err != nil {
		t.Fatalf("Read(%q) = %v", text, err)
	}
	return s, file
}

var spellings = map[string]string{
	"plain":               "[Global]\nZone = a b\n",
	"no last newline":     "[Global]\nZone=a b",
	"letter case":         "[gLOBAL]\nzONE = a b\n",
	"tabs and spaces":     "\t[ Global ] \n\t Zone\t=\t a b \t\n",
	"blank lines":         "\n\n[Global]\n \n\t\nZone = a b\n\n",
	"comment lines":       "# one\n; two \"\n[Global]\n  # Zone = 'c\nZone = a b\n",
	"trailing comments":   "[Global] ; it's here\nZone = a b # \"it's\\ here\n",
	"double quotes":       "[Global]\nZone = \"a b\"; why\n",
	"partial quotes":      "[Global]\nZone = a\" \"b\n",
	"single quotes":       "[Global]\nZone = 'a b' # it's here\n",
	"curly quotes":        "[Global]\nZone = “a b”\n",
	"single curly quotes": "[Global]\nZone = ‘a b’\n",
	"spaces in quotes":    "[Global]\nZone = \" a b \"\n",
	"pasted spaces":       "[Global]\n\u00a0Zone\u00a0=\u00a0a b\u200b\n",
	"continuation":        "[Global]\nZone = a \\\nb\n",
	"the last value wins": "[Global]\nZone = c\nzone = \"a b\"\n",
	"section twice":       "[Global]\n[Override '1']\n[global]\nZone = a b\n",
}

func TestEverySpellingGivesTheSameValue(t *testing.T) {
	for name, text := range spellings {
		if s, file := mustParse(t, text); s.Global.Zone != "a b" || len(file.Warnings) > 0 {
			t.Errorf("%s: Zone = %q with the warnings %q, want \"a b\"", name, s.Global.Zone, file.Warnings)
		}
	}
}

func TestReadDecodesTheFile(t *testing.T) {
	data := []byte{0xff, 0xfe}
	for _, b := range []byte("[Global]\r\nZone = a\r\n") {
		data = append(data, b, 0)
	}
	path := filepath.Join(t.TempDir(), "cloud.conf")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	var s sample
	if _, err := Read(path, nil, &s); err != nil || s.Global.Zone != "a" {
		t.Errorf("Read gave Zone %q, %v", s.Global.Zone, err)
	}
}

func TestQuotingKeepsSpecialCharacters(t *testing.T) {
	for written, want := range map[string]string{
		`"a#b;c"`:         "a#b;c",
		`'a#b"\c'`:        `a#b"\c`,
		`"a\"b\\c\td\ne"`: "a\"b\\c\td\ne",
		`{\"k\":1}`:       `{"k":1}`,
		`it's`:            "it's",
		`a=b==`:           "a=b==",
		`""`:              "",
	} {
		if s, _ := mustParse(t, "[Global]\nZone = "+written); s.Global.Zone != want {
			t.Errorf("%s = %q, want %q", written, s.Global.Zone, want)
		}
	}
}

func TestUnknownNamesWarnOnceAndLoseNothing(t *testing.T) {
	s, file := mustParse(t, "[Global]\nZoen = x\ntoken_body = y\n[Globl]\nZone = x\n[Global]\nZone = a\n")
	want := []string{
		`f: section "global", variable "token_body" is unknown, and is ignored`,
		`f: section "Global", variable "Zoen" is unknown, and is ignored`,
		`f: section "Globl" is unknown, and is ignored`,
	}
	if s.Global.Zone != "a" || !slices.Equal(file.Warnings, want) {
		t.Errorf("Zone = %q, warnings:\n%s", s.Global.Zone, strings.Join(file.Warnings, "\n"))
	}
}

func TestWarningsAreBounded(t *testing.T) {
	lines := []string{"[Global]"}
	for i := range 2 * maxWarnings {
		lines = append(lines, fmt.Sprintf("other%d = 1", i))
	}
	if _, file := mustParse(t, strings.Join(lines, "\n")); len(file.Warnings) != maxWarnings {
		t.Errorf("warnings = %q", file.Warnings)
	}
}

func TestSyntaxErrorsNameFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"Zone = a":                      "f:1:",
		"[Global]\nZone = \"a\nb\"":     "f:2:",
		"[Global]\nZone = a\\b":         "f:2:",
		"[Global]\nZone: a":             "f:2:",
		"[Global]\n= a":                 "f:2:",
		"{\"Zone\": 1}":                 "f:1:",
		"\n[Global":                     "f:2:",
		"[Global]\nZone = Z\xfcrich":    "f:2:",
		"[\x00G\x00l\x00o\x00b\x00":     "f:1:",
		"\x7fELF\x02\x01\x01\x00":       "f:1:",
		"[Override 1]":                  "f:1:",
		strings.Repeat("a\n", maxLines): "f: the file has over 10000 lines",
	} {
		if _, err := Read("f", []byte(text), &sample{}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Read(%.40q) = %v, want %s", text, err, want)
		}
	}
}

func TestLaterErrorsPointAtTheLine(t *testing.T) {
	const cut = "f:3: Zone: bad (an unquoted # or ; cut the value short"
	for line, want := range map[string]string{
		"Zone = a":         "f:3: Zone: bad",
		"Zone = \"a\"#why": "f:3: Zone: bad",
		"Zone = a#b":       cut,
		"Zone = a;b":       cut,
		"":                 "bad",
	} {
		_, file := mustParse(t, "[Global]\n\n"+line+"\n[Override \"1\"]\nZone = c")
		if got, _, _ := strings.Cut(file.Errorf("Global", "Zone", "bad").Error(), ": if the rest"); got != want {
			t.Errorf("%q: error = %s, want %s", line, got, want)
		}
	}
}

func TestValuesAreNeverEchoed(t *testing.T) {
	for _, lines := range []string{
		"token-body = \"hunter2", "token-body = hunter2\\x", "token-body hunter2", "tokenbody = hunter2", "token_body = hunter2",
	} {
		file, err := Read("f", []byte("[Global]\n"+lines), &sample{})
		if said := fmt.Sprint(file, err); strings.Contains(said, "hunter2") {
			t.Errorf("%q is echoed in: %s", lines, said)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Read("f", []byte(text), &sample{}); err != nil && (!strings.HasPrefix(err.Error(), "f:") || strings.Contains(err.Error(), "\n")) {
			t.Errorf("%q is not one line that names the file", err)
		}
	})
}
