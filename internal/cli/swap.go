package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
)

func (s *invocation) swapCommand() *cobra.Command {
	w := &swapper{invocation: s}
	cmd := s.define(&cobra.Command{
		Use: "swap", Short: "Print the steps that move a cluster to routegate",
		Long: "Swap finds cloud-provider-aws or cloud-provider-gcp in the cluster, and prints the commands that hand\n" +
			"its routes and nodes over to routegate. The vendor's manager keeps running, for load balancers.\n" +
			"Swap itself writes nothing.",
		Example: s.examples("swap --image registry.example/routegate"),
	}, func(ctx context.Context, _ []string) (report, error) { return w.swap(ctx) })
	cmd.Flags().StringVar(&w.image, "image", "", "routegate's image, as REPOSITORY or REPOSITORY:TAG; without it the steps read the repository from $IMAGE")
	cmd.Flags().StringVar(&w.chart, "chart", "manifests/chart", "path or reference of routegate's Helm chart")
	return cmd
}

type swapReport struct {
	// Vendor is the workload that the steps change.
	Vendor string     `json:"vendor"`
	Steps  []swapStep `json:"steps"`
}

type swapStep struct {
	Title string `json:"title"`
	// Notes are to be read first. They include what has to be done by hand.
	Notes []string `json:"notes"`
	// Commands are for bash, and may have several lines. None should run after one has failed.
	Commands []string `json:"commands"`
}

// swapper writes the steps for one cluster.
type swapper struct {
	*invocation
	image, chart string
	vendor       *discovery.Manager
	// ours is nil until routegate runs.
	ours *discovery.Manager
}

func (w *swapper) swap(ctx context.Context) (*swapReport, error) {
	managers, err := w.managers()
	if err != nil {
		return nil, err
	}
	w.vendor, err = managers.Choose(w.managerID, managers.Vendors)
	if errors.Is(err, discovery.ErrNone) && len(managers.Untrusted) == 0 || err == nil && w.vendor.Routegate {
		return nil, errors.New("found neither cloud-provider-aws nor cloud-provider-gcp, so there is nothing to swap: docs/getting-started/install.md shows a plain install")
	} else if err != nil {
		return nil, err
	}
	for _, m := range managers.Routegates {
		if !m.Stopped {
			w.ours = m
		}
	}
	for _, m := range []*discovery.Manager{w.vendor, w.ours} {
		if m != nil && m.Unknown() != nil {
			return nil, fmt.Errorf("swap %w: %s", m.Unknown(), unknownRemedy)
		}
	}
	if err := w.adoptFlags(w.vendor); err != nil {
		return nil, err
	}
	if w.ours != nil && w.ours.Lease() == w.vendor.Lease() {
		return nil, fmt.Errorf("%s and %s share a lease, so only one of them leads: delete the vendor's, or upgrade routegate with loadBalancers=vendor", w.ours, w.vendor)
	}
	steps, err := w.steps(ctx)
	return &swapReport{Vendor: w.vendor.String(), Steps: steps}, err
}

// steps leaves out what is done already, so that a swap that was broken off can be resumed.
func (w *swapper) steps(ctx context.Context) ([]swapStep, error) {
	var steps []swapStep
	// The vendor gives up only what routegate takes over. In routes-only mode, it stays the initialiser.
	handsOver := func(controllers ...string) []string {
		return slices.DeleteFunc(controllers, func(c string) bool { return w.ours != nil && !w.ours.Runs(c) })
	}
	route, nodes := handsOver(discovery.Route), handsOver(discovery.CloudNode, discovery.Lifecycle)

	if w.ours == nil {
		var err error
		if steps, err = w.trialSteps(ctx); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(route, w.vendor.Runs) {
		steps = append(steps, w.disableControllersStep("Stop the vendor's route controller", route,
			"Routes stay as they are. A node that joins now gets its route when routegate leads."))
	}
	if w.ours == nil {
		steps = append(steps, w.leadStep())
	}
	if slices.ContainsFunc(nodes, w.vendor.Runs) {
		steps = append(steps, w.disableControllersStep("Leave node initialisation to routegate", slices.Concat(route, nodes),
			"Until this is done, a node that the vendor initialises may be ungated: pods can land on it before its route works."))
	}
	return append(steps, w.verifyStep()), nil
}

const (
	valuesFile    = "routegate-values.yaml"
	release       = "routegate"
	shadowRelease = "routegate-shadow"
)

// trialSteps come before any step that changes the vendor.
func (w *swapper) trialSteps(ctx context.Context) ([]swapStep, error) {
	nodes, err := w.listNodes(ctx)
	if err != nil {
		return nil, err
	}
	values, notes, err := w.values(slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !metav1.HasLabel(node.ObjectMeta, discovery.ControlPlaneLabel) }))
	if err != nil {
		return nil, err
	}
	writeValues := withYAML("cat > "+valuesFile, values)
	install := swapStep{
		Title: "Prove that routegate's image pulls and its credentials can read",
		Notes: append([]string{"This installs routegate with no replicas, so it changes no node and no route. Go on only when the test passes."}, notes...),
		Commands: []string{
			writeValues,
			w.upgrade(release, "--install --set replicas=0"),
			w.helm("test routegate --logs"),
		},
	}
	if !w.options.Stock.KubeCloudShared.ConfigureCloudRoutes || !w.vendor.Runs(discovery.Route) {
		return []swapStep{install}, nil
	}
	return []swapStep{{
		Title:    "Optional: watch the vendor with a shadow",
		Notes:    slices.Concat([]string{"A shadow writes nothing. Leave it running while nodes come and go; the check command then reports what it has seen."}, notes),
		Commands: []string{writeValues, w.upgrade(shadowRelease, "--install --set mode=shadow --set replicas=1 --wait")},
	}, install, {
		Title:    "Test a write with routegate's own credentials",
		Notes:    []string{"This makes and deletes one route outside the cluster CIDR, in each table. Go on only when the test passes."},
		Commands: []string{w.upgrade(release, "--set replicas=0 --set selftest=true"), w.helm("test routegate --logs")},
	}}, nil
}

