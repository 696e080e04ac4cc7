package providertest

import (
	"context"
	"errors"

	"github.com/routegate/routegate/pkg/providers"
)

var guardCases = []testCase{
	{"a guard that fails cancels every write", (*suite).guardCancels},
	{"the guard is checked before each request, retries included", (*suite).guardCoversRetries},
	{"a stopped write does not wait to try again", (*suite).guardStopsRetries},
	{"only a delete that removes the route has the receipt of a change", (*suite).receiptsAreTrue},
}

type write func(providers.Cloud) error

// guardedWrites returns each write that the backend supports. It skips the case for one that is not Guarded.
func (s *suite) guardedWrites() (providers.Guarded, map[string]write) {
	s.Helper()
	guarded, ok := s.cloud.(providers.Guarded)
	if !ok {
		s.Skip("the backend is not Guarded")
	}
	ctx, spec := s.Context(), s.spec(s.addForwardingNode(), otherRange)
	route, fresh := s.create(spec), s.spec(s.addNode(), podCIDR)
	writes := map[string]write{
		"CreateRoute": func(c providers.Cloud) error { return c.CreateRoute(ctx, fresh) },
		"DeleteRoute": func(c providers.Cloud) error { return c.DeleteRoute(ctx, route) },
	}
	if s.cloud.ReplaceRoute(ctx, route, spec) == nil {
		writes["ReplaceRoute"] = func(c providers.Cloud) error { return c.ReplaceRoute(ctx, route, spec) }
	}
	if s.cloud.Traits().EnablesForwarding {
		writes["EnableForwarding"] = func(c providers.Cloud) error { return c.EnableForwarding(ctx, fresh.Target) }
	}
	return guarded, writes
}

// sent makes a write, and counts the changing requests that reach the cloud.
func (s *suite) sent(cloud providers.Cloud, do write) (requests int, err error) {
	_, before := s.fixture.Calls()
	err = do(cloud)
	_, after := s.fixture.Calls()
	return after - before, err
}

func (s *suite) guardCancels() {
	guarded, writes := s.guardedWrites()
	errCancelled := errors.New("cancelled")
	refusing := guarded.WithGuard(providers.Guard{Check: func() error { return errCancelled }})
	for method, do := range writes {
		if requests, err := s.sent(refusing, do); requests > 0 || !errors.Is(err, errCancelled) {
			s.Errorf("%s sent %d requests and returned %v, want none and the guard's error", method, requests, err)
		}
	}
	_, err := refusing.ListRoutes(s.Context())
	s.must("ListRoutes under a guard", err)
	s.must("CreateRoute without the guard", writes["CreateRoute"](s.cloud))
	s.must("DeleteRoute under the zero guard", writes["DeleteRoute"](guarded.WithGuard(providers.Guard{})))
}

func (s *suite) guardCoversRetries() {
	guarded, writes := s.guardedWrites()
	for _, fault := range []Fault{FaultThrottled, FaultOutage} {
		mend := s.fixture.Break(fault)
		for method, do := range writes {
			checks := 0
			counting := guarded.WithGuard(providers.Guard{Check: func() error { checks++; return nil }})
			if requests, _ := s.sent(counting, do); requests > checks {
				s.Errorf("%s sent %d requests after %d checks", method, requests, checks)
			}
		}
		mend()
	}
}

func (s *suite) guardStopsRetries() {
	guarded, writes := s.guardedWrites()
	stopped, stop := context.WithCancel(s.Context())
	stop()
	defer s.fixture.Break(FaultThrottled)()
	for method, do := range writes {
		if requests, err := s.sent(guarded.WithGuard(providers.Guard{Stop: stopped.Done()}), do); requests > 1 || err == nil {
			s.Errorf("%s sent %d requests and returned %v, want at most one and an error", method, requests, err)
		}
	}
}

func (s *suite) receiptsAreTrue() {
	guarded, writes := s.guardedWrites()
	changes := 0
	cloud := guarded.WithGuard(providers.Guard{Answered: func(receipt providers.Receipt) {
		if !receipt.Failed {
			changes++
		}
	}})
	s.must("DeleteRoute", writes["DeleteRoute"](cloud))
	if changes == 0 {
		s.Skip("the backend gives no receipts")
	}
	s.must("DeleteRoute of a route that is gone", writes["DeleteRoute"](cloud))
	if changes != 1 {
		s.Errorf("%d receipts of a change for two deletes of one route, want 1", changes)
	}
}
