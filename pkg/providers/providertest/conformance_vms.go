package providertest

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

var vmCases = []testCase{
	{"Traits and Identify make no call", (*suite).identify},
	{"the three lookups agree", (*suite).lookupsAgree},
	{"lookups of nothing make no call", (*suite).emptyLookups},
	{"lookups are batched", (*suite).lookupsAreBatched},
	{"lookups follow a stop and a start", (*suite).stopAndStart},
	{"a VM on its way down is stopping, and keeps its route", (*suite).stopping},
	{"a destroyed VM spoils no other answer", (*suite).destroyedVM},
	{"a VM's zone is known without a call", (*suite).zone},
	{"forwarding follows the traits", (*suite).forwarding},
}

func (s *suite) identify() {
	calls := s.calls(func() {
		if traits := s.cloud.Traits(); !traits.EnablesForwarding && traits.ForwardingRemedy == "" {
			s.Error("Traits has neither EnablesForwarding nor a ForwardingRemedy")
		}
		a, b := s.addNode(), s.addNode()
		if a.id == "" || a.id == b.id {
			s.Errorf("two VMs have the IDs %q and %q", a.id, b.id)
		}
		if id, err := s.cloud.Identify("renamed", a.providerID); id != a.id {
			s.Errorf("Identify under another Node name = %q, %v, want %q", id, err, a.id)
		}
		_, err := s.cloud.Identify("edge-1", "elsewhere://rack-1/edge-1")
		s.wantClass("Identify of another provider's Node", err, providers.ErrForeign)
		_, err = s.cloud.Identify("edge-1", "")
		s.wantClass("Identify without a provider ID", err, providers.ErrNotFound)
	})
	if calls != 0 {
		s.Errorf("made %d calls", calls)
	}
}

func (s *suite) lookupsAgree() {
	n, other := s.addNode(), s.addNode()
	vm := s.vm(n)
	if vm.ID != n.id || vm.ProviderID != n.providerID || vm.State != providers.StateRunning || vm.Unroutable != "" || len(vm.Hops) == 0 {
		s.Errorf("VM = %+v, want %s, running and with a hop", vm, n.providerID)
	}
	if slices.ContainsFunc(s.vm(other).Hops, func(hop providers.Hop) bool { return slices.Contains(vm.Hops, hop) }) {
		s.Errorf("two VMs share one of the hops %v", vm.Hops)
	}
	for lookup, answers := range s.lookups(n, other, n) {
		if answers[0].Err != nil || !reflect.DeepEqual(answers[0].VM, vm) {
			s.Errorf("%s = %+v, want %+v", lookup, answers[0], vm)
		}
	}
}

func (s *suite) emptyLookups() {
	s.addNode()
	if calls := s.calls(func() { s.lookups() }); calls != 0 {
		s.Errorf("made %d calls", calls)
	}
}

func (s *suite) lookupsAreBatched() {
	const count, allowed = 60, 6
	nodes := make([]node, count)
	for i := range nodes {
		nodes[i] = s.addNode()
	}
	ids, names := keysOf(nodes)
	for lookup, ask := range map[string]func() []providers.Answer{
		"ListVMs": func() []providers.Answer { return inOrder(s, ids, s.cloud.ListVMs(s.Context(), ids)) },
		"FindVMs": func() []providers.Answer { return inOrder(s, names, s.cloud.FindVMs(s.Context(), names)) },
	} {
		var answers []providers.Answer
		if calls := s.calls(func() { answers = ask() }); calls > allowed {
			s.Errorf("%s made %d calls for %d VMs, want at most %d", lookup, calls, count, allowed)
		}
		for i, answer := range answers {
			if answer.Err != nil || answer.VM.ID != ids[i] {
				s.Errorf("%s of %s = %+v", lookup, ids[i], answer)
			}
		}
	}
}

