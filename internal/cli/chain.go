package cli

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// link is one step from a Node to its open gate.
type link struct {
	Name   string `json:"link"`
	State  string `json:"state"`
	Detail string `json:"detail"`
	cause  plan.Cause
}

const (
	linkOK      = "ok"
	linkBroken  = "broken"
	linkUnknown = "unknown"
)

func working(name, detail string) link { return link{Name: name, State: linkOK, Detail: detail} }

func broken(name string, problem plan.Problem) link {
	state := linkBroken
	if problem.Cause == plan.CauseCloudUnreadable || problem.Cause == plan.CauseProbePending {
		state = linkUnknown
	}
	return link{name, state, problem.Message, problem.Cause}
}

// firstBreak is the decision's problem, with the details that the fixed message of plan.Pending leaves out.
func firstBreak(v *view, node plan.Node, d plan.Decision) plan.Problem {
	if d.Problem == plan.Pending || d.Problem.Cause == "" {
		for _, l := range chain(v, node, d) {
			if l.cause != "" {
				return plan.Problem{Cause: l.cause, Message: l.Detail}
			}
		}
	}
	return d.Problem
}

// chain retells the decision link by link, as far as it got. The gate comes after it.
func chain(v *view, node plan.Node, d plan.Decision) []link {
	if node.Exempt != "" {
		return []link{exemptLink(v, node)}
	}
	links := nodeLinks(v, node, d)
	if links[len(links)-1].State != linkOK {
		return links
	}
	links = append(links, forwardingLink(v, v.VM(node.VMKey()).VM, d))
	links = append(links, routeLinks(v, d)...)
	for _, problem := range []plan.Problem{d.Problem, d.Warning} {
		switch problem.Cause {
		case plan.CauseSubnetNotRouted, plan.CausePeersNotRouted:
			links = append(links, broken("subnet", problem))
		case plan.CauseAddressOutdated:
			links = append(links, broken("address", problem))
		default:
		}
	}
	if obstacle := v.initializationObstacle(node); obstacle.Cause != "" {
		links = append(links, broken("initialisation", obstacle))
	}
	if v.probes() || d.Problem.Cause.IsProbe() {
		links = append(links, probeLink(v, node, d))
	}
	return links
}

func exemptLink(v *view, node plan.Node) link {
	read := v.VM(node.VMKey())
	switch {
	case node.Exempt == plan.ExemptNoProviderID:
		return broken("provider ID", plan.Problem{Cause: plan.CauseNoProviderID, Message: "The Node is exempt and gets no route: " + string(node.Exempt) + "."})
	case node.Exempt == plan.ExemptForeign && read.Found():
		return working("node", fmt.Sprintf("exempt for its provider ID, %s, although it runs on VM %s", v.nodes[node.Name].Spec.ProviderID, read.VM.ID))
	}
	return working("node", "exempt: "+string(node.Exempt))
}

// nodeLinks stop at the first broken one, since nothing after it can be judged.
func nodeLinks(v *view, node plan.Node, d plan.Decision) (links []link) {
	read := v.VM(node.VMKey())
	vm, vmUnread := read.VM, lookupFailure(node.VMKey(), read.Answer) != nil
	for _, step := range []struct {
		name, detail string
		failed       bool
		causes       []plan.Cause
	}{
		{"provider ID", cmp.Or(v.nodes[node.Name].Spec.ProviderID, "none yet; the VM is looked up by name"), false,
			[]plan.Cause{plan.CauseNoProviderID, plan.CauseBadProviderID}},
		{"VM", fmt.Sprintf("%s is %s in %s", vm.ID, vm.State, vm.Zone), vmUnread,
			[]plan.Cause{plan.CauseVMNotFound, plan.CauseVMStarting, plan.CauseVMStopping, plan.CauseVMStopped, plan.CauseVMTerminated, plan.CauseVMUnroutable}},
		// Programs know this link by its name.
		{"pod ranges", fmt.Sprint(node.PodCIDRs), len(node.PodCIDRs) == 0 && d.Problem.Cause == plan.CauseDuplicateRange,
			[]plan.Cause{plan.CauseNoPodRange, plan.CauseClusterCIDRFull, plan.CauseVMHasNoRange, plan.CauseVMRangeChanged}},
	} {
		if step.failed || slices.Contains(step.causes, d.Problem.Cause) {
			return append(links, broken(step.name, d.Problem))
		}
		links = append(links, working(step.name, step.detail))
	}
	return links
}

func forwardingLink(v *view, vm providers.VM, d plan.Decision) link {
	const name = "forwarding"
	switch {
	case vm.Forwarding:
		return working(name, "on")
	case !d.UsesRoutes:
		return working(name, "off, and not needed")
	case v.Traits.EnablesForwarding:
		return broken(name, plan.Problem{Cause: plan.CauseForwardingOff, Message: fmt.Sprintf("VM %s cannot forward pod traffic until the manager turns that on.", vm.ID)})
	}
	return broken(name, v.CannotForward(vm))
}

func routeLinks(v *view, d plan.Decision) (links []link) {
	if d.Problem.Cause == plan.CauseCloudUnreadable && v.Routes.Err != nil {
		return []link{broken("routes", d.Problem)}
	}
	for _, l := range d.Links {
		name := "route " + l.Slot.Range.String()
		if l.Route != nil {
			l.Detail = plan.Describe(*l.Route)
		}
		if l.OK {
			links = append(links, working(name, l.Detail))
		} else {
			links = append(links, broken(name, plan.Problem{Cause: l.Problem.Cause, Message: cmp.Or(l.Detail, l.Problem.Message)}))
		}
	}
	return links
}

func gateLink(v *view, node plan.Node) link {
	l := link{Name: "gate", State: gateOpen, Detail: "no NetworkUnavailable condition"}
	if node.Condition.Status != "" {
		l.Detail = fmt.Sprintf("NetworkUnavailable=%s (%s)", node.Condition.Status, node.Condition.Cause)
	}
	if node.Tainted {
		l.Detail += ", taint " + v.Policy.TaintKey
	}
	if plan.HasTaint(v.nodes[node.Name], prober.Taint) {
		l.Detail += ", but the taint " + prober.Taint + " keeps new pods off the node"
	}
	if v.Policy.Observe {
		l.Detail = "the gate is turned off for all nodes (--gate=observe); " + l.Detail
	}
	if node.Uninitialized {
		l.Detail += ", not initialised"
	}
	if node.Gated() || node.Condition.Status == v1.ConditionTrue {
		l.State = gateClosed
	}
	return l
}
