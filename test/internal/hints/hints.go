// Package hints prints the commands that the demo and the lab offer with KEEP=1.
package hints

import (
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/routegate/routegate/test/mockcloud"
)

// A hint without a command is left out.
type hint struct{ title, command string }

// Print writes a curl command for each way to disturb the cloud. They stop or terminate the
// named VM, delete the route for podCIDR, and launch a VM like that one. The
// prefix, if any, goes before each command, to enter the cloud's namespace.
func Print(w io.Writer, cloud *mockcloud.Cloud, prefix, vmName string, podCIDR netip.Prefix) {
	vm, _ := cloud.VM(vmName)
	var route *mockcloud.Route
	if routes := cloud.RoutesTo(podCIDR); len(routes) > 0 {
		route = &routes[0]
	}
	own := callsOf(cloud, vm, route)
	curl := strings.TrimSpace(prefix + " " + curl)
	control := cloud.URL() + "/mock/"
	for _, h := range []hint{
		{"Add a node", own.launch},
		{"Delete the route of " + vmName, own.deleteRoute},
		{"Stop " + vmName, own.stop},
		{"Start it again", own.start},
		{"Terminate it", own.terminate},
		{"Fill the route quota", control + `quotas -d '{"routes":0}'`},
		{"Make room again", control + `quotas -d '{"routes":200}'`},
		{"Cause an outage", control + `faults -d '{"fail":"outage"}'`},
		{"End the outage", control + "faults -X DELETE"},
	} {
		if h.command != "" {
			fmt.Fprintf(w, "  # %s\n  %s %s\n", h.title, curl, h.command)
		}
	}
	fmt.Fprintf(w, "  # Point mockcloud and %s at this cloud (see docs/reference/mockcloud.md)\n  eval \"$(%s %senv)\"\n", own.client, curl, control)
}

const curl = "curl -sS --noproxy '*'"

// DeleteRoute returns the command that deletes a route.
func DeleteRoute(cloud *mockcloud.Cloud, route mockcloud.Route) string {
	return curl + " " + callsOf(cloud, mockcloud.VM{Project: cloud.Layout().Project}, &route).deleteRoute
}

func callsOf(cloud *mockcloud.Cloud, vm mockcloud.VM, route *mockcloud.Route) cloudCalls {
	if cloud.Kind() == mockcloud.GCE {
		return computeCalls(cloud.URL(), vm, route)
	}
	return ec2Calls(cloud.URL(), vm, route)
}

// cloudCalls are curl's arguments for some of the cloud's own calls.
type cloudCalls struct {
	launch, stop, start, terminate, deleteRoute string
	// client is the only one that the environment points at the mock: the other cloud's would reach the real thing.
	client string
}

// The mock wants a credential, and takes any.
const credential = " --oauth2-bearer me"

func ec2Calls(url string, vm mockcloud.VM, route *mockcloud.Route) (calls cloudCalls) {
	call := func(form string) string { return url + credential + " -d 'Action=" + form + "'" }
	var launch strings.Builder
	launch.WriteString("RunInstances&TagSpecification.1.ResourceType=instance")
	for i, key := range slices.Sorted(maps.Keys(vm.Tags)) {
		fmt.Fprintf(&launch, "&TagSpecification.1.Tag.%[1]d.Key=%[2]s&TagSpecification.1.Tag.%[1]d.Value=%[3]s", i+1, key, vm.Tags[key])
	}
	if vm.DualStack {
		launch.WriteString("&Ipv6AddressCount=1")
	}
	calls.client, calls.launch = "aws", call(launch.String())
	calls.stop, calls.start = call("StopInstances&InstanceId.1="+vm.ID), call("StartInstances&InstanceId.1="+vm.ID)
	calls.terminate = call("TerminateInstances&InstanceId.1=" + vm.ID)
	if route != nil {
		key := "DestinationCidrBlock"
		if route.Destination.Addr().Is6() {
			key = "DestinationIpv6CidrBlock"
		}
		calls.deleteRoute = call("DeleteRoute&RouteTableId=" + route.Table + "&" + key + "=" + route.Destination.String())
	}
	return calls
}

func computeCalls(url string, vm mockcloud.VM, route *mockcloud.Route) (calls cloudCalls) {
	project := url + "/compute/v1/projects/" + vm.Project
	instances := project + "/zones/" + vm.Zone + "/instances"
	interfaces := ""
	if vm.DualStack {
		interfaces = `,"networkInterfaces":[{"stackType":"IPV4_IPV6"}]`
	}
	calls.client = "gcloud"
	calls.launch = instances + credential + ` -d '{"name":"added-'$(date +%s)'","canIpForward":true` + interfaces + `}'`
	calls.stop = instances + "/" + vm.Name + "/stop" + credential + " -X POST"
	calls.start = instances + "/" + vm.Name + "/start" + credential + " -X POST"
	calls.terminate = instances + "/" + vm.Name + credential + " -X DELETE"
	if route != nil {
		calls.deleteRoute = project + "/global/routes/" + route.Name + credential + " -X DELETE"
	}
	return calls
}
