package property

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// changeEvents change the network, and what a VM is like, under the cluster.
var changeEvents = map[string]event{
	"tag another table": newTable(func(*sim.State, providers.TableID) {}),
	"add a zone with its own table": func(h *history, pick int) {
		newTable(func(s *sim.State, table providers.TableID) {
			h.subnet = "subnet-of-" + string(table)
			associate(s, h.subnet, table)
		})(h, pick)
		joining(unchanged)(h, pick)
	},
	"move the subnets to a new table, and delete the old": newTable(func(s *sim.State, table providers.TableID) {
		old := s.Tables[0]
		associate(s, "", table)
		for subnet, uses := range s.Subnets {
			if uses.Table == old {
				associate(s, subnet, table)
			}
		}
		s.Tables, s.Routes = s.Tables[1:], slices.DeleteFunc(s.Routes, func(route sim.Route) bool { return route.Table == old })
	}),
	"a VM returns changed": harming((*history).returnChanged),
	"a VM returns changed while no manager runs": harming(func(h *history, node plan.Node) {
		h.stopManagerFor(15 * time.Second)
		h.returnChanged(node)
	}),
}

// newTable adds a table to a cloud that can have several, and lets arrange associate it.
func newTable(arrange func(*sim.State, providers.TableID)) event {
	return func(h *history, _ int) {
		state := h.Cloud.State()
		if h.Cloud.Multipath || len(state.Tables) == 3 {
			return
		}
		for id := range state.VMs {
			h.harm(string(id))
		}
		for _, route := range state.Routes {
			if route.Table == state.Tables[0] {
				h.noteRemoved(route) // It may be about to go with its table.
			}
		}
		h.tables++
		h.noteTablesChanged()
		h.Cloud.Change(func(s *sim.State) {
			table := providers.TableID(fmt.Sprintf("table-%c", 'a'+h.tables))
			s.Tables = append(s.Tables, table)
			arrange(s, table)
		})
	}
}

func associate(s *sim.State, subnet string, table providers.TableID) {
	if len(s.Subnets) == 0 {
		s.Subnets = map[string]providers.SubnetTable{"": {Table: s.Tables[0]}}
	}
	s.Subnets[subnet] = providers.SubnetTable{Table: table}
}

// returnChanged stops a VM, and starts it with another address and other ranges.
func (h *history) returnChanged(node plan.Node) {
	h.Power(node.Name, providers.StateStopped)
	h.changes++
	h.Cloud.ChangeVM(node.Name, func(vm *providers.VM) {
		vm.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: fmt.Sprint("10.0.1.", h.changes)}}
	})
	if h.everOwnedRanges(node.Name) {
		h.changeRange(node, func() {})
	} else {
		h.giveIPv6Range(node.Name)
		h.mu.Lock()
		h.ipv6Changed[providers.VMID(node.Name)] = time.Now()
		h.mu.Unlock()
	}
	h.Power(node.Name, providers.StateRunning)
}

// giveIPv6Range gives a routed VM the range that GCE leads its IPv6 route to.
func (h *history) giveIPv6Range(name string) {
	if h.Cloud.Multipath && h.setUp.DualStack {
		h.changes++
		h.Cloud.ChangeVM(name, func(vm *providers.VM) {
			vm.NativeRanges = []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("2001:db8:%x::/96", h.changes))}
		})
	}
}

func (r *referee) noteTablesChanged() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tablesChanged = time.Now()
}

// noteHidden is for a VM that the cloud will not show for a while. Nobody can route to it meanwhile.
func (r *referee) noteHidden(name string, spell time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hiddenUntil[providers.VMID(name)] = time.Now().Add(spell)
}

func (r *referee) isHidden(id providers.VMID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.hiddenUntil[id]) < r.blindSpot
}

func (r *referee) hasItsVMsAddress(node plan.Node) bool {
	return node.InternalIP == "" || node.InternalIP == r.Cloud.State().VMs[node.VM].Addresses[0].Address
}

// checkOpening judges what a node that has just been let into service says of its VM, and whom its pods can reach.
func (r *referee) checkOpening(node plan.Node) {
	state := r.Cloud.State()
	if !r.harmedSince(node.VM, time.Now()) && state.Alive(node.VM) && !r.hasItsVMsAddress(node) {
		r.foulf("%s opened with the address %s, which its VM has lost", node.Name, node.InternalIP)
	}
	r.mu.Lock()
	justChanged := time.Since(r.tablesChanged) < r.blindSpot
	r.mu.Unlock()
	own := state.SubnetOf(node.VM).Table
	if r.everOwnedRanges(node.Name) {
		// A node on its VM's own ranges must open even if no route table can be read.
		return
	}
	for _, peer := range r.nodes() {
		if own == "" || justChanged || !peer.InService() || !state.Runs(peer.VM) || r.harmedSince(peer.VM, time.Now()) || r.isHidden(peer.VM) {
			continue
		}
		for _, cidr := range peer.PodCIDRs {
			servesOrBlocks := func(route sim.Route) bool {
				return route.Table == own && cidr.Contains(route.Destination.Addr()) && (route.Foreign || state.Alive(route.VM))
			}
			if r.longReachable(state, peer.VM, cidr) && !slices.ContainsFunc(state.Routes, servesOrBlocks) {
				r.foulf("%s opened, and its table %s has no route to %s", node.Name, own, peer.Name)
			}
		}
	}
}

// longReachable reports whether some subnet has had a way to the pod CIDR for long enough that reads must show it.
func (r *referee) longReachable(state sim.State, vm providers.VMID, cidr netip.Prefix) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(state.Routes, func(route sim.Route) bool {
		return route.Destination == cidr && time.Since(route.Created) >= r.blindSpot && state.IsUsed(route.Table) && state.RoutedIn(route.Table, vm, cidr)
	})
}
