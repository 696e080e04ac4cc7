package selftest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/pkg/providers"
)

const (
	readInterval = 250 * time.Millisecond
	// readsToSettle must agree in a row, because a read can go back to an older state.
	readsToSettle = 3
	// nodeUID names the route, on a cloud whose routes have names. No Node has it.
	nodeUID = "routegate-selftest"
)

// assumptionError is an answer that routegate does not expect. Its text names nothing of the account.
type assumptionError string

func (e assumptionError) Error() string { return string(e) }

// tableRun is the test in one table.
type tableRun struct {
	*Test
	number int
	spec   providers.RouteSpec
	steps  []Step
	// mayExist is set from when a create may have worked until a delete is seen to have.
	mayExist bool
	// route is what to delete, once that is known.
	route *providers.Route
}

// Run follows Prepare. It tests each table in turn, and stops at the first step that fails. It cleans up even if ctx is done.
func (t *Test) Run(ctx context.Context) (steps []Step) {
	for i, table := range t.Tables {
		r := &tableRun{Test: t, number: i + 1, spec: providers.RouteSpec{Table: table, Destination: t.CIDR, Target: t.First, NodeUID: nodeUID}}
		passed := r.run(ctx)
		if r.mayExist {
			r.step(context.WithoutCancel(ctx), "clean up", r.cleanUp)
		}
		steps = append(steps, r.steps...)
		if !passed {
			break
		}
	}
	return steps
}

func (r *tableRun) run(ctx context.Context) bool {
	for _, leftover := range r.Leftovers {
		r.route = &leftover
		if leftover.Table == r.spec.Table && !r.step(ctx, "delete a leftover", r.delete) {
			return false
		}
	}
	r.route = nil
	return r.step(ctx, "create", r.create) &&
		r.step(ctx, "read back", r.readBack) &&
		r.step(ctx, "repeat the create", r.repeat) &&
		r.step(ctx, "re-point", r.repoint) &&
		r.step(ctx, "delete", r.delete)
}

// step runs one step, and reports whether the test can go on.
func (r *tableRun) step(ctx context.Context, name string, do func(context.Context, *Step) error) bool {
	r.Progress(r.spec.Table, name)
	step, began := Step{Table: r.number, Name: name, Status: providers.StatusOK}, time.Now()
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err := ctx.Err()
	if err == nil {
		err = do(limited, &step)
	}
	step.Seconds = time.Since(began).Seconds()
	switch broken, isBroken := errors.AsType[assumptionError](err); {
	case err == nil:
	case ctx.Err() != nil:
		step.Status, step.Detail = providers.StatusUnknown, "interrupted"
	case isBroken:
		step.Status, step.Detail = providers.StatusFailed, broken.Error()
	case limited.Err() != nil:
		step.Status, step.Detail = providers.StatusFailed, fmt.Sprintf("no answer within --timeout (%s)", r.Timeout)
	default:
		step.Status, step.Detail, step.Err = providers.StatusFailed, causeOf(err), err
	}
	r.steps = append(r.steps, step)
	return err == nil
}

func (r *tableRun) create(ctx context.Context, _ *Step) error {
	err := r.Cloud.CreateRoute(ctx, r.spec)
	r.mayExist = !errors.Is(err, providers.ErrDenied) && !errors.Is(err, providers.ErrQuota)
	if err == nil && !r.Cloud.Traits().Multipath {
		// Such a cloud deletes by destination, so the route can be removed even if no read shows it.
		r.route = &providers.Route{Table: r.spec.Table, Destination: r.CIDR}
	}
	return err
}

// readBack waits for one working route to the VM, as the gate does.
func (r *tableRun) readBack(ctx context.Context, step *Step) error {
	return r.awaitReads(ctx, step, func(routes []providers.Route) string {
		at := slices.IndexFunc(routes, func(route providers.Route) bool { return route.LeadsTo(r.spec.Target) })
		if at < 0 {
			return "no read shows the write that the cloud acknowledged: either it was lost, or reads trail by more than that"
		}
		_, notAnAddress := netip.ParseAddr(string(routes[at].Hop))
		r.route, r.NextHopByAddress = &routes[at], notAnAddress == nil
		switch {
		case len(routes) > 1:
			return "the table has several routes for the CIDR, where routegate assumes one"
		case !r.route.Working:
			return "the route to a running VM has a warning or is not active, so no gate would open: check that the VM may forward"
		}
		return ""
	})
}