func (s *suite) stopAndStart() {
	n := s.addNode()
	firstBoot := s.vm(n).Started
	for _, state := range []providers.State{providers.StateRunning, providers.StateStopped, providers.StateRunning} {
		s.fixture.SetState(n.name, state)
		for lookup, answers := range s.lookups(n) {
			if answers[0].Err != nil || answers[0].VM.State != state {
				s.Errorf("%s = %+v, want the state %s", lookup, answers[0], state)
			}
		}
	}
	if started := s.vm(n).Started; !started.IsZero() && !started.After(firstBoot) {
		s.Errorf("Started is %v after a new boot, and was %v", started, firstBoot)
	}
}

// A backend that calls such a VM terminated has its Node and route deleted while its pods still serve.
func (s *suite) stopping() {
	fixture, ok := s.fixture.(StoppingFixture)
	if !ok {
		s.Skip("the fixture is no StoppingFixture")
	}
	for towards, destination := range map[providers.State]netip.Prefix{providers.StateStopped: podCIDR, providers.StateTerminated: otherRange} {
		n := s.addForwardingNode()
		spec := s.spec(n, destination)
		s.create(spec)
		fixture.BeginStop(n.name, towards)
		for lookup, answers := range s.lookups(n) {
			// No Node needs to be matched by name to a VM that will never run again.
			if lookup == "FindVMs" && towards == providers.StateTerminated && errors.Is(answers[0].Err, providers.ErrNotFound) {
				continue
			}
			if answers[0].Err != nil || answers[0].VM.State != providers.StateStopping {
				s.Errorf("%s of a VM that is not yet %s = %+v, want StateStopping", lookup, towards, answers[0])
			}
			if answers[0].VM.PoweredOff {
				s.Errorf("%s of a VM that is not yet %s says PoweredOff: its volumes would be detached while it writes", lookup, towards)
			}
		}
		if route := s.onlyRoute(spec); route.TargetGone {
			s.Errorf("the route to a VM that is not yet %s = %+v, want no TargetGone", towards, route)
		}
	}
}

func (s *suite) destroyedVM() {
	before, gone, after := s.addNode(), s.addNode(), s.addNode()
	s.lookups(gone) // Fills any cache.
	s.fixture.SetState(gone.name, providers.StateTerminated)
	for lookup, answers := range s.lookups(before, gone, after) {
		if err := errors.Join(answers[0].Err, answers[2].Err); err != nil {
			s.Errorf("%s of the live VMs: %v", lookup, err)
		}
		shownTerminated := answers[1].Err == nil && answers[1].VM.State == providers.StateTerminated
		if lookup == "FindVMs" || !shownTerminated {
			s.wantClass(lookup+" of the destroyed VM", answers[1].Err, providers.ErrNotFound)
		}
	}
	names := []string{"never-existed", `odd "name" (*|`, before.name}
	answers := inOrder(s, names, s.cloud.FindVMs(s.Context(), names))
	s.wantClass("FindVMs of an unknown name", answers[0].Err, providers.ErrNotFound)
	if answers[1].Err == nil || answers[2].Err != nil {
		s.Errorf("FindVMs of an odd name and a good one = %+v", answers[1:])
	}
}

func (s *suite) zone() {
	zoned, ok := s.cloud.(providers.Zoned)
	if !ok {
		s.Skip("the backend is not Zoned")
	}
	n := s.addNode()
	var zone string
	if calls := s.calls(func() { zone = zoned.Zone(n.id) }); calls != 0 || zone != "" && zone != s.vm(n).Zone {
		s.Errorf("Zone = %q after %d calls, want %q after none", zone, calls, s.vm(n).Zone)
	}
}

func (s *suite) forwarding() {
	n := s.addNode()
	for range 2 {
		err := s.cloud.EnableForwarding(s.Context(), s.vm(n))
		if s.cloud.Traits().EnablesForwarding {
			s.must("EnableForwarding", err)
		} else {
			s.wantClass("EnableForwarding without the trait", err, providers.ErrUnsupported)
		}
		if !s.vm(n).Forwarding {
			s.Error("the VM does not forward")
		}
	}
}
