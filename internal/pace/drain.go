// Package pace holds calls back so that they stay under a cloud's rate limits.
package pace

import "context"

type drainKey struct{}

// WithDrain returns a context whose calls give up their place in a queue once
// draining is done. Requests that are already on the wire run on, which lets a
// stopping leader finish its writes without working off its whole backlog.
func WithDrain(ctx, draining context.Context) context.Context {
	return context.WithValue(ctx, drainKey{}, draining)
}

// Queueing returns the context under which a call made with ctx waits its turn.
func Queueing(ctx context.Context) (context.Context, context.CancelFunc) {
	queueing, cancel := context.WithCancel(ctx)
	draining, ok := ctx.Value(drainKey{}).(context.Context)
	if !ok {
		return queueing, cancel
	}
	if draining.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(draining, cancel)
	return queueing, func() { stop(); cancel() }
}
