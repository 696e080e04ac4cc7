package mockcloud

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxLaunch bounds one RunInstances.
const maxLaunch = 100

// runInstances launches MaxCount instances, which run at once. As on EC2, they
// have only the tags that the call gives them, and their source/destination check is on.
func runInstances(q *request, d *document) *Error {
	form := q.call.Params
	count, countErr := strconv.Atoi(cmp.Or(form.Get("MaxCount"), "1"))
	if countErr != nil || count < 1 || count > maxLaunch {
		return badRequest("InvalidParameterValue", "MaxCount must be from 1 to %d in mockcloud", maxLaunch)
	}
	subnet, err := q.launchSubnet(form)
	if err != nil {
		return err
	}
	if !q.hasAddresses(subnet.Subnet, count) {
		return badRequest("InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet '%s'", subnet.ID)
	}
	token := form.Get("ClientToken")
	vms, repeated := q.launched[token]
	for !repeated && len(vms) < count {
		vms = append(vms, q.launch(form, subnet))
	}
	if token != "" {
		q.launched[token] = vms
	}
	d.text("reservationId", "r-"+strings.TrimPrefix(vms[0].ID, "i-"))
	d.text("ownerId", awsAccount)
	list(d, "instancesSet", vms, func(vm VM) { q.writeInstance(d, &vm) })
	return nil
}

// interfaceParam reads a parameter that RunInstances takes for the instance or for its first interface.
func interfaceParam(form url.Values, name string) string {
	return cmp.Or(form.Get(name), form.Get("NetworkInterface.1."+name))
}

func (q *request) launchSubnet(form url.Values) (placedSubnet, *Error) {
	id, zone := interfaceParam(form, "SubnetId"), form.Get("Placement.AvailabilityZone")
	subnet, ok := first(q.subnets(), func(s placedSubnet) bool { return cmp.Or(id, s.ID) == s.ID && cmp.Or(zone, s.Zone) == s.Zone })
	switch {
	case form.Has("NetworkInterface.2.DeviceIndex"):
		return subnet, badRequest("Unsupported", "%s", notImplemented("a launch with several interfaces"))
	case ok:
		return subnet, nil
	case zone == "":
		return subnet, unknownIDs("InvalidSubnetID.NotFound", "subnet", id)
	default:
		return subnet, badRequest("InvalidParameterValue", "The availability zone '%s' has no such subnet", zone)
	}
}

func (q *request) launch(form url.Values, subnet placedSubnet) VM {
	asked := func(name string) bool { return cmp.Or(interfaceParam(form, name), "0") != "0" }
	nic := Interface{Network: subnet.network, Subnet: subnet.ID}
	if within, ok := first(subnet.Ranges, func(p netip.Prefix) bool { return p.Addr().Is6() }); ok && asked("Ipv6PrefixCount") {
		if prefix, free := q.present().freeRange(within, 80); free {
			nic.Ranges = []netip.Prefix{prefix}
		}
	}
	return q.addVM(&VM{
		Zone: subnet.Zone, Type: form.Get("InstanceType"), DualStack: asked("Ipv6AddressCount"),
		Interfaces: []Interface{nic}, Tags: instanceTags(form),
	})
}

func instanceTags(form url.Values) map[string]string {
	tags := map[string]string{}
	for name := range form {
		spec, _, _ := strings.Cut(name, ".Tag.")
		if tag, isKey := strings.CutSuffix(name, ".Key"); isKey && form.Get(spec+".ResourceType") == "instance" {
			tags[form.Get(name)] = form.Get(tag + ".Value")
		}
	}
	return tags
}

// changeState answers StartInstances, StopInstances and TerminateInstances, which take effect at once.
func changeState(state State) action {
	return func(q *request, d *document) *Error {
		ids := members(q.call.Params, "InstanceId")
		if len(ids) == 0 {
			return badRequest("InvalidParameterCombination", "No instances specified")
		}
		vms, err := q.instances(ids)
		if err == nil {
			vms, err = instanceListing.pick(vms, ids)
		}
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(vms, func(vm *VM) bool { return !canBecome(vm.State, state) }); i >= 0 {
			return badRequest("IncorrectInstanceState", "The instance '%s' is not in a valid state for this operation.", vms[i].ID)
		}
		list(d, "instancesSet", vms, func(vm *VM) {
			d.text("instanceId", vm.ID)
			writeState(d, "previousState", vm.State)
			writeState(d, "currentState", state)
			if !q.lose {
				q.updateVM(vm, func(vm *VM) { vm.State = state })
			}
		})
		return nil
	}
}

// canBecome reports whether EC2 takes the request: a termination is final, and a start must wait for a stop to finish.
func canBecome(from, to State) bool {
	switch from {
	case Terminating, Terminated:
		return to == Terminated
	case Stopping, Suspending:
		return to != Running
	default:
		return true
	}
}
