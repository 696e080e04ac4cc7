//go:build lab

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// TestMain runs the tests once for each cloud, or for CLOUD alone, each in a router's namespaces.
func TestMain(m *testing.M) {
	if isolated() {
		os.Exit(m.Run())
	}
	if err := superviseTests(); err != nil {
		fmt.Println("lab:", err)
		os.Exit(1)
	}
}

func superviseTests() error {
	kinds := []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE}
	if name := os.Getenv(cloudEnv); name != "" {
		kind, err := parseCloud(name)
		if err != nil {
			return err
		}
		kinds = []mockcloud.Kind{kind}
	}
	if err := checkHost(); err != nil {
		return err
	}
	before := hostSettings()
	ctx, stop := untilSignal()
	defer stop()
	// The tests mostly wait, so the clouds run side by side.
	errs := make([]error, len(kinds))
	// The end of the output names the tests that failed, since each failure's report is long.
	failed := make([]string, len(kinds))
	var running sync.WaitGroup
	for i, kind := range kinds {
		lines, output := io.Pipe()
		running.Go(func() {
			defer output.Close()
			if err := isolate(ctx, kind, output); err != nil {
				errs[i] = fmt.Errorf("%s: %w", kind, err)
			}
		})
		running.Go(func() {
			reader := bufio.NewReader(lines)
			for line, err := reader.ReadString('\n'); err == nil; line, err = reader.ReadString('\n') {
				fmt.Printf("%s: %s", kind, line)
				if strings.Contains(line, "--- FAIL") {
					failed[i] += "\n" + strings.TrimSpace(line)
				}
			}
		})
	}
	running.Wait()
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("%w%s", err, failed[i])
		}
	}
	if after := hostSettings(); after != before {
		return errors.Join(errors.Join(errs...), fmt.Errorf("the host's settings were\n%sand are now\n%s", before, after))
	}
	return errors.Join(errs...)
}

// hostSettings are those that a kubelet, kube-proxy or the lab's scripts would change if they could.
func hostSettings() string {
	var settings strings.Builder
	for _, name := range []string{
		"vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "kernel/hostname",
		"net/ipv4/ip_forward", "net/ipv6/conf/all/forwarding", "net/netfilter/nf_conntrack_max",
	} {
		value, _ := os.ReadFile("/proc/sys/" + name)
		fmt.Fprintf(&settings, "%s = %s\n", name, strings.TrimSpace(string(value)))
	}
	return settings.String()
}

// cluster is a lab with routegate installed, and a server on its control plane.
type cluster struct {
	*lab
	server *server
	sets   []string
}

// current is kept from one test to the next, since a start takes half a minute.
var current *cluster

var dualStack = options{clusterCIDR: dualStackPods}

// use returns a cluster with no workers, and with these chart values.
func use(t testing.TB, options options, sets ...string) *cluster {
	t.Helper()
	if current == nil || current.options != options {
		return useNew(t, options, sets...)
	}
	c := current
	c.reportFailure(t)
	if !slices.Equal(c.sets, sets) {
		c.upgrade(t, sets...)
	}
	return c
}

// useNew is use on a cluster that has never had routegate.
func useNew(t testing.TB, options options, sets ...string) *cluster {
	t.Helper()
	discard()
	began := time.Now()
	l, err := startLab(t.Context(), options)
	check(t, err)
	c := &cluster{lab: l}
	current = c
	c.reportFailure(t)
	c.upgrade(t, sets...)
	c.server, err = l.startServer(t.Context(), l.controlPlane.Name)
	check(t, err)
	t.Logf("a cluster for %s ran its first pod after %.0f s", options.clusterCIDR, time.Since(began).Seconds())
	return c
}

func discard() {
	if current != nil {
		current.close()
		current = nil
	}
}

// reportFailure also keeps a cluster in an unknown state from the next test.
func (c *cluster) reportFailure(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.report())
			discard()
		}
	})
}

