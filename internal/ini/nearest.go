package ini

import "strings"

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// nearest returns the known name that takes the fewest edits to reach, and
// whether it is close enough to be the one that was meant.
func nearest(name string, known []string) (best string, isClose bool) {
	const longest = 64
	if len(name) > longest {
		return "", false
	}
	fold := func(s string) string { return separators.Replace(strings.ToLower(s)) }
	name = fold(name)
	fewest := 0
	for _, candidate := range known {
		if edits := editDistance(name, fold(candidate)); best == "" || edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best, best != "" && fewest <= max(2, len(best)/3)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			substitute := diagonal
			if a[i] != b[j] {
				substitute++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitute, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
