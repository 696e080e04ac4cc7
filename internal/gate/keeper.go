package gate

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

const (
	// Another controller may keep undoing our writes. After a burst of changes to one Node, they are spaced out.
	changeBurst   = 10
	changeSpacing = 10 * time.Second
)

// overwriteBackoff paces our corrections of a network plugin's condition.
var overwriteBackoff = wait.Backoff{Duration: 5 * time.Second, Factor: 2, Steps: 8, Cap: 10 * time.Minute}

// Keeper brings each Node's gate in line with its verdict, and tells of it in events.
type Keeper struct {
	Gate     Gate
	Recorder record.EventRecorder
	// UpdatesNodes is plan.Policy's field of that name.
	UpdatesNodes bool
	// InitializerSetsGate reports whether an Initializer sets the gate of each new Node.
	InitializerSetsGate func() bool
}

// Memory is what has been said and done for one Node. Only one Apply at a time may touch it.
type Memory struct {
	announced
	changes     *rate.Limiter
	overwrites  wait.Backoff
	overwriteAt time.Time
}

// NewMemory returns the memory of a Node that has just been seen.
func NewMemory() *Memory {
	return &Memory{changes: rate.NewLimiter(rate.Every(changeSpacing), changeBurst), overwrites: overwriteBackoff}
}

// Request is one Node and the decision on it.
type Request struct {
	Current *v1.Node
	Node    plan.Node
	plan.Decision
	*Memory
	// After is set by Apply if it must be called again after that time.
	After time.Duration
}

// Apply makes the writes and events that the verdict calls for. It returns the Node as its last good write left it.
func (k *Keeper) Apply(ctx context.Context, r *Request) (written *v1.Node, err error) {
	written, r.closed = r.Current, r.closed || r.Node.Tainted
	switch quiet := r.quietFor(); {
	case quiet > 0 && r.Node.Uninitialized && r.Node.Exempt == "" && k.InitializerSetsGate():
		// Initialisation is about to set the gate, and a write now would only conflict with it.
		r.After = quiet
	case r.changes.Tokens() < 1:
		r.After = changeSpacing
	case r.Verdict == plan.Open:
		written, err = k.open(ctx, r)
	case r.Verdict == plan.Close:
		written, err = k.close(ctx, r)
	case r.Verdict == plan.Release:
		written, err = k.release(ctx, r)
	default:
		k.announceWarning(ctx, r, r.Warning)
	}
	if written != r.Current {
		r.changes.Allow()
	}
	return written, err
}

// quietFor returns how much longer a new node's waiting goes unreported.
func (r *Request) quietFor() time.Duration {
	if r.Problem.Cause.IsOrdinary() {
		return time.Until(r.History.QuietUntil)
	}
	return time.Until(r.History.Since.Add(plan.QuietPeriod))
}

// open marks a confirmed Node's network as available, and then lifts the taints. It leaves another writer's True alone.
func (k *Keeper) open(ctx context.Context, r *Request) (*v1.Node, error) {
	overwrites := isOthersFalse(r.Node.Condition)
	if wait := time.Until(r.overwriteAt); overwrites && wait > 0 {
		overwrites, r.After = false, wait
	}
	var conditions []v1.NodeCondition
	if overwrites || AwaitsConfirmation(r.Node.Condition) {
		conditions = append(conditions, nodeCondition(r.Current, plan.RoutesConfirmed))
	}
	var addresses []v1.NodeAddress
	if k.UpdatesNodes && r.Node.HasBootedAgain(r.VM.VM) {
		// A --node-ip that the VM lacks is an error here, and package plan keeps such a node gated.
		addresses, _ = plan.ChangedAddresses(r.Current, r.VM.VM)
	}
	written, err := kube.SetStatus(ctx, k.Gate.Nodes, r.Current, addresses, conditions...)
	if err != nil {
		return written, err
	}
	if overwrites {
		r.overwriteAt = time.Now().Add(r.overwrites.Step())
	}
	written, err = kube.Update(ctx, k.Gate.Nodes, written, func(next *v1.Node) {
		k.describeVM(r, next)
		k.Gate.lift(next)
		if !k.Gate.Observe {
			delete(next.Annotations, plan.SkippedAnnotation)
		}
	})
	if err == nil && !r.Node.Uninitialized {
		if r.closed {
			r.overwrites, r.overwriteAt, r.After = overwriteBackoff, time.Time{}, 0
		}
		k.announceOpen(ctx, r)
	}
	return written, err
}

// describeVM brings what the Node's labels and annotation say of its VM up to date.
func (k *Keeper) describeVM(r *Request, next *v1.Node) {
	vm := r.VM.VM
	if k.UpdatesNodes && r.Node.HasBootedAgain(vm) {
		plan.SetVMLabels(next, vm)
		plan.AddCloudLabels(next, vm, true)
	}
	// A takeover must not put a write for every Node into the queue that joins wait in. So a Node
	// without the annotation gets it here only if it is written anyway. The others get it from nodeinit.
	if !vm.Started.IsZero() && (r.Node.Annotation != "" || r.Node.Tainted) {
		plan.RecordVM(next, vm)
	}
}

func (k *Keeper) close(ctx context.Context, r *Request) (written *v1.Node, err error) {
	quiet := r.Problem.Cause.IsOrdinary() && r.quietFor() > 0
	if quiet {
		r.After = r.quietFor()
	}
	someoneElses := r.Node.Condition.Status != "" && !r.Node.Condition.ClosedByUs()
	switch untilOverwrite := time.Until(r.overwriteAt); {
	case someoneElses && untilOverwrite > 0:
		r.After = untilOverwrite
		written, err = k.Gate.Taint(ctx, r.Current)
	case quiet && r.Node.Condition.ClosedByUs():
		written, err = k.Gate.Taint(ctx, r.Current)
	default:
		if written, err = k.Gate.Close(ctx, r.Current, r.Problem); err == nil && someoneElses {
			r.overwriteAt = time.Now().Add(r.overwrites.Step())
		}
	}

	if written != r.Current {
		k.announceGap(ctx, r)
	}
	if err == nil && !quiet {
		k.announceCause(ctx, r)
	}
	return written, err
}

func (k *Keeper) release(ctx context.Context, r *Request) (*v1.Node, error) {
	k.announceExemption(ctx, r)
	if r.Problem.Cause.IsWriteFailure() || r.Problem.Cause == plan.CauseNodeListFailed {
		// With the gate off no condition gives the cause, so only this event can.
		k.announceWarning(ctx, r, r.Problem)
	}
	written, err := k.Gate.Release(ctx, r.Current)
	if err == nil && written != r.Current {
		k.announce(ctx, r, v1.EventTypeNormal, eventReleased, "The gate is released without confirmation: "+r.ReleaseReason+".")
	}
	return written, err
}
