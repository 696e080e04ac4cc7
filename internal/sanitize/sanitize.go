// Package sanitize makes text from a cloud or a Node safe to print, log and store.
package sanitize

import (
	"strconv"
	"strings"
	"unicode"
)

// MessageLimit is the longest condition or event message, in bytes.
const MessageLimit = 700

// Text returns s on one line, with everything that a terminal could act on escaped.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		switch {
		case r == '\n' || r == '\t':
			out.WriteByte(' ')
		case unicode.IsPrint(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Message is Text, cut to MessageLimit.
func Message(s string) string {
	const ellipsis = "..."
	s = Text(s)
	if len(s) <= MessageLimit {
		return s
	}
	// The cut may fall inside a character.
	return strings.ToValidUTF8(s[:MessageLimit-len(ellipsis)], "") + ellipsis
}

// Error returns an error that matches err and reads as a Message.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return sanitizedError{err}
}

type sanitizedError struct{ cause error }

func (e sanitizedError) Error() string { return Message(e.cause.Error()) }
func (e sanitizedError) Unwrap() error { return e.cause }
