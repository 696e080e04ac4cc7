package property

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// recovery covers the longest wait, which is for the VM of a Node that was never initialised, and a minute to see that all is quiet.
	recovery = 8 * time.Minute
	// brakedRecovery is the same when the brake lengthens that wait.
	brakedRecovery = 28 * time.Minute
)

// settle ends the faults, and requires the cluster to come right and stay quiet.
// Hand-made routes, odd Nodes and the set-up's quota stay.
func (h *history) settle() {
	h.notef("the faults stop")
	h.mendCloud()
	h.API.Mend()
	h.finishAgenda()
	for id := range h.Cloud.State().VMs {
		switch {
		case id == "vpn" || id == "bastion" || isNeighbours(id):
		case h.API.Node(string(id)) == nil:
			// By design, a running VM without a Node may keep its route.
			h.Cloud.SetState(string(id), providers.StateTerminated)
		case h.Cloud.Multipath:
			h.Cloud.ChangeVM(string(id), func(vm *providers.VM) { vm.Forwarding = true })
		}
	}
	limit := recovery
	if h.deadNodes() > h.Options.BrakeMinNodes {
		limit = brakedRecovery
	}
	h.sleep(time.Minute)
	for deadline := time.Now().Add(limit); ; {
		writes := h.writes()
		h.sleep(time.Minute)
		wrong := h.whatIsWrong()
		if more := h.writes() - writes; more > 0 {
			wrong = append(wrong, fmt.Sprint(more, " writes in the last minute"))
		}
		if len(wrong) == 0 {
			return
		}
		if !time.Now().Before(deadline) {
			for _, route := range h.Cloud.State().Routes {
				h.notef("  %s has %s to %q", route.Table, route.Destination, route.VM)
			}
			h.foulf("no progress: %s", strings.Join(wrong, "; "))
			return
		}
	}
}

// writes leaves out the creates with which a node that waits for room finds out whether there is any.
func (h *history) writes() int {
	writes := h.API.Writes() + h.Cloud.Calls("ReplaceRoute", "DeleteRoute", "EnableForwarding")
	if h.setUp.Room == 0 {
		writes += h.Cloud.Calls("CreateRoute")
	}
	return writes
}

func (r *referee) lastingQuota() int {
	if r.setUp.Room == 0 {
		return 0
	}
	return len(foreignRoutes) + r.setUp.Room
}

func (r *referee) deadNodes() int {
	state := r.Cloud.State()
	return len(slices.DeleteFunc(r.nodes(), func(node plan.Node) bool { return state.Alive(node.VM) }))
}

func (r *referee) whatIsWrong() (wrong []string) {
	state := r.Cloud.State()
	for _, node := range r.nodes() {
		problem := ""
		switch {
		case node.InService() && !r.routed(node) && !r.mayStayOpen(node):
			problem = "is in service without a route"
		case node.InService() && state.Alive(node.VM) && !state.Runs(node.VM):
			problem = "is in service, and its VM is not running"
		case node.InService() && state.Runs(node.VM) && !r.hasItsVMsAddress(node):
			problem = "is in service with an address that its VM has lost"
		case !node.InService() && (!node.Gated() || !node.Condition.ClosedByUs() && node.Condition.Cause != "FlannelIsUp"):
			problem = "is neither in service nor gated with a cause"
		case !state.Alive(node.VM) && !node.Ready && r.deathCanBeProved(node):
			problem = "has no VM, but its Node stays"
		case state.Runs(node.VM) && !node.InService() && r.isHealthy(node) && r.fits(node):
			problem = "is healthy and fits, but is not in service"
		case node.Gated() && node.Condition.Cause == plan.CausePending:
			problem = "waits, and does not say for what"
		}
		if problem != "" {
			wrong = append(wrong, fmt.Sprintf("%s %v %s (%+v)", node.Name, node.PodCIDRs, problem, node.Condition.Problem))
		}
	}
	for _, route := range state.Routes {
		claims := func(node plan.Node) bool {
			return slices.Contains(node.PodCIDRs, route.Destination) || contains(node.PodCIDRs, route.Destination) && r.canBeRouted(node)
		}
		if !route.Foreign && !isNeighbours(route.VM) && !slices.ContainsFunc(r.nodes(), claims) {
			wrong = append(wrong, fmt.Sprintf("the route for %s has leaked", route.Destination))
		}
	}
	if contested := r.contested(); len(contested) > 0 && !r.manyAreUnrouted() {
		wrong = append(wrong, fmt.Sprintf("the two clusters have not settled who has %v", contested))
	}
	return wrong
}

