package providertest

import (
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/routegate/routegate/pkg/providers"
)

var routeCases = []testCase{
	{"a created route is listed in each table and family", (*suite).createdRoutesAreListed},
	{"foreign routes are listed as foreign", (*suite).foreignRoutes},
	{"repeating a create adds no route", (*suite).repeatedCreate},
	{"a create disturbs no other route", (*suite).createDisturbsNothing},
	{"a route to a stopped VM does not work", (*suite).routeToStoppedVM},
	{"a route tells a destroyed VM from a stopped one", (*suite).targetGone},
	{"a replace takes one step or none", (*suite).replace},
	{"a delete removes one route and can be repeated", (*suite).delete},
	{"routes are not cached", (*suite).routesAreNotCached},
	{"it is safe for concurrent use", (*suite).concurrentUse},
}

func (s *suite) createdRoutesAreListed() {
	n := s.addForwardingNode()
	for _, table := range s.list().Tables {
		for _, destination := range []netip.Prefix{podCIDR, podRangeIPv6} {
			spec := s.spec(n, destination)
			spec.Table = table
			route := s.create(spec)
			if !route.Working || route.Restricted || route.Rank != 0 || route.Owner == providers.OwnerOther {
				s.Errorf("route = %+v, want it working, unrestricted, of rank 0 and the cluster's", route)
			}
			if route.Target != n.id && (route.Target != "" || route.Owner == providers.OwnerOfTarget) {
				s.Errorf("the route's target is %q, want %q", route.Target, n.id)
			}
		}
	}
}

func (s *suite) foreignRoutes() {
	s.fixture.AddForeignRoute(foreignRange)
	s.fixture.AddForeignRoute(otherRange)
	list := s.list()
	for _, route := range list.Routes {
		if !slices.Contains(list.Tables, route.Table) || route.Destination != route.Destination.Masked() {
			s.Errorf("route %+v has an unlisted table or an unmasked destination", route)
		}
	}
	for _, table := range list.Tables {
		for _, destination := range []netip.Prefix{foreignRange, otherRange} {
			routes := s.routesFor(providers.RouteSpec{Table: table, Destination: destination})
			if len(routes) != 1 || routes[0].Owner != providers.OwnerOther || routes[0].Target != "" || routes[0].Hop == "" {
				s.Errorf("routes to %s in %s = %+v, want a foreign one with a hop and no target", destination, table, routes)
			}
		}
	}
}

// createAgain allows either answer to a create whose route may be there.
func (s *suite) createAgain(spec providers.RouteSpec) {
	s.Helper()
	if err := s.cloud.CreateRoute(s.Context(), spec); err != nil {
		s.wantClass("CreateRoute", err, providers.ErrConflict)
	}
}

func (s *suite) repeatedCreate() {
	n := s.addForwardingNode()
	for _, destination := range []netip.Prefix{podCIDR, podRangeIPv6} {
		spec := s.spec(n, destination)
		route := s.create(spec)
		s.createAgain(spec)
		s.cloud = s.open(nil) // A restart forgets what was written.
		s.createAgain(spec)
		if again := s.onlyRoute(spec); again != route {
			s.Errorf("the route is now %+v, and was %+v", again, route)
		}
	}
}

func (s *suite) createDisturbsNothing() {
	holder, joining := s.addForwardingNode(), s.addForwardingNode()
	s.create(s.spec(holder, podCIDR))
	s.fixture.AddForeignRoute(otherRange)
	before := s.list().Routes
	for _, destination := range []netip.Prefix{podCIDR, otherRange} {
		spec := s.spec(joining, destination)
		err := s.cloud.CreateRoute(s.Context(), spec)
		if !s.cloud.Traits().Multipath {
			s.wantClass("CreateRoute in another's place", err, providers.ErrConflict)
		} else if routes := s.routesFor(spec); err != nil || len(routes) != 2 {
			s.Errorf("CreateRoute beside another = %v, leaving %+v; want two routes", err, routes)
		}
	}
	s.wantListed(before)
}

func (s *suite) wantListed(routes []providers.Route) {
	s.Helper()
	now := s.list().Routes
	for _, route := range routes {
		if !slices.Contains(now, route) {
			s.Errorf("route %+v has changed or gone", route)
		}
	}
}

func (s *suite) routeToStoppedVM() {
	n := s.addForwardingNode()
	spec := s.spec(n, podCIDR)
	s.create(spec)
	for _, state := range []providers.State{providers.StateStopped, providers.StateTerminated} {
		s.fixture.SetState(n.name, state)
		// A cloud may drop the routes of a destroyed VM by itself.
		for _, route := range s.routesFor(spec) {
			if route.Working || route.Owner == providers.OwnerOther {
				s.Errorf("the route to a %s VM = %+v, want it the cluster's and not working", state, route)
			}
		}
	}
}

