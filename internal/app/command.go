// Package app is the manager: its command line, serving, election and controllers.
//
// It uses the stock manager's options and serving, but not its Run, which
// handles no signals and never releases its lease.
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Client, queue and election metrics.
	"k8s.io/component-base/term"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/cli"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/internal/version"
)

const description = `routegate gives each node's pod CIDR a cloud route, and keeps pods off the node
until the cloud confirms it.`

// The names under which kubectl runs a plugin, and asks it for completions.
const (
	pluginFile     = "kubectl-routegate"
	completionFile = "kubectl_complete-routegate"
)

var errUnknownCommand = errors.New("unknown command")

// Main runs the program and returns its exit code.
func Main() int {
	defer logs.FlushLogs()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root, err := newCommand(os.Args)
	ran := root
	if err == nil {
		ran, err = root.ExecuteContextC(ctx)
	}
	if exit, ok := errors.AsType[cli.ExitError](err); ok {
		return int(exit.Code)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "error:", sanitize.Text(err.Error()))
	if ran != root || errors.Is(err, errUnknownCommand) {
		return int(cli.CouldNotTell)
	}
	return 1
}

func newCommand(commandLine []string) (*cobra.Command, error) {
	options, err := config.New()
	if err != nil {
		return nil, err
	}
	root := &cobra.Command{
		Use: "cloud-controller-manager", Long: description + " Without a command, it runs the manager.", Version: version.String(),
		SilenceUsage: true, SilenceErrors: true, Args: refuseArguments,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return setUpLogs(cmd, options) },
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), options) },
	}
	file, args := strings.TrimSuffix(filepath.Base(commandLine[0]), ".exe"), commandLine[1:]
	if file == completionFile {
		file, args = pluginFile, append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	if file == pluginFile {
		// A bare `kubectl routegate` must not start a manager with an administrator's credentials.
		root.Use, root.Long, root.RunE = pluginFile, description, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl routegate"}
	}
	root.SetArgs(args)
	for _, section := range options.Sections.FlagSets {
		root.PersistentFlags().AddFlagSet(section)
	}
	root.Flags().Bool("version", false, "Print the version and quit.")
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetGlobalNormalizationFunc(cliflag.WordSepNormalizeFunc)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w: see --help", err) })
	root.SetUsageFunc(printUsage)
	root.AddCommand(cli.All(options, root.DisplayName())...)
	root.AddCommand(&cobra.Command{
		Use: "flags", Short: "List every flag of the manager", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			columns, _, _ := term.TerminalSize(cmd.OutOrStdout())
			cliflag.PrintSections(cmd.OutOrStdout(), options.Sections, columns)
		},
	}, &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.String()) },
	})
	return root, nil
}

func refuseArguments(_ *cobra.Command, args []string) error {
	for _, arg := range args {
		// Templated manifests leave empty arguments behind, and the vendors' managers allow them.
		if arg != "" {
			return fmt.Errorf("%w %q: use check, plan, explain, selftest, swap or cleanup, or see --help", errUnknownCommand, arg)
		}
	}
	return nil
}

// setUpLogs keeps log lines out of a command's output, unless -v asks for them.
func setUpLogs(cmd *cobra.Command, options *config.Options) error {
	err := logsapi.ValidateAndApply(options.Logs, utilfeature.DefaultFeatureGate)
	if cmd.HasParent() && options.Logs.Verbosity == 0 {
		klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
	}
	return err
}

// printUsage leaves the manager's many flags to the flags command.
func printUsage(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(out, "Usage:\n  %s [command] [flags]\n\nCommands:\n", cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-12s%s\n", sub.Name(), sub.Short)
			}
		}
	} else {
		fmt.Fprintf(out, "Usage:\n  %s\n\nFlags:\n%s", cmd.UseLine(), cmd.LocalFlags().FlagUsagesWrapped(100))
	}
	if cmd.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", cmd.Example)
	}
	_, err := fmt.Fprintf(out, "\n`%s flags` lists the manager's flags, which every command takes.\n", cmd.Root().DisplayName())
	return err
}
