package ini

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type sample struct {
	zone, token, flag Value
	tags              []Value
	urls              map[string]*Value
}

func (s *sample) sections() []Section {
	s.urls = map[string]*Value{}
	return []Section{
		Plain("Global", One("Zone", &s.zone), Secret("token-body", &s.token), One("multizone", &s.flag),
			Many("node-tags", &s.tags), Ignored("ElbSecurityGroup")),
		Named("Override", func(header Value) []Key {
			s.urls[header.Text] = &Value{}
			return []Key{One("URL", s.urls[header.Text])}
		}),
	}
}

func parse(text string) (*sample, []string, error) {
	s := &sample{}
	warnings, err := Parse("f", text, s.sections()...)
	return s, warnings, err
}

func mustParse(t *testing.T, text string) *sample {
	t.Helper()
	s, warnings, err := parse(text)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("Parse(%q) = %q, %v", text, warnings, err)
	}
	return s
}

var spellings = map[string]string{
	"plain":               "[Global]\nZone = a b\n",
	"no last newline":     "[Global]\nZone=a b",
	"letter case":         "[gLOBAL]\nzONE = a b\n",
	"tabs and spaces":     "\t[ Global ] \n\t Zone\t=\t a b \t\n",
	"blank lines":         "\n\n[Global]\n \n\t\nZone = a b\n\n",
	"comment lines":       "# one\n; two \"\n[Global]\n  # Zone = c\nZone = a b\n",
	"trailing comments":   "[Global] ; it's here\nZone = a b # \"it's\\ here\n",
	"double quotes":       "[Global]\nZone = \"a b\"; why\n",
	"partial quotes":      "[Global]\nZone = a\" \"b\n",
	"single quotes":       "[Global]\nZone = 'a b'\n",
	"curly quotes":        "[Global]\nZone = “a b”\n",
	"spaces in quotes":    "[Global]\nZone = \" a b \"\n",
	"pasted spaces":       "[Global]\n\u00a0Zone\u00a0=\u00a0a b\u200b\n",
	"continuation":        "[Global]\nZone = a \\\nb\n",
	"same value twice":    "[Global]\nZone = a b\nzone = \"a b\"\n",
	"section twice":       "[Global]\n[Override \"1\"]\n[global]\nZone = a b\n",
	"load balancer's key": "[Global]\nelbsecuritygroup = x\nElbSecurityGroup = y\nZone = a b\n",
}

