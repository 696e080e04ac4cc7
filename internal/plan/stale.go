package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// A cloud's reads can trail its writes by up to Policy.StaleReadWindow, and can go
// back in time. This file has the rules about that, each with its timeline.

// RecentWrites remembers our recent route writes. A nil RecentWrites remembers none.
type RecentWrites map[Slot]slotWrites

type slotWrites struct {
	// ended is when the last write ended, whatever its outcome.
	ended time.Time
	// changed is when the last write that may have changed the slot ended.
	changed time.Time
	// put is where our last create or replace pointed, unless a delete followed.
	put []providers.Hop
	// putAt is when the cloud last acknowledged a create or a replace.
	putAt time.Time
	// deleted is where the routes led that we have deleted, the last at deletedAt.
	deleted   []providers.Hop
	deletedAt time.Time
}

// Record notes the outcome of a request that may have reached the cloud.
func (l RecentWrites) Record(o Outcome, ended time.Time) {
	recent := l[o.Write.Slot()]
	recent.ended = ended
	switch hops, exists := o.Write.Route.Target.Hops, errors.Is(o.Err, providers.ErrConflict); {
	case hadNoEffect(o.Err):
	case o.Write.Action == Delete:
		recent.changed, recent.put = ended, nil
		recent.deleted, recent.deletedAt = append(recent.deleted, o.Write.Old.Hop), ended
	case exists:
		// If each repeated "already exists" began a new window, reads would never be believed.
		recent.deleted = nil
		if !slices.Equal(recent.put, hops) {
			recent.changed, recent.put = ended, hops
		}
	default:
		recent.changed, recent.put = ended, hops
		if o.Err == nil {
			recent.putAt = ended
		}
	}
	l[o.Write.Slot()] = recent
}

// Forget drops the writes that ended before that time.
func (l RecentWrites) Forget(before time.Time) {
	maps.DeleteFunc(l, func(_ Slot, recent slotWrites) bool { return recent.ended.Before(before) })
}

// hadNoEffect is false for a time-out, after which the write may have happened.
func hadNoEffect(err error) bool {
	return slices.ContainsFunc([]error{
		providers.ErrThrottled, providers.ErrDenied, providers.ErrQuota, providers.ErrUnsupported, providers.ErrNotFound,
	}, func(class error) bool { return errors.Is(err, class) })
}

// awaitsWrite reports whether the read is too early to show our last write to the slot.
//
//	read begins → our write ends → read returns the slot as it was
func (in *Input) awaitsWrite(slot Slot) bool {
	return in.Writing[slot] || in.RecentWrites[slot].ended.After(in.Routes.Began)
}

// routesAreOld reports whether reads have hung, or were not needed, for so long that no write may rest on the last one.
//
//	a read shows a CIDR free → no read for an hour → another cluster routes the CIDR → our create would share its traffic
func (in *Input) routesAreOld() bool {
	return !in.Routes.Ended.IsZero() && in.Now.Sub(in.Routes.Ended) > 2*in.Policy.Period
}

// inWindowAfter reports whether the read of the routes may still predate something that happened then.
func (in *Input) inWindowAfter(t time.Time) bool {
	return !in.Routes.Began.After(t.Add(in.Policy.StaleReadWindow))
}

// mayBeDeletedAlready reports whether the route may be a stale copy of one that
// we deleted. It confirms nothing.
//
//	we delete the route → its Node registers again → a stale read shows the route
func (in *Input) mayBeDeletedAlready(route providers.Route) bool {
	recent := in.RecentWrites[SlotOf(route)]
	if len(recent.deleted) == 0 || !in.inWindowAfter(recent.deletedAt) {
		return false
	}
	// Where a slot has room for one route, a delete takes whichever is there, so any
	// route that is shown may be the deleted one, until we have made another.
	return slices.Contains(recent.deleted, route.Hop) || !in.Traits.Multipath && !recent.putAt.After(recent.deletedAt)
}

// mayBeReplacedAlready reports whether a write of ours may have removed the route
// that the read shows. Deleting it could delete its successor.
//
//	we re-point the route from VM a to VM b → a stale read shows a → a delete would cut b off
func (in *Input) mayBeReplacedAlready(route providers.Route) bool {
	recent := in.RecentWrites[SlotOf(route)]
	return in.inWindowAfter(recent.changed) && !slices.Contains(recent.put, route.Hop)
}

