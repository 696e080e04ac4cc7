package route_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// These are about clusters with several route tables, and tables that change.

func addTables(t sim.Test, tables ...providers.TableID) {
	t.Cloud.Change(func(s *sim.State) { s.Tables = append(s.Tables, tables...) })
}

// associate makes a subnet use the table. The subnet "" is every other one.
func associate(t sim.Test, subnet string, table providers.TableID) {
	t.Cloud.Change(func(s *sim.State) {
		if s.Subnets == nil {
			s.Subnets = map[string]providers.SubnetTable{"": {Table: sim.MainTable}}
		}
		s.Subnets[subnet] = providers.SubnetTable{Table: table}
	})
}

func TestCreatesBackOffWhenOneTableDeniesAndAnotherIsFull(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		addTables(t, "table-b")
		t.Cloud.Misbehave(func(f *sim.Faults) { f.DeniedTable, f.FullTable = sim.MainTable, "table-b" })
		t.Start()
		t.Join("a", sim.Range(1))
		time.Sleep(30 * time.Second)
		t.WantClosed("a", plan.CauseDenied, "")
		t.WantCount("refused creates", t.Cloud.RouteWrites(), 2, 12)
	})
}

func TestNodeThatLeavesThreeTablesCostsOneListOfTheNodes(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		addTables(t, "table-b", "table-c")
		t.SeedMany(2)
		t.Start()
		time.Sleep(5 * time.Minute)
		lists := t.API.Lists()
		t.Power("n1", providers.StateTerminated)
		time.Sleep(time.Minute)
		wantRoutes(t, 3)
		t.WantCount("lists of the Nodes", t.API.Lists()-lists, 1, 1)
	})
}

func TestTableThatReplacesAnotherIsFilledWithinAPeriod(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(10)
		associate(t, "", sim.MainTable)
		forbidClosing(t)
		t.Start()
		time.Sleep(2*time.Minute + time.Second)
		t.Cloud.Change(func(s *sim.State) { s.Tables, s.Routes = []providers.TableID{"table-b"}, nil })
		associate(t, "", "table-b")
		time.Sleep(t.Options.Period)
		t.WantServed(names(1, 10)...)
	})
}

func TestListThatLeavesOutATableOpensNoGate(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Cloud.AddVM("a")
		t.Cloud.ChangeVM("a", func(vm *providers.VM) { vm.Forwarding = true })
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "a"})
		t.Start()
		time.Sleep(2 * time.Minute)
		addTables(t, "table-b")
		time.Sleep(15 * time.Second)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale, f.DeniedTable = 50*time.Second, "table-b" })
		t.API.Add(sim.NewNode("a", sim.Range(1)))
		for range 120 {
			if time.Sleep(time.Second); t.Get("a").InService() {
				t.Fatal("the gate opened without a route in table-b")
			}
		}
	})
}

func TestNoGateOrRepairWaitsForTablesThatNothingUses(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(10)
		associate(t, "", sim.MainTable)
		for i := range 30 {
			addTables(t, providers.TableID(fmt.Sprint("spare-", i)))
		}
		t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteGap, f.DeniedTable = 200*time.Millisecond, "spare-0" })
		forbidClosing(t)
		t.Start()
		time.Sleep(time.Second)
		t.Join("a", sim.Range(11))
		t.Cloud.RemoveRoutes(sim.Range(1))
		time.Sleep(2 * time.Second)
		t.WantServed("a")
		time.Sleep(t.Options.Period)
		t.WantServed("n1")
		time.Sleep(10 * time.Minute)
		t.WantCount("RouteLost events of a healthy node", len(t.Events("n2", "RouteLost")), 0, 0)
		// They are filled all the same, since a subnet may be moved to one at any time.
		wantRoutes(t, 11*30)
		writes := t.Cloud.RouteWrites()
		time.Sleep(10 * time.Minute)
		t.WantCount("writes to the table that denies them", t.Cloud.RouteWrites()-writes, 1, 11)
	})
}

func TestRouteMadeByHandAfterOurDeleteOpensTheGate(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Start()
		time.Sleep(2 * time.Minute)
		t.Power("n1", providers.StateTerminated)
		time.Sleep(5 * time.Second)
		wantRoutes(t, 1)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.DeniedTable = sim.MainTable })
		t.Join("heir", sim.Range(1))
		time.Sleep(10 * time.Second)
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "heir"})
		time.Sleep(t.Options.StaleReadWindow + t.Options.Period)
		t.WantServed("heir")
	})
}

// slowVMs answers for the routes long before it does for the VMs.
type slowVMs struct{ *sim.Cloud }

func (s slowVMs) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	time.Sleep(2 * time.Second)
	return s.Cloud.ListVMs(ctx, ids)
}

func (s slowVMs) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return s.ListVMs(ctx, ids)
}

func TestRoutesByAddressThatAreReadBeforeTheVMsRaiseNoAlarm(t *testing.T) {
	sim.Run(t, sim.Flavour{Multipath: true, SharedVPC: true}, func(t sim.Test) {
		lines := make(chan string, 1000)
		t.Logger = funcr.New(func(_, line string) { lines <- line }, funcr.Options{})
		t.Backend = slowVMs{t.Cloud}
		t.SeedMany(10)
		t.Start()
		time.Sleep(time.Minute)
		t.Join("a", sim.Range(11))
		time.Sleep(time.Minute)
		t.WantServed("a", "n1")
		t.Stop()
		var log []string
		for len(lines) > 0 {
			log = append(log, <-lines)
		}
		alarm := func(line string) bool { return strings.Contains(line, "brake") || strings.Contains(line, "Keeping") }
		if len(log) == 0 || slices.ContainsFunc(log, alarm) {
			t.Errorf("the log is %q, want the join and no alarm", log)
		}
	})
}
