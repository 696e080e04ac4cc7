package plan

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Slot is one range in one table.
type Slot struct {
	Table providers.TableID
	Range netip.Prefix
}

// SlotOf returns the slot that a route occupies.
func SlotOf(route providers.Route) Slot { return Slot{route.Table, route.Destination} }

// Ledger remembers our recent route writes, so that stale reads can be told
// from true ones. A nil Ledger remembers none.
type Ledger map[Slot]entry

type entry struct {
	// ended is when the last write ended, whatever its outcome.
	ended time.Time
	// changed is when the last write that may have changed the slot ended.
	changed time.Time
	// put is where our last create or replace pointed, unless a delete followed.
	put []providers.Hop
	// deleted is where the routes led that we have deleted, the last at deletedAt.
	deleted   []providers.Hop
	deletedAt time.Time
	// recreated is set once a later create has been acknowledged.
	recreated bool
}

// RecordPut notes the outcome of a create or a replace.
func (l Ledger) RecordPut(route providers.RouteSpec, err error, ended time.Time) {
	slot := Slot{route.Table, route.Destination}
	e := l[slot]
	e.ended = ended
	taken := errors.Is(err, providers.ErrConflict)
	// Being told again that the slot is taken changes nothing, and must not put
	// off for ever the day when reads of it are believed.
	repeated := taken && slices.Equal(e.put, route.Target.Hops)
	if !refused(err) && !repeated {
		e.changed, e.put = ended, route.Target.Hops
	}
	if e.recreated = e.recreated || err == nil; taken {
		e.deleted = nil
	}
	l[slot] = e
}

// RecordDelete notes the outcome of a delete.
func (l Ledger) RecordDelete(route providers.Route, err error, ended time.Time) {
	e := l[SlotOf(route)]
	e.ended = ended
	if !refused(err) {
		e.changed, e.put = ended, nil
		e.deleted, e.deletedAt, e.recreated = append(e.deleted, route.Hop), ended, false
	}
	l[SlotOf(route)] = e
}

// refused reports whether the error proves that the write had no effect.
func refused(err error) bool {
	return slices.ContainsFunc([]error{
		providers.ErrThrottled, providers.ErrDenied, providers.ErrQuota, providers.ErrUnsupported, providers.ErrNotFound,
	}, func(class error) bool { return errors.Is(err, class) })
}

// WrittenSince reports whether a write to the slot ended after that time.
func (l Ledger) WrittenSince(slot Slot, t time.Time) bool { return l[slot].ended.After(t) }

// Forget drops the writes that ended before that time.
func (l Ledger) Forget(before time.Time) {
	maps.DeleteFunc(l, func(_ Slot, e entry) bool { return e.ended.Before(before) })
}

// ghost reports whether the route may be only the stale image of one that we deleted.
func (w *World) ghost(route providers.Route) bool {
	e := w.Ledger[SlotOf(route)]
	if e.recreated {
		// That create may have been lost. Repeating it tells, by answering "already exists".
		return slices.Contains(e.deleted, route.Hop) && !w.Routes.Began.After(e.deletedAt.Add(w.Policy.StaleReadWindow))
	}
	// With one route to a slot, a delete takes whichever is there.
	return slices.Contains(e.deleted, route.Hop) || len(e.deleted) > 0 && !w.Traits.Multipath
}

// settled reports whether the read is too late to predate our last change to the slot.
func (w *World) settled(slot Slot) bool {
	return w.Routes.Began.After(w.Ledger[slot].changed.Add(w.Policy.StaleReadWindow))
}

// mayBeOutdated reports whether a write of ours may already have removed the route that the read shows.
func (w *World) mayBeOutdated(route providers.Route) bool {
	return !w.settled(SlotOf(route)) && !slices.Contains(w.Ledger[SlotOf(route)].put, route.Hop)
}
