//go:build lab

package main

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// cloudRanges gives GCE's VMs an alias range each. AWS's get a /80, and the cluster is IPv6-only.
func cloudRanges() options {
	if cloudKind() == mockcloud.AWS {
		return options{clusterCIDR: "2001:db8::/56", cloudCIDRs: true}
	}
	return options{clusterCIDR: ipv4Pods, cloudCIDRs: true}
}

func TestPodsTalkOnTheCloudsRangesWithNoRoute(t *testing.T) {
	long(t)
	c := use(t, cloudRanges())
	c.checkCloudCIDRs(t, func(nic mockcloud.Interface) []netip.Prefix { return nic.Ranges })
}

func TestDualStackPodsTalkOnGCEsRanges(t *testing.T) {
	long(t)
	if cloudKind() != mockcloud.GCE {
		t.Skip("on AWS, IPv4 stays on routes")
	}
	c := use(t, options{clusterCIDR: ipv4Pods + ",fd20:0:0:1::/64", cloudCIDRs: true}, "probe.mode=enforce")
	c.checkCloudCIDRs(t, func(nic mockcloud.Interface) []netip.Prefix {
		return []netip.Prefix{nic.Ranges[0], netip.PrefixFrom(nic.IPv6, 112)}
	})
}

func (c *cluster) checkCloudCIDRs(t *testing.T, want func(mockcloud.Interface) []netip.Prefix) {
	t.Helper()
	worker, _ := c.worker(t)
	for _, m := range []*machine{c.controlPlane, worker} {
		got := rig.PodCIDRs(awaitNode(t, m, "in service", inService))
		if want := want(m.Interfaces[0]); !slices.Equal(got, want) {
			t.Errorf("%s has the pod CIDRs %v, want %v", m.Name, got, want)
		}
	}
	if writes := c.cloud.Calls(mockcloud.Writes); len(writes) > 0 {
		t.Errorf("the cloud was written to: %v", writes)
	}
}
