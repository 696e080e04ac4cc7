package ini

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// block is a section as the file spells it. The header's key is the section's
// name, and its text the subsection's.
type block struct {
	header Value
	values []Value
}

var (
	headerPattern = regexp.MustCompile(`^\[\s*([\pL\d_.-]+)\s*("(?:[^"\\]|\\.)*"|'[^']*'|“[^”]*”)?\s*\]\s*(?:[#;].*)?$`)
	keyPattern    = regexp.MustCompile(`^(\pL[\pL\d_.-]*)[\s\p{Zs}]*(?:(=)(.*)|[#;].*)?$`)

	// gcfg knows only the first pair. The others come from shell habits and word processors.
	closingQuotes = map[rune]rune{'"': '"', '\'': '\'', '“': '”', '‘': '’'}
	escapes       = map[rune]rune{'\\': '\\', '"': '"', 'n': '\n', 't': '\t', 'b': '\b'}

	errHeader    = errors.New(`malformed section header: write [Section] or [Section "name"] on a line of its own`)
	errLine      = errors.New("not a setting: write key = value, or start a comment with # or ;")
	errNoSection = errors.New("a setting comes before any section: put a header such as [Global] above it")
	errQuote     = errors.New("a quote is not closed: end it on the same line")
	errEscape    = errors.New(`a backslash has no meaning here: write \\ for one, inside double quotes`)
)

type scanner struct {
	file   string
	lines  []string
	line   int // how many lines are consumed, and so the number of the current one
	blocks []block
}

func scan(file, text string) ([]block, error) {
	s := scanner{file: file, lines: strings.Split(text, "\n")}
	for s.line < len(s.lines) {
		if err := s.scanLine(s.next()); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, s.line, err)
		}
	}
	return s.blocks, nil
}

func (s *scanner) next() string {
	s.line++
	return s.lines[s.line-1]
}

func (s *scanner) scanLine(line string) error {
	line = trim(line)
	if line == "" || line[0] == '#' || line[0] == ';' {
		return nil
	}
	value := Value{file: s.file, line: s.line}
	if line[0] == '[' {
		match := headerPattern.FindStringSubmatch(line)
		if match == nil {
			return errHeader
		}
		value.key = match[1]
		err := s.scanValue(&value, match[2])
		s.blocks = append(s.blocks, block{header: value})
		return err
	}
	match := keyPattern.FindStringSubmatch(line)
	if match == nil {
		return errLine
	}
	if len(s.blocks) == 0 {
		return errNoSection
	}
	value.key, value.bare = match[1], match[2] == ""
	err := s.scanValue(&value, match[3])
	current := &s.blocks[len(s.blocks)-1]
	current.values = append(current.values, value)
	return err
}

// scanValue reads what follows "=", and further lines after a trailing backslash.
func (s *scanner) scanValue(value *Value, rest string) error {
	var (
		text    strings.Builder
		closing rune // what ends the quote that is open
		closed  bool // the last thing read, but for space, was a closing quote
	)
	take := func() rune {
		r, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
		return r
	}
	for rest = trim(rest); rest != ""; {
		r := take()
		switch {
		case closing != 0 && r == closing:
			closing, closed = 0, true
			continue
		case r == '\\' && closing == 0 && trim(rest) == "":
			if rest = ""; s.line < len(s.lines) {
				rest = s.next()
			}
			continue
		case r == '\\' && (closing == '"' || closing == 0):
			escaped, ok := escapes[take()]
			if !ok || closing == 0 && escaped != '"' {
				return errEscape
			}
			r = escaped
		case closing != 0:
		case r == '#' || r == ';':
			// After a quoted value, a comment is plainly meant as one.
			if !closed {
				value.cutBy = r
			}
			rest = ""
			continue
		case r == '"' || text.Len() == 0 && closingQuotes[r] != 0:
			closing = closingQuotes[r]
			continue
		}
		closed = closed && isBlank(r)
		text.WriteRune(r)
	}
	if closing != 0 {
		return errQuote
	}
	value.Text = trim(text.String())
	return nil
}

// isBlank includes the zero-width characters that come along with pasted text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func trim(s string) string { return strings.TrimFunc(s, isBlank) }
