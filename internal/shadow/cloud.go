package shadow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// reader is the part of a cloud that changes nothing. The wrapper can reach no other, so
// a write that is added to [providers.Cloud] does not compile until it is stopped here.
type reader interface {
	Traits() providers.Traits
	Identify(nodeName, providerID string) (providers.VMID, error)
	ListRoutes(context.Context) (providers.RouteList, error)
	ListVMs(context.Context, []providers.VMID) map[providers.VMID]providers.Answer
	GetVMs(context.Context, []providers.VMID) map[providers.VMID]providers.Answer
	FindVMs(context.Context, []string) map[string]providers.Answer
}

type cloud struct {
	reader
	shadow *Shadow
}

// Cloud returns a cloud that reads the real one, and sends it no write.
func (s *Shadow) Cloud(backend providers.Cloud) providers.Cloud { return cloud{backend, s} }

func (c cloud) Zone(id providers.VMID) string {
	if zoned, ok := c.reader.(providers.Zoned); ok {
		return zoned.Zone(id)
	}
	return ""
}

func (c cloud) CreateRoute(_ context.Context, route providers.RouteSpec) error {
	c.shadow.intend(intentKey{plan.Create, fmt.Sprintf("route %s to %s in %s", route.Destination, route.Target.ID, route.Table)},
		intent{reason: "its Node still has no such route", write: &plan.Write{Action: plan.Create, Route: route}})
	return nil
}

func (c cloud) ReplaceRoute(_ context.Context, old providers.Route, route providers.RouteSpec) error {
	c.shadow.intend(intentKey{plan.Replace, fmt.Sprintf("re-point %s from %s to %s in %s", route.Destination, old.Hop, route.Target.ID, route.Table)},
		intent{reason: "the route still does not reach its Node's VM", write: &plan.Write{Action: plan.Replace, Old: old, Route: route}})
	return nil
}

func (c cloud) DeleteRoute(_ context.Context, route providers.Route) error {
	c.shadow.intend(intentKey{plan.Delete, fmt.Sprintf("delete the route for %s to %s in %s", route.Destination, route.Hop, route.Table)},
		intent{reason: "no Node needs the route, and it is still there", write: &plan.Write{Action: plan.Delete, Old: route}})
	return nil
}

func (c cloud) EnableForwarding(_ context.Context, vm providers.VM) error {
	c.shadow.intend(intentKey{plan.Forward, "turn on forwarding for " + string(vm.ID)}, intent{reason: "the VM still drops its pods' packets"})
	return nil
}

func (c cloud) ListRoutes(ctx context.Context) (providers.RouteList, error) {
	began := time.Now()
	list, err := c.reader.ListRoutes(ctx)
	if err == nil {
		c.shadow.routesRead(began, list.Routes)
	}
	return list, err
}

// isMade reports whether the routes of the write's slot show it.
func isMade(write *plan.Write, routes []providers.Route) bool {
	removed := write.Action == plan.Create || !slices.ContainsFunc(routes, func(r providers.Route) bool {
		return r.Name == write.Old.Name && r.Hop == write.Old.Hop && r.Created.Equal(write.Old.Created)
	})
	return removed && (write.Action == plan.Delete || slices.ContainsFunc(routes, func(r providers.Route) bool { return r.LeadsTo(write.Route.Target) }))
}

// routesRead ends the intents that the other manager has carried out.
func (s *Shadow) routesRead(began time.Time, routes []providers.Route) {
	bySlot := map[plan.Slot][]providers.Route{}
	for _, route := range routes {
		bySlot[plan.SlotOf(route)] = append(bySlot[plan.SlotOf(route)], route)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, i := range s.intents {
		switch {
		case i.write == nil:
		case isMade(i.write, bySlot[i.write.Slot()]):
			delete(s.intents, key)
		case i.write.Action != plan.Delete:
			s.countEarly(s.joining[types.UID(i.write.Route.NodeUID)], began)
		}
	}
}
