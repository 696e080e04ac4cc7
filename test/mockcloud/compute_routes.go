package mockcloud

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	resourceName = regexp.MustCompile(`^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$`)
	instanceLink = regexp.MustCompile(`(?:^|/)(?:projects/([^/]+)/)?zones/([^/]+)/instances/([^/]+)$`)
	networkLink  = regexp.MustCompile(`(?:^|/)(?:projects/([^/]+)/)?global/networks/([^/]+)$`)
)

func routePath(project, name string) string { return "projects/" + project + "/global/routes/" + name }

func (q *request) routeJSON(route *Route) object {
	network := q.mustNetwork(route.Table)
	project := linkRoot + "projects/" + network.Project
	reply := object{
		"kind": "compute#route", "id": gceID(route.serial), "name": route.Name, "description": route.Description,
		"creationTimestamp": timestamp(route.Created), "selfLink": linkRoot + routePath(network.Project, route.Name),
		"network": linkRoot + networkPath(network), "destRange": route.Destination.String(), "priority": *route.Priority,
	}
	if len(route.Tags) > 0 {
		reply["tags"] = route.Tags
	}
	switch kind, name, _ := strings.Cut(route.Gateway, "/"); {
	case route.Origin == Local:
		reply["nextHopNetwork"] = reply["network"]
	case route.VM != "":
		reply["nextHopInstance"] = linkRoot + instancePath(network.Project, route.Zone, route.VM)
	case route.IP.IsValid():
		reply["nextHopIp"] = route.IP.String()
	case kind == "peerings":
		reply["nextHopPeering"] = name
	case kind == "vpnTunnels":
		reply["nextHopVpnTunnel"] = project + "/regions/" + q.Layout().Region + "/" + route.Gateway
	case kind == "forwardingRules":
		reply["nextHopIlb"] = project + "/regions/" + q.Layout().Region + "/" + route.Gateway
	default:
		reply["nextHopGateway"] = project + "/global/gateways/" + route.Gateway
	}
	if warnings := q.routeWarnings(route); len(warnings) > 0 {
		reply["warnings"] = warnings
	}
	return reply
}

func (v view) routeWarnings(route *Route) (warnings []object) {
	if route.VM == "" && !route.IP.IsValid() {
		return nil
	}
	warn := func(when bool, code, message string) {
		if when {
			warnings = append(warnings, warning("NEXT_HOP_"+code, message))
		}
	}
	vm, nic := v.target(route)
	warn(vm == nil && route.VM == "", "ADDRESS_NOT_ASSIGNED", "The next hop address is not assigned to an instance.")
	warn(vm == nil && route.VM != "", "INSTANCE_NOT_FOUND", "The next hop instance does not exist.")
	if vm != nil {
		warn(nic < 0, "INSTANCE_NOT_ON_NETWORK", "The next hop instance is not on the route's network.")
		warn(!vm.Forwarding, "CANNOT_IP_FORWARD", "The next hop instance cannot forward IP traffic.")
		// The warning goes by the status, so it comes while a stopping VM still gets packets.
		warn(vm.State != Running, "NOT_RUNNING", "The next hop instance is not running.")
		warn(nic >= 0 && route.Destination.Addr().Is6() && !vm.Interfaces[nic].IPv6.IsValid(),
			"INSTANCE_HAS_NO_IPV6_INTERFACE", "The next hop instance has no IPv6 interface on the route's network.")
	}
	return warnings
}

func listRoutes(q *request, _ *http.Request, project string) (object, *Error) {
	links := map[string]string{}
	for _, network := range q.networks {
		if network.Project == project && !q.wrongAccount {
			links[network.ID] = linkRoot + networkPath(network)
		}
	}
	routes := slices.DeleteFunc(slices.Collect(q.allRoutes()), func(r *Route) bool { return links[r.Table] == "" })
	name := func(r *Route) string { return r.Name }
	return serveList(q, computeListing[*Route]{kind: "routeList", key: name, fields: map[string]func(*Route) string{
		"name":        name,
		"description": func(r *Route) string { return r.Description },
		"network":     func(r *Route) string { return links[r.Table] },
		"destRange":   func(r *Route) string { return r.Destination.String() },
		"priority":    func(r *Route) string { return strconv.Itoa(*r.Priority) },
	}}, routes, q.routeJSON)
}

func (v view) namedRoute(project, name string) *Route {
	for route := range v.allRoutes() {
		if route.Name == name && v.mustNetwork(route.Table).Project == project {
			return route
		}
	}
	return nil
}

func getRoute(q *request, r *http.Request, project string) (object, *Error) {
	route := q.namedRoute(project, r.PathValue("name"))
	if route == nil || q.wrongAccount {
		return nil, notFound(routePath(project, r.PathValue("name")))
	}
	return q.routeJSON(route), nil
}

// routeBody is the body of routes.insert.
type routeBody struct {
	Name            string   `json:"name"`
	Description     string   `json:"description"`
	Network         string   `json:"network"`
	DestRange       string   `json:"destRange"`
	Priority        *int     `json:"priority"`
	Tags            []string `json:"tags"`
	NextHopInstance string   `json:"nextHopInstance"`
	NextHopIP       string   `json:"nextHopIp"`
	NextHopGateway  string   `json:"nextHopGateway"`
}

