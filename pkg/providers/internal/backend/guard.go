package backend

import (
	"context"

	"github.com/routegate/routegate/pkg/providers"
)

// Interrupted is the error of a request that stopped waiting for its turn.
func Interrupted(cause error) error {
	return Explain(providers.ErrTransient, "the request was not sent: "+cause.Error(), cause)
}

// CheckGuard returns an error if a write must not be sent.
func CheckGuard(guard providers.Guard) error {
	select {
	case <-guard.Stop:
		return Interrupted(context.Canceled)
	default:
	}
	if guard.Check == nil {
		return nil
	}
	return guard.Check()
}
