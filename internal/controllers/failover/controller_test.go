package failover_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/controllers/failover"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep here is virtual: see package sim.

func start(t sim.Test, flag bool) {
	t.Configure = func(settings *wiring.Controllers, _ *wiring.Process) { settings.FailOver = flag }
	t.Start()
}

func powerOff(t sim.Test, name string) {
	t.Cloud.ChangeVM(name, func(vm *providers.VM) { vm.State, vm.PoweredOff = providers.StateStopped, true })
}

func wantTainted(t sim.Test, name string, want bool) {
	t.Helper()
	if node := t.API.Node(name); failover.Tainted(node) != want {
		t.Fatalf("%s has the taints %v; want ours: %t", name, node.Spec.Taints, want)
	}
}

func TestTaintComesInTimeWithOrWithoutRoutes(t *testing.T) {
	for _, noRoutes := range []bool{false, true} {
		sim.RunAll(t, func(t sim.Test) {
			t.NoRoutes = noRoutes
			t.SeedMany(2)
			start(t, true)
			time.Sleep(time.Minute + time.Second)
			powerOff(t, "n1")
			time.Sleep(50 * time.Second) // Kubernetes takes this long to miss a kubelet.
			t.SetReady("n1", false)
			time.Sleep(10 * time.Second)
			wantTainted(t, "n1", false)
			time.Sleep(26 * time.Second)
			wantTainted(t, "n1", true)
			t.WantCount("events", len(t.Events("n1", "OutOfService")), 1, 1)
			for _, taint := range t.API.Node("n1").Spec.Taints {
				if problems := validation.IsValidLabelValue(taint.Value); len(problems) > 0 {
					t.Errorf("the API server would refuse %v: %v", taint, problems)
				}
			}
		})
	}
}

func TestNoTaintWithoutProofAndConsent(t *testing.T) {
	for name, spoil := range map[string]func(sim.Test){
		"the flag is off":         func(t sim.Test) { t.Stop(); start(t, false) },
		"the backend cannot tell": func(t sim.Test) { t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.PoweredOff = false }) },
		"boots have no time":      func(t sim.Test) { t.Cloud.ChangeVM("n1", func(vm *providers.VM) { vm.Started = time.Time{} }) },
		"the kubelet reports": func(t sim.Test) {
			t.API.Edit("n1", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "") })
		},
		"the Node is exempt": func(t sim.Test) {
			t.API.Edit("n1", func(node *v1.Node) { node.Labels = map[string]string{plan.IgnoreLabel: "true"} })
		},
		"reads fail": func(t sim.Test) { t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage }) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.SeedMany(2)
				powerOff(t, "n1")
				t.SetReady("n1", false)
				start(t, true)
				time.Sleep(30 * time.Second)
				spoil(t)
				time.Sleep(10 * time.Minute)
				wantTainted(t, "n1", false)
			})
		})
	}
}

func TestAnyLeaderLiftsTheTaintOnEitherSignOfABoot(t *testing.T) {
	for name, boot := range map[string]func(sim.Test){
		"a read": func(t sim.Test) {
			t.Cloud.ChangeVM("n1", func(vm *providers.VM) {
				vm.State, vm.PoweredOff, vm.Started = providers.StateRunning, false, time.Now()
			})
		},
		"the kubelet, while the cloud is down": func(t sim.Test) {
			t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
			t.API.Edit("n1", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				t.NoRoutes = true
				t.SeedMany(2)
				powerOff(t, "n1")
				t.SetReady("n1", false)
				start(t, true)
				time.Sleep(2 * time.Minute)
				t.Stop()
				start(t, false)
				time.Sleep(2 * time.Minute)
				wantTainted(t, "n1", true)
				boot(t)
				time.Sleep(21 * time.Second)
				wantTainted(t, "n1", false)
			})
		})
	}
}

func TestWatchingAddsNoCallBesideTheRouteController(t *testing.T) {
	calls := map[bool]int{}
	for _, flag := range []bool{false, true} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			t.SeedMany(5)
			start(t, flag)
			time.Sleep(time.Minute + time.Second)
			before := t.Cloud.Calls("ListVMs", "GetVMs")
			time.Sleep(10 * time.Minute)
			calls[flag] = t.Cloud.Calls("ListVMs", "GetVMs") - before
		})
	}
	if calls[true] != calls[false] {
		t.Errorf("%d lookups with the flag, and %d without", calls[true], calls[false])
	}
}

func TestNodeThatAnotherVMHasTakenOverIsNeverTainted(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		powerOff(t, "n1")
		start(t, true)
		time.Sleep(5 * time.Minute)
		t.API.Edit("n1", func(node *v1.Node) {
			for i := range node.Status.Conditions {
				if c := &node.Status.Conditions[i]; c.Type == v1.NodeReady {
					c.Status, c.LastHeartbeatTime.Time = v1.ConditionUnknown, time.Now()
				}
			}
		})
		time.Sleep(10 * time.Minute)
		wantTainted(t, "n1", false)
	})
}
