package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"sort"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// Reads is a snapshot of the latest reads of the cloud. Nothing in it ever changes.
type Reads struct {
	Routes RouteRead
	VMs    map[VMKey]*VMRead
	// Hops holds the VM that a lookup last showed at each hop.
	Hops map[providers.Hop]providers.VMID
	// RangeOwners holds the VM that a lookup last showed with each range that is meant for pods.
	RangeOwners map[netip.Prefix]providers.VMID
}

var unread VMRead

// VM returns the latest lookup of a VM. The caller must not change it.
func (r Reads) VM(key VMKey) *VMRead { return cmp.Or(r.VMs[key], &unread) }

// RouteRead is the outcome of one read of the route tables.
type RouteRead struct {
	// Began is zero before the first read. Ended is zero for the one read of a command.
	Began, Ended time.Time
	Err          error
	Tables       []providers.TableID
	// Used are the tables that a node needs its routes in. Spare ones are associated with no subnet.
	Used, Spare []providers.TableID
	// Dropped is a table that was in use a moment ago, and that this read does not show.
	Dropped providers.TableID
	// Routes is sorted by destination.
	Routes  []providers.Route
	Subnets map[string]providers.SubnetTable

	// lastFailed is when a read last failed.
	lastFailed time.Time
	// lastUsed holds when a read last showed each table in use.
	lastUsed map[providers.TableID]time.Time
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
		return cmp.Or(a.Destination.Compare(b.Destination), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Name, b.Name))
	})
	read := RouteRead{Began: began, Tables: list.Tables, Routes: list.Routes, Subnets: list.Subnets}
	associated := map[providers.TableID]bool{}
	for _, subnet := range list.Subnets {
		associated[subnet.Table] = true
	}
	read.sortTables(func(table providers.TableID) bool { return associated[table] })
	if len(read.Used) == 0 {
		// The cloud has no subnets, or the cluster's tables are reached in a way that we cannot see.
		read.Used, read.Spare = read.Tables, nil
	}
	return read
}

func (r *RouteRead) sortTables(isUsed func(providers.TableID) bool) {
	r.Spare = slices.DeleteFunc(slices.Clone(r.Tables), isUsed)
	r.Used = slices.DeleteFunc(slices.Clone(r.Tables), func(table providers.TableID) bool { return !isUsed(table) })
}

// Good reports whether the read took place and succeeded.
func (r RouteRead) Good() bool { return !r.Began.IsZero() && r.Err == nil }

// Within returns the routes, in any table, whose destination is the CIDR or lies inside it.
func (r *RouteRead) Within(cidr netip.Prefix) []providers.Route {
	return r.from(cidr, func(destination netip.Prefix) bool { return cidr.Contains(destination.Addr()) })
}

// To returns the routes, in any table, for exactly this CIDR.
func (r *RouteRead) To(cidr netip.Prefix) []providers.Route {
	return r.from(cidr, func(destination netip.Prefix) bool { return destination == cidr })
}

// from returns the routes from the CIDR on, for as long as they match.
func (r *RouteRead) from(cidr netip.Prefix, matches func(netip.Prefix) bool) []providers.Route {
	start := sort.Search(len(r.Routes), func(i int) bool { return r.Routes[i].Destination.Compare(cidr) >= 0 })
	end := start
	for end < len(r.Routes) && matches(r.Routes[end].Destination) {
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
	Began, Ended time.Time
	providers.Answer
	// LastSeen is when the last lookup that found the VM began.
	LastSeen time.Time

	// newest is the lookup that has shown the latest point in the VM's life. It may be this one.
	newest *VMRead
}

// Found reports whether the lookup showed the VM.
func (r VMRead) Found() bool { return !r.Began.IsZero() && r.Err == nil }

// Answered reports whether the lookup worked, whether or not it showed the VM.
func (r VMRead) Answered() bool { return r.Found() || r.Missing() }

// Missing reports whether the lookup worked and did not show the VM.
func (r VMRead) Missing() bool { return errors.Is(r.Err, providers.ErrNotFound) }
