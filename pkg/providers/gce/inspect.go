package gce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// usualRouteQuota is the reported default of STATIC_ROUTES_PER_NETWORK.
const usualRouteQuota = 200

// autoModeRange is where an auto-mode network puts the subnets of new regions.
var autoModeRange = netip.MustParsePrefix("10.128.0.0/9")

func (c *cloud) Inspect(ctx context.Context, survey providers.Survey) []providers.Finding {
	survey.NoRoutesNeeded = survey.NoRoutesNeeded || len(c.clusterCIDRs) == 0
	findings := slices.Concat(backend.ConfigFindings(c.warnings), c.inspectPermissions(ctx, survey), c.inspectGuestAgent(survey))
	if survey.NoRoutesNeeded {
		return findings
	}
	network, networkErr := c.getNetwork(ctx)
	findings = append(findings, c.inspectIdentity(survey), c.inspectNetwork(survey, networkErr))
	if len(survey.Routes.Tables) == 0 {
		return append(findings, backend.WithoutRoutes("range-overlap", "route-quota", "vendor-takeover")...)
	}
	return append(findings, c.inspectOverlap(survey, network), c.inspectQuota(survey), c.inspectTakeover(survey))
}

// inspectGuestAgent can only warn, because no API shows the agent's setting.
func (c *cloud) inspectGuestAgent(survey providers.Survey) []providers.Finding {
	cidrs := slices.Concat(c.clusterCIDRs, c.allocatorCIDRs)
	nodes := backend.NodesWhere(survey, func(vm providers.VM) bool {
		return slices.ContainsFunc(vm.NativeRanges, func(alias netip.Prefix) bool {
			return alias.Addr().Is4() && (len(cidrs) == 0 || backend.Covers(cidrs, alias))
		})
	})
	if len(nodes) == 0 {
		return nil
	}
	return []providers.Finding{backend.Finding("guest-agent", providers.StatusWarning,
		"alias ranges are in use on "+backend.Listed(nodes)+"; unless told not to, Google's guest agent adds a local route for each, which takes the pods' packets",
		"on the nodes, set ip_aliases = false under [IpForwarding] in /etc/default/instance_configs.cfg")}
}

func (c *cloud) inspectIdentity(survey providers.Survey) providers.Finding {
	const check = "cluster-identity"
	detail := fmt.Sprintf("the cluster's routes are named %s<UUID>", c.prefix)
	for _, r := range survey.Routes.Routes {
		if r.Owner == providers.OwnerCluster && !backend.Covers(c.clusterCIDRs, r.Destination) {
			return backend.Finding(check, providers.StatusWarning, fmt.Sprintf("%s; route %s has such a name, but leads to %s, outside the cluster CIDR", detail, r.Name, r.Destination),
				"correct --cluster-cidr; if another cluster uses this name, keep the two CIDRs disjoint")
		}
	}
	return backend.Finding(check, providers.StatusOK, detail, "")
}

func (c *cloud) inspectNetwork(survey providers.Survey, readErr error) providers.Finding {
	const check, remedy = "route-tables", "set network-name, and in a Shared VPC network-project-id, to the nodes' network"
	detail := "routes go in network " + string(c.network.table())
	switch outside := backend.NodesWhere(survey, func(vm providers.VM) bool { return vm.Unroutable != "" }); {
	case len(outside) > 0:
		return backend.Finding(check, providers.StatusFailed, detail+", but these Nodes' VMs have no interface there: "+backend.Listed(outside), remedy)
	case readErr == nil || len(survey.Routes.Tables) > 0:
		return backend.Finding(check, providers.StatusOK, detail, "")
	case backend.IsTemporary(readErr) || errors.Is(readErr, providers.ErrDenied):
		return backend.Finding(check, providers.StatusUnknown, readErr.Error(), "")
	}
	return backend.Finding(check, providers.StatusFailed, readErr.Error(), remedy)
}

