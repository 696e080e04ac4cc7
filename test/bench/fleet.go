package main

import (
	"context"
	"errors"
	"net/netip"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// buildFleet leaves the trial's nodes initialised, routed and confirmed, and no manager running.
func (a *arena) buildFleet(ctx context.Context) (nodes []*rig.Node, err error) {
	a.freeCloud()
	defer a.limitCloud()
	vms := make([]mockcloud.VM, a.trial.nodes)
	for i := range vms {
		vms[i] = a.AddVM(mockcloud.VM{Forwarding: true})
		// Written through the API, EC2's routes would be paced to five a second.
		if a.trial.cloud == mockcloud.AWS {
			a.Cloud.AddRoute(mockcloud.Route{Destination: podRange(i), VM: vms[i].Name})
		}
	}
	err = a.harness.withCPU(func() error {
		nodes, err = a.register(ctx, vms, func(i int) cluster.NodeSpec { return cluster.NodeSpec{PodCIDRs: []string{podRange(i).String()}} })
		if err != nil {
			return err
		}
		builder, err := a.start(ctx, routegate)
		if err != nil {
			return err
		}
		if _, err := a.awaitUsable(ctx, nodes, a.harness.patience); err != nil {
			return err
		}
		if err := a.awaitAddresses(ctx, nodes); err != nil {
			return err
		}
		return a.stop(ctx, builder)
	})
	return nodes, err
}

// awaitAddresses waits for the last write of a Node's initialisation.
func (a *arena) awaitAddresses(ctx context.Context, nodes []*rig.Node) error {
	return rig.Await(ctx, "the Nodes' addresses", func() error {
		for _, node := range nodes {
			if len(a.Watcher.Record(node.Name).Node.Status.Addresses) == 0 {
				return errors.New(node.Name + " has none")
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
