//go:build compat

package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const chartDir = root + "manifests/chart"

// Between them, the files in testdata/chart set every value of the release but the probe's, which test/deploy covers.
func TestChartValues(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	for _, name := range []string{"minimal", "everything", "hosted"} {
		t.Run(name, func(t *testing.T) {
			rendered := run(t, "helm", "template", "prod", chartDir, "--namespace=ccm", "--values=testdata/chart/"+name+".yaml")
			wantNoneGone(t, "chart/"+name+".txt", settingsIn(t, rendered))
		})
	}
}

// settingsIn lists what the rendered objects set, but for parts that no value
// decides and that a release may change: permissions, alerts and the dashboard.
func settingsIn(t *testing.T, rendered string) (settings []string) {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var object map[string]any
		var header struct {
			Kind     string
			Metadata struct{ Name string }
		}
		must(t, yaml.Unmarshal([]byte(document), &object))
		must(t, yaml.Unmarshal([]byte(document), &header))
		walk(header.Kind+"/"+header.Metadata.Name+" ", object, func(path string, value any) {
			for _, free := range []string{".rules[]", ".data.routegate.json", ".checksum/config"} {
				if strings.Contains(path, free) {
					return
				}
			}
			settings = append(settings, fmt.Sprintf("%s = %#v", path, value))
		})
	}
	return settings
}

// walk visits each scalar of decoded JSON, with a path such as .nodes[].chain[].link.
func walk(path string, value any, visit func(path string, scalar any)) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			walk(path+"."+key, field, visit)
		}
	case []any:
		for _, item := range value {
			walk(path+"[]", item, visit)
		}
	default:
		visit(path, value)
	}
}
