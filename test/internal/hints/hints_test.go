//go:build curl

package hints

import (
	"bytes"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestShellCommandsDoWhatTheySay(t *testing.T) {
	for _, kind := range []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE} {
		t.Run(string(kind), func(t *testing.T) {
			cloud := mockcloud.New(t, kind)
			podCIDR := netip.MustParsePrefix("10.244.1.0/24")
			cloud.AddVM(mockcloud.VM{Name: "a", DualStack: true})
			cloud.AddRoute(mockcloud.Route{Destination: podCIDR, VM: "a"})
			var printed bytes.Buffer
			Print(&printed, cloud, "env", "a", podCIDR)
			run := func(title string) string {
				t.Helper()
				_, rest, _ := strings.Cut(printed.String(), "# "+title)
				line := strings.Split(rest+"\n", "\n")[1]
				output, err := exec.CommandContext(t.Context(), "sh", "-ec", line+"\necho $MOCKCLOUD_URL").CombinedOutput()
				if err != nil || line == "" {
					t.Fatalf("%s: %q: %v: %s", title, line, err, output)
				}
				return string(output)
			}
			expect := func(what string, holds bool) {
				t.Helper()
				if !holds {
					t.Errorf("want %s after these:\n%s", what, &printed)
				}
			}

			run("Add a node")
			vms := cloud.VMs()
			expect("a VM fit to be a node", len(vms) == 2 && vms[1].DualStack && (vms[1].Forwarding || len(vms[1].Tags) == 1))
			run("Stop a")
			expect("a stopped VM", cloud.VMs()[0].State == mockcloud.Stopped)
			run("Cause an outage")
			expect("an outage", strings.Contains(run("Start it again"), "unavailable"))
			run("End the outage")
			run("Start it again")
			expect("a running VM", cloud.VMs()[0].State == mockcloud.Running)
			run("Delete the route")
			expect("no route", len(cloud.RoutesTo(podCIDR)) == 0)
			run("Terminate it")
			vm, exists := cloud.VM("a")
			expect("a terminated VM", !exists || vm.State == mockcloud.Terminated)
			expect("the quota to be set", strings.Contains(run("Fill the route quota")+run("Make room"), `{"routes":0}`))
			expect("the address in the environment", strings.Contains(run("Point mockcloud"), cloud.URL()))
		})
	}
}
