//go:build lab

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	probeEnforced  = "probe.mode=enforce"
	probeNamespace = "routegate-probe"
	packetDelay    = 8 * time.Second
)

func TestFirstConnectionsFailWhenPacketsTrailTheAPI(t *testing.T) {
	long(t)
	result, _ := use(t, dualStack, "probe.mode=off").joinWithPacketsBehind(t)
	t.Logf("%d of %d first connections failed", len(result.failures), waitingPods)
	if len(result.failures) == 0 {
		t.Error("want some to fail, or the probe's test proves nothing")
	}
}

func TestProbeLetsAClusterStartFromOneNode(t *testing.T) {
	if cloudKind() == mockcloud.AWS {
		t.Skip("installAsDocumented checks the same on AWS, which saves starting another cluster")
	}
	c := useNew(t, dualStack)
	c.awaitEvent(t, c.controlPlane, "ProbeSkipped")
	worker, _ := c.worker(t)
	c.awaitEvent(t, worker, "ProbePassed")
}

func TestProbeHoldsPodsUntilPacketsFlow(t *testing.T) {
	c := use(t, dualStack)
	c.awaitProbe(t, c.controlPlane)
	result, openedAfter := c.joinWithPacketsBehind(t)
	t.Logf("the gate opened %.1f s after packets began to flow", openedAfter.Seconds())
	if result.connected != waitingPods || openedAfter < 0 {
		t.Errorf("%d of %d pods connected: %q", result.connected, waitingPods, result.failures)
	}
}

// joinWithPacketsBehind joins a worker for which pods wait, while packets trail the API by packetDelay.
func (c *cluster) joinWithPacketsBehind(t *testing.T) (result outcome, openedAfter time.Duration) {
	t.Helper()
	c.cloud.SetPacketDelay(packetDelay)
	defer c.cloud.SetPacketDelay(0)
	c.awaitPackets(t, c.controlPlane) // The delay applies to routes that exist, too.
	m := c.boot(t)
	pods, err := c.createDialers(t.Context(), m.Name, waitingPods, c.server)
	check(t, err)
	check(t, m.join(t.Context()))
	awaitNode(t, m, "in service", inService)
	opened := time.Now()
	result, err = pods.await(t.Context())
	check(t, err)
	return result, opened.Sub(c.awaitPackets(t, m))
}

// awaitPackets returns the moment from which packets reached the node in every family.
func (c *cluster) awaitPackets(t *testing.T, m *machine) (flowing time.Time) {
	t.Helper()
	for _, cidr := range rig.PodCIDRs(awaitNode(t, m, "in service", inService)) {
		check(t, await(t.Context(), "packets to flow", func() error {
			since, routed := c.cloud.Routed(m.ID, cidr)
			if !routed {
				return fmt.Errorf("%s is not routed", cidr)
			}
			if since.After(flowing) {
				flowing = since
			}
			return nil
		}))
	}
	return flowing
}

// A fault breaks a node's pod network in a way that the cloud's API does not show.
type fault func(t *testing.T, m *machine, ipv4CIDR netip.Prefix) (mend func())

func firewall(direction direction, families ...family) fault {
	return func(t *testing.T, m *machine, _ netip.Prefix) func() {
		set := func(blocked bool) {
			for _, family := range families {
				check(t, m.lab.router.setBlock(block{m.ID, direction, family}, blocked))
			}
		}
		set(true)
		return func() { set(false) }
	}
}

// inVM runs scripts in which $cidr is the node's IPv4 pod CIDR.
func inVM(breaks, mends string) fault {
	return func(t *testing.T, m *machine, cidr netip.Prefix) func() {
		run := func(script string) {
			_, err := m.shell(t.Context(), fmt.Sprintf("cidr=%s; %s", cidr, script))
			check(t, err)
		}
		run(breaks)
		return func() { run(mends) }
	}
}