func (w *swapper) leadStep() swapStep {
	lease := w.kubectl(metav1.NamespaceSystem, "wait lease/"+ownLease+" --timeout=2m")
	return swapStep{
		Title:    "Let routegate lead",
		Notes:    []string{"routegate takes over the routes that exist, and rewrites none."},
		Commands: []string{w.upgrade(release, "--wait"), lease + " --for=create", lease + " --for=jsonpath='{.spec.holderIdentity}'"},
	}
}

func (w *swapper) verifyStep() swapStep {
	step := swapStep{Title: "Verify", Notes: []string{"This removes any shadow. The check uses your own cloud credentials. To go back, see docs/guides/swap.md."}}
	check := w.program + " check" + w.clusterFlags("--context")
	if file := w.vendor.File("cloud-config"); file != nil && !file.Readable() {
		step.Notes = append(step.Notes, "First copy the cloud config, "+file.String()+", to cloud.conf here.")
		check += " --cloud-config=cloud.conf"
	}
	if w.trustCloudConfig {
		check += " --trust-cloud-config"
	}
	step.Commands = []string{w.helm("uninstall " + shadowRelease + " --ignore-not-found"), check}
	return step
}

func (w *swapper) upgrade(name, flags string) string {
	if w.image == "" {
		flags += ` --set image.repository="${IMAGE:?set IMAGE to the repository of the routegate image}"`
	}
	return w.helm("upgrade " + name + " " + shellWord(w.chart) + " --values " + valuesFile + " " + flags)
}

// helm installs into the vendor's namespace, where its cloud config is.
func (w *swapper) helm(args string) string {
	return "helm " + args + " --namespace " + w.vendor.Namespace + w.clusterFlags("--kube-context")
}

func (w *swapper) kubectl(namespace, args string) string {
	return "kubectl" + w.clusterFlags("--context") + " --namespace " + namespace + " " + args
}

// clusterFlags keep a pasted step from acting on another cluster than the one that was read.
func (w *swapper) clusterFlags(contextFlag string) (flags string) {
	if kubeconfig := w.options.Stock.Generic.ClientConnection.Kubeconfig; kubeconfig != "" {
		flags += " --kubeconfig " + shellWord(kubeconfig)
	}
	if w.kubeContext != "" {
		flags += " " + contextFlag + " " + shellWord(w.kubeContext)
	}
	return flags
}

func (*swapReport) exitCode() ExitCode { return Fine }

// print writes all but the commands as comments, so that a step can be pasted whole. Each
// step's commands are in a subshell, which ends at the first failure and leaves the operator's shell open.
func (r *swapReport) print(p *printer) {
	p.linef("# From %s to routegate. Paste one step at a time, into bash.", r.Vendor)
	for i, step := range r.Steps {
		p.linef("")
		p.linef("# %d. %s", i+1, step.Title)
		for _, note := range step.Notes {
			p.linef("#    %s", note)
		}
		for line := range strings.SplitSeq("(set -e\n"+strings.Join(step.Commands, "\n")+"\n)", "\n") {
			p.linef("%s", line)
		}
	}
}
