package mockcloud

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

// Fault changes how some calls are answered. The first group of fields picks
// the calls, and an empty field picks all. The rest say what happens to them.
// Faults that pick the same call add up.
type Fault struct {
	On Op
	// Table and Destination pick route writes.
	Table       string
	Destination netip.Prefix
	// Zone picks the calls that name this zone, or a VM in it by ID. With Hang, one
	// zone's lookups hang; add a ZoneDown fault for the lists that span all zones.
	Zone string
	// Page picks one page of each list, counting from 1.
	Page int
	// Credential picks an access key's ID or a bearer token.
	Credential string
	// Skip lets the first calls pass. Times ends the fault after so many more.
	// Every picks one call in so many, starting with the first.
	Skip, Times, Every int

	// Latency delays a write's effect and a read's answer; the read shows the
	// moment of its arrival. On GCE a write is answered at once, and its
	// operation runs meanwhile. A write lands even if its caller has gone.
	Latency time.Duration
	// Hold is Latency that lasts until the fault is lifted.
	Hold bool
	// Hang leaves the request without answer or effect. Its connection is
	// dropped when the fault is lifted.
	Hang bool

	// Lose acknowledges a write, and drops it.
	Lose bool
	// Fail refuses the call as the cloud does for that failure.
	Fail Failure
	// Error refuses the call with exactly this error.
	Error *Error
	// AfterWrite lets a write take effect before Fail or Error answers it.
	AfterWrite bool

	// Stale makes a read show the cloud as it was so long ago, and AsOf as it
	// was at that moment. With Every, reads go back and forth in time.
	Stale time.Duration
	AsOf  time.Time
	// StaleTable limits Stale and AsOf to the routes of one AWS table.
	StaleTable string
	// HideTables makes EC2 deny that these route tables exist.
	HideTables []string
	// HideVMs makes the API deny that these VMs exist.
	HideVMs []string
	// WrongAccount answers as to another account: no VM, network or route exists.
	WrongAccount bool
	// ZoneDown fails the VM reads that would need this zone. Compute's
	// aggregatedList succeeds in part, and names the zone as unreachable. It may be
	// any zone, also one without VMs.
	ZoneDown string
	// PageSize caps the pages of lists. EmptyPages makes every other page empty.
	// EndlessPages puts a new token on every page, the last included.
	PageSize     int
	EmptyPages   bool
	EndlessPages bool
	// ReturnEarly makes globalOperations.wait answer at once, done or not.
	ReturnEarly bool
}

// Failure is a way to be refused that both clouds have.
type Failure int

const (
	// Outage is HTTP 503.
	Outage Failure = iota + 1
	// Internal is HTTP 500.
	Internal
	// Throttled is the cloud's answer to calls that come too fast.
	Throttled
	// Denied is a missing permission.
	Denied
	// Expired is a credential that is no longer good.
	Expired
	// Disconnect drops the connection without an answer.
	Disconnect
)

// Error is an error on the wire.
type Error struct {
	Status int
	// Code is EC2's error code, Compute's reason or an operation's error code.
	Code    string
	Message string
	// Detail is the reason in a Compute error's ErrorInfo.
	Detail string
	// InOperation accepts a GCE write and fails its operation. Status may then
	// be 0, which leaves httpErrorStatusCode out.
	InOperation bool
	// Body, if set, is the whole answer, as from a proxy in front of the cloud.
	// Status may then be 200.
	Body string
}

func errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

var errDisconnect = &Error{Code: "Disconnect"}

func (c *Cloud) failure(failure Failure, permission string) *Error {
	var aws, gce *Error
	switch failure {
	case Outage:
		aws = errorf(http.StatusServiceUnavailable, "Unavailable", "The service is unavailable. Please try again shortly.")
		gce = errorf(http.StatusServiceUnavailable, "backendError", "The service is currently unavailable.")
	case Internal:
		aws = errorf(http.StatusInternalServerError, "InternalError", "An internal error has occurred")
		gce = errorf(http.StatusInternalServerError, "internalError", "Internal error. Please try again.")
	case Throttled:
		aws = errorf(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
		gce = errorf(http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded")
	case Denied:
		aws = errorf(http.StatusForbidden, "UnauthorizedOperation",
			"You are not authorized to perform this operation. No identity-based policy allows the %s action.", permission)
		gce = errorf(http.StatusForbidden, "forbidden", "Required '%s' permission", permission)
	case Expired:
		aws = errorf(http.StatusBadRequest, "RequestExpired", "Request has expired.")
		gce = errorf(http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
	case Disconnect:
		return errDisconnect
	}
	if c.kind == AWS {
		return aws
	}
	return gce
}

// Injection is a fault in force.
type Injection struct {
	cloud      *Cloud
	fault      Fault
	seen, hits int
	lifted     chan struct{}
}

// Inject puts a fault in force until it is lifted.
func (c *Cloud) Inject(fault Fault) *Injection {
	c.mu.Lock()
	defer c.mu.Unlock()
	injection := &Injection{cloud: c, fault: fault, lifted: make(chan struct{})}
	c.injections = append(c.injections, injection)
	return injection
}

// Lift ends the fault and releases the calls that it holds. It may be repeated.
func (i *Injection) Lift() {
	c := i.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.Index(c.injections, i); at >= 0 {
		c.injections = slices.Delete(c.injections, at, at+1)
		close(i.lifted)
	}
}

// Hits counts the calls that the fault has struck, finished or not.
func (i *Injection) Hits() int {
	i.cloud.mu.Lock()
	defer i.cloud.mu.Unlock()
	return i.hits
}

func (i *Injection) strikes(call *Call) bool {
	f := &i.fault
	if !call.Is(f.On) ||
		f.Table != "" && f.Table != call.Table ||
		f.Destination.IsValid() && f.Destination != call.Destination ||
		f.Zone != "" && !slices.Contains(call.zones, f.Zone) ||
		f.Page != 0 && f.Page != call.Page ||
		f.Credential != "" && f.Credential != call.Credential {
		return false
	}
	turn := i.seen - f.Skip
	i.seen++
	if turn < 0 || f.Every > 0 && turn%f.Every != 0 || f.Times > 0 && i.hits >= f.Times {
		return false
	}
	i.hits++
	return true
}
