package property

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	maxStale = 20 * time.Second
	// minBlindSpot is how long harm done by others can stay out of the manager's
	// sight: a stale read, taken up to a period ago.
	minBlindSpot = maxStale + 10*time.Second + time.Second
)

// referee checks each write as it lands, from the model alone.
type referee struct {
	*sim.Cluster
	// neighbour is nil if the cluster is alone in its network.
	neighbour *sim.Cluster
	setUp     setUp
	began     time.Time

	mu    sync.Mutex
	trace []string
	fouls []string
	// blindSpot grows once the API server has been slow.
	blindSpot time.Duration
	// started is when the latest manager did.
	started, tablesChanged time.Time
	// harmed is when something other than the manager last broke a VM's routing.
	harmed              map[providers.VMID]time.Time
	opened, hiddenUntil map[providers.VMID]time.Time
	// diverted is when someone else last changed where a destination's packets go.
	diverted map[netip.Prefix]time.Time
	// ipv6Changed is when each VM last returned with another IPv6 range.
	ipv6Changed map[providers.VMID]time.Time
	removed     []removal
	owners      map[netip.Prefix]ownership
}

func newReferee(cluster *sim.Cluster, s setUp) *referee {
	r := &referee{
		Cluster: cluster, setUp: s, began: time.Now(), blindSpot: minBlindSpot,
		harmed: map[providers.VMID]time.Time{}, opened: map[providers.VMID]time.Time{}, hiddenUntil: map[providers.VMID]time.Time{},
		diverted: map[netip.Prefix]time.Time{}, owners: map[netip.Prefix]ownership{}, ipv6Changed: map[providers.VMID]time.Time{},
	}
	cluster.API.OnWrite(func(before, after *v1.Node) { cluster.Cloud.BetweenWrites(func() { r.nodeWritten(before, after) }) })
	cluster.Cloud.OnRemove(r.routeRemoved)
	cluster.Cloud.OnCreate(r.routeCreated)
	return r
}

