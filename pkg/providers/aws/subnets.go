package aws

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// subnetTables gives the table that each subnet uses. The main table has the
// key "", because EC2 does not list the subnets that use it.
func (c *cloud) subnetTables(tables vpcTables) map[string]providers.SubnetTable {
	subnets := map[string]providers.SubnetTable{}
	for _, table := range tables.all {
		entry := providers.SubnetTable{Table: providers.TableID(tableID(table))}
		if !hasTable(tables.cluster, tableID(table)) {
			entry.Unrouted = backend.Where(c.clusterCIDRs, func(cidr netip.Prefix) bool { return !forwards(table, cidr) })
		}
		for _, association := range backend.Where(table.Associations, inForce) {
			if aws.ToBool(association.Main) || association.SubnetId != nil {
				subnets[aws.ToString(association.SubnetId)] = entry
			}
		}
	}
	return subnets
}

func tableOfSubnet(list providers.RouteList, id string) providers.SubnetTable {
	if table, associated := list.Subnets[id]; associated {
		return table
	}
	return list.Subnets[""]
}

// forwards reports whether a table without pod routes hands a whole cluster CIDR
// to something that may know them, such as a transit gateway or a firewall.
func forwards(table types.RouteTable, cidr netip.Prefix) bool {
	var best providers.Route
	for _, candidate := range table.Routes {
		destination, err := netip.ParsePrefix(destinationOf(candidate))
		if err != nil || !backend.Covers([]netip.Prefix{destination}, cidr) {
			continue
		}
		route := toRoute("", destination, candidate)
		if longer := destination.Bits() - best.Destination.Bits(); longer > 0 || longer == 0 && route.Rank < best.Rank {
			best = route
		}
	}
	kind, _, _ := strings.Cut(string(best.Hop), "-")
	return best.Working && !slices.Contains([]string{"igw", "eigw", "nat"}, kind)
}

// servesGateway reports whether a table routes what enters the VPC through a
// gateway. EC2 refuses any destination outside the VPC in such a table.
func servesGateway(table types.RouteTable) bool {
	return slices.ContainsFunc(table.Associations, func(a types.RouteTableAssociation) bool {
		return inForce(a) && aws.ToString(a.GatewayId) != ""
	})
}

// isUnused reports whether nothing is associated with a table. The main table always has an association.
func isUnused(table types.RouteTable) bool { return !slices.ContainsFunc(table.Associations, inForce) }

// inForce leaves out an association that has ended, which EC2 goes on listing for a while.
func inForce(association types.RouteTableAssociation) bool {
	state := orZero(association.AssociationState).State
	return state != types.RouteTableAssociationStateCodeDisassociated && state != types.RouteTableAssociationStateCodeFailed
}
