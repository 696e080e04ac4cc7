package route_test

import (
	"net/netip"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about gates that must not open over a node that pods cannot use, and about what they say.

var cidr = netip.MustParsePrefix

func removeTaint(t sim.Test, name string) {
	t.API.Edit(name, func(node *v1.Node) { kube.SetTaint(node, t.Options.TaintKey, false) })
}

func TestSubnetWithoutAWayToThePods(t *testing.T) {
	for _, key := range []string{"subnet-b", ""} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			t.SeedMany(1)
			t.Cloud.AddVM("a")
			for _, name := range []string{"a", "n1"} {
				t.Cloud.ChangeVM(name, func(vm *providers.VM) { vm.Subnet = "subnet-b" })
			}
			t.Cloud.Change(func(s *sim.State) {
				s.Subnets = map[string]providers.SubnetTable{key: {Table: "untagged", Unrouted: []netip.Prefix{sim.ClusterRange}}}
			})
			forbidClosing(t)
			t.Start()
			time.Sleep(time.Second)
			t.API.Add(sim.NewNode("a", sim.Range(2)))
			time.Sleep(10 * time.Minute)
			t.WantClosed("a", plan.CauseSubnetNotRouted, "subnet-b uses route table untagged")
			t.WantCount("warnings for the node in service", len(t.Events("n1", string(plan.CauseSubnetNotRouted))), 1, 1)

			t.Cloud.Change(func(s *sim.State) { s.Subnets = nil })
			time.Sleep(11 * time.Second)
			t.WantServed("a", "n1")
		})
	}
}

func TestIPv6RouteFollowsTheVMsNewRange(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		setRange := func(text string) {
			t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.NativeRanges = []netip.Prefix{cidr(text)} })
		}
		t.Join("a", sim.Range(1), sim.Range6(1))
		setRange("2001:db8:1::/96")
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Stop()
		t.Start()
		time.Sleep(2 * time.Minute)
		t.WantCount("route writes, with none at a start", t.Cloud.RouteWrites(), 2, 2)

		t.API.OnWrite(func(before, after *v1.Node) {
			if t.Read(before).Gated() && !t.Read(after).Gated() && !t.Cloud.State().Routed("a", sim.Range6(1)) {
				t.Error("the gate opened before the route followed")
			}
		})
		t.Power("a", providers.StateStopped)
		time.Sleep(time.Minute)
		setRange("2001:db8:2::/96")
		t.Power("a", providers.StateRunning)
		time.Sleep(15 * time.Second)
		t.WantServed("a")
		writes := t.Cloud.RouteWrites()
		time.Sleep(time.Hour)
		t.WantCount("later route writes", t.Cloud.RouteWrites()-writes, 0, 0)
	})
}

func TestTaintComesBackWhileReadsFail(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		failWrites(t, errDenied)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
		time.Sleep(time.Minute)
		removeTaint(t, "a")
		writeCondition(t, "a", v1.ConditionFalse, "FlannelIsUp")
		time.Sleep(time.Second)
		t.WantClosed("a", plan.CauseCloudUnreadable, "")
	})
}

func TestGatesFollowARestoreOfEtcd(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		failWrites(t, errDenied)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		restore := t.API.Backup()
		for range 100 {
			t.SetReady("a", true)
		}
		t.Cloud.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a")
		restore()
		time.Sleep(time.Minute)
		t.WantServed("a")
	})
}

func TestWebhookThatAnswersConflictIsRetried(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		failWrites(t, errDenied)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		writes := t.API.Writes()
		t.API.Misbehave(func(f *sim.APIFaults) { f.WriteErr = sim.ErrWebhookConflict })
		t.Cloud.Mend()
		time.Sleep(10 * time.Minute)
		t.WantCount("attempts in ten minutes", t.API.Writes()-writes, 5, 70)
		t.API.Mend()
		time.Sleep(15 * time.Second)
		t.WantServed("a")
	})
}

func TestControllerThatKeepsRemovingTheTaintCausesNoLoop(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		failWrites(t, errDenied)
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(time.Minute)
		writes := t.API.Writes()
		for range 1200 {
			removeTaint(t, "a")
			time.Sleep(50 * time.Millisecond)
		}
		t.WantCount("Node writes in a minute", t.API.Writes()-writes, 3, 20)
		time.Sleep(11 * time.Second)
		t.WantClosed("a", plan.CauseDenied, "")
	})
}

