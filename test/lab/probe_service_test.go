//go:build lab

package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const problemTaint = "routegate.io/pod-network-problem"

func TestProbeWatchesNodesInService(t *testing.T) {
	long(t)
	c := use(t, dualStack, "probe.mode=off")
	a, server := c.worker(t)
	b, _ := c.worker(t)
	last, _ := c.worker(t)
	all := []*machine{c.controlPlane, a, b, last}

	t.Run("turning it on, and replacing its pods, disturbs nothing", func(t *testing.T) {
		marked := c.watchMarks(t)
		c.checkUndisturbed(t, server, func() {
			c.upgrade(t)
			c.awaitAllPass(t, all)
			_, err := c.kubectl(t.Context(), "delete", "pods", "--all", "--namespace", probeNamespace)
			check(t, err)
			c.awaitAllPass(t, all)
		})
		wantNodes(t, marked())
	})
	t.Run("at rest", func(t *testing.T) { c.checkRest(t, a) })
	for name, direction := range map[string]direction{"inbound": inbound, "outbound": outbound} {
		t.Run("a firewall drops "+name, func(t *testing.T) {
			marked, began := c.watchMarks(t), time.Now()
			mend := firewall(direction, ipv4, ipv6)(t, a, netip.Prefix{})
			awaitNode(t, a, "tainted", func(node *corev1.Node) bool { return rig.HasTaint(node, problemTaint) && hasProblem(node) })
			t.Logf("tainted after %.0f s", time.Since(began).Seconds())
			wantText(t, c.command(t, "explain", a.Name), `probe +broken`)
			mend()
			began = time.Now()
			awaitNode(t, a, "back", func(node *corev1.Node) bool { return !rig.HasTaint(node, problemTaint) && !hasProblem(node) })
			t.Logf("back after %.0f s", time.Since(began).Seconds())
			c.awaitAllPass(t, all)
			wantNodes(t, marked(), a.Name)
		})
	}
	t.Run("a partition into halves", func(t *testing.T) {
		marked := c.watchMarks(t)
		podsOn := func(one, other *machine) string {
			return fmt.Sprintf("{ %s, %s }", rig.PodCIDRs(awaitNode(t, one, "in service", inService))[0], rig.PodCIDRs(awaitNode(t, other, "in service", inService))[0])
		}
		left, right := podsOn(c.controlPlane, a), podsOn(b, last)
		check(t, c.router.setDrops("ip saddr "+left+" ip daddr "+right+" drop", "ip saddr "+right+" ip daddr "+left+" drop"))
		c.awaitMetric(t, `routegate_probe_widespread_failure 1`)
		wantText(t, c.command(t, "check"), `probe +failed +these Nodes fail the probe, with the cause ProbeNoAnswer`)
		check(t, c.router.setDrops())
		c.awaitMetric(t, `routegate_probe_widespread_failure 0`)
		c.awaitAllPass(t, all)
		wantNodes(t, marked())
	})
	t.Run("full-size packets are lost", func(t *testing.T) {
		marked := c.watchMarks(t)
		check(t, c.router.setDrops("ip saddr "+ipv4Pods+" ip daddr "+ipv4Pods+" meta length > 1400 drop"))
		c.awaitMetric(t, `routegate_probe_failing_nodes{cause="ProbeLargePacketsLost"} 4`)
		check(t, c.router.setDrops())
		wantNodes(t, marked())
	})
	// A Node that registers again gets another pod CIDR, while its bridge keeps the first.
	t.Run("a stale bridge", func(t *testing.T) {
		_, err := c.kubectl(t.Context(), "delete", "node", last.Name)
		check(t, err)
		check(t, last.restartKubelet(t.Context()))
		awaitCause(t, last, "ProbeAddressOutsideCIDR")
		node := awaitNode(t, last, "held, for longer than a node without a result", func(node *corev1.Node) bool {
			return !gated(node) || hasProblem(node) && time.Since(node.CreationTimestamp.Time) > 80*time.Second
		})
		if !gated(node) {
			t.Fatal("the gate opened")
		}
		// This is the remedy that docs/guides/kubeadm.md gives.
		_, err = last.shell(t.Context(), "rm /etc/cni/net.d/10-containerd-net.conflist")
		check(t, errors.Join(err, last.powerOff(), last.boot(t.Context())))
		c.checkOpens(t, last)
	})
	t.Run("helm waits for no node that is down", func(t *testing.T) {
		check(t, last.setState(t.Context(), mockcloud.Stopped))
		c.upgrade(t, "probe.resources.requests.memory=17Mi")
		check(t, await(t.Context(), "the probes to be updated", func() error {
			set, err := c.client.AppsV1().DaemonSets(probeNamespace).Get(t.Context(), probeNamespace, metav1.GetOptions{})
			if err == nil && (set.Spec.Template.Spec.Containers[0].Resources.Requests.Memory().String() != "17Mi" ||
				set.Status.ObservedGeneration != set.Generation || set.Status.UpdatedNumberScheduled < 3) {
				return fmt.Errorf("its status is %+v", set.Status)
			}
			return err
		}))
	})
}

