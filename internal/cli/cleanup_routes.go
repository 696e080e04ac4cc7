package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

const concurrentRemovals = 16

// readBack is how a delete is looked for in reads that may trail it: for about 15 s.
var readBack = wait.Backoff{Steps: 6, Duration: 500 * time.Millisecond, Factor: 2}

func (c *cleaner) cleanUpRoutes(ctx, reading context.Context) error {
	v, err := c.look(reading)
	if err != nil {
		return err
	}
	if !v.settings.RunsRoutes {
		return errRoutesOff
	}
	routes := v.Routes.Routes
	if c.route.IsValid() {
		routes = v.Routes.To(c.route)
	}
	if err := cmp.Or(v.Routes.Err, v.unreadVM(v.routeVMs(routes))); err != nil {
		return fmt.Errorf("cannot tell which routes are the cluster's: %w", err)
	}
	c.Warnings = append(c.Warnings, v.WrongSettings()...)
	if v.nodesErr != nil && !mayBeGone(v.nodesErr) {
		return fmt.Errorf("%w; if the cluster is gone, add --kubeconfig=%s", v.nodesErr, os.DevNull)
	}
	c.Warnings.addError("Every route to a VM that exists counts as in use. Such a route may belong to an exempt Node, or to another cluster with the same name. "+
		"The Nodes could not be read", v.nodesErr)
	if v.nodesErr == nil && !c.route.IsValid() {
		if err := c.refuseUnderLeader(ctx); err != nil {
			return err
		}
	}
	for _, route := range routes {
		if removal := c.judgeRemoval(v, route); removal.State == "" {
			c.LeftAlone = append(c.LeftAlone, removal.routeJSON)
		} else {
			c.Routes = append(c.Routes, &removal)
		}
	}
	if c.yes {
		(&remover{cleaner: c, view: v, turn: semaphore.NewWeighted(1), nodesRead: v.since}).removeAll(ctx)
	}
	return nil
}

// judgeRemoval gives no state to a route that is left alone.
func (c *cleaner) judgeRemoval(v *view, route providers.Route) routeRemoval {
	if why := v.whyNotOurs(route); why != "" {
		return routeRemoval{routeJSON: routeOf(route, why)}
	}
	removal := routeRemoval{State: stateListed, routeJSON: routeOf(route, "nothing uses it"), route: route}
	held := v.Leftovers([]providers.Route{route}).Held
	user := slices.IndexFunc(v.Fleet.Claimants(route.Destination), func(node *plan.Node) bool {
		vm := v.VM(node.VMKey())
		return v.Carries(route) || vm.Found() && vm.VM.State != providers.StateTerminated
	})
	switch {
	case len(held) > 0 && c.route.IsValid() && v.nodesErr == nil:
		removal.Reason = "it serves no Node of this cluster"
	case len(held) > 0 && (v.nodesErr == nil || !v.LooksLikeOurs(route)):
		return routeRemoval{routeJSON: heldRoute(held[0])}
	case len(held) > 0:
		removal.InUse, removal.Reason = true, "its VM exists, and may have a Node"
	case user >= 0:
		removal.InUse, removal.Reason = true, "Node "+v.Fleet.Claimants(route.Destination)[user].Name+" uses it"
	}
	if removal.InUse && !c.inUse {
		removal.State = stateKept
	}
	return removal
}

// routeVMs returns the VMs that bear on the routes: their targets, and those of the Nodes that claim them.
func (v *view) routeVMs(routes []providers.Route) (keys []plan.VMKey) {
	for _, route := range routes {
		if !v.Policy.Covers(route.Destination) {
			continue
		}
		keys = append(keys, plan.VMKey{ID: route.Target})
		for _, node := range v.Fleet.Claimants(route.Destination) {
			keys = append(keys, node.VMKey())
		}
	}
	return keys
}

// mayBeGone tells an API server that does not answer from one that refuses us, or a mistyped flag.
func mayBeGone(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	return unreachable || errors.Is(err, errNoKubeconfig) || errors.Is(err, context.DeadlineExceeded) ||
		utilnet.IsTimeout(err) || utilnet.IsProbableEOF(err) || apierrors.IsServiceUnavailable(err)
}

var (
	errRouteChanged = errors.New("it has changed since it was listed")
	errRouteGone    = errors.New("it is gone already")
)

