package providers

import "errors"

// The classes of error. A backend attaches one with [Classify]; callers ask errors.Is.
var (
	// ErrThrottled is a call that was refused for coming too fast.
	ErrThrottled = errors.New("throttled")
	// ErrQuota is a route that the table has no room for.
	ErrQuota = errors.New("quota exceeded")
	// ErrDenied is a missing permission, or credentials that are absent or expired.
	ErrDenied = errors.New("denied")
	// ErrNotFound is a VM or route that the cloud does not show.
	ErrNotFound = errors.New("not found")
	// ErrConflict is a route that exists already.
	ErrConflict = errors.New("already exists")
	// ErrTransient is an outage, a time-out or any fault that may pass by itself.
	ErrTransient = errors.New("temporarily unavailable")
	// ErrUnsupported is an operation that the backend cannot or may not do.
	ErrUnsupported = errors.New("unsupported")
	// ErrForeign is a Node that belongs to another provider.
	ErrForeign = errors.New("another provider's node")
)

// Classify returns an error that reads as cause does and matches both class and cause.
func Classify(class, cause error) error {
	return &classified{class: class, cause: cause}
}

type classified struct{ class, cause error }

func (e *classified) Error() string   { return e.cause.Error() }
func (e *classified) Unwrap() []error { return []error{e.class, e.cause} }
