package mockcloud

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"
)

// request is a call on its way through the mock, with the sum of its faults.
// Its view is the moment that a read shows.
type request struct {
	view
	call *Call
	ctx  context.Context

	// refusal is set when the call gets no further than the front door.
	refusal *Error
	// injected answers the call once its delay has passed.
	injected *Error

	latency      time.Duration
	holds        []<-chan struct{}
	hang         <-chan struct{}
	lose         bool
	afterWrite   bool
	hidden       []string
	hiddenTables []string
	staleTables  map[string]time.Time
	wrongAccount bool
	zonesDown    []string
	pageSize     int
	emptyPages   bool
	endlessPages bool
	returnEarly  bool
}

// admit logs a call, and applies credentials, rate limits, permissions and faults to it.
func (c *Cloud) admit(r *http.Request, call Call, permissions ...string) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	call.Began, call.Page = time.Now(), max(call.Page, 1)
	call.Credential, call.Header, call.Path = credential(r), r.Header, cmp.Or(call.Path, r.URL.Path)
	c.calls = append(c.calls, &call)
	q := &request{view: c.present(), call: &call, ctx: r.Context(), staleTables: map[string]time.Time{}}
	if call.Is(API) {
		if q.refusal = c.screen(call, permissions); q.refusal != nil {
			return q
		}
	}
	permission := string(call.Op)
	if len(permissions) > 0 {
		permission = permissions[0]
	}
	for _, injection := range c.injections {
		if injection.strikes(&call) {
			q.suffer(injection, permission)
		}
	}
	return q
}

func (c *Cloud) screen(call Call, permissions []string) *Error {
	switch {
	case call.Credential == "" && c.kind == AWS:
		return errorf(http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials")
	case call.Credential == "":
		return errorf(http.StatusUnauthorized, "required", "Request is missing required authentication credential.")
	case !c.takeToken(call):
		return c.failure(Throttled, "")
	}
	if missing, ok := first(permissions, func(p string) bool { return !c.permits(p) }); ok {
		return c.failure(Denied, missing)
	}
	if !call.DryRun {
		for _, permission := range permissions {
			c.used[permission] = true
		}
	}
	return nil
}

func (q *request) suffer(injection *Injection, permission string) {
	f := &injection.fault
	q.latency += f.Latency
	if f.Hold {
		q.holds = append(q.holds, injection.lifted)
	}
	if f.Hang {
		q.hang = injection.lifted
	}
	if f.Fail != 0 {
		q.injected = q.failure(f.Fail, permission)
	}
	q.injected = cmp.Or(f.Error, q.injected)
	asOf := f.AsOf
	if f.Stale > 0 {
		asOf = q.call.Began.Add(-f.Stale)
	}
	if !asOf.IsZero() && asOf.Before(q.moment) && q.call.Is(Reads) {
		if f.StaleTable == "" {
			q.moment = asOf
		} else {
			q.staleTables[f.StaleTable] = asOf
		}
	}
	q.lose = q.lose || f.Lose
	q.afterWrite = q.afterWrite || f.AfterWrite
	q.wrongAccount = q.wrongAccount || f.WrongAccount
	q.emptyPages = q.emptyPages || f.EmptyPages
	q.endlessPages = q.endlessPages || f.EndlessPages
	q.returnEarly = q.returnEarly || f.ReturnEarly
	q.pageSize = cmp.Or(f.PageSize, q.pageSize)
	q.hidden = append(q.hidden, f.HideVMs...)
	q.hiddenTables = append(q.hiddenTables, f.HideTables...)
	if f.ZoneDown != "" {
		q.zonesDown = append(q.zonesDown, f.ZoneDown)
	}
}

// enter returns the error of a call that is refused outright, or that hangs.
func (q *request) enter() *Error {
	if q.hang == nil {
		return q.refusal
	}
	select {
	case <-q.hang:
	case <-q.ctx.Done():
	case <-q.closed:
	}
	return errDisconnect
}

// delay sits out latency and holds. It reports false if the cloud closed meanwhile.
func (q *request) delay() bool {
	if q.latency > 0 {
		select {
		case <-time.After(q.latency):
		case <-q.closed:
			return false
		}
	}
	for _, hold := range q.holds {
		select {
		case <-hold:
		case <-q.closed:
			return false
		}
	}
	return true
}

// run takes a call that is answered in one go through its faults. It calls
// handle with the model locked.
func (q *request) run(handle func() *Error) (err *Error) {
	defer func() { q.finish(err) }()
	if err := q.enter(); err != nil {
		return err
	}
	if !q.delay() {
		return errDisconnect
	}
	if q.injected != nil && !q.afterWrite {
		return q.injected
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.call.Is(Writes) {
		q.view = q.present()
	}
	return cmp.Or(q.injected, handle())
}

func (q *request) finish(err *Error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.record(err)
}

func (q *request) record(err *Error) {
	q.call.Ended = time.Now()
	if err != nil {
		q.call.Code = err.Code
		q.call.Throttled = err.Code == q.failure(Throttled, "").Code || err.Status == http.StatusTooManyRequests
	}
}

// shows reports whether the caller may know of the VM, which may be nil.
func (q *request) shows(vm *VM) bool {
	return vm != nil && !q.wrongAccount && !slices.Contains(q.hidden, vm.Name) && !slices.Contains(q.hidden, vm.ID)
}

func (q *request) zoneIsDown(zone string) bool { return slices.Contains(q.zonesDown, zone) }

// intercepted deals with the errors that are not in the cloud's format: a dropped
// connection and a proxy's answer.
func intercepted(w http.ResponseWriter, err *Error) bool {
	if err == errDisconnect {
		panic(http.ErrAbortHandler)
	}
	if err == nil || err.Body == "" {
		return false
	}
	w.WriteHeader(cmp.Or(err.Status, http.StatusBadGateway))
	_, _ = io.WriteString(w, err.Body)
	return true
}
