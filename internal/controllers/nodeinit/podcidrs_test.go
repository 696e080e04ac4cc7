package nodeinit_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// withCloudPodCIDRs runs the test on a dual-stack cluster.
func withCloudPodCIDRs(t *testing.T, test func(sim.Test)) {
	sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
		t.CloudPodCIDRs = true
		test(t)
	})
}

func own(t sim.Test, name string, n int) { t.Cloud.SetPodCIDRs(name, sim.Range(n), sim.Range6(n)) }

func wantPodCIDRs(t sim.Test, name string, cidrs ...netip.Prefix) {
	t.Helper()
	var want []string
	for _, cidr := range cidrs {
		want = append(want, cidr.String())
	}
	if spec := t.API.Node(name).Spec; !slices.Equal(spec.PodCIDRs, want) || len(want) > 0 && spec.PodCIDR != want[0] {
		t.Fatalf("%s has the pod CIDRs %q and %v, want %v", name, spec.PodCIDR, spec.PodCIDRs, want)
	}
}

func TestPodCIDRsGoInTheWriteThatInitialises(t *testing.T) {
	withCloudPodCIDRs(t, func(t sim.Test) {
		t.API.OnWrite(func(before, after *v1.Node) {
			if t.Read(after).Uninitialized != (len(after.Spec.PodCIDRs) == 0) {
				t.Errorf("a write leaves %+v", after.Spec)
			}
		})
		t.Join("a")
		own(t, "a", 1)
		t.Start()
		time.Sleep(time.Second)
		wantPodCIDRs(t, "a", sim.Range(1), sim.Range6(1))
		t.WantServed("a")
		t.WantCount("route writes", t.Cloud.RouteWrites(), 0, 0)
	})
}

func TestInitialisationDoesNotWaitForARange(t *testing.T) {
	for text, ranges := range map[string][]netip.Prefix{
		"no IPv4 range":          nil,
		"no IPv6 range":          {sim.Range(1)},
		"outside --cluster-cidr": {netip.MustParsePrefix("192.168.1.0/24"), sim.Range6(1)},
	} {
		t.Run(text, func(t *testing.T) {
			withCloudPodCIDRs(t, func(t sim.Test) {
				t.NoRoutes = true
				t.Join("a")
				t.Cloud.SetPodCIDRs("a", ranges...)
				t.Start()
				time.Sleep(time.Second)
				wantInitialized(t, "a", true)
				time.Sleep(10 * time.Minute)
				wantPodCIDRs(t, "a")
				wantWarning(t, "a", "CIDRNotAvailable", text)
				own(t, "a", 1)
				time.Sleep(21 * time.Second)
				wantPodCIDRs(t, "a", sim.Range(1), sim.Range6(1))
				if node := t.Get("a"); node.Gated() || node.Condition.Status != "" {
					t.Errorf("a is %+v, want no gate while routes are off", node)
				}
			})
		})
	}
}

func TestPodCIDRsFromAnotherAllocatorStayAndAreRouted(t *testing.T) {
	withCloudPodCIDRs(t, func(t sim.Test) {
		t.SeedMany(1)
		own(t, "n1", 7)
		t.Join("a")
		t.Start()
		time.Sleep(time.Minute)
		t.API.Edit("a", func(node *v1.Node) {
			node.Spec.PodCIDR, node.Spec.PodCIDRs = sim.Range(2).String(), []string{sim.Range(2).String()}
		})
		own(t, "a", 8)
		time.Sleep(time.Minute)
		t.WantServed("n1", "a")
		wantPodCIDRs(t, "a", sim.Range(2))
		t.WantCount("pod CIDRs of n1", len(t.Get("n1").PodCIDRs), 1, 1)
		t.WantCount("warnings", len(t.Events("a", "CIDRNotAvailable")), 0, 0)
	})
}

func TestUnderAnotherInitialiserOnlyPodCIDRsAreSet(t *testing.T) {
	withCloudPodCIDRs(t, func(t sim.Test) {
		t.NoCloudNode = true
		t.Join("a")
		own(t, "a", 1)
		t.Start()
		time.Sleep(time.Minute)
		// The other manager may yet match the Node to another VM than its name does.
		wantPodCIDRs(t, "a")
		t.API.Edit("a", func(node *v1.Node) { node.Spec.ProviderID = sim.Initialized("a").Spec.ProviderID })
		time.Sleep(10 * time.Minute)
		wantPodCIDRs(t, "a", sim.Range(1), sim.Range6(1))
		wantInitialized(t, "a", false)
		if node := t.API.Node("a"); len(node.Labels)+len(node.Status.Addresses) > 0 {
			t.Errorf("a got the labels %v and the addresses %v", node.Labels, node.Status.Addresses)
		}
	})
}

func TestStaleReadGivesNoNodeAnEarlierVMsRange(t *testing.T) {
	for name, past := range map[string]func(sim.Test){
		"its Node was deleted": func(t sim.Test) {
			t.API.Add(sim.NewNode("a"))
			time.Sleep(time.Minute)
			t.API.Remove("a")
		},
		"it was shutting down": func(t sim.Test) {
			t.Cloud.SetState("a", providers.StateStopped)
			time.Sleep(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCloudPodCIDRs(t, func(t sim.Test) {
				t.Cloud.AddVM("a")
				own(t, "a", 1)
				t.Start()
				past(t)
				t.Cloud.Misbehave(func(f *sim.Faults) { f.Stale = 45 * time.Second })
				t.Join("a")
				own(t, "a", 2)
				time.Sleep(90 * time.Second)
				wantPodCIDRs(t, "a", sim.Range(2), sim.Range6(2))
			})
		})
	}
}
