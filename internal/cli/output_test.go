package cli

import (
	"runtime"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/testing/sim"
)

// A kubelet writes its own Node's conditions and provider ID. The bytes that a command
// allocates stand for its CPU time here, since they do not depend on the machine.
func TestOneHugeValueCostsNoMoreThanItsOwnSize(t *testing.T) {
	const size = 1 << 20
	for name, edit := range map[string]func(*v1.Node){
		"a condition's reason": func(node *v1.Node) {
			sim.SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionTrue, strings.Repeat("x", size))
		},
		"a provider ID": func(node *v1.Node) { node.Spec.ProviderID += strings.Repeat("x", size) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.SeedMany(250)
				allocated := func() int {
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					out, _ := execute(t, "explain")
					runtime.ReadMemStats(&after)
					wantText(t, out[max(0, len(out)-100):], "Nodes: 250")
					return int(after.TotalAlloc - before.TotalAlloc)
				}
				without := allocated()
				t.API.Edit("n1", edit)
				t.WantCount("further MiB allocated", (allocated()-without)/size, 0, 100)
			})
		})
	}
}
