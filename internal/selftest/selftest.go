// Package selftest writes one harmless route in each of a cluster's route tables, and
// compares the cloud's answers with what routegate assumes.
package selftest

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// The default CIDRs. Like all of documentationRanges, no real host has an address in them.
var (
	DefaultIPv4 = netip.MustParsePrefix("192.0.2.0/28")
	DefaultIPv6 = netip.MustParsePrefix("2001:db8:ffff:ffff::/64")

	documentationRanges = []netip.Prefix{
		netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("2001:db8::/32"),
	}
)

// Test is one self-test.
type Test struct {
	Cloud providers.Cloud
	CIDR  netip.Prefix
	// VMs are those of the cluster's Nodes.
	VMs []providers.VM
	// Window is --stale-read-window, and Timeout bounds each step.
	Window, Timeout time.Duration
	// Progress is called as each step begins.
	Progress func(table providers.TableID, step string)

	// Prepare sets these. The route is made to First, and re-pointed to Second. They are the same VM in a cluster of one.
	Tables        []providers.TableID
	First, Second providers.VM
	// Leftovers are the routes of an earlier test that was killed.
	Leftovers []providers.Route

	// NextHopByAddress is set by Run if the route named its VM by an address, as in a Shared VPC.
	NextHopByAddress bool
}

// Prepare chooses the VMs, and refuses a CIDR that somebody else's route uses. It makes no call.
func (t *Test) Prepare(list providers.RouteList) error {
	// Any other CIDR may have real hosts, whose traffic the test would send to a node.
	reserved := slices.IndexFunc(documentationRanges, func(r netip.Prefix) bool { return r.Bits() <= t.CIDR.Bits() && r.Contains(t.CIDR.Addr()) })
	if reserved < 0 {
		return fmt.Errorf("%s is not reserved for documentation, so a route for it could divert real traffic: choose another CIDR, inside %v", t.CIDR, documentationRanges)
	}
	usable := slices.DeleteFunc(slices.Clone(t.VMs), func(vm providers.VM) bool {
		return vm.State != providers.StateRunning || vm.Unroutable != "" || len(vm.Hops) == 0
	})
	// GCE warns of a route to a VM that cannot forward, and the test changes no VM.
	if forwarding := slices.DeleteFunc(slices.Clone(usable), func(vm providers.VM) bool { return !vm.Forwarding }); len(forwarding) > 0 {
		usable = forwarding
	}
	if len(usable) == 0 {
		return errors.New("no Node has a running VM in the cluster's network: run check to see why")
	}
	t.Tables, t.First, t.Second = list.Tables, usable[0], usable[min(1, len(usable)-1)]
	for _, route := range list.Routes {
		// A route that is wider than the documentation range, such as the default route, is not meant for that range.
		harmless := route.Destination.Bits() < documentationRanges[reserved].Bits()
		switch {
		case !route.Destination.Overlaps(t.CIDR) || harmless:
		case t.isLeftover(route):
			t.Leftovers = append(t.Leftovers, route)
		default:
			return fmt.Errorf("%s overlaps the route for %s to %s in %s, which is not known to be a self-test's: choose another CIDR with --cidr",
				t.CIDR, route.Destination, route.Hop, route.Table)
		}
	}
	return nil
}

// isLeftover reports whether the route is that of an earlier test. No real route leads a documentation range to one of the nodes.
func (t *Test) isLeftover(route providers.Route) bool {
	return route.Destination == t.CIDR && route.Owner != providers.OwnerOther && (route.TargetGone || slices.ContainsFunc(t.VMs, route.LeadsTo))
}

// Step is the outcome of one step in one table. Its JSON names nothing of the account.
type Step struct {
	// Table counts from 1.
	Table   int              `json:"table"`
	Name    string           `json:"step"`
	Status  providers.Status `json:"status"`
	Seconds float64          `json:"seconds"`
	// TrailedSeconds is how long after a write a read still showed what was there before.
	TrailedSeconds float64 `json:"trailedSeconds"`
	Detail         string  `json:"detail"`
	// Err is in the cloud's own words, which can name the account.
	Err error `json:"-"`
}

// causeOf names an error's class without the cloud's words.
func causeOf(err error) string {
	if errors.Is(err, providers.ErrDenied) {
		return "the call was denied: the credentials need the full permissions in manifests/iam, not the read-only ones"
	}
	for _, class := range []error{providers.ErrQuota, providers.ErrThrottled, providers.ErrConflict, providers.ErrNotFound, providers.ErrTransient} {
		if errors.Is(err, class) {
			return "the call failed: " + class.Error()
		}
	}
	return "the cloud refused the call"
}
