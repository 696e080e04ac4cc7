package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

var ownAllocator = []string{"--allocate-node-cidrs", "--cidr-allocator-type=RoutegateAllocator"}

func TestAllocatorAvoidsARouteAndRecoversFromAFullRange(t *testing.T) {
	t.Parallel()
	for kind, gateway := range map[mockcloud.Kind]string{mockcloud.AWS: "vgw-1", mockcloud.GCE: "vpnTunnels/office"} {
		t.Run(string(kind), func(t *testing.T) {
			s := newScenario(t, rig.Options{Kind: kind, ControlPlane: cluster.Options{ManualPodCIDRs: true}})
			s.Cloud.AddRoute(mockcloud.Route{Name: "office", Destination: netip.MustParsePrefix("10.244.7.0/24"), Gateway: gateway})
			manager := s.start(append(ownAllocator, "--cluster-cidr=10.244.0.0/16", "--node-cidr-mask-size=17")...)
			first := s.join("node-a")
			s.awaitUsable(first)
			s.expectPodCIDR(first, netip.MustParsePrefix("10.244.128.0/17"))

			second := s.join("node-b")
			s.awaitGated(second, plan.CauseClusterCIDRFull)
			s.await("the gauges to show a full range", func() bool {
				page, _ := manager.Get(t.Context(), "/metrics")
				return strings.Contains(page, `routegate_pod_cidrs{family="ipv4"} 2`) && strings.Contains(page, `routegate_pod_cidrs_free{family="ipv4"} 0`)
			})
			s.Cloud.RemoveRoutes(func(route mockcloud.Route) bool { return route.Gateway == gateway })
			s.awaitUsable(second)
			s.expectPodCIDR(second, netip.MustParsePrefix("10.244.0.0/17"))
			s.judge()
		})
	}
}

// A change of the chart's mode renames the lease. Helm first changes the Role, and then starts the new pod beside the old.
func TestAllocatorWaitsForTheLeaderOfARenamedLease(t *testing.T) {
	t.Parallel()
	const renewDeadline = 7 * time.Second
	election := []string{"--leader-elect=true", "--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=" + renewDeadline.String()}
	s := newScenario(t, rig.Options{Kind: mockcloud.AWS, ControlPlane: cluster.Options{ManualPodCIDRs: true}})
	// The old leader has no allocator, so that the pod CIDR can come only from the new one.
	s.start(election...)
	node := s.join("waiting")
	s.awaitGated(node, plan.CauseNoPodRange)

	roles := s.Cluster.Client.RbacV1().Roles(metav1.NamespaceSystem)
	role, err := roles.Get(t.Context(), "routegate", metav1.GetOptions{})
	s.must(err)
	for _, rule := range role.Rules {
		if at := slices.Index(rule.ResourceNames, "cloud-controller-manager"); at >= 0 {
			rule.ResourceNames[at] = "renamed"
		}
	}
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	s.must(err)
	s.start(slices.Concat(election, ownAllocator, []string{"--cluster-cidr=10.244.0.0/16", "--leader-elect-resource-name=renamed"})...)

	// Not s.await, which would take the old leader's exit for a failure.
	s.must(rig.Await(t.Context(), "the Node to get a pod CIDR", func() error {
		if len(s.Watcher.Record(node.Name).Node.Spec.PodCIDRs) == 0 {
			return errors.New("it has none")
		}
		return nil
	}))
	allocated := time.Now()
	old, err := s.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "cloud-controller-manager", metav1.GetOptions{})
	s.must(err)
	if early := old.Spec.RenewTime.Add(renewDeadline).Sub(allocated); early > 0 {
		t.Errorf("the new leader gave out a pod CIDR while the old one could write for another %s", early)
	}
}

// It logs how long each allocator's burst takes, to be compared on a quiet machine. Both have 200 requests a second.
func TestThousandNodesGetDistinctCIDRs(t *testing.T) {
	if os.Getenv("LONG") != "1" {
		t.Skip("runs with LONG=1")
	}
	const clusterCIDR = "10.240.0.0/13"
	for _, allocator := range []string{"kube-controller-manager", "routegate"} {
		t.Run(allocator, func(t *testing.T) {
			own := allocator == "routegate"
			s := newScenario(t, rig.Options{Kind: mockcloud.GCE, ControlPlane: cluster.Options{ClusterCIDR: clusterCIDR, ManualPodCIDRs: own, QPS: 200}})
			s.Cloud.SetRouteQuota(2000)
			flags := []string{"--cluster-cidr=" + clusterCIDR, "--route-reconciliation-period=10s", "--node-monitor-period=5s"}
			if own {
				flags = append(flags, ownAllocator...)
			}
			s.start(flags...)
			s.awaitUsable(s.join("first"))

			began, nodes := time.Now(), make([]*rig.Node, 1000)
			var joins errgroup.Group
			joins.SetLimit(8)
			for i := range nodes {
				joins.Go(func() (err error) {
					nodes[i], err = s.JoinVM(t.Context(), s.AddVM(mockcloud.VM{Name: fmt.Sprint("node-", i), Forwarding: true}), cluster.NodeSpec{NoImages: true})
					return err
				})
			}
			s.must(joins.Wait())
			s.awaitServed(nodes)
			t.Logf("%d nodes were in service after %.1f s", len(nodes), time.Since(began).Seconds())
			holders := map[netip.Prefix]string{}
			for _, name := range s.Watcher.Names() {
				cidr := rig.PodCIDRs(s.Watcher.Record(name).Node)[0]
				if holders[cidr] != "" {
					t.Errorf("%s and %s both have %s", holders[cidr], name, cidr)
				}
				holders[cidr] = name
			}
			s.judge()
		})
	}
}
