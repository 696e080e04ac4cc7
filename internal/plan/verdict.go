package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/routegate/routegate/pkg/providers"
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

// The reasons of the warnings about a node that stays in service without a route.
const (
	WarningRouteLost Cause = "RouteLost"
	WarningBrake     Cause = "BrakeEngaged"
)

// Decision is what to do about one node.
type Decision struct {
	Assessment
	Verdict Verdict
	// ReleaseReason is set with the verdict Release.
	ReleaseReason string
	// Warning is what is wrong with a node that stays in service.
	Warning Problem
	// Braked is set when the brake keeps the gate open.
	Braked bool
	// RereadAt, if set, is when new reads would change the verdict.
	RereadAt time.Time
	// Expires, if set, is when the verdict changes unless a new read has come.
	Expires time.Time
	// TablesToFill are those that are waiting for this node's routes.
	TablesToFill []providers.TableID
	// VM is the lookup that the decision rests on.
	VM *VMRead
	// History is the node's history from now on.
	History History
}

// ForNode decides on one node.
func (in *Input) ForNode(node Node, history History) Decision {
	if node.Exempt != "" {
		d := Decision{VM: &unread, History: NewHistory(node, in.Now)}
		// Initialisation may yet add the labels that the selector asks for.
		if !node.Uninitialized || node.Exempt != ExemptSelector {
			d.Verdict, d.ReleaseReason = Release, string(node.Exempt)
		}
		return d
	}
	vm := in.VM(node.VMKey())
	a := assessor{Input: in, node: node, vm: vm, history: history.afterLookup(node, vm, in.Now)}
	a.out.Evidence, a.out.Problem = a.assess()
	a.history = a.afterAssessment()

	d := Decision{Assessment: a.out, VM: vm}
	if d.Problem == Pending {
		d.Problem = cmp.Or(a.history.Failure, Pending)
	}
	d.TablesToFill = a.tablesToFill(&d)
	d.Verdict = a.verdict(&d)
	d.History = a.history.afterVerdict(d.Evidence, d.Verdict)
	if in.Policy.Observe && d.Verdict != Open {
		d.Verdict, d.ReleaseReason, d.Braked = Release, "the manager runs with --gate=observe", false
	}
	return d
}

// KeepKnownCause leaves a gated Node's cause as it is for as long as the cloud cannot be read.
// "The VM is stopped" is still the best that is known, and alerts leave that cause out.
func (d *Decision) KeepKnownCause(node Node) {
	unread := d.Evidence == Unknown && (d.Problem.Cause == CauseCloudUnreadable || !d.VM.Answered())
	if known := node.Condition; unread && known.ClosedByUs() && !known.Cause.IsOrdinary() && known.Cause != CauseCloudUnreadable {
		d.Problem = known.Problem
	}
}

func (a *assessor) verdict(d *Decision) Verdict {
	switch {
	case d.Evidence == Confirmed:
		verdict := a.verdictOnConfirmed(d)
		if verdict == Close && a.node.SkippedGate && !a.node.Gated() && d.Problem.Cause.IsOrdinary() {
			// The node may have served for months. It stays open while its probe runs, and closes only on a failure.
			return Keep
		}
		return verdict
	case a.node.Gated() || d.Evidence == Down:
		return Close
	case a.history.SeenGated && !a.history.EverConfirmed:
		// Someone else has taken our taint off.
		return Close
	case d.Evidence == Unknown:
		return Keep
	case !a.node.InService() || a.history.NeverInService() || a.node.SkippedGate:
		// A new node's False is a network plugin's, and proves nothing.
		return Close
	}
	return a.verdictOnUnroutedInService(d)
}

func (a *assessor) verdictOnConfirmed(d *Decision) Verdict {
	if !a.node.Gated() && !a.history.NeverInService() && !a.node.SkippedGate {
		if d.Warning = a.subnetProblem(); d.Warning.Cause != "" {
			return Keep
		}
		return Open
	}
	// These keep a gate closed, and never close one that has been open.
	d.Problem = cmp.Or(a.initializationProblem(), a.addressProblem(), a.droppedTableProblem(d), a.subnetProblem(), a.peersProblem(), a.settling(d), a.probeProblem())
	if d.Problem.Cause != "" {
		return Close
	}
	// Writes to the Node can fail for a while. If reads hang meanwhile, the gate must not open on an old one.
	if _, ended := a.lastRead(d); !ended.IsZero() {
		d.RereadAt, d.Expires = ended.Add(a.Policy.Period/2), ended.Add(a.Policy.Period)
		if !a.Now.Before(d.Expires) {
			d.Problem = Pending
			return Close
		}
	}
	return Open
}

func (a *assessor) initializationProblem() Problem {
	if a.node.Uninitialized && !a.nodeIPFits() {
		return Problem{CauseNodeIPNotOnVM, fmt.Sprintf("The Node cannot be initialised: the kubelet's --node-ip, %s, is no address of VM %s.", a.node.NodeIP, a.vm.VM.ID)}
	}
	if a.node.VM == "" {
		// The VM was found by name, and initialisation may find another.
		return Problem{CauseNotInitialized, "The routes are confirmed, but the Node has not been initialised."}
	}
	return Problem{}
}

// settling waits for a read that begins --gate-settle-delay after the confirmation.
func (a *assessor) settling(d *Decision) Problem {
	settled := a.history.Confirmation.Since.Add(a.Policy.SettleDelay)
	if began, _ := a.lastRead(d); a.Policy.SettleDelay == 0 || !began.Before(settled) {
		return Problem{}
	}
	d.RereadAt = settled
	return Pending
}

// lastRead returns the times of the read that shows whether the node is routed.
func (a *assessor) lastRead(d *Decision) (began, ended time.Time) {
	if d.UsesRoutes {
		return a.Routes.Began, a.Routes.Ended
	}
	return a.vm.Began, a.vm.Ended
}

func (a *assessor) probeProblem() Problem {
	switch {
	case !a.Policy.AwaitProbe || a.Policy.Observe:
		return Problem{}
	case a.history.Probe.For != a.history.Confirmation:
		return Problem{CauseProbePending, "The routes are confirmed. Waiting for the probe to show that pods can talk."}
	}
	return a.history.Probe.Problem
}

func (a *assessor) verdictOnUnroutedInService(d *Decision) Verdict {
	h := &a.history
	// Neither the brake nor the grace period is for a VM that has restarted since it was confirmed.
	if !h.ConfirmedBoot.IsZero() && a.vm.VM.Started.After(h.ConfirmedBoot) {
		return Close
	}
	if d.Braked = a.isBraked(); !d.Braked && a.graceIsOver(d) {
		return Close
	}
	switch {
	case !a.vmReadAfter(h.UnroutedSince, d):
		// A stopped VM's route can die before a lookup shows the stop, which closes the gate.
	case d.Braked:
		d.Warning = Problem{WarningBrake, "The node has no working route, but so many are affected that the brake keeps it in service. " + d.Problem.Message}
	default:
		d.Warning = Problem{WarningRouteLost, "The node has no working route, and stays in service for the grace period. " + d.Problem.Message}
	}
	return Keep
}

// vmReadAfter reports whether the VM was looked up after that time, and else asks for a lookup.
func (a *assessor) vmReadAfter(t time.Time, d *Decision) bool {
	if a.vm.Began.After(t) || a.node.BadProviderID != "" {
		return true
	}
	d.Lookups = append(d.Lookups, a.node.VMKey())
	return false
}
