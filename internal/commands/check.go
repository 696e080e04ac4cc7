package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// allocationTime is how long a new Node may lack a pod range without that being a problem.
const allocationTime = 30 * time.Second

func (s *invocation) checkCommand() *cobra.Command {
	var account string
	cmd := s.define(&cobra.Command{
		Use: "check", Short: "Say whether the manager will work here",
		Long: "Check tests the credentials, permissions, network and cluster that the manager would find,\n" +
			"and gives a remedy for each failure. It writes nothing.",
		Example: `  cloud-controller-manager check $FLAGS
  cloud-controller-manager check $FLAGS --service-account kube-system/routegate`,
	}, func(ctx context.Context, _ []string) (report, error) { return s.check(ctx, account) })
	cmd.Flags().StringVar(&account, "service-account", "", "NAMESPACE/NAME whose Kubernetes permissions to check, in place of the kubeconfig's own")
	return cmd
}

type checkReport struct {
	Findings []providers.Finding `json:"findings"`
}

func (r *checkReport) add(check string, status providers.Status, detail, remedy string) {
	r.Findings = append(r.Findings, providers.Finding{Check: check, Status: status, Detail: detail, Remedy: remedy})
}

// judge adds a finding that is fine unless there are culprits.
func (r *checkReport) judge(check string, culprits []string, fine, problem, remedy string) {
	if len(culprits) == 0 {
		r.add(check, providers.StatusOK, fine, "")
		return
	}
	const shown = 5
	if len(culprits) > shown {
		culprits = append(culprits[:shown:shown], fmt.Sprintf("and %d more", len(culprits)-shown))
	}
	r.add(check, providers.StatusFailed, problem+": "+strings.Join(culprits, ", "), remedy)
}

// addError tells a read that was refused from one that could not be made.
func (r *checkReport) addError(check string, err error, remedy string) {
	status := providers.StatusFailed
	if errors.Is(err, providers.ErrTransient) || errors.Is(err, providers.ErrThrottled) || errors.Is(err, context.DeadlineExceeded) {
		status, remedy = providers.StatusUnknown, "Check that the cloud's API is reachable from here, and try again."
	}
	r.add(check, status, err.Error(), remedy)
}

func (s *invocation) check(ctx context.Context, account string) (*checkReport, error) {
	subject, err := parseAccount(account)
	if err != nil {
		return nil, err
	}
	r := &checkReport{}
	v, err := s.look(ctx)
	if opening, ok := errors.AsType[cloudError](err); ok {
		r.addError("cloud-config", opening, "Correct the cloud config or the credentials. Away from the cluster's VMs there is no metadata server, so the config must be complete.")
		return r, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()

	s.progress.sayf("Checking the cloud")
	r.checkCloud(ctx, v)
	if v.nodesErr != nil {
		r.add("nodes", providers.StatusUnknown, v.nodesErr.Error(), "Give a kubeconfig that may list the cluster's Nodes.")
		return r, nil
	}
	r.checkNodes(v)
	s.progress.sayf("Checking the cluster")
	r.checkPermissions(ctx, v, s.options, subject)
	r.checkLoadBalancers(ctx, v, s.options)
	if v.settings.RunsRoutes && !v.Policy.Observe {
		r.checkDaemonSets(ctx, v)
	}
	return r, nil
}

func (r *checkReport) checkCloud(ctx context.Context, v *view) {
	inspector, ok := v.cloud.(providers.Inspector)
	if !ok {
		if v.Routes.Err != nil {
			r.addError("route-tables", v.Routes.Err, plan.Remedies[plan.CauseCloudUnreadable])
		}
		r.add("cloud-permissions", providers.StatusUnchecked, "this cloud's backend has no checks of its own", "")
		return
	}
	survey := providers.Survey{Routes: providers.RouteList{Tables: v.Routes.Tables, Routes: v.Routes.Routes}, VMs: map[string]providers.VM{}}
	for _, node := range v.Fleet.Nodes() {
		if read := v.VM(node.VMKey()); read.Found() {
			survey.VMs[node.Name] = read.VM
		}
	}
	r.Findings = append(r.Findings, inspector.Inspect(ctx, survey)...)
}

func (r *checkReport) checkNodes(v *view) {
	by := map[plan.Cause][]string{}
	var notForwarding []string
	for _, node := range v.Fleet.Nodes() {
		d := v.decide(node)
		if len(node.Ranges) == 0 && node.Exempt == "" && v.Now.Sub(node.Created) > allocationTime {
			by[plan.CauseNoPodRange] = append(by[plan.CauseNoPodRange], node.Name)
		}
		if d.Problem.Cause != plan.CauseNoPodRange {
			by[d.Problem.Cause] = append(by[d.Problem.Cause], node.Name)
		}
		if read := v.VM(node.VMKey()); read.Found() && !read.VM.Forwarding && d.Evidence == plan.Unrouted {
			notForwarding = append(notForwarding, node.Name)
		}
	}
	if err := v.unreadVM(); err != nil {
		r.addError("node-vms", err, plan.Remedies[plan.CauseCloudUnreadable])
	} else {
		lost := slices.Concat(by[plan.CauseVMNotFound], by[plan.CauseNoProviderID], by[plan.CauseBadProviderID])
		r.judge("node-vms", lost, fmt.Sprintf("the cloud shows the VM of every managed Node (%d)", v.Fleet.Managed()),
			"the cloud shows no VM for", "Check that the kubeconfig and the cloud credentials are of one cluster; explain NODE says more.")
	}
	if !v.settings.RunsRoutes {
		return
	}
	if v.Traits.EnablesForwarding && len(notForwarding) > 0 {
		r.add("forwarding", providers.StatusOK, fmt.Sprintf("the manager will turn it on for %d VMs", len(notForwarding)), "")
	} else {
		r.judge("forwarding", notForwarding, "every VM that needs to can forward", "these Nodes' VMs cannot forward", v.Traits.ForwardingRemedy)
	}
	r.judge("pod-ranges", by[plan.CauseNoPodRange], "no Node is left without a pod range",
		"nothing has given a pod range to", plan.Remedies[plan.CauseNoPodRange])
	blocked := slices.Concat(by[plan.CauseOutsideCluster], by[plan.CauseDuplicateRange], by[plan.CauseForeignRoute], by[plan.CauseVMUnroutable])
	if v.Routes.Good() {
		r.judge("routable-nodes", blocked, "nothing is in the way of any Node's routes", "these Nodes cannot be routed", "Run explain NODE for the cause and its fix.")
	}
}

func (r *checkReport) count(status providers.Status) (n int) {
	for _, finding := range r.Findings {
		if finding.Status == status {
			n++
		}
	}
	return n
}

func (r *checkReport) exitCode() ExitCode {
	switch {
	case r.count(providers.StatusFailed) > 0:
		return Attention
	case r.count(providers.StatusUnknown) > 0:
		return CouldNotTell
	}
	return Fine
}

func (r *checkReport) print(p *printer) {
	var rows [][]string
	for _, finding := range r.Findings {
		rows = append(rows, []string{finding.Check, string(finding.Status), finding.Detail})
		if finding.Remedy != "" {
			rows = append(rows, []string{"", "", "Fix: " + finding.Remedy})
		}
	}
	p.table("", "CHECK|STATUS|DETAIL", rows)
	p.linef("Failed: %d. Warnings: %d. Could not tell: %d. Unchecked, because that takes a write: %d.", r.count(providers.StatusFailed),
		r.count(providers.StatusWarning), r.count(providers.StatusUnknown), r.count(providers.StatusUnchecked))
}
