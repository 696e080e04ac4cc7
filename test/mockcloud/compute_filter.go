package mockcloud

import (
	"regexp"
	"slices"
	"strings"
)

var (
	regexTerm      = regexp.MustCompile(`^([\w.]+)\s+(eq|ne)\s+(.+)$`)
	comparisonTerm = regexp.MustCompile(`^([\w.]+)\s*(!=|<=|>=|=|<|>|:)\s*("[^"]*"|'[^']*'|[^\s()]+)`)
)

// filterParser reads Compute's two filter languages, which may not be mixed.
type filterParser[T any] struct {
	fields             map[string]func(T) string
	regex, comparisons bool
	failed             bool
}

func parseFilter[T any](text string, fields map[string]func(T) string) (accept func(T) bool, ok bool) {
	p := &filterParser[T]{fields: fields}
	accept = p.expression(text)
	return accept, !p.failed && (!p.regex || !p.comparisons)
}

// expression is a conjunction of disjunctions, for OR binds more tightly than AND.
func (p *filterParser[T]) expression(text string) func(T) bool {
	text = strings.TrimSpace(text)
	if m := regexTerm.FindStringSubmatch(text); m != nil {
		return p.regexTest(m[1], m[2] == "eq", unquote(m[3]))
	}
	var clauses [][]func(T) bool
	for text != "" && !p.failed {
		var or, and bool
		if text, or = strings.CutPrefix(text, "OR "); !or {
			text, and = strings.CutPrefix(text, "AND ")
		}
		p.comparisons = p.comparisons || or || and
		test, rest := p.term(strings.TrimSpace(text))
		if last := len(clauses) - 1; or && last >= 0 {
			clauses[last] = append(clauses[last], test)
		} else {
			clauses = append(clauses, []func(T) bool{test})
		}
		text = strings.TrimSpace(rest)
	}
	return func(item T) bool {
		for _, clause := range clauses {
			if !slices.ContainsFunc(clause, func(test func(T) bool) bool { return test(item) }) {
				return false
			}
		}
		return true
	}
}

func (p *filterParser[T]) term(text string) (test func(T) bool, rest string) {
	if end := closingParenthesis(text); end > 0 {
		return p.expression(text[1:end]), text[end+1:]
	}
	m := comparisonTerm.FindStringSubmatch(text)
	if m == nil || p.fields[m[1]] == nil {
		p.failed = true
		return nil, ""
	}
	p.comparisons = true
	field, operator, value := p.fields[m[1]], m[2], unquote(m[3])
	return func(item T) bool { return compare(field(item), operator, value) }, text[len(m[0]):]
}

func (p *filterParser[T]) regexTest(name string, want bool, expression string) func(T) bool {
	pattern, err := regexp.Compile("^(?:" + expression + ")$")
	field := p.fields[name]
	p.regex, p.failed = true, p.failed || err != nil || field == nil
	return func(item T) bool { return pattern.MatchString(field(item)) == want }
}

func compare(have, operator, value string) bool {
	switch operator {
	case "=", ":":
		if prefix, wild := strings.CutSuffix(value, "*"); wild {
			return have != "" && strings.HasPrefix(have, prefix)
		}
		return have == value
	case "!=":
		return !compare(have, "=", value)
	case "<":
		return have < value
	case ">":
		return have > value
	default:
		return have == value || compare(have, operator[:1], value)
	}
}

// closingParenthesis returns the end of the group that starts the text, or -1.
func closingParenthesis(text string) int {
	depth, quoted := 0, false
	for i := 0; i < len(text) && text[0] == '('; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '(' && !quoted:
			depth++
		case c == ')' && !quoted:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}
