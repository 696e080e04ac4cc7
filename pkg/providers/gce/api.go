package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	// GCE allows 500 global operations of a type at once by default. These leave
	// room for others, and are separate so that clean-up never delays a new node.
	maxInserts = 400
	maxDeletes = 100

	maxAttempts = 3
)

// method is one method of the Compute API.
type method struct {
	name       string
	permission string
	// writes is set if a request that got no answer may have changed something.
	writes bool
}

var (
	routesInsert   = method{name: "routes.insert", permission: "compute.routes.create", writes: true}
	routesDelete   = method{name: "routes.delete", permission: "compute.routes.delete", writes: true}
	routesGet      = method{name: "routes.get", permission: "compute.routes.get"}
	routesList     = method{name: "routes.list", permission: "compute.routes.list"}
	operationsWait = method{name: "globalOperations.wait", permission: "compute.globalOperations.get"}
	instancesGet   = method{name: "instances.get", permission: "compute.instances.get"}
	instancesList  = method{name: "instances.aggregatedList", permission: "compute.instances.list"}
	zoneList       = method{name: "instances.list", permission: "compute.instances.list"}
	networksGet    = method{name: "networks.get", permission: "compute.networks.get"}
	projectsGet    = method{name: "projects.get", permission: "compute.projects.get"}
)

// request describes one call to the API.
type request struct {
	method method
	// subject is the end of the path of the one resource whose absence is ErrNotFound.
	subject string
}

// deadlines bound each request, and each write as a whole.
type deadlines struct{ request, wait, operation time.Duration }

// The cloud keeps a call of globalOperations.wait open for up to 2 minutes.
var defaultDeadlines = deadlines{request: 30 * time.Second, wait: 130 * time.Second, operation: 3 * time.Minute}

// api sends requests to Compute Engine: paced, bounded in time, and counted.
type api struct {
	endpoint  string
	transport http.RoundTripper
	tokens    *tokenCache
	deadlines deadlines
	guard     providers.Guard

	// Lists have their own pacer, so that no read-back queues behind a burst of gets.
	lists, gets, waits, inserts, deletes *pace.Pacer
	inserting, deleting                  *semaphore.Weighted
}

func newAPI(endpoint string, transport http.RoundTripper, tokens *tokenCache) *api {
	// Rate quotas differ between projects, so these are ceilings that a burst of
	// joins stays under. Each pacer slows down when the cloud throttles it.
	return &api{
		endpoint:  endpoint,
		transport: transport,
		tokens:    tokens,
		deadlines: defaultDeadlines,
		lists:     pace.New(100, 200),
		gets:      pace.New(200, maxInserts),
		waits:     pace.New(250, 2*(maxInserts+maxDeletes)),
		inserts:   pace.New(200, maxInserts),
		deletes:   pace.New(50, maxDeletes),
		inserting: semaphore.NewWeighted(maxInserts),
		deleting:  semaphore.NewWeighted(maxDeletes),
	}
}

// send makes a call, and repeats it briefly while that is safe and may help.
// Longer waits are left to the controllers, which can tell the operator why.
func (a *api) send(ctx context.Context, req request, call func(ctx context.Context, token string) error) error {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Steps: maxAttempts}
	for attempt := 1; ; attempt++ {
		err := a.attempt(ctx, req, call)
		a.slowDownAfter(req.method, err)
		if attempt == maxAttempts || !isRetryable(req.method, err) {
			return err
		}
		if stopped := pace.Sleep(ctx, a.guard.Stop, backoff.Step()); stopped != nil {
			return fmt.Errorf("%w; not tried again: %w", err, stopped)
		}
	}
}

// attempt waits for its turn and for a token, and then makes the call once.
func (a *api) attempt(ctx context.Context, req request, call func(ctx context.Context, token string) error) error {
	pacer, timeout := a.limitsFor(req.method)
	if err := pacer.Wait(ctx, a.guard.Stop); err != nil {
		return backend.Interrupted(err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	start := time.Now()
	token, reject, err := a.tokens.get(ctx)
	if err == nil && req.method.writes {
		if err := backend.CheckGuard(a.guard); err != nil {
			return err
		}
	}
	if err == nil {
		if err = call(ctx, token); isUnauthorized(err) {
			reject()
		}
	}
	err = classify(req, err)
	metrics.ObserveCloudCall(req.method.name, time.Since(start), err)
	return err
}

func (a *api) slowDownAfter(m method, err error) {
	if pacer, _ := a.limitsFor(m); errors.Is(err, providers.ErrThrottled) {
		pacer.Throttled()
		if m == routesInsert {
			a.deletes.Throttled() // They draw on one quota, and new nodes go first.
		}
	}
}

func (a *api) limitsFor(m method) (*pace.Pacer, time.Duration) {
	switch m {
	case routesInsert:
		return a.inserts, a.deadlines.request
	case routesDelete:
		return a.deletes, a.deadlines.request
	case operationsWait:
		return a.waits, a.deadlines.wait
	case routesList, instancesList, zoneList:
		return a.lists, a.deadlines.request
	}
	return a.gets, a.deadlines.request
}

// isRetryable includes a rejected token, because the next attempt gets a new one. A write
// that got no answer may have worked, and only a read can tell.
func isRetryable(m method, err error) bool {
	return isUnauthorized(err) || errors.Is(err, providers.ErrThrottled) ||
		!m.writes && errors.Is(err, providers.ErrTransient) && !errors.Is(err, context.DeadlineExceeded)
}
