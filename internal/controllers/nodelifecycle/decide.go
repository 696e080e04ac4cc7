// Package nodelifecycle deletes the Nodes of VMs that are gone, and taints
// those of VMs that are stopped.
//
// A deleted Node does not come back without a kubelet restart. So a Node is deleted only when the
// cloud says that its VM has finished terminating, or its kubelet is silent and its VM stays not found.
package nodelifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// minMisses keeps two answers, however far apart, from deleting a Node.
	minMisses = 3
	// brakeFactor multiplies the wait while the brake is on.
	brakeFactor = 5
)

// Options are the controller's settings.
type Options struct {
	// MonitorPeriod is the shortest time between lookups of one unready Node's VM.
	MonitorPeriod time.Duration
	// NotFoundWait is how long a VM must stay not found.
	NotFoundWait time.Duration
	// NewNotFoundWait is the same for a Node that was never initialised, whose VM may not be listed yet.
	NewNotFoundWait time.Duration
}

// DefaultOptions returns the defaults.
func DefaultOptions() Options {
	return Options{MonitorPeriod: 5 * time.Second, NotFoundWait: 30 * time.Second, NewNotFoundWait: 5 * time.Minute}
}

// Action is what to do with an unready Node.
type Action int

// The actions.
const (
	Leave Action = iota
	// Taint adds the shutdown taint, and Untaint lifts it.
	Taint
	Untaint
	// Wait is for a VM that is not found, until it has been so for long enough.
	Wait
	// Hold is for a VM that is not found, when that answer is in doubt.
	Hold
	Delete
)

// Evidence is one lookup of an unready Node's VM. A list that leaves the VM out is
// not enough for "not found": that takes a lookup by ID, or by name if there is no ID.
type Evidence struct {
	// VM is empty for a Node that has no provider ID, was never initialised, and whose kubelet is silent.
	VM            providers.VMID
	Answer        providers.Answer
	At            time.Time
	Uninitialized bool
	// CredentialsVerified is set when the credentials are shown to see the right account: they have
	// just seen another Node's VM, or our route to this VM says that the VM is gone.
	CredentialsVerified bool
	// VMWasSeen is set when these credentials, under any leader, have shown this very VM or our route to it.
	VMWasSeen bool
	// Silent is set when the kubelet has stopped reporting, after it had done so for ReportedFor.
	Silent      bool
	ReportedFor time.Duration
	Braking     bool
}

// Misses is an unbroken run of verified "not found" answers.
type Misses struct {
	First time.Time
	Count int
}

// Decision is what follows from one piece of evidence.
type Decision struct {
	Action Action
	// Why gives the evidence for a Wait, a Hold or a Delete.
	Why string
	// HeldBy is the metrics' reason for a Hold.
	HeldBy string
	// Misses is the run from now on, and Due is when it will be long enough.
	Misses Misses
	Due    time.Time
}

// Decide is pure. Any answer but a verified miss ends the run of misses.
func (o Options) Decide(e Evidence, misses Misses) Decision {
	switch {
	case errors.Is(e.Answer.Err, providers.ErrNotFound):
		return o.decideMissing(e, misses)
	case e.Answer.Err != nil || e.VM == "":
		// A VM that only has the Node's name may not be the Node's.
		return Decision{}
	case e.Answer.VM.State == providers.StateTerminated:
		return Decision{Action: Delete, Why: fmt.Sprintf("the cloud says that VM %s is terminated", e.VM)}
	case e.Answer.VM.State == providers.StateStopped:
		return Decision{Action: Taint}
	case e.Answer.VM.State == providers.StateRunning:
		return Decision{Action: Untaint}
	}
	return Decision{}
}

func (o Options) decideMissing(e Evidence, misses Misses) Decision {
	missing := fmt.Sprintf("VM %s is not found", e.VM)
	if e.VM == "" {
		missing = "the kubelet is silent, and no VM matches the Node's name"
	}
	switch {
	case !e.Silent:
		// A kubelet that reports Ready=False is alive, whatever the cloud says.
		return Decision{}
	case !e.VMWasSeen && e.ReportedFor >= 2*o.NewNotFoundWait:
		// A VM can die before any lookup has shown it. But not one whose kubelet has reported for this long.
		return Decision{Action: Hold, HeldBy: metrics.HeldUnproven, Why: missing + ", but these credentials have never seen it, although its kubelet " +
			"reported for a long time. The VM may be in another account. If it is gone, delete the Node"}
	case !e.CredentialsVerified:
		return Decision{Action: Hold, HeldBy: metrics.HeldUnproven, Why: missing + ", but these credentials see no other Node's VM either. " +
			"If the VMs are gone, delete their Nodes; if not, check the credentials' account, region and permissions"}
	}
	if misses.Count == 0 {
		misses.First = e.At
	}
	misses.Count++
	wait := o.NotFoundWait
	if e.Uninitialized {
		wait = o.NewNotFoundWait
	}
	d := Decision{Action: Wait, Misses: misses, Due: misses.First.Add(wait)}
	d.Why = fmt.Sprintf("%s; the Node is deleted if that lasts for %s", missing, wait)
	if e.At.Before(d.Due) || misses.Count < minMisses {
		return d
	}
	d.Due = misses.First.Add(brakeFactor * wait)
	if e.Braking && e.At.Before(d.Due) {
		d.Action, d.HeldBy = Hold, metrics.HeldBrake
		d.Why = fmt.Sprintf("%s, but so many VMs are missing at once that the brake lengthens the wait to %s", missing, brakeFactor*wait)
		return d
	}
	lookups := "lookups by ID"
	if e.VM == "" {
		lookups = "lookups"
	}
	return Decision{Action: Delete, Misses: misses, Why: fmt.Sprintf(
		"%s, in %d %s over %s", missing, misses.Count, lookups, e.At.Sub(misses.First).Round(time.Second))}
}
