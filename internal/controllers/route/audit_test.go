package route_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// deleter removes routes, and tells the guard whatever a test wants it to.
type deleter struct {
	*sim.Cloud
	guard providers.Guard
	tell  func(providers.Guard) error
}

func (d deleter) WithGuard(guard providers.Guard) providers.Cloud {
	d.guard = guard
	return d
}

func (d deleter) DeleteRoute(ctx context.Context, route providers.Route) error {
	if err := d.tell(d.guard); err != nil {
		return err
	}
	return d.Cloud.DeleteRoute(ctx, route)
}

func TestOnlyADeleteThatWasMadeIsLoggedAsAWrite(t *testing.T) {
	const wrote, unchanged = "Wrote to the cloud", "The cloud needed no change"
	answer := func(receipt providers.Receipt) func(providers.Guard) error {
		return func(guard providers.Guard) error {
			defer guard.Answered(receipt)
			return guard.Check()
		}
	}
	for name, tc := range map[string]struct {
		tell func(providers.Guard) error
		want string
	}{
		"made":              {answer(providers.Receipt{ID: "1"}), wrote},
		"not sent":          {func(providers.Guard) error { return nil }, unchanged},
		"the route is gone": {answer(providers.Receipt{ID: "1", Failed: true}), unchanged},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				var logged atomic.Int32
				t.Logger = funcr.New(func(_, line string) {
					if !strings.Contains(line, `"action"="delete"`) {
						return
					}
					if logged.Add(1); !strings.Contains(line, tc.want) {
						t.Errorf("the delete was logged as %s, want %q", line, tc.want)
					}
				}, funcr.Options{})
				t.Backend = deleter{Cloud: t.Cloud, tell: tc.tell}
				t.Cloud.AddRoute(sim.Route{Destination: sim.Range(2), VM: "long-gone"})
				t.Join("a", sim.Range(1))
				t.Start()
				time.Sleep(10 * time.Minute)
				if logged.Load() != 1 {
					t.Errorf("the delete was logged %d times, want once", logged.Load())
				}
			})
		})
	}
}
