package providertest

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/routegate/routegate/pkg/providers"
)

// Fixture is a cloud, usually a simulated one, that [Conformance] can arrange.
// It starts with the cluster's route tables, no VMs, and no route or subnet in
// 10.244.0.0/16, fd00:10:244::/48 or 192.168.0.0/16. Its reads are never stale.
type Fixture interface {
	// Open calls the backend's factory. The config has the cluster's ranges;
	// the fixture adds whatever else the backend needs.
	Open(ctx context.Context, config providers.Config) (providers.Cloud, error)
	// AddVM adds a running, dual-stack VM of the cluster. It forwards packets,
	// unless the backend's traits have EnablesForwarding.
	AddVM() (nodeName, providerID string)
	// SetState stops, starts or, with StateTerminated, destroys a VM.
	SetState(nodeName string, state providers.State)
	// AddForeignRoute routes a range to a gateway in each of the cluster's tables.
	AddForeignRoute(destination netip.Prefix)
	// Break puts a fault in force until mend is called.
	Break(fault Fault) (mend func())
	// Calls counts the requests that the cloud has received so far.
	Calls() (reads, writes int)
}

// PodCIDRFixture is the [Fixture] of a backend that takes pod CIDRs from the
// cloud, which is one whose traits have PodIPv4 or PodIPv6.
//
// Where a VM can own several ranges of one IP family, also give the fixture the method
//
//	AddOtherRange(nodeName string)
//
// It adds a range that the backend would choose if there were no --cluster-cidr.
type PodCIDRFixture interface {
	Fixture
	// GivePodCIDRs gives a VM ranges of its own, in place of any that it had,
	// and returns the pod CIDRs that its Node should then get.
	GivePodCIDRs(nodeName string) []netip.Prefix
}

// StoppingFixture is a [Fixture] that can keep a VM on its way down. Without it,
// the cases for [providers.StateStopping] are skipped.
type StoppingFixture interface {
	Fixture
	// BeginStop leaves a running VM half way to the state, which is StateStopped
	// or StateTerminated, until SetState is called. The VM still runs its pods.
	BeginStop(nodeName string, towards providers.State)
}

// Fault is a way in which a [Fixture] can misbehave.
type Fault int

const (
	// FaultOutage fails every request with a server error.
	FaultOutage Fault = iota
	// FaultDenied refuses every request for lack of a permission.
	FaultDenied
	// FaultThrottled refuses every request for coming too fast.
	FaultThrottled
	// FaultHang answers no request. The suite waits for the backend's own
	// deadlines, so a fixture that can shorten them saves time.
	FaultHang
	// FaultPartialRoutes spreads the routes over several pages, and fails the second.
	FaultPartialRoutes
	// FaultNoTable makes the cloud show none of the cluster's route tables.
	FaultNoTable
	// FaultLostReply lets each write take effect, and answers it with a server error.
	FaultLostReply
	// FaultQuota leaves no room for another route.
	FaultQuota
)

// Conformance checks a backend against the contract of [providers.Cloud]. Each
// case is a subtest with a new fixture. They run one after another, so a fixture
// may set environment variables.
func Conformance(t *testing.T, newFixture func(t *testing.T) Fixture) {
	for _, c := range slices.Concat(vmCases, routeCases, faultCases, guardCases, podCIDRCases) {
		t.Run(c.name, func(t *testing.T) {
			s := &suite{T: t, fixture: newFixture(t)}
			s.cloud = s.open(nil)
			c.run(s)
		})
	}
}

var (
	clusterRanges = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:10:244::/48")}
	podCIDR       = netip.MustParsePrefix("10.244.1.0/24")
	podRangeIPv6  = netip.MustParsePrefix("fd00:10:244:1::/64")
	otherRange    = netip.MustParsePrefix("10.244.2.0/24")
	foreignRange  = netip.MustParsePrefix("192.168.50.0/24")
)

type testCase struct {
	name string
	run  func(*suite)
}

// suite is one case's backend and fixture.
type suite struct {
	*testing.T
	fixture Fixture
	cloud   providers.Cloud
}

// node is a VM with a Node on it.
type node struct {
	name, providerID, uid string
	id                    providers.VMID
}

// open ends the factory's context at once, because a backend must outlive it.
func (s *suite) open(allocatorRanges []netip.Prefix) providers.Cloud {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	_, before := s.fixture.Calls()
	cloud, err := s.fixture.Open(ctx, providers.Config{ClusterRanges: slices.Clone(clusterRanges), AllocatorRanges: allocatorRanges})
	s.must("the factory", err)
	if _, after := s.fixture.Calls(); after != before {
		s.Errorf("the factory made %d writes", after-before)
	}
	return cloud
}

