package plan

import (
	"fmt"
	"slices"

	"github.com/routegate/routegate/pkg/providers"
)

// A node's own routes let other nodes reach it. This file is about the other direction: whether its pods can reach theirs.

func (a *assessor) subnet() providers.SubnetTable {
	if subnet, listed := a.Routes.Subnets[a.vm.VM.Subnet]; listed {
		return subnet
	}
	return a.Routes.Subnets[""]
}

// subnetProblem is for a node whose subnet uses a table that has no way to any pod.
func (a *assessor) subnetProblem() Problem {
	vm, subnet := &a.vm.VM, a.subnet()
	for _, cidr := range a.node.PodCIDRs {
		if vm.Subnet != "" && covers(subnet.Unrouted, cidr) && !covers(vm.NativeRanges, cidr) {
			return Problem{CauseSubnetNotRouted, fmt.Sprintf(
				"Subnet %s uses route table %s, which is not the cluster's and has no route to the other nodes' pods.", vm.Subnet, subnet.Table)}
		}
	}
	return Problem{}
}

// peersProblem is for a node whose table is still being filled, as it is for the first node of a new zone.
func (a *assessor) peersProblem() Problem {
	for _, table := range a.TablesBeingFilled {
		if own := a.subnet().Table; own == table || own == "" {
			return Problem{CausePeersNotRouted, fmt.Sprintf("The node's own routes are confirmed, but %s does not yet have those of the nodes in service.", table)}
		}
	}
	return Problem{}
}

// tablesToFill returns the tables in which a node in service is not routed, and can be expected to be.
// A node whose VM is not found, that has a route in its way, or that works nowhere and whose repair has failed, holds no newcomer back.
func (a *assessor) tablesToFill(d *Decision) (tables []providers.TableID) {
	if !a.node.InService() {
		return nil
	}
	// Just after a start or a failed lookup, the routes alone have to tell. Credentials of the
	// wrong account find no VM and no table, so "not found" from such a time is a failed lookup too.
	if !a.vm.Answered() || a.vm.Missing() && a.vm.Began.Before(a.Routes.lastFailed.Add(a.Policy.Period)) {
		return a.tablesWithoutItsRoutes()
	}
	// Throttling says nothing against this node: its repair will work once the account has calls to spare.
	onlyWaits := d.Problem == Pending || d.Problem.Cause == CauseThrottled
	for _, link := range d.Links {
		worksElsewhere := func(other Link) bool { return other.OK && other.Slot.Range == link.Slot.Range }
		if link.Problem == Pending && (onlyWaits || slices.ContainsFunc(d.Links, worksElsewhere)) {
			tables = append(tables, link.Slot.Table)
		}
	}
	return tables
}

// tablesWithoutItsRoutes returns the tables that lack a working route for a pod CIDR that works in another.
func (a *assessor) tablesWithoutItsRoutes() (tables []providers.TableID) {
	for _, cidr := range a.node.PodCIDRs {
		routes := a.Routes.To(cidr)
		for _, table := range a.Routes.Used {
			if slices.ContainsFunc(routes, func(route providers.Route) bool { return route.Working }) &&
				!slices.ContainsFunc(routes, func(route providers.Route) bool { return route.Table == table && route.Working }) {
				tables = append(tables, table)
			}
		}
	}
	return tables
}