// mayStayOpen is for a node in service that has no route. The brake keeps it so, and so does a cloud that shows nothing of it.
func (r *referee) mayStayOpen(node plan.Node) bool {
	state := r.Cloud.State()
	if !state.Alive(node.VM) {
		return !r.deathCanBeProved(node)
	}
	return state.Runs(node.VM) && r.manyAreUnrouted()
}

// manyAreUnrouted reports whether either cluster's brake may be keeping gates open.
func (r *referee) manyAreUnrouted() bool {
	return slices.ContainsFunc([]*sim.Cluster{r.Cluster, r.neighbour}, func(cluster *sim.Cluster) bool {
		return cluster != nil && len(slices.DeleteFunc(cluster.API.All(), func(node *v1.Node) bool {
			return !r.read(node).InService() || r.routed(r.read(node))
		})) > r.Options.BrakeMinNodes
	})
}

// deathCanBeProved reports whether the cloud gives more than a "not found" that wrong credentials would give too.
func (r *referee) deathCanBeProved(node plan.Node) bool {
	state := r.Cloud.State()
	current := r.API.Node(node.Name)
	if current.Spec.ProviderID != "" {
		_, shownAsTerminated := state.VMs[node.VM]
		if shownAsTerminated || !r.Cloud.SharedVPC && slices.ContainsFunc(state.Routes, func(route sim.Route) bool { return route.VM == node.VM && !route.Foreign }) {
			return true
		}
	}
	// If no manager has written to a Node that lived for long, this manager cannot know that its VM was ever in this account.
	if len(current.Annotations[plan.VMAnnotation]) == 0 && r.diedLate(current) {
		return false
	}
	return slices.ContainsFunc(r.nodes(), func(other plan.Node) bool { return !other.Uninitialized && state.Alive(other.VM) })
}

func (r *referee) diedLate(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.LastTransitionTime.Sub(node.CreationTimestamp.Time) > 9*time.Minute
	})
}

// isHealthy reports whether nothing that only an operator can change keeps a running node out of service.
func (r *referee) isHealthy(node plan.Node) bool {
	state := r.Cloud.State()
	owned := state.VMs[node.VM].PodCIDRs
	switch {
	case node.NodeIP != "":
		return false
	case len(node.PodCIDRs) == 0:
		return len(owned) == len(r.Options.ClusterRanges)
	case slices.Equal(node.PodCIDRs, owned):
		return true
	case node.Condition.Cause == plan.CauseVMRangeChanged && len(owned) > 0:
		return false
	}
	diverts := func(route sim.Route) bool {
		return (route.Foreign && route.VM != node.VM || isNeighbours(route.VM) && state.Alive(route.VM)) && contains(node.PodCIDRs, route.Destination)
	}
	if node.Condition.Cause == plan.CauseRouteInUse && slices.ContainsFunc(state.Routes, func(route sim.Route) bool {
		// The bastion has the cluster's tag, so it may be another cluster's node, with a wider pod CIDR.
		return route.VM == "bastion" && contains([]netip.Prefix{route.Destination}, node.PodCIDRs[0])
	}) {
		return false
	}
	competes := func(other plan.Node) bool {
		return other.Name != node.Name && slices.ContainsFunc(other.PodCIDRs, node.PodCIDRs[0].Overlaps) && r.canBeRouted(other)
	}
	return r.canBeRouted(node) && !slices.ContainsFunc(state.Routes, diverts) && !slices.ContainsFunc(r.nodes(), competes)
}

// fits reports whether every table has room for the node. Routes of other nodes that wait
// for room count as room, unless those have been in service: a repair comes first.
func (r *referee) fits(node plan.Node) bool {
	state := r.Cloud.State()
	if r.setUp.Room == 0 || len(node.PodCIDRs) == 0 || slices.Equal(node.PodCIDRs, state.VMs[node.VM].PodCIDRs) {
		return true
	}
	mayGiveWay := map[providers.VMID]bool{node.VM: true}
	for _, other := range r.nodes() {
		if other.Name == node.Name || other.Condition.Cause != plan.CauseQuota {
			continue
		}
		if r.mayHaveServed(other) {
			return false
		}
		mayGiveWay[other.VM] = true
	}
	return !slices.ContainsFunc(state.Tables, func(table providers.TableID) bool {
		used := slices.DeleteFunc(slices.Clone(state.Routes), func(route sim.Route) bool { return route.Table != table || mayGiveWay[route.VM] && !route.Foreign })
		return state.IsUsed(table) && len(used)+len(node.PodCIDRs) > r.lastingQuota()
	})
}

// mayHaveServed is also true of a Node that is older than the manager, which then cannot always tell.
func (r *referee) mayHaveServed(node plan.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.opened[node.VM].IsZero() || !node.Created.After(r.started)
}
