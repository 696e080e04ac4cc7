package cli

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func TestCheckFailsWhileWritesDo(t *testing.T) {
	for _, class := range []error{providers.ErrDenied, providers.ErrQuota} {
		sim.Run(t, sim.Flavour{}, func(t sim.Test) {
			t.Cloud.Misbehave(func(f *sim.Faults) { f.WriteErr = class })
			t.Start()
			t.Join("a", sim.Range(1))
			time.Sleep(time.Minute)
			wantFinding(t, "routable-nodes", providers.StatusFailed)
		})
	}
}

func TestCheckWarnsOfANodeInServiceWithoutARoute(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.RemoveRoutes(sim.Range(1))
		wantFinding(t, "routable-nodes", providers.StatusWarning)
	})
}

func TestCheckVouchesForNothingUnread(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
		wantFinding(t, "forwarding", providers.StatusUnknown)
		wantFinding(t, "routable-nodes", providers.StatusUnknown)
	})
}

func TestNodesWithoutAProviderIDAreReported(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		wantFinding(t, "managed-nodes", providers.StatusOK)
		t.API.Edit("n1", func(node *v1.Node) { node.Spec.ProviderID = "" })
		wantFinding(t, "managed-nodes", providers.StatusWarning)
		decode[explainReport](t, Attention, "explain", "n1")
		t.API.Remove("n2")
		wantFinding(t, "managed-nodes", providers.StatusFailed)
	})
}

func TestExplainKnowsTheVendorsLeftoverCondition(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		for reason, want := range map[string]string{"NoRouteCreated": "ready to open", "CalicoIsDown": "Another writer"} {
			t.API.Edit("n1", func(node *v1.Node) { sim.SetCondition(node, v1.NodeNetworkUnavailable, v1.ConditionTrue, reason) })
			if got := decode[explainReport](t, Attention, "explain", "n1").Nodes[0].Message; !strings.Contains(got, want) {
				t.Errorf("%s is explained as %q, want %q", reason, got, want)
			}
		}
	})
}

func TestPlannedLabelsFollowPlannedGates(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rules, []byte("rules: [{name: ready, label: ready}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		t.Cloud.SetState("n2", providers.StateStopped)
		t.Join("new", sim.Range(9))
		var got []string
		for _, change := range decode[planReport](t, Attention, "plan", "--label-rules-file="+rules).Nodes {
			got = append(got, fmt.Sprint(change.Action, " ", change.Node, " ", change.When))
		}
		if want := []string{"label n1 now", "label new once confirmed"}; !slices.Equal(got, want) {
			t.Errorf("plan lists %q, want %q", got, want)
		}
	})
}

// failingLookup fails one kind of lookup of one VM.
type failingLookup struct {
	providers.Cloud
	listed, byID providers.VMID
}

func failFor(id providers.VMID, answers map[providers.VMID]providers.Answer) map[providers.VMID]providers.Answer {
	answers[id] = providers.Answer{Err: sim.ErrOutage}
	return answers
}

func (f failingLookup) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return failFor(f.listed, f.Cloud.ListVMs(ctx, ids))
}

func (f failingLookup) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return failFor(f.byID, f.Cloud.GetVMs(ctx, ids))
}

func TestPlanCannotTellAfterOneFailedLookup(t *testing.T) {
	for _, failing := range []failingLookup{{listed: "n1"}, {byID: "n2"}} {
		sim.RunAll(t, func(t sim.Test) {
			t.SeedMany(3)
			t.API.Remove("n1")
			t.Cloud.Misbehave(func(f *sim.Faults) { f.Unlisted = "n2" })
			failing.Cloud = t.Cloud
			t.Backend = failing
			if got := decode[planReport](t, CouldNotTell, "plan"); !strings.Contains(got.Incomplete, "VM "+string(failing.listed+failing.byID)) || got.InPlace == 0 {
				t.Errorf("the plan is %+v, want the rest of it, marked incomplete", got)
			}
		})
	}
}

func TestCleanupNeedsOnlyTheVMsThatBearOnRoutes(t *testing.T) {
	for unread, want := range map[providers.VMID]ExitCode{"remote": Fine, "n1": CouldNotTell} {
		sim.RunAll(t, func(t sim.Test) {
			t.SeedMany(1)
			t.Seed("remote", sim.Range(9))
			t.Cloud.RemoveRoutes(sim.Range(9))
			t.Backend = failingLookup{Cloud: t.Cloud, listed: unread}
			if out, code := execute(t, "cleanup", "--yes", "--include-in-use"); code != want {
				t.Errorf("with %s unread: exit code %d: %s", unread, code, out)
			}
		})
	}
}

func TestCleanupWithoutNodesKeepsAStoppedVMsRoute(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.API.Edit("n1", func(node *v1.Node) { node.Labels[plan.IgnoreLabel] = "true" })
		t.Power("n1", providers.StateStopped)
		t.API.Disrupt(true, false)
		execute(t, "cleanup", "--yes")
		t.WantCount("routes", len(t.Cloud.State().Routes), 1, 1)
	})
}

func TestPlanPrintsOnlyWhatMatters(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		for i := range 200 {
			t.Cloud.AddRoute(sim.Route{Destination: netip.MustParsePrefix(fmt.Sprintf("172.16.%d.0/24", i))})
		}
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(99)})
		// The manager turns forwarding on for this one, so its user is not to.
		t.Join("new", sim.Range(1))
		out, _ := execute(t, "plan")
		wantText(t, out, "10.244.99.0/24", "never touched: 200", "!172.16.", "forward", "Problems: 0", "!"+t.Cloud.Traits().ForwardingRemedy)
		t.WantCount("routes in the JSON", len(decode[planReport](t, Attention, "plan").LeftAlone), 201, 201)
		wantExplained(t, "new", plan.CauseForwardingOff, "routegate turns forwarding on", "!"+t.Cloud.Traits().ForwardingRemedy)
	})
}
