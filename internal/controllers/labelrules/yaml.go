package labelrules

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These limits are far above any real file. They are checked before decoding,
// which compares every key of a map with every other, and so could take minutes.
const (
	maxDepth   = 32
	maxBytes   = 1 << 20
	maxEntries = 500
)

// decodeFile refuses unknown fields. A stray "---" is fine, since only documents with content count.
func decodeFile(text string) (file fileSpec, _ error) {
	text = expandIndentTabs(text)
	trees, values := yaml.NewDecoder(strings.NewReader(text)), yaml.NewDecoder(strings.NewReader(text))
	values.KnownFields(true)
	for {
		var tree yaml.Node
		var next fileSpec
		if err := trees.Decode(&tree); errors.Is(err, io.EOF) {
			return file, nil
		} else if err != nil {
			return file, fmt.Errorf("not valid YAML: %s; save it as UTF-8, and indent with only spaces or only tabs", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if err := checkLimits(&tree, 0, new(maxBytes)); err != nil {
			return file, err
		}
		err := values.Decode(&next)
		switch mismatch, _ := errors.AsType[*yaml.TypeError](err); {
		case mismatch != nil:
			return file, fmt.Errorf("%s; the file is a map with a list of rules, each with name, label, nodeSelector and tolerations", mismatch.Errors[0])
		case err != nil:
			return file, err
		case next.Rules != nil && file.Rules != nil:
			return file, fmt.Errorf("line %d: a second YAML document starts here; put all the rules in one list", tree.Content[0].Line)
		case next.Rules != nil:
			file = next
		}
	}
}

// scalar is text as it is written, so that true, 1.10 and no stay what they look like.
type scalar struct {
	text string
	line int
}

func (s *scalar) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: this must be one value, not a list or a map", node.Line)
	}
	*s = scalar{strings.TrimSpace(node.Value), node.Line}
	return nil
}

var (
	emptyLine  = regexp.MustCompile(`(?m)^[ \t]*(#.*)?$`)
	leadingTab = regexp.MustCompile(`(?m)^\t[ \t]*`)
	dashAndTab = regexp.MustCompile(`(?m)^([ \t]*-)\t`)
)

// expandIndentTabs accepts a file that is indented with tabs, which YAML does not. If some lines
// are indented with spaces, the width of a tab would matter, so the tabs stay for YAML to refuse.
func expandIndentTabs(text string) string {
	text = dashAndTab.ReplaceAllString(emptyLine.ReplaceAllString(text, "$1"), "$1 ")
	if strings.Contains(text, "\n ") {
		return text
	}
	// Two columns put "\t\tkey" under the key of "\t- key".
	return leadingTab.ReplaceAllStringFunc(text, strings.NewReplacer("\t", "  ").Replace)
}

// checkLimits follows aliases, and takes each value's size from bytesLeft.
func checkLimits(node *yaml.Node, depth int, bytesLeft *int) error {
	*bytesLeft -= max(1, len(node.Value))
	entries := len(node.Content)
	if node.Kind == yaml.MappingNode {
		entries /= 2
	}
	switch {
	case *bytesLeft < 0 || depth > maxDepth:
		return fmt.Errorf("line %d: the YAML nests or expands too far (%d levels, 1 MiB); write the rules out plainly", node.Line, maxDepth)
	case entries > maxEntries:
		return fmt.Errorf("line %d: this list or map has over %d entries; use fewer", node.Line, maxEntries)
	case node.Alias != nil:
		return checkLimits(node.Alias, depth+1, bytesLeft)
	}
	for _, child := range node.Content {
		if err := checkLimits(child, depth+1, bytesLeft); err != nil {
			return err
		}
	}
	return nil
}
