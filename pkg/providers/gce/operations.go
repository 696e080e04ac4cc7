package gce

import (
	"context"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// waitSpacing keeps waits that return early from turning into a busy loop.
const waitSpacing = time.Second

func (a *api) insertRoute(ctx context.Context, project string, route *computepb.Route) error {
	if err := pace.Acquire(ctx, a.guard.Stop, a.inserting); err != nil {
		return backend.Interrupted(err)
	}
	defer a.inserting.Release(1)
	return a.operate(ctx, request{method: routesInsert}, project, route.GetName(), func(ctx context.Context, client *compute.RoutesClient) (*compute.Operation, error) {
		return client.Insert(ctx, &computepb.InsertRouteRequest{Project: project, RouteResource: route}, noRetry)
	})
}

// deleteRoute deletes the named route if, when its turn has come, it is still the one that the caller listed.
func (a *api) deleteRoute(ctx context.Context, project, name string, isSame func(*computepb.Route) bool) error {
	if err := pace.Acquire(ctx, a.guard.Stop, a.deleting); err != nil {
		return backend.Interrupted(err)
	}
	defer a.deleting.Release(1)
	if current, err := a.getRoute(ctx, project, name); err != nil || !isSame(current) {
		return err
	}
	return a.operate(ctx, request{routesDelete, routeSubject(name)}, project, name, func(ctx context.Context, client *compute.RoutesClient) (*compute.Operation, error) {
		return client.Delete(ctx, &computepb.DeleteRouteRequest{Project: project, Route: name}, noRetry)
	})
}

// operate starts an operation on a route and returns its outcome.
func (a *api) operate(ctx context.Context, req request, project, routeName string,
	start func(context.Context, *compute.RoutesClient) (*compute.Operation, error),
) error {
	op, err := fetch(ctx, a, req, compute.NewRoutesRESTClient, "",
		func(ctx context.Context, client *compute.RoutesClient) (*computepb.Operation, error) {
			op, err := start(ctx, client)
			if err != nil {
				return nil, err
			}
			return op.Proto(), nil
		})
	if err == nil {
		err = a.await(ctx, req, project, op)
		a.slowDownAfter(req.method, err)
	}
	if a.guard.Answered != nil {
		a.guard.Answered(providers.Receipt{ID: op.GetName(), RouteName: routeName, Failed: err != nil})
	}
	return err
}

// await lets the cloud keep a request open until the operation is done. The
// SDK's own Wait polls with growing pauses, and gives up at the first error.
func (a *api) await(ctx context.Context, write request, project string, op *computepb.Operation) (err error) {
	ctx, cancel := context.WithTimeout(ctx, a.deadlines.operation)
	defer cancel()
	name, lastWait := op.GetName(), time.Time{}
	for op.GetStatus() != computepb.Operation_DONE && operationError(op) == nil {
		if pace.Sleep(ctx, a.guard.Stop, waitSpacing-time.Since(lastWait)) != nil || ctx.Err() != nil {
			return newError(providers.ErrTransient, write.method.name+": the operation was not seen to finish in time", ctx.Err())
		}
		lastWait = time.Now()
		if op, err = a.waitForOperation(ctx, project, name); err != nil && !backend.IsTemporary(err) {
			// The error's class would tell the caller that the write was refused, and it was not.
			return backend.Errorf(providers.ErrTransient, "%s was accepted, but its outcome is unknown: %v", write.method.name, err)
		}
	}
	return classify(write, operationError(op))
}

func (a *api) waitForOperation(ctx context.Context, project, name string) (*computepb.Operation, error) {
	return fetch(ctx, a, request{operationsWait, "/global/operations/" + name}, compute.NewGlobalOperationsRESTClient, "",
		func(ctx context.Context, client *compute.GlobalOperationsClient) (*computepb.Operation, error) {
			return client.Wait(ctx, &computepb.WaitGlobalOperationRequest{Project: project, Operation: name}, noRetry)
		})
}
