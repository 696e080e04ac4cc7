package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/pkg/providers"
)

// ErrOutage is an error of the transient class.
var ErrOutage = providers.Classify(providers.ErrTransient, errors.New("the cloud is unavailable"))

// WithGuard implements providers.Guarded.
func (c *Cloud) WithGuard(guard providers.Guard) providers.Cloud {
	return &Cloud{model: c.model, hooks: c.hooks, guard: guard, process: c.process}
}

// awaitTurn waits in the queue of writes, and then asks the guard.
func (c *Cloud) awaitTurn(ctx context.Context) error {
	c.mu.Lock()
	wait := time.Duration(0)
	if c.faults.WriteGap > 0 {
		wait = max(time.Until(c.nextWrite), 0)
		c.nextWrite = time.Now().Add(wait + c.faults.WriteGap)
	}
	c.mu.Unlock()
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-c.guard.Stop:
		case <-ctx.Done():
		}
	}
	c.process.awaitRunning()
	select {
	case <-c.guard.Stop:
		return context.Canceled
	default:
	}
	if ctx.Err() != nil || c.guard.Check == nil {
		return ctx.Err()
	}
	return c.guard.Check()
}

// write is counted only if it is sent. From then on, nothing can stop it taking effect.
func (c *Cloud) write(ctx context.Context, method string, table providers.TableID, destination netip.Prefix, apply func(*State, Faults) error) (err error) {
	if err := c.awaitTurn(ctx); err != nil {
		return err
	}
	defer c.process.awaitRunning()
	c.process.sends()
	faults, _ := c.begin(method)
	if faults.HangAll || faults.Hang.IsValid() && faults.Hang == destination {
		return c.hang(ctx)
	}
	time.Sleep(c.WriteTime)
	switch {
	case faults.WriteErr != nil:
		return faults.WriteErr
	case table != "" && table == faults.DeniedTable:
		return providers.Classify(providers.ErrDenied, fmt.Errorf("no permission for %s", table))
	case faults.WrongAccount:
		return providers.ErrNotFound
	case faults.LoseWrites:
		return nil
	}
	// Two managers' writes can land in one instant, and the hooks must learn of them in that order.
	c.landing.Lock()
	defer c.landing.Unlock()
	var before State
	var removed, created []Route
	c.Change(func(s *State) {
		before = s.clone()
		err = apply(s, faults)
		removed = slices.DeleteFunc(slices.Clone(before.Routes), func(r Route) bool { return slices.Contains(s.Routes, r) })
		created = slices.DeleteFunc(slices.Clone(s.Routes), func(r Route) bool { return slices.Contains(before.Routes, r) })
	})
	for _, route := range created {
		if c.onCreate != nil {
			c.onCreate(route, before)
		}
	}
	for _, route := range removed {
		if c.onRemove != nil {
			c.onRemove(route, before)
		}
	}
	if faults.LoseReplies {
		return ErrOutage
	}
	return err
}

// find returns where the route with the same key as this one is, or -1.
func (c *Cloud) find(s *State, table providers.TableID, destination netip.Prefix, name string) int {
	return slices.IndexFunc(s.Routes, func(r Route) bool { return r.Table == table && r.Destination == destination && r.Name == name })
}

// CreateRoute implements providers.Cloud.
func (c *Cloud) CreateRoute(ctx context.Context, spec providers.RouteSpec) error {
	return c.write(ctx, "CreateRoute", spec.Table, spec.Destination, func(s *State, faults Faults) error {
		route := Route{Table: spec.Table, Destination: spec.Destination, VM: spec.Target.ID}
		if c.Multipath {
			route.Name = fmt.Sprint(spec.NodeUID, "-", spec.Secondary)
		}
		inTable := slices.DeleteFunc(slices.Clone(s.Routes), func(r Route) bool { return r.Table != spec.Table })
		switch {
		case c.find(s, route.Table, route.Destination, route.Name) >= 0:
			return providers.ErrConflict
		case !s.Alive(route.VM) || !slices.Contains(s.Tables, route.Table):
			return providers.ErrNotFound
		case faults.Quota != 0 && len(inTable) >= faults.Quota || route.Table == faults.FullTable:
			return providers.Classify(providers.ErrQuota, errors.New("the route quota is used up"))
		}
		s.Routes = append(s.Routes, c.made(*s, route))
		return nil
	})
}

// ReplaceRoute implements providers.Cloud.
func (c *Cloud) ReplaceRoute(ctx context.Context, old providers.Route, spec providers.RouteSpec) error {
	if c.Multipath || c.NoReplace {
		return providers.ErrUnsupported
	}
	return c.write(ctx, "ReplaceRoute", spec.Table, spec.Destination, func(s *State, _ Faults) error {
		at := c.find(s, old.Table, old.Destination, old.Name)
		if at < 0 || !s.Alive(spec.Target.ID) {
			return providers.ErrNotFound
		}
		if s.Routes[at].VM != spec.Target.ID {
			s.Routes[at] = c.made(*s, Route{Table: spec.Table, Destination: spec.Destination, VM: spec.Target.ID})
		}
		return nil
	})
}

// DeleteRoute implements providers.Cloud.
func (c *Cloud) DeleteRoute(ctx context.Context, route providers.Route) error {
	return c.write(ctx, "DeleteRoute", route.Table, route.Destination, func(s *State, _ Faults) error {
		if at := c.find(s, route.Table, route.Destination, route.Name); at >= 0 {
			s.Routes = slices.Delete(s.Routes, at, at+1)
		}
		return nil
	})
}

// EnableForwarding implements providers.Cloud.
func (c *Cloud) EnableForwarding(ctx context.Context, target providers.VM) error {
	if c.Multipath {
		return providers.ErrUnsupported
	}
	return c.write(ctx, "EnableForwarding", "", netip.Prefix{}, func(s *State, _ Faults) error {
		vm, ok := s.VMs[target.ID]
		if !ok {
			return providers.ErrNotFound
		}
		vm.Forwarding = true
		s.VMs[vm.ID] = vm
		return nil
	})
}
