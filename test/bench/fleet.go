package main

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// buildFleet leaves the trial's nodes initialised, routed and confirmed, and no manager running.
func (a *arena) buildFleet(ctx context.Context) (nodes []*rig.Node, err error) {
	vms := make([]mockcloud.VM, a.trial.nodes)
	for i := range vms {
		vms[i] = a.AddVM(mockcloud.VM{Forwarding: true})
	}
	err = a.harness.withCPU(func() error {
		nodes, err = a.register(ctx, vms, func(i int) cluster.NodeSpec { return cluster.NodeSpec{PodCIDRs: []string{podRange(i).String()}} })
		if err != nil {
			return err
		}
		// Through the API, EC2 would take five a second. The name is the vendor's on GCE.
		for i, node := range nodes {
			route := mockcloud.Route{Destination: podRange(i), VM: node.VM.Name}
			if a.trial.cloud == mockcloud.GCE {
				route.Name, route.Description = a.ClusterName+"-"+string(node.UID), "k8s-node-route"
			}
			a.Cloud.AddRoute(route)
		}
		builder, err := a.start(ctx, routegate)
		if err != nil {
			return err
		}
		if err := a.awaitServed(ctx, nodes); err != nil {
			return err
		}
		return a.stop(ctx, builder)
	})
	return nodes, err
}

// awaitServed waits until a manager has nothing left to write for the nodes.
func (a *arena) awaitServed(ctx context.Context, nodes []*rig.Node) error {
	if _, err := a.awaitUsable(ctx, nodes, a.harness.patience); err != nil {
		return err
	}
	return rig.Await(ctx, "the Nodes' addresses and conditions", func() error {
		for _, node := range nodes {
			seen := a.Watcher.Record(node.Name).Node
			if len(seen.Status.Addresses) == 0 || !rig.Confirmed(seen) || !rig.Schedulable(seen) {
				return fmt.Errorf("%s: addresses %v, %s", node.Name, seen.Status.Addresses, rig.Describe(seen))
			}
		}
		return nil
	})
}

// podRange is the i-th /24 of clusterRange.
func podRange(i int) netip.Prefix {
	address := netip.MustParsePrefix(clusterRange).Addr().As4()
	address[1], address[2] = address[1]+byte(i>>8), byte(i)
	return netip.PrefixFrom(netip.AddrFrom4(address), 24)
}
