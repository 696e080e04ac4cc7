package property

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Few pod CIDRs make their reuse common.
const rangeCount = 6

// step is one event, and the time that passes after it. Pick chooses among whatever the event can apply to.
type step struct {
	Event string
	Pick  int
	Then  time.Duration
}

// steps draws from the events of these names. Those that are named again come oftener.
func steps(names []string) *rapid.Generator[step] {
	return rapid.Custom(func(t *rapid.T) step {
		return step{
			Event: evenly(names).Draw(t, "event"),
			Pick:  rapid.IntRange(0, rangeCount-1).Draw(t, "pick"),
			Then: rapid.SampledFrom([]time.Duration{
				time.Millisecond, 30 * time.Millisecond, 150 * time.Millisecond, 400 * time.Millisecond,
				2 * time.Second, 11 * time.Second, 40 * time.Second, 90 * time.Second,
			}).Draw(t, "then"),
		}
	})
}

// evenly is rapid.SampledFrom, which would draw the first few far more often than the rest.
func evenly(names []string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		n := 0
		for _, bit := range rapid.SliceOfN(rapid.Bool(), 10, 10).Draw(t, "bits") {
			if n *= 2; bit {
				n++
			}
		}
		return names[n%len(names)]
	})
}

var flavours = func() map[string]sim.Flavour {
	all := maps.Clone(sim.Flavours)
	all["gce in a Shared VPC"] = sim.Flavour{Multipath: true, SharedVPC: true}
	return all
}()

// setUp is what stays the same throughout a history.
type setUp struct {
	Flavour                             string
	DualStack, CloudPodCIDRs, Neighbour bool
	Seeded                              int
	// Room is how many routes of the cluster's fit in a table, even after the faults. Zero is no limit.
	Room int
}

func TestPromisesHoldThroughRandomHistories(t *testing.T) {
	// Joins come oftener than the rest, so that there is something to break.
	oftener := []string{"join", "join", "join", "join", "join", "hand the CIDR on", "mend the cloud", "mend the cloud", "API server mends"}
	all := maps.Clone(events)
	maps.Copy(all, rangeEvents)
	maps.Copy(all, neighbourEvents)
	maps.Copy(all, changeEvents)
	rapid.Check(t, func(t *rapid.T) {
		s := setUp{
			Flavour:       evenly(slices.Sorted(maps.Keys(flavours))).Draw(t, "flavour"),
			Neighbour:     rapid.Bool().Draw(t, "neighbour"),
			DualStack:     rapid.Bool().Draw(t, "dualStack"),
			CloudPodCIDRs: rapid.SampledFrom([]bool{false, true, false}).Draw(t, "cloudPodCIDRs"),
			Seeded:        rapid.IntRange(0, 3).Draw(t, "seeded"),
		}
		if rapid.SampledFrom([]bool{false, true, false}).Draw(t, "limited") {
			s.Room = s.Seeded + rapid.IntRange(1, 5).Draw(t, "room")
		}
		names := slices.Concat(slices.Sorted(maps.Keys(events)), slices.Sorted(maps.Keys(changeEvents)), oftener)
		if s.CloudPodCIDRs {
			names = append(names, slices.Repeat(append(slices.Sorted(maps.Keys(rangeEvents)), "stale reads", "register again"), 4)...)
		}
		if s.Neighbour {
			names = append(names, slices.Repeat(append(slices.Sorted(maps.Keys(neighbourEvents)), "stale reads"), 3)...)
		}
		script := rapid.SliceOfN(steps(names), 10, 40).Draw(t, "script")
		rapid.SyncTest(t, func(t *rapid.T) {
			h := begin(s)
			defer h.end()
			check := func() {
				if verdict := h.verdict(); verdict != "" {
					t.Fatal(verdict)
				}
			}
			for _, s := range script {
				h.notef("%s (%d)", s.Event, s.Pick)
				all[s.Event](h, s.Pick)
				h.sleep(s.Then)
				check()
			}
			h.settle()
			check()
		})
	})
}

type history struct {
	*referee
	// vms counts the VMs so far, and vmRanges the ranges that VMs have been given.
	vms, vmRanges               int
	neighbours, tables, changes int
	// subnet is where new VMs go.
	subnet string
	// reporting is a node whose kubelet goes on reporting, so no event may silence it.
	reporting string
	// leaderless is set from a pause or a stop of the leader until the next one leads.
	leaderless bool
	// nextHiding keeps each run of false "not found" answers shorter than the wait that is meant to outlast it.
	nextHiding map[string]time.Time
	agenda     []appointment
}

