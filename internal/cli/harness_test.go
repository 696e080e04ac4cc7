package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim. The same commands
// run against the real backends and control plane in test/e2e.

var (
	cloudUnderTest providers.Cloud
	// opened is what the last command gave the backend, and openedText its cloud config.
	opened     providers.Config
	openedText string
)

func init() {
	for _, name := range []string{"sim", "aws", "gce"} {
		providers.Register(name, func(_ context.Context, config providers.Config) (providers.Cloud, error) {
			opened, openedText = config, string(config.Content)
			return cloudUnderTest, nil
		})
	}
}

type result struct {
	// out is the error, if there is one.
	out, notes string
	code       ExitCode
	options    *config.Options
}

func must(t sim.Test, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wrapClient, if set, changes the client that commands get.
var wrapClient func(kubernetes.Interface) kubernetes.Interface

// run runs a command with exactly these arguments.
func run(t sim.Test, args ...string) result {
	t.Helper()
	options, err := config.New()
	must(t, err)
	cloudUnderTest, opened, openedText = t.Backend, providers.Config{}, ""
	s := &invocation{options: options, program: "kubectl routegate", connectKube: func() (kubernetes.Interface, error) {
		if wrapClient != nil {
			return wrapClient(t.Client()), nil
		}
		return t.Client(), nil
	}}
	root := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	for _, section := range options.Sections.FlagSets {
		root.PersistentFlags().AddFlagSet(section)
	}
	root.AddCommand(s.commands()...)
	var out, notes bytes.Buffer
	root.SetOut(&out)
	root.SetErr(&notes)
	root.SetArgs(args)
	err = root.ExecuteContext(t.Context())
	exit, ok := errors.AsType[ExitError](err)
	if err != nil && !ok {
		return result{err.Error(), notes.String(), CouldNotTell, options}
	}
	return result{out.String(), notes.String(), exit.Code, options}
}

// execute runs a command with the simulator's flags, which later ones override.
func execute(t sim.Test, args ...string) (string, ExitCode) {
	t.Helper()
	r := run(t, slices.Concat(args[:1], []string{"--cloud-provider=sim", "--cluster-cidr=10.244.0.0/16"}, args[1:])...)
	return r.out, r.code
}

func decode[R any](t sim.Test, want ExitCode, args ...string) (r R) {
	t.Helper()
	out, code := execute(t, append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(out), &r); err != nil || code != want || strings.Contains(out, "null") {
		t.Fatalf("%v: exit code %d, want %d; %v: %s", args, code, want, err, out)
	}
	return r
}

func wantText(t sim.Test, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, ok := strings.CutPrefix(part, "!"); ok && strings.Contains(text, unwanted) || !ok && !strings.Contains(text, part) {
			t.Errorf("want %q (! means without) in:\n%s", part, text)
		}
	}
}

// wantFinding also requires parts of the finding's detail and remedy. Words that are flags go to the command.
func wantFinding(t sim.Test, check string, want providers.Status, words ...string) {
	t.Helper()
	isFlag := func(word string) bool { return strings.HasPrefix(word, "--") && strings.Contains(word, "=") }
	flags := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !isFlag(word) })
	out, _ := execute(t, append([]string{"check", "--output=json"}, flags...)...)
	var r checkReport
	must(t, json.Unmarshal([]byte(out), &r))
	found := slices.DeleteFunc(r.Findings, func(f providers.Finding) bool { return f.Check != check })
	if len(found) != 1 || found[0].Status != want {
		t.Errorf("want one %s finding, %s, in:\n%s", check, want, out)
		return
	}
	wantText(t, found[0].Detail+" "+found[0].Remedy, slices.DeleteFunc(words, isFlag)...)
}

// wantExplained requires a node's cause, and parts of what explain prints of it.
func wantExplained(t sim.Test, node string, cause plan.Cause, parts ...string) {
	t.Helper()
	if got := decode[explainReport](t, Attention, "explain", node).Nodes[0]; got.Cause != cause {
		t.Errorf("want the cause %q in %+v", cause, got)
	}
	out, _ := execute(t, "explain", node)
	wantText(t, out, parts...)
}

func add(t sim.Test, objects ...runtime.Object) {
	t.Helper()
	for _, object := range objects {
		must(t, t.Other.Tracker().Add(object))
	}
}

// load adds the objects of files in testdata to the cluster, and a control-plane Node for each pod.
func load(t sim.Test, names ...string) {
	t.Helper()
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
		must(t, err)
		for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
			object, _, err := scheme.Codecs.UniversalDeserializer().Decode(document, nil, nil)
			must(t, err)
			add(t, object)
			if pod, ok := object.(*v1.Pod); ok && t.API.Node(pod.Spec.NodeName) == nil && pod.Spec.NodeName != "" {
				t.API.Add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName, Labels: map[string]string{discovery.ControlPlaneLabel: ""}}})
			}
		}
	}
}

func deployment(namespace, name, image string, args ...string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	d.Spec.Template.Spec = v1.PodSpec{ServiceAccountName: name, Containers: []v1.Container{{
		Name: "manager", Image: image, Args: append([]string{"--cloud-provider=sim", "--cluster-cidr=10.244.0.0/16"}, args...),
	}}}
	return d
}

// ours is routegate as swap installs it.
func ours(args ...string) *appsv1.Deployment {
	return deployment("kube-system", "routegate", "registry.example/routegate:v1", append([]string{"--leader-elect-resource-name=routegate"}, args...)...)
}

func vendor(args ...string) *appsv1.Deployment {
	return deployment("kube-system", "vendor", "registry.example/cloud-controller-manager:v1", args...)
}

// heldLease is renewed now, for 15 s.
func heldLease(name, holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NowMicro())},
	}
}

// grant answers access reviews. The user of a review of oneself is empty.
func grant(t sim.Test, allowed func(user string, what authv1.ResourceAttributes) bool) {
	t.Other.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		switch review := action.(clienttesting.CreateAction).GetObject().(type) {
		case *authv1.SubjectAccessReview:
			review.Status.Allowed = allowed(review.Spec.User, *review.Spec.ResourceAttributes)
			return true, review, nil
		case *authv1.SelfSubjectAccessReview:
			review.Status.Allowed = allowed("", *review.Spec.ResourceAttributes)
			return true, review, nil
		}
		return false, nil, nil
	})
}

func grantAll(t sim.Test) { grant(t, func(string, authv1.ResourceAttributes) bool { return true }) }

func forbid(t sim.Test, resources ...string) {
	for _, resource := range resources {
		t.Other.PrependReactor("*", resource, func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(v1.Resource(resource), "", errors.New("no role allows it"))
		})
	}
}