// checkRest measures a probe, and counts the manager's requests, over a minute.
func (c *cluster) checkRest(t *testing.T, m *machine) {
	const period = time.Minute
	usage := func() (cpu time.Duration, kiB int) {
		text, err := m.shell(t.Context(), `cd "$(dirname "$(grep -l ^routegate-probe /proc/[0-9]*/comm)")"
			awk '{ sum += $1 } END { printf "%.0f ", sum }' task/*/schedstat; awk '/^VmHWM/ { print $2 }' status`)
		check(t, err)
		_, err = fmt.Sscan(text, &cpu, &kiB)
		check(t, err)
		return cpu, kiB
	}
	requests := func() []string {
		page, err := c.kubectl(t.Context(), "get", "--raw", "/metrics")
		check(t, err)
		return regexp.MustCompile(`(?m)^apiserver_request_total.*(subresource="log"|resource="(pods|daemonsets)".*verb="(PATCH|PUT|POST)").*`).FindAllString(page, -1)
	}
	// A probe that has just started looks at its file more often.
	time.Sleep(period)
	before := requests()
	cpuBefore, _ := usage()
	time.Sleep(period)
	cpu, kiB := usage()
	t.Logf("the probe used %.2fm of CPU, and its resident memory peaked at %.1f MiB", 1000*(cpu-cpuBefore).Seconds()/period.Seconds(), float64(kiB)/1024)
	if after := requests(); kiB >= 15*1024 || len(before) == 0 || !slices.Equal(before, after) {
		t.Errorf("want less than 15 MiB, and no change from %q to %q", before, after)
	}
}