// appointment is the later part of an event, such as the end of a pause.
type appointment struct {
	at time.Time
	do func()
}

var foreignRoutes = []sim.Route{
	{Destination: netip.MustParsePrefix("0.0.0.0/0")},
	{Destination: netip.MustParsePrefix("192.168.50.0/24"), VM: "vpn"},
	{Destination: sim.Range(200), VM: "vpn"},
	{Destination: sim.Range(201)},
}

func begin(s setUp) *history {
	h := &history{referee: newReferee(sim.New(flavours[s.Flavour]), s), vms: s.Seeded, nextHiding: map[string]time.Time{}}
	h.notef("%+v", s)
	if h.CloudPodCIDRs = s.CloudPodCIDRs; !s.DualStack {
		h.Options.ClusterRanges = []netip.Prefix{sim.ClusterRange}
	}
	h.SeedMany(s.Seeded)
	h.Cloud.AddVM("bastion")
	h.Cloud.AddVM("vpn")
	h.Cloud.ChangeVM("vpn", func(vm *providers.VM) { vm.Tagged = false })
	for _, route := range foreignRoutes {
		route.Foreign = true
		h.Cloud.AddRoute(route)
	}
	if s.Neighbour {
		h.startNeighbour()
	}
	h.mendCloud()
	// The past that stale reads show must have these in it.
	time.Sleep(maxStale)
	h.start()
	return h
}

func (h *history) end() {
	h.finishAgenda()
	if h.neighbour != nil {
		h.neighbour.Stop()
	}
	h.Close()
}

func (h *history) start() {
	h.leaderless = false
	h.noteStart()
	h.Start()
}

func (h *history) mendCloud() {
	h.Cloud.Misbehave(func(f *sim.Faults) { *f = sim.Faults{Quota: h.lastingQuota()} })
}

func (h *history) later(d time.Duration, do func()) {
	h.agenda = append(h.agenda, appointment{time.Now().Add(d), do})
	slices.SortStableFunc(h.agenda, func(a, b appointment) int { return a.at.Compare(b.at) })
}

// sleep lets time pass, keeps the appointments that fall due, and returns with every goroutine at rest.
func (h *history) sleep(d time.Duration) {
	until := time.Now().Add(d)
	for len(h.agenda) > 0 && !h.agenda[0].at.After(until) {
		next := h.agenda[0]
		h.agenda = h.agenda[1:]
		time.Sleep(time.Until(next.at))
		synctest.Wait()
		next.do()
	}
	time.Sleep(time.Until(until))
	synctest.Wait()
}

func (h *history) finishAgenda() {
	for len(h.agenda) > 0 {
		h.sleep(time.Until(h.agenda[0].at))
	}
}

// join adds a VM, and registers its Node as edit leaves it.
func (h *history) join(cidrs []netip.Prefix, edit func(node *v1.Node)) {
	h.vms++
	node := sim.NewNode(sim.Name(h.vms), cidrs...)
	h.Cloud.AddVM(node.Name)
	h.Cloud.ChangeVM(node.Name, func(vm *providers.VM) { vm.Subnet = h.subnet })
	if cidrs != nil {
		h.giveIPv6Range(node.Name)
	}
	edit(node)
	h.notef("  %s joins with %v", node.Name, cidrs)
	h.API.Add(node)
}

func unchanged(*v1.Node) {}

// podCIDRs returns the nth pod CIDR of each IP family of the cluster.
func (h *history) podCIDRs(n int) []netip.Prefix {
	if h.setUp.DualStack {
		return []netip.Prefix{sim.Range(n), sim.Range6(n)}
	}
	return []netip.Prefix{sim.Range(n)}
}

// freeCIDRs returns pod CIDRs that no Node has, as the allocator would.
func (h *history) freeCIDRs(pick int) []netip.Prefix {
	for i := range rangeCount {
		if n := (pick+i)%rangeCount + 1; !h.isTaken(sim.Range(n)) {
			return h.podCIDRs(n)
		}
	}
	return nil
}

func (h *history) isTaken(cidr netip.Prefix) bool {
	return slices.ContainsFunc(h.API.All(), func(node *v1.Node) bool { return slices.Contains(node.Spec.PodCIDRs, cidr.String()) })
}
