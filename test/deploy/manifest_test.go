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
	// checkPod is the pod of `helm test`.
	checkPod corev1.Pod
	// probe is the DaemonSet that the manager is given, if the probe is on.
	probe appsv1.DaemonSet
	// objects is the metadata of every object, by "Kind/name".
	objects map[string]metav1.ObjectMeta
	// files are the keys of ConfigMaps and Secrets, by the object's name.
	files map[string]map[string]string
}

func parseManifest(t *testing.T, text string) *manifest {
	t.Helper()
	m := &manifest{text: text, objects: map[string]metav1.ObjectMeta{}, files: map[string]map[string]string{}}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var object metav1.PartialObjectMetadata
		check(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind != "" {
			m.objects[object.Kind+"/"+object.Name] = object.ObjectMeta
		}
		switch object.Kind {
		case "Pod":
			check(t, yaml.UnmarshalStrict([]byte(document), &m.checkPod))
		case "Deployment":
			check(t, yaml.UnmarshalStrict([]byte(document), &m.deployment))
		case "ConfigMap":
			var config corev1.ConfigMap
			check(t, yaml.UnmarshalStrict([]byte(document), &config))
			m.files[config.Name] = config.Data
			check(t, yaml.UnmarshalStrict([]byte(config.Data["probe.yaml"]), &m.probe))
		}
	}
	return m
}

func (m *manifest) container() *corev1.Container {
	return &m.deployment.Spec.Template.Spec.Containers[0]
}
