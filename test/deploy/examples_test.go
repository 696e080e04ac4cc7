//go:build helm

package deploy

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// The tools of these recipes are not run, but the chart must take their values as they stand.
func TestChartTakesTheRecipesValues(t *testing.T) {
	values := map[string]string{"cluster-api": readFile(t, manifestsDir+"examples/cluster-api/values.yaml"), "eks": readFile(t, manifestsDir+"examples/eks/values.yaml")}
	for _, tool := range []string{"argocd", "flux"} {
		documents := strings.Split(readFile(t, manifestsDir+"examples/gitops/"+tool+".yaml"), "\n---\n")
		var object struct {
			Spec struct {
				Values json.RawMessage
				Source struct {
					Helm struct{ ValuesObject json.RawMessage }
				}
			}
		}
		check(t, yaml.Unmarshal([]byte(documents[len(documents)-1]), &object))
		values[tool] = string(object.Spec.Values) + string(object.Spec.Source.Helm.ValuesObject)
	}
	for tool, text := range values {
		m := parseManifest(t, helm(t, os.DevNull, "template", "routegate", chartDir, "--skip-tests", "--values="+writeFile(t, "values.yaml", text)))
		if m.flag("cluster-name") != "prod" || m.checkPod.Name != "" {
			t.Errorf("%s: want the manager for the cluster prod, and no test pod:\n%s", tool, m.text)
		}
	}
}
