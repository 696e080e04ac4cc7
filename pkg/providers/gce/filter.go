package gce

import (
	"slices"
	"sort"
	"strings"

	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// patternLimit keeps a list request's URL, once escaped, well under 8 kB.
const patternLimit = 2000

// nameFilter returns a list filter that matches all of names, which must be
// legal. It matches nothing else if that fits in a URL. Otherwise it matches
// the longest prefixes that do fit, so that any number of names takes one list.
func nameFilter(names []string) string {
	names = slices.Sorted(slices.Values(names))
	prefixes := func(length int) string {
		shortened := backend.Map(names, func(name string) string { return name[:min(len(name), length)] })
		return strings.Join(slices.Compact(shortened), "|")
	}
	if exact := prefixes(maxNameLength); len(exact) <= patternLimit {
		return `name eq "(` + exact + `)"`
	}
	tooLong := sort.Search(maxNameLength, func(length int) bool { return len(prefixes(length)) > patternLimit })
	return `name eq "(` + prefixes(tooLong-1) + `).*"`
}
