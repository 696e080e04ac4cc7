package rig

import (
	"context"
	"fmt"
	"time"
)

const (
	pollInterval = 20 * time.Millisecond
	// Patience bounds a wait. It is far above the usual, for loaded machines.
	Patience = 2 * time.Minute
)

// Await polls until check returns nil, for at most Patience unless the context
// has a deadline of its own. Its error quotes the last answer.
func Await(ctx context.Context, what string, check func() error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w", what, context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
