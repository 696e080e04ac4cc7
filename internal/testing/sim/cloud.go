package sim

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/pkg/providers"
)

// How long calls take. HangTime is the deadline that a backend would set.
const (
	ReadTime  = 20 * time.Millisecond
	WriteTime = 200 * time.Millisecond
	HangTime  = 30 * time.Second
)

// Faults are the ways in which the cloud misbehaves.
type Faults struct {
	ReadErr, WriteErr error
	// Stale makes reads show the past. With Flicker, every other read of a kind does.
	Stale   time.Duration
	Flicker bool
	// LoseWrites acknowledges and drops. LoseReplies applies and fails.
	LoseWrites, LoseReplies bool
	// Hang makes the writes for one range time out without effect.
	Hang netip.Prefix
	// HangAll does that to every call, and HangZone to every lookup that includes a VM of that zone.
	HangAll  bool
	HangZone string
	// WriteGap is a rate limit: writes wait in a queue, and one is sent in each gap.
	WriteGap time.Duration
	// Quota, if set, limits the routes in each table. A negative one allows none.
	Quota int
	// DeniedTable refuses every write to one table, and FullTable has room for no more routes.
	DeniedTable, FullTable providers.TableID
	// Unlisted is left out of lists. Denied is not found even by ID.
	Unlisted, Denied providers.VMID
	// WrongAccount shows no VM and no table.
	WrongAccount bool
}

// Cloud is an in-memory providers.Cloud, which is also Guarded and Zoned. A
// test that embeds it to replace a write must replace WithGuard too.
type Cloud struct {
	*model
	*hooks
	guard providers.Guard
	// process is the manager that makes the calls, if there is one.
	process *manager
}

// hooks are told what one cluster's calls do to the routes, with the state before.
type hooks struct {
	onRemove, onCreate func(Route, State)
}

// OnRemove has removed told of each route that this cluster's calls take away.
func (c *Cloud) OnRemove(removed func(route Route, before State)) {
	c.landing.Lock()
	defer c.landing.Unlock()
	c.onRemove = removed
}

// BetweenWrites runs judge while no write has landed whose hooks have yet to run.
func (c *Cloud) BetweenWrites(judge func()) {
	c.landing.Lock()
	defer c.landing.Unlock()
	judge()
}

// OnCreate has created told of each route that this cluster's calls add.
func (c *Cloud) OnCreate(created func(route Route, before State)) {
	c.landing.Lock()
	defer c.landing.Unlock()
	c.onCreate = created
}

// model is what all callers of one cloud share.
type model struct {
	Flavour
	// The times that calls take start as the constants of the same names.
	ReadTime, WriteTime, HangTime time.Duration

	// landing is held from a write's change of the state until its hooks have run.
	landing sync.Mutex

	mu      sync.Mutex
	history []State
	faults  Faults
	calls   map[string]int
	// zones outlives the VMs, as a zone in a provider ID does.
	zones map[providers.VMID]string
	// nextWrite is when the queue of writes will be empty.
	nextWrite time.Time
}

// NewCloud returns a cloud with one table and nothing else.
func NewCloud(flavour Flavour) *Cloud {
	first := State{Tables: []providers.TableID{MainTable}, VMs: map[providers.VMID]providers.VM{}, suspended: map[providers.VMID]time.Time{}}
	return &Cloud{hooks: &hooks{}, model: &model{
		Flavour: flavour, ReadTime: ReadTime, WriteTime: WriteTime, HangTime: HangTime,
		history: []State{first}, calls: map[string]int{}, zones: map[providers.VMID]string{},
	}}
}

// State returns the present. The caller must not change it.
func (c *Cloud) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.history[len(c.history)-1]
}

// Change changes the cloud behind the controllers' back.
func (c *Cloud) Change(change func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.history[len(c.history)-1].clone()
	change(&next)
	next.at = time.Now()
	c.history = append(c.history, next)
}

// Misbehave changes the faults in force.
func (c *Cloud) Misbehave(change func(*Faults)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.faults)
}

// Mend ends every fault.
func (c *Cloud) Mend() { c.Misbehave(func(f *Faults) { *f = Faults{} }) }

// Calls counts the calls of these methods.
func (c *Cloud) Calls(methods ...string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, method := range methods {
		n += c.calls[method]
	}
	return n
}

// RouteWrites counts the attempts to write a route.
func (c *Cloud) RouteWrites() int { return c.Calls("CreateRoute", "ReplaceRoute", "DeleteRoute") }

// AddVM adds a running VM of the cluster, in place of any of that name.
func (c *Cloud) AddVM(name string) { c.AddVMIn("zone-a", name) }

// AddVMIn is AddVM in another zone.
func (c *Cloud) AddVMIn(zone, name string) {
	id := providers.VMID(name)
	c.Change(func(s *State) {
		c.zones[id] = zone
		s.VMs[id] = providers.VM{
			ID: id, ProviderID: scheme + name, State: providers.StateRunning, Started: time.Now(), Forwarding: c.Multipath,
			Hops: []providers.Hop{hopOf(id)}, Tagged: !c.Multipath, Zone: zone,
			Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}, {Type: v1.NodeInternalIP, Address: "10.0.0.2"}},
		}
	})
}

// ChangeVM changes a VM, if it exists.
func (c *Cloud) ChangeVM(name string, change func(*providers.VM)) {
	c.Change(func(s *State) {
		if vm, ok := s.VMs[providers.VMID(name)]; ok {
			change(&vm)
			if s.VMs[vm.ID] = vm; c.Multipath && vm.State == providers.StateTerminated {
				delete(s.VMs, vm.ID)
			}
		}
	})
}

// SetPodCIDRs gives a VM ranges of its own, which reach it without a route, in place of any that it had.
func (c *Cloud) SetPodCIDRs(name string, cidrs ...netip.Prefix) {
	c.ChangeVM(name, func(vm *providers.VM) { vm.NativeRanges, vm.PodCIDRs = cidrs, cidrs })
}

// SetState starts, stops or terminates a VM.
func (c *Cloud) SetState(name string, state providers.State) {
	c.ChangeVM(name, func(vm *providers.VM) {
		if state == providers.StateRunning && vm.State != state {
			vm.Started = time.Now()
		}
		vm.State = state
	})
}

// Suspend suspends a VM. It reads as stopped, and SetState resumes it.
func (c *Cloud) Suspend(name string) {
	c.SetState(name, providers.StateStopped)
	c.Change(func(s *State) {
		if id := providers.VMID(name); c.Multipath {
			s.suspended[id] = s.VMs[id].Started
		}
	})
}

// AddRoute adds a route, by default to the main table.
func (c *Cloud) AddRoute(route Route) {
	if route.Table == "" {
		route.Table = MainTable
	}
	if c.Multipath && route.Name == "" {
		route.Name = fmt.Sprint("seeded-", route.VM, route.Destination)
	}
	c.Change(func(s *State) { s.Routes = append(s.Routes, c.made(*s, route)) })
}

// RemoveRoutes deletes the cluster's routes within a range.
func (c *Cloud) RemoveRoutes(within netip.Prefix) {
	c.Change(func(s *State) {
		s.Routes = slices.DeleteFunc(s.Routes, func(r Route) bool { return !r.Foreign && within.Contains(r.Destination.Addr()) })
	})
}
