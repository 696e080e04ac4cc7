package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/routegate/routegate/pkg/providers"
)

var (
	cidr    = netip.MustParsePrefix
	podCIDR = cidr("10.244.1.0/24")
	t0      = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	readAt  = t0.Add(time.Hour)
)

// scene starts as one gated node with a running VM, and one empty table.
type scene struct {
	Input
	node    Node
	others  []Node
	history History
	vms     map[providers.VMID]*providers.VM
	list    providers.RouteList
	readErr error
}

func newScene() *scene {
	s := &scene{
		Input: Input{
			Policy: Policy{Options: Options{
				ClusterRanges: []netip.Prefix{cidr("10.244.0.0/16"), cidr("fd00:10::/48")},
				Period:        10 * time.Second, GracePeriod: time.Minute, StaleReadWindow: time.Minute, BrakePercent: 20, BrakeMinNodes: 3,
			}},
			Traits: providers.Traits{EnablesForwarding: true}, Now: readAt.Add(time.Second), Memory: Memory{RecentWrites: RecentWrites{}},
		},
		node:    Node{Name: "a", VM: "a", PodCIDRs: []netip.Prefix{podCIDR}, Tainted: true},
		history: History{Since: t0},
		vms:     map[providers.VMID]*providers.VM{},
		list:    providers.RouteList{Tables: []providers.TableID{"t1"}},
	}
	s.vm("a")
	return s
}

func (s *scene) vm(id providers.VMID) *providers.VM {
	if s.vms[id] == nil {
		s.vms[id] = &providers.VM{ID: id, State: providers.StateRunning, Forwarding: true, Hops: []providers.Hop{providers.Hop(id)}}
	}
	return s.vms[id]
}

// route adds a working route of the cluster's, and returns it for changes.
func (s *scene) route(destination netip.Prefix, target providers.VMID) *providers.Route {
	s.list.Routes = append(s.list.Routes, providers.Route{
		Table: "t1", Destination: destination, Target: target, Hop: providers.Hop(target), Working: true, Owner: providers.OwnerCluster,
	})
	return &s.list.Routes[len(s.list.Routes)-1]
}

func (s *scene) routed() *providers.Route { return s.route(podCIDR, "a") }

func (s *scene) dead(destination netip.Prefix) {
	route := s.route(destination, "gone")
	route.Working, route.TargetGone = false, true
}

func (s *scene) foreign(destination netip.Prefix) *providers.Route {
	route := s.route(destination, "")
	route.Hop, route.Owner = "gateway", providers.OwnerOther
	return route
}

func (s *scene) inService() {
	s.node.Tainted, s.node.Condition.Status = false, v1.ConditionFalse
}

func (s *scene) input() *Input {
	s.Fleet, s.Routes = NewFleet(), NewRouteRead(readAt, s.list, s.readErr)
	for _, node := range append(s.others, s.node) {
		s.Fleet.Put(node)
	}
	s.VMs = map[VMKey]*VMRead{}
	for _, key := range s.VMKeys() {
		s.VMs[key] = &VMRead{Began: readAt, Answer: providers.Answer{Err: providers.ErrNotFound}}
	}
	for id, vm := range s.vms {
		s.VMs[VMKey{ID: id}] = &VMRead{Began: readAt, Answer: providers.Answer{VM: *vm}}
	}
	s.VMsWithoutNode = s.CountVMsWithoutNode()
	return &s.Input
}