// repeat checks what routegate relies on when it does not know whether a create has worked.
func (r *tableRun) repeat(ctx context.Context, step *Step) error {
	switch err := r.Cloud.CreateRoute(ctx, r.spec); {
	case err == nil:
		step.Detail = "the cloud answered with success, and made no second route"
	case errors.Is(err, providers.ErrConflict):
		step.Detail = "the cloud answered that the route exists"
	default:
		return err
	}
	return r.readBack(ctx, step)
}

func (r *tableRun) repoint(ctx context.Context, step *Step) error {
	spec := r.spec
	spec.Target = r.Second
	switch err := r.Cloud.ReplaceRoute(ctx, *r.route, spec); {
	case errors.Is(err, providers.ErrUnsupported):
		step.Status, step.Detail, step.Err = providers.StatusUnchecked, "not possible here, so routegate deletes and creates instead", err
		return nil
	case err != nil:
		return err
	}
	r.spec = spec
	return r.readBack(ctx, step)
}

func (r *tableRun) delete(ctx context.Context, step *Step) error {
	if err := r.Cloud.DeleteRoute(ctx, *r.route); err != nil {
		return err
	}
	err := r.awaitReads(ctx, step, func(routes []providers.Route) string {
		if len(routes) > 0 {
			return "reads still show the route, although the cloud acknowledged the delete: either it was lost, or reads trail by more than that"
		}
		return ""
	})
	r.mayExist = r.mayExist && err != nil
	return err
}

// cleanUp does not wait for reads to show its delete, since they may be why the test failed.
func (r *tableRun) cleanUp(ctx context.Context, step *Step) error {
	if r.route == nil {
		looking, cancel := context.WithTimeout(ctx, min(r.Window, r.Timeout/2))
		defer cancel()
		_ = r.readBack(looking, &Step{}) // It sets r.route if it finds ours.
	}
	if r.route == nil {
		step.Status, step.Detail = providers.StatusUnchecked, "no read shows the route; if it appears later, the next self-test deletes it"
		return nil
	}
	step.Detail = "deleted the route"
	return r.Cloud.DeleteRoute(ctx, *r.route)
}

// awaitReads reads the CIDR's routes until wrongWith has no complaint, and measures how far reads trailed the write before it.
func (r *tableRun) awaitReads(ctx context.Context, step *Step, wrongWith func([]providers.Route) string) error {
	written, agreeing := time.Now(), 0
	var complaint error
	err := wait.PollUntilContextCancel(ctx, readInterval, true, func(ctx context.Context) (bool, error) {
		began := time.Now()
		list, err := r.Cloud.ListRoutes(ctx)
		if err != nil {
			if ctx.Err() == nil {
				complaint = err
			}
			return false, nil // A failed read is tried again, as the manager would.
		}
		routes := slices.DeleteFunc(list.Routes, func(route providers.Route) bool { return route.Table != r.spec.Table || route.Destination != r.CIDR })
		if wrong := wrongWith(routes); wrong != "" {
			complaint = assumptionError(fmt.Sprintf("after --timeout (%s), %s", r.Timeout, wrong))
			step.TrailedSeconds, agreeing = began.Sub(written).Seconds(), 0
			return false, nil
		}
		complaint, agreeing = nil, agreeing+1
		return agreeing == readsToSettle, nil
	})
	switch {
	case err != nil && complaint != nil:
		return complaint
	case err == nil && step.TrailedSeconds > r.Window.Seconds():
		return assumptionError(fmt.Sprintf("reads trailed the write by %.1f s, which is more than --stale-read-window (%s): raise that flag", step.TrailedSeconds, r.Window))
	}
	return err
}
