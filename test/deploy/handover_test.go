package deploy

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// These tests leave the election's settings at their defaults.
const vendorsLease = "cloud-controller-manager"

func TestHandover(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind})
		s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Latency: 500 * time.Millisecond})
		options := rig.ManagerOptions{Flags: brisk}
		leader := s.start(options)
		s.awaitLeaderAfter("")
		stopJoining := keepJoining(s)

		for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			standby := s.startStandby(options)
			leaver := s.serve(cluster.NodeSpec{Name: fmt.Sprint("leaver-", i)})
			holder, began := s.leader(), time.Now()
			leader.Signal(signal)
			// The next leader inherits a route whose Node it never saw.
			leaver.Silence()
			s.Cloud.SetState(leaver.VM.Name, mockcloud.Terminated)
			check(t, s.Client.CoreV1().Nodes().Delete(t.Context(), leaver.Name, metav1.DeleteOptions{}))
			s.awaitLeaderAfter(holder)
			t.Logf("the standby led %.1f s after the leader was %s", time.Since(began).Seconds(), signal)
			leader = standby
		}

		nodes := stopJoining()
		check(t, s.AwaitUsable(t.Context(), nodes...))
		for _, node := range nodes {
			s.awaitBound(node, 1)
		}
		clusterRange := netip.MustParsePrefix(s.Cluster.ClusterCIDR())
		eventually(t, "one route for each node, and no other", func() bool {
			routes := 0
			for _, route := range s.Cloud.Routes() {
				if clusterRange.Contains(route.Destination.Addr()) {
					routes++
				}
			}
			return routes == len(nodes)
		})
	})
}

// keepJoining adds nodes, each with a pod that waits for it, until stop returns their names.
func keepJoining(s stage) (stop func() []string) {
	const most = 150 // fewer than the ranges and the route quota
	var names []string
	var joining sync.WaitGroup
	stopped := make(chan struct{})
	joining.Go(func() {
		for i := range most {
			name := fmt.Sprint("node-", i)
			err := s.addPod(name, name)
			if err == nil {
				_, err = s.Join(s.t.Context(), cluster.NodeSpec{Name: name})
			}
			if err != nil {
				s.t.Errorf("join %s: %v", name, err)
				return
			}
			names = append(names, name)
			select {
			case <-stopped:
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceValue(func() []string {
		close(stopped)
		joining.Wait()
		return names
	})
	s.t.Cleanup(func() { stop() })
	return stop
}

func TestSIGTERMFinishesWritesAndThenReleasesTheLease(t *testing.T) {
	onEachCloud(t, func(t *testing.T, kind mockcloud.Kind) {
		s := newStage(t, rig.Options{Kind: kind})
		held := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
		manager := s.start(rig.ManagerOptions{Flags: []string{"--shutdown-timeout=5m"}})
		// The VM forwards already. Otherwise AWS needs a second write, and SIGTERM may arrive before it is sent.
		_, err := s.JoinVM(t.Context(), s.AddVM(mockcloud.VM{Name: "a", Forwarding: true}), cluster.NodeSpec{})
		check(t, err)
		eventually(t, "the watcher to see the pod CIDR", func() bool {
			record := s.Watcher.Record("a")
			return record.Exists() && len(record.Node.Spec.PodCIDRs) > 0
		})
		eventually(t, "a write under way", func() bool { return held.Hits() > 0 })

		manager.Signal(syscall.SIGTERM)
		eventually(t, "the manager to take the signal", func() bool { return strings.Contains(manager.Log(), "Stopping") })
		signalled := time.Now()
		eventually(t, "the lease to be renewed while the write lasts", func() bool {
			lease, err := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), vendorsLease, metav1.GetOptions{})
			return err == nil && *lease.Spec.HolderIdentity != "" && lease.Spec.RenewTime.After(signalled)
		})
		held.Lift()

		code, err := manager.Wait(t.Context())
		check(t, err)
		if _, routed := s.Watcher.Routed("a"); code != 0 || !routed || s.leader() != "" {
			t.Errorf("exit code %d, routed %t, lease held by %q; want 0, true and nobody", code, routed, s.leader())
		}
	})
}

func TestAWriteThatOutlastsTheShutdownKeepsTheLease(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.AWS})
	held := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Hold: true})
	defer held.Lift()
	manager := s.start(rig.ManagerOptions{Flags: []string{"--shutdown-timeout=100ms"}})
	s.join(cluster.NodeSpec{Name: "a"})
	eventually(t, "a write under way", func() bool { return held.Hits() > 0 })

	manager.Signal(syscall.SIGTERM)
	code, err := manager.Wait(t.Context())
	check(t, err)
	if code == 0 || s.leader() == "" || !strings.Contains(manager.Log(), "--shutdown-timeout") {
		t.Errorf("exit code %d after %q, lease held by %q; want a failure that leaves the lease to expire", code, manager.LogTail(1), s.leader())
	}
}

