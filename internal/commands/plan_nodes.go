package commands

import (
	"context"
	"maps"
	"slices"
	"time"

	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/nodelifecycle"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// planLifecycle lists the Nodes at risk. Those that will go leave the view, so
// that their routes are planned for as the controller will find them.
func (r *planReport) planLifecycle(ctx context.Context, v *view) {
	watched := slices.DeleteFunc(v.Fleet.Nodes(), func(node plan.Node) bool { return node.Exempt != "" || node.VM == "" })
	var unlisted []providers.VMID
	witnessed := false
	for _, node := range watched {
		read := v.VM(node.VMKey())
		if witnessed = witnessed || read.Found(); read.Missing() {
			unlisted = append(unlisted, node.VM)
		}
	}
	var byID map[providers.VMID]providers.Answer
	if len(unlisted) > 0 {
		byID = v.cloud.GetVMs(ctx, unlisted)
	}
	v.Departed = map[providers.VMID]time.Time{}
	for _, node := range watched {
		answer, ok := byID[node.VM]
		if !ok {
			answer = v.VM(node.VMKey()).Answer
		}
		decision := v.settings.Lifecycle.Decide(nodelifecycle.Evidence{
			VM: node.VM, Answer: answer, At: v.Now, Uninitialized: node.Uninitialized, Witnessed: witnessed,
		}, nodelifecycle.Misses{})
		r.planNode(v, node, decision)
	}
}

func (r *planReport) planNode(v *view, node plan.Node, decision nodelifecycle.Decision) {
	ready := node.Ready
	shutDown := plan.HasTaint(v.nodes[node.Name], cloudproviderapi.TaintNodeShutdown)
	change := func(action, when, reason string) {
		r.Nodes = append(r.Nodes, nodeChangeJSON{action, node.Name, when, reason})
	}
	gone := decision.Action == nodelifecycle.Delete || decision.Action == nodelifecycle.Wait
	switch {
	case gone && ready:
		change("delete", whenUnready, decision.Why)
	case gone:
		when := whenNow
		if decision.Action == nodelifecycle.Wait {
			when = whenWaitEnds
		}
		change("delete", when, decision.Why)
		v.Fleet.Remove(node.Name)
		v.Departed[node.VM] = time.Time{}
	case shutDown && (ready || decision.Action == nodelifecycle.Untaint):
		change("untaint", whenNow, "its VM runs again")
	case !shutDown && !ready && decision.Action == nodelifecycle.Taint:
		change("taint", whenNow, "its VM is stopped")
	}
}

func (r *planReport) planLabels(v *view, node plan.Node) {
	if v.settings.Labels == nil {
		return
	}
	labels := v.settings.Labels.Plan(v.nodes[node.Name]).Labels
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		change := nodeChangeJSON{"unlabel", node.Name, whenNow, "no rule gives it " + key}
		if value := labels[key]; value != nil {
			change.Action, change.Reason = "label", "a rule gives it "+key+"="+*value
		}
		r.Nodes = append(r.Nodes, change)
	}
}
