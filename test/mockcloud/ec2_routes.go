package mockcloud

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

var ec2Origins = map[Origin]string{Static: "CreateRoute", Local: "CreateRouteTable", Propagated: "EnableVgwRoutePropagation"}

// gatewayFields has the reply's element for each kind of ID that is no "gatewayId".
var gatewayFields = map[string]string{
	"nat": "natGatewayId", "pcx": "vpcPeeringConnectionId", "tgw": "transitGatewayId", "eigw": "egressOnlyInternetGatewayId",
	"lgw": "localGatewayId", "cagw": "carrierGatewayId",
}

func describeRouteTables(q *request, d *document) *Error {
	routes := q.routesByTable()
	for table, moment := range q.staleTables {
		routes[table] = view{q.Cloud, moment}.routesByTable()[table]
	}
	tables := slices.DeleteFunc(slices.Clone(q.tables.at(q.moment)), func(t Table) bool { return slices.Contains(q.hiddenTables, t.ID) })
	destinations := func(t Table) []string {
		return collect(routes[t.ID], func(r *Route) string { return r.Destination.String() })
	}
	return listing[Table]{
		set: "routeTableSet", idParam: "RouteTableId", noun: "routeTable", notFound: "InvalidRouteTableID.NotFound", maxPage: 100,
		id:   func(t Table) string { return t.ID },
		tags: func(t Table) map[string]string { return t.Tags },
		filters: map[string]func(Table) []string{
			"route-table-id":                    func(t Table) []string { return one(t.ID) },
			"vpc-id":                            func(t Table) []string { return one(t.Network) },
			"association.main":                  func(t Table) []string { return one(strconv.FormatBool(t.Main)) },
			"association.subnet-id":             func(t Table) []string { return t.Subnets },
			"association.gateway-id":            func(t Table) []string { return t.Gateways },
			"route.destination-cidr-block":      destinations,
			"route.destination-ipv6-cidr-block": destinations,
		},
	}.serve(q, d, tables, func(t Table) {
		d.text("routeTableId", t.ID)
		d.text("vpcId", t.Network)
		d.text("ownerId", awsAccount)
		d.tags(t.Tags)
		writeTableAssociations(d, t)
		list(d, "routeSet", routes[t.ID], func(route *Route) { q.writeRoute(d, route) })
	})
}

func writeTableAssociations(d *document, t Table) {
	associated := slices.Concat(t.Subnets, t.Gateways)
	if t.Main {
		associated = append(one(""), associated...)
	}
	list(d, "associationSet", associated, func(id string) {
		d.text("routeTableId", t.ID)
		if slices.Contains(t.Gateways, id) {
			d.text("gatewayId", id)
		} else {
			d.text("subnetId", id)
		}
		d.flag("main", id == "")
		d.element("associationState", func() { d.text("state", "associated") })
	})
}

func (q *request) writeRoute(d *document, route *Route) {
	switch {
	case route.PrefixList != "":
		d.text("destinationPrefixListId", route.PrefixList)
	case route.Destination.Addr().Is4():
		d.text("destinationCidrBlock", route.Destination.String())
	default:
		d.text("destinationIpv6CidrBlock", route.Destination.String())
	}
	kind, _, _ := strings.Cut(route.Gateway, "-")
	d.text(cmp.Or(gatewayFields[kind], "gatewayId"), route.Gateway)
	d.text("networkInterfaceId", route.Interface)
	vm, _ := q.target(route)
	if vm != nil {
		d.text("instanceId", vm.ID)
		d.text("instanceOwnerId", vm.Project)
	}
	// A route stays active while its instance is on the way down.
	state := "blackhole"
	if route.Interface == "" || vm != nil && vm.State.GuestRuns() {
		state = "active"
	}
	d.text("state", cmp.Or(route.State, state))
	d.text("origin", ec2Origins[route.Origin])
}

func createRoute(q *request, d *document) *Error {
	old, next, err := q.routeChange()
	switch {
	case err != nil:
		return err
	case old != nil:
		return badRequest("RouteAlreadyExists", "The route identified by %s already exists.", next.Destination)
	case !q.hasRoomFor(next):
		return badRequest("RouteLimitExceeded", "The maximum number of routes has been reached.")
	}
	return q.acknowledge(d, nil, next)
}

