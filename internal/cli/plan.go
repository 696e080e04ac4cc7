package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

func (s *invocation) planCommand() *cobra.Command {
	return s.define(&cobra.Command{
		Use: "plan", Short: "Show what the manager would change",
		Long:    "Plan shows every route, gate and Node that the manager would change, and why. It writes nothing.",
		Example: s.examples("plan", "plan -o json | jq .writes"),
	}, func(ctx context.Context, _ []string) (report, error) { return s.plan(ctx) })
}

type planReport struct {
	Writes    []writeJSON      `json:"writes"`
	Gates     []nodeChangeJSON `json:"gates"`
	Nodes     []nodeChangeJSON `json:"nodes"`
	Problems  []problemJSON    `json:"problems"`
	LeftAlone []routeJSON      `json:"leftAlone"`
	// WrongSettings name the flags that do not fit the cluster.
	WrongSettings []string `json:"wrongSettings"`
	Warnings      warnings `json:"warnings"`
	// InPlace counts the cluster's routes that need no change.
	InPlace int `json:"inPlace"`
	// Incomplete is the error of a VM's lookup, if one failed.
	Incomplete string `json:"incomplete,omitempty"`
}

type writeJSON struct {
	Action plan.Action `json:"action"`
	Node   string      `json:"node"`
	routeJSON
	// Replaces is the target that a replace takes the route from.
	Replaces string `json:"replaces,omitempty"`
}

type nodeChangeJSON struct {
	Action string `json:"action"`
	Node   string `json:"node"`
	When   string `json:"when"`
	Reason string `json:"reason"`
}

type problemJSON struct {
	Node string `json:"node"`
	// Available is set for a node that is marked available all the same.
	Available bool       `json:"available"`
	Cause     plan.Cause `json:"cause"`
	Message   string     `json:"message"`
}

// The values of a change's "when".
const (
	whenNow       = "now"
	whenConfirmed = "once confirmed"
	whenGraceEnds = "after the grace period"
	whenWaitEnds  = "after the wait"
	whenUnready   = "once unready"
)

func (s *invocation) plan(ctx context.Context) (*planReport, error) {
	v, err := s.look(ctx)
	switch {
	case err != nil:
		return nil, err
	case !v.settings.RunsRoutes && !v.settings.SetsPodCIDRs():
		return nil, errRoutesOff
	case v.nodesErr != nil:
		return nil, v.nodesErr
	}
	r := &planReport{
		Writes: []writeJSON{}, Gates: []nodeChangeJSON{}, Nodes: []nodeChangeJSON{}, Problems: []problemJSON{}, LeftAlone: []routeJSON{},
		WrongSettings: []string{}, Warnings: []string{},
	}
	for _, node := range v.allocate() {
		r.Nodes = append(r.Nodes, nodeChangeJSON{"allocate", node.Name, whenNow, "it takes its VM's pod CIDRs, " + strings.Join(cidrTexts(node), ", ")})
	}
	for _, node := range v.Fleet.Nodes() {
		if len(v.Policy.Pools) > 0 && len(node.PodCIDRs) == 0 && v.NoRoom.Cause == "" {
			r.Nodes = append(r.Nodes, nodeChangeJSON{"allocate", node.Name, whenNow, "it gets free pod CIDRs from --cluster-cidr, and then routes for them"})
		}
	}
	if v.Routes.Err != nil && v.needsRoutes() {
		return nil, fmt.Errorf("read the routes: %w", v.Routes.Err)
	}
	r.noteUnread(v.unreadVM(v.VMKeys()))
	if foreign := v.foreignOnOurVMs(); len(foreign) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("These %s: %s. %s", foreignProblem, strings.Join(foreign, ", "), foreignRemedy))
	}
	if v.settings.RunsLifecycle {
		r.planLifecycle(ctx, v)
	}
	r.planFailover(v)
	if v.settings.RunsRoutes {
		r.WrongSettings = append(r.WrongSettings, v.WrongSettings()...)
		r.planRoutes(v)
	}
	return r, nil
}

func (r *planReport) planRoutes(v *view) {
	changed := map[providers.Route]bool{}
	add := func(node string, writes []plan.Write) {
		for _, write := range writes {
			changed[write.Old] = true
			r.Writes = append(r.Writes, writeOf(node, write))
		}
	}
	for _, node := range v.Fleet.Nodes() {
		d := v.decide(node)
		add(node.Name, append(d.Writes, d.SpareWrites...))
		r.planVerdict(v, node, d)
	}
	leftovers := v.Leftovers(v.Routes.Routes)
	add("", leftovers.Deletes)
	for _, held := range leftovers.Held {
		changed[held.Route] = true
		r.LeftAlone = append(r.LeftAlone, heldRoute(held))
	}
	for _, route := range v.Routes.Routes {
		switch why := v.whyNotOurs(route); {
		case changed[route]:
		case why != "":
			r.LeftAlone = append(r.LeftAlone, routeOf(route, why))
		default:
			r.InPlace++
		}
	}
}

