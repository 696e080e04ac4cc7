package route_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
)

// These count what a join costs the API server.

func wantEvents(t sim.Test, want int) {
	t.Helper()
	events := 0
	for _, action := range t.Other.Actions() {
		if action.GetResource().Resource == "events" {
			events++
		}
	}
	t.WantCount("events", events, want, want)
}

func givePodCIDR(t sim.Test, n int) {
	t.API.Edit(sim.Name(n), func(node *v1.Node) { node.Spec.PodCIDRs = []string{sim.Range(n).String()} })
}

func TestSingleJoinShowsThatItWaitsAndCostsFourWrites(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		time.Sleep(time.Second)
		t.Join("a", sim.Range(1))
		time.Sleep(sim.WriteTime / 2)
		t.WantClosed("a", plan.CausePending, "")
		time.Sleep(time.Minute)
		t.WantServed("a")
		t.WantCount("Node writes", t.API.Writes(), 4, 4)
		wantEvents(t, 2)
	})
}

func TestJoinInABurstCostsTwoWritesAndOneEvent(t *testing.T) {
	large(t)
	const nodes = 250
	// The second pace is that of kube-controller-manager at its stock 20 QPS.
	for _, pace := range []time.Duration{0, 50 * time.Millisecond} {
		sim.RunAll(t, func(t sim.Test) {
			t.Cloud.WriteTime = 2 * time.Second
			t.Start()
			time.Sleep(time.Second)
			for _, name := range names(1, nodes) {
				t.Join(name)
			}
			for i := 1; i <= nodes; i++ {
				time.Sleep(pace)
				givePodCIDR(t, i)
			}
			time.Sleep(6 * time.Second)
			t.WantServed(names(1, nodes)...)
			t.WantCount("Node writes", t.API.Writes(), 2*nodes, 2*nodes)
			wantEvents(t, nodes)
		})
	}
}

func TestBurstThatIsNeverRoutedIsInitializedAndSaysWhy(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		time.Sleep(time.Second)
		for _, name := range names(1, 20) {
			t.Join(name)
		}
		time.Sleep(10 * time.Second)
		for _, name := range names(1, 20) {
			t.WantClosed(name, plan.CauseNoPodRange, "")
			if t.Get(name).Uninitialized {
				t.Fatalf("%s is not initialised", name)
			}
		}
	})
}

func TestBurstDoesNotWaitForAnAllocatorThatNeedsTheProviderID(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.Start()
		time.Sleep(time.Second)
		for i := 1; i <= 20; i++ {
			t.Cloud.AddVM(sim.Name(i))
			t.Cloud.SetPodCIDRs(sim.Name(i), sim.Range(i))
			t.API.Add(sim.NewNode(sim.Name(i)))
		}
		time.Sleep(time.Second)
		for _, name := range names(1, 20) {
			if t.Get(name).VM == "" {
				t.Fatalf("%s has no provider ID", name)
			}
		}
	})
}
