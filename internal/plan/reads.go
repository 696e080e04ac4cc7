package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// RouteRead is the outcome of one read of the route tables.
type RouteRead struct {
	// Began is zero before the first read.
	Began  time.Time
	Err    error
	Tables []providers.TableID
	// Routes is sorted by destination.
	Routes []providers.Route
}

// NewRouteRead takes over the result of ListRoutes.
func NewRouteRead(began time.Time, list providers.RouteList, err error) RouteRead {
	if err == nil && len(list.Tables) == 0 {
		err = errors.New("the cloud shows no route table for the cluster")
	}
	if err != nil {
		return RouteRead{Began: began, Err: err}
	}
	slices.Sort(list.Tables)
	slices.SortFunc(list.Routes, func(a, b providers.Route) int {
		return cmp.Or(compareRanges(a.Destination, b.Destination), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Name, b.Name))
	})
	return RouteRead{Began: began, Tables: list.Tables, Routes: list.Routes}
}

// Good reports whether the read took place and succeeded.
func (r RouteRead) Good() bool { return !r.Began.IsZero() && r.Err == nil }

// Within returns the routes, in any table, whose destination is the range or lies inside it.
func (r RouteRead) Within(podRange netip.Prefix) []providers.Route {
	start, _ := slices.BinarySearchFunc(r.Routes, podRange, func(route providers.Route, p netip.Prefix) int {
		return compareRanges(route.Destination, p)
	})
	end := start
	for end < len(r.Routes) && podRange.Contains(r.Routes[end].Destination.Addr()) {
		end++
	}
	return r.Routes[start:end]
}

// VMKey says how a VM is looked up: by ID, or by the name of a Node that has no provider ID yet.
type VMKey struct {
	ID       providers.VMID
	NodeName string
}

// VMRead is the outcome of one lookup of a VM.
type VMRead struct {
	// Began is zero before the first lookup.
	Began time.Time
	providers.Answer
	// LastSeen is when the last lookup that found the VM began.
	LastSeen time.Time
}

// Found reports whether the lookup showed the VM.
func (r VMRead) Found() bool { return !r.Began.IsZero() && r.Err == nil }

// Missing reports whether the lookup worked and did not show the VM.
func (r VMRead) Missing() bool { return errors.Is(r.Err, providers.ErrNotFound) }
