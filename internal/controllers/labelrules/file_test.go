package labelrules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func loadText(t *testing.T, text string) (Set, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	rules, err := Load(path, nil)
	if err != nil {
		if !strings.Contains(err.Error(), path) {
			t.Errorf("error %q does not name the file", err)
		}
		return Set{}, err
	}
	return NewSet(rules)
}

func sample(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSpellingsGiveTheSameRules(t *testing.T) {
	plain := sample(t)
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(plain)
		return text
	}
	indent, scalar := regexp.MustCompile(`(?m)^(  )+`), regexp.MustCompile(`(?m): (.+)$`)
	const want = "[{batch example.com/batch-ready true pool=batch [{example.com/upgrading Exists   <nil>}]} {web example.com/web-ready true pool=batch,!spot []}]"
	for name, text := range map[string]string{
		"plain":             plain,
		"byte-order mark":   "\ufeff" + plain,
		"UTF-16 LE":         utf16(unicode.LittleEndian),
		"UTF-16 BE":         utf16(unicode.BigEndian),
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"tab indents":       indent.ReplaceAllStringFunc(plain, func(s string) string { return strings.Repeat("\t", len(s)/2) }),
		"tabs after colons": strings.ReplaceAll(plain, ": ", ":\t"),
		"tabs after dashes": strings.ReplaceAll(plain, "- ", "-\t"),
		"blank lines":       "\n" + strings.ReplaceAll(plain, "\n", "\n \t\n"),
		"comments":          "# rules\n---\n" + strings.ReplaceAll(plain, "\n", " # why\n\t# and why not\n") + "---\n",
		"double quotes":     scalar.ReplaceAllString(plain, `: "$1"`),
		"spaces in quotes":  scalar.ReplaceAllString(plain, `:   ' $1 '  `),
		"spaces at =":       strings.ReplaceAll(plain, "=", " = "),
		"a Pod's selector":  strings.Replace(plain, "pool=batch", "{pool: batch}", 1),
	} {
		set, err := loadText(t, text)
		var got []string
		for _, r := range set.ordered {
			got = append(got, fmt.Sprintf("{%s %s %s %s %v}", r.Name, r.Key, r.Value, r.Selector, r.Tolerations))
		}
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBadRulesNameTheLineAndTheCause(t *testing.T) {
	rule := func(fields string) string { return "rules:\n- {name: r, " + fields + "}\n" }
	bomb := []byte("a0: &a0 [x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for text, want := range map[string]string{
		rule("label: 'a b'"):                        `line 2: rule "r": label:`,
		rule("nodeSelector: a"):                     `line 2: rule "r": label:`,
		rule("label: [a]"):                          `line 2: this must be one value`,
		rule("label: a, label: b"):                  `line 2: mapping key "label" already defined at line 2`,
		rule("label: a, selector: b"):               `line 2: field selector not found`,
		rule("label: a,\n tolerations: [{kee: b}]"): `line 3: field kee not found`,
		rule("label: a,\n nodeSelector: {matchExpressions: [{kee: b}]}"):                `line 3: field kee not found`,
		rule("label: a, nodeSelector: {b: c, matchLabels: {d: e}}"):                     `rule "r": nodeSelector: it has other keys beside matchLabels`,
		rule("label: a,\n tolerations: [{key: b,\n effect: Never}]"):                    `line 4: rule "r": tolerations: entry 1: effect:`,
		rule("label: a, nodeSelector: 'b in'"):                                          `rule "r": nodeSelector:`,
		rule("label: a, nodeSelector: [b]"):                                             `line 2: cannot unmarshal !!seq into labelrules.selector`,
		rule("label: a, nodeSelector: {matchExpressions: [{key: b}]}"):                  `rule "r": nodeSelector: "" is not a valid label selector operator`,
		rule("label: a, tolerations: [{key: b, effect: Never}]"):                        `rule "r": tolerations: entry 1: effect:`,
		rule("label: a, tolerations: [{key: b, operator: exists}]"):                     `entry 1: operator:`,
		rule("label: a, tolerations: [{value: b}]"):                                     `entry 1: key:`,
		rule("label: a, tolerations: [{operator: Exists, value: b}]"):                   `entry 1: value:`,
		rule("label: a, tolerations: [{key: b, tolerationSeconds: 5}]"):                 `entry 1: tolerationSeconds:`,
		rule("label: a, nodeSelector: '!a'"):                                            `line 2: rule "r": nodeSelector: it depends on a loop`,
		rule("label: routegate.io/ignore"):                                              `rule "r": label:`,
		rule("label: a, nodeSelector: b") + "- {name: s, label: b, nodeSelector: '!a'}": "(among a, b)",
		rule("label: a=1") + "- {name: s, label: a=2}":                                  `line 3: rule "s": label:`,
		rule("label: a") + "- {name: r, label: b}":                                      `line 3: rule "r": name:`,
		rule("label: a") + "---\n" + rule("label: b"):                                   "line 4: a second YAML document",
		"rules:\n- label: a\n":                                                          `line 2: rule "": name: it is missing; give rule 1 a name`,
		"- name: r\n":                                                                   "line 1: cannot unmarshal !!seq into labelrules.fileSpec; the file is a map with a list of rules",
		"rules:\n  - name: r\n\tlabel: a\n":                                             "only spaces or only tabs",
		"rules: [{name: Z\xfcrich, label: a}]":                                          "save it as UTF-8",
		"rules: [\n":                                                                    "not valid YAML",
		"rules: &a [*a]":                                                                "nests or expands",
		"rules: " + strings.Repeat("[", 500) + strings.Repeat("]", 500):                 "nests or expands",
		string(bomb):                 "nests or expands",
		strings.Repeat("#", 1<<20+1): "1 MiB",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEmptyFileIsNotAnEmptyList(t *testing.T) {
	for _, text := range []string{"", "\n \n", "\ufeff", "# rules: []\n", "---\n", "rules:\n", "{}"} {
		if _, err := loadText(t, text); !errors.Is(err, ErrEmpty) || !strings.Contains(err.Error(), "rules: []") {
			t.Errorf("%q: got %v, want ErrEmpty", text, err)
		}
	}
	if set, err := loadText(t, "rules: []"); err != nil || len(set.ordered) > 0 {
		t.Errorf("an empty list: got %v, %v", set, err)
	}
}

// repeat joins the format's text for 0 to count-1.
func repeat(count int, format, separator string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i, i+1)
	}
	return strings.Join(parts, separator)
}

func TestLimits(t *testing.T) {
	for name, file := range map[string]func(count int) string{
		"a chain of rules": func(n int) string {
			return "rules:\n" + repeat(n, "- {name: r%d, label: k%[1]d, nodeSelector: k%d}", "\n")
		},
		"a map selector": func(n int) string {
			return "rules: [{name: r, label: a, nodeSelector: {" + repeat(n, "k%d: %d", ", ") + "}}]"
		},
		"a string selector": func(n int) string {
			return "rules: [{name: r, label: a, nodeSelector: '" + repeat(n, "k%d=%d", ",") + "'}]"
		},
	} {
		if _, err := loadText(t, file(500)); err != nil {
			t.Errorf("%s, at the limit: %v", name, err)
		}
		for _, count := range []int{501, 2000} {
			if _, err := loadText(t, file(count)); err == nil || !strings.Contains(err.Error(), "over 500 entries") {
				t.Errorf("%s of %d: got %v, want the limit named", name, count, err)
			}
		}
	}
	aliased := "rules:\n- {name: r, label: a, nodeSelector: &s 'a" + strings.Repeat(" ", 100_000) + "'}\n" + repeat(100, "- {name: r%d, label: k%d, nodeSelector: *s}", "\n")
	if _, err := loadText(t, aliased); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("a long value with many aliases: got %v, want the limit named", err)
	}
}

func BenchmarkRefuseASelectorOf40000Keys(b *testing.B) {
	text := "rules: [{name: r, label: a, nodeSelector: {" + repeat(40_000, "k%d: %d", ", ") + "}}]"
	for b.Loop() {
		if _, err := parse(text); err == nil {
			b.Fatal("it was accepted")
		}
	}
}

func TestScalarsStayAsWritten(t *testing.T) {
	set, err := loadText(t, "rules: [{name: 007, label: a, nodeSelector: {b: 1.10, c: no, d: 0x10, e: 2024-01-01}, tolerations: [{key: f, value: 1e3}]}]")
	if err != nil {
		t.Fatal(err)
	}
	rule := set.ordered[0]
	if got, want := fmt.Sprint(rule.Name, " ", rule.Selector, " ", rule.Tolerations[0].Value), "007 b=1.10,c=no,d=0x10,e=2024-01-01 1e3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := parse(text)
		for _, rule := range rules {
			if rule.Name == "" || rule.Key == "" || rule.Selector == nil {
				t.Errorf("accepted an incomplete rule: %+v", rule)
			}
		}
	})
}
