package cli

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	allocates = "--allocate-node-cidrs=true"
	fromCloud = "--cidr-allocator-type=CloudAllocator"
)

func kubeControllerManager(args ...string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-controller-manager-cp", Annotations: map[string]string{v1.MirrorPodAnnotationKey: "1"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Command: append([]string{"kube-controller-manager"}, args...)}}},
	}
}

func TestCheckFindsAllocatorsThatWouldRace(t *testing.T) {
	for name, tc := range map[string]struct {
		cluster []runtime.Object
		noAlias bool
		want    providers.Status
		text    string
	}{
		"routegate alone":         {cluster: []runtime.Object{kubeControllerManager()}, want: providers.StatusOK, text: "found one allocator of pod CIDRs: routegate"},
		"kube-controller-manager": {cluster: []runtime.Object{kubeControllerManager(allocates)}, want: providers.StatusFailed, text: "kube-controller-manager-cp"},
		"its nodeipam is off":     {cluster: []runtime.Object{kubeControllerManager(allocates, "--controllers=*,-nodeipam")}, want: providers.StatusOK},
		"kOps with kubenet":       {cluster: []runtime.Object{kubeControllerManager(allocates)}, noAlias: true, want: providers.StatusOK, text: "found one allocator of pod CIDRs: static pod"},
		"the vendor's pool":       {cluster: []runtime.Object{vendor(allocates)}, want: providers.StatusFailed, text: "kube-system/vendor"},
		"the vendor's copy":       {cluster: []runtime.Object{vendor(allocates, fromCloud)}, want: providers.StatusWarning, text: "kube-system/vendor"},
		"out of sight":            {want: providers.StatusUnchecked},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
				t.SeedMany(1)
				if tc.noAlias {
					t.Cloud.SetPodCIDRs("n1", sim.Range6(1)) // A dual-stack VM has this much.
				} else {
					t.Cloud.SetPodCIDRs("n1", sim.Range(1))
				}
				add(t, append(tc.cluster, ours())...)
				wantFinding(t, "allocators", tc.want, allocates, fromCloud, tc.text)
			})
		})
	}
}

func TestPlanShowsThePodCIDRsThatAreThenSet(t *testing.T) {
	for _, routes := range []bool{true, false} {
		sim.Run(t, sim.Flavour{Multipath: true}, func(t sim.Test) {
			for name, alias := range map[string]netip.Prefix{"a": sim.Range(1), "outside": netip.MustParsePrefix("10.9.0.0/24")} {
				t.Join(name)
				t.Cloud.SetPodCIDRs(name, alias)
			}
			r := decode[planReport](t, Attention, "plan", allocates, fromCloud, fmt.Sprint("--configure-cloud-routes=", routes))
			wantText(t, fmt.Sprint(r.Nodes), "[{allocate a now", "10.244.1.0/24}]")
			t.WantCount("cloud writes", len(r.Writes), 0, 0)
			if routes {
				wantText(t, fmt.Sprint(r.Problems), "[{outside false "+string(plan.CauseVMHasNoRange))
			}

			t.CloudPodCIDRs, t.NoRoutes, t.Options.ClusterRanges = true, !routes, []netip.Prefix{sim.ClusterRange}
			t.Start()
			time.Sleep(time.Minute)
			wantText(t, fmt.Sprint(t.Get("a").PodCIDRs, t.Get("outside").PodCIDRs), "[10.244.1.0/24] []")
			wantFinding(t, "pod-ranges", providers.StatusFailed, allocates, fromCloud, "outside", "alias IP range")
		})
	}
}

// hopeful is a backend that assumes a larger quota than the account has.
type hopeful struct{ providers.Cloud }

func (hopeful) Inspect(context.Context, providers.Survey) []providers.Finding {
	return []providers.Finding{{Check: "route-quota", Status: providers.StatusOK, Detail: "495 more nodes fit"}}
}

func TestARefusedRouteOverrulesTheCountOfTheQuota(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.SeedMany(1)
		t.Cloud.Misbehave(func(f *sim.Faults) { f.Quota = 1 })
		t.Start()
		t.Backend = hopeful{t.Cloud}
		wantFinding(t, "route-quota", providers.StatusOK, "495")
		t.Join("late", sim.Range(2))
		time.Sleep(time.Minute)
		wantFinding(t, "route-quota", providers.StatusFailed, "late", "CloudAllocator", "!495")
	})
}

const fromRoutegate = "--cidr-allocator-type=RoutegateAllocator"

func TestCheckFindsAnAllocatorBesideRoutegates(t *testing.T) {
	for name, tc := range map[string]struct {
		cluster []runtime.Object
		want    providers.Status
	}{
		"routegate alone":         {[]runtime.Object{kubeControllerManager()}, providers.StatusOK},
		"kube-controller-manager": {[]runtime.Object{kubeControllerManager(allocates)}, providers.StatusFailed},
		"the vendor":              {[]runtime.Object{vendor(allocates)}, providers.StatusFailed},
		"out of sight":            {nil, providers.StatusUnchecked},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				add(t, append(tc.cluster, ours())...)
				wantFinding(t, "allocators", tc.want, allocates, fromRoutegate)
			})
		})
	}
}

func TestCommandsKnowHowMuchRoomIsLeft(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		// The commands take the mask from the installed manager: 16 CIDRs of /20.
		add(t, ours(allocates, fromRoutegate, "--node-cidr-mask-size=20"))
		t.SeedMany(2)
		t.Join("new")
		time.Sleep(time.Minute)
		wantText(t, run(t, "check").out, "15 of the 16 /20s in [10.244.0.0/16] are free", "no manager has given these Nodes a pod CIDR: new")
		wantText(t, run(t, "plan").out, "gets free pod CIDRs")
		wantText(t, run(t, "explain", "new").out, "routegate allocates the pod CIDR")

		flags := []string{allocates, fromRoutegate, "--node-cidr-mask-size=20"}
		for i := 1; i < 15; i++ {
			t.Cloud.AddRoute(sim.Route{Destination: sim.Range(16 * i), Foreign: true})
		}
		wantFinding(t, "pod-cidr-room", providers.StatusWarning, append(flags, "1 of the 16")...)
		t.Cloud.AddRoute(sim.Route{Destination: sim.Range(255), Foreign: true})
		wantFinding(t, "pod-cidr-room", providers.StatusFailed, append(flags, "0 of the 16")...)
		wantText(t, run(t, "explain", "new").out, "Cause: ClusterCIDRFull", "Add a CIDR")
		wantText(t, run(t, "plan").out, "ClusterCIDRFull", "!gets free pod CIDRs")
	})
}

// surveyed is a backend that reports what check has told it of the API server.
type surveyed struct{ providers.Cloud }

func (surveyed) Inspect(_ context.Context, survey providers.Survey) []providers.Finding {
	return []providers.Finding{{Check: "api-servers", Status: providers.StatusOK, Detail: fmt.Sprint(survey.APIServers)}}
}

func TestCheckTellsTheBackendOfAPIServersThatAreOnNoNode(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		t.Backend = surveyed{t.Cloud}
		t.API.Edit("n1", func(node *v1.Node) {
			node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}
		})
		wantFinding(t, "api-servers", providers.StatusOK, "[]")
		add(t, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"},
			Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}, {Addresses: []string{"10.0.9.9"}}},
		})
		wantFinding(t, "api-servers", providers.StatusOK, "[10.0.9.9]")
	})
}
