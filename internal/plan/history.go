package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/pkg/providers"
)

// History is what is remembered of one node. Only this file changes one.
type History struct {
	// Since is when the node was first seen. Older reads cannot confirm it.
	Since time.Time
	// QuietUntil is when a new node's ordinary waiting starts to show in its condition and events.
	QuietUntil time.Time
	// RoutesAfter is a later bound for reads of the routes, set when the VM stops or restarts.
	RoutesAfter time.Time
	// LatestBoot and ConfirmedBoot are the VM's start time when it was last read, and last confirmed.
	LatestBoot, ConfirmedBoot time.Time
	// IPv6Range is the VM's, and IPv6ChangedAt is when it was seen to change, until the node is confirmed.
	IPv6Range     netip.Prefix
	IPv6ChangedAt time.Time
	// native holds the pod CIDRs that the VM was seen to own.
	native []netip.Prefix

	// ForwardingSince is when an unbroken run of lookups began to show the VM with forwarding on.
	ForwardingSince time.Time
	// ForwardedAt is when our last attempt to turn forwarding on ended.
	ForwardedAt time.Time
	// Failure is the error of the last write, if it failed.
	Failure Problem
	// BehindInQuota is set while the node waits for room in the route quota, and other nodes go first.
	BehindInQuota bool
	// UnroutedSince is when good reads began to show no working route.
	UnroutedSince time.Time
	// GraceFrom is when the grace period began: see grace.go.
	GraceFrom time.Time

	// Confirmation is set while the last reads that could tell have confirmed the node.
	Confirmation Confirmation
	Probe        ProbeResult

	// SeenJoining is set when the Node was created while we watched.
	SeenJoining bool
	// New is set when the node had never been in service when it was first seen.
	New bool
	// SeenGated is set once the node has been seen with its gate closed.
	SeenGated bool
	// EverConfirmed is set once the node has been confirmed, and nothing else held its gate.
	EverConfirmed bool
}

// Confirmation is a continuous period in which reads confirm one boot of one Node.
type Confirmation struct {
	UID          types.UID
	Boot, Since  time.Time
	Zone, Subnet string
}

// ProbeResult is what the probe found on a node. A zero Problem lets its gate open.
type ProbeResult struct {
	For     Confirmation
	Problem Problem
}

const (
	// QuietPeriod is how long a new node waits before its condition and events
	// say why. Most joins are over by then, with no extra write.
	QuietPeriod = 3 * time.Second
	// In a burst waiting is to be expected, and the API server has enough to do.
	quietPerJoiningNode = 250 * time.Millisecond
	maxQuietPeriod      = 2 * time.Minute
	// firstClosing is how soon after its creation the last leader would have closed a new Node's gate.
	firstClosing = maxQuietPeriod + time.Minute
)

// NewHistory starts the history of a node that was there before we were. What the
// last leader knew is read back from the condition and the annotation.
func NewHistory(node Node, now time.Time) History {
	recorded := node.recordedVM()
	h := History{Since: now, ConfirmedBoot: recorded.Boot}.withRanges(node, recorded.Ranges, now)
	closed := node.Condition.ClosedByUs()
	h.New = node.Uninitialized || closed && node.ConditionSince.Sub(node.Created) < firstClosing ||
		node.Tainted && node.Condition.Status == ""
	if node.Condition.Status == v1.ConditionTrue && node.Condition.Cause.IsWriteFailure() {
		h.Failure = node.Condition.Problem
	}
	if closed && node.Condition.Cause == CauseVMRangeChanged {
		h.native = node.PodCIDRs
	}
	return h
}

// JoiningHistory starts the history of a Node that has just been created.
func JoiningHistory(now time.Time) History { return History{Since: now, SeenJoining: true, New: true} }

// NeverInService reports whether no pod can have come to depend on the node's routes.
func (h *History) NeverInService() bool { return h.New && !h.EverConfirmed }

// WithProbe returns the history with the probe's latest result.
func (h History) WithProbe(result ProbeResult) History {
	h.Probe = result
	return h
}

// WithPlaceInQuota returns the history of a node that other nodes do, or do not, go ahead of for room in the route quota.
func (h History) WithPlaceInQuota(behind bool) History {
	h.BehindInQuota = behind
	if behind && h.Failure.Cause != CauseQuota {
		h.Failure = Problem{CauseQuota, "The route quota is full, and other nodes are ahead of this one in the queue for room."}
	}
	return h
}

func (h *History) wasNative(cidr netip.Prefix) bool { return slices.Contains(h.native, cidr) }

