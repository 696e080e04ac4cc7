package providers

import "context"

// Cloud is one cluster's view of a cloud. It is safe for concurrent use.
//
// A backend owns paging, batching, pacing under the cloud's rate limits and
// retries. A call may queue for as long as its context allows, but every
// request that it sends has a deadline. A backend caches neither routes nor
// VMs: callers rely on an answer having been read after they asked.
//
// A write that returns nil was acknowledged and nothing more. A write that
// returns an error may still have taken effect.
type Cloud interface {
	// Traits says what this cloud can do. It makes no call.
	Traits() Traits

	// Identify names the VM of a Node, and makes no call. It returns
	// ErrForeign for another provider's Node, and ErrNotFound when the Node
	// cannot be identified until it has a provider ID.
	Identify(nodeName, providerID string) (VMID, error)

	// ListRoutes returns every route, the cluster's or not, in every route
	// table of the cluster. A partial read, or one without a table, is an error.
	ListRoutes(ctx context.Context) (RouteList, error)

	// ListVMs answers for each ID in as few calls as it can. ErrNotFound means
	// only that a list did not show the VM.
	ListVMs(ctx context.Context, ids []VMID) map[VMID]Answer

	// GetVMs answers for each ID by asking for it by that ID. ErrNotFound means
	// that the cloud said that this very VM does not exist.
	GetVMs(ctx context.Context, ids []VMID) map[VMID]Answer

	// FindVMs answers for each name of a Node that has no provider ID yet, in
	// as few calls as it can. It never finds a terminated VM.
	FindVMs(ctx context.Context, nodeNames []string) map[string]Answer

	// CreateRoute adds a route and never disturbs another. Repeating it adds no
	// second route. ErrConflict means that the route, or one in its place,
	// already exists; only a read tells which.
	CreateRoute(ctx context.Context, route RouteSpec) error

	// ReplaceRoute re-points an existing route in one step. It returns
	// ErrUnsupported, having changed nothing, when it cannot or may not, and
	// ErrNotFound when there is no route to replace.
	ReplaceRoute(ctx context.Context, old Route, route RouteSpec) error

	// DeleteRoute removes a route from ListRoutes. One that is gone is no error.
	DeleteRoute(ctx context.Context, route Route) error

	// EnableForwarding lets the VM send and receive for addresses that are not
	// its own. It returns ErrUnsupported unless Traits has EnablesForwarding.
	EnableForwarding(ctx context.Context, vm VM) error
}

// Guarded is a [Cloud] whose writes can wait, as they do in a rate limiter. For
// any other Cloud, the caller checks the guard just before it calls.
type Guarded interface {
	// WithGuard returns the same cloud, whose writes obey the guard. It is cheap,
	// and is called for every write.
	WithGuard(guard Guard) Cloud
}

// Guard lets a caller cancel a write that has not been sent. The zero Guard cancels none.
type Guard struct {
	// Stop is closed when a write that is waiting should give up, with
	// context.Canceled. A request that has been sent runs to its end.
	Stop <-chan struct{}
	// Check is called after every wait, just before each request that changes
	// something, retries included. If it fails, the write ends with that error.
	Check func() error
	// Answered, if set, is called with the outcome of each request to change something.
	Answered func(Receipt)
}

// Receipt finds one request in the cloud's audit log.
type Receipt struct {
	// ID is the cloud's own for the request or the operation.
	ID string
	// RouteName is the route that the request named, on a cloud whose routes have names.
	RouteName string
	// Failed is set unless the cloud said that it made the change. A delete of a
	// route that is gone fails in this sense, although DeleteRoute returns nil.
	Failed bool
}

// Zoned is a [Cloud] whose lookups can hang in one zone while the others answer.
// VMs of different zones are then looked up in separate calls, so that a node
// never waits for another zone.
type Zoned interface {
	// Zone returns the zone of a VM that Identify has named, or "". It makes no call.
	Zone(id VMID) string
}
