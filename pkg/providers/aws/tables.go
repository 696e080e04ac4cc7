package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	tablePageSize = 100
	// learnedRank puts propagated routes behind static ones, as EC2 does.
	learnedRank = 1
	localHop    = "local"
)

// errTableMissing makes readTables search for the tables again. A caller sees it only if the search shows a table and the next read does not.
var errTableMissing = providers.Classify(providers.ErrTransient, errors.New("DescribeRouteTables: a route table of the cluster is missing from its VPC's list"))

// vpcTables is one read of the route tables in the cluster's VPC, in the order of their IDs.
type vpcTables struct {
	all []types.RouteTable
	// cluster are the tables that take pod routes.
	cluster []types.RouteTable
	// skipped are tagged or named for the cluster too, but serve a gateway.
	skipped []types.RouteTable
}

func (c *cloud) ListRoutes(ctx context.Context) (providers.RouteList, error) {
	tables, err := c.readTables(ctx)
	if err != nil {
		return providers.RouteList{}, sanitize.Error(err)
	}
	for _, table := range tables.skipped {
		c.logged.once(ctx, "Skipping a route table that is associated with a gateway, and so takes no pod routes", "table", tableID(table))
	}
	list := providers.RouteList{Subnets: c.subnetTables(tables)}
	for _, table := range tables.cluster {
		id := providers.TableID(tableID(table))
		list.Tables = append(list.Tables, id)
		for _, route := range table.Routes {
			text := destinationOf(route)
			if text == "" {
				// A route to a prefix list loses to any pod route of the same length.
				continue
			}
			destination, err := netip.ParsePrefix(text)
			if err != nil {
				return providers.RouteList{}, fmt.Errorf("%s: %s has a route to %.60q, which is not a CIDR", describeRouteTables, id, text)
			}
			list.Routes = append(list.Routes, toRoute(id, destination.Masked(), route))
		}
	}
	return list, nil
}

// readTables takes one call once the VPC is known. It fails unless the cluster has at least one table.
func (c *cloud) readTables(ctx context.Context) (vpcTables, error) {
	if vpc := c.tableVPC.Load(); vpc != nil {
		if tables, err := c.tablesIn(ctx, *vpc); !errors.Is(err, errTableMissing) {
			return tables, err
		}
	}
	find := c.taggedTables
	if len(c.config.tableIDs) > 0 {
		find = c.namedTables
	}
	found, err := find(ctx)
	if err != nil {
		return vpcTables{}, err
	}
	if vpcs := slices.Compact(backend.Map(found, vpcOf)); len(vpcs) > 1 {
		return vpcTables{}, fmt.Errorf("the cluster's route tables are in several VPCs (%s): set VPC in the cloud config, or RouteTableID to tables of one VPC", backend.Listed(vpcs))
	}
	vpc := vpcOf(found[0])
	c.tableVPC.Store(&vpc)
	return c.tablesIn(ctx, vpc)
}

// tablesIn reads every table of the VPC, because a node's subnet may use any of them.
func (c *cloud) tablesIn(ctx context.Context, vpc string) (vpcTables, error) {
	all, err := c.client.routeTables(ctx, ec2.DescribeRouteTablesInput{Filters: filter("vpc-id", vpc)})
	if err != nil {
		return vpcTables{}, err
	}
	slices.SortFunc(all, func(a, b types.RouteTable) int { return cmp.Compare(tableID(a), tableID(b)) })
	all = slices.CompactFunc(all, func(a, b types.RouteTable) bool { return tableID(a) == tableID(b) })
	named := c.config.tableIDs
	ours := backend.Where(all, func(table types.RouteTable) bool {
		return slices.Contains(named, tableID(table)) || len(named) == 0 && c.identity.owns(table.Tags)
	})
	if len(ours) < max(1, len(named)) {
		return vpcTables{}, errTableMissing
	}
	skipped := backend.Where(ours, servesGateway)
	if len(skipped) == len(ours) {
		return vpcTables{}, fmt.Errorf("the cluster's route tables (%s) are associated with gateways, and take no pod routes: "+
			"tag the tables that the nodes' subnets use, or name them in RouteTableID", listed(skipped))
	}
	return vpcTables{all: all, cluster: slices.DeleteFunc(ours, servesGateway), skipped: skipped}, nil
}

