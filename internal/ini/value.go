package ini

import (
	"fmt"
	"strings"
)

// Value is a setting and the place where the file gave it. The zero Value is
// one that the file left out.
type Value struct {
	// Text is the value without quotes, comment or surrounding space.
	Text string

	key    string
	file   string
	line   int
	bare   bool // the key stood alone, without "="
	cutBy  rune // the unquoted comment character that ended the value, if any
	secret bool
}

// IsSet reports whether the file gave a value that is not empty.
func (v Value) IsSet() bool { return v.Text != "" }

// String quotes the value for a message, unless it is a secret.
func (v Value) String() string {
	if v.secret {
		return "(hidden)"
	}
	return fmt.Sprintf("%.100q", v.Text)
}

// GoString keeps a secret out of %#v too.
func (v Value) GoString() string { return v.String() }

// Errorf returns an error about the value, which starts with its file, line and
// key, and says so if a comment cut the value short. For a value that the file
// left out, it is fmt.Errorf.
func (v Value) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if v.line == 0 {
		return err
	}
	if v.cutBy != 0 {
		err = fmt.Errorf("%w (an unquoted %c cut the value short: if the rest belongs to it, put the value in double quotes)", err, v.cutBy)
	}
	return fmt.Errorf("%s:%d: %s: %w", v.file, v.line, v.key, err)
}

// Bool reads the value as gcfg does. A key that stands alone is true, and one
// that is absent or empty is false.
func (v Value) Bool() (bool, error) {
	switch strings.ToLower(v.Text) {
	case "":
		return v.bare, nil
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, v.Errorf("%s is neither true nor false", v)
}
