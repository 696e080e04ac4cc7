package gce

import (
	"slices"
	"sort"
	"strings"
)

// patternLimit keeps a list request's URL, once escaped, well under 8 kB.
const patternLimit = 2000

// nameFilter returns a list filter that matches all of names, which must be
// legal. It matches nothing else if that fits in a URL; otherwise it matches
// the longest prefixes that do fit, so that any number of names takes one list.
func nameFilter(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	const longestName = 63
	pattern := prefixTree(names, longestName)
	if len(pattern) > patternLimit {
		tooDeep := sort.Search(longestName, func(depth int) bool { return len(prefixTree(names, depth)) > patternLimit })
		pattern = prefixTree(names, tooDeep-1)
	}
	return `name eq "` + pattern + `"`
}

// prefixTree returns a regular expression for sorted names that spells shared
// prefixes once, and accepts anything after the first depth bytes.
func prefixTree(names []string, depth int) string {
	var out strings.Builder
	writeBranches(&out, names, 0, depth)
	return out.String()
}

// writeBranches continues the expression for names that agree before offset.
func writeBranches(out *strings.Builder, names []string, offset, depth int) {
	optional := len(names[0]) == offset
	if optional {
		names = names[1:]
	}
	if len(names) == 0 {
		return
	}
	if offset == depth {
		out.WriteString(".*")
		return
	}
	grouped := optional || names[0][offset] != names[len(names)-1][offset]
	if grouped {
		out.WriteByte('(')
	}
	for len(names) > 0 {
		next := names[0][offset]
		end := sort.Search(len(names), func(i int) bool { return names[i][offset] != next })
		out.WriteByte(next)
		writeBranches(out, names[:end], offset+1, depth)
		if names = names[end:]; len(names) > 0 {
			out.WriteByte('|')
		}
	}
	if grouped {
		out.WriteByte(')')
	}
	if optional {
		out.WriteByte('?')
	}
}
