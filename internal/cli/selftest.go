package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/selftest"
	"github.com/routegate/routegate/internal/version"
	"github.com/routegate/routegate/pkg/providers"
)

func (s *invocation) selftestCommand() *cobra.Command {
	test, yes := &selftest.Test{}, false
	var cmd *cobra.Command
	cmd = s.define(&cobra.Command{
		Use: "selftest", Short: "Test that the cloud takes route writes as routegate expects",
		Long: "In each route table, selftest creates a harmless route to one of the cluster's VMs, reads it back, repeats the create,\n" +
			"re-points it and deletes it. It changes no VM and no Node. Without --yes it only says what it would do.",
		Example: s.examples("selftest", "selftest --yes -o json"),
	}, func(ctx context.Context, _ []string) (report, error) {
		if err := s.prepareSelftest(ctx, test); err != nil {
			return nil, err
		}
		r := &selftestReport{
			Version: version.String(), Cloud: s.cloudName(), IPv6: test.CIDR.Addr().Is6(), Tables: len(test.Tables),
			StaleReadWindowSeconds: test.Window.Seconds(), Ran: yes, Steps: []selftest.Step{}, test: test,
		}
		if yes {
			r.Steps = test.Run(cmd.Context()) // Each step has its own --timeout.
			r.NextHopByAddress = test.NextHopByAddress
		}
		return r, nil
	})
	cidrFlag(cmd, &test.CIDR, "cidr", "198.51.100.0/28", fmt.Sprintf(
		"the route's `CIDR`, inside a range that is reserved for documentation (default %s, or %s in an IPv6-only cluster)", selftest.DefaultIPv4, selftest.DefaultIPv6))
	cmd.Flags().BoolVar(&yes, "yes", false, "run the test; without it, selftest only says what it would do")
	cmd.Flags().Lookup("timeout").Usage = "how long each step may take"
	return cmd
}

// selftestReport's JSON names no account, project, network, table or VM, so that it can be sent to others.
type selftestReport struct {
	Version string `json:"version"`
	Cloud   string `json:"cloud"`
	IPv6    bool   `json:"ipv6"`
	Tables  int    `json:"tables"`
	// NextHopByAddress is set if the route names its VM's address, as in a Shared VPC.
	NextHopByAddress       bool            `json:"nextHopByAddress"`
	StaleReadWindowSeconds float64         `json:"staleReadWindowSeconds"`
	Ran                    bool            `json:"ran"`
	Steps                  []selftest.Step `json:"steps"`

	test *selftest.Test
}

func (s *invocation) prepareSelftest(ctx context.Context, test *selftest.Test) error {
	settings, err := s.loadSettings(ctx)
	if err != nil {
		return err
	}
	clusterRanges := settings.Cloud.ClusterRanges
	if slices.ContainsFunc(clusterRanges, func(r netip.Prefix) bool { return r.Addr().Is4() }) {
		test.CIDR = cmp.Or(test.CIDR, selftest.DefaultIPv4)
	}
	test.CIDR = cmp.Or(test.CIDR, selftest.DefaultIPv6)
	switch {
	case !settings.RunsRoutes:
		return errRoutesOff
	case slices.ContainsFunc(clusterRanges, test.CIDR.Overlaps):
		// A running manager would take the route for one of the cluster's.
		return fmt.Errorf("%s overlaps the cluster CIDR: choose another with --cidr", test.CIDR)
	}
	// A backend writes no route outside the ranges that it is given.
	settings.Cloud.ClusterRanges = append(slices.Clip(clusterRanges), test.CIDR)
	v, err := s.lookWith(ctx, settings)
	if err != nil {
		return err
	}
	// The oldest Nodes' VMs come first, as the least likely to go during the test.
	for _, node := range slices.SortedStableFunc(slices.Values(v.Fleet.Nodes()), func(a, b plan.Node) int { return a.Created.Compare(b.Created) }) {
		if read := v.VM(node.VMKey()); read.Found() && node.Exempt == "" {
			test.VMs = append(test.VMs, read.VM)
		}
	}
	if err := cmp.Or(v.Routes.Err, v.nodesErr, v.unreadVM(v.VMKeys())); err != nil && (v.Routes.Err != nil || len(test.VMs) == 0) {
		return fmt.Errorf("prepare the test: %w", err)
	}
	test.Cloud, test.Window, test.Timeout = v.cloud, settings.Routes.StaleReadWindow, s.timeout
	test.Progress = func(table providers.TableID, step string) { s.progress.sayf("%q: %s", table, step) }
	return test.Prepare(providers.RouteList{Tables: v.Routes.Tables, Routes: v.Routes.Routes})
}

func (r *selftestReport) exitCode() ExitCode {
	return exitCodeOf(countBy(r.Steps, func(step selftest.Step) providers.Status { return step.Status }))
}

func (r *selftestReport) print(p *printer) {
	if !r.Ran {
		for _, route := range r.test.Leftovers {
			p.linef("Would delete the route for %s to %s in %s, which an earlier self-test left.", route.Destination, route.Hop, route.Table)
		}
		for _, table := range r.test.Tables {
			p.linef("Would route %s to %s in %s, read it back, repeat the create, re-point it to %s if the cloud can, and delete it.",
				r.test.CIDR, r.test.First.ID, table, r.test.Second.ID)
		}
		p.linef("Nothing was changed. Add --yes to run the test.")
		return
	}
	var rows [][]string
	for _, step := range r.Steps {
		rows = append(rows, []string{
			string(r.test.Tables[step.Table-1]), step.Name, string(step.Status),
			fmt.Sprintf("%.1f s", step.Seconds), fmt.Sprintf("%.1f s", step.TrailedSeconds), step.Detail,
		})
		if step.Err != nil {
			rows = append(rows, []string{"", "", "", "", "", step.Err.Error()})
		}
	}
	p.table(fmt.Sprintf("Route %s to %s", r.test.CIDR, r.test.First.ID), "TABLE|STEP|STATUS|TIME|READS TRAILED|DETAIL", rows)
	if r.exitCode() == Fine {
		p.linef("Passed. The cloud showed each write within --stale-read-window (%g s). Creating the route twice did no harm. The cloud reported the route as working.", r.StaleReadWindowSeconds)
	} else {
		p.linef("The test did not pass.")
	}
}
