package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// CreateRoute relies on names for idempotence, because GCE accepts any number
// of routes to one destination. It tries the names that the route may have in
// a fixed order, and passes over one only when a different route has it.
func (c *cloud) CreateRoute(ctx context.Context, spec providers.RouteSpec) error {
	spec.Destination = spec.Destination.Masked()
	route, err := c.newRoute(spec)
	if err := cmp.Or(err, checkClusterName(c.clusterName)); err != nil {
		return err
	}
	plain := c.prefix.plain(spec.NodeUID)
	names := []string{c.prefix.derived(spec.NodeUID, spec.Destination, 0), c.prefix.derived(spec.NodeUID, spec.Destination, 1)}
	if !spec.Secondary {
		names = slices.Insert(names, 0, plain)
	}

	// The route may exist under a later name, which we used while the first was taken.
	// A second pod CIDR's may also have the plain name, from cloud-provider-gcp.
	// GCE would accept a duplicate under the first name, so look for these before inserting.
	elsewhere := backend.Where(names[1:], c.nameWasUsed)
	if spec.Secondary {
		elsewhere = append(elsewhere, plain)
	}
	for _, name := range elsewhere {
		if err := c.checkHolder(ctx, name, spec); err != nil && !errors.Is(err, providers.ErrNotFound) {
			return err
		}
	}

	for _, name := range names {
		route.Name = &name
		c.noteName(name)
		taken := c.api.insertRoute(ctx, c.network.project, route)
		if !errors.Is(taken, providers.ErrConflict) {
			return taken
		}
		if err := c.checkHolder(ctx, name, spec); errors.Is(err, providers.ErrNotFound) {
			return taken // The holder is still being made, or has just gone.
		} else if err != nil {
			return err
		}
	}
	return fmt.Errorf("every name for the route to %s is taken by a different route: delete route %s", spec.Destination, names[len(names)-1])
}

// checkHolder returns ErrConflict if the named route is the one that spec
// describes, ErrNotFound if there is none, and nil if it is a different one.
func (c *cloud) checkHolder(ctx context.Context, name string, spec providers.RouteSpec) error {
	got, err := c.api.getRoute(ctx, c.network.project, name)
	if err != nil {
		return err
	}
	holder, ok := c.toRoute(got)
	if ok && holder.Destination == spec.Destination && holder.LeadsTo(spec.Target) && holder.Rank == 0 && !holder.Restricted {
		return fmt.Errorf("route %s to %s %w", name, spec.Destination, providers.ErrConflict)
	}
	return nil
}

// noteName remembers that a derived name may be in use. CreateRoute looks up
// only the derived names that it remembers, so the usual create needs no read.
func (c *cloud) noteName(name string) {
	if isDerived(name) {
		c.usedNames.Add(name, nil)
	}
}

func (c *cloud) nameWasUsed(name string) bool {
	_, used := c.usedNames.Get(name)
	return used
}

// newRoute returns the route to insert, less its name.
func (c *cloud) newRoute(spec providers.RouteSpec) (*computepb.Route, error) {
	switch {
	case spec.Table != c.network.table():
		return nil, fmt.Errorf("%q is not the cluster's network, %s", spec.Table, c.network.table())
	case !backend.Covers(c.clusterCIDRs, spec.Destination):
		return nil, fmt.Errorf("%s lies outside --cluster-cidr, so its route would not be the cluster's", spec.Destination)
	case spec.NodeUID == "":
		return nil, fmt.Errorf("the route to %s has no Node UID to be named after", spec.Destination)
	case len(spec.Target.Hops) == 0:
		return nil, fmt.Errorf("VM %s has no interface in network %s", spec.Target.ID, c.network.table())
	}
	route := &computepb.Route{
		Description: new(routeDescription),
		Network:     new(c.network.path()),
		DestRange:   new(spec.Destination.String()),
		Priority:    new(uint32(routePriority)),
	}
	if ref := splitID(providers.VMID(spec.Target.Hops[0])); ref.project == c.network.project {
		route.NextHopInstance = new(ref.path())
		return route, nil
	}
	// A route cannot name a VM of another project, as those in a Shared VPC are.
	for _, hop := range spec.Target.Hops {
		if address, err := netip.ParseAddr(string(hop)); err == nil && address.Is4() == spec.Destination.Addr().Is4() {
			route.NextHopIp = new(address.String())
			return route, nil
		}
	}
	return nil, fmt.Errorf("VM %s has no address of the family of %s in network %s: make its interface dual-stack",
		spec.Target.ID, spec.Destination, c.network.table())
}

// DeleteRoute reads the route first. GCE deletes by name alone, and since the
// caller's list the name may have passed to a repaired route or a foreign one.
// Warnings come and go on one route, so they are left out of the comparison.
func (c *cloud) DeleteRoute(ctx context.Context, route providers.Route) error {
	if route.Table != c.network.table() || route.Owner != providers.OwnerCluster {
		return fmt.Errorf("route %.100q is not the cluster's", route.Name)
	}
	err := c.api.deleteRoute(ctx, c.network.project, route.Name, func(current *computepb.Route) bool {
		holder, ok := c.toRoute(current)
		holder.Table, holder.Working, holder.Disregarded, holder.TargetGone = route.Table, route.Working, route.Disregarded, route.TargetGone
		return ok && holder == route
	})
	if errors.Is(err, providers.ErrNotFound) {
		return nil
	}
	return err
}

func (c *cloud) ReplaceRoute(context.Context, providers.Route, providers.RouteSpec) error {
	return fmt.Errorf("%w: GCE's routes cannot be changed", providers.ErrUnsupported)
}

func (c *cloud) EnableForwarding(context.Context, providers.VM) error {
	return fmt.Errorf("%w: routegate does not change GCE VMs", providers.ErrUnsupported)
}
