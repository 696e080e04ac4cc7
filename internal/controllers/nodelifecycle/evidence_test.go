package nodelifecycle_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func deny(t sim.Test, id providers.VMID) { t.Cloud.Misbehave(func(f *sim.Faults) { f.Denied = id }) }

func TestNodeThatStayedReadyWithoutAVisibleVMIsHeld(t *testing.T) {
	for name, tc := range map[string]struct {
		seenFirst, alone bool
		readyFor         time.Duration
		nodesLeft        int
	}{
		"in another account":        {readyFor: time.Hour, nodesLeft: 2},
		"and no other controller":   {readyFor: 13 * time.Minute, alone: true, nodesLeft: 2},
		"not Ready for long enough": {readyFor: 9 * time.Minute, nodesLeft: 1},
		"its VM was seen before":    {readyFor: time.Hour, seenFirst: true, nodesLeft: 1},
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.NoRoutes, t.NoCloudNode = tc.alone, tc.alone
				if !tc.seenFirst {
					deny(t, "n1")
				}
				started(t, 2)
				deny(t, "n1")
				time.Sleep(tc.readyFor - time.Minute)
				t.SetReady("n1", false)
				time.Sleep(time.Hour)
				wantNodes(t, tc.nodesLeft)
				if tc.nodesLeft == 1 {
					return
				}
				wantEvent(t, "n1", "NodeDeletionHeld", "another account")

				// Once the credentials have seen the VM, its absence means something.
				t.Cloud.Mend()
				time.Sleep(2 * time.Minute)
				vanish(t, "n1")
				time.Sleep(3 * time.Minute)
				wantNodes(t, 1)
			})
		})
	}
}

func TestNodeWhoseVMDiesBeforeInitialisationGoesWithItsRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.NoCloudNode = true // As during a handover.
		started(t, 1)
		t.Join("spot", sim.Range(2))
		time.Sleep(time.Minute)
		t.WantCount("routes", len(t.Cloud.State().Routes), 2, 2)
		t.Power("spot", providers.StateTerminated)
		time.Sleep(4*time.Minute + 55*time.Second)
		wantNodes(t, 2)
		time.Sleep(20 * time.Second)
		wantNodes(t, 1)
		wantEvent(t, "spot", "DeletingNode", "silent")
		time.Sleep(2 * time.Minute)
		t.WantCount("routes", len(t.Cloud.State().Routes), 1, 1)
	})
}

func TestNodeWithoutProviderIDStaysUnlessSilentAndUnmatchedThroughout(t *testing.T) {
	setReady := func(t sim.Test, status v1.ConditionStatus) {
		t.API.Edit("x", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, status, "") })
	}
	for name, everyMinute := range map[string]func(t sim.Test, minute int){
		"its kubelet says that it is not ready": func(t sim.Test, _ int) { setReady(t, v1.ConditionFalse) },
		"its kubelet speaks every four minutes": func(t sim.Test, minute int) {
			if setReady(t, v1.ConditionUnknown); minute%4 == 0 {
				setReady(t, v1.ConditionFalse)
			}
		},
		"a VM has its name": func(t sim.Test, _ int) { t.Cloud.AddVM("x") },
		"reads fail every four minutes": func(t sim.Test, minute int) {
			if t.Cloud.Mend(); minute%4 == 0 {
				t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
			}
		},
		"the account is wrong": func(t sim.Test, _ int) { t.Cloud.Misbehave(func(f *sim.Faults) { f.WrongAccount = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunAll(t, func(t sim.Test) {
				t.NoCloudNode = true
				started(t, 1)
				t.API.Add(sim.NewNode("x"))
				t.SetReady("x", false)
				for minute := range 60 {
					everyMinute(t, minute)
					time.Sleep(time.Minute)
				}
				wantNodes(t, 2)
			})
		})
	}
}

func TestVMThatAppearsLateKeepsItsUninitialisedNode(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		// No other controller then looks the name up.
		t.NoCloudNode, t.NoRoutes = true, true
		started(t, 1)
		t.API.Add(sim.NewNode("x"))
		t.API.Edit("x", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionUnknown, "") })
		time.Sleep(time.Minute)
		t.Cloud.AddVM("x")
		time.Sleep(time.Hour)
		wantNodes(t, 2)
	})
}

func TestJoiningNodeThatIsNotReadyYetCostsNoList(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		started(t, 1)
		before := t.Cloud.Calls("ListVMs")
		t.Join("x", sim.Range(9))
		t.API.Edit("x", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "") })
		time.Sleep(time.Minute)
		t.WantCount("lists of VMs, one each period and up to two for the join", t.Cloud.Calls("ListVMs")-before, 7, 8)
	})
}

func TestRoutesVouchForTheCredentialsWhenEveryVMIsDeleted(t *testing.T) {
	for _, sharedVPC := range []bool{false, true} {
		sim.Run(t, sim.Flavour{Multipath: true, SharedVPC: sharedVPC}, func(t sim.Test) {
			started(t, 6)
			for i := 1; i <= 6; i++ {
				vanish(t, sim.Name(i))
			}
			time.Sleep(5 * time.Minute)
			left := 0
			if sharedVPC {
				left = 6
				wantEvent(t, "n1", "NodeDeletionHeld", "If the VMs are gone")
			}
			wantNodes(t, left)
			t.WantCount("routes", len(t.Cloud.State().Routes), left, left)
		})
	}
}

func TestKubeletThatReportsKeepsItsNodeWhileReadsMissItsVM(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		started(t, 2)
		t.API.Edit("n1", func(node *v1.Node) { sim.SetCondition(node, v1.NodeReady, v1.ConditionFalse, "KubeletNotReady") })
		deny(t, "n1")
		time.Sleep(time.Hour)
		wantNodes(t, 2)
		t.SetReady("n1", false)
		time.Sleep(40 * time.Second)
		wantNodes(t, 1)
	})
}

func TestRestartChangesNoDecisionOnAVMThatIsNotFound(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		deny(t, "n1") // It is in another account.
		started(t, 3)
		time.Sleep(time.Hour)
		t.Stop()
		vanish(t, "n2")
		t.Start()
		time.Sleep(time.Minute)
		t.SetReady("n1", false)
		time.Sleep(time.Hour)
		wantEvent(t, "n1", "NodeDeletionHeld", "another account")
		wantEvent(t, "n2", "DeletingNode", "not found")
		wantNodes(t, 2)
	})
}
