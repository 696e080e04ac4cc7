//go:build lab

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/testing/manual"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const passed = `probe +ok[^\n]*IPv4[^\n]*IPv6.*gate +open`

// operator pastes a page's commands into a shell.
type operator struct {
	*cluster
	*manual.Page
	t *testing.T
}

func (c *cluster) follow(t *testing.T, page string) operator {
	t.Helper()
	return operator{c, manual.Open(t, page), t}
}

// paste runs a command in the lab's folder, which has values.yaml and the manifests.
func (o operator) paste(command string) (stdout string, err error) {
	cmd := exec.CommandContext(o.t.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Env = o.dir, append(os.Environ(), "KUBECONFIG="+o.kubeconfig, "PATH="+os.Getenv(sharedEnv)+":"+os.Getenv("PATH"))
	var notes strings.Builder
	cmd.Stderr = &notes
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, &notes)
	}
	return string(out), err
}

// sees repeats a command until its output matches the pattern, and is what the page shows.
func (o operator) sees(command, pattern string) {
	o.t.Helper()
	var out string
	check(o.t, await(o.t.Context(), command+" to print "+pattern, func() error {
		// A finding makes the command fail, so the pattern judges it.
		var err error
		if out, err = o.paste(command); !regexp.MustCompile("(?s)" + pattern).MatchString(out) {
			return errors.Join(err, errors.New(out))
		}
		return o.Compare(command, out)
	}))
	o.Shows(command, out)
}

func (o operator) upgrades(command string) {
	o.t.Helper()
	_, err := o.paste(o.Gives(command))
	check(o.t, err)
	check(o.t, o.awaitRollout(o.t.Context(), "deployment/"+release))
}

// This test comes first, so that the cluster which it installs serves the other tests too.
func TestTheGuidesShowRealOutput(t *testing.T) {
	if cloudKind() != mockcloud.AWS {
		t.Skip("the guides show AWS")
	}
	c := installAsDocumented(t)
	c.follow(t, "docs/guides/selftest.md").sees("kubectl routegate selftest --yes", "delete")

	// kube-controller-manager skips a CIDR now and then, so the route goes in once the node has its own.
	hold := c.cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Hold: true})
	defer hold.Lift()
	m := c.boot(t)
	check(t, m.join(t.Context()))
	taken := rig.PodCIDRs(awaitNode(t, m, "given its pod CIDRs", func(node *corev1.Node) bool { return len(node.Spec.PodCIDRs) > 0 }))[0]
	c.cloud.AddRoute(mockcloud.Route{Destination: taken, Gateway: "vgw-0a1b2c3d"})
	hold.Lift()
	const stuck = `forwarding +ok.*route fd00\S+ +broken.*closed +NetworkUnavailable=True \(ForeignRoute\)`
	c.follow(t, "README.md").sees("kubectl routegate explain worker-2", stuck)
	diagnosis := c.follow(t, "docs/guides/stuck-node.md")
	diagnosis.sees("kubectl routegate explain", `worker-2 +closed.*ForeignRoute`)
	diagnosis.sees("kubectl routegate explain worker-2", stuck)

	exit := c.follow(t, "docs/guides/emergency-exit.md")
	exit.upgrades("helm upgrade routegate manifests/chart -n kube-system --reuse-values --set gate.mode=observe")
	exit.sees("kubectl routegate explain", `gate observe.*worker-2 +open.*ForeignRoute`)
	exit.upgrades("helm upgrade routegate manifests/chart -n kube-system --reuse-values --set gate.mode=enforce")
	exit.sees("kubectl routegate explain", `gate enforce.*worker-2 +closed.*ForeignRoute`)

	c.awaitProbe(t, m)
	mend := firewall(inbound, ipv4)(t, m, taken)
	c.cloud.RemoveRoutes(func(route mockcloud.Route) bool { return route.Destination == taken })
	diagnosis.sees("kubectl routegate explain worker-2", `Cause: ProbeNoCallBack[^\n]*timed out[^\n]*timed out`)
	mend()
	diagnosis.sees("kubectl routegate explain worker-2", passed)
}

// installAsDocumented leaves a cluster as use does, but with one worker.
func installAsDocumented(t *testing.T) *cluster {
	t.Helper()
	discard()
	l, err := startLab(t.Context(), dualStack)
	check(t, err)
	c := &cluster{lab: l}
	current = c
	c.reportFailure(t)
	check(t, errors.Join(l.writeValues(), l.installPlugin(), os.Symlink(filepath.Join(l.root, "manifests"), filepath.Join(l.dir, "manifests"))))

	install := c.follow(t, "docs/getting-started/install.md")
	const helmInstall = "helm install routegate manifests/chart -n kube-system --values values.yaml"
	out, err := install.paste(helmInstall)
	check(t, err)
	install.Shows(helmInstall, out)
	c.awaitEvent(t, c.controlPlane, "ProbeSkipped")
	c.server, err = l.startServer(t.Context(), l.controlPlane.Name)
	check(t, err)
	worker, _ := c.worker(t)
	c.awaitEvent(t, worker, "ProbePassed")
	install.sees("kubectl get daemonset -n routegate-probe", `probe +2 +2 +2 +2 +2 `)
	install.sees("kubectl routegate explain worker-1", passed)
	install.sees("kubectl routegate check", `probe +ok.* 2 `)
	return c
}
