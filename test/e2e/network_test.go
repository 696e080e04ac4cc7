package e2e

import (
	"net/netip"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/mockcloud"
)

var ipv6Range = netip.MustParsePrefix("fd00:10:0:1::/64")

func TestIPv6AndDualStack(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		hold := s.Cloud.Inject(mockcloud.Fault{Destination: ipv6Range, Hold: true})
		s.start("--stale-read-window=0s")
		dual := s.joinVM(s.AddVM(mockcloud.VM{DualStack: true}), fixedRange(0), ipv6Range)
		only6 := s.joinVM(s.AddVM(mockcloud.VM{DualStack: true}), netip.MustParsePrefix("fd00:10:0:2::/64"))
		s.awaitUsable(only6)
		s.await("the IPv4 route", func() bool { return len(s.Cloud.RoutesTo(fixedRange(0))) == 1 })
		s.idle()
		s.expectStillGated(dual)

		hold.Lift()
		s.awaitUsable(dual)
		s.idle()
		s.expectCalls(mockcloud.RouteWrites, 3)

		s.deleteNode(dual)
		s.awaitNoRoute(fixedRange(0), ipv6Range)
	})
}

func TestRangeThatTheVMOwnsNeedsNoRoute(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start()
		alias := netip.MustParsePrefix("10.0.9.0/28")
		vm := s.Cloud.AddVM(mockcloud.VM{DualStack: true, Interfaces: []mockcloud.Interface{{Ranges: []netip.Prefix{alias}}}})
		ranges := []netip.Prefix{alias}
		if !s.onAWS() {
			ranges = append(ranges, netip.PrefixFrom(vm.Interfaces[0].IPv6, 112))
		}
		s.awaitUsable(s.joinVM(vm, ranges...))
		s.expectCalls(mockcloud.Writes, 0)
	})
}

func TestOtherRoutesAreNeverTouched(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		untagged := map[string]string{}
		nat := s.Cloud.AddVM(mockcloud.VM{Name: "nat", Forwarding: true, Tags: untagged})
		vpn := s.Cloud.AddVM(mockcloud.VM{Name: "vpn", State: mockcloud.Stopped, Tags: untagged})
		blue := s.Cloud.AddVM(mockcloud.VM{Name: "blue", Forwarding: true, Tags: mockcloud.ClusterTags(s.ClusterName + "-2")})
		peering := map[bool]string{true: "pcx-1", false: "peerings/partner"}[s.onAWS()]
		others := []mockcloud.Route{
			{Destination: netip.MustParsePrefix("0.0.0.0/0"), VM: nat.Name},
			{Destination: netip.MustParsePrefix("192.168.50.0/24"), VM: vpn.Name},
			{Destination: netip.MustParsePrefix("172.16.0.0/12"), Gateway: peering, Origin: mockcloud.Propagated},
			// These lie around or inside the cluster's range.
			{Destination: netip.MustParsePrefix("10.244.0.0/15"), VM: vpn.Name},
			{Destination: fixedRange(0), Gateway: s.gateway()},
			{Destination: fixedRange(1), VM: nat.Name, Name: s.ClusterName + "-by-hand"},
			{Destination: fixedRange(2), VM: blue.Name, Name: s.ClusterName + "-2-" + string(newUID()), Description: "k8s-node-route"},
		}
		for _, route := range others {
			s.Cloud.AddRoute(route)
		}
		s.seedDeadRoute(fixedRange(3))
		s.start("--stale-read-window=0s")
		s.inService(2)
		s.awaitNoRoute(fixedRange(3))
		s.idle()
		for _, route := range others {
			s.expectNoWritesTo(route.Destination)
		}
	})
}

func TestForeignRouteInTheWayIsNamedAndLeft(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		half := netip.PrefixFrom(fixedRange(1).Addr(), 25)
		s.Cloud.AddRoute(mockcloud.Route{Destination: fixedRange(0), Gateway: s.gateway()})
		s.Cloud.AddRoute(mockcloud.Route{Destination: half, Gateway: s.gateway()})
		s.start("--stale-read-window=0s")
		whole, part := s.join("whole", fixedRange(0)), s.join("part", fixedRange(1))
		s.awaitGated(whole, plan.CauseForeignRoute, fixedRange(0).String())
		s.awaitGated(part, plan.CauseForeignRoute, half.String())
		s.inService(1)
		s.expectNoWritesTo(fixedRange(0), half)
		s.expectStillGated(whole, part)

		s.removeRoutesTo(fixedRange(0))
		s.removeRoutesTo(half)
		s.awaitUsable(whole, part)
	})
}

func TestNoRouteIsMadeOutsideTheClustersRange(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start()
		node := s.join("node-a", netip.MustParsePrefix("10.245.1.0/24"))
		s.awaitGated(node, plan.CauseOutsideCluster, "10.245.1.0/24")
		s.idle()
		s.expectCalls(mockcloud.Writes, 0)
	})
}

func TestRangeOfADeadNodeIsRepointed(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.seedDeadRoute(fixedRange(0))
		heir := s.join("heir", fixedRange(0))
		s.start()
		s.awaitExactRoutes(heir)
		if s.onAWS() {
			s.expectCalls("ReplaceRoute", 1)
			s.expectCalls(mockcloud.RouteWrites, 1)
		}
	})
}

func TestTwoClaimsToOneRangeCauseNoTugOfWar(t *testing.T) {
	onBothClouds(t, func(s *scenario) {
		s.start("--stale-read-window=0s", "--gate-grace-period=0s")
		first := s.join("node-b", fixedRange(0))
		s.awaitUsable(first)
		since := time.Now()
		second := s.join("node-a", fixedRange(0))
		s.awaitGated(second, plan.CauseDuplicateRange, first.Name)
		s.awaitEvent(second, string(plan.CauseDuplicateRange))
		s.idle()
		s.expectUndisturbed(since, first)
		s.expectCalls(mockcloud.RouteWrites, 1)

		s.deleteNode(first)
		s.awaitExactRoutes(second)
	})
}
