//go:build lab

package main

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// It logs how long the pod took. That the taint comes in time is tested on virtual time.
func TestAStatefulSetLeavesAStoppedVM(t *testing.T) {
	long(t)
	c := use(t, options{clusterCIDR: ipv4Pods, defaultTimers: true}, "failOverStoppedNodes=true")
	m, _ := c.worker(t)

	// The pod prefers the worker, and may run on the control plane.
	pod := podFor(m.Name, corev1.RestartPolicyAlways, "serve")
	pod.Labels, pod.Spec.NodeSelector = map[string]string{"app": "db"}, nil
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{m.Name}}},
		}}},
	}}
	sets := c.client.AppsV1().StatefulSets(metav1.NamespaceDefault)
	_, err := sets.Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	defer func() { check(t, sets.Delete(t.Context(), "db", metav1.DeleteOptions{})) }()
	awaitPodOn := func(node string) {
		t.Helper()
		check(t, await(t.Context(), "db-0 to run on "+node, func() error {
			pod, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), "db-0", metav1.GetOptions{})
			if err == nil && (pod.Spec.NodeName != node || pod.Status.Phase != corev1.PodRunning) {
				return fmt.Errorf("it is %s on %q", pod.Status.Phase, pod.Spec.NodeName)
			}
			return err
		}))
	}
	awaitPodOn(m.Name)

	stopped := time.Now()
	check(t, m.setState(t.Context(), mockcloud.Stopped))
	awaitNode(t, m, "out of service", func(node *corev1.Node) bool { return rig.HasTaint(node, corev1.TaintNodeOutOfService) })
	tainted := time.Since(stopped)
	awaitPodOn(c.controlPlane.Name)
	t.Logf("after the stop, the taint took %.0f s, and the pod ran again after %.0f s", tainted.Seconds(), time.Since(stopped).Seconds())

	check(t, m.setState(t.Context(), mockcloud.Running))
	s, err := c.startServer(t.Context(), m.Name)
	check(t, err)
	c.checkTalk(t, s)
}
