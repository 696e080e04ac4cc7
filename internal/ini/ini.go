// Package ini reads the gcfg dialect of INI, in which the vendors' cloud
// configs are written.
//
//	var zone ini.Value
//	warnings, err := ini.Read(path, ini.Plain("Global", ini.One("Zone", &zone)))
//
// Names match in any letter case. No error or warning repeats a line of the
// file, which may hold a secret.
package ini

import (
	"fmt"
	"slices"
	"strings"

	"github.com/routegate/routegate/internal/textfile"
)

// Key binds a name to the variable that receives its value.
type Key struct {
	names  []string
	one    *Value
	many   *[]Value
	secret bool
}

// One is a key with one value. Giving it two different ones is an error.
func One(name string, into *Value) Key { return Key{names: []string{name}, one: into} }

// Secret is [One] for a value that is never printed.
func Secret(name string, into *Value) Key { return Key{names: []string{name}, one: into, secret: true} }

// Many is a repeatable key. Standing alone, without "=", it empties the list.
// Empty values are left out.
func Many(name string, into *[]Value) Key { return Key{names: []string{name}, many: into} }

// Ignored are keys that pass without a warning and have no effect.
func Ignored(names ...string) Key { return Key{names: names} }

// Section describes a section that a file may have.
type Section struct {
	name  string
	named bool
	keys  func(header Value) []Key
}

// Plain is a section such as [Global]. It may appear more than once.
func Plain(name string, keys ...Key) Section {
	return Section{name: name, keys: func(Value) []Key { return keys }}
}

// Named is a family of sections such as [ServiceOverride "1"]. It calls keys
// once for each distinct subsection, whose name and line are in header.
func Named(name string, keys func(header Value) []Key) Section {
	return Section{name: name, named: true, keys: keys}
}

// Read fills the sections' variables from the file. Each warning and error is
// one line that starts with the file's name.
func Read(path string, sections ...Section) (warnings []string, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text, sections...)
}

// Parse is [Read] for text with LF line ends that came from the named file.
func Parse(file, text string, sections ...Section) (warnings []string, err error) {
	blocks, err := scan(file, text)
	if err != nil {
		return nil, err
	}
	b := binder{sections: sections, opened: map[[2]string][]Key{}}
	for _, block := range blocks {
		if err := b.bind(block); err != nil {
			return nil, err
		}
	}
	if b.unreported > 0 {
		b.warnings = append(b.warnings, fmt.Sprintf("%s: %d more unknown names are ignored", file, b.unreported))
	}
	return b.warnings, nil
}

const (
	maxWarnings = 20
	// A longer word is more likely a stray piece of a secret than a name.
	maxEchoedName = 32
)

type binder struct {
	sections   []Section
	opened     map[[2]string][]Key
	warnings   []string
	unreported int
}

func (b *binder) bind(block block) error {
	header := block.header
	i := slices.IndexFunc(b.sections, func(s Section) bool { return strings.EqualFold(s.name, header.key) })
	if i < 0 {
		var known []string
		for _, section := range b.sections {
			known = append(known, section.name)
		}
		b.warnUnknown("section", header, known)
		return nil
	}
	section := b.sections[i]
	header.key = section.name
	if header.IsSet() && !section.named {
		return header.Errorf("this section takes no name: write [%s]", section.name)
	}
	id := [2]string{section.name, header.Text}
	keys, ok := b.opened[id]
	if !ok {
		keys = section.keys(header)
		b.opened[id] = keys
	}
	for _, value := range block.values {
		if err := b.assign(keys, value); err != nil {
			return err
		}
	}
	return nil
}

func (b *binder) assign(keys []Key, value Value) error {
	var known []string
	for _, key := range keys {
		for _, name := range key.names {
			if strings.EqualFold(name, value.key) {
				value.key, value.secret = name, key.secret
				return key.set(value)
			}
			known = append(known, name)
		}
	}
	b.warnUnknown("key", value, known)
	return nil
}

func (k Key) set(value Value) error {
	switch {
	case k.many != nil && value.bare:
		*k.many = nil
	case k.many != nil && value.IsSet():
		*k.many = append(*k.many, value)
	case k.one != nil && k.one.line == 0:
		*k.one = value
	case k.one != nil && (k.one.Text != value.Text || k.one.bare != value.bare):
		return value.Errorf("line %d gives this key another value: keep one of the two", k.one.line)
	}
	return nil
}

func (b *binder) warnUnknown(kind string, at Value, known []string) {
	if len(b.warnings) == maxWarnings {
		b.unreported++
		return
	}
	suggestion, isClose := nearest(at.key, known)
	if isClose || !at.bare && len(at.key) <= maxEchoedName {
		kind += fmt.Sprintf(" %q", at.key)
	}
	warning := fmt.Sprintf("%s:%d: unknown %s is ignored", at.file, at.line, kind)
	switch {
	case isClose:
		warning += fmt.Sprintf(": did you mean %s?", suggestion)
	case suggestion != "":
		warning += "; the nearest known one is " + suggestion
	}
	b.warnings = append(b.warnings, warning)
}
