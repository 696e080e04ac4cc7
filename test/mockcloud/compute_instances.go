package mockcloud

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
)

var gceStatuses = map[State]string{
	Starting: "STAGING", Running: "RUNNING", Stopping: "STOPPING",
	Stopped: "TERMINATED", Suspended: "SUSPENDED", Terminating: "STOPPING",
	Suspending: "SUSPENDING", PendingStop: "PENDING_STOP", Repairing: "REPAIRING",
}

func gceStatus(vm *VM) string { return cmp.Or(vm.Status, gceStatuses[vm.State]) }

func instancePath(project, zone, name string) string {
	return "projects/" + project + "/zones/" + zone + "/instances/" + name
}

var gceInstanceListing = computeListing[*VM]{
	kind: "instanceList",
	key:  func(vm *VM) string { return vm.Zone + "/" + vm.Name },
	fields: map[string]func(*VM) string{
		"id":           func(vm *VM) string { return vm.ID },
		"name":         func(vm *VM) string { return vm.Name },
		"zone":         func(vm *VM) string { return zoneLink(vm.Project, vm.Zone) },
		"status":       gceStatus,
		"canIpForward": func(vm *VM) string { return strconv.FormatBool(vm.Forwarding) },
	},
}

func (q *request) instanceJSON(vm *VM) object {
	zone := zoneLink(vm.Project, vm.Zone)
	reply := object{
		"kind": "compute#instance", "id": vm.ID, "name": vm.Name, "status": gceStatus(vm),
		"zone": zone, "selfLink": zone + "/instances/" + vm.Name, "machineType": zone + "/machineTypes/" + vm.Type,
		"canIpForward": vm.Forwarding, "creationTimestamp": timestamp(vm.Created),
	}
	if !vm.Started.IsZero() {
		reply["lastStartTimestamp"] = timestamp(vm.Started)
	}
	nics := make([]object, len(vm.Interfaces))
	for i, nic := range vm.Interfaces {
		nics[i] = interfaceJSON(nic, q.mustNetwork(nic.Network), regionOf(vm.Zone))
	}
	reply["networkInterfaces"] = nics
	return reply
}

func interfaceJSON(nic Interface, network Network, region string) object {
	reply := object{
		"name": nic.ID, "networkIP": nic.IP.String(), "stackType": "IPV4_ONLY",
		"network": linkRoot + networkPath(network), "subnetwork": subnetLink(network.Project, region, nic.Subnet),
	}
	if aliases, _ := byFamily(nic.Ranges); len(aliases) > 0 {
		subnet, _ := first(network.Subnets, func(s Subnet) bool { return s.ID == nic.Subnet })
		reply["aliasIpRanges"] = subnet.rangesJSON(aliases, "subnetworkRangeName")
	}
	if nic.PublicIP.IsValid() {
		reply["accessConfigs"] = []object{{"type": "ONE_TO_ONE_NAT", "name": "external-nat", "natIP": nic.PublicIP.String()}}
	}
	if nic.IPv6.IsValid() {
		reply["stackType"], reply["ipv6AccessType"] = "IPV4_IPV6", "INTERNAL"
		reply["ipv6Address"], reply["internalIpv6PrefixLength"] = nic.IPv6.String(), 96
	}
	if !nic.IP.IsValid() {
		reply["stackType"] = "IPV6_ONLY"
		delete(reply, "networkIP")
	}
	return reply
}

func (q *request) checkZone(zone string) *Error {
	switch {
	case q.zoneIsDown(zone):
		return q.failure(Outage, "")
	case !slices.Contains(q.Layout().Zones, zone) && !slices.Contains(q.zones(), zone):
		return invalidField("zone", zone, "Unknown zone.")
	}
	return nil
}

func getInstance(q *request, r *http.Request, project string) (object, *Error) {
	vm, err := q.findInstance(project, r.PathValue("zone"), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return q.instanceJSON(vm), nil
}

func (q *request) findInstance(project, zone, name string) (*VM, *Error) {
	if err := q.checkZone(zone); err != nil {
		return nil, err
	}
	if !resourceName.MatchString(name) {
		return nil, invalidField("instance", name, "Must be a match of regex '"+resourceName.String()+"'")
	}
	vm := q.instance(project, zone, name)
	if !q.shows(vm) {
		return nil, notFound(instancePath(project, zone, name))
	}
	return vm, nil
}

func (q *request) instancesIn(project string, inZone func(string) bool) (vms []*VM) {
	for vm := range q.allVMs() {
		if q.shows(vm) && vm.Project == project && inZone(vm.Zone) {
			vms = append(vms, vm)
		}
	}
	return vms
}

func listInstances(q *request, r *http.Request, project string) (object, *Error) {
	zone := r.PathValue("zone")
	if err := q.checkZone(zone); err != nil {
		return nil, err
	}
	return serveList(q, gceInstanceListing, q.instancesIn(project, func(z string) bool { return z == zone }), q.instanceJSON)
}

// aggregateInstances always allows partial success, as the current API version does.
func aggregateInstances(q *request, _ *http.Request, project string) (object, *Error) {
	page, reply, err := gceInstanceListing.page(q, q.instancesIn(project, func(z string) bool { return !q.zoneIsDown(z) }))
	if err != nil {
		return nil, err
	}
	found := map[string][]object{}
	for _, vm := range page {
		found[vm.Zone] = append(found[vm.Zone], q.instanceJSON(vm))
	}
	scopes := object{}
	var unreachables []string
	for _, zone := range q.zones() {
		scope := "zones/" + zone
		switch {
		case q.zoneIsDown(zone):
			unreachables = append(unreachables, zoneLink(project, zone))
			scopes[scope] = object{"warning": warning("UNREACHABLE", "The scope '"+scope+"' is unreachable.")}
		case len(found[zone]) == 0:
			scopes[scope] = object{"warning": warning("NO_RESULTS_ON_PAGE", "There are no results for scope '"+scope+"' on this page.")}
		default:
			scopes[scope] = object{"instances": found[zone]}
		}
	}
	reply["kind"], reply["items"] = "compute#instanceAggregatedList", scopes
	if len(unreachables) > 0 {
		reply["unreachables"] = unreachables
	}
	return reply, nil
}

func warning(code, message string) object { return object{"code": code, "message": message} }