func TestALeaderThatIsCutOffStopsBeforeTheStandbyStarts(t *testing.T) {
	t.Parallel()
	const oldKey = "AKIAOLDLEADER"
	s := newStage(t, rig.Options{Kind: mockcloud.AWS})
	proxy, err := s.Cluster.NewProxy(s.Kubeconfig)
	check(t, err)
	defer proxy.Close()
	old := s.start(rig.ManagerOptions{Kubeconfig: proxy.Kubeconfig, Flags: brisk, Env: []string{"AWS_ACCESS_KEY_ID=" + oldKey}})
	s.serve(cluster.NodeSpec{Name: "a"})
	holder := s.leader()
	s.startStandby(rig.ManagerOptions{Flags: brisk})

	// Its repairs never land, so it has cause to write for as long as it runs.
	lost := s.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Credential: oldKey, Lose: true})
	s.Cloud.RemoveRoutes(func(route mockcloud.Route) bool { return route.Origin == mockcloud.Static })
	eventually(t, "a repair", func() bool { return lost.Hits() > 0 })
	proxy.Cut()

	s.awaitLeaderAfter(holder)
	lease, err := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), vendorsLease, metav1.GetOptions{})
	check(t, err)
	checkLostLease(t, old)
	check(t, s.AwaitUsable(t.Context(), "a"))
	for _, call := range s.Cloud.Calls(mockcloud.API) {
		if late := call.Began.Sub(lease.Spec.AcquireTime.Time); call.Credential == oldKey && late > 0 {
			t.Errorf("the old leader called %s %s after the standby took over", call.Op, late)
		}
	}
}

func TestALeaderThatFindsAnotherHolderStops(t *testing.T) {
	t.Parallel()
	s := newStage(t, rig.Options{Kind: mockcloud.GCE})
	manager := s.start(rig.ManagerOptions{})
	s.serve(cluster.NodeSpec{Name: "a"})
	_, err := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(t.Context(), vendorsLease, types.MergePatchType,
		[]byte(`{"spec":{"holderIdentity":"successor","leaseDurationSeconds":3600}}`), metav1.PatchOptions{})
	check(t, err)
	checkLostLease(t, manager)
	if holder := s.leader(); holder != "successor" {
		t.Errorf("the lease is now held by %q, want it left to the successor", holder)
	}
}

func checkLostLease(t *testing.T, manager *rig.Manager) {
	t.Helper()
	code, err := manager.Wait(t.Context())
	check(t, err)
	if code == 0 || !strings.Contains(manager.Log(), "lost the lease") {
		t.Errorf("exit code %d after %q; want a failure that names the lost lease", code, manager.LogTail(1))
	}
}

func (s stage) leader() string { return holderOf(s.t, s.Cluster, metav1.NamespaceSystem, vendorsLease) }

func (s stage) awaitLeaderAfter(previous string) {
	s.t.Helper()
	eventually(s.t, "a new leader", func() bool {
		holder := s.leader()
		return holder != "" && holder != previous
	})
}

// startStandby returns once the replica has entered the election.
func (s stage) startStandby(options rig.ManagerOptions) *rig.Manager {
	s.t.Helper()
	standby := s.start(options)
	eventually(s.t, "a standby", func() bool {
		page, _ := standby.Get(s.t.Context(), "/metrics")
		return strings.Contains(page, `leader_election_master_status{name="`+vendorsLease+`"} 0`)
	})
	return standby
}
