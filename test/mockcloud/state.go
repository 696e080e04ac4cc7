package mockcloud

import (
	"fmt"
	"slices"
	"strings"
)

// State is a VM's power state.
type State int

// The states, with their names on AWS and on GCE.
const (
	Running     State = iota // running, RUNNING
	Starting                 // pending, STAGING
	Stopping                 // stopping, STOPPING
	Stopped                  // stopped, TERMINATED
	Suspended                // stopped (hibernated), SUSPENDED
	Terminating              // shutting-down, STOPPING
	Terminated               // terminated; on GCE the VM is gone
	Suspending               // stopping, SUSPENDING
	PendingStop              // GCE only: PENDING_STOP, a graceful shutdown
	Repairing                // GCE only: REPAIRING
)

var stateNames = []string{
	Running: "running", Starting: "starting", Stopping: "stopping", Stopped: "stopped", Suspended: "suspended",
	Terminating: "shutting-down", Terminated: "terminated", Suspending: "suspending", PendingStop: "pending-stop", Repairing: "repairing",
}

// String is the state's name in the JSON API.
func (s State) String() string { return stateNames[s] }

// GuestRuns reports whether the VM's operating system runs, and so gets its
// packets. It does until a stop, a suspension or a termination has finished.
func (s State) GuestRuns() bool {
	return slices.Contains([]State{Running, PendingStop, Stopping, Suspending, Terminating}, s)
}

func (c *Cloud) hasState(state State) bool {
	return c.kind == GCE || state != PendingStop && state != Repairing
}

func (c *Cloud) parseState(name string) (State, error) {
	var choices []string
	for i, known := range stateNames {
		if !c.hasState(State(i)) {
			continue
		}
		if strings.EqualFold(known, name) {
			return State(i), nil
		}
		choices = append(choices, known)
	}
	return 0, fmt.Errorf("%q is no state of this cloud: choose from %s", name, strings.Join(choices, ", "))
}