func (c *Cloud) insertRoute(w http.ResponseWriter, r *http.Request) {
	var body routeBody
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		writeJSON(w, nil, badRequest("parseError", "Invalid JSON payload received. %v", err))
		return
	}
	call := Call{Op: "routes.insert", Table: lastSegment(body.Network)}
	call.Destination, _ = netip.ParsePrefix(body.DestRange)
	permissions := []string{"compute.routes.create", "compute.networks.updatePolicy"}
	if body.NextHopInstance != "" {
		call.VMs = one(lastSegment(body.NextHopInstance))
		permissions = append(permissions, "compute.instances.use")
	}
	c.serveWrite(w, r, call, permissions, resource{"global", "routes/" + body.Name}, func(q *request, project string) (effect, *Error) {
		route, err := q.parseRoute(project, body)
		if err != nil {
			return nil, err
		}
		if q.namedRoute(project, route.Name) != nil {
			return nil, errorf(http.StatusConflict, "alreadyExists", "The resource '%s' already exists", routePath(project, route.Name))
		}
		return func(op *operation) *Error {
			if !c.hasRoomFor(route) {
				return errorf(http.StatusForbidden, quotaExceeded, "Quota '%s' exceeded.  Limit: %d.0 globally.", routeQuotaName, c.quotaOf(route.Table))
			}
			op.warnings = c.present().routeWarnings(route)
			if !q.lose {
				c.swapRoute(route.Destination, nil, route)
			}
			return nil
		}, nil
	})
}

func (q *request) parseRoute(project string, body routeBody) (*Route, *Error) {
	route := &Route{
		Name: body.Name, Description: body.Description, Destination: q.call.Destination,
		Priority: cmp.Or(body.Priority, new(defaultPriority)), Tags: body.Tags,
	}
	link := networkLink.FindStringSubmatch(cmp.Or(body.Network, "global/networks/default"))
	switch {
	case !resourceName.MatchString(body.Name):
		return nil, invalidField("resource.name", body.Name, "Must be a match of regex '"+resourceName.String()+"'")
	case !route.Destination.IsValid() || route.Destination != route.Destination.Masked():
		return nil, invalidField("resource.destRange", body.DestRange, "Must be a CIDR address range.")
	case *route.Priority < 0 || *route.Priority > 65535:
		return nil, invalidField("resource.priority", strconv.Itoa(*route.Priority), "Must be from 0 to 65535")
	case link == nil:
		return nil, invalidField("resource.network", body.Network, "The URL is malformed.")
	case !q.sameProject(link[1], project):
		return nil, invalidField("resource.network", body.Network, "Cross-project references for this resource type are not allowed.")
	}
	network, err := q.networkIn(project, link[2])
	if err != nil {
		return nil, err
	}
	route.Table = network.ID
	if anyCovers(network.reserved, route.Destination) {
		return nil, invalidField("resource.destRange", body.DestRange, "It overlaps with a reserved internal range.")
	}
	for other := range q.allRoutes() {
		if other.Origin != Static && other.Table == route.Table && covers(other.Destination, route.Destination) {
			return nil, invalidField("resource.destRange", body.DestRange,
				"It hides the address space of the network or of a peer ("+other.Destination.String()+").")
		}
	}
	return route, q.parseNextHop(route, project, body)
}

// sameProject accepts a link that leaves the project out.
func (q *request) sameProject(linked, project string) bool {
	id, _ := q.project(cmp.Or(linked, project))
	return id == project
}

func (q *request) parseNextHop(route *Route, project string, body routeBody) *Error {
	hops := slices.DeleteFunc([]string{body.NextHopInstance, body.NextHopIP, body.NextHopGateway}, func(s string) bool { return s == "" })
	switch {
	case len(hops) != 1:
		return badRequest("invalid", "Exactly one next hop must be specified.")
	case body.NextHopGateway != "":
		route.Gateway = lastSegment(body.NextHopGateway)
		return nil
	case body.NextHopIP != "":
		route.IP, _ = netip.ParseAddr(body.NextHopIP)
		host := netip.PrefixFrom(route.IP, route.IP.BitLen())
		inSubnet := slices.ContainsFunc(q.mustNetwork(route.Table).Subnets, func(s Subnet) bool { return anyCovers(s.Ranges, host) })
		if !inSubnet || route.IP.Is4() != route.Destination.Addr().Is4() {
			return invalidField("resource.nextHopIp", body.NextHopIP, "Must be an address of the destination's family in a subnet of the network.")
		}
		return nil
	}
	invalid := func(why string) *Error { return invalidField("resource.nextHopInstance", body.NextHopInstance, why) }
	link := instanceLink.FindStringSubmatch(body.NextHopInstance)
	if link == nil {
		return invalid("The URL is malformed.")
	}
	route.Zone, route.VM = link[2], link[3]
	switch vm, nic := q.target(route); {
	case !q.sameProject(link[1], project):
		return invalid("Cross-project references for this resource type are not allowed.")
	case !q.shows(vm):
		return notFound(instancePath(project, route.Zone, route.VM))
	case nic < 0:
		return invalid("The instance has no interface in the route's network.")
	case route.Destination.Addr().Is6() && !vm.Interfaces[nic].IPv6.IsValid():
		return invalid("An IPv6 route needs an instance with an IPv6 interface.")
	}
	return nil
}

func (c *Cloud) deleteNamedRoute(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	call := Call{Op: "routes.delete"}
	c.mu.Lock()
	owner, _ := c.project(r.PathValue("project"))
	if route := c.present().namedRoute(owner, name); route != nil {
		call.Table, call.Destination = route.Table, route.Destination
	}
	c.mu.Unlock()
	c.serveWrite(w, r, call, one("compute.routes.delete"), resource{"global", "routes/" + name}, func(q *request, project string) (effect, *Error) {
		route := q.namedRoute(project, name)
		if route == nil || q.wrongAccount {
			return nil, notFound(routePath(project, name))
		}
		if route.Origin != Static {
			return nil, badRequest("badRequest", "The local route cannot be deleted.")
		}
		return func(*operation) *Error {
			if !q.lose {
				c.swapRoute(route.Destination, route, nil)
			}
			return nil
		}, nil
	})
}
