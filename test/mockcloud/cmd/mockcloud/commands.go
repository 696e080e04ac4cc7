package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/test/mockcloud/internal/control"
)

var errNotRouted = errors.New("not routed")

// takes checks the number of arguments, and answers with the command's usage line.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return errors.New("usage: " + command.UseLine())
		}
		return nil
	}
}

func (c *client) injectCommand() *cobra.Command {
	var fault control.Fault
	command := &cobra.Command{
		Use:     "inject",
		Short:   "Put a fault in force, and print its ID",
		Example: "  mockcloud inject --fail outage\n  mockcloud inject --on route-creates --lose --times 1",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			injected, err := post(command.Context(), c, "faults", fault)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), injected.ID)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&fault.On, "on", "", "pick one operation, or reads, writes, vm-reads, route-reads, route-writes, route-creates, route-deletes or metadata")
	flags.StringVar(&fault.Table, "table", "", "pick the route writes to this table")
	flags.StringVar(&fault.Destination, "destination", "", "pick the route writes for this CIDR")
	flags.StringVar(&fault.Zone, "zone", "", "pick the calls that name this zone, or a VM in it")
	flags.IntVar(&fault.Skip, "skip", 0, "let so many picked calls pass first")
	flags.IntVar(&fault.Times, "times", 0, "end after so many calls")
	flags.IntVar(&fault.Every, "every", 0, "strike one picked call in so many")
	flags.StringVar(&fault.Fail, "fail", "", "refuse the call: outage, internal, throttled, denied, expired or disconnect")
	flags.BoolVar(&fault.AfterWrite, "after-write", false, "let a write take effect before --fail refuses it")
	flags.StringVar(&fault.Latency, "latency", "", "delay the call by so long, like 10s")
	flags.BoolVar(&fault.Hold, "hold", false, "delay the call until the fault is lifted")
	flags.BoolVar(&fault.Hang, "hang", false, "leave the call without answer or effect")
	flags.BoolVar(&fault.Lose, "lose", false, "acknowledge a write, and drop it")
	flags.StringVar(&fault.Stale, "stale", "", "make reads show the cloud as it was so long ago, like 30s")
	flags.StringVar(&fault.StaleTable, "stale-table", "", "limit --stale to the routes of this AWS table")
	flags.StringSliceVar(&fault.HideTables, "hide-tables", nil, "deny that these AWS route tables exist")
	flags.StringSliceVar(&fault.HideVMs, "hide-vms", nil, "deny that these VMs exist")
	flags.BoolVar(&fault.WrongAccount, "wrong-account", false, "answer as to another account")
	flags.StringVar(&fault.ZoneDown, "zone-down", "", "fail the VM reads that need this zone")
	return command
}

func (c *client) faultsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "faults",
		Short: "List the faults in force, one line of JSON each",
		Args:  takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			faults, err := send[[]control.Fault](command.Context(), c, http.MethodGet, "faults", nil)
			for _, fault := range faults {
				err = cmp.Or(err, json.NewEncoder(command.OutOrStdout()).Encode(fault))
			}
			return err
		},
	}
}

func (c *client) liftCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "lift [ID]",
		Short: "End one fault, or all",
		Args:  takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			path := "faults"
			if len(args) > 0 {
				path += "/" + url.PathEscape(args[0])
			}
			_, err := send[[]control.Fault](command.Context(), c, http.MethodDelete, path, nil)
			return err
		},
	}
}

func (c *client) quotaCommand() *cobra.Command {
	var (
		quotas control.Quotas
		routes int
	)
	command := &cobra.Command{
		Use:     "quota",
		Short:   "Limit routes, or calls a minute",
		Example: "  mockcloud quota --routes 5 --per-minute route-writes=10",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("routes") {
				quotas.Routes = &routes
			}
			_, err := post(command.Context(), c, "quotas", quotas)
			return err
		},
	}
	command.Flags().IntVar(&routes, "routes", 0, "static routes for each table and IP family on AWS, or for each network on GCE")
	command.Flags().StringVar(&quotas.Table, "table", "", "limit --routes to this table")
	command.Flags().StringToIntVar(&quotas.PerMinute, "per-minute", nil, "calls a minute for an operation or group")
	return command
}

func (c *client) stateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "state VM STATE",
		Short:   "Put a VM in a state that lasts, such as shutting-down, stopping or suspended",
		Example: "  mockcloud state worker-1 shutting-down\n  mockcloud state worker-1 terminated",
		Args:    takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			_, err := post(command.Context(), c, "state", control.State{VM: args[0], State: args[1]})
			return err
		},
	}
}

func (c *client) callsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "calls [OPERATION or GROUP]",
		Short: "List the calls that the cloud has had",
		Args:  takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			calls, err := send[[]control.Call](command.Context(), c, http.MethodGet, "calls?"+url.Values{"op": args}.Encode(), nil)
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, call := range calls {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", call.Began.Format("15:04:05.000"), call.Op, call.Result,
					cmp.Or(call.Destination, "-"), cmp.Or(strings.Join(call.VMs, ","), "-"))
			}
			return cmp.Or(err, table.Flush())
		},
	}
}

func (c *client) routedCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "routed VM CIDR",
		Short: "Ask whether packets for the CIDR would reach the VM; exit with 1 if not",
		Args:  takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			query := url.Values{"vm": {args[0]}, "cidr": {args[1]}}
			answer, err := send[control.Routed](command.Context(), c, http.MethodGet, "routed?"+query.Encode(), nil)
			switch {
			case err != nil:
				return err
			case !answer.Routed:
				fmt.Fprintln(command.OutOrStdout(), errNotRouted)
				return errNotRouted
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), "routed since", answer.Since.Format(time.RFC3339))
			return err
		},
	}
}
