package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Evidence is what the reads show of a node.
type Evidence int

const (
	// Unknown means that the reads failed, or are too old to tell.
	Unknown Evidence = iota
	// Confirmed means that every range has a working route in every table.
	Confirmed
	// Unrouted means that good reads show some range without one.
	Unrouted
	// Down means that the VM is not running.
	Down
)

// Link is the state of one range in one table. Its table is empty for a range that needs no route.
type Link struct {
	Slot Slot
	OK   bool
	// Route is the working route, if the link is OK and needs one.
	Route *providers.Route
	// Detail says what the table holds, where Route and Problem do not.
	Detail  string
	Problem Problem
}

type assessment struct {
	*World
	*Decision
	node Node
	vm   providers.VM
	// awaitsWrite is set when the reads are older than one of our writes.
	awaitsWrite bool
}

func unreadable(what string, err error) Problem {
	return Problem{CauseCloudUnreadable, fmt.Sprintf("Could not read %s: %v", what, err)}
}

func (a *assessment) routesFresh() bool { return a.Routes.Began.After(a.History.Since) }

// inherited reports whether the node was in service before we started, and the
// read may be older than something that only the last leader saw or did.
func (a *assessment) inherited(readBegan time.Time) bool {
	return a.node.InService() && !a.History.Newcomer && readBegan.Before(a.Started.Add(a.Policy.StaleReadWindow))
}

// assess follows the chain from the Node to its routes, and stops at the first link that it cannot pass.
func (a *assessment) assess() (Evidence, Problem) {
	if a.node.BadProviderID != "" {
		return Unrouted, Problem{CauseBadProviderID, "The provider ID names no VM: " + a.node.BadProviderID}
	}
	read := a.VM(a.node.VMKey())
	switch {
	case !read.Began.After(a.History.Since):
		a.Lookups = append(a.Lookups, a.node.VMKey())
		a.NeedsRoutes = a.Routes.Began.IsZero()
		return Unknown, Pending
	case read.Missing():
		return a.assessMissing(read.Err)
	case read.Err != nil:
		return Unknown, unreadable("the node's VM", read.Err)
	}
	a.vm = read.VM
	cause, down := downCauses[a.vm.State]
	if down || a.vm.Started.After(a.History.LatestBoot) && !a.History.LatestBoot.IsZero() {
		// Only routes that are read after this lookup can speak for the VM's new boot.
		a.History.RoutesAfter = read.Began
	}
	a.History.LatestBoot = a.vm.Started
	if down {
		problem := Problem{cause, fmt.Sprintf("VM %s is %s.", a.vm.ID, a.vm.State)}
		// With no earlier read to weigh this one against, believe the kubelet.
		if a.inherited(read.Began) && a.node.Ready && !a.History.Served && a.vm.State != providers.StateTerminated {
			return Unknown, problem
		}
		return Down, problem
	}
	if len(a.node.Ranges) == 0 {
		return Unrouted, Problem{CauseNoPodRange, "The Node has no pod range in spec.podCIDRs."}
	}
	routed := slices.DeleteFunc(slices.Clone(a.node.Ranges), a.assessNative)
	if len(routed) == 0 {
		return Confirmed, Problem{}
	}
	if a.vm.Unroutable != "" {
		return Unrouted, Problem{CauseVMUnroutable, fmt.Sprintf("No route can lead to VM %s: %s", a.vm.ID, a.vm.Unroutable)}
	}
	return a.assessRoutes(routed, read)
}

var downCauses = map[providers.State]Cause{
	providers.StateStarting:   CauseVMStarting,
	providers.StateStopped:    CauseVMStopped,
	providers.StateTerminated: CauseVMTerminated,
}

// assessMissing judges a node whose VM a list left out. Lists do that by
// mistake, so it counts against the node only if its routes are dead too.
func (a *assessment) assessMissing(err error) (Evidence, Problem) {
	if a.node.VM == "" {
		return Unknown, Problem{CauseNoProviderID, "The Node has no provider ID, and the cloud shows no VM by its name: " + err.Error()}
	}
	problem := Problem{CauseVMNotFound, fmt.Sprintf("The cloud does not show VM %s.", a.node.VM)}
	dead := func(podRange netip.Prefix) bool {
		routes := a.Routes.Within(podRange)
		return len(routes) > 0 && !slices.ContainsFunc(routes, func(r providers.Route) bool { return r.Working })
	}
	if slices.ContainsFunc(a.node.Ranges, dead) {
		return Unrouted, problem
	}
	return Unknown, problem
}

// assessNative reports whether the range reaches the VM without a route.
func (a *assessment) assessNative(podRange netip.Prefix) bool {
	native := Policy{ClusterRanges: a.vm.NativeRanges}.Covers(podRange)
	if native {
		a.Links = append(a.Links, Link{Slot: Slot{Range: podRange}, OK: true, Detail: "the VM owns this range, so it needs no route"})
	}
	return native
}

func (a *assessment) assessRoutes(ranges []netip.Prefix, read VMRead) (Evidence, Problem) {
	if !a.Routes.Good() {
		if a.NeedsRoutes = a.Routes.Began.IsZero(); a.NeedsRoutes {
			return Unknown, Pending
		}
		return Unknown, unreadable("the route tables", a.Routes.Err)
	}
	for _, podRange := range ranges {
		a.assessRange(podRange)
	}
	problem := a.firstProblem()
	if !a.vm.Forwarding {
		problem = a.assessForwarding(read, problem)
	}
	fresh := a.routesFresh() && a.Routes.Began.After(a.History.RoutesAfter)
	creating := slices.ContainsFunc(a.Writes, func(w Write) bool { return w.Action == Create })
	// A create is read back anyway.
	a.NeedsRoutes = a.NeedsRoutes || !fresh && !creating && !a.awaitsWrite
	switch {
	case problem != Problem{}:
		return Unrouted, problem
	case !fresh || a.awaitsWrite:
		return Unknown, Pending
	}
	return Confirmed, Problem{}
}

// firstProblem prefers a link that needs an operator to one that only needs a write.
func (a *assessment) firstProblem() Problem {
	var first Problem
	for _, link := range a.Links {
		if !link.OK && (first == Problem{} || first == Pending) {
			first = link.Problem
		}
	}
	return first
}

// CannotForward is the problem of a VM whose forwarding is off.
func (w *World) CannotForward(vm providers.VM) Problem {
	return Problem{CauseForwardingOff, fmt.Sprintf("VM %s cannot forward pod traffic. %s", vm.ID, w.Traits.ForwardingRemedy)}
}

func (a *assessment) assessForwarding(read VMRead, problem Problem) Problem {
	if !a.Traits.EnablesForwarding {
		return a.CannotForward(a.vm)
	}
	// A VM that we will not route to is not ours to change.
	if problem.Cause == CauseOutsideCluster || problem.Cause == CauseDuplicateRange {
		return problem
	}
	if read.Began.After(a.History.Forwarded) {
		a.Writes = append(a.Writes, Write{Action: Forward, Route: providers.RouteSpec{Target: a.vm}, Reason: "the VM drops packets for its pods"})
	} else {
		a.Lookups = append(a.Lookups, a.node.VMKey())
	}
	if problem == (Problem{}) {
		return Pending
	}
	return problem
}