// inspectOverlap reads the subnets from their routes, which needs no further
// permission and includes those of peered networks.
func (c *cloud) inspectOverlap(survey providers.Survey, network *computepb.Network) providers.Finding {
	const check = "range-overlap"
	detail := "the cluster CIDR overlaps no subnet"
	for _, route := range backend.Where(backend.Overlapping(survey.Routes.Routes, c.clusterCIDRs), isImplicit) {
		hasRangeInside := func(vm providers.VM) bool { return slices.ContainsFunc(vm.NativeRanges, route.Destination.Overlaps) }
		if len(backend.NodesWhere(survey, hasRangeInside)) > 0 {
			detail = fmt.Sprintf("the cluster CIDR overlaps %s, from which VMs have their own ranges; those need no route", route.Destination)
			continue
		}
		// A peer's route may be a static one, which ours would merely shadow.
		status := providers.StatusWarning
		if strings.HasPrefix(string(route.Hop), hopSubnet) {
			status = providers.StatusFailed
		}
		return backend.Finding(check, status, fmt.Sprintf("the cluster CIDR overlaps %s (%s), and GCE refuses routes inside a subnet", route.Destination, route.Hop),
			"choose a --cluster-cidr outside every subnet of the network and of its peers")
	}
	if network.GetAutoCreateSubnetworks() && slices.ContainsFunc(c.clusterCIDRs, autoModeRange.Overlaps) {
		return backend.Finding(check, providers.StatusWarning, fmt.Sprintf("the cluster CIDR overlaps %s, where this auto-mode network adds subnets", autoModeRange),
			"switch the network to custom mode, or choose another --cluster-cidr")
	}
	return backend.Finding(check, providers.StatusOK, detail, "")
}

// isImplicit reports whether GCE made the route, which then counts against no static route quota.
func isImplicit(r providers.Route) bool {
	return slices.ContainsFunc([]string{hopSubnet, hopPeering, hopHub}, func(kind string) bool { return strings.HasPrefix(string(r.Hop), kind) })
}

func (c *cloud) inspectQuota(survey providers.Survey) providers.Finding {
	const check = "route-quota"
	used := len(survey.Routes.Routes) - len(backend.Where(survey.Routes.Routes, isImplicit))
	if used > usualRouteQuota {
		return backend.Finding(check, providers.StatusUnchecked,
			fmt.Sprintf("%d static routes, so STATIC_ROUTES_PER_NETWORK has been raised; only the Quotas page shows how far", used), "")
	}
	used += len(survey.Creates)
	fit := fmt.Sprintf("%d more nodes fit", (usualRouteQuota-used)/len(c.clusterCIDRs))
	if used > usualRouteQuota {
		fit = fmt.Sprintf("%d do not fit", used-usualRouteQuota)
	}
	detail := fmt.Sprintf("the network needs %d static routes for the current Nodes; %s if the quota STATIC_ROUTES_PER_NETWORK is the usual %d (see the Quotas page)",
		used, fit, usualRouteQuota)
	if used < usualRouteQuota*9/10 {
		return backend.Finding(check, providers.StatusOK, detail, "")
	}
	return backend.Finding(check, providers.StatusWarning, detail, "raise STATIC_ROUTES_PER_NETWORK and STATIC_ROUTES_PER_PEERING_GROUP in project "+c.network.project+
		", or take pod CIDRs from alias IP ranges (--cidr-allocator-type=CloudAllocator), which need no routes")
}

// inspectTakeover lists what cloud-provider-gcp would get wrong in this cluster.
func (c *cloud) inspectTakeover(survey providers.Survey) providers.Finding {
	var problems, remedies []string
	add := func(applies bool, problem, remedy string) {
		if applies {
			problems, remedies = append(problems, problem), append(remedies, remedy)
		}
	}
	renamed := backend.Where(slices.Sorted(maps.Keys(survey.VMs)), func(node string) bool { return node != splitID(survey.VMs[node].ID).name })
	distant := backend.NodesWhere(survey, func(vm providers.VM) bool {
		return c.zone != "" && (vm.Region != regionOf(c.zone) || !c.multizone && vm.Zone != c.zone)
	})
	claimed := backend.Where(survey.Routes.Routes, func(r providers.Route) bool {
		return r.Owner != providers.OwnerCluster && strings.HasPrefix(r.Name, string(c.prefix)) && backend.Covers(c.clusterCIDRs, r.Destination)
	})
	add(c.network.project != c.project, "cannot route to VMs in a Shared VPC", "keep routegate for routes")
	add(len(c.clusterCIDRs) > 1, "would route only one pod CIDR of each new node", "go single-stack first")
	add(len(renamed) > 0, "would keep re-creating the routes of "+backend.Listed(renamed), "name each Node as its VM is named")
	add(len(distant) > 0, "would not find the VMs of "+backend.Listed(distant), "set multizone = true and keep nodes in one region")
	add(len(claimed) > 0, "could delete another cluster's routes, whose names start as ours do", "give each cluster its own --cluster-cidr")

	if len(problems) == 0 {
		return backend.Finding("vendor-takeover", providers.StatusOK, "cloud-provider-gcp could take these routes over as they are", "")
	}
	return backend.Finding("vendor-takeover", providers.StatusWarning,
		"cloud-provider-gcp "+strings.Join(problems, "; "), "before swapping back: "+strings.Join(remedies, "; "))
}
