package mockcloud

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var ec2States = map[State]struct {
	code int
	name string
}{
	Starting: {0, "pending"}, Running: {16, "running"}, Terminating: {32, "shutting-down"},
	Terminated: {48, "terminated"}, Stopping: {64, "stopping"}, Stopped: {80, "stopped"},
	Suspending: {64, "stopping"}, Suspended: {80, "stopped"},
}

var ec2StateReasons = map[State]string{
	Stopping: "Client.UserInitiatedShutdown", Stopped: "Client.UserInitiatedShutdown",
	Terminating: "Client.UserInitiatedShutdown", Terminated: "Client.UserInitiatedShutdown",
	Suspending: "Client.UserInitiatedHibernate", Suspended: "Client.UserInitiatedHibernate",
}

var instanceID = regexp.MustCompile(`^i-[0-9a-f]{1,17}$`)

var instanceListing = listing[*VM]{
	idParam: "InstanceId", noun: "instance", notFound: "InvalidInstanceID.NotFound", maxPage: 1000,
	id:   func(vm *VM) string { return vm.ID },
	tags: func(vm *VM) map[string]string { return vm.Tags },
	filters: map[string]func(*VM) []string{
		"instance-id":         func(vm *VM) []string { return one(vm.ID) },
		"instance-state-name": func(vm *VM) []string { return one(ec2States[vm.State].name) },
		"instance-type":       func(vm *VM) []string { return one(vm.Type) },
		"availability-zone":   func(vm *VM) []string { return one(vm.Zone) },
		"private-dns-name":    ofAttached(1, func(vm *VM, _ Interface) string { return vm.Name }),
		"private-ip-address":  ofAttached(1, func(_ *VM, nic Interface) string { return nic.IP.String() }),
		"vpc-id":              ofAttached(1, func(_ *VM, nic Interface) string { return nic.Network }),
		"subnet-id":           ofAttached(1, func(_ *VM, nic Interface) string { return nic.Subnet }),

		"network-interface.network-interface-id": ofAttached(16, func(_ *VM, nic Interface) string { return nic.ID }),
	},
}

// attached leaves out the interfaces of a terminated instance, which went with it.
func attached(vm *VM) []Interface {
	if vm.State == Terminated {
		return nil
	}
	return vm.Interfaces
}

func ofAttached(limit int, field func(*VM, Interface) string) func(*VM) []string {
	return func(vm *VM) []string {
		nics := attached(vm)
		return collect(nics[:min(limit, len(nics))], func(nic Interface) string { return field(vm, nic) })
	}
}

// ownsInstance also leaves out other accounts' instances.
func (q *request) ownsInstance(vm *VM) bool { return q.shows(vm) && vm.Project == awsAccount }

