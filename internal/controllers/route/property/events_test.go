package property

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

type event func(h *history, pick int)

// onNode applies an event to one of the Nodes whose VM is alive, if there is any.
func onNode(apply func(h *history, node plan.Node)) event {
	return func(h *history, pick int) {
		state := h.Cloud.State()
		alive := slices.DeleteFunc(h.API.All(), func(node *v1.Node) bool { return !state.Alive(providers.VMID(node.Name)) || node.Name == h.reporting })
		if len(alive) > 0 {
			node := h.Read(alive[pick%len(alive)])
			h.notef("  on %s %v", node.Name, node.PodCIDRs)
			apply(h, node)
		}
	}
}

// harming is onNode, for events that break the node's routing.
func harming(apply func(h *history, node plan.Node)) event {
	return onNode(func(h *history, node plan.Node) {
		h.harm(node.Name)
		apply(h, node)
	})
}

// joining adds a node with pod CIDRs from the allocator, if any are free.
func joining(edit func(node *v1.Node)) event {
	return func(h *history, pick int) {
		if cidrs := h.freeCIDRs(pick); cidrs != nil {
			h.join(cidrs, edit)
		}
	}
}

func fault(change func(f *sim.Faults, pick int)) event {
	return func(h *history, pick int) { h.Cloud.Misbehave(func(f *sim.Faults) { change(f, pick) }) }
}

// hiding leaves a live VM out of the cloud's answers for a while, and then shows it for at least as long as rest.
func hiding(kind string, spell, rest time.Duration, hide func(f *sim.Faults, id providers.VMID)) event {
	return onNode(func(h *history, node plan.Node) {
		if time.Now().After(h.nextHiding[kind]) {
			h.nextHiding[kind] = time.Now().Add(spell + rest)
			h.SetReady(node.Name, false)
			h.noteHidden(node.Name, spell)
			h.Cloud.Misbehave(func(f *sim.Faults) { hide(f, providers.VMID(node.Name)) })
			h.later(spell, func() { h.Cloud.Misbehave(func(f *sim.Faults) { hide(f, "") }) })
		}
	})
}

// handMade adds someone else's route to the first table, if the cloud would take it.
func (h *history) handMade(destination netip.Prefix, vm providers.VMID) {
	taken := func(r sim.Route) bool { return r.Destination == destination && (r.Foreign || !h.Cloud.Multipath) }
	if state := h.Cloud.State(); !slices.ContainsFunc(state.Routes, taken) {
		h.notef("  %s to %q", destination, vm)
		h.noteDiversion(destination)
		h.Cloud.AddRoute(sim.Route{Table: state.Tables[0], Destination: destination, VM: vm, Foreign: true})
	}
}

func (h *history) reportNotReady(name string) {
	h.API.Edit(name, func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "KubeletNotReady") })
}

func (h *history) restart() {
	if !h.leaderless {
		h.Stop()
		h.start()
	}
}

func (h *history) stopManagerFor(d time.Duration) {
	if !h.leaderless {
		h.Stop()
		h.leaderless = true
		h.later(d, h.start)
	}
}

func firstHalf(cidr netip.Prefix) netip.Prefix { return netip.PrefixFrom(cidr.Addr(), cidr.Bits()+1) }

const secondTable providers.TableID = "table-b"

// allPodCIDRs holds every IPv4 pod CIDR that the allocator gives.
var allPodCIDRs = netip.MustParsePrefix("10.244.0.0/21")

