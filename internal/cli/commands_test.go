package cli

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/controllers/labelrules"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func TestPlanListsWhatTheControllersThenDo(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(8)
		t.Cloud.RemoveRoutes(sim.Range(1))
		t.Power("n2", providers.StateStopped)
		t.Power("n3", providers.StateTerminated)
		t.Cloud.SetState("n4", providers.StateTerminated)
		t.API.Remove("n4")
		t.Join("heir", sim.Range(4))
		t.API.Remove("n5")
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(99), Foreign: true})
		before := t.Cloud.State().Routes

		first := decode[planReport](t, Attention, "plan")
		t.WantCount("writes by plan", t.Cloud.RouteWrites()+t.API.Writes(), 0, 0)
		var listed []string
		for _, w := range first.Writes {
			if w.Action != plan.Forward {
				listed = append(listed, fmt.Sprint(w.Action, " ", w.Destination))
			}
		}
		for _, change := range slices.Concat(first.Gates, first.Nodes) {
			listed = append(listed, change.Action+" "+change.Node)
		}
		want := []string{
			"replace 10.244.4.0/24", "create 10.244.1.0/24", "delete 10.244.3.0/24",
			"close heir", "open heir", "close n2", "taint n2", "delete n3",
		}
		if !slices.Equal(listed, want) || len(first.LeftAlone) != 2 || !first.Problems[0].Available {
			t.Fatalf("plan lists %q, want %q; %+v", listed, want, first)
		}

		t.Start()
		time.Sleep(5 * time.Minute)
		t.WantServed("heir", "n1")
		t.WantClosed("n2", plan.CauseVMStopped, "")
		kept := slices.DeleteFunc(slices.Clone(before), func(r sim.Route) bool { return !slices.Contains(t.Cloud.State().Routes, r) })
		t.WantCount("routes taken away", len(before)-len(kept), 2, 2)
		t.WantCount("routes added", len(t.Cloud.State().Routes)-len(kept), 2, 2)
		second := decode[planReport](t, Attention, "plan")
		t.WantCount("changes in a second plan", second.changes(), 0, 0)

		t.Power("n2", providers.StateRunning)
		time.Sleep(time.Minute)
		decode[planReport](t, Fine, "plan")
		decode[explainReport](t, Fine, "explain")
	})
}

func TestPlanListsTheNodesThatGoOnIndirectEvidence(t *testing.T) {
	for name, arrange := range map[string]func(sim.Test){
		"never initialised, and silent": func(t sim.Test) {
			t.SeedMany(1)
			t.Join("gone", sim.Range(2))
		},
		"the cluster's last VM": func(t sim.Test) { t.Seed("gone", sim.Range(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
				arrange(t)
				t.Power("gone", providers.StateTerminated)
				wantText(t, fmt.Sprint(decode[planReport](t, Attention, "plan").Nodes), "[{delete gone after the wait")
				t.Start()
				time.Sleep(10 * time.Minute)
				if t.API.Node("gone") != nil {
					t.Error("the manager has kept the Node")
				}
			})
		})
	}
}

func TestFailedReadsAreCouldNotTell(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
		for _, args := range [][]string{{"plan"}, {"explain"}, {"explain", "n1"}, {"cleanup", "--yes"}} {
			if out, code := execute(t, args...); code != CouldNotTell || !strings.Contains(out, "unavailable") {
				t.Errorf("%v: exit code %d: %s", args, code, out)
			}
		}
	})
}

func TestCloudTextIsPrintedInert(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		const hostile = "evil\x1b[2J\u009b\u202e\r"
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), Name: hostile})
		t.Join("a", sim.Range(1))
		for _, args := range [][]string{{"plan"}, {"explain"}, {"explain", "a"}, {"plan", "-o", "json"}} {
			if out, _ := execute(t, args...); !strings.Contains(out, "evil") || strings.ContainsAny(out, "\x1b\u009b\u202e\r") {
				t.Errorf("%v printed %q", args, out)
			}
		}
		if got := decode[planReport](t, Attention, "plan").LeftAlone[0].Name; got != hostile {
			t.Errorf("the JSON decodes to %q", got)
		}
	})
}

func TestCleanupOfRoutes(t *testing.T) {
	for _, apiGone := range []bool{false, true} {
		sim.RunAll(t, func(t sim.Test) {
			t.SeedMany(3)
			t.Power("n3", providers.StateTerminated)
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(99), Foreign: true})
			t.Cloud.AddRoute(sim.Route{Destination: netip.MustParsePrefix("10.245.1.0/24"), VM: "another cluster's"})
			t.API.Disrupt(apiGone, false)
			for _, step := range []struct {
				args   []string
				code   ExitCode
				routes int
			}{
				{[]string{"--include-in-use"}, Attention, 5},
				{[]string{"--yes"}, Attention, 4},
				{[]string{"--yes", "--include-in-use"}, Fine, 2},
				{[]string{"--yes", "--include-in-use"}, Fine, 2},
			} {
				decode[cleanupReport](t, step.code, append([]string{"cleanup"}, step.args...)...)
				t.WantCount(fmt.Sprint("routes after ", step.args), len(t.Cloud.State().Routes), step.routes, step.routes)
			}
		})
	}
}

func TestCleanupReadsItsDeletesBack(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(1), VM: "gone"})
		t.Cloud.Misbehave(func(f *sim.Faults) { f.LoseWrites = true })
		if got := decode[cleanupReport](t, Attention, "cleanup", "--yes").Routes[0]; got.State != stateFailed || got.Error == "" {
			t.Errorf("a lost delete is reported as %+v", got)
		}
	})
}

func TestCleanupOfNodes(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.Start()
		t.Join("a")
		time.Sleep(time.Minute)
		t.Stop()
		t.API.Edit("a", func(node *v1.Node) {
			node.Labels = map[string]string{"ours": "1", "theirs": "1"}
			node.Annotations = map[string]string{
				labelrules.OwnedAnnotation: `{"ours":"1"}`, "theirs": "1",
				"routegate.io/vm": "{}", "routegate.io/gate-skipped": "true", "routegate.io/allocator-started": "2026-01-01T00:00:00Z",
			}
		})
		t.WantCount("marks listed", len(decode[cleanupReport](t, Attention, "cleanup", "--nodes").Nodes[0].Removes), 7, 7)
		t.WantClosed("a", plan.CauseNoPodRange, "")
		decode[cleanupReport](t, Fine, "cleanup", "--nodes", "--yes")
		if node := t.API.Node("a"); len(marksOn(node, t.Options.TaintKey)) > 0 || len(node.Labels) != 1 || len(node.Annotations) != 1 {
			t.Errorf("the Node is left as %+v", node)
		}
	})
}
