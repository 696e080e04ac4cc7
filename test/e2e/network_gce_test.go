package e2e

import (
	"testing"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestRoutesHaveTheVendorsFormInAnyZone(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start()
		for i, zone := range append(s.Cloud.Layout().Zones, "europe-west1-b") {
			vm := s.AddVM(mockcloud.VM{Zone: zone})
			// A Node may be named by its VM's full DNS name.
			spec := cluster.NodeSpec{Name: vm.Name + ".c.mock-project.internal", PodCIDRs: texts(fixedRange(i))}
			if i == 3 {
				spec.ProviderID = vm.ProviderID // Names are looked up only in the region.
			}
			node := s.register(vm, spec)
			s.awaitUsable(node)
			route := s.Cloud.RoutesTo(fixedRange(i))[0]
			if route.Name != "mock-"+string(node.UID) || route.Description != "k8s-node-route" ||
				*route.Priority != 1000 || route.VM != vm.Name || len(route.Tags) > 0 {
				s.t.Errorf("the route of the Node with UID %s is %#v", node.UID, route)
			}
		}
		s.idle()
		s.expectCalls(mockcloud.RouteWrites, 4)
	})
}

func TestSharedVPC(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		vm := s.AddVM(mockcloud.VM{Name: "node-a", Project: "service-project"})
		layout := s.Cloud.Layout()
		s.start("--stale-read-window=0s", "--cloud-config="+s.file("shared.conf", "[global]\napi-endpoint = "+s.Cloud.URL()+"/compute/v1/"+
			"\nproject-id = service-project\nnetwork-project-id = "+layout.Project+
			"\nnetwork-name = "+layout.Network+"\nlocal-zone = "+layout.Zones[0]+"\n"))
		node := s.joinVM(vm, fixedRange(0))
		s.awaitUsable(node)

		// A successor has another address, and so does not inherit the route.
		s.Cloud.ReplaceVM(vm.Name, mockcloud.VM{Forwarding: true})
		s.awaitExactRoutes(node)

		s.deleteNode(node)
		s.awaitNoRoute(fixedRange(0))
	})
}

func TestVMThatCannotForwardStaysGated(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		s.start()
		node := s.joinVM(s.Cloud.AddVM(mockcloud.VM{Name: "node-a"}))
		s.awaitGated(node, plan.CauseForwardingOff, "canIpForward")
		s.idle()
		s.expectStillGated(node)
		s.Cloud.UpdateVM(node.Name, func(vm *mockcloud.VM) { vm.Forwarding = true })
		s.awaitUsable(node)
	})
}

func TestRivalRouteKeepsTheGateClosed(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		other := s.AddVM(mockcloud.VM{Name: "other"}).Name
		rivals := []mockcloud.Route{
			{Name: "equal-cost", VM: other},
			{Name: "preferred", VM: other, Priority: new(10)},
			{Name: "for-some-senders", VM: other, Tags: []string{"db"}},
		}
		// Every read shows the rivals. For one that comes after a read, see TestRouteMadeBesideAVPNsIsGivenUp.
		for i, rival := range rivals {
			rival.Destination = fixedRange(i)
			s.Cloud.AddRoute(rival)
		}
		s.start()
		for i, rival := range rivals {
			node := s.join("node-"+rival.Name, fixedRange(i))
			s.awaitGated(node, plan.CauseForeignRoute, rival.Name)
			s.expectStillGated(node)
		}
		s.Cloud.AddRoute(mockcloud.Route{Name: "standby", Destination: fixedRange(9), VM: other, Priority: new(2000)})
		s.awaitUsable(s.join("unrivalled", fixedRange(9)))
		s.expectCalls(mockcloud.RouteDeletes, 0)
	})
}

func TestErrorInsideAnOperationIsRead(t *testing.T) {
	on(t, mockcloud.GCE, func(s *scenario) {
		// Without an HTTP status, the SDK itself reports no error.
		failure := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Error: &mockcloud.Error{
			InOperation: true, Code: "CONDITION_NOT_MET", Message: "A policy of the organisation forbids this route",
		}})
		s.start()
		node := s.join("node-a")
		s.awaitGated(node, plan.CauseCloudWriteFailed, "policy of the organisation")
		failure.Lift()
		s.awaitUsable(node)
	})
}
