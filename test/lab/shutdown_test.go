//go:build lab

package main

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestAPodOnATerminatingInstanceKeepsItsConnection(t *testing.T) {
	if cloudKind() != mockcloud.AWS {
		t.Skip("only EC2 tells a termination from a stop")
	}
	const graceSeconds = 15
	c := use(t, dualStack)
	m := c.boot(t)
	check(t, m.join(t.Context()))
	pods := c.client.CoreV1().Pods(metav1.NamespaceDefault)
	pod := podFor(m.Name, corev1.RestartPolicyAlways, "serve")
	pod.Spec.TerminationGracePeriodSeconds = new(int64(graceSeconds))
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: graceSeconds}}}
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
	s, err := c.awaitServer(t.Context(), pod)
	check(t, err)
	cidrs := rig.PodCIDRs(awaitNode(t, m, "in service", inService))
	held, err := c.server.post(t.Context(), "/hold", s.addresses[:1], nil)
	check(t, err)
	defer held.Body.Close()

	// A kubelet that is told of a shutdown reports NotReady, and then stops its pods. Only
	// systemd can tell it, so here it loses its network plugin's config, and the pod is deleted.
	check(t, m.setState(t.Context(), mockcloud.Terminating))
	_, err = m.shell(t.Context(), "rm /etc/cni/net.d/*")
	check(t, err)
	awaitNode(t, m, "not ready and gated", func(node *corev1.Node) bool { return gated(node) && rig.HasTaint(node, corev1.TaintNodeNotReady) })
	graceEnds := time.Now().Add(graceSeconds * time.Second)
	check(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))

	var nanoseconds int64
	_, err = fmt.Fscan(held.Body, &nanoseconds)
	check(t, err)
	margin := time.Unix(0, nanoseconds).Sub(graceEnds)
	if margin < 0 {
		t.Fatalf("the connection broke %s before the end of the grace period", -margin)
	}
	t.Logf("the connection outlasted the grace period by %s", margin)
	_, err = m.node(t.Context())
	check(t, err)

	check(t, m.setState(t.Context(), mockcloud.Terminated))
	c.awaitRemoved(t, m, cidrs)
}
