package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/internal/thirdcloud"
	"github.com/routegate/routegate/test/mockcloud"
)

const modulePath = "github.com/routegate/routegate"

// buildThirdManager builds the example, with the third cloud beside it, in a module outside the checkout.
func buildThirdManager(t *testing.T) string {
	t.Helper()
	root, err := rig.Root()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, file := range []string{"go.mod", "go.sum", "examples/dropin/main.go", "test/internal/thirdcloud/cloud.go"} {
		text, err := os.ReadFile(filepath.Join(root, file))
		if err != nil {
			t.Fatal(err)
		}
		if file == "go.mod" && regexp.MustCompile(`(?m)^replace\b`).Match(text) {
			t.Error("go.mod has a replace, which breaks go install")
		}
		text = []byte(strings.Replace(string(text), "\npackage thirdcloud\n", "\npackage main\n", 1))
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(file)), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	goCommand := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	goCommand("mod", "edit", "-module=example.com/third", "-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"="+root)
	if sdk := regexp.MustCompile(`(?m)^(github.com/aws|cloud.google.com|google.golang.org/api)/.*`).FindString(goCommand("list", "-deps", ".")); sdk != "" {
		t.Errorf("the library imports %s", sdk)
	}
	goCommand("build", "-o", "manager", ".")
	return filepath.Join(dir, "manager")
}

// thirdCloudAPI serves the third cloud's routes out of the mock's model, so that the oracle judges them.
type thirdCloudAPI struct {
	model *mockcloud.Cloud
	// released ends the holding back of writes.
	released chan struct{}
	lose     atomic.Bool
	puts     atomic.Int64
}

func (a *thirdCloudAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var route cloudprovider.Route
	if err := json.NewDecoder(r.Body).Decode(&route); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if r.Method == http.MethodPut {
		a.puts.Add(1)
		select {
		case <-a.released:
		case <-r.Context().Done():
			return
		}
	}
	if r.Method != http.MethodGet && !a.lose.Load() {
		destination := netip.MustParsePrefix(route.DestinationCIDR)
		if r.Method == http.MethodDelete {
			a.model.RemoveRoutes(func(r mockcloud.Route) bool { return r.Destination == destination })
		} else if len(a.model.RoutesTo(destination)) == 0 {
			a.model.AddRoute(mockcloud.Route{Destination: destination, VM: string(route.TargetNode), Name: "to-" + string(route.TargetNode)})
		}
	}
	var list []cloudprovider.Route
	for _, r := range a.model.Routes() {
		list = append(list, cloudprovider.Route{Name: r.Name, TargetNode: types.NodeName(r.VM), DestinationCIDR: r.Destination.String()})
	}
	_ = json.NewEncoder(w).Encode(list)
}

func TestThirdCloudGainsTheGateAndTheReadBack(t *testing.T) {
	binary := buildThirdManager(t)
	on(t, mockcloud.GCE, func(s *scenario) {
		api := &thirdCloudAPI{model: s.Cloud, released: make(chan struct{})}
		server := httptest.NewServer(api)
		defer server.Close()
		// The stock node controller updates Nodes, which routegate's own role does not allow.
		manager, err := s.StartManager(t.Context(), rig.ManagerOptions{Binary: binary, Kubeconfig: s.Cluster.Kubeconfig, Flags: slices.Concat(baseFlags, []string{
			"--cloud-provider=" + thirdcloud.Name, "--cloud-config=" + s.file("third.conf", server.URL),
		})})
		s.must(err)
		defer manager.Kill()

		s.createPods(50)
		first := s.join("node-a")
		s.await("the write", func() bool { return api.puts.Load() > 0 })
		s.awaitInitialized(first)
		s.awaitGated(first, plan.CausePending)
		s.expectOnlyTheGateHolds()
		close(api.released)
		s.await("all the pods to be bound", func() bool { return s.appPods() == 50 })

		api.lose.Store(true)
		puts := api.puts.Load()
		second := s.join("node-b")
		s.await("a lost write to be tried again", func() bool { return api.puts.Load() >= puts+2 })
		s.awaitGated(second, plan.CausePending)
		api.lose.Store(false)
		s.awaitUsable(first, second)

		s.deleteNode(second)
		s.await("its route to go", func() bool {
			return !slices.ContainsFunc(s.Cloud.Routes(), func(r mockcloud.Route) bool { return r.VM == second.Name })
		})
	})
}
