package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/routegate/routegate/internal/leaderinfo"
	"github.com/routegate/routegate/pkg/providers"
)

// overview is what explain says of the whole cluster.
type overview struct {
	// Leader is nil if no routegate is seen to lead.
	Leader *leaderinfo.Info `json:"leader,omitempty"`
	Brake  bool             `json:"brake"`
	Tables []tableCount     `json:"tables"`
}

type tableCount struct {
	Table providers.TableID `json:"table"`
	// Routes counts the cluster's routes and all others, as the quota does.
	Routes int `json:"routes"`
}

// overview also returns the error of a lease that could not be read.
func (v *view) overview(ctx context.Context) (*overview, error) {
	counts := countBy(v.Routes.Routes, func(route providers.Route) providers.TableID { return route.Table })
	tables := mapSlice(v.Routes.Tables, func(table providers.TableID) tableCount { return tableCount{table, counts[table]} })
	o := &overview{Brake: v.BrakesGates(), Tables: tables}
	l, err := v.leadingRoutegate(ctx)
	if l.Holder != "" {
		o.Leader = &l.Info
	}
	return o, err
}

func (o *overview) print(p *printer) {
	switch l := o.Leader; {
	case l == nil:
		p.linef("Leader:  none found. If routegate is restarting, try again in a few seconds. If routegate runs outside this cluster, this command may not see its leader.")
	case l.Version == "":
		p.linef("Leader:  %s (an older release, which reports neither its version nor its modes)", l.Holder)
	default:
		p.linef("Leader:  %s, %s", l.Holder, l.Version)
		p.linef("Modes:   gate %s (set %s ago), probe %s, failover %s", l.Gate, duration.HumanDuration(time.Since(l.GateSince)), l.Probe, onOrOff(l.FailOver))
	}
	p.linef("Brake:   %s", onOrOff(o.Brake))
	tables := mapSlice(o.Tables, func(count tableCount) string { return fmt.Sprintf("%d in %s", count.Routes, count.Table) })
	p.linef("Routes:  %s", cmp.Or(strings.Join(tables, ", "), "no table was read"))
	p.linef("")
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