// afterLookup notes the Node, and what the latest lookup shows of its VM.
func (h History) afterLookup(node Node, read *VMRead, now time.Time) History {
	h.SeenGated = h.SeenGated || node.Gated()
	// Initialisation opens the gate of a node that is confirmed by then. If the next
	// read fails, such a node must not be taken for one whose taint someone has removed.
	h.EverConfirmed = h.EverConfirmed || h.SeenGated && !node.Gated() && node.Condition == RoutesConfirmed
	if read.Found() && read.VM.Forwarding {
		h.ForwardingSince = cmp.Or(h.ForwardingSince, read.Began)
	} else {
		h.ForwardingSince = time.Time{}
	}
	// A lookup that shows an earlier boot than the one last confirmed is stale, and so are its ranges.
	if !read.Found() || !read.Began.After(h.Since) || read.VM.Started.Before(h.ConfirmedBoot) {
		return h
	}
	vm := &read.VM
	if vm.State != providers.StateRunning || vm.Started.After(h.LatestBoot) && !h.LatestBoot.IsZero() {
		// Only routes that are read after this lookup can speak for the VM's new boot.
		h.RoutesAfter = read.Began
	}
	h.LatestBoot = vm.Started
	return h.withRanges(node, vm.NativeRanges, now)
}

// withRanges notes the ranges that the node's VM owns.
func (h History) withRanges(node Node, ranges []netip.Prefix, now time.Time) History {
	if at := slices.IndexFunc(ranges, isIPv6); at >= 0 {
		if h.IPv6Range.IsValid() && !slices.Contains(ranges, h.IPv6Range) {
			h.IPv6ChangedAt = now
		}
		h.IPv6Range = ranges[at]
	}
	for _, cidr := range node.PodCIDRs {
		if covers(ranges, cidr) && !h.wasNative(cidr) {
			h.native = append(slices.Clip(h.native), cidr)
		}
	}
	return h
}

// afterAssessment notes what the reads have shown.
func (a *assessor) afterAssessment() History {
	h, vm := a.history, &a.vm.VM
	quietUntil := h.Since.Add(min(QuietPeriod+time.Duration(a.Joining)*quietPerJoiningNode, maxQuietPeriod))
	if h.QuietUntil.IsZero() || a.Now.Before(h.QuietUntil) && quietUntil.After(h.QuietUntil) {
		h.QuietUntil = quietUntil
	}
	h.GraceFrom = a.graceAfterAssessment()
	switch a.out.Evidence {
	case Unknown:
	case Down:
		h.Confirmation, h.UnroutedSince, h.Failure = Confirmation{}, time.Time{}, Problem{}
	case Confirmed:
		h.IPv6ChangedAt, h.UnroutedSince, h.Failure = time.Time{}, time.Time{}, Problem{}
		if h.Confirmation.Since.IsZero() || !h.Confirmation.Boot.Equal(vm.Started) {
			h.Confirmation = Confirmation{UID: a.node.UID, Boot: vm.Started, Since: a.Now, Zone: vm.Zone, Subnet: vm.Subnet}
		}
		h.ConfirmedBoot = vm.Started
	case Unrouted:
		h.Confirmation = Confirmation{}
		h.UnroutedSince = cmp.Or(h.UnroutedSince, a.Now)
		if len(a.out.Writes) == 0 && a.out.Problem != Pending {
			// No write can help the node now, so the last one's error is beside the point.
			h.Failure = Problem{}
		}
	}
	h.BehindInQuota = h.BehindInQuota && h.Failure.Cause == CauseQuota
	return h
}

// afterVerdict notes that nothing holds a confirmed node back.
func (h History) afterVerdict(evidence Evidence, verdict Verdict) History {
	h.EverConfirmed = h.EverConfirmed || evidence == Confirmed && verdict != Close
	return h
}

// Outcome is how one write ended. A write that was cancelled has none.
type Outcome struct {
	Write Write
	Err   error
}

// AfterWrites notes how a node's writes ended.
func (h History) AfterWrites(outcomes []Outcome, now time.Time) History {
	// A node that has only given its routes back still waits for room.
	onlyDeletes := !slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Write.Action != Delete })
	if h.Failure.Cause != CauseQuota || !onlyDeletes {
		h.Failure = Problem{}
	}
	for _, o := range outcomes {
		if o.Write.Action == Forward {
			h.ForwardedAt = now
		}
		if o.Err != nil && !errors.Is(o.Err, providers.ErrConflict) && h.Failure.Cause == "" {
			h.Failure = WriteFailure(o.Write, o.Err)
		}
		h.GraceFrom = h.graceAfterWrite(o, now)
	}
	return h
}