func (s *suite) must(what string, err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%s: %v", what, err)
	}
}

func (s *suite) wantClass(what string, err, class error) {
	s.Helper()
	if !errors.Is(err, class) {
		s.Errorf("%s: error = %v, want the class %q", what, err, class)
	}
}

func (s *suite) addNode() node {
	s.Helper()
	n := node{uid: uuid.NewString()}
	n.name, n.providerID = s.fixture.AddVM()
	var err error
	n.id, err = s.cloud.Identify(n.name, n.providerID)
	s.must("Identify", err)
	return n
}

func (s *suite) vm(n node) providers.VM {
	s.Helper()
	answer := s.cloud.GetVMs(s.Context(), []providers.VMID{n.id})[n.id]
	s.must("GetVMs", answer.Err)
	return answer.VM
}

// addForwardingNode returns a node to which a route would work.
func (s *suite) addForwardingNode() node {
	s.Helper()
	n := s.addNode()
	if s.cloud.Traits().EnablesForwarding {
		s.must("EnableForwarding", s.cloud.EnableForwarding(s.Context(), s.vm(n)))
	}
	return n
}

func (s *suite) list() providers.RouteList {
	s.Helper()
	list, err := s.cloud.ListRoutes(s.Context())
	s.must("ListRoutes", err)
	if len(list.Tables) == 0 {
		s.Fatal("ListRoutes returned neither a table nor an error")
	}
	return list
}

// spec describes a route in the cluster's first table.
func (s *suite) spec(n node, destination netip.Prefix) providers.RouteSpec {
	s.Helper()
	return providers.RouteSpec{
		Table: slices.Min(s.list().Tables), Destination: destination,
		Target: s.vm(n), NodeUID: n.uid, Secondary: destination.Addr().Is6(),
	}
}

func (s *suite) routesFor(spec providers.RouteSpec) []providers.Route {
	s.Helper()
	return slices.DeleteFunc(slices.Clone(s.list().Routes), func(r providers.Route) bool {
		return r.Table != spec.Table || r.Destination != spec.Destination
	})
}

// onlyRoute returns the one route to the spec's destination, which must lead to its target.
func (s *suite) onlyRoute(spec providers.RouteSpec) providers.Route {
	s.Helper()
	routes := s.routesFor(spec)
	if len(routes) != 1 || !routes[0].LeadsTo(spec.Target) {
		s.Fatalf("routes to %s = %+v, want one, to any of %v", spec.Destination, routes, spec.Target.Hops)
	}
	return routes[0]
}

func (s *suite) create(spec providers.RouteSpec) providers.Route {
	s.Helper()
	s.must("CreateRoute", s.cloud.CreateRoute(s.Context(), spec))
	return s.onlyRoute(spec)
}

// calls counts the requests that do makes.
func (s *suite) calls(do func()) int {
	reads, writes := s.fixture.Calls()
	do()
	readsAfter, writesAfter := s.fixture.Calls()
	return readsAfter - reads + writesAfter - writes
}

// lookups returns what each of the three lookups says about the nodes, in their order.
func (s *suite) lookups(nodes ...node) map[string][]providers.Answer {
	s.Helper()
	ids, names := keysOf(nodes)
	return map[string][]providers.Answer{
		"ListVMs": inOrder(s, ids, s.cloud.ListVMs(s.Context(), ids)),
		"GetVMs":  inOrder(s, ids, s.cloud.GetVMs(s.Context(), ids)),
		"FindVMs": inOrder(s, names, s.cloud.FindVMs(s.Context(), names)),
	}
}

func keysOf(nodes []node) (ids []providers.VMID, names []string) {
	for _, n := range nodes {
		ids, names = append(ids, n.id), append(names, n.name)
	}
	return ids, names
}

func inOrder[Key comparable](s *suite, keys []Key, answers map[Key]providers.Answer) (ordered []providers.Answer) {
	s.Helper()
	for _, key := range keys {
		answer, ok := answers[key]
		if !ok {
			s.Fatalf("a lookup has no answer for %v", key)
		}
		ordered = append(ordered, answer)
	}
	for key := range answers {
		if !slices.Contains(keys, key) {
			s.Errorf("a lookup answers for %v, which was not asked about", key)
		}
	}
	return ordered
}
