// Command mockcloud serves a mock AWS or GCE, and drives one from a shell. See docs/reference/mockcloud.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := newCommand().ExecuteContext(ctx)
	stop()
	switch {
	case errors.Is(err, errNotRouted):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "mockcloud:", err)
		os.Exit(2)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "mockcloud",
		Short:             "Serve a mock AWS or GCE, and make it misbehave",
		Long:              "Serve a mock AWS or GCE, and make it misbehave. Launch and stop its VMs with aws, gcloud or curl.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(serveCommand())
	c := &client{}
	for _, command := range []*cobra.Command{
		c.injectCommand(), c.faultsCommand(), c.liftCommand(), c.quotaCommand(), c.stateCommand(), c.callsCommand(), c.routedCommand(),
	} {
		command.Flags().StringVar(&c.url, "url", os.Getenv("MOCKCLOUD_URL"), "the mock cloud's address, if not MOCKCLOUD_URL")
		root.AddCommand(command)
	}
	return root
}
