package gce

import (
	"regexp"
	"strings"
	"testing"
)

func TestLegalNamesFollowTheirPatterns(t *testing.T) {
	name := regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	project := regexp.MustCompile(`^([a-z0-9][-a-z0-9.]{0,252}:)?[a-z0-9][-a-z0-9]{0,62}$`)
	// Any four of these reach each limit of length from both sides.
	parts := []string{"", "a", "z", "0", "9", "-", ".", ":", "A", "/", "{", "é", "\n", strings.Repeat("m", 62), strings.Repeat("m", 252)}
	texts := []string{""}
	for range 4 {
		var longer []string
		for _, text := range texts {
			for _, part := range parts {
				longer = append(longer, text+part)
			}
		}
		texts = longer
	}
	for _, text := range texts {
		if got := legalName(text); got != name.MatchString(text) {
			t.Fatalf("legalName(%q) = %t", text, got)
		}
		if got := legalProject(text); got != project.MatchString(text) {
			t.Fatalf("legalProject(%q) = %t", text, got)
		}
	}
}
