//go:build lab

package main

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// TestTheLifeOfANode follows one worker, so each step starts where the last one ended.
func TestTheLifeOfANode(t *testing.T) {
	c := use(t, dualStack)
	m, s := c.worker(t)
	cidrs := rig.PodCIDRs(awaitNode(t, m, "in service", inService))
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("it is dual-stack", func(t *testing.T) {
		if routes := c.routesTo(cidrs); len(s.addresses) != 2 || len(routes) != 2 {
			t.Fatalf("its pod has the addresses %v and the cloud has %v, want two of each", s.addresses, routes)
		}
		c.checkTalk(t, s)
	})

	step("its kubelet restarts", func(t *testing.T) {
		c.checkUndisturbed(t, s, func() {
			check(t, m.restartKubelet(t.Context()))
			_, err := c.startServer(t.Context(), m.Name) // Shows that the new kubelet is at work.
			check(t, err)
		})
	})

	step("the Deployment rolls", func(t *testing.T) {
		c.checkUndisturbed(t, s, func() { c.restartManager(t) })
	})

	step("its routes are deleted by hand", func(t *testing.T) {
		outage := c.cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Fail: mockcloud.Outage})
		defer outage.Lift()
		c.cloud.RemoveRoutes(func(route mockcloud.Route) bool { return slices.Contains(cidrs, route.Destination) })
		awaitNode(t, m, "gated", gated)
		if c.server.dial(t.Context(), s) == nil {
			t.Error("a pod is reached without a route")
		}
		outage.Lift()
		awaitNode(t, m, "in service", inService)
		check(t, c.router.catchUp())
		c.checkTalk(t, s)
	})

	step("its VM stops and starts", func(t *testing.T) {
		check(t, m.setState(t.Context(), mockcloud.Stopped))
		awaitNode(t, m, "shut down and gated", func(node *corev1.Node) bool {
			return rig.HasTaint(node, cloudproviderapi.TaintNodeShutdown) && gated(node)
		})
		pods, err := c.createDialers(t.Context(), m.Name, 3, c.server)
		check(t, err)
		check(t, m.setState(t.Context(), mockcloud.Running))
		result, err := pods.await(t.Context())
		check(t, err)
		if result.connected != 3 {
			t.Errorf("%d of 3 waiting pods connected: %q", result.connected, result.failures)
		}
	})

	step("its VM is terminated", func(t *testing.T) {
		check(t, m.setState(t.Context(), mockcloud.Terminated))
		c.awaitRemoved(t, m, cidrs)
		awaitNode(t, c.controlPlane, "in service", inService)
	})
}

func (c *cluster) awaitRemoved(t *testing.T, m *machine, cidrs []netip.Prefix) {
	t.Helper()
	check(t, await(t.Context(), "the Node and its routes to go", func() error {
		if _, err := m.node(t.Context()); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the Node is still there (%w)", err)
		}
		if routes := c.routesTo(cidrs); routes != nil {
			return fmt.Errorf("the cloud still has %v", routes)
		}
		return nil
	}))
}

// checkUndisturbed fails if a packet is lost, a gate closes or a route is written while the action runs.
func (c *cluster) checkUndisturbed(t *testing.T, s *server, action func()) {
	t.Helper()
	checkNoneClosed := c.watchGates(t)
	writes := c.cloud.Count(mockcloud.RouteWrites)
	stop, err := c.server.stream(t.Context(), s)
	check(t, err)
	action()
	sent, lost, err := stop()
	check(t, err)
	t.Logf("%d of %d packets were lost", lost, sent)
	if lost > 0 || sent < 2 {
		t.Error("want a steady stream, with none lost")
	}
	checkNoneClosed()
	if more := c.cloud.Count(mockcloud.RouteWrites) - writes; more > 0 {
		t.Errorf("%d routes were written, want none", more)
	}
}

// restartManager returns once a new pod leads, and has read the cloud.
func (c *cluster) restartManager(t *testing.T) {
	t.Helper()
	leader := func() string {
		lease, err := c.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "cloud-controller-manager", metav1.GetOptions{})
		check(t, err)
		return *lease.Spec.HolderIdentity
	}
	old := leader()
	_, err := c.kubectl(t.Context(), "rollout", "restart", "deployment", release, "--namespace", metav1.NamespaceSystem)
	check(t, err)
	check(t, c.awaitRollout(t.Context(), "deployment/"+release))
	reads := c.cloud.Count(mockcloud.RouteReads)
	check(t, await(t.Context(), "a new leader to read the routes", func() error {
		if now := leader(); now == old || now == "" || c.cloud.Count(mockcloud.RouteReads) == reads {
			return fmt.Errorf("the lease is held by %q", now)
		}
		return nil
	}))
}