func (r *referee) notef(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, fmt.Sprintf("%9.3fs ", time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

func (r *referee) foulf(format string, args ...any) {
	r.notef("FOUL: "+format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fouls = append(r.fouls, fmt.Sprintf(format, args...))
}

// verdict returns the first foul and the history that led to it, or nothing.
func (r *referee) verdict() string {
	if late := r.LateWrites(); late > 0 {
		r.foulf("%d writes left a process that had lost its lease", late)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.fouls) == 0 {
		return ""
	}
	return r.fouls[0] + "\n" + strings.Join(r.trace, "\n")
}

func (r *referee) noteStart() {
	r.notef("a manager starts")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = time.Now()
}

// noteSlowWrites allows for the two writes that open a gate.
func (r *referee) noteSlowWrites(each time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blindSpot = max(r.blindSpot, minBlindSpot+2*each)
}

func (r *referee) noteDiversion(destination netip.Prefix) {
	r.harmWithin(destination)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.diverted[destination] = time.Now()
}

func (r *referee) harm(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.harmed[providers.VMID(name)] = time.Now()
}

// harmWithin notes a route that takes traffic from every pod CIDR that contains it.
func (r *referee) harmWithin(destination netip.Prefix) {
	for _, node := range r.nodes() {
		if contains(node.PodCIDRs, destination) {
			r.harm(node.Name)
		}
	}
}

func (r *referee) harmedSince(id providers.VMID, since time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.harmed[id].After(since.Add(-r.blindSpot))
}

func contains(outer []netip.Prefix, cidr netip.Prefix) bool {
	return slices.ContainsFunc(outer, func(o netip.Prefix) bool { return o.Bits() <= cidr.Bits() && o.Contains(cidr.Addr()) })
}

// nodes returns every Node, with the VM of its name, whether or not it has a provider ID.
func (r *referee) nodes() (nodes []plan.Node) {
	for _, current := range r.API.All() {
		nodes = append(nodes, r.read(current))
	}
	return nodes
}

func (r *referee) read(current *v1.Node) plan.Node {
	node := r.Read(current)
	node.VM = providers.VMID(node.Name)
	return node
}

func (r *referee) routed(node plan.Node) bool {
	state := r.Cloud.State()
	return len(node.PodCIDRs) > 0 && !slices.ContainsFunc(node.PodCIDRs, func(cidr netip.Prefix) bool { return !state.Routed(node.VM, cidr) })
}

// justDiverted reports whether someone has made a route for the node's traffic too lately for reads to show.
func (r *referee) justDiverted(node plan.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for destination, at := range r.diverted {
		if contains(node.PodCIDRs, destination) && time.Since(at) < r.blindSpot {
			return true
		}
	}
	return false
}

// containsAnother reports whether another Node has a part of this one's pod CIDR, and so may get a route that takes its traffic.
func (r *referee) containsAnother(node plan.Node) bool {
	return slices.ContainsFunc(r.nodes(), func(other plan.Node) bool {
		return other.Name != node.Name && len(other.PodCIDRs) > 0 && contains(node.PodCIDRs, other.PodCIDRs[0])
	})
}

func (r *referee) nodeWritten(beforeNode, afterNode *v1.Node) {
	before := r.read(beforeNode)
	if afterNode == nil {
		r.notef("manager deletes Node %s", before.Name)
		if before.Ready || r.Cloud.State().Alive(before.VM) {
			r.foulf("promise 3: the Node of live VM %s was deleted", before.Name)
		}
		return
	}
	after := r.read(afterNode)
	if !before.Equal(after) {
		r.notef("manager writes %s: %v gated=%t %s %s", after.Name, after.PodCIDRs, after.Gated(), after.Condition.Status, after.Condition.Cause)
	}
	if len(before.PodCIDRs) == 0 && len(after.PodCIDRs) > 0 {
		r.checkNewPodCIDRs(afterNode, after.PodCIDRs)
	}
	if len(after.PodCIDRs) == 0 && after.Uninitialized {
		// The condition is set one write before the pod CIDRs.
		after.PodCIDRs = r.Cloud.State().VMs[after.VM].PodCIDRs
	}
	if !r.routed(after) && r.justDiverted(after) || r.containsAnother(after) {
		r.harm(after.Name)
	}
	unjustified := !r.routed(after) && !r.harmedSince(after.VM, time.Now())
	if before.Gated() && !after.Gated() {
		if unjustified {
			r.foulf("promise 1: %s became schedulable without a route", after.Name)
		}
		r.checkOpening(after)
		r.mu.Lock()
		r.opened[after.VM] = time.Now()
		r.mu.Unlock()
	}
	if before.Condition.Status != v1.ConditionFalse && after.Condition.Status == v1.ConditionFalse && unjustified {
		r.foulf("promise 2: %s was marked available without a route", after.Name)
	}
	r.mu.Lock()
	opened := r.opened[after.VM]
	r.mu.Unlock()
	if before.InService() && !after.InService() && !r.harmedSince(after.VM, opened) {
		r.foulf("promise 4: %s was taken out of service, and nothing had harmed it", after.Name)
	}
}

func (r *referee) routeCreated(route sim.Route, before sim.State) {
	r.notef("manager routes %s to %s in %s", route.Destination, route.VM, route.Table)
	r.checkNotShared(route, before)
}

func (r *referee) routeRemoved(route sim.Route, before sim.State) {
	r.notef("manager removes the route for %s to %s in %s", route.Destination, route.VM, route.Table)
	r.noteRemoved(route)
	if route.Foreign || isNeighbours(route.VM) {
		r.checkRemovalOfAnothers(route, before)
		return
	}
	current := r.API.Node(string(route.VM))
	if current == nil {
		return
	}
	node := r.Read(current)
	// The Node of a VM that is shutting down is gated, but its pods are still serving.
	hasPods := node.InService() && before.Serves(route.VM) || node.Condition.Cause == plan.CauseVMStopping && before.VMs[route.VM].State == providers.StateStopping
	if firstSinceChange := r.isFirstRemovalSinceIPv6Change(route); hasPods && !before.LeadsToLostRange(route) && !firstSinceChange && slices.Contains(node.PodCIDRs, route.Destination) {
		r.foulf("promise 4: %s lost its working route for %s", node.Name, route.Destination)
	}
}

// isFirstRemovalSinceIPv6Change allows one rewrite of a sound IPv6 route. Suppose that a VM is looked up, its range
// changes, and then its route is created. No read shows which range a route leads to, so when the next lookup shows
// the change, the manager cannot tell that the route came after it.
func (r *referee) isFirstRemovalSinceIPv6Change(route sim.Route) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, ok := r.ipv6Changed[route.VM]
	if !ok || route.Destination.Addr().Is4() {
		return false
	}
	delete(r.ipv6Changed, route.VM)
	return route.Created.Sub(changed) < r.blindSpot
}

// canBeRouted is false for a pod CIDR that is outside the cluster's, or contains that of a node in service.
func (r *referee) canBeRouted(node plan.Node) bool {
	return len(node.PodCIDRs) > 0 && contains(r.Options.ClusterRanges, node.PodCIDRs[0]) && !slices.ContainsFunc(r.nodes(), func(other plan.Node) bool {
		return other.Name != node.Name && other.InService() && len(other.PodCIDRs) > 0 && contains(node.PodCIDRs, other.PodCIDRs[0])
	})
}
