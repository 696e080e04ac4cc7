package inventory

import (
	"context"
	"slices"
	"time"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// WantRoutes sees to it that a read of the routes begins after that time.
func (inv *Inventory) WantRoutes(after time.Time) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.want(laneKey{kind: routeLane}, plan.VMKey{}, after)
}

// AwaitRoutes is WantRoutes, and returns when that read has ended.
func (inv *Inventory) AwaitRoutes(ctx context.Context, after time.Time) error {
	inv.WantRoutes(after)
	return inv.await(ctx, func(reads plan.Reads) bool { return reads.Routes.Began.After(after) })
}

func (inv *Inventory) readRoutes(ctx context.Context, began time.Time) error {
	list, err := inv.ListRoutes(ctx)
	read := inv.Routes().After(began, list, err, inv.staleWindow)
	read.Ended = inv.Now()
	if read.Good() {
		inv.countRoutes(read)
	}
	inv.publish(func(reads *plan.Reads) { reads.Routes = read })
	return read.Err
}

func (inv *Inventory) countRoutes(read plan.RouteRead) {
	v4, v6 := map[providers.TableID]float64{}, map[providers.TableID]float64{}
	for _, route := range read.Routes {
		if route.Destination.Addr().Is4() {
			v4[route.Table]++
		} else {
			v6[route.Table]++
		}
	}
	if !slices.Equal(inv.countedTables, read.Tables) {
		// A table that is no longer the cluster's loses its series.
		metrics.Routes.Reset()
		inv.countedTables = read.Tables
	}
	for _, table := range read.Tables {
		metrics.Routes.WithLabelValues(string(table), "ipv4").Set(v4[table])
		metrics.Routes.WithLabelValues(string(table), "ipv6").Set(v6[table])
	}
}