func TestProbeKeepsABrokenNodeGatedUntilItIsMended(t *testing.T) {
	for i, tc := range []struct {
		name          string
		fault         fault
		cause, family string
	}{
		{"a firewall drops inbound", firewall(inbound, ipv4, ipv6), "ProbeNoCallBack", "IPv4"},
		{"a firewall drops outbound", firewall(outbound, ipv4, ipv6), "ProbeNoAnswer", "IPv4"},
		{"a firewall drops IPv6 alone", firewall(outbound, ipv6), "ProbeNoAnswer", "IPv6"},
		{
			"ip_forward is 0",
			inVM("echo 0 >/proc/sys/net/ipv4/ip_forward", "echo 1 >/proc/sys/net/ipv4/ip_forward"),
			"ProbeNoAnswer", "IPv4",
		},
		{
			"the pod CIDR has a local route, as from GCE's guest agent",
			inVM("ip route add local $cidr dev eth0", "ip route delete local $cidr dev eth0"),
			"ProbeNoAnswer", "IPv4",
		},
		{
			"pods are masqueraded",
			inVM(`nft "add table ip fault; add chain ip fault out { type nat hook postrouting priority srcnat; };
				add rule ip fault out ip saddr $cidr oifname eth0 masquerade"`, "nft delete table ip fault"),
			"ProbeSourceRewritten", "IPv4",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if i > 0 {
				long(t)
			}
			c := use(t, dualStack, probeEnforced)
			m := c.boot(t)
			// The fault comes after the probe's pod, for which the bridge plugin would turn ip_forward back on.
			hold := c.cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Hold: true})
			defer hold.Lift()
			check(t, m.join(t.Context()))
			c.awaitProbe(t, m)
			mend := tc.fault(t, m, rig.PodCIDRs(awaitNode(t, m, "gated", gated))[0])
			hold.Lift()
			if message := awaitCause(t, m, tc.cause); !strings.Contains(message, tc.family) {
				t.Errorf("the message does not name %s", tc.family)
			}
			mend()
			c.checkOpens(t, m)
		})
	}
}

// awaitCause fails if the gate opens first. It returns the condition's message.
func awaitCause(t *testing.T, m *machine, cause string) string {
	t.Helper()
	node := awaitNode(t, m, "gated for "+cause, func(node *corev1.Node) bool {
		return rig.Network(node).Reason == cause || rig.Confirmed(node)
	})
	if !gated(node) || rig.Network(node).Reason != cause {
		t.Fatalf("want the gate closed for %s: %s", cause, rig.Describe(node))
	}
	t.Log(rig.Network(node).Message)
	return rig.Network(node).Message
}

func (c *cluster) checkOpens(t *testing.T, m *machine) {
	t.Helper()
	awaitNode(t, m, "in service", inService)
	s, err := c.startServer(t.Context(), m.Name)
	check(t, err)
	c.checkTalk(t, s)
}

func (c *cluster) awaitProbe(tb testing.TB, m *machine) {
	tb.Helper()
	check(tb, await(tb.Context(), "the probe on "+m.Name, func() error {
		pods, err := c.client.CoreV1().Pods(probeNamespace).List(tb.Context(), metav1.ListOptions{
			FieldSelector: "status.phase=Running,spec.nodeName=" + m.Name,
		})
		if err == nil && len(pods.Items) == 0 {
			return errors.New("it is not running")
		}
		return err
	}))
}

// awaitEvent returns the event's message.
func (c *cluster) awaitEvent(t *testing.T, m *machine, reason string) (message string) {
	t.Helper()
	check(t, await(t.Context(), reason+" on "+m.Name, func() error {
		events, err := c.client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{
			FieldSelector: "reason=" + reason + ",involvedObject.name=" + m.Name,
		})
		if err != nil || len(events.Items) == 0 {
			return errors.Join(err, errors.New("there is no such event"))
		}
		message = events.Items[len(events.Items)-1].Message
		return nil
	}))
	return message
}

// BenchmarkJoin times a worker from `kubeadm join` until it can take pods, in
// a cloud whose writes take no time. Its images are already there.
func BenchmarkJoin(b *testing.B) {
	for _, mode := range []string{"off", "auto"} {
		b.Run("probe="+mode, func(b *testing.B) {
			c := use(b, dualStack, "probe.mode="+mode)
			if mode != "off" {
				c.awaitProbe(b, c.controlPlane)
			}
			var joins []time.Duration
			for b.Loop() {
				m, err := c.bootWorker(b.Context())
				check(b, err)
				began := time.Now()
				check(b, m.join(b.Context()))
				_, err = m.awaitNode(b.Context(), "in service", inService)
				joins = append(joins, time.Since(began))
				check(b, errors.Join(err, c.remove(b.Context(), m)))
			}
			slices.Sort(joins)
			b.Log(joins)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(joins[len(joins)/2].Seconds(), "median-s/join")
		})
	}
}