func (c *cluster) upgrade(t testing.TB, sets ...string) {
	t.Helper()
	c.sets = sets
	check(t, c.install(t.Context(), sets...))
}

// boot returns a worker that has not joined. It is gone when the test ends.
func (c *cluster) boot(t *testing.T) *machine {
	t.Helper()
	return c.bootWith(t, workerImages)
}

func (c *cluster) bootWith(t *testing.T, images []string) *machine {
	t.Helper()
	m, err := c.newMachine(t.Context(), c.launch(fmt.Sprint("worker-", c.launched)), images)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m.logTail("var/log/kubelet.log"))
		} else {
			check(t, c.remove(context.Background(), m))
		}
	})
	return m
}

// remove spares the next test the wait for Kubernetes to notice that a VM has gone.
func (c *cluster) remove(ctx context.Context, m *machine) error {
	// GCE forgets a VM that the test has terminated already.
	if _, exists := c.cloud.VM(m.ID); exists {
		if err := m.setState(ctx, mockcloud.Terminated); err != nil {
			return err
		}
	}
	if _, err := c.kubectl(ctx, "delete", "node", m.Name, "--ignore-not-found"); err != nil {
		return err
	}
	_, err := c.kubectl(ctx, "delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+m.Name, "--force", "--wait=false")
	return err
}

// worker returns a worker that is in service, and a server on it.
func (c *cluster) worker(t *testing.T) (*machine, *server) {
	t.Helper()
	m := c.boot(t)
	check(t, m.join(t.Context()))
	s, err := c.startServer(t.Context(), m.Name)
	check(t, err)
	c.checkTalk(t, s)
	return m, s
}

// checkTalk has a server and the control plane's dial each other once.
func (c *cluster) checkTalk(t *testing.T, s *server) {
	t.Helper()
	check(t, errors.Join(c.server.dial(t.Context(), s), s.dial(t.Context(), c.server)))
}

func awaitNode(t *testing.T, m *machine, what string, wanted func(*corev1.Node) bool) *corev1.Node {
	t.Helper()
	node, err := m.awaitNode(t.Context(), what, wanted)
	check(t, err)
	return node
}

func gated(node *corev1.Node) bool { return rig.HasTaint(node, rig.GateTaint) }

func (c *cluster) routesTo(cidrs []netip.Prefix) (routes []mockcloud.Route) {
	for _, cidr := range cidrs {
		routes = append(routes, c.cloud.RoutesTo(cidr)...)
	}
	return routes
}

// watchNodes returns a function that stops watching, and returns the first version of each Node that has matched since.
func (c *cluster) watchNodes(t *testing.T, matches func(*corev1.Node) bool) (stop func() map[string]*corev1.Node) {
	t.Helper()
	// A watch from the most recent version needs a newer etcd than the lab's, and would end without an event.
	watch, err := c.client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	check(t, err)
	matched, ended := map[string]*corev1.Node{}, make(chan struct{})
	go func() {
		defer close(ended)
		for event := range watch.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && matched[node.Name] == nil && matches(node) {
				matched[node.Name] = node
			}
		}
	}()
	return func() map[string]*corev1.Node {
		t.Helper()
		select {
		case <-ended:
			t.Error("the watch of the Nodes ended early")
		default:
		}
		watch.Stop()
		<-ended
		return matched
	}
}

// watchGates returns a function that fails the test if any Node has been gated since.
func (c *cluster) watchGates(t *testing.T) (checkNoneClosed func()) {
	t.Helper()
	stop := c.watchNodes(t, func(node *corev1.Node) bool { return gated(node) || !rig.Confirmed(node) })
	return func() {
		t.Helper()
		for name, node := range stop() {
			t.Errorf("the gate of %s closed: %s", name, rig.Describe(node))
		}
	}
}

// long marks a test that CI has no time for.
func long(t *testing.T) {
	if os.Getenv("LONG") != "1" {
		t.Skip("runs with LONG=1")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
