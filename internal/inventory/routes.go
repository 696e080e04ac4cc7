package inventory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

type routeState struct {
	latest plan.RouteRead
	// began is when the newest read began, finished or not.
	began     time.Time
	wanted    bool
	tableSeen map[providers.TableID]time.Time
}

// Routes returns the latest read of the routes.
func (inv *Inventory) Routes() plan.RouteRead {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.routes.latest
}

// WantRoutes sees to it that a read of the routes begins after that time.
func (inv *Inventory) WantRoutes(after time.Time) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if !inv.routes.began.After(after) && !inv.routes.wanted {
		inv.routes.wanted = true
		inv.routeReader.wake.Send()
	}
}

func (inv *Inventory) readRoutes(ctx context.Context) {
	inv.mu.Lock()
	began := inv.stamp()
	inv.routes.began, inv.routes.wanted = began, false
	inv.mu.Unlock()

	callCtx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	list, err := inv.ListRoutes(callCtx)
	if err == nil {
		err = inv.checkTables(list.Tables, began)
	}
	read := plan.NewRouteRead(began, list, err)
	inv.routeReader.health.report(ctx, "routes", read.Err)
	if read.Good() {
		countRoutes(read)
	}

	inv.mu.Lock()
	inv.routes.latest = read
	inv.mu.Unlock()
	inv.publish(Update{Routes: true})
}

// checkTables refuses a list that has lost a table, until the loss has lasted
// too long to be a stale read. Otherwise a node could be confirmed without it.
func (inv *Inventory) checkTables(tables []providers.TableID, began time.Time) error {
	for _, table := range tables {
		inv.routes.tableSeen[table] = began
	}
	for table, seen := range inv.routes.tableSeen {
		if slices.Contains(tables, table) {
			continue
		}
		if began.Sub(seen) <= inv.staleWindow {
			return fmt.Errorf("table %s has dropped out of the list; it is given up after %s", table, inv.staleWindow)
		}
		delete(inv.routes.tableSeen, table)
		for _, family := range []string{"ipv4", "ipv6"} {
			metrics.Routes.Delete(map[string]string{"table": string(table), "family": family})
		}
	}
	return nil
}

func countRoutes(read plan.RouteRead) {
	v4, v6 := map[providers.TableID]float64{}, map[providers.TableID]float64{}
	for _, route := range read.Routes {
		if route.Destination.Addr().Is4() {
			v4[route.Table]++
		} else {
			v6[route.Table]++
		}
	}
	for _, table := range read.Tables {
		metrics.Routes.WithLabelValues(string(table), "ipv4").Set(v4[table])
		metrics.Routes.WithLabelValues(string(table), "ipv6").Set(v6[table])
	}
}