func TestEverySpellingGivesTheSameValue(t *testing.T) {
	for name, text := range spellings {
		if got := mustParse(t, text).zone.Text; got != "a b" {
			t.Errorf("%s: Zone = %q, want \"a b\"", name, got)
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
	if _, err := Read(path, s.sections()...); err != nil || s.zone.Text != "a" {
		t.Errorf("Read gave Zone %q, %v", s.zone.Text, err)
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
		if got := mustParse(t, "[Global]\nZone = "+written).zone.Text; got != want {
			t.Errorf("%s = %q, want %q", written, got, want)
		}
	}
}

func TestRepeatableKeys(t *testing.T) {
	s := mustParse(t, "[Global]\nnode-tags = dropped\nnode-tags\nnode-tags = a\nnode-tags =\nNODE-TAGS = b\n")
	if got := fmt.Sprint(s.tags); got != `["a" "b"]` {
		t.Errorf("node-tags = %s, want a and b", got)
	}
}

func TestSubsectionsAreDistinctAndMayReopen(t *testing.T) {
	s := mustParse(t, "[Override \"a\"]\n[override \"A\"]\nURL = 2\n[Override 'a']\nurl = 1\n")
	if len(s.urls) != 2 || s.urls["a"].Text != "1" || s.urls["A"].Text != "2" {
		t.Errorf("URLs = %v, want a: 1 and A: 2", s.urls)
	}
}

func TestBool(t *testing.T) {
	for line, want := range map[string]bool{
		"": false, "multizone": true, "multizone ; on": true, "multizone =": false,
		"multizone = Yes": true, "multizone = 1": true, "multizone = OFF": false,
	} {
		if got, err := mustParse(t, "[Global]\n"+line).flag.Bool(); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", line, got, err, want)
		}
	}
	_, err := mustParse(t, "[Global]\nmultizone = maybe").flag.Bool()
	if want := `f:2: multizone: "maybe" is neither true nor false`; fmt.Sprint(err) != want {
		t.Errorf("error = %v, want %s", err, want)
	}
}

func TestUnknownNamesWarnAndLoseNothing(t *testing.T) {
	s, warnings, err := parse("[Global]\nZoen = x\nnode_tags = y\nZoneOfInterest = z\n[Globl]\nZone = x\n[Global]\nZone = a\n")
	want := []string{
		`f:2: unknown key "Zoen" is ignored: did you mean Zone?`,
		`f:3: unknown key "node_tags" is ignored: did you mean node-tags?`,
		`f:4: unknown key "ZoneOfInterest" is ignored; the nearest known one is Zone`,
		`f:5: unknown section "Globl" is ignored: did you mean Global?`,
	}
	if err != nil || s.zone.Text != "a" || !slices.Equal(warnings, want) {
		t.Errorf("Zone = %q, error %v, warnings:\n%s", s.zone.Text, err, strings.Join(warnings, "\n"))
	}
}

func TestWarningsAreBounded(t *testing.T) {
	_, warnings, _ := parse("[Global]\n" + strings.Repeat("other = 1\n", maxWarnings+7))
	if len(warnings) != maxWarnings+1 || !strings.Contains(warnings[maxWarnings], "7 more") {
		t.Errorf("warnings = %q", warnings)
	}
}

func TestAmbiguityIsAnErrorWithFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"Zone = a":                             "f:1: a setting comes before any section",
		"[Global]\nZone = a\n\nzone = b":       "f:4: Zone: line 2 gives this key another value",
		"[Global]\nZone = a\n[Global]\nZone =": "f:4: Zone: line 2 gives",
		"[Global]\nmultizone\nmultizone =":     "f:3: multizone: line 2 gives",
		"[Global]\nZone = \"a\nb\"":            "f:2: a quote is not closed",
		"[Global]\nZone = 'a":                  "f:2: a quote is not closed",
		"[Global]\nZone = a\\b":                "f:2: a backslash",
		"[Global]\nZone = \"a\\q\"":            "f:2: a backslash",
		"[Global]\nZone: a":                    "f:2: not a setting",
		"[Global]\n= a":                        "f:2: not a setting",
		"{\"Zone\": 1}":                        "f:1: not a setting",
		"\n[Global":                            "f:2: malformed section header",
		"[Global] Zone = a":                    "f:1: malformed section header",
		"[Override 1]":                         "f:1: malformed section header",
		"[Global \"x\"]":                       "f:1: Global: this section takes no name",
	} {
		if _, _, err := parse(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %s", text, err, want)
		}
	}
}

func TestLaterErrorsPointAtTheLine(t *testing.T) {
	const cut = "f:3: Zone: bad (an unquoted %s cut the value short"
	for line, want := range map[string]string{
		"Zone = a":         "f:3: Zone: bad",
		"Zone = \"a\"#why": "f:3: Zone: bad",
		"Zone = a#b":       fmt.Sprintf(cut, "#"),
		"Zone = a #b":      fmt.Sprintf(cut, "#"),
		"Zone = a;b":       fmt.Sprintf(cut, ";"),
		"Zone = #b":        fmt.Sprintf(cut, "#"),
		"":                 "bad",
	} {
		got := mustParse(t, "[Global]\n\n"+line).zone.Errorf("bad").Error()
		if got, _, _ = strings.Cut(got, ": if the rest"); got != want {
			t.Errorf("%q: error = %s, want %s", line, got, want)
		}
	}
}

func TestSecretsAreNeverEchoed(t *testing.T) {
	const secret = "hunter2"
	for _, lines := range []string{
		"token-body = hunter2#x",
		"token-body = hunter2\ntoken-body = hunter2b",
		"token-body = \"hunter2",
		"token-body = hunter2\\x",
		"token-body hunter2",
		"tokenbody = hunter2",
		"token-body =\nhunter2",
		"token-body =\nhunter2" + strings.Repeat("A", maxEchoedName) + "==",
	} {
		s, warnings, err := parse("[Global]\n" + lines)
		_, boolErr := s.token.Bool()
		if said := fmt.Sprintf("%v %v %v %v %#v", warnings, err, boolErr, s.token, s.token); strings.Contains(said, secret) {
			t.Errorf("%q is echoed in: %s", lines, said)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	f.Fuzz(func(t *testing.T, text string) {
		s, messages, err := parse(text)
		if err != nil {
			messages = append(messages, err.Error())
		}
		for _, message := range messages {
			if !strings.HasPrefix(message, "f:") || strings.Contains(message, "\n") {
				t.Errorf("%q is not one line that names the file", message)
			}
		}
		if again := mustParse(t, "[Global]\nZone = \""+quote.Replace(s.zone.Text)+`"`); again.zone.Text != s.zone.Text {
			t.Errorf("%q reads back from quotes as %q", s.zone.Text, again.zone.Text)
		}
	})
}