// That a route's VM is gone is the proof on which the route is deleted.
func (s *suite) targetGone() {
	n := s.addForwardingNode()
	spec := s.spec(n, podCIDR)
	s.create(spec)
	for _, state := range []providers.State{providers.StateRunning, providers.StateStopped} {
		s.fixture.SetState(n.name, state)
		if route := s.onlyRoute(spec); route.TargetGone {
			s.Errorf("the route to a %s VM = %+v, want no TargetGone", state, route)
		}
	}
	s.fixture.SetState(n.name, providers.StateTerminated)
	for _, route := range s.routesFor(spec) {
		if !route.TargetGone && !s.readsAsTerminated(route.Target) {
			s.Errorf("the route to a destroyed VM = %+v, want TargetGone, or a Target that reads as terminated: it would never be deleted", route)
		}
	}
}

func (s *suite) readsAsTerminated(id providers.VMID) bool {
	if id == "" {
		return false
	}
	answer := s.cloud.GetVMs(s.Context(), []providers.VMID{id})[id]
	return answer.Err == nil && answer.VM.State == providers.StateTerminated
}

func (s *suite) replace() {
	from := s.spec(s.addForwardingNode(), podCIDR)
	to := s.spec(s.addForwardingNode(), podCIDR)
	old := s.create(from)
	err := s.cloud.ReplaceRoute(s.Context(), old, to)
	if errors.Is(err, providers.ErrUnsupported) {
		if route := s.onlyRoute(from); route != old {
			s.Errorf("an unsupported replace changed %+v to %+v", old, route)
		}
		return
	}
	s.must("ReplaceRoute", err)
	replaced := s.onlyRoute(to)
	s.must("DeleteRoute", s.cloud.DeleteRoute(s.Context(), replaced))
	s.wantClass("ReplaceRoute of no route", s.cloud.ReplaceRoute(s.Context(), replaced, from), providers.ErrNotFound)
	if routes := s.routesFor(from); len(routes) != 0 {
		s.Errorf("replacing no route made %+v", routes)
	}
}

func (s *suite) delete() {
	n := s.addForwardingNode()
	s.fixture.AddForeignRoute(foreignRange)
	s.create(s.spec(s.addForwardingNode(), otherRange))
	others := s.list().Routes
	for _, destination := range []netip.Prefix{podCIDR, podRangeIPv6} {
		spec := s.spec(n, destination)
		route := s.create(spec)
		for range 2 {
			s.must("DeleteRoute", s.cloud.DeleteRoute(s.Context(), route))
			if routes := s.routesFor(spec); len(routes) != 0 {
				s.Fatalf("routes after a delete = %+v", routes)
			}
		}
		s.create(spec)
	}
	s.wantListed(others)
}

func (s *suite) routesAreNotCached() {
	before := len(s.list().Routes)
	s.fixture.AddForeignRoute(foreignRange)
	if list := s.list(); len(list.Routes) != before+len(list.Tables) {
		s.Errorf("%d routes after one was added to each of %d tables, and %d before", len(list.Routes), len(list.Tables), before)
	}
}

func (s *suite) concurrentUse() {
	const count = 12
	var (
		nodes []node
		specs []providers.RouteSpec
		all   sync.WaitGroup
	)
	for i := range count {
		nodes = append(nodes, s.addForwardingNode())
		specs = append(specs, s.spec(nodes[i], netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(i), 0}), 24)))
	}
	ids, names := keysOf(nodes)
	for i, spec := range specs {
		// Two writers race for each route, as an old leader and a new one may.
		for range 2 {
			all.Go(func() {
				err := s.cloud.CreateRoute(s.Context(), spec)
				if err != nil && !errors.Is(err, providers.ErrConflict) && !errors.Is(err, providers.ErrTransient) {
					s.Errorf("CreateRoute: %v", err)
				}
			})
		}
		all.Go(func() {
			_, err := s.cloud.ListRoutes(s.Context())
			listed, found := s.cloud.ListVMs(s.Context(), ids), s.cloud.FindVMs(s.Context(), names)
			if err := errors.Join(err, listed[ids[i]].Err, found[names[i]].Err); err != nil {
				s.Errorf("reading during writes: %v", err)
			}
		})
	}
	all.Wait()
	for _, spec := range specs {
		s.onlyRoute(spec)
	}
}
