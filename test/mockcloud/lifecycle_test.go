package mockcloud_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestEC2LifeOfAnInstance(t *testing.T) {
	c := newClient(t, mockcloud.AWS)
	changed := c.Changed()
	launch := []string{
		"MaxCount=2", "ClientToken=once", "InstanceType=t3.small", "Placement.AvailabilityZone=us-east-1b", "NetworkInterface.1.Ipv6PrefixCount=1",
		"TagSpecification.1.ResourceType=volume", "TagSpecification.1.Tag.1.Key=disk",
		"TagSpecification.2.ResourceType=instance", "TagSpecification.2.Tag.1.Key=k", "TagSpecification.2.Tag.1.Value=v",
	}
	c.ec2("RunInstances", launch...).expect(http.StatusOK, "t3.small", "2001:db8:0:1:ffff::/80", "2001:db8:0:1:fffe::/80")
	<-changed
	vm := c.VMs()[0]
	c.ec2("RunInstances", launch...).expect(http.StatusOK, vm.ID)
	if len(c.VMs()) != 2 || vm.Zone != "us-east-1b" || vm.Forwarding || !maps.Equal(vm.Tags, map[string]string{"k": "v"}) {
		t.Fatalf("launched %+v", c.VMs())
	}
	id := "InstanceId.1=" + vm.ID
	for _, step := range []struct {
		action string
		state  mockcloud.State
	}{{"StopInstances", mockcloud.Stopped}, {"StartInstances", mockcloud.Running}, {"TerminateInstances", mockcloud.Terminated}} {
		c.ec2(step.action, id).expect(http.StatusOK, vm.ID)
		if now, _ := c.VM(vm.ID); now.State != step.state {
			t.Errorf("after %s the state is %s", step.action, now.State)
		}
	}
	c.ec2("StartInstances", id).expect(http.StatusBadRequest, "IncorrectInstanceState")
	c.ec2("StopInstances", "InstanceId.1=i-1").expect(http.StatusBadRequest, "InvalidInstanceID.NotFound")
	c.ec2("TerminateInstances").expect(http.StatusBadRequest, "No instances")
	c.ec2("RunInstances", "SubnetId=subnet-1").expect(http.StatusBadRequest, "InvalidSubnetID.NotFound")
	c.ec2("RunInstances", "Placement.AvailabilityZone=mars-1a").expect(http.StatusBadRequest, "mars-1a")
	c.ec2("RunInstances", "MaxCount=101").expect(http.StatusBadRequest, "MaxCount")
	c.AddNetwork(mockcloud.Network{ID: "vpc-2", Subnets: []mockcloud.Subnet{
		{ID: "subnet-2", Zone: "us-east-1a", Ranges: []netip.Prefix{netip.MustParsePrefix("172.16.0.0/28")}},
	}})
	c.ec2("RunInstances", "SubnetId=subnet-2", "MaxCount=13").expect(http.StatusBadRequest, "InsufficientFreeAddressesInSubnet")
}

func TestComputeLifeOfAnInstance(t *testing.T) {
	c := newClient(t, mockcloud.GCE)
	c.AddSecondaryRange(c.Layout().Subnets[0], "pods", netip.MustParsePrefix("10.244.0.0/23"))
	const instances = "zones/us-central1-b/instances"
	insert := func(name, alias string) reply {
		return c.compute(http.MethodPost, instances, fmt.Sprintf(`{"name":%q,"canIpForward":true,"networkInterfaces":[{"network":"global/networks/default",`+
			`"stackType":"IPV4_IPV6","aliasIpRanges":[{"ipCidrRange":%q,"subnetworkRangeName":"pods"}]}]}`, name, alias))
	}
	operation := insert("a", "/24").expect(http.StatusOK).find(operationName)
	c.compute(http.MethodPost, "zones/us-central1-b/operations/"+operation+"/wait", "").expect(http.StatusOK, "DONE", `!"error"`)
	c.get("global/operations/" + operation).expect(http.StatusNotFound)
	c.get(instances+"/a").expect(http.StatusOK, "RUNNING", `"canIpForward":true`, "ipv6Address", podCIDR.String())

	insert("a", "/24").expect(http.StatusConflict, "alreadyExists")
	insert("B", "/24").expect(http.StatusBadRequest, "resource.name")
	for _, alias := range []string{podCIDR.String(), "10.245.0.0/24", "/23", "/33", "/x"} {
		insert("b", alias).expect(http.StatusBadRequest, "aliasIpRanges")
	}
	c.compute(http.MethodPost, instances, `{"name":"b","networkInterfaces":[{"network":"global/networks/none"}]}`).expect(http.StatusNotFound, "none")
	c.compute(http.MethodPost, "zones/mars-a/instances", `{"name":"b"}`).expect(http.StatusBadRequest, "Unknown zone")

	c.compute(http.MethodPost, instances+"/a/stop", "").expect(http.StatusOK)
	c.get(instances+"/a").expect(http.StatusOK, "TERMINATED")
	c.compute(http.MethodPost, instances+"/a/start", "").expect(http.StatusOK)
	c.expectRouted("a", true)
	c.compute(http.MethodDelete, instances+"/a", "").expect(http.StatusOK)
	c.compute(http.MethodDelete, instances+"/a", "").expect(http.StatusNotFound)
}

