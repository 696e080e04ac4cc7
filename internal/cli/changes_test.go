package cli

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func TestExplainGivesTheDenialOfARepair(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) {
			f.WriteErr = providers.Classify(providers.ErrDenied, errors.New("the policy says no"))
		})
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(20 * time.Second)
		t.WantOpen("n1")
		wantExplained(t, "n1", plan.CauseDenied, "the policy says no", "Grant the permission", "!leading")

		// The next loss is not blamed on a denial that has ended.
		t.Cloud.Mend()
		time.Sleep(time.Minute)
		t.Stop()
		t.Cloud.RemoveRoutes(sim.Range(1))
		wantExplained(t, "n1", plan.CausePending, "leading")
	})
}

func TestExplainGivesAFailedWriteWhileTheGateIsOff(t *testing.T) {
	sim.Run(t, sim.Flavours["aws"], func(t sim.Test) {
		t.Options.Observe = true
		t.Start()
		t.Cloud.Misbehave(func(f *sim.Faults) {
			f.WriteErr = providers.Classify(providers.ErrQuota, errors.New("the table is full"))
		})
		t.Join("new", sim.Range(1))
		time.Sleep(20 * time.Second)
		out, _ := execute(t, "explain", "new", "--gate=observe")
		wantText(t, out, "the gate is turned off for all nodes")
		if got := decode[explainReport](t, Attention, "explain", "new", "--gate=observe").Nodes[0]; got.Cause != plan.CauseQuota {
			t.Errorf("explain gives the cause %s, want %s", got.Cause, plan.CauseQuota)
		}
	})
}

func TestCommandsSeeThatVMsHaveSwappedRanges(t *testing.T) {
	sim.Run(t, sim.Flavours["gce"], func(t sim.Test) {
		grantAll(t)
		t.SeedMany(2)
		t.Cloud.RemoveRoutes(sim.ClusterRange)
		t.Cloud.SetPodCIDRs("n1", sim.Range(2))
		t.Cloud.SetPodCIDRs("n2", sim.Range(1))
		wantExplained(t, "n1", plan.CauseVMRangeChanged, "VM n2 now owns")
		wantFinding(t, "pod-ranges", providers.StatusFailed, "n1, n2",
			"--configure-cloud-routes=false", "--allocate-node-cidrs=true", "--cidr-allocator-type=CloudAllocator")
	})
}

func TestCheckNamesANodeThatALabelExempts(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		grantAll(t)
		t.SeedMany(3)
		for name, value := range map[string]string{"n1": "no", "n2": "False"} {
			t.API.Edit(name, func(node *v1.Node) { node.Labels = map[string]string{plan.IgnoreLabel: value} })
		}
		wantFinding(t, "managed-nodes", providers.StatusOK, "2 of 3", plan.IgnoreLabel+": n1", "!n2")
	})
}
