package deploy

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// manifest is rendered YAML, with what a kubelet would need of it.
type manifest struct {
	text       string
	deployment appsv1.Deployment
	// files are the keys of ConfigMaps and Secrets, by the object's name.
	files map[string]map[string]string
}

func parseManifest(t *testing.T, text string) *manifest {
	t.Helper()
	m := &manifest{text: text, files: map[string]map[string]string{}}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var kind metav1.TypeMeta
		check(t, yaml.Unmarshal([]byte(document), &kind))
		switch kind.Kind {
		case "Deployment":
			check(t, yaml.UnmarshalStrict([]byte(document), &m.deployment))
		case "ConfigMap":
			var config corev1.ConfigMap
			check(t, yaml.UnmarshalStrict([]byte(document), &config))
			m.files[config.Name] = config.Data
		}
	}
	return m
}

func (m *manifest) container() *corev1.Container {
	return &m.deployment.Spec.Template.Spec.Containers[0]
}
