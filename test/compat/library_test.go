//go:build compat

package compat

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/golang/mock/gomock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/providertest"
	"github.com/routegate/routegate/pkg/routes"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// codeBlock returns the first block of code in a language that a page shows.
func codeBlock(t *testing.T, page, language string) string {
	t.Helper()
	match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(readFile(t, root+page))
	if match == nil {
		t.Fatalf("%s shows no %s", page, language)
	}
	return match[1]
}

// test/e2e builds examples/dropin in a module of its own, and has it gate and route nodes.
// This builds the example with the page's lines in place of its own.
func TestLibraryDropIn(t *testing.T) {
	ownLines := regexp.MustCompile(`(?s)gateOptions := .*?dropin\.Install\([^\n]*`)
	example := readFile(t, root+"examples/dropin/main.go")
	if !ownLines.MatchString(example) {
		t.Fatal("examples/dropin no longer installs the controller")
	}
	source := filepath.Join(t.TempDir(), "main.go")
	must(t, os.WriteFile(source, []byte(ownLines.ReplaceAllLiteralString(example, codeBlock(t, "docs/guides/library.md", "go"))), 0o600))
	if help := run(t, "go", "run", source, "--help"); !strings.Contains(help, "--gate-taint-key") {
		t.Errorf("the manager lacks routegate's flags:\n%s", help)
	}
}

// extras is what docs/guides/library.md lets a backend implement beside providers.Cloud.
type extras interface {
	WithGuard(guard providers.Guard) providers.Cloud
	Zone(id providers.VMID) string
	Inspect(ctx context.Context, survey providers.Survey) []providers.Finding
}

// The other names on that page. The backends' own tests run Conformance.
var (
	_ providers.Guarded                                       = extras(nil)
	_ providers.Zoned                                         = extras(nil)
	_ providers.Inspector                                     = extras(nil)
	_ func(*testing.T, func(*testing.T) providertest.Fixture) = providertest.Conformance

	_ = providers.VM{PodCIDRs: []netip.Prefix{}, NativeRanges: []netip.Prefix{}}
	_ = providers.Traits{PodIPv4: true, PodIPv6: true}
)

// oneVMBackend is a backend from outside the repository. Its cloud has the VM "a" and one route table.
func oneVMBackend(t *testing.T) providers.Cloud {
	vm := providers.VM{ID: "a", ProviderID: "outside://a", State: providers.StateRunning, Forwarding: true, Hops: []providers.Hop{"a"}}
	table := make(chan []providers.Route, 1)
	table <- nil
	cloud := providertest.NewMockCloud(gomock.NewController(t))
	expect, anything := cloud.EXPECT(), gomock.Any()
	expect.Traits().AnyTimes()
	expect.Identify("a", vm.ProviderID).Return(vm.ID, nil).AnyTimes()
	expect.ListVMs(anything, anything).Return(map[providers.VMID]providers.Answer{vm.ID: {VM: vm}}).AnyTimes()
	expect.GetVMs(anything, anything).Return(map[providers.VMID]providers.Answer{vm.ID: {VM: vm}}).AnyTimes()
	expect.ListRoutes(anything).AnyTimes().DoAndReturn(func(context.Context) (providers.RouteList, error) {
		listed := <-table
		table <- listed
		return providers.RouteList{Tables: []providers.TableID{"main"}, Routes: listed}, nil
	})
	expect.CreateRoute(anything, anything).MinTimes(1).DoAndReturn(func(_ context.Context, spec providers.RouteSpec) error {
		<-table
		table <- []providers.Route{{Table: spec.Table, Destination: spec.Destination, Hop: "a", Target: vm.ID, Working: true, Owner: providers.OwnerCluster}}
		return nil
	})
	return cloud
}

func TestLibraryBackend(t *testing.T) {
	name := "outside-" + t.TempDir() // A name can be registered only once, even with -count.
	providers.Register(name, func(context.Context, providers.Config) (providers.Cloud, error) { return oneVMBackend(t), nil })
	open, err := providers.Lookup(name)
	must(t, err)
	backend, err := open(t.Context(), providers.Config{})
	must(t, err)

	client := fake.NewClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "a"},
		Spec: corev1.NodeSpec{
			ProviderID: "outside://a", PodCIDR: "10.244.1.0/24", PodCIDRs: []string{"10.244.1.0/24"},
			Taints: []corev1.Taint{{Key: rig.GateTaint, Effect: corev1.TaintEffectNoSchedule}},
		},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	options := routes.DefaultOptions()
	options.ClusterRanges = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}
	controller, err := routes.New(client, factory.Core().V1().Nodes(), backend, options)
	must(t, err)
	factory.Start(t.Context().Done())
	ended := make(chan error)
	go func() { ended <- controller.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })

	must(t, rig.Await(t.Context(), "the gate to open", func() error {
		node, err := client.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
		if err == nil && (rig.HasTaint(node, rig.GateTaint) || !rig.Confirmed(node)) {
			err = fmt.Errorf("the Node has %s", rig.Describe(node))
		}
		return err
	}))
}

func TestMockCloudSession(t *testing.T) {
	dir := t.TempDir()
	install, session, _ := strings.Cut(codeBlock(t, "docs/reference/mockcloud.md", "sh"), "\n")
	t.Setenv("GOBIN", dir)
	run(t, "sh", "-c", "cd "+root+" && "+install)
	shell := exec.CommandContext(t.Context(), "sh", "-e", "-c", readFile(t, "testdata/gcloud.sh")+"trap 'kill $!; wait' EXIT\n"+session)
	shell.Dir, shell.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "TMPDIR=" + dir}
	// The last command exits with 1, which means "not routed".
	if output, err := shell.CombinedOutput(); shell.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), "not routed") {
		t.Errorf("the session ended with %v:\n%s", err, output)
	}
}

// docs/reference/mockcloud.md sends Go tests to the package's own page, which names these.
var _ = []any{
	mockcloud.New, mockcloud.Start, mockcloud.ClusterName, mockcloud.Layout{},
	(*mockcloud.Cloud).Environ, (*mockcloud.Cloud).Setenv, (*mockcloud.Cloud).Config,
	(*mockcloud.Cloud).AddVM, (*mockcloud.Cloud).SetState, (*mockcloud.Cloud).AddRoute, (*mockcloud.Cloud).AddTable,
	(*mockcloud.Cloud).Inject, (*mockcloud.Cloud).SetRateLimits, (*mockcloud.Cloud).SetRouteQuota, (*mockcloud.Cloud).Allow,
	(*mockcloud.Cloud).Calls, (*mockcloud.Cloud).Count, (*mockcloud.Cloud).PermissionsUsed,
	(*mockcloud.Cloud).Routed, (*mockcloud.Cloud).RoutedAt,
}