// inStartupWindow reports whether the node was in service before we started, and
// the read may predate something that only the last leader saw or did.
//
//	the last leader re-points a route, or sees a VM start → we start → a stale read shows the old state
func (a *assessor) inStartupWindow(readBegan time.Time) bool {
	return a.node.InService() && !a.history.SeenJoining && readBegan.Before(a.Started.Add(a.Policy.StaleReadWindow))
}

// lastLeaderMayHaveDeleted is mayBeDeletedAlready for a new node's route that was there when we started.
// Repeating the create tells, by answering "already exists".
//
//	the last leader deletes the route → its Node registers again → we start → a stale read shows the route
func (a *assessor) lastLeaderMayHaveDeleted(route providers.Route) bool {
	return a.history.NeverInService() && a.inWindowAfter(a.Started) && len(a.RecentWrites[SlotOf(route)].put) == 0
}

// readMayBeStale reports whether a working route may stand where the read shows this one.
func (a *assessor) readMayBeStale(route providers.Route) bool {
	return a.inStartupWindow(a.Routes.Began) || a.mayBeReplacedAlready(route)
}

// lookupIsSuperseded reports whether a lookup by the Node's name is newer than the one by its VM's ID.
//
// A new Node's VM is looked up by name, and an answer that finds the VM is stored under its ID too. Suppose
// that the VM then dies, and later lookups by name find nothing. When the Node at last shows its provider
// ID, the answer stored under that ID is still the first one, and would confirm a node that has no VM.
func (a *assessor) lookupIsSuperseded() bool {
	return !a.history.EverConfirmed && a.VM(VMKey{NodeName: a.node.Name}).Began.After(a.vm.Began)
}

// After returns what is believed of a VM, given the lookup before. For the
// window, it does not go back to an earlier boot or state.
//
//	a lookup shows the VM stopped → a stale one shows the same boot running → its gate would open
func (r *VMRead) After(began time.Time, answer providers.Answer, window time.Duration) *VMRead {
	next := &VMRead{Began: began, Answer: answer, LastSeen: r.LastSeen, newest: r.newest}
	if answer.Err != nil {
		return next
	}
	next.LastSeen = began
	if r.newest != nil && goesBack(&r.newest.VM, &answer.VM) && began.Sub(r.newest.Began) <= window {
		next.VM = r.newest.VM
	} else {
		next.newest = next
	}
	return next
}

func goesBack(prior, next *providers.VM) bool {
	if prior.ID != next.ID || prior.Started.IsZero() || next.Started.IsZero() {
		return false
	}
	return next.Started.Before(prior.Started) || next.Started.Equal(prior.Started) && next.State < prior.State
}

// After returns what is believed of the route tables, given the read before. A table
// that was in use is taken to be so for the window, even if the list leaves it out.
//
//	a list shows tables a and b → a stale one shows only a → a node would be confirmed without b
func (r RouteRead) After(began time.Time, list providers.RouteList, err error, window time.Duration) RouteRead {
	next := NewRouteRead(began, list, err)
	next.lastUsed, next.lastFailed = r.lastUsed, r.lastFailed
	if next.Err != nil {
		next.lastFailed = began
		return next
	}
	next.lastUsed = map[providers.TableID]time.Time{}
	for table, at := range r.lastUsed {
		if began.Sub(at) > window {
			continue
		}
		next.lastUsed[table] = at
		if !slices.Contains(next.Tables, table) {
			next.Dropped = max(next.Dropped, table)
		}
	}
	for _, table := range next.Used {
		next.lastUsed[table] = began
	}
	next.sortTables(func(table providers.TableID) bool { return !next.lastUsed[table].IsZero() })
	return next
}

// droppedTableProblem keeps a gate closed while the list may have left out a table by mistake.
func (a *assessor) droppedTableProblem(d *Decision) Problem {
	if !d.UsesRoutes || a.Routes.Dropped == "" {
		return Problem{}
	}
	return Problem{CauseCloudUnreadable, fmt.Sprintf("Route table %s has dropped out of the cloud's list. It is taken to be gone after %s.", a.Routes.Dropped, a.Policy.StaleReadWindow)}
}
