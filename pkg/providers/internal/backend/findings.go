package backend

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
)

// Finding returns a finding whose texts are safe to print.
func Finding(check string, status providers.Status, detail, remedy string) providers.Finding {
	return providers.Finding{Check: check, Status: status, Detail: sanitize.Message(detail), Remedy: sanitize.Message(remedy)}
}

// ConfigFindings reports the warnings about the cloud config.
func ConfigFindings(warnings []string) []providers.Finding {
	return Map(warnings, func(warning string) providers.Finding {
		return Finding("cloud-config", providers.StatusWarning, warning, "correct or remove that line")
	})
}

// WithoutRoutes reports checks that cannot be made, because the routes could not be read.
func WithoutRoutes(checks ...string) []providers.Finding {
	return Map(checks, func(check string) providers.Finding {
		return Finding(check, providers.StatusUnknown, "the routes could not be read", "")
	})
}

// Overlapping returns the routes that overlap a cluster CIDR. Default routes are left out, since pod routes are more specific.
func Overlapping(routes []providers.Route, clusterCIDRs []netip.Prefix) []providers.Route {
	return Where(routes, func(r providers.Route) bool {
		return r.Destination.Bits() > 0 && slices.ContainsFunc(clusterCIDRs, r.Destination.Overlaps)
	})
}

// NodesWhere names, in order, the Nodes whose VM matches and is not terminated.
func NodesWhere(survey providers.Survey, matches func(providers.VM) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(survey.VMs)), func(name string) bool {
		return survey.VMs[name].State == providers.StateTerminated || !matches(survey.VMs[name])
	})
}

// Covers reports whether the CIDR lies wholly inside one of the outer ones.
func Covers(outer []netip.Prefix, cidr netip.Prefix) bool {
	return slices.ContainsFunc(outer, func(o netip.Prefix) bool { return o.Bits() <= cidr.Bits() && o.Contains(cidr.Addr()) })
}

// Listed names the first few items, in an order that does not depend on the cloud's.
func Listed(items []string) string {
	const shown = 5
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
