package plan

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/routegate/routegate/pkg/providers"
)

// Action is a kind of write to the cloud.
type Action string

// The actions. The route controller's send.go carries out each.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Delete  Action = "delete"
	Forward Action = "forward"
)

// Slot is one destination in one route table.
type Slot struct {
	Table providers.TableID
	Range netip.Prefix
}

// Compare orders slots by destination, and then by table.
func (s Slot) Compare(o Slot) int {
	return cmp.Or(s.Range.Compare(o.Range), cmp.Compare(s.Table, o.Table))
}

// SlotOf returns the slot that a route occupies.
func SlotOf(route providers.Route) Slot { return Slot{route.Table, route.Destination} }

// Write is one change to the cloud.
type Write struct {
	Action Action
	// Node is the Node that the write is for. A leftover route has none, but may have a FormerNode, for the log.
	Node, FormerNode string
	// Route is what Create and Replace write. Forward uses only its Target.
	Route providers.RouteSpec
	// Old is what Replace and Delete take away.
	Old providers.Route
	// NoDelete marks a Replace that rests on a read which may predate our own
	// write. A cloud that cannot replace in one step gets a Create instead.
	NoDelete bool
	Reason   string
}

// UsesQuota reports whether the write adds a route, which counts against the quota.
func (w Write) UsesQuota() bool { return w.Action == Create }

// Same reports whether two writes mean the same change.
func (w Write) Same(o Write) bool {
	return w.Action == o.Action && w.Slot() == o.Slot() && w.Old == o.Old
}

// SameRoute reports whether two writes would each put the same route in place, or change the same VM.
func (w Write) SameRoute(o Write) bool {
	return o.Action != Delete && w.Slot() == o.Slot() && w.Route.Target.ID == o.Route.Target.ID
}

// Slot returns where a route write lands.
func (w Write) Slot() Slot {
	if w.Action == Delete {
		return SlotOf(w.Old)
	}
	return Slot{w.Route.Table, w.Route.Destination}
}

func (w Write) String() string {
	if w.Action == Forward {
		return fmt.Sprintf("turn on forwarding for VM %s", w.Route.Target.ID)
	}
	slot := w.Slot()
	return fmt.Sprintf("%s the route for %s in %s", w.Action, slot.Range, slot.Table)
}

// Describe names a route for an operator.
func Describe(route providers.Route) string {
	name := ""
	if route.Name != "" {
		name = " " + route.Name
	}
	return fmt.Sprintf("route%s for %s to %s in %s", name, route.Destination, NextHop(route), route.Table)
}

// NextHop names where a route leads: its VM if it has one.
func NextHop(route providers.Route) string {
	return cmp.Or(string(route.Target), string(route.Hop), "nowhere")
}
