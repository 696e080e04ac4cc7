package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
)

func (s *invocation) explainCommand() *cobra.Command {
	return s.define(&cobra.Command{
		Use: "explain [NODE]", Short: "Say why a node is waiting", Args: cobra.MaximumNArgs(1),
		Long: "Explain shows each thing that a node needs before it takes pods, from its VM to its gate,\n" +
			"and names the first that is broken, with the fix. Without NODE it lists every node. It writes nothing.",
		Example: s.examples("explain", "explain node-7"), ValidArgsFunction: s.completeNode,
	}, func(ctx context.Context, args []string) (report, error) { return s.explain(ctx, args) })
}

func (s *invocation) completeNode(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if client, err := s.connectKube(); err == nil && len(args) == 0 {
		// A shell has no place for an error.
		_ = kube.EachItem(cmd.Context(), client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *v1.Node) { names = append(names, node.Name) })
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

type explainReport struct {
	// Cluster is left out when one node was asked for.
	Cluster  *overview     `json:"cluster,omitempty"`
	Nodes    []explanation `json:"nodes"`
	Warnings warnings      `json:"warnings"`
	// detailed is set when one node was asked for.
	detailed bool
}

type explanation struct {
	Node   string   `json:"node"`
	VM     string   `json:"vm"`
	Ranges []string `json:"ranges"`
	// Gate is open, closed or exempt.
	Gate           string     `json:"gate"`
	Confirmed      bool       `json:"confirmed"`
	Cause          plan.Cause `json:"cause,omitempty"`
	Message        string     `json:"message,omitempty"`
	Remedy         string     `json:"remedy,omitempty"`
	LastWriteError string     `json:"lastWriteError,omitempty"`
	// UnreachablePods counts the pods that run on a node without a working route.
	UnreachablePods int    `json:"unreachablePods,omitempty"`
	Chain           []link `json:"chain"`
}

const (
	gateOpen   = "open"
	gateClosed = "closed"
	gateExempt = "exempt"
)

func (s *invocation) explain(ctx context.Context, names []string) (*explainReport, error) {
	v, err := s.look(ctx)
	switch {
	case err != nil:
		return nil, err
	case !v.settings.RunsRoutes:
		return nil, errRoutesOff
	case v.nodesErr != nil:
		return nil, v.nodesErr
	}
	r := &explainReport{Nodes: []explanation{}, Warnings: append(warnings{}, v.WrongSettings()...), detailed: len(names) == 1}
	nodes, name := v.Fleet.Nodes(), ""
	if r.detailed {
		name = strings.TrimPrefix(names[0], "node/")
		node, ok := v.Fleet.Get(name)
		if !ok {
			return nil, fmt.Errorf("there is no Node %q: run explain without a name to list them", names[0])
		}
		nodes = []plan.Node{node}
	}
	pods, err := v.readPods(ctx, name)
	r.Warnings.addError("Could not read the pods", err)
	if v.probes() {
		r.Warnings.addError("Could not read the probes' results", v.inspectProbes(ctx, nodes))
	}
	for _, node := range nodes {
		r.Nodes = append(r.Nodes, v.explainNode(node, pods[node.Name]))
	}
	if !r.detailed {
		r.Cluster, err = v.overview(ctx)
		r.Warnings.addError("Could not tell which manager leads", err)
	} else if node := nodes[0]; node.Uninitialized && r.Nodes[0].LastWriteError == "" {
		// The event has what the manager last ran into, such as a webhook's refusal.
		failed := v.latestEvents(ctx, "involvedObject.name="+name, func(event *v1.Event) bool { return event.Reason == "InitializationFailed" })
		r.Nodes[0].LastWriteError = cmp.Or(failed[node.UID], &v1.Event{}).Message
	}
	return r, nil
}

func (v *view) explainNode(node plan.Node, pods nodePods) explanation {
	d := v.decide(node)
	problem, links, last := firstBreak(v, node, d), chain(v, node, d), gateLink(v, node)
	if len(pods.outside) > 0 {
		outside := plan.Problem{Cause: causePodsOutside, Message: fmt.Sprintf("These pods are outside %v, so nothing reaches them: %s.", node.PodCIDRs, firstFew(pods.outside))}
		problem, links = cmp.Or(problem, outside), append(links, broken("pods", outside))
	}
	e := explanation{
		Node: node.Name, VM: string(cmp.Or(node.VM, v.VM(node.VMKey()).VM.ID)), Ranges: cidrTexts(node), Gate: last.State,
		Confirmed: d.Evidence == plan.Confirmed, Cause: problem.Cause, Message: problem.Message, Remedy: remedyFor(v, problem.Cause),
		LastWriteError: d.History.Failure.Message, Chain: append(links, last),
	}
	if d.Evidence == plan.Unrouted {
		e.UnreachablePods = pods.drainable
	}
	if e.Gate == gateOpen && node.Exempt != "" {
		e.Gate = gateExempt
	}
	if e.Cause == "" && e.Gate == gateClosed {
		e.Message, e.Remedy = whyStillClosed(node)
	}
	return e
}

func cidrTexts(node plan.Node) []string { return mapSlice(node.PodCIDRs, netip.Prefix.String) }

// remedyFor asks the operator for nothing that the manager does by itself.
func remedyFor(v *view, cause plan.Cause) string {
	switch {
	case cause == causePodsOutside:
		return podsOutsideRemedy
	case cause == plan.CauseForwardingOff && v.Traits.EnablesForwarding:
		return "routegate turns forwarding on. If this lasts, check that a replica of routegate is leading."
	case cause == plan.CauseNoPodRange && v.settings.CloudPodCIDRs:
		return "routegate copies the pod CIDR from the VM. If this lasts, check that a replica of routegate is leading."
	case cause == plan.CauseNoPodRange && len(v.Policy.Pools) > 0:
		return "routegate allocates the pod CIDR. If this lasts, check that a replica of routegate is leading, and see the Node's events."
	}
	return plan.Remedies[cause]
}

// whyStillClosed explains a node that nothing in the cloud holds back.
func whyStillClosed(node plan.Node) (message, remedy string) {
	switch {
	case node.Uninitialized:
		return "The Node has not been initialised.", "Check the log of the manager that runs the cloud-node controller."
	case !node.Tainted && !gate.AwaitsConfirmation(node.Condition):
		return fmt.Sprintf("Another writer has set NetworkUnavailable=True, with reason %s.", node.Condition.Cause), "Look at the node's network plugin."
	}
	return "The gate is ready to open.", "Check that a replica of routegate is leading, and that it may patch Nodes."
}

func (r *explainReport) exitCode() ExitCode {
	code := Fine
	for _, e := range r.Nodes {
		if e.Cause == plan.CauseCloudUnreadable {
			return CouldNotTell
		}
		if e.Gate == gateClosed || e.Gate == gateOpen && (!e.Confirmed || e.Cause != "") || r.detailed && e.Cause != "" {
			code = Attention
		}
	}
	return code
}

func (r *explainReport) print(p *printer) {
	if r.detailed {
		r.Nodes[0].print(p)
	} else {
		r.Cluster.print(p)
		p.table("", "NODE|GATE|POD CIDRS|VM|CAUSE|DETAIL", mapSlice(r.Nodes, func(e explanation) []string {
			return []string{e.Node, e.Gate, strings.Join(e.Ranges, ","), e.VM, string(e.Cause), e.Message}
		}))
		p.linef("Nodes: %d. Run explain NODE for one node's details and the fix.", len(r.Nodes))
	}
	for _, e := range r.Nodes {
		if e.UnreachablePods > 0 {
			p.linef("Unreachable pods: %d on %s. Their Services still send them traffic. If other nodes work, move them: kubectl drain %[2]s --ignore-daemonsets", e.UnreachablePods, e.Node)
		}
	}
	r.Warnings.print(p)
}

func (e explanation) print(p *printer) {
	p.table("Node "+e.Node, "LINK|STATE|DETAIL", mapSlice(e.Chain, func(l link) []string { return []string{l.Name, l.State, l.Detail} }))
	if e.Message == "" {
		p.linef("Nothing holds this node back.")
		return
	}
	p.linef("Cause: %s", strings.TrimPrefix(string(e.Cause)+": "+e.Message, ": "))
	if e.LastWriteError != "" && e.LastWriteError != e.Message {
		p.linef("Last write: %s", e.LastWriteError)
	}
	p.linef("Fix: %s", e.Remedy)
}
