package property

import (
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// firstVMRange is above every pod CIDR that the allocator gives, and every hand-made route to the same nodes.
const firstVMRange = 16

// rangeEvents happen only where Nodes take their pod CIDRs from their VMs.
var rangeEvents = map[string]event{
	"a range changes": changingRange(func(*history, plan.Node) {}),
	"a VM comes back with another range": changingRange(func(h *history, node plan.Node) {
		h.Power(node.Name, providers.StateStopped)
		h.Power(node.Name, providers.StateRunning)
	}),
	"a VM is replaced under its name": changingRange(func(h *history, node plan.Node) {
		h.Cloud.AddVM(node.Name)
		h.registerAgain(node)
	}),
}

// changingRange applies an event to a node that lives on its VM's ranges, and then gives the VM others.
func changingRange(apply func(h *history, node plan.Node)) event {
	return onNode(func(h *history, node plan.Node) { h.changeRange(node, func() { apply(h, node) }) })
}

func (h *history) changeRange(node plan.Node, meanwhile func()) {
	owned := h.Cloud.State().VMs[providers.VMID(node.Name)].PodCIDRs
	if len(owned) > 0 && (len(node.PodCIDRs) == 0 || slices.Equal(node.PodCIDRs, owned)) {
		h.harm(node.Name)
		h.noteLost(owned)
		// What follows comes after the loss, and not in the same instant.
		time.Sleep(time.Nanosecond)
		h.Cloud.SetPodCIDRs(node.Name)
		meanwhile()
		h.give(node.Name, h.newRanges())
	}
}

func (h *history) newRanges() []netip.Prefix {
	h.vmRanges++
	return h.podCIDRs(firstVMRange + h.vmRanges)
}

func (h *history) give(name string, ranges []netip.Prefix) {
	h.notef("  VM %s owns %v", name, ranges)
	h.noteOwner(name, ranges)
	h.Cloud.SetPodCIDRs(name, ranges...)
}

// joinWithoutPodCIDRs adds a node whose VM has its ranges from the start, or gets them late, one by one.
func (h *history) joinWithoutPodCIDRs(pick int) {
	h.join(nil, unchanged)
	name, ranges := sim.Name(h.vms), h.newRanges()
	if pick < 3 {
		h.give(name, ranges)
		return
	}
	delay := []time.Duration{100 * time.Millisecond, 3 * time.Second, 40 * time.Second}[pick%3]
	if h.setUp.DualStack {
		h.later(delay/2, func() { h.give(name, ranges[:1]) })
	}
	h.later(delay, func() {
		if owned := h.Cloud.State().VMs[providers.VMID(name)].PodCIDRs; len(owned) == 0 || owned[0] == ranges[0] {
			h.give(name, ranges)
		}
	})
}

// registerAgain makes a new Node. It has the old one's pod CIDRs, unless its VM is to give them.
func (h *history) registerAgain(node plan.Node) {
	h.API.Remove(node.Name)
	if h.everOwnedRanges(node.Name) {
		node.PodCIDRs = nil
	}
	h.API.Add(sim.NewNode(node.Name, node.PodCIDRs...))
}

// ownership is one range's time with one VM. No range is given twice.
type ownership struct {
	vm   string
	lost time.Time
}

func (r *referee) noteOwner(name string, ranges []netip.Prefix) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cidr := range ranges {
		r.owners[cidr] = ownership{vm: name}
	}
}

func (r *referee) noteLost(ranges []netip.Prefix) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cidr := range ranges {
		r.owners[cidr] = ownership{r.owners[cidr].vm, time.Now()}
	}
}

func (r *referee) everOwnedRanges(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, owner := range r.owners {
		if owner.vm == name {
			return true
		}
	}
	return false
}

// checkNewPodCIDRs is for a write that gives a Node its pod CIDRs.
func (r *referee) checkNewPodCIDRs(node *v1.Node, cidrs []netip.Prefix) {
	if len(cidrs) != len(r.Options.ClusterRanges) {
		r.foulf("%s got the pod CIDRs %v, which are not one of each IP family", node.Name, cidrs)
	}
	for _, cidr := range cidrs {
		r.mu.Lock()
		owner, started, blindSpot := r.owners[cidr], r.started, r.blindSpot
		r.mu.Unlock()
		switch {
		case owner.vm != node.Name:
			r.foulf("%s got %s, which its VM never owned", node.Name, cidr)
		case owner.lost.IsZero():
		case time.Since(owner.lost) > blindSpot:
			r.foulf("%s got %s, which its VM lost %s ago", node.Name, cidr, time.Since(owner.lost))
		case owner.lost.Before(node.CreationTimestamp.Time) && started.Before(owner.lost):
			// A manager that started later may not have seen the last Node of this name.
			r.foulf("%s got %s, which its VM had lost before the Node registered", node.Name, cidr)
		}
	}
}