func (c *cloud) namedTables(ctx context.Context) ([]types.RouteTable, error) {
	const remedy = "correct the ID, the region or the credentials' account"
	tables, err := c.client.routeTables(ctx, ec2.DescribeRouteTablesInput{RouteTableIds: c.config.tableIDs})
	if errorCode(err) == codeTableNotFound {
		return nil, c.config.errorf("RouteTableID", "%w: %s", err, remedy)
	}
	if err != nil {
		return nil, err
	}
	for _, id := range c.config.tableIDs {
		if !hasTable(tables, id) {
			return nil, c.config.errorf("RouteTableID", "EC2 shows no route table %s in %s: %s", id, c.identity.region, remedy)
		}
	}
	return tables, nil
}

func (c *cloud) taggedTables(ctx context.Context) ([]types.RouteTable, error) {
	tables, err := c.taggedTablesOfRegion(ctx)
	if err != nil {
		return nil, err
	}
	tag := clusterTagPrefix + c.identity.clusterID
	inVPC := backend.Where(tables, func(table types.RouteTable) bool { return c.identity.vpc == "" || vpcOf(table) == c.identity.vpc })
	switch {
	case len(tables) == 0:
		return nil, c.config.errorf("KubernetesClusterID", "no route table in %s is tagged %q: tag the tables that the nodes' subnets use, "+
			"or set RouteTableID in the cloud config", c.identity.region, tag)
	case len(inVPC) == 0:
		return nil, c.config.errorf("VPC", "no route table in %s is tagged %q, only in %s: tag the tables that the nodes' subnets use, "+
			"or set VPC in the cloud config", c.identity.vpc, tag, backend.Listed(backend.Map(tables, vpcOf)))
	}
	return inVPC, nil
}

// taggedTablesOfRegion asks by key alone, which covers both styles of tag in one call.
func (c *cloud) taggedTablesOfRegion(ctx context.Context) ([]types.RouteTable, error) {
	tables, err := c.client.routeTables(ctx, ec2.DescribeRouteTablesInput{
		Filters: filter("tag-key", clusterTagPrefix+c.identity.clusterID, legacyClusterTag), MaxResults: aws.Int32(tablePageSize),
	})
	return slices.DeleteFunc(tables, func(table types.RouteTable) bool { return !c.identity.owns(table.Tags) }), err
}

func tableID(table types.RouteTable) string { return aws.ToString(table.RouteTableId) }

func vpcOf(table types.RouteTable) string { return aws.ToString(table.VpcId) }

func listed(tables []types.RouteTable) string { return backend.Listed(backend.Map(tables, tableID)) }

func hasTable(tables []types.RouteTable, id string) bool {
	return slices.ContainsFunc(tables, func(table types.RouteTable) bool { return tableID(table) == id })
}

// destinationOf is empty for a route to a prefix list.
func destinationOf(route types.Route) string {
	return cmp.Or(aws.ToString(route.DestinationCidrBlock), aws.ToString(route.DestinationIpv6CidrBlock))
}

func toRoute(table providers.TableID, destination netip.Prefix, from types.Route) providers.Route {
	route := providers.Route{
		Table:       table,
		Destination: destination,
		Hop:         hopOf(from),
		Target:      providers.VMID(aws.ToString(from.InstanceId)),
		Working:     from.State == types.RouteStateActive,
	}
	switch {
	case from.Origin == types.RouteOriginEnableVgwRoutePropagation, from.Origin == types.RouteOriginAdvertisement:
		route.Rank = learnedRank
	case from.Origin != types.RouteOriginCreateRoute:
	case !route.Working && from.State != types.RouteStateBlackhole:
	case route.Target != "":
		route.Owner = providers.OwnerOfTarget
	case !route.Working && aws.ToString(from.NetworkInterfaceId) != "":
		// Nothing is left of a terminated instance to say whose it was.
		route.Owner, route.TargetGone = providers.OwnerCluster, true
	}
	return route
}

func hopOf(route types.Route) providers.Hop {
	return providers.Hop(cmp.Or(aws.ToStringSlice([]*string{
		route.NetworkInterfaceId, route.GatewayId, route.NatGatewayId, route.VpcPeeringConnectionId,
		route.TransitGatewayId, route.EgressOnlyInternetGatewayId, route.LocalGatewayId, route.CarrierGatewayId,
		route.CoreNetworkArn, route.OdbNetworkArn, route.IpAddress, route.InstanceId,
	})...))
}
