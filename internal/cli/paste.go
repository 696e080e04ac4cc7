package cli

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// This file puts the cluster's text into commands that an operator pastes. The printer rewrites
// every character that a terminal would not show, so each is first escaped in a way that its reader undoes.

var (
	// unprintable matches what unicode.IsPrint refuses, apart from the line end.
	unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS \n]`)
	plainWord   = regexp.MustCompile(`^[\w./:@=-]+$`)
)

func needsEscape(text string) bool {
	return unprintable.MatchString(text) || strings.Contains(text, "\n")
}

func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case !needsEscape(word):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// Bytes mean the same in every locale.
	var escaped strings.Builder
	for _, b := range []byte(word) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}

// withYAML returns a command that reads a value, by its JSON names, as YAML from its standard input.
// No line of the YAML can end the input early, since a text with a line end is quoted.
func withYAML[T any](command string, value T) string {
	// None of these steps can fail: the values hold only strings, numbers and switches.
	untyped, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&value)
	utilruntime.Must(err)
	var tree yaml.Node
	utilruntime.Must(tree.Encode(untyped))
	quoteUnprintable(&tree)

	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	utilruntime.Must(encoder.Encode(&tree))
	return command + " <<'EOF'\n" + unprintable.ReplaceAllStringFunc(out.String(), func(text string) string { return fmt.Sprintf(`\U%08x`, []rune(text)[0]) }) + "EOF"
}

// quoteUnprintable puts each text that needs an escape in double quotes, the only place where YAML reads one.
func quoteUnprintable(node *yaml.Node) {
	if needsEscape(node.Value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteUnprintable(child)
	}
}