func summary(writes []Write) string {
	var words []string
	for _, write := range writes {
		word := string(write.Action)
		if write.NoDelete {
			word += "-without-delete"
		}
		if write.Action != Forward {
			word += ":" + string(write.Slot().Table)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestForNode(t *testing.T) {
	justBefore := readAt.Add(-time.Second)
	created := func(s *scene) Outcome {
		return Outcome{Write: Write{Action: Create, Route: providers.RouteSpec{Table: "t1", Destination: podCIDR, Target: *s.vm("a")}}}
	}
	deleted := func(s *scene, err error) Outcome { return Outcome{Write{Action: Delete, Old: *s.routed()}, err} }
	for name, tc := range map[string]struct {
		arrange func(*scene)
		verdict Verdict
		cause   Cause
		writes  string
	}{
		"no route": {func(*scene) {}, Close, CausePending, "create:t1"},
		"routed":   {func(s *scene) { s.routed() }, Open, "", ""},
		"one table of three has it": {func(s *scene) {
			s.routed()
			s.list.Tables = []providers.TableID{"t1", "t2", "t3"}
		}, Close, CausePending, "create:t2 create:t3"},
		"one range of two is routed": {func(s *scene) {
			s.routed()
			s.node.PodCIDRs = append(s.node.PodCIDRs, cidr("fd00:10::/64"))
		}, Close, CausePending, "create:t1"},
		"no table":                     {func(s *scene) { s.list.Tables = nil }, Close, CauseCloudUnreadable, ""},
		"forwarding is off":            {func(s *scene) { s.routed(); s.vm("a").Forwarding = false }, Close, CausePending, "forward"},
		"and only a person can fix it": {func(s *scene) { s.routed(); s.vm("a").Forwarding, s.Traits.EnablesForwarding = false, false }, Close, CauseForwardingOff, ""},
		"the VM owns the range": {func(s *scene) {
			s.vm("a").NativeRanges, s.vm("a").Forwarding = []netip.Prefix{cidr("10.244.0.0/23")}, false
		}, Open, "", ""},
		"the VM owns half of the range": {func(s *scene) { s.vm("a").NativeRanges = []netip.Prefix{cidr("10.244.1.0/25")} }, Close, CausePending, "create:t1"},
		"the VM is starting":            {func(s *scene) { s.vm("a").State = providers.StateStarting }, Close, CauseVMStarting, ""},
		"the VM is in another network":  {func(s *scene) { s.vm("a").Unroutable = "elsewhere" }, Close, CauseVMUnroutable, ""},
		"a malformed provider ID":       {func(s *scene) { s.node.VM, s.node.BadProviderID = "", "no" }, Close, CauseBadProviderID, ""},
		"a range outside the cluster":   {func(s *scene) { s.node.PodCIDRs[0], s.vm("a").Forwarding = cidr("10.9.0.0/24"), false }, Close, CauseOutsideCluster, ""},
		"a range wider than it":         {func(s *scene) { s.node.PodCIDRs[0] = cidr("10.244.0.0/15") }, Close, CauseOutsideCluster, ""},
		"to the VM's other interface":   {func(s *scene) { s.routed().Hop = "second" }, Close, CausePending, "replace:t1"},
		"for some senders only":         {func(s *scene) { s.routed().Restricted = true }, Close, CausePending, "create:t1"},
		"inactive, just now":            {func(s *scene) { s.routed().Working = false }, Close, CauseRouteInactive, ""},
		"inactive, for long": {func(s *scene) {
			s.routed().Working, s.history.UnroutedSince, s.history.ForwardingSince = false, t0, t0
		}, Close, CauseRouteInactive, "replace:t1"},
		"inactive, but forwarding has only now come on": {func(s *scene) { s.routed().Working, s.history.UnroutedSince = false, t0 }, Close, CauseRouteInactive, ""},

		"a foreign route in its place": {func(s *scene) { s.foreign(podCIDR) }, Close, CauseForeignRoute, ""},
		"a foreign route inside it":    {func(s *scene) { s.routed(); s.foreign(cidr("10.244.1.128/25")).Working = false }, Close, CauseForeignRoute, ""},
		"a foreign route around it":    {func(s *scene) { s.routed(); s.foreign(cidr("10.244.0.0/16")) }, Open, "", ""},
		"an equal rival":               {func(s *scene) { s.routed(); s.foreign(podCIDR) }, Close, CauseForeignRoute, ""},
		"a rival that drops packets":   {func(s *scene) { s.routed(); s.foreign(podCIDR).Working = false }, Close, CauseForeignRoute, ""},
		"a disregarded rival":          {func(s *scene) { s.routed(); s.foreign(podCIDR).Disregarded = true }, Open, "", ""},
		"a rival that loses":           {func(s *scene) { s.routed(); s.foreign(podCIDR).Rank = 1 }, Open, "", ""},
		"a rival of our own":           {func(s *scene) { s.routed(); s.dead(podCIDR) }, Close, CausePending, "delete:t1"},
		"an untagged VM has the range": {func(s *scene) { s.vm("vpn"); s.route(podCIDR, "vpn").Owner = providers.OwnerOfTarget }, Close, CauseForeignRoute, ""},
		"a running stray has it":       {func(s *scene) { s.vm("old"); s.route(podCIDR, "old") }, Close, CauseRouteInUse, ""},
		"whose Node we saw go": {func(s *scene) {
			s.route(podCIDR, "old").Owner, s.DeletedNodes = providers.OwnerOfTarget, map[PodRoute]Deletion{{s.vm("old").ID, podCIDR}: {At: t0}}
		}, Close, CausePending, "replace:t1"},
		"one table has it, to a VM that no lookup shows": {func(s *scene) {
			s.list.Tables = []providers.TableID{"t1", "t2"}
			s.route(podCIDR, "unseen").Owner = providers.OwnerOfTarget
		}, Close, CauseForeignRoute, ""},
		"an exempt Node has it": {func(s *scene) {
			s.others = []Node{{Name: "z", Exempt: ExemptLabel, PodCIDRs: []netip.Prefix{cidr("10.244.0.0/23")}}}
		}, Close, CauseDuplicateRange, ""},

		"read before the node came": {func(s *scene) { s.routed(); s.history.RoutesAfter = s.Now }, Close, CausePending, ""},
		"read before our write ended": {func(s *scene) {
			s.routed()
			s.RecentWrites.Record(created(s), s.Now)
		}, Close, CausePending, ""},
		"read during our write":   {func(s *scene) { s.routed(); s.Writing = map[Slot]bool{{"t1", podCIDR}: true} }, Close, CausePending, ""},
		"shown after our delete":  {func(s *scene) { s.RecentWrites.Record(deleted(s, nil), justBefore) }, Close, CausePending, "create:t1"},
		"which the cloud refused": {func(s *scene) { s.RecentWrites.Record(deleted(s, providers.ErrDenied), justBefore) }, Open, "", ""},
		"old route shown after our write": {func(s *scene) {
			s.dead(podCIDR)
			s.RecentWrites.Record(created(s), justBefore)
		}, Close, CausePending, "replace-without-delete:t1"},

		"in service, and the read fails":    {func(s *scene) { s.inService(); s.readErr = errors.New("down") }, Keep, CauseCloudUnreadable, ""},
		"in service, and the VM is missing": {func(s *scene) { s.inService(); s.routed(); s.history.GraceFrom = t0; clear(s.vms) }, Keep, CauseVMNotFound, ""},
		"in service, and the VM is stopped": {func(s *scene) { s.inService(); s.vm("a").State = providers.StateStopped }, Close, CauseVMStopped, ""},
		"in service, within the grace":      {func(s *scene) { s.inService(); s.history.GraceFrom = justBefore }, Keep, CausePending, "create:t1"},
		"in service, past the grace":        {func(s *scene) { s.inService(); s.history.GraceFrom = t0 }, Close, CausePending, "create:t1"},
		"in service, under the brake":       {func(s *scene) { s.inService(); s.history.GraceFrom, s.Unrouted = t0, 4 }, Keep, CausePending, "create:t1"},
		"no taint and no condition":         {func(s *scene) { s.node.Tainted = false }, Close, CausePending, "create:t1"},
		"observed":                          {func(s *scene) { s.Policy.Observe = true }, Release, CausePending, "create:t1"},
		"exempt":                            {func(s *scene) { s.node.Exempt = ExemptSelector }, Release, "", ""},
		"until initialisation labels it":    {func(s *scene) { s.node.Exempt, s.node.Uninitialized = ExemptSelector, true }, Keep, "", ""},
	} {
		s := newScene()
		tc.arrange(s)
		d := s.input().ForNode(s.node, s.history)
		if d.Verdict != tc.verdict || d.Problem.Cause != tc.cause || summary(d.Writes) != tc.writes {
			t.Errorf("%s: verdict %d, cause %q, writes %q; want %d, %q, %q", name, d.Verdict, d.Problem.Cause, summary(d.Writes), tc.verdict, tc.cause, tc.writes)
		}
	}
}

func TestLeftovers(t *testing.T) {
	spare := cidr("10.244.9.0/24")
	stray := func(s *scene, n int) *providers.Route {
		id := providers.VMID(fmt.Sprint("stray", n))
		return s.route(cidr(fmt.Sprintf("10.244.%d.0/24", 100+n)), s.vm(id).ID)
	}
	strayIs := func(state providers.State) func(*scene) {
		return func(s *scene) {
			route := stray(s, 1)
			route.Owner, route.Working, s.vm(route.Target).State = providers.OwnerOfTarget, false, state
		}
	}
	deletedNodes := func(count int, ago time.Duration) func(*scene) {
		return func(s *scene) {
			s.DeletedNodes = map[PodRoute]Deletion{}
			for n := range count {
				route := stray(s, n)
				s.DeletedNodes[PodRoute{route.Target, route.Destination}] = Deletion{At: s.Now.Add(-ago)}
			}
		}
	}
	listed := func(count int) func(*scene) {
		return func(s *scene) {
			s.Traits.ListsOnlyOwnRoutes = true
			for n := range count {
				stray(s, n)
			}
		}
	}
	for name, tc := range map[string]struct {
		arrange func(*scene)
		deletes int
		hold    Hold
	}{
		"a dead route":             {func(s *scene) { s.dead(spare) }, 1, ""},
		"outside the cluster's":    {func(s *scene) { s.dead(cidr("10.245.0.0/24")) }, 0, ""},
		"straddling the cluster's": {func(s *scene) { s.dead(cidr("10.244.0.0/15")) }, 0, ""},
		"foreign":                  {func(s *scene) { s.foreign(spare).Working = false }, 0, ""},
		"claimed by a Node":        {func(s *scene) { s.dead(podCIDR) }, 0, ""},
		"to a terminated VM":       {strayIs(providers.StateTerminated), 1, ""},
		"to a stopped VM":          {strayIs(providers.StateStopped), 0, HoldUnproven},
		"to one shutting down":     {strayIs(providers.StateStopping), 0, HoldUnproven},
		"to one that is not found": {func(s *scene) { s.route(spare, "elsewhere").Working = false }, 0, HoldUnproven},
		"to one made anew":         {func(s *scene) { s.dead(spare); s.vm("gone") }, 0, HoldUnproven},
		"to a running VM":          {func(s *scene) { s.routed(); stray(s, 1) }, 0, HoldUnproven},

		"to a Node's VM":          {func(s *scene) { s.route(spare, "a").Owner = providers.OwnerOfTarget }, 1, ""},
		"of another size":         {func(s *scene) { s.route(cidr("10.244.9.0/28"), "a").Owner = providers.OwnerOfTarget }, 0, HoldUnproven},
		"with the cluster's name": {func(s *scene) { s.route(cidr("10.244.9.0/28"), "a") }, 1, ""},
		"to an exempt Node's VM":  {func(s *scene) { s.route(spare, "a"); s.node.Exempt = ExemptLabel }, 0, HoldUnproven},
		"in a waiting node's way": {func(s *scene) { s.route(podCIDR, s.vm("old").ID) }, 0, HoldUnproven},

		"a Node deleted just now":    {deletedNodes(1, time.Second), 0, HoldDelay},
		"three, a period ago":        {deletedNodes(3, 10*time.Second), 3, ""},
		"four, nine minutes ago":     {deletedNodes(4, 9*time.Minute), 0, HoldBrake},
		"four, ten minutes ago":      {deletedNodes(4, 10*time.Minute), 4, ""},
		"a dead route among those":   {func(s *scene) { deletedNodes(4, time.Minute)(s); s.dead(spare) }, 1, HoldBrake},
		"the drop-in lists a few":    {listed(3), 3, ""},
		"the drop-in lists too many": {listed(4), 0, HoldBrake},
	} {
		s := newScene()
		tc.arrange(s)
		in := s.input()
		left := in.Leftovers(in.Routes.Routes)
		var hold Hold
		if len(left.Held) > 0 {
			hold = left.Held[0].Hold
		}
		if len(left.Deletes) != tc.deletes || hold != tc.hold {
			t.Errorf("%s: %d deletes and hold %q, want %d and %q", name, len(left.Deletes), hold, tc.deletes, tc.hold)
		}
	}
}

func TestBrakes(t *testing.T) {
	policy := newScene().Policy
	for _, tc := range []struct {
		hit, total int
		want       bool
	}{{3, 3, false}, {4, 19, true}, {4, 20, false}, {20, 100, false}, {21, 100, true}} {
		if got := policy.Brakes(tc.hit, tc.total); got != tc.want {
			t.Errorf("Brakes(%d, %d) = %t", tc.hit, tc.total, got)
		}
	}
}

func TestIndexesAgreeWithAScan(t *testing.T) {
	prefixes := rapid.Custom(func(t *rapid.T) netip.Prefix {
		address := netip.AddrFrom4([4]byte{10, 244, rapid.ByteMax(7).Draw(t, "third"), rapid.Byte().Draw(t, "fourth")})
		if rapid.Bool().Draw(t, "v6") {
			address = netip.AddrFrom16([16]byte(slices.Concat(address.AsSlice(), make([]byte, 12))))
		}
		return netip.PrefixFrom(address, rapid.IntRange(21, 26).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		fleet, list := NewFleet(), providers.RouteList{Tables: []providers.TableID{"t1"}}
		for _, prefix := range rapid.SliceOf(prefixes).Draw(t, "ranges") {
			fleet.Put(Node{Name: rapid.StringMatching("[a-h]").Draw(t, "name"), PodCIDRs: []netip.Prefix{prefix}})
			list.Routes = append(list.Routes, providers.Route{Destination: prefix})
		}
		query := prefixes.Draw(t, "query")
		overlapping := slices.DeleteFunc(fleet.Nodes(), func(node Node) bool { return !node.PodCIDRs[0].Overlaps(query) })
		if !slices.EqualFunc(fleet.Claimants(query), overlapping, func(a *Node, b Node) bool { return a.Name == b.Name }) {
			t.Fatalf("Claimants = %v, want %v", fleet.Claimants(query), overlapping)
		}
		read := NewRouteRead(t0, list, nil)
		inside := slices.DeleteFunc(slices.Clone(read.Routes), func(r providers.Route) bool {
			return !r.Destination.Overlaps(query) || r.Destination.Bits() < query.Bits()
		})
		if !slices.Equal(read.Within(query), inside) {
			t.Fatalf("Within = %v, want %v", read.Within(query), inside)
		}
	})
}

func TestLookupFromBeforeAFailedOneByNameConfirmsNothing(t *testing.T) {
	s := newScene()
	s.routed()
	in := s.input()
	if d := in.ForNode(s.node, s.history); d.Verdict != Open {
		t.Fatalf("the verdict is %v, want Open", d.Verdict)
	}
	in.VMs[VMKey{NodeName: "a"}] = &VMRead{Began: readAt.Add(time.Second), Answer: providers.Answer{Err: providers.ErrTransient}}
	if d := in.ForNode(s.node, s.history); d.Verdict != Close || len(d.Lookups) != 1 {
		t.Errorf("the verdict is %v with the lookups %v, want Close and one", d.Verdict, d.Lookups)
	}
}