// instances returns the visible instances among ids, or all of them for no IDs.
func (q *request) instances(ids []string) (vms []*VM, err *Error) {
	if len(ids) == 0 {
		if len(q.zonesDown) > 0 {
			return nil, q.failure(Outage, "")
		}
		managed := q.call.Params.Get("IncludeManagedResources") == "true"
		for vm := range q.allVMs() {
			if q.ownsInstance(vm) && (managed || !vm.Managed) {
				vms = append(vms, vm)
			}
		}
	}
	for _, id := range ids {
		switch vm := q.vm(id); {
		case !instanceID.MatchString(id):
			return nil, badRequest("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		case !q.ownsInstance(vm):
		case q.zoneIsDown(vm.Zone):
			return nil, q.failure(Outage, "")
		default:
			vms = append(vms, vm)
		}
	}
	return vms, nil
}

func describeInstances(q *request, d *document) *Error {
	vms, err := q.instances(members(q.call.Params, "InstanceId"))
	if err != nil {
		return err
	}
	page, token, err := instanceListing.page(q, vms)
	if err != nil {
		return err
	}
	list(d, "reservationSet", slices.Collect(slices.Chunk(page, 3)), func(reservation []*VM) {
		d.text("reservationId", "r-"+strings.TrimPrefix(reservation[0].ID, "i-"))
		d.text("ownerId", awsAccount)
		list(d, "instancesSet", reservation, func(vm *VM) { q.writeInstance(d, vm) })
	})
	d.text("nextToken", token)
	return nil
}

func (q *request) writeInstance(d *document, vm *VM) {
	d.text("instanceId", vm.ID)
	d.text("instanceType", vm.Type)
	writeState(d, "instanceState", vm.State)
	if reason := cmp.Or(vm.StateReason, ec2StateReasons[vm.State]); reason != "" {
		d.element("stateReason", func() { d.text("code", reason) })
	}
	d.element("hibernationOptions", func() { d.flag("configured", vm.Hibernates || vm.State == Suspending || vm.State == Suspended) })
	d.time("launchTime", vm.Started)
	d.element("placement", func() {
		d.text("availabilityZone", vm.Zone)
		d.text("availabilityZoneId", zoneID(vm.Zone))
	})
	d.tags(vm.Tags)
	d.element("operator", func() { d.flag("managed", vm.Managed) })
	nics := enis(vm)
	// The order of the reply is not that of the devices.
	slices.Reverse(nics)
	list(d, "networkInterfaceSet", nics, func(nic eni) { q.writeInterface(d, nic) })
	if len(nics) == 0 {
		d.WriteString("<privateDnsName/><dnsName/>")
		return
	}
	primary := vm.Interfaces[0]
	d.text("privateDnsName", vm.Name)
	d.address("privateIpAddress", primary.IP)
	d.address("ipv6Address", primary.IPv6)
	d.text("vpcId", primary.Network)
	d.text("subnetId", primary.Subnet)
	d.flag("sourceDestCheck", !vm.Forwarding)
	if primary.PublicIP.IsValid() {
		d.address("ipAddress", primary.PublicIP)
		d.text("dnsName", "ec2-"+strings.ReplaceAll(primary.PublicIP.String(), ".", "-")+".compute-1.amazonaws.com")
	} else {
		d.WriteString("<dnsName/>")
	}
}

func writeState(d *document, element string, state State) {
	d.element(element, func() {
		d.number("code", ec2States[state].code)
		d.text("name", ec2States[state].name)
	})
}

// eni is an interface with its attachment.
type eni struct {
	Interface
	vm     *VM
	device int
}

func enis(vm *VM) (nics []eni) {
	for device, nic := range attached(vm) {
		nics = append(nics, eni{nic, vm, device})
	}
	return nics
}

func (q *request) writeInterface(d *document, nic eni) {
	d.text("networkInterfaceId", nic.ID)
	d.text("vpcId", nic.Network)
	d.text("subnetId", nic.Subnet)
	d.text("status", "in-use")
	d.address("privateIpAddress", nic.IP)
	d.flag("sourceDestCheck", !q.forwards(nic.vm, nic.device))
	d.element("attachment", func() {
		d.number("deviceIndex", nic.device)
		d.number("networkCardIndex", nic.Card)
		d.text("status", "attached")
		if q.call.Op == "DescribeNetworkInterfaces" {
			d.text("instanceId", nic.vm.ID)
		}
	})
	if nic.PublicIP.IsValid() {
		d.element("association", func() { d.address("publicIp", nic.PublicIP) })
	}
	if nic.IP.IsValid() {
		list(d, "privateIpAddressesSet", append([]netip.Addr{nic.IP}, nic.SecondaryIPs...), func(ip netip.Addr) {
			d.address("privateIpAddress", ip)
			d.flag("primary", ip == nic.IP)
		})
	}
	if nic.IPv6.IsValid() {
		list(d, "ipv6AddressesSet", []netip.Addr{nic.IPv6}, func(ip netip.Addr) { d.address("ipv6Address", ip) })
	}
	v4, v6 := byFamily(nic.Ranges)
	list(d, "ipv4PrefixSet", v4, func(prefix string) { d.text("ipv4Prefix", prefix) })
	list(d, "ipv6PrefixSet", v6, func(prefix string) { d.text("ipv6Prefix", prefix) })
}

func byFamily(ranges []netip.Prefix) (v4, v6 []string) {
	for _, prefix := range ranges {
		if prefix.Addr().Is4() {
			v4 = append(v4, prefix.String())
		} else {
			v6 = append(v6, prefix.String())
		}
	}
	return v4, v6
}

func describeNetworkInterfaces(q *request, d *document) *Error {
	vms, err := q.instances(nil)
	if err != nil {
		return err
	}
	var nics []eni
	for _, vm := range vms {
		nics = append(nics, enis(vm)...)
	}
	return listing[eni]{
		set: "networkInterfaceSet", idParam: "NetworkInterfaceId", maxPage: 1000,
		noun: "networkInterface", notFound: "InvalidNetworkInterfaceID.NotFound",
		id: func(nic eni) string { return nic.ID },
		filters: map[string]func(eni) []string{
			"network-interface-id":   func(nic eni) []string { return one(nic.ID) },
			"attachment.instance-id": func(nic eni) []string { return one(nic.vm.ID) },
			"private-ip-address":     func(nic eni) []string { return one(nic.IP.String()) },
			"private-dns-name":       func(nic eni) []string { return one(nic.vm.Name) },
			"vpc-id":                 func(nic eni) []string { return one(nic.Network) },
		},
	}.serve(q, d, nics, func(nic eni) { q.writeInterface(d, nic) })
}

func describeInstanceTopology(q *request, d *document) *Error {
	ids := members(q.call.Params, "InstanceId")
	if len(ids) > 100 {
		return badRequest("InvalidParameterValue", "A call may name at most 100 instance IDs")
	}
	vms, err := q.instances(ids)
	if err != nil {
		return err
	}
	vms = slices.DeleteFunc(vms, func(vm *VM) bool { return len(vm.Topology) == 0 || vm.State != Running })
	topology := instanceListing
	topology.set, topology.notFound, topology.maxPage = "instanceSet", "", 100
	return topology.serve(q, d, vms, func(vm *VM) {
		d.text("instanceId", vm.ID)
		d.text("instanceType", vm.Type)
		d.text("availabilityZone", vm.Zone)
		d.text("zoneId", zoneID(vm.Zone))
		d.element("networkNodeSet", func() {
			for _, node := range vm.Topology {
				d.text("item", node)
			}
		})
	})
}

func modifyInstanceAttribute(q *request, d *document) *Error {
	vm, err := q.singleHomed(q.call.Params.Get("InstanceId"))
	if err != nil {
		return err
	}
	return q.setSourceDestCheck(d, vm, 0)
}

func modifyNetworkInterfaceAttribute(q *request, d *document) *Error {
	vm, nic, err := q.interfaceByID(q.call.Params.Get("NetworkInterfaceId"))
	if err != nil {
		return err
	}
	return q.setSourceDestCheck(d, vm, nic)
}

func (q *request) setSourceDestCheck(d *document, vm *VM, nic int) *Error {
	check := q.call.Params.Get("SourceDestCheck.Value")
	if q.call.Params.Get("Attribute") == "sourceDestCheck" {
		check = q.call.Params.Get("Value")
	}
	if check != "true" && check != "false" {
		return badRequest("InvalidParameterCombination", "%s", notImplemented("any attribute but sourceDestCheck"))
	}
	if !q.lose {
		vm = vm.clone()
		if nic == 0 {
			vm.Forwarding = check == "false"
		} else {
			vm.Interfaces[nic].Forwarding = check == "false"
		}
		q.putVM(vm)
	}
	d.flag("return", true)
	return nil
}

// singleHomed returns an instance that may stand for its only interface.
func (q *request) singleHomed(id string) (*VM, *Error) {
	switch vm := q.vm(id); {
	case !q.ownsInstance(vm):
		return nil, unknownIDs("InvalidInstanceID.NotFound", "instance", id)
	case vm.State == Terminated:
		return nil, badRequest("IncorrectInstanceState", "The instance '%s' is not in a valid state for this operation.", id)
	case len(vm.Interfaces) > 1:
		return nil, badRequest("InvalidInstanceID",
			"There are multiple interfaces attached to instance '%s'. Please specify an interface ID for the operation instead.", id)
	default:
		return vm, nil
	}
}

func (q *request) interfaceByID(id string) (*VM, int, *Error) {
	vm, nic := q.target(&Route{Interface: id})
	if !q.ownsInstance(vm) {
		return nil, 0, unknownIDs("InvalidNetworkInterfaceID.NotFound", "networkInterface", id)
	}
	return vm, nic, nil
}
