// Package inventory shares reads of the cloud between all who need them, and
// hands them out as snapshots that never change.
//
// Callers ask for a read that begins after some time. Each kind of read has a
// lane: the first caller's read goes at once, those who ask meanwhile share the
// next, and under a backlog the reads are spaced out. No lane waits for another.
package inventory

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// readTimeout is a backstop: a backend's own deadlines are much shorter.
const readTimeout = 2 * time.Minute

// Inventory holds the latest reads of a cloud, whose methods it passes through.
type Inventory struct {
	providers.Cloud
	staleWindow time.Duration
	backlog     atomic.Int64
	// startLane runs a lane for as long as the inventory serves.
	startLane func(*lane)

	// countedTables have a series in the metrics. Only the route lane touches it.
	countedTables []providers.TableID

	// publishing is held from storing a read until the listener has had it, so that it gets them in order.
	publishing sync.Mutex
	listener   func(plan.Reads)
	// pruned is when VMs that nobody asks about were last dropped.
	pruned time.Time

	mu        sync.Mutex
	lastStamp time.Time
	reads     plan.Reads
	// changed is closed and replaced after every read.
	changed chan struct{}
	lanes   map[laneKey]*lane
}

// Start returns an inventory that serves reads until ctx is done. For
// staleWindow, it disbelieves a read that goes back in time.
func Start(ctx context.Context, cloud providers.Cloud, staleWindow time.Duration) *Inventory {
	inv := &Inventory{
		Cloud: cloud, staleWindow: staleWindow, listener: func(plan.Reads) {},
		changed: make(chan struct{}), lanes: map[laneKey]*lane{},
	}
	inv.reads.VMs = map[plan.VMKey]*plan.VMRead{}
	inv.reads.Hops = map[providers.Hop]providers.VMID{}
	inv.reads.RangeOwners = map[netip.Prefix]providers.VMID{}
	inv.startLane = func(l *lane) { go inv.runLane(ctx, l) }
	return inv
}

// Now returns the time, and never the same one twice. Reads and writes are
// stamped with it, so that any two of them have an order.
func (inv *Inventory) Now() time.Time {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.stamp()
}

func (inv *Inventory) stamp() time.Time {
	now := time.Now()
	if !now.After(inv.lastStamp) {
		now = inv.lastStamp.Add(time.Nanosecond)
	}
	inv.lastStamp = now
	return now
}

// SetBacklog says how many nodes are waiting on reads.
func (inv *Inventory) SetBacklog(nodes int) { inv.backlog.Store(int64(nodes)) }

// Reads returns the latest snapshot.
func (inv *Inventory) Reads() plan.Reads {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.reads
}

// NextRead returns a channel that is closed when the next read of any kind has ended.
func (inv *Inventory) NextRead() <-chan struct{} {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.changed
}

// Routes returns the latest read of the routes.
func (inv *Inventory) Routes() plan.RouteRead { return inv.Reads().Routes }

// VM returns the latest lookup of a VM.
func (inv *Inventory) VM(key plan.VMKey) plan.VMRead { return *inv.Reads().VM(key) }

// Listen calls listener now, and after every read.
func (inv *Inventory) Listen(listener func(plan.Reads)) {
	inv.publishing.Lock()
	defer inv.publishing.Unlock()
	inv.listener = listener
	listener(inv.Reads())
}

// publish makes a new snapshot. Change gets a shallow copy of the last.
func (inv *Inventory) publish(change func(*plan.Reads)) {
	inv.publishing.Lock()
	defer inv.publishing.Unlock()
	reads := inv.Reads()
	change(&reads)

	inv.mu.Lock()
	changed := inv.changed
	inv.reads, inv.changed = reads, make(chan struct{})
	inv.mu.Unlock()
	inv.listener(reads)
	close(changed)
}
