package main

import (
	"context"
	"errors"
	"time"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	// lookupTime is what the AWS peer needs for each node in its walk at start, which is not idleness.
	lookupTime = 120 * time.Millisecond
	// repairPatience ends the wait for a contender that reads routes only when a Node changes.
	repairPatience = 3 * period
)

// startLeading returns when the contender first reads the routes.
func (a *arena) startLeading(ctx context.Context, c contender) (*rig.Manager, error) {
	before := a.Cloud.Count(mockcloud.RouteReads)
	m, err := a.start(ctx, c)
	if err != nil {
		return nil, err
	}
	return m, rig.Await(ctx, "the contender to read the routes", func() error {
		if a.Cloud.Count(mockcloud.RouteReads) == before {
			return errors.New("it has not")
		}
		return nil
	})
}

// measureIdle counts what a contender does when nothing happens, and a tenth of the nodes are unready.
func measureIdle(ctx context.Context, a *arena, c contender, nodes []*rig.Node) (figures, error) {
	for _, node := range nodes[:len(nodes)/10] {
		if err := node.SetReady(ctx, false); err != nil {
			return figures{}, err
		}
	}
	started := time.Now()
	m, err := a.startLeading(ctx, c)
	if err != nil {
		return figures{}, err
	}
	if err := sleep(ctx, time.Second+time.Duration(len(nodes))*lookupTime); err != nil {
		return figures{}, err
	}
	began := time.Now()
	if err := sleep(ctx, a.harness.idleWindow); err != nil {
		return figures{}, err
	}
	f := a.callsSince(began)
	f.Window = a.harness.idleWindow.Seconds()
	sinceStart, startErr := a.writesSince(started)
	f.apiWrites, err = a.writesSince(began)
	f.StartWrites = sinceStart.NodeWrites - f.NodeWrites
	return f, errors.Join(startErr, err, a.stop(ctx, m))
}

// measureRepairs deletes each node's route in turn, at moments spread over the contender's period.
func measureRepairs(ctx context.Context, a *arena, c contender, nodes []*rig.Node) (figures, error) {
	m, err := a.startLeading(ctx, c)
	if err != nil {
		return figures{}, err
	}
	var f figures
	for i, gap := range spread(len(nodes), c.period()) {
		if err := sleep(ctx, gap); err != nil {
			return f, err
		}
		route, deleted := a.Cloud.RoutesTo(podCIDR(i))[0], time.Now()
		a.Cloud.RemoveRoutes(func(r mockcloud.Route) bool { return r.Destination == route.Destination })
		repaired, err := a.awaitUsable(ctx, nodes[i:i+1], repairPatience)
		if errors.Is(err, context.DeadlineExceeded) {
			a.Cloud.AddRoute(route) // For the next contender.
			f.Seconds, f.GaveUp = append(f.Seconds, repairPatience.Seconds()), true
			break
		} else if err != nil {
			return f, err
		}
		f.Seconds = append(f.Seconds, repaired.Sub(deleted).Seconds())
	}
	return f, a.stop(ctx, m)
}
