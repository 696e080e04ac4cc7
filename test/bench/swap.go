package main

import (
	"context"
	"fmt"
	"time"

	"github.com/routegate/routegate/test/internal/rig"
)

// runSwap has the peer build a cluster, and hands it to routegate and back. They
// share the flags, the cloud config and the lease, as in a real swap.
func runSwap(ctx context.Context, a *arena) error {
	m, err := a.start(ctx, shipped)
	if err != nil {
		return err
	}
	nodes, err := a.register(ctx, a.addVMs(a.trial.nodes), newborn)
	if err != nil {
		return err
	}
	if err := a.awaitServed(ctx, nodes); err != nil {
		return err
	}
	var total figures
	for _, next := range []contender{routegate, shipped} {
		if err := a.stop(ctx, m); err != nil {
			return err
		}
		began := time.Now()
		if m, err = a.startLeading(ctx, next, a.kubeconfig(next)); err != nil {
			return err
		}
		if err := sleep(ctx, 2*period+period/2); err != nil {
			return err
		}
		total.CloudWrites += a.callsSince(began).CloudWrites

		// One more node shows that the newcomer works, and gives the peer a route of routegate's to take over.
		added, err := a.register(ctx, a.addVMs(1), newborn)
		if err != nil {
			return err
		}
		if err := a.awaitServed(ctx, added); err != nil {
			return fmt.Errorf("after the swap to %s: %w", next, err)
		}
		total.Disturbed += a.disturbed(nodes, began)
		nodes = append(nodes, added...)
	}
	a.record(routegate, total)
	return a.stop(ctx, m)
}

// disturbed counts the nodes that have been unschedulable or unrouted, however briefly, since then.
func (a *arena) disturbed(nodes []*rig.Node, since time.Time) (count int) {
	for _, node := range nodes {
		routed, _ := a.Watcher.Routed(node.Name)
		if a.unusable(node) || routed.After(since) || a.Watcher.Record(node.Name).Schedulable.After(since) {
			count++
		}
	}
	return count
}
