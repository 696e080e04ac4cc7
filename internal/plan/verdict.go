package plan

import (
	"time"

	v1 "k8s.io/api/core/v1"
)

// Verdict is what to do with a node's gate.
type Verdict int

const (
	// Keep leaves the gate as it is.
	Keep Verdict = iota
	// Close keeps pods off the node.
	Close
	// Open marks the node's network as available.
	Open
	// Release takes our taint and our True away, and says nothing of the network.
	Release
)

// History is what is remembered of one node. Losing it only lengthens waits.
type History struct {
	// Since is when the node was first seen. Older reads cannot confirm it.
	Since time.Time
	// RoutesAfter is a later bound for reads of the routes.
	RoutesAfter time.Time
	// Forwarded is when our last attempt to turn forwarding on ended.
	Forwarded time.Time
	// Failure is the error of the last write, if it failed.
	Failure Problem
	// UnroutedSince is when good reads began to show no working route.
	UnroutedSince time.Time
	// GraceFrom is when the first unthrottled repair was tried, or none was found possible.
	GraceFrom time.Time
	// ConfirmedSince is when reads began to confirm the node.
	ConfirmedSince time.Time
	// ConfirmedBoot and LatestBoot are the VM's start time when it was last confirmed, and last read.
	ConfirmedBoot, LatestBoot time.Time
	// Newcomer is set when the node was seen to join.
	Newcomer bool
	// Served is set once the node has been confirmed.
	Served bool
}

// NewHistory starts a node's history. The last write error outlives a restart in the condition.
func NewHistory(node Node, now time.Time) History {
	history := History{Since: now}
	if node.Condition.Status == v1.ConditionTrue && node.Condition.Cause.IsWriteFailure() {
		history.Failure = node.Condition.Problem
	}
	return history
}

// Decision is the plan for one node.
type Decision struct {
	Evidence Evidence
	// Problem is set unless the node is confirmed or exempt.
	Problem Problem
	Verdict Verdict
	Writes  []Write
	Links   []Link
	// ReleaseReason is set with the verdict Release.
	ReleaseReason string
	// Braked is set when the brake keeps the gate open.
	Braked bool

	// NeedsRoutes and Lookups are the reads that the decision is waiting for.
	NeedsRoutes bool
	Lookups     []VMKey
	// RereadAt, if set, is when a new read of the routes would change the verdict.
	RereadAt time.Time
	// History is the node's history from now on.
	History History
}

// ForNode decides on one node.
func (w *World) ForNode(node Node, history History) Decision {
	d := Decision{History: history}
	if node.Exempt != "" {
		d.History = NewHistory(node, w.Now)
		// Initialisation may yet add the labels that the selector asks for.
		if !node.Uninitialized || node.Exempt != ExemptSelector {
			d.Verdict, d.ReleaseReason = Release, string(node.Exempt)
		}
		return d
	}
	a := assessment{World: w, Decision: &d, node: node}
	d.Evidence, d.Problem = a.assess()
	a.remember()
	if d.Problem == Pending && d.History.Failure != (Problem{}) {
		d.Problem = d.History.Failure
	}
	d.Verdict = a.verdict()
	if w.Policy.Observe && d.Verdict != Open {
		d.Verdict, d.ReleaseReason, d.Braked = Release, "the manager runs with --gate=observe", false
	}
	return d
}

func (a *assessment) remember() {
	h := &a.History
	switch a.Evidence {
	case Confirmed:
		h.UnroutedSince, h.GraceFrom, h.Failure = time.Time{}, time.Time{}, Problem{}
		h.Served, h.ConfirmedBoot = true, a.vm.Started
		if h.ConfirmedSince.IsZero() {
			h.ConfirmedSince = a.Now
		}
	case Unrouted:
		h.ConfirmedSince = time.Time{}
		if h.UnroutedSince.IsZero() {
			h.UnroutedSince = a.Now
		}
		if h.GraceFrom.IsZero() && a.Problem != Pending {
			h.GraceFrom = a.Now
		}
	case Down:
		h.ConfirmedSince, h.UnroutedSince, h.GraceFrom, h.Failure = time.Time{}, time.Time{}, time.Time{}, Problem{}
	case Unknown:
	}
}

func (a *assessment) verdict() Verdict {
	switch {
	case a.Evidence == Confirmed:
		return a.verdictOnConfirmed()
	case a.node.Gated() || a.Evidence == Down:
		return Close
	case a.Evidence == Unknown:
		return Keep
	case !a.node.InService() || a.History.Newcomer && !a.History.Served:
		// A newcomer's False is a network plugin's, and vouches for nothing.
		return Close
	}
	return a.verdictOnUnroutedInService()
}

func (a *assessment) verdictOnConfirmed() Verdict {
	if !a.node.Gated() {
		return Open
	}
	// A VM that was found by name may not be the one that initialisation finds.
	if a.node.VM == "" {
		a.Problem = Pending
		return Close
	}
	if settled := a.History.ConfirmedSince.Add(a.Policy.SettleDelay); a.Policy.SettleDelay > 0 && a.Routes.Began.Before(settled) {
		a.Problem, a.RereadAt = Pending, settled
		return Close
	}
	return Open
}

func (a *assessment) verdictOnUnroutedInService() Verdict {
	if a.Braked = a.brakes(a.Strays); a.Braked {
		// Otherwise the last few nodes to be repaired would close as the brake lets go.
		a.History.GraceFrom = time.Time{}
		return Keep
	}
	h := a.History
	// What was confirmed of the VM's last boot, or of the VM that it replaced, earns this one no grace.
	if !h.ConfirmedBoot.IsZero() && a.vm.Started.After(h.ConfirmedBoot) {
		return Close
	}
	if h.GraceFrom.IsZero() || !a.Routes.Good() {
		return Keep
	}
	deadline := h.GraceFrom.Add(a.Policy.GracePeriod)
	if a.Routes.Began.Before(deadline) {
		a.RereadAt = deadline
		return Keep
	}
	if !a.VM(a.node.VMKey()).Began.After(deadline) && a.node.BadProviderID == "" {
		a.Lookups = append(a.Lookups, a.node.VMKey())
		return Keep
	}
	return Close
}
