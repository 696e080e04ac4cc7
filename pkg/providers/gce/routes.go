package gce

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/routegate/routegate/pkg/providers"
)

// routeFields is all that toRoute reads.
const routeFields = "name,description,creationTimestamp,network,destRange,priority,tags,warnings/code,nextHopInstance,nextHopIp," +
	"nextHopGateway,nextHopVpnTunnel,nextHopIlb,nextHopNetwork,nextHopPeering,nextHopHub,nextHopInterconnectAttachment"

// The kinds of hop on routes that GCE makes by itself, for subnets here and elsewhere.
const (
	hopSubnet  = "subnet of "
	hopPeering = "peering "
	hopHub     = "hub "
)

func (c *cloud) ListRoutes(ctx context.Context) (providers.RouteList, error) {
	list := providers.RouteList{Tables: []providers.TableID{c.network.table()}}
	err := c.api.listRoutes(ctx, c.network, func(listed *computepb.Route) {
		route, ok := c.toRoute(listed)
		if !ok {
			return
		}
		route.Table = list.Tables[0] // All routes share one string, which saves memory.
		list.Routes = append(list.Routes, route)
		if route.Owner == providers.OwnerCluster {
			c.noteName(route.Name)
		}
	})
	// A network that is in use has at least its subnet's route. A filter on a
	// misspelt one matches nothing, and that must not pass for an empty table.
	if err == nil && len(list.Routes) == 0 {
		_, err = c.getNetwork(ctx)
	}
	if err != nil {
		return providers.RouteList{}, err
	}
	return list, nil
}

func (c *cloud) getNetwork(ctx context.Context) (*computepb.Network, error) {
	network, err := c.api.getNetwork(ctx, c.network)
	if errors.Is(err, providers.ErrNotFound) {
		return nil, fmt.Errorf("project %s has no network %s: set network-name, and in a Shared VPC network-project-id, in the cloud config",
			c.network.project, c.network.name)
	}
	return network, err
}

// toRoute translates a route. It reports false for one of another network.
func (c *cloud) toRoute(r *computepb.Route) (providers.Route, bool) {
	destination, ok := parseRange(r.GetDestRange())
	if !ok || !c.network.isAt(r.GetNetwork()) {
		return providers.Route{}, false
	}
	route := providers.Route{
		Name:        r.GetName(),
		Destination: destination,
		Hop:         hopOf(r),
		Restricted:  len(r.GetTags()) > 0,
		Created:     latest(r.GetCreationTimestamp()),
		// A Shared VPC's route names an address, which a VM keeps while it is stopped.
		TargetGone: hasWarning(r, "NEXT_HOP_ADDRESS_NOT_ASSIGNED"),
		Working: !slices.ContainsFunc(r.GetWarnings(), func(w *computepb.Warnings) bool {
			return strings.HasPrefix(w.GetCode(), "NEXT_HOP_")
		}),
		// A running VM that cannot forward still gets its share of the packets.
		Disregarded: hasWarning(r, "NEXT_HOP_NOT_RUNNING", "NEXT_HOP_INSTANCE_NOT_FOUND", "NEXT_HOP_ADDRESS_NOT_ASSIGNED"),
	}
	if r.GetNextHopInstance() != "" {
		route.Target = providers.VMID(route.Hop)
		// The warning speaks for the route's project, and not for a Shared VPC's service projects.
		route.TargetGone = splitID(route.Target).project == c.network.project && hasWarning(r, "NEXT_HOP_INSTANCE_NOT_FOUND")
	}
	if r.Priority != nil {
		route.Rank = int(r.GetPriority()) - routePriority
	}
	if c.prefix.owns(r.GetName(), r.GetDescription()) {
		route.Owner = providers.OwnerCluster
	}
	return route, true
}

func hasWarning(r *computepb.Route, codes ...string) bool {
	return slices.ContainsFunc(r.GetWarnings(), func(w *computepb.Warnings) bool { return slices.Contains(codes, w.GetCode()) })
}

func hopOf(r *computepb.Route) providers.Hop {
	if link := r.GetNextHopInstance(); link != "" {
		ref := instanceAt(link)
		if ref.project == "" {
			ref.project = networkProject(r.GetNetwork())
		}
		return providers.Hop(ref.id())
	}
	// These come before the address, which a peer's or a balancer's route may carry too.
	for _, hop := range []struct{ kind, link string }{
		{hopSubnet, r.GetNextHopNetwork()},
		{hopPeering, r.GetNextHopPeering()},
		{hopHub, r.GetNextHopHub()},
		{"gateway ", r.GetNextHopGateway()},
		{"tunnel ", r.GetNextHopVpnTunnel()},
		{"load balancer ", r.GetNextHopIlb()},
		{"interconnect ", r.GetNextHopInterconnectAttachment()},
	} {
		if hop.link != "" {
			return providers.Hop(hop.kind + lastSegment(hop.link))
		}
	}
	if address, err := netip.ParseAddr(r.GetNextHopIp()); err == nil {
		return providers.Hop(address.String())
	}
	return "an unknown kind of next hop"
}
