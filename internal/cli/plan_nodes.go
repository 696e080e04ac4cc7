package cli

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/controllers/failover"
	"github.com/routegate/routegate/internal/controllers/nodelifecycle"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// planLifecycle lists the Nodes at risk. Those that will go leave the view, so
// that their routes are planned for as the controller will find them.
func (r *planReport) planLifecycle(ctx context.Context, v *view) {
	watched := slices.DeleteFunc(v.Fleet.Nodes(), func(node plan.Node) bool {
		return node.Exempt != "" || node.BadProviderID != "" || node.VM == "" && !node.IsSilent()
	})
	var unlisted []providers.VMID
	verified := false
	for _, node := range watched {
		read := v.VM(node.VMKey())
		verified = verified || read.Found()
		if read.Missing() && node.VM != "" {
			unlisted = append(unlisted, node.VM)
		}
	}
	var byID map[providers.VMID]providers.Answer
	if len(unlisted) > 0 {
		byID = v.cloud.GetVMs(ctx, unlisted)
	}
	v.DeletedNodes = map[plan.PodRoute]plan.Deletion{}
	gone := nodelifecycle.GoneVMs(v.Routes)
	for _, node := range watched {
		e := nodelifecycle.NewEvidence(node, *v.VM(node.VMKey()), gone, v.Now)
		if answer, ok := byID[node.VM]; ok {
			e.Answer = answer
		}
		// A Ready Node is judged as it will be once its kubelet's silence is noticed.
		e.CredentialsVerified, e.Silent = e.CredentialsVerified || verified, e.Silent || node.Ready
		r.noteUnread(lookupFailure(node.VMKey(), e.Answer))
		r.planNode(v, node, v.settings.Lifecycle.Decide(e, nodelifecycle.Misses{}))
	}
}

func (r *planReport) planNode(v *view, node plan.Node, decision nodelifecycle.Decision) {
	ready, current := node.Ready, v.nodes[node.Name]
	shutDown := plan.HasTaint(current, cloudproviderapi.TaintNodeShutdown)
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
		for _, cidr := range node.PodCIDRs {
			v.DeletedNodes[plan.PodRoute{VM: node.VM, CIDR: cidr}] = plan.Deletion{Node: node.Name, At: v.Now}
		}
	case shutDown && (ready || decision.Action == nodelifecycle.Untaint):
		change("untaint", whenNow, "its VM runs again")
		kube.SetTaint(current, cloudproviderapi.TaintNodeShutdown, false)
	case !shutDown && !ready && decision.Action == nodelifecycle.Taint:
		change("taint", whenNow, "its VM is stopped")
		kube.SetTaint(current, cloudproviderapi.TaintNodeShutdown, true)
	}
}

// planFailover lists the out-of-service taints that would be set or lifted.
func (r *planReport) planFailover(v *view) {
	for _, node := range v.Fleet.Nodes() {
		current, read := v.nodes[node.Name], *v.VM(node.VMKey())
		if why := failover.WhyLift(current, read); failover.Tainted(current) && why != "" {
			r.Nodes = append(r.Nodes, nodeChangeJSON{"untaint", node.Name, whenNow, "it is out of service, and " + why})
		} else if v.settings.FailOver && failover.MayTaint(current, node) && failover.IsOff(read) {
			r.Nodes = append(r.Nodes, nodeChangeJSON{"taint", node.Name, whenWaitEnds, "its VM is powered off, so it goes out of service and its pods move"})
		}
	}
}

// planLabels follows the Node through the changes to its gate, since rules go by its taints.
func (r *planReport) planLabels(v *view, node plan.Node, gates []nodeChangeJSON) {
	if v.settings.Labels == nil {
		return
	}
	future := v.nodes[node.Name].DeepCopy()
	if len(gates) == 0 || gates[0].When != whenNow {
		r.relabel(v, future, whenNow)
	}
	for _, change := range gates {
		kube.SetTaint(future, cloudproviderapi.TaintExternalCloudProvider, false)
		kube.SetTaint(future, v.Policy.TaintKey, change.Action == "close")
		kube.SetTaint(future, v1.TaintNodeNetworkUnavailable, change.Action == "close")
		r.relabel(v, future, change.When)
	}
}

// relabel lists what the rules would change on the Node, and makes those changes to it.
func (r *planReport) relabel(v *view, node *v1.Node, when string) {
	before := maps.Clone(node.Labels)
	v.settings.Labels.Apply(node)
	changes := kube.Changes(before, node.Labels)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if value := changes[key]; value != nil {
			r.Nodes = append(r.Nodes, nodeChangeJSON{"label", node.Name, when, "a rule gives it " + key + "=" + *value})
		} else {
			r.Nodes = append(r.Nodes, nodeChangeJSON{"unlabel", node.Name, when, "no rule gives it " + key})
		}
	}
}
