package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/pkg/providers"
)

// cleaner is one run of cleanup.
type cleaner struct {
	*invocation
	cleanupReport
	yes, inUse, nodes, force bool
	// route is the one destination to clean up, if it is valid.
	route netip.Prefix
}

func (s *invocation) cleanupCommand() *cobra.Command {
	c := &cleaner{invocation: s, cleanupReport: cleanupReport{Routes: []*routeRemoval{}, Nodes: []*nodeRemoval{}, LeftAlone: []routeJSON{}, Warnings: warnings{}}}
	cmd := &cobra.Command{
		Use: "cleanup", Short: "Remove the cluster's routes, or routegate's taints and labels",
		Long: "Cleanup removes the cluster's routes, even after its API server is gone. With --nodes it removes\n" +
			"routegate's taints and labels instead. Without --yes it only lists what it would remove.\n" +
			"Stop the manager first, unless you name one route with --route.",
		Example: s.examples(
			"cleanup                              # list what --yes would remove",
			"cleanup --route 10.244.7.0/24 --yes  # remove one route that the manager leaves alone",
			"cleanup --yes --include-in-use       # remove all routes of a cluster that you are deleting",
			"cleanup --nodes --yes                # release the Nodes after an uninstall"),
	}
	cmd.Flags().BoolVar(&c.yes, "yes", false, "remove what is listed; without it, nothing is written")
	cmd.Flags().BoolVar(&c.inUse, "include-in-use", false, "also remove routes that live nodes may be using, which cuts their pods off")
	cidrFlag(cmd, &c.route, "route", "10.244.7.0/24", "remove only the route for this `CIDR`, even without proof that the route is this cluster's")
	cmd.Flags().BoolVar(&c.nodes, "nodes", false, "remove routegate's taints, conditions, labels and annotations from the Nodes, and leave the routes")
	cmd.Flags().BoolVar(&c.force, "force", false, "remove things even while a routegate manager is leading")
	// A tear-down can outlast --timeout, so only its first reads get that context.
	return s.define(cmd, func(reading context.Context, _ []string) (report, error) {
		switch {
		case !c.nodes:
			return &c.cleanupReport, c.cleanUpRoutes(cmd.Context(), reading)
		case c.inUse || c.route.IsValid():
			return nil, errors.New("--nodes removes no routes, so it cannot be combined with --include-in-use or --route: run two commands")
		}
		return &c.cleanupReport, c.cleanUpNodes(cmd.Context())
	})
}

// refuseUnderLeader keeps cleanup from racing a leader, which would put everything back.
func (c *cleaner) refuseUnderLeader(ctx context.Context) error {
	l, unread := c.leadingRoutegate(ctx)
	c.Warnings.addError("Make sure that routegate is stopped, because cleanup could not tell", unread)
	leads := fmt.Sprintf("routegate is leading (%s holds the lease %s), and would put everything back", l.Holder, l.lease)
	if l.Holder != "" && c.yes && !c.force {
		return errors.New(leads + ": stop it first, or add --force")
	} else if l.Holder != "" {
		c.Warnings = append(c.Warnings, leads+".")
	}
	return nil
}

// The states of a removal.
const (
	stateListed = "listed"
	stateKept   = "kept"
	stateDone   = "done"
	stateFailed = "failed"
)

type cleanupReport struct {
	Routes    []*routeRemoval `json:"routes"`
	Nodes     []*nodeRemoval  `json:"nodes"`
	LeftAlone []routeJSON     `json:"leftAlone"`
	Warnings  warnings        `json:"warnings"`
}

type routeRemoval struct {
	State string `json:"state"`
	InUse bool   `json:"inUse"`
	routeJSON
	// RequestID finds the delete in the cloud's audit log.
	RequestID string `json:"requestID,omitempty"`
	Error     string `json:"error,omitempty"`
	route     providers.Route
}

type nodeRemoval struct {
	State   string   `json:"state"`
	Node    string   `json:"node"`
	Removes []string `json:"removes"`
	Error   string   `json:"error,omitempty"`
}

func (r *cleanupReport) count(state string) int {
	return countBy(r.Routes, func(r *routeRemoval) string { return r.State })[state] + countBy(r.Nodes, func(r *nodeRemoval) string { return r.State })[state]
}

func (r *cleanupReport) exitCode() ExitCode {
	if r.count(stateDone) < len(r.Routes)+len(r.Nodes) {
		return Attention
	}
	return Fine
}

func (r *cleanupReport) print(p *printer) {
	p.table("The cluster's routes", "STATE|CIDR|TABLE|TARGET|DETAIL", mapSlice(r.Routes, func(r *routeRemoval) []string {
		return []string{r.State, r.Destination, r.Table, r.Target, cmp.Or(r.Error, r.Reason)}
	}))
	p.table("Nodes", "STATE|NODE|REMOVES", mapSlice(r.Nodes, func(r *nodeRemoval) []string {
		return []string{r.State, r.Node, strings.TrimSuffix(strings.Join(r.Removes, ", ")+": "+r.Error, ": ")}
	}))
	printLeftAlone(p, r.LeftAlone)
	r.Warnings.print(p)
	if len(r.Routes)+len(r.Nodes) == 0 {
		p.linef("Nothing to remove.")
	}
	for _, summary := range []struct{ state, format string }{
		{stateDone, "Removed: %d."},
		{stateListed, "To remove: %d. Nothing was changed. Add --yes to remove them."},
		{stateKept, "Kept, because they are in use: %d. Add --include-in-use to remove them too."},
		{stateFailed, "Failed: %d. It is safe to run this again."},
	} {
		if n := r.count(summary.state); n > 0 {
			p.linef(summary.format, n)
		}
	}
}