func TestNodeIPThatTheVMLacksIsNamed(t *testing.T) {
	for _, providerID := range []string{"", "sim://a"} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			t.Start()
			node := sim.NewNode("a", sim.Range(1))
			node.Spec.ProviderID, node.Annotations = providerID, map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: "100.70.0.9"}
			t.Cloud.AddVM("a")
			t.API.Add(node)
			time.Sleep(time.Minute)
			t.WantClosed("a", plan.CauseNodeIPNotOnVM, "100.70.0.9")
			t.API.Edit("a", func(node *v1.Node) { node.Annotations = nil })
			time.Sleep(30 * time.Second)
			t.WantServed("a")
		})
	}
}

func TestNodeIPThatKeepsANodeFromItsCloudPodCIDRsIsNamed(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.CloudPodCIDRs = true
		t.Start()
		node := sim.NewNode("a")
		node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: "100.70.0.9"}
		t.Cloud.AddVM("a")
		t.Cloud.SetPodCIDRs("a", sim.Range(1), sim.Range6(1))
		t.API.Add(node)
		time.Sleep(time.Minute)
		t.WantClosed("a", plan.CauseNodeIPNotOnVM, "100.70.0.9")
	})
}

func TestReadyNodeOfADeadVMHasAStaleProviderID(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.SetState("n1", providers.StateTerminated)
		time.Sleep(10 * time.Minute)
		t.WantClosed("n1", plan.CauseVMTerminated, "provider ID is stale")
	})
}

func TestStoppedVMIsNotSaidToStayInService(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(20)
		t.Start()
		time.Sleep(2*time.Minute + time.Second)
		// The read-back of a join shows the dead route before any lookup shows the stop.
		t.Cloud.SetState("n1", providers.StateStopped)
		t.Join("a", sim.Range(30))
		time.Sleep(time.Second)
		writeCondition(t, "n1", v1.ConditionFalse, "FlannelIsUp")
		time.Sleep(time.Minute)
		t.WantClosed("n1", plan.CauseVMStopped, "")
		t.WantCount("RouteLost events", len(t.Events("n1", "RouteLost")), 0, 0)
	})
}

func TestRepairIsAnnounced(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(time.Minute)
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(time.Minute)
		t.WantCount("RouteLost events", len(t.Events("n1", "RouteLost")), 1, 1)
		t.WantCount("RouteRepaired events", len(t.Events("n1", "RouteRepaired")), 1, 1)
	})
}

func TestFailedListOfNodesIsNamedAndUsesNoGrace(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		forbidClosing(t)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.API.Misbehave(func(f *sim.APIFaults) { f.ListErr = sim.ErrOutage })
		t.Cloud.Change(func(s *sim.State) { s.Routes[0].VM = "n2" })
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(3), VM: "long-gone"})
		time.Sleep(time.Second)
		t.Join("a", sim.Range(3))
		time.Sleep(10 * time.Minute)
		t.WantClosed("a", plan.CauseNodeListFailed, "API server")
		t.API.Mend()
		time.Sleep(2 * time.Minute)
		t.WantServed("a", "n1")
	})
}

func TestVMThatLosesItsOwnRangeIsGatedWithoutAWrite(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.CloudPodCIDRs = true
		t.Start()
		t.Join("a")
		time.Sleep(time.Minute)
		t.WantClosed("a", plan.CauseVMHasNoRange, "no IPv4 range")
		t.Cloud.SetPodCIDRs("a", sim.Range(1), sim.Range6(1))
		time.Sleep(time.Minute)
		t.WantOpen("a")
		reads := t.Cloud.Calls("ListRoutes")
		time.Sleep(10 * time.Minute)
		t.WantCount("reads of the routes at rest", t.Cloud.Calls("ListRoutes")-reads, 0, 0)

		t.Power("a", providers.StateStopped)
		time.Sleep(time.Minute)
		t.Cloud.SetPodCIDRs("a", sim.Range(2), sim.Range6(2))
		t.Power("a", providers.StateRunning)
		time.Sleep(time.Minute)
		t.Stop()
		t.Start()
		time.Sleep(time.Minute)
		t.WantClosed("a", plan.CauseVMRangeChanged, "10.244.2.0/24")
		t.WantCount("cloud writes", t.Cloud.RouteWrites()+t.Cloud.Calls("EnableForwarding"), 0, 0)
	})
}
