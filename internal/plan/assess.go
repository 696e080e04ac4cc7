package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// Evidence is what the reads show of a node.
type Evidence int

const (
	// Unknown means that the reads failed, or are too old to tell.
	Unknown Evidence = iota
	// Confirmed means that every pod CIDR has a working route in every table.
	Confirmed
	// Unrouted means that good reads show some pod CIDR without one.
	Unrouted
	// Down means that the VM is not running.
	Down
)

// Assessment is what the reads show of a node, and the writes and reads that would repair it.
type Assessment struct {
	Evidence Evidence
	// Problem is set unless the node is confirmed and may take pods, or is exempt.
	Problem Problem
	Links   []Link
	Writes  []Write
	// SpareWrites are for the tables that no subnet uses. Nothing waits for them.
	SpareWrites []Write
	// UsesRoutes is set when the route tables bear on the node.
	UsesRoutes bool
	// NeedsRoutes and Lookups are the reads that the decision is waiting for.
	NeedsRoutes bool
	Lookups     []VMKey

	// deleteDeferred is set when a delete must wait until the reads are believed.
	deleteDeferred bool
}

// assessor judges one node. It reads the rest, and writes only to out.
type assessor struct {
	*Input
	node    Node
	history History
	vm      *VMRead
	out     Assessment
}

func unreadable(what string, err error) Problem {
	return Problem{CauseCloudUnreadable, fmt.Sprintf("Could not read %s: %v", what, err)}
}

func (a *assessor) lookUp(key VMKey) { a.out.Lookups = append(a.out.Lookups, key) }

// assess follows the chain from the Node to its VM to its routes, and stops at the first break.
func (a *assessor) assess() (Evidence, Problem) {
	vm := &a.vm.VM
	switch {
	case a.node.BadProviderID != "":
		return Unrouted, Problem{CauseBadProviderID, "The provider ID names no VM: " + a.node.BadProviderID}
	case !a.vm.Began.After(a.history.Since) || a.lookupIsSuperseded():
		a.lookUp(a.node.VMKey())
		a.out.NeedsRoutes = a.Routes.Began.IsZero()
		return Unknown, Pending
	case a.vm.Missing():
		return a.assessMissingVM()
	case a.vm.Err != nil:
		return Unknown, unreadable("the node's VM", a.vm.Err)
	case vm.State != providers.StateRunning:
		return a.assessDownVM()
	case len(a.node.PodCIDRs) == 0:
		return Unrouted, a.noPodCIDR()
	}

	var needRoutes []netip.Prefix
	for _, cidr := range a.node.PodCIDRs {
		switch owner := a.RangeOwners[cidr]; {
		case covers(vm.NativeRanges, cidr):
			a.out.Links = append(a.out.Links, Link{Slot: Slot{Range: cidr}, OK: true, Detail: "the VM owns this range, so it needs no route"})
		case a.Fleet.HasVM(owner) && covers(a.VM(VMKey{ID: owner}).VM.NativeRanges, cidr):
			return Unrouted, Problem{CauseVMRangeChanged, fmt.Sprintf("VM %s now owns the pod CIDR %s, which a Node cannot change. This node's VM, %s, has %v.", owner, cidr, vm.ID, vm.NativeRanges)}
		case a.Policy.CloudPodCIDRs && a.history.wasNative(cidr):
			return Unrouted, Problem{CauseVMRangeChanged, fmt.Sprintf("VM %s no longer owns the pod CIDR %s, which a Node cannot change. It has %v.", vm.ID, cidr, vm.NativeRanges)}
		default:
			needRoutes = append(needRoutes, cidr)
		}
	}
	switch {
	case len(needRoutes) == 0:
		return Confirmed, Problem{}
	case vm.Unroutable != "":
		return Unrouted, Problem{CauseVMUnroutable, fmt.Sprintf("No route can lead to VM %s: %s", vm.ID, vm.Unroutable)}
	}
	return a.assessRoutes(needRoutes)
}

var downCauses = map[providers.State]Cause{
	providers.StateStarting:   CauseVMStarting,
	providers.StateStopping:   CauseVMStopping,
	providers.StateStopped:    CauseVMStopped,
	providers.StateTerminated: CauseVMTerminated,
}

func (a *assessor) assessDownVM() (Evidence, Problem) {
	state := a.vm.VM.State
	problem := Problem{downCauses[state], fmt.Sprintf("VM %s is %s.", a.vm.VM.ID, state)}
	if state == providers.StateTerminated {
		problem.Message += a.outdatedProviderIDHint()
	} else if a.inStartupWindow(a.vm.Began) && a.node.Ready && !a.history.EverConfirmed {
		// With no earlier read to weigh this one against, believe the kubelet.
		return Unknown, problem
	}
	return Down, problem
}

// assessMissingVM judges a node whose VM a list left out. Lists do that by
// mistake, so it counts against the node only if its routes are dead too.
func (a *assessor) assessMissingVM() (Evidence, Problem) {
	if a.node.VM == "" {
		return Unknown, Problem{CauseNoProviderID, "The Node has no provider ID, and the cloud shows no VM by its name: " + a.vm.Err.Error()}
	}
	problem := Problem{CauseVMNotFound, fmt.Sprintf("The cloud does not show VM %s.", a.node.VM) + a.outdatedProviderIDHint()}
	for _, cidr := range a.node.PodCIDRs {
		routes := a.Routes.Within(cidr)
		a.out.UsesRoutes = a.out.UsesRoutes || len(routes) > 0
		if len(routes) > 0 && !slices.ContainsFunc(routes, func(r providers.Route) bool { return r.Working }) {
			return Unrouted, problem
		}
	}
	return Unknown, problem
}