// remover judges each route again just before its delete is sent. EC2 deletes whichever route has
// the destination, and a delete can wait a minute for the rate limit. A manager may give the CIDR to a new node meanwhile.
type remover struct {
	*cleaner
	// Only who has the turn touches the view.
	turn      *semaphore.Weighted
	view      *view
	nodesRead time.Time
}

// check needs a read of the routes that began after it was called. Those who wait during one read share the next.
func (c *remover) check(ctx context.Context, route providers.Route) error {
	called, v := time.Now(), c.view
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if v.Routes.Began.Before(called) {
		v.readRoutes(ctx, time.Now())
	}
	if v.nodesErr == nil && time.Since(c.nodesRead) > v.Policy.Period {
		if err := v.readNodes(ctx); err != nil {
			return err
		}
		c.nodesRead = called
	}
	switch now := v.Routes.Within(route.Destination); {
	case v.Routes.Err != nil:
		return fmt.Errorf("read the route again: %w", v.Routes.Err)
	case !slices.ContainsFunc(now, sameKeyAs(route)):
		return errRouteGone
	case !slices.Contains(now, route) || c.judgeRemoval(v, route).State != stateListed:
		return errRouteChanged
	}
	return nil
}

// sameKeyAs matches the route that a delete of this one would take.
func sameKeyAs(route providers.Route) func(providers.Route) bool {
	return func(other providers.Route) bool {
		return plan.SlotOf(other) == plan.SlotOf(route) && other.Name == route.Name
	}
}

func (c *remover) delete(ctx context.Context, removal *routeRemoval) error {
	cloud, check := c.view.cloud, func() error { return c.check(ctx, removal.route) }
	if guarded, ok := cloud.(providers.Guarded); ok {
		cloud = guarded.WithGuard(providers.Guard{Check: check, Answered: func(receipt providers.Receipt) { removal.RequestID = receipt.ID }})
	} else if err := check(); err != nil {
		return err
	}
	return cloud.DeleteRoute(ctx, removal.route)
}

// remove prints the audit trail's line at once, so that a cleanup that is killed has still said what it deleted.
func (c *remover) remove(ctx context.Context, removal *routeRemoval) {
	err, route := c.delete(ctx, removal), removal.route
	audit := fmt.Sprintf("table=%q destination=%q route=%q oldTarget=%q oldHop=%q requestID=%q",
		route.Table, route.Destination, route.Name, route.Target, route.Hop, removal.RequestID)
	switch {
	case err == nil:
		removal.State = stateDone
		c.progress.notef("Deleted a route: %s", audit)
	case errors.Is(err, errRouteGone):
		removal.State, removal.Reason = stateDone, errRouteGone.Error()
	case errors.Is(err, errRouteChanged):
		removal.State, removal.InUse, removal.Reason = stateKept, true, errRouteChanged.Error()
	default:
		// A delete that fails may still have taken effect.
		removal.State, removal.Error = stateFailed, err.Error()
		c.progress.notef("Could not delete a route: %s", audit)
	}
}

func (c *remover) removeAll(ctx context.Context) {
	listed := slices.DeleteFunc(slices.Clone(c.Routes), func(r *routeRemoval) bool { return r.State != stateListed })
	// After an interrupt the remaining removals still start, so that each is reported as failed.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), concurrentRemovals, len(listed), func(i int) { c.remove(ctx, listed[i]) })
	c.readDeletesBack(ctx)
}

// readDeletesBack fails the removals whose routes the cloud goes on showing.
func (c *remover) readDeletesBack(ctx context.Context) {
	unconfirmed := slices.DeleteFunc(slices.Clone(c.Routes), func(r *routeRemoval) bool { return r.State != stateDone })
	why := "the cloud still shows the route; if a manager is running, stop it first"
	_ = wait.ExponentialBackoffWithContext(ctx, readBack, func(ctx context.Context) (bool, error) {
		if len(unconfirmed) == 0 {
			return true, nil
		}
		c.progress.sayf("Reading %d deletes back", len(unconfirmed))
		if list, err := c.view.cloud.ListRoutes(ctx); err != nil {
			why = "the delete could not be read back: " + err.Error()
		} else {
			unconfirmed = slices.DeleteFunc(unconfirmed, func(r *routeRemoval) bool {
				// A manager may already have put a waiting node's route in its place.
				return !slices.ContainsFunc(list.Routes, func(route providers.Route) bool { return sameKeyAs(r.route)(route) && route.Hop == r.route.Hop })
			})
		}
		return len(unconfirmed) == 0, nil
	})
	for _, removal := range unconfirmed {
		removal.State, removal.Error = stateFailed, why
	}
}