func (r *planReport) planVerdict(v *view, node plan.Node, d plan.Decision) {
	problem, waits := firstBreak(v, node, d), v.onlyWaits(node, d)
	gates := planGate(node, d, problem, waits || d.Problem.Cause.IsWriteFailure())
	r.Gates = append(r.Gates, gates...)
	r.planLabels(v, node, gates)
	if d.Problem.Cause != "" && (!waits || node.InService()) {
		r.Problems = append(r.Problems, problemJSON{node.Name, node.InService(), problem.Cause, problem.Message})
	}
	if d.Warning.Cause == plan.CauseSubnetNotRouted {
		r.Warnings = append(r.Warnings, fmt.Sprintf("Node %s: %s %s", node.Name, d.Warning.Message, plan.Remedies[d.Warning.Cause]))
	}
}

func (r *planReport) noteUnread(err error) {
	if err != nil {
		r.Incomplete = err.Error()
	}
}

func writeOf(node string, write plan.Write) writeJSON {
	w := writeJSON{Action: write.Action, Node: node, routeJSON: routeJSON{Target: string(write.Route.Target.ID), Reason: write.Reason}}
	switch write.Action {
	case plan.Delete:
		w.routeJSON = routeOf(write.Old, write.Reason)
	case plan.Replace:
		w.Replaces = plan.NextHop(write.Old)
		fallthrough
	case plan.Create:
		w.Table, w.Destination = string(write.Route.Table), write.Route.Destination.String()
	case plan.Forward:
	}
	return w
}

// planGate takes opensByItself for a node that needs only writes and time.
func planGate(node plan.Node, d plan.Decision, problem plan.Problem, opensByItself bool) (changes []nodeChangeJSON) {
	change := func(action, when, reason string) {
		changes = append(changes, nodeChangeJSON{action, node.Name, when, reason})
	}
	shut := node.Gated() || gate.AwaitsConfirmation(node.Condition)
	switch {
	case d.Verdict == plan.Release:
		if node.Tainted || node.Condition.ClosedByUs() {
			change("release", whenNow, d.ReleaseReason)
		}
	case d.Verdict == plan.Open && shut:
		change("open", whenNow, "the cloud confirms its routes")
	case d.Verdict == plan.Close:
		if !node.Tainted {
			change("close", whenNow, problem.Message)
		}
		if opensByItself {
			change("open", whenConfirmed, "its routes must be written and read back first")
		}
	case d.Evidence == plan.Unrouted && !opensByItself && !d.Braked:
		change("close", whenGraceEnds, problem.Message)
	}
	return changes
}

func (r *planReport) changes() int { return len(r.Writes) + len(r.Gates) + len(r.Nodes) }

func (r *planReport) exitCode() ExitCode {
	switch {
	case r.Incomplete != "":
		return CouldNotTell
	case r.changes()+len(r.Problems)+len(r.WrongSettings) > 0:
		return Attention
	}
	return Fine
}

func (r *planReport) print(p *printer) {
	p.table("Cloud writes", "ACTION|CIDR|TABLE|TARGET|NODE|REASON", mapSlice(r.Writes, func(w writeJSON) []string {
		return []string{string(w.Action), w.Destination, w.Table, w.Target, w.Node, w.Reason}
	}))
	changeRow := func(c nodeChangeJSON) []string { return []string{c.Action, c.Node, c.When, c.Reason} }
	p.table("Gates", "ACTION|NODE|WHEN|REASON", mapSlice(r.Gates, changeRow))
	p.table("Nodes", "ACTION|NODE|WHEN|REASON", mapSlice(r.Nodes, changeRow))
	byAvailability := map[bool][][]string{}
	for _, problem := range r.Problems {
		byAvailability[problem.Available] = append(byAvailability[problem.Available], []string{problem.Node, string(problem.Cause), problem.Message})
	}
	p.table("Nodes that take pods, but have no confirmed route", "NODE|CAUSE|DETAIL", byAvailability[true])
	p.table("Nodes that are stuck", "NODE|CAUSE|DETAIL", byAvailability[false])
	printLeftAlone(p, r.LeftAlone)
	r.Warnings.print(p)
	for _, wrong := range r.WrongSettings {
		p.linef("Wrong setting: %s", wrong)
	}
	p.linef("Changes: %d. Problems: %d. Routes already in place: %d.", r.changes(), len(r.Problems)+len(r.WrongSettings), r.InPlace)
	if r.Incomplete != "" {
		p.linef("The plan may be incomplete. Could not %s", r.Incomplete)
	}
}
