// Package cli is the operator's commands: check, plan, explain, selftest, swap and cleanup.
//
// They make their own reads, and then ask package plan for its decisions, as the manager does.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/kube"
)

// ExitCode is how a command ends.
type ExitCode int

// The exit codes.
const (
	Fine         ExitCode = 0
	Attention    ExitCode = 1
	CouldNotTell ExitCode = 2
)

// ExitError is the error of a command that has already printed its result.
type ExitError struct{ Code ExitCode }

func (e ExitError) Error() string { return "exit code " + strconv.Itoa(int(e.Code)) }

// report is a command's result. It is also its JSON.
type report interface {
	print(p *printer)
	exitCode() ExitCode
}

// invocation is one run of a command.
type invocation struct {
	options          *config.Options
	kubeContext      string
	output           string
	timeout          time.Duration
	managerID        string
	trustCloudConfig bool

	// program is how the user calls this binary.
	program  string
	flags    *pflag.FlagSet
	progress *progress
	// connectKube is replaced in tests.
	connectKube func() (kubernetes.Interface, error)
	// kube is nil if there is a kubeErr. That alone stops no command, since cleanup works on a cluster that is gone.
	kube    kubernetes.Interface
	kubeErr error
	// managers looks for the cluster's managers when it is first called.
	managers func() (discovery.Managers, error)
	// source is the manager whose settings are used. It is nil if they all come from flags.
	source *discovery.Manager
}

// All returns the commands. Their parent supplies the manager's flags.
func All(options *config.Options, program string) []*cobra.Command {
	s := &invocation{options: options, program: program}
	s.connectKube = s.kubeFromFlags
	return s.commands()
}

func (s *invocation) commands() []*cobra.Command {
	return []*cobra.Command{s.checkCommand(), s.planCommand(), s.explainCommand(), s.selftestCommand(), s.swapCommand(), s.cleanupCommand()}
}

// define gives a command the flags and the output that all share. The context that run gets ends with --timeout.
func (s *invocation) define(cmd *cobra.Command, run func(ctx context.Context, args []string) (report, error)) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVarP(&s.output, "output", "o", "table", "output format: table or json")
	flags.StringVar(&s.kubeContext, "context", "", "kubeconfig context to use")
	flags.DurationVar(&s.timeout, "timeout", 2*time.Minute, "how long to wait for the cloud and the cluster to be read")
	flags.StringVar(&s.managerID, "manager", "", "NAMESPACE/NAME of the manager to take the settings from, if the cluster has several")
	flags.BoolVar(&s.trustCloudConfig, "trust-cloud-config", false,
		"use the roles, endpoints and token URL in the cluster's cloud config, which decide where your own credentials are sent")
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.output != "table" && s.output != "json" {
			return fmt.Errorf("unknown output %q: use -o table or -o json", s.output)
		}
		s.flags, s.progress = cmd.Flags(), &progress{out: cmd.ErrOrStderr(), terminal: isTerminal(cmd.ErrOrStderr()), last: time.Now()}
		ctx, cancel := context.WithTimeout(cmd.Context(), s.timeout)
		defer cancel()
		s.kube, s.kubeErr = s.connectKube()
		s.managers = sync.OnceValues(func() (discovery.Managers, error) { return s.findManagers(ctx) })
		result, err := run(ctx, args)
		s.progress.clear()
		if err != nil {
			return err
		}
		if err := printReport(cmd.OutOrStdout(), result, s.output); err != nil || result.exitCode() == Fine {
			return err
		}
		return ExitError{result.exitCode()}
	}
	return cmd
}

// examples returns a command's examples, each of which starts with the program's name.
func (s *invocation) examples(lines ...string) (text string) {
	for _, line := range lines {
		text += "  " + s.program + " " + line + "\n"
	}
	return text + `
The settings come from the manager that runs in the cluster, unless you give --cloud-provider.
Flags such as --cloud-config, --cluster-name and --cluster-cidr override single settings.
Exit codes: 0 if all is well, 1 if there are changes or problems, 2 if the command could not tell.`
}

// cidrFlag defines a flag that takes a route's destination.
func cidrFlag(cmd *cobra.Command, cidr *netip.Prefix, name, example, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		if *cidr, err = netip.ParsePrefix(strings.TrimSpace(text)); err != nil || *cidr != cidr.Masked() {
			return errors.New("it is not a CIDR: write one like " + example)
		}
		return nil
	})
}

var errNoKubeconfig = errors.New("no kubeconfig was found: set --kubeconfig or KUBECONFIG")

// kubeFromFlags finds the kubeconfig as kubectl does.
func (s *invocation) kubeFromFlags() (kubernetes.Interface, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.options.Stock.Generic.ClientConnection.Kubeconfig
	if rules.ExplicitPath == os.DevNull {
		// In a pod, an empty kubeconfig would mean that pod's cluster.
		return nil, errNoKubeconfig
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: s.kubeContext}
	overrides.ClusterInfo.Server = s.options.Stock.Master
	kubeconfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoKubeconfig
	} else if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	connection := s.options.Stock.Generic.ClientConnection
	kubeconfig.QPS, kubeconfig.Burst, kubeconfig.Timeout = connection.QPS, int(connection.Burst), kube.RequestTimeout
	return kubernetes.NewForConfig(kubeconfig)
}

func (s *invocation) findManagers(ctx context.Context) (discovery.Managers, error) {
	if s.kubeErr != nil {
		return discovery.Managers{}, s.kubeErr
	}
	s.progress.sayf("Looking for the cluster's managers")
	return discovery.Find(ctx, s.kube)
}

func (s *invocation) listNodes(ctx context.Context) ([]*v1.Node, error) {
	if s.kubeErr != nil {
		return nil, s.kubeErr
	}
	s.progress.sayf("Reading the Nodes")
	nodes, err := kube.ListNodes(ctx, s.kube.CoreV1().Nodes())
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w: check the kubeconfig", err)
	}
	return nodes, nil
}