// outdatedProviderIDHint is for a new VM that has a dead one's name, and whose kubelet keeps the old Node Ready.
func (a *assessor) outdatedProviderIDHint() string {
	if !a.node.Ready {
		return ""
	}
	return " The Node is still Ready: if that lasts, its provider ID is stale, and it must register again."
}

func (a *assessor) noPodCIDR() Problem {
	if a.Policy.CloudPodCIDRs {
		cidrs, err := CloudPodCIDRs(a.vm.VM, a.Policy.ClusterRanges, a.Traits)
		if err != nil {
			return Problem{CauseVMHasNoRange, "The Node has no pod CIDR, and " + err.Error() + "."}
		}
		if err := a.Fleet.CheckFree(a.node.Name, cidrs, a.Policy.ClusterRanges); err != nil {
			return Problem{CauseDuplicateRange, "The Node has no pod CIDR, because " + err.Error() + "."}
		}
		// The write that initialises the Node would set them.
		if problem := a.initializationProblem(); problem.Cause == CauseNodeIPNotOnVM {
			return problem
		}
	}
	return cmp.Or(a.NoRoom, Problem{CauseNoPodRange, "The Node has no pod CIDR in spec.podCIDRs."})
}

func (a *assessor) assessRoutes(cidrs []netip.Prefix) (Evidence, Problem) {
	a.out.UsesRoutes = true
	if a.Routes.Began.IsZero() {
		a.out.NeedsRoutes = true
		return Unknown, Pending
	}
	if a.Routes.Err != nil {
		return Unknown, unreadable("the route tables", a.Routes.Err)
	}
	awaitsWrite := a.assessTables(cidrs, a.Routes.Used)
	problem := firstProblem(a.out.Links)
	if !a.vm.VM.Forwarding {
		problem = a.assessForwarding(problem)
	}

	fresh := a.Routes.Began.After(a.history.Since) && a.Routes.Began.After(a.history.RoutesAfter)
	if !fresh && problem.Cause == CauseRouteInactive {
		// The routes were read while the VM was still stopped.
		problem = Pending
	}
	// A create is read back anyway.
	if !fresh && !awaitsWrite && !slices.ContainsFunc(a.out.Writes, Write.UsesQuota) {
		a.out.NeedsRoutes = true
	}
	// A node that has lost its CIDR to another cluster gives up its routes in the spare tables too.
	if len(a.Routes.Spare) > 0 && fresh && (problem.Cause == "" || problem.Cause == CauseRouteInUse) {
		spare := *a
		spare.out = Assessment{}
		spare.assessTables(cidrs, a.Routes.Spare)
		a.out.SpareWrites = slices.DeleteFunc(spare.out.Writes, func(w Write) bool { return problem.Cause != "" && w.Action != Delete })
	}
	switch {
	case problem != Problem{}:
		return Unrouted, problem
	case !fresh || awaitsWrite:
		return Unknown, Pending
	}
	return Confirmed, Problem{}
}

// assessTables reports whether the read is too early to show some write of ours to these tables.
func (a *assessor) assessTables(cidrs []netip.Prefix, tables []providers.TableID) (awaitsWrite bool) {
	var rival Problem
	for _, cidr := range cidrs {
		// A node that has lost its first CIDR to a rival gives up its second too. Otherwise
		// two dual-stack nodes could each keep one IP family, and neither would ever work.
		rival = cmp.Or(rival, a.rivalProblem(cidr))
		claim := a.claimProblem(cidr)
		for _, table := range tables {
			a.assessSlot(Slot{table, cidr}, claim, rival)
			awaitsWrite = awaitsWrite || a.awaitsWrite(Slot{table, cidr})
		}
	}
	return awaitsWrite
}

// firstProblem prefers a link that needs an operator to one that only needs a write.
func firstProblem(links []Link) (first Problem) {
	for _, link := range links {
		if !link.OK && (first == Problem{} || first == Pending) {
			first = link.Problem
		}
	}
	return first
}

// CannotForward is the problem of a VM whose forwarding is off.
func (in *Input) CannotForward(vm providers.VM) Problem {
	return Problem{CauseForwardingOff, fmt.Sprintf("VM %s cannot forward pod traffic. %s", vm.ID, in.Traits.ForwardingRemedy)}
}

func (a *assessor) assessForwarding(problem Problem) Problem {
	switch {
	case !a.Traits.EnablesForwarding:
		return a.CannotForward(a.vm.VM)
	case problem.Cause == CauseOutsideCluster || problem.Cause == CauseDuplicateRange:
		// A VM that we will not route to is not ours to change.
	case a.vm.Began.After(a.history.ForwardedAt):
		a.write(Write{Action: Forward, Route: providers.RouteSpec{Target: a.vm.VM}, Reason: "the VM drops packets for its pods"})
	default:
		a.lookUp(a.node.VMKey())
	}
	return cmp.Or(problem, Pending)
}