var events = map[string]event{
	"join": func(h *history, pick int) {
		if h.CloudPodCIDRs && pick > 0 {
			h.joinWithoutPodCIDRs(pick)
		} else {
			joining(unchanged)(h, pick)
		}
	},
	"join with an address that the VM lacks": joining(func(node *v1.Node) {
		node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: "100.70.0.9"}
	}),
	"join under a name that no VM has": joining(func(node *v1.Node) { node.Name += "-misnamed" }),
	"join with an impossible pod CIDR": func(h *history, pick int) {
		if cidr := []netip.Prefix{sim.ClusterRange, allPodCIDRs, netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("10.99.0.0/24")}[pick%4]; !h.isTaken(cidr) {
			h.join([]netip.Prefix{cidr}, unchanged)
		}
	},
	"join and die at once": func(h *history, pick int) {
		before := h.vms
		if joining(unchanged)(h, pick); h.vms > before {
			name := sim.Name(h.vms)
			h.later(time.Duration(pick)*sim.ReadTime/2, func() {
				h.harm(name)
				h.Power(name, providers.StateTerminated)
			})
		}
	},
	"terminate": harming(func(h *history, node plan.Node) { h.Power(node.Name, providers.StateTerminated) }),
	"stop":      harming(func(h *history, node plan.Node) { h.Power(node.Name, providers.StateStopped) }),
	"suspend": harming(func(h *history, node plan.Node) {
		h.Cloud.Suspend(node.Name)
		h.SetReady(node.Name, false)
	}),
	"begin to shut down": harming(func(h *history, node plan.Node) {
		if h.Cloud.State().Runs(providers.VMID(node.Name)) {
			h.Cloud.SetState(node.Name, providers.StateStopping)
			h.reportNotReady(node.Name)
		}
	}),
	"kubelet reports NotReady": onNode(func(h *history, node plan.Node) { h.reportNotReady(node.Name) }),
	"start": onNode(func(h *history, node plan.Node) {
		if !h.Cloud.State().Runs(providers.VMID(node.Name)) {
			// Stale reads go on showing the stop.
			h.harm(node.Name)
			h.Power(node.Name, providers.StateRunning)
		}
	}),
	"kubelet falls silent": onNode(func(h *history, node plan.Node) { h.SetReady(node.Name, false) }),
	"delete the Node":      onNode(func(h *history, node plan.Node) { h.API.Remove(node.Name) }),
	"register again":       onNode((*history).registerAgain),
	"hand the CIDR on": harming(func(h *history, node plan.Node) {
		h.Cloud.SetState(node.Name, providers.StateTerminated)
		h.API.Remove(node.Name)
		h.join(node.PodCIDRs, unchanged)
	}),
	"plugin writes False": onNode(func(h *history, node plan.Node) {
		h.API.Edit(node.Name, func(n *v1.Node) { sim.SetCondition(n, v1.NodeNetworkUnavailable, v1.ConditionFalse, "FlannelIsUp") })
	}),
	"turn forwarding off": harming(func(h *history, node plan.Node) {
		h.Cloud.ChangeVM(node.Name, func(vm *providers.VM) { vm.Forwarding = false })
	}),

	"delete a route by hand": func(h *history, pick int) {
		ours := slices.DeleteFunc(slices.Clone(h.Cloud.State().Routes), func(r sim.Route) bool { return r.Foreign })
		if len(ours) > 0 {
			route := ours[pick%len(ours)]
			h.notef("  %s to %s in %s", route.Destination, route.VM, route.Table)
			h.harm(string(route.VM))
			h.noteDiversion(route.Destination)
			h.noteRemoved(route)
			h.Cloud.Change(func(s *sim.State) {
				s.Routes = slices.DeleteFunc(s.Routes, func(r sim.Route) bool { return r == route })
			})
		}
	},
	"make a wide route by hand": func(h *history, pick int) {
		h.handMade([]netip.Prefix{netip.MustParsePrefix("10.244.128.0/18"), netip.MustParsePrefix("10.244.0.0/20")}[pick%2], []providers.VMID{"bastion", "vpn", ""}[pick%3])
	},
	"route a few addresses to a node or the bastion": onNode(func(h *history, node plan.Node) {
		h.handMade(netip.MustParsePrefix("10.244.202.16/28"), providers.VMID(node.Name))
		h.handMade(netip.MustParsePrefix("10.244.203.1/32"), "bastion")
	}),
	"route a pod CIDR, or half of it, to a VPN": func(h *history, pick int) {
		cidr := sim.Range(pick/2 + 1)
		h.handMade([]netip.Prefix{cidr, firstHalf(cidr)}[pick%2], "vpn")
	},
	"remove the hand-made routes": func(h *history, _ int) {
		h.Cloud.Change(func(s *sim.State) {
			s.Routes = slices.DeleteFunc(s.Routes, func(r sim.Route) bool {
				if !r.Foreign || slices.ContainsFunc(foreignRoutes, func(lasting sim.Route) bool { return lasting.Destination == r.Destination }) {
					return false
				}
				// Stale reads go on showing it.
				h.harmWithin(r.Destination)
				h.noteRemoved(r)
				return true
			})
		})
	},

	"stale reads": fault(func(f *sim.Faults, pick int) {
		f.Stale, f.Flicker = []time.Duration{maxStale, 5 * time.Second, time.Second}[pick%3], pick >= 3
	}),
	"lost writes":   fault(func(f *sim.Faults, _ int) { f.LoseWrites = true }),
	"lost replies":  fault(func(f *sim.Faults, _ int) { f.LoseReplies = true }),
	"outage":        fault(func(f *sim.Faults, _ int) { f.ReadErr, f.WriteErr = sim.ErrOutage, sim.ErrOutage }),
	"a write hangs": fault(func(f *sim.Faults, pick int) { f.Hang = sim.Range(pick + 1) }),
	"writes queue":  fault(func(f *sim.Faults, _ int) { f.WriteGap = 3 * time.Second }),
	"quota":         fault(func(f *sim.Faults, pick int) { f.Quota = len(foreignRoutes) + 1 + pick }),
	"one table refuses": fault(func(f *sim.Faults, pick int) {
		f.DeniedTable, f.FullTable = secondTable, []providers.TableID{"", sim.MainTable}[pick%2]
	}),
	"wrong account":  fault(func(f *sim.Faults, _ int) { f.WrongAccount = true }),
	"mend the cloud": func(h *history, _ int) { h.mendCloud() },
	"writes refused": fault(func(f *sim.Faults, pick int) {
		f.WriteErr = providers.Classify([]error{providers.ErrThrottled, providers.ErrDenied}[pick%2], errors.New("refused"))
	}),
	"lists leave a VM out": hiding("lists", 4*time.Minute, time.Minute, func(f *sim.Faults, id providers.VMID) { f.Unlisted = id }),
	"a VM is long not found, while its kubelet reports": onNode(func(h *history, node plan.Node) {
		if time.Now().After(h.nextHiding["lookups"]) && h.Cloud.State().Runs(providers.VMID(node.Name)) {
			h.nextHiding["lookups"], h.reporting = time.Now().Add(2*time.Minute), node.Name
			h.reportNotReady(node.Name)
			h.noteHidden(node.Name, 90*time.Second)
			h.Cloud.Misbehave(func(f *sim.Faults) { f.Denied = providers.VMID(node.Name) })
			h.later(90*time.Second, func() {
				h.reporting = ""
				h.Cloud.Misbehave(func(f *sim.Faults) { f.Denied = "" })
			})
		}
	}),
	"a VM is briefly not found": hiding("lookups", 8*time.Second, 16*time.Second, func(f *sim.Faults, id providers.VMID) { f.Denied = id }),

	"API server fails": func(h *history, pick int) { h.API.Disrupt(pick%2 == 0, true) },
	"API server is slow": func(h *history, pick int) {
		writeTime := []time.Duration{10 * time.Second, time.Second}[pick%2]
		h.noteSlowWrites(writeTime)
		h.API.Misbehave(func(f *sim.APIFaults) { f.WriteTime = writeTime })
	},
	"API server mends":                      func(h *history, _ int) { h.API.Mend() },
	"restart":                               func(h *history, _ int) { h.restart() },
	"restart in the middle of what follows": func(h *history, pick int) { h.later(10*time.Millisecond<<(2*pick), h.restart) },
	"no manager runs for a while":           func(h *history, pick int) { h.stopManagerFor(5 * time.Second << pick) },
	"pause the leader": func(h *history, pick int) {
		const lease = 15 * time.Second
		if !h.leaderless {
			h.leaderless = true
			resume := h.Pause()
			h.later(lease, h.start)
			h.later(lease+time.Second<<pick, func() {
				h.notef("the old leader wakes")
				resume()
			})
		}
	},
}
