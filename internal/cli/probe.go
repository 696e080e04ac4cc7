package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/pkg/providers"
)

// inspectProbes reads the latest results of those nodes that are in service.
func (v *view) inspectProbes(ctx context.Context, nodes []plan.Node) (err error) {
	v.progress.sayf("Reading the probes' results")
	var objects []*v1.Node
	for _, node := range nodes {
		if node.Exempt == "" && !node.Gated() {
			objects = append(objects, v.nodes[node.Name])
		}
	}
	probes := prober.Config{Options: v.settings.Probe, Client: v.kube, GateTaint: v.Policy.TaintKey, FirewallRemedy: v.Traits.FirewallRemedy}
	v.probeStatuses, err = probes.Inspect(ctx, objects, func(name string) bool {
		node, exists := v.Fleet.Get(name)
		return exists && node.Ready && !node.Gated() && !slices.Contains([]plan.Evidence{plan.Down, plan.Unrouted}, v.decide(node).Evidence)
	})
	return err
}

func probeLink(v *view, node plan.Node, d plan.Decision) link {
	const name = "probe"
	switch status := v.probeStatuses[node.Name]; {
	case d.Problem.Cause.IsProbe():
		return broken(name, d.Problem)
	case status == nil:
		return link{Name: name, State: linkUnknown, Detail: "untested: the probe runs once the links above work"}
	case status.Failing:
		return broken(name, status.Problem)
	case status.Passed:
		return working(name, status.Message)
	default:
		return link{Name: name, State: linkUnknown, Detail: "untested: " + status.Message}
	}
}

func (c *checker) checkProbe(ctx context.Context) {
	const check = "probe"
	_, err := c.kube.AppsV1().DaemonSets(c.settings.Probe.Namespace).Get(ctx, probe.DaemonSetName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		status := providers.StatusWarning
		if c.settings.Probe.Mode == prober.Enforce {
			status = providers.StatusFailed
		}
		c.add(check, found(status, fmt.Sprintf("there is no DaemonSet %s/%s, so no node can pass the probe", c.settings.Probe.Namespace, probe.DaemonSetName),
			"routegate creates the DaemonSet when it starts to lead. If a replica is leading, its log says why it could not."))
		return
	}
	err = c.inspectProbes(ctx, c.Fleet.Nodes())
	failing, untested, passed := map[string]plan.Problem{}, map[string]plan.Problem{}, 0
	for _, node := range c.Fleet.Nodes() {
		switch status := c.probeStatuses[node.Name]; {
		case waitsForProbe(node) && c.Now.Sub(node.ConditionSince) > joinTime:
			failing[node.Name] = node.Condition.Problem
		case status == nil:
		case status.Failing:
			failing[node.Name] = status.Problem
		case status.Passed:
			passed++
		case status.Cause != "" && err == nil:
			untested[node.Name] = status.Problem
		}
	}
	switch {
	case len(failing)+len(untested) > 0:
		c.addByCause(check, providers.StatusFailed, "fail the probe", failing)
		c.addByCause(check, providers.StatusWarning, "are untested", untested)
	case err != nil:
		c.add(check, clusterUnread(err, "list the probe's pods"))
	case passed == 0:
		c.add(check, found(providers.StatusUnchecked, "the probe has no results yet", "Run check again in 15 s. The probe needs at least two Ready nodes."))
	default:
		c.add(check, found(providers.StatusOK, fmt.Sprintf("no node fails the probe, and %d were seen to pass", passed), ""))
	}
}

// addByCause adds a finding for each cause, with one node's particulars.
func (c *checker) addByCause(check string, status providers.Status, verb string, problems map[string]plan.Problem) {
	nodes := map[plan.Cause][]string{}
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		nodes[problems[name].Cause] = append(nodes[problems[name].Cause], name)
	}
	for _, cause := range slices.Sorted(maps.Keys(nodes)) {
		first := nodes[cause][0]
		c.add(check, found(status, fmt.Sprintf("these Nodes %s, with the cause %s: %s. On %s: %s", verb, cause, firstFew(nodes[cause]), first, problems[first].Message), plan.Remedies[cause]))
	}
}