func TestAVMGetsPacketsUntilItIsDown(t *testing.T) {
	for state, tc := range map[string]struct {
		aws, gce string
		routed   bool
	}{
		"pending-stop":  {"", "PENDING_STOP", true},
		"stopping":      {"stopping", "STOPPING", true},
		"suspending":    {"stopping", "SUSPENDING", true},
		"shutting-down": {"shutting-down", "STOPPING", true},
		"stopped":       {"stopped", "TERMINATED", false},
		"suspended":     {"stopped", "SUSPENDED", false},
		"repairing":     {"", "REPAIRING", false},
	} {
		t.Run(state, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
				c.AddRoute(mockcloud.Route{Destination: podCIDR, VM: vm.Name})
				answer := c.send(http.MethodPost, "/mock/state", fmt.Sprintf(`{"vm":%q,"state":%q}`, vm.Name, state))
				switch {
				case c.Kind() == mockcloud.GCE:
					c.vms("").expect(http.StatusOK, `"status":"`+tc.gce+`"`)
					c.routes().expect(http.StatusOK, "NEXT_HOP_NOT_RUNNING", "!NOT_FOUND")
				case tc.aws == "":
					answer.expect(http.StatusBadRequest, "no state of this cloud")
					return
				default:
					c.vms("").expect(http.StatusOK, "<name>"+tc.aws+"</name>")
					c.routes().expect(http.StatusOK, vm.ID, map[bool]string{true: "!blackhole", false: "blackhole"}[tc.routed])
				}
				c.expectRouted(vm.Name, tc.routed)
			})
		})
	}
}

func TestEC2StartsNoInstanceThatIsOnItsWayDown(t *testing.T) {
	c := newClient(t, mockcloud.AWS)
	for _, state := range []mockcloud.State{mockcloud.Stopping, mockcloud.Terminating} {
		id := "InstanceId.1=" + c.AddVM(mockcloud.VM{State: state}).ID
		c.ec2("StartInstances", id).expect(http.StatusBadRequest, "IncorrectInstanceState")
		c.ec2("TerminateInstances", id).expect(http.StatusOK, "terminated")
	}
}

func TestARouteByAddressFollowsTheAddress(t *testing.T) {
	c := newClient(t, mockcloud.GCE)
	address := c.AddVM(mockcloud.VM{Name: "a", Forwarding: true}).Interfaces[0].IP
	c.AddRoute(mockcloud.Route{Destination: podCIDR, IP: address})
	c.routes().expect(http.StatusOK, `"nextHopIp":"`+address.String(), "!NEXT_HOP_")
	c.SetState("a", mockcloud.Stopped)
	c.routes().expect(http.StatusOK, "NEXT_HOP_NOT_RUNNING", "!NOT_ASSIGNED")
	c.SetState("a", mockcloud.Terminated)
	c.routes().expect(http.StatusOK, "NEXT_HOP_ADDRESS_NOT_ASSIGNED", "!NOT_FOUND")
	c.AddVM(mockcloud.VM{Name: "b", Forwarding: true, Interfaces: []mockcloud.Interface{{IP: address}}})
	c.routes().expect(http.StatusOK, "!NEXT_HOP_")
	c.expectRouted("b", true)
}

func TestControlAPI(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		c.Inject(mockcloud.Fault{On: mockcloud.RouteDeletes, Fail: mockcloud.Internal})
		c.send(http.MethodPost, "/mock/faults", `{"fail":"outage"}`).expect(http.StatusOK, `"id":1`)
		c.routes().expect(http.StatusServiceUnavailable)
		c.send(http.MethodDelete, "/mock/faults", "").expect(http.StatusOK, `"hits":1`)
		c.remove(podCIDR.String()).expect(http.StatusInternalServerError) // The host's own fault stays.

		c.send(http.MethodPost, "/mock/quotas", `{"perMinute":{"route-reads":1}}`).expect(http.StatusOK)
		c.routes().expect(http.StatusOK)
		c.routes()
		c.create(vm, podCIDR.String()).expect(http.StatusOK)
		c.send(http.MethodGet, "/mock/calls?op=route-reads", "").expect(http.StatusOK, `"result":"ok"`, "LimitExceeded", "!"+vm.Name)
		c.send(http.MethodGet, "/mock/routed?vm=node-a&cidr="+podCIDR.String(), "").expect(http.StatusOK, `"routed":true`)
		c.send(http.MethodGet, "/mock/config", "").expect(http.StatusOK, c.Config())

		c.send(http.MethodPost, "/mock/faults", `{"fial":"outage"}`).expect(http.StatusBadRequest, "fial")
		c.send(http.MethodGet, "/mock/nothing", "").expect(http.StatusNotFound, "does not implement")
	})
}