func TestProbeIsNeverTheOutage(t *testing.T) {
	long(t)
	c := use(t, dualStack, "probe.mode=off")
	// The last fault changes the control plane's network for good.
	t.Cleanup(discard)
	// In the last release the DaemonSet was Helm's, so the upgrade deletes it.
	check(t, c.installChart(t.Context(), "test/compat/testdata/release/chart/routegate", probeEnforced))
	c.awaitProbe(t, c.controlPlane)
	c.upgrade(t)
	worker, _ := c.worker(t)
	c.awaitEvent(t, worker, "ProbePassed")
	c.awaitAllPass(t, []*machine{c.controlPlane, worker})
	marked := c.watchMarks(t)
	shell := func(t *testing.T, m *machine, script string) *machine {
		_, err := m.shell(t.Context(), script)
		check(t, err)
		return m
	}
	join := func(t *testing.T, m *machine) *machine {
		check(t, m.join(t.Context()))
		return m
	}

	// These three are harder on one new node than everywhere, since the probe is then known to work.
	t.Run("no image, no network plugin, no logs", func(t *testing.T) {
		noImage := join(t, c.bootWith(t, workerImages[:2]))
		noPlugin := join(t, shell(t, c.boot(t), "rm /etc/lab/bridge.template"))
		noLogs := join(t, shell(t, c.boot(t), `nft "add table inet fault; add chain inet fault in { type filter hook input priority filter; };
			add rule inet fault in tcp dport 10250 reject"`))
		c.checkOpensInconclusive(t, noImage, "ErrImageNeverPull")
		c.checkOpensInconclusive(t, noPlugin, "must tolerate")
		c.checkOpensInconclusive(t, noLogs, "Could not read a result in the log")
		c.awaitCheck(t, "ProbeNotRunning: "+noImage.Name, "ProbeNoResult: "+noLogs.Name)
	})
	t.Run("the port is blocked everywhere", func(t *testing.T) {
		check(t, c.router.setDrops("tcp dport 10269 drop"))
		c.checkOpensInconclusive(t, join(t, c.boot(t)), "ProbeNoAnswer")
		c.awaitCheck(t, "ProbeNoAnswer")
	})
	t.Run("pods are masqueraded everywhere", func(t *testing.T) {
		const masquerade = `nft "add table inet fault; add chain inet fault out { type nat hook postrouting priority srcnat; };
			add rule inet fault out iifname cni0 oifname eth0 masquerade"`
		shell(t, c.controlPlane, masquerade)
		shell(t, worker, masquerade)
		check(t, c.router.setDrops())
		c.checkOpensInconclusive(t, join(t, shell(t, c.boot(t), masquerade)), "ProbeSourceRewritten")
		c.awaitCheck(t, "ProbeSourceRewritten")
	})
	t.Run("the plugin assigns addresses of its own", func(t *testing.T) {
		m := c.boot(t)
		for i, each := range []*machine{c.controlPlane, worker, m} {
			check(t, each.writeFile("/etc/cni/net.d/00-own.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "own", "plugins": [
				{"type": "bridge", "bridge": "own0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "192.168.%d.0/24"}}]}`, i)))
		}
		_, err := c.kubectl(t.Context(), "delete", "pods", "--all", "--namespace", probeNamespace)
		check(t, err)
		c.checkOpensInconclusive(t, join(t, m), "ProbeAddressOutsideCIDR")
		c.awaitCheck(t, "ProbeAddressOutsideCIDR")
	})
	wantNodes(t, marked())
}

func (c *cluster) checkOpensInconclusive(t *testing.T, m *machine, says string) {
	t.Helper()
	node := awaitNode(t, m, "open", func(node *corev1.Node) bool { return rig.Confirmed(node) && !gated(node) })
	// The routes came after the Node.
	t.Logf("%s opened %.0f s after it registered", m.Name, rig.Network(node).LastTransitionTime.Sub(node.CreationTimestamp.Time).Seconds())
	wantText(t, c.awaitEvent(t, m, "ProbeInconclusive"), says)
}

func (c *cluster) awaitCheck(t *testing.T, parts ...string) {
	t.Helper()
	check(t, await(t.Context(), "check to name the fault", func() error {
		if out := c.command(t, "check"); slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(out, part) }) {
			return fmt.Errorf("want %q in:\n%s", parts, out)
		}
		return nil
	}))
}

func (c *cluster) awaitAllPass(t *testing.T, machines []*machine) {
	t.Helper()
	check(t, await(t.Context(), "every probe to pass", func() error {
		if out := c.command(t, "check"); !strings.Contains(out, fmt.Sprintf("no node fails the probe, and %d were seen", len(machines))) {
			time.Sleep(2 * time.Second)
			return errors.New(out)
		}
		return nil
	}))
}

// command runs one of the binary's commands in the manager's pod, with the manager's flags.
func (c *cluster) command(t *testing.T, args ...string) string {
	t.Helper()
	deployment, err := c.client.AppsV1().Deployments(metav1.NamespaceSystem).Get(t.Context(), release, metav1.GetOptions{})
	check(t, err)
	// A finding makes the command fail, and the callers judge what it printed.
	out, _ := c.kubectl(t.Context(), slices.Concat([]string{"exec", "--namespace", metav1.NamespaceSystem, "deployment/" + release, "--", "/cloud-controller-manager"},
		args, deployment.Spec.Template.Spec.Containers[0].Args)...)
	return out
}

func (c *cluster) awaitMetric(t *testing.T, sample string) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("https://"+net.JoinHostPort(c.addressOf(c.controlPlane.VM).String(), "10258"), c.kubeconfig)
	check(t, err)
	// The manager's certificate is self-signed.
	config.Insecure, config.CAData = true, nil
	manager, err := kubernetes.NewForConfig(config)
	check(t, err)
	began := time.Now()
	check(t, await(t.Context(), sample, func() error {
		page, err := manager.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		if err == nil && !strings.Contains(string(page), "\n"+sample+"\n") {
			time.Sleep(time.Second)
			return fmt.Errorf("the manager has %q", regexp.MustCompile(`(?m)^routegate_probe_[fw].*`).FindAll(page, -1))
		}
		return err
	}))
	t.Logf("%s after %.0f s", sample, time.Since(began).Seconds())
}

func hasProblem(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == "PodNetworkProblem" && c.Status == corev1.ConditionTrue
	})
}

// watchMarks returns a function that names the Nodes that have had the probe's condition or taint since.
func (c *cluster) watchMarks(t *testing.T) (marked func() []string) {
	t.Helper()
	stop := c.watchNodes(t, func(node *corev1.Node) bool { return hasProblem(node) || rig.HasTaint(node, problemTaint) })
	return func() []string { return slices.Sorted(maps.Keys(stop())) }
}

func wantNodes(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%q had the probe's condition or taint, want %q", got, want)
	}
}

func wantText(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want %q in:\n%s", pattern, text)
	}
}
