package backend

import "slices"

// Where returns a new slice of the items that match.
func Where[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// Prefer narrows the items by each preference in turn, and passes over one that none meets.
func Prefer[T any](items []T, preferences ...func(T) bool) []T {
	for _, preferred := range preferences {
		if matching := Where(items, preferred); len(matching) > 0 {
			items = matching
		}
	}
	return items
}

// Map returns what convert makes of each item.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
