package plan

import (
	"errors"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// A node in service that loses its route keeps its gate open for a grace period, because a
// repair usually works at once. History.GraceFrom is when that period began, and only this file sets it.

// BrakesGates reports whether so many nodes in service have lost their routes that their gates stay open.
func (in *Input) BrakesGates() bool { return in.Policy.Brakes(in.Unrouted, in.Fleet.Managed()) }

// isBraked reports whether the brake keeps this node in service. It never keeps one whose VM has lost
// its range, because new pods there would get addresses that belong to another VM.
func (a *assessor) isBraked() bool {
	return a.BrakesGates() && a.out.Problem.Cause != CauseVMRangeChanged
}

// graceAfterAssessment starts the grace period at once if no write can repair the node.
// If a write can, graceAfterWrite starts it when that write has had its chance.
func (a *assessor) graceAfterAssessment() time.Time {
	switch {
	case a.out.Evidence == Unknown:
	case a.out.Evidence != Unrouted:
		return time.Time{}
	case a.isBraked():
		// Otherwise the last few nodes to be repaired would close as the brake lets go.
		return time.Time{}
	case a.out.Problem == Pending && a.out.deleteDeferred:
		return time.Time{}
	case (a.out.Problem != Pending || a.history.Failure.Cause == CauseQuota) && a.history.GraceFrom.IsZero():
		// A node that waits behind another for the quota gets no further write.
		return a.Now
	}
	return a.history.GraceFrom
}

func (h *History) graceAfterWrite(o Outcome, now time.Time) time.Time {
	exists := errors.Is(o.Err, providers.ErrConflict)
	notTried := errors.Is(o.Err, providers.ErrThrottled) || errors.Is(o.Err, ErrNodeList) || exists && o.Write.NoDelete
	switch {
	case exists && o.Write.Action == Create:
		// The cloud has a route that the read did not show, so the read was stale.
		return time.Time{}
	case h.GraceFrom.IsZero() && !h.UnroutedSince.IsZero() && !notTried:
		return now
	}
	return h.GraceFrom
}

// graceIsOver needs reads that began after the grace period, and asks for them.
func (a *assessor) graceIsOver(d *Decision) bool {
	if a.history.GraceFrom.IsZero() {
		return false
	}
	deadline := a.history.GraceFrom.Add(a.Policy.GracePeriod)
	if d.UsesRoutes && a.Routes.Began.Before(deadline) || a.Now.Before(deadline) {
		d.RereadAt = deadline
		return false
	}
	return a.vmReadAfter(deadline, d)
}