func replaceRoute(q *request, d *document) *Error {
	old, next, err := q.routeChange()
	switch {
	case err != nil:
		return err
	case old == nil:
		return badRequest("InvalidParameterValue",
			"There is no route defined for '%s' in the route table. Use CreateRoute instead.", next.Destination)
	}
	return q.acknowledge(d, old, next)
}

func deleteRoute(q *request, d *document) *Error {
	_, old, err := q.routeSlot()
	switch {
	case err != nil:
		return err
	case old == nil:
		return badRequest("InvalidRoute.NotFound",
			"no route with destination-cidr-block %s in route table %s", q.call.Destination, q.call.Table)
	case old.Origin == Local:
		return badRequest("InvalidParameterValue", "cannot remove local route %s in route table %s", old.Destination, old.Table)
	}
	return q.acknowledge(d, old, nil)
}

func (q *request) acknowledge(d *document, old, next *Route) *Error {
	if !q.lose {
		q.swapRoute(q.call.Destination, old, next)
	}
	d.flag("return", true)
	return nil
}

// routeSlot returns the table that a write names, and the route in its place.
// A propagated route or a prefix list's entry does not take the place.
func (q *request) routeSlot() (Table, *Route, *Error) {
	table, ok := q.table(q.call.Table)
	if !ok || q.wrongAccount || slices.Contains(q.hiddenTables, table.ID) {
		return table, nil, unknownIDs("InvalidRouteTableID.NotFound", "routeTable", q.call.Table)
	}
	v4, v6 := q.call.Params.Get("DestinationCidrBlock"), q.call.Params.Get("DestinationIpv6CidrBlock")
	if (v4 == "") == (v6 == "") {
		return table, nil, badRequest("MissingParameter", "The request must contain exactly one of destinationCidrBlock and destinationIpv6CidrBlock")
	}
	if destination := q.call.Destination; !destination.IsValid() || destination.Addr().Is4() != (v4 != "") {
		return table, nil, badRequest("InvalidParameterValue", "Value (%s) for the destination is invalid. This is not a valid CIDR block.", v4+v6)
	}
	old, _ := first(q.routesTo(q.call.Destination), func(r *Route) bool {
		return r.Table == table.ID && r.Origin != Propagated && r.PrefixList == ""
	})
	return table, old, nil
}

func (q *request) routeChange() (old, next *Route, err *Error) {
	table, old, err := q.routeSlot()
	if err != nil {
		return nil, nil, err
	}
	next = &Route{Table: table.ID, Destination: q.call.Destination}
	network := q.mustNetwork(table.Network)
	restricted := anyCovers(network.Ranges, next.Destination) || len(table.Gateways) > 0
	if restricted && !isSubnet(network, next.Destination) {
		return nil, nil, badRequest("InvalidParameterValue", "Route destination doesn't match any subnet CIDR blocks.")
	}
	return old, next, q.aim(next, network)
}

func isSubnet(network Network, prefix netip.Prefix) bool {
	return slices.ContainsFunc(network.Subnets, func(s Subnet) bool { return slices.Contains(s.Ranges, prefix) })
}

// aim gives a route the target that the request names.
func (q *request) aim(route *Route, network Network) (err *Error) {
	form := q.call.Params
	targets := slices.DeleteFunc([]string{
		"InstanceId", "NetworkInterfaceId", "GatewayId", "NatGatewayId",
		"TransitGatewayId", "VpcPeeringConnectionId", "EgressOnlyInternetGatewayId",
	}, func(name string) bool { return form.Get(name) == "" })
	if len(targets) != 1 {
		return badRequest("InvalidParameterCombination", "The request must contain exactly one target")
	}
	var vm *VM
	nic := 0
	switch id := form.Get(targets[0]); targets[0] {
	case "InstanceId":
		if vm, err = q.singleHomed(id); err == nil && vm.State != Running {
			err = badRequest("IncorrectInstanceState", "Instance with state '%s' is not valid for this operation.", ec2States[vm.State].name)
		}
	case "NetworkInterfaceId":
		vm, nic, err = q.interfaceByID(id)
	default:
		route.Gateway = id
		return nil
	}
	if err != nil {
		return err
	}
	route.VM, route.Interface = vm.Name, vm.Interfaces[nic].ID
	if vm.Interfaces[nic].Network != network.ID {
		return badRequest("InvalidParameterValue", "route table %s and interface %s belong to different networks", route.Table, route.Interface)
	}
	return nil
}
