package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// registrations is how many kubelets register at the same moment.
const registrations = 32

// arena is a trial's control plane and cloud.
type arena struct {
	*rig.Rig
	harness *harness
	trial   trial
	results []result
	// vms counts those of addVMs.
	vms int
	// abort ends the trial, as when one of started, the managers that should be running, is not.
	abort   context.CancelCauseFunc
	started sync.Map
}

func (a *arena) open(ctx context.Context) (err error) {
	controlPlane := cluster.Options{
		ClusterCIDR: clusterRange, QPS: fastQPS, ManualPodCIDRs: a.trial.scenario == alias, AuditPolicy: auditPolicy,
		NodeMonitorGrace: 24 * time.Hour, // See register.
	}
	if a.trial.scenario == stockQPS {
		controlPlane.QPS = 0
	}
	if a.Rig, err = rig.Start(ctx, rig.Options{Kind: a.trial.cloud, ControlPlane: controlPlane}); err != nil {
		return err
	}
	a.Cloud.SetRouteQuota(2 * mostNodes)
	// The two add up.
	a.Cloud.Inject(mockcloud.Fault{On: mockcloud.API, Latency: callTime})
	a.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Latency: writeTime[a.trial.cloud] - callTime})
	a.refillBuckets()
	return nil
}

// refillBuckets gives EC2 full token buckets.
func (a *arena) refillBuckets() {
	if a.trial.cloud == mockcloud.AWS {
		limits := mockcloud.EC2RateLimits()
		// The tuned peer's workers overrun this one at start, and it then delays all its calls, which hides what it costs.
		delete(limits, "DescribeInstanceTopology")
		a.Cloud.SetRateLimits(limits)
	}
}

// start leaves it to the rig to point the process at the mock cloud, and at nothing else. routegate
// has the chart's permissions. A peer is an administrator, whom the API server never makes wait.
func (a *arena) start(ctx context.Context, c contender) (*rig.Manager, error) {
	options := rig.ManagerOptions{Flags: c.flags}
	if !c.isThisCheckout() {
		options.Binary, options.Kubeconfig = cmp.Or(c.binary, a.harness.binaries[a.trial.cloud]), a.Cluster.Kubeconfig
	}
	m, err := a.StartManager(ctx, options)
	if err != nil {
		return nil, err
	}
	a.started.Store(m, c)
	// A dead contender makes few calls, and would be waited for in vain.
	go func() {
		<-m.Exited()
		if _, unexpected := a.started.Load(m); unexpected {
			a.abort(fmt.Errorf("%s ended by itself", c))
		}
	}()
	return m, nil
}

// startWarm returns once the contender has served a node, so that its start is not measured.
func (a *arena) startWarm(ctx context.Context, c contender) (*rig.Manager, error) {
	m, err := a.start(ctx, c)
	if err != nil {
		return nil, err
	}
	_, err = a.joinOne(ctx)
	return m, err
}

func (a *arena) stop(ctx context.Context, m *rig.Manager) error {
	c, _ := a.started.LoadAndDelete(m)
	_, err := m.Stop(ctx)
	return errors.Join(err, a.keep(fmt.Sprint(c, ".log"), m.Log()))
}

func (a *arena) addVMs(count int) []mockcloud.VM {
	vms := make([]mockcloud.VM, count)
	for i := range vms {
		var vm mockcloud.VM
		if a.trial.scenario == alias {
			vm.Interfaces = []mockcloud.Interface{{Ranges: []netip.Prefix{podCIDR(a.vms)}}}
		}
		vms[i] = a.AddVM(vm)
		a.vms++
	}
	return vms
}

// register joins a node for each VM. Their kubelets renew no Leases, which no
// contender watches, and which would only take the cores from them.
func (a *arena) register(ctx context.Context, vms []mockcloud.VM, spec func(int) cluster.NodeSpec) ([]*rig.Node, error) {
	nodes := make([]*rig.Node, len(vms))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(registrations)
	for i, vm := range vms {
		group.Go(func() (err error) {
			if nodes[i], err = a.JoinVM(ctx, vm, spec(i)); err == nil {
				nodes[i].Silence()
			}
			return err
		})
	}
	return nodes, group.Wait()
}

// newborn is a kubelet with --cloud-provider=external and no provider ID.
func newborn(int) cluster.NodeSpec { return cluster.NodeSpec{} }

// joinOne returns the time from a node's registration until it is usable.
func (a *arena) joinOne(ctx context.Context) (time.Duration, error) {
	vms := a.addVMs(1)
	began := time.Now()
	nodes, err := a.register(ctx, vms, newborn)
	if err != nil {
		return 0, err
	}
	usable, err := a.awaitUsable(ctx, nodes, rig.Patience)
	return usable.Sub(began), err
}

// awaitUsable returns when the last of the nodes became both schedulable and
// routed. The times are the watcher's and the oracle's, not those of the polls.
func (a *arena) awaitUsable(ctx context.Context, nodes []*rig.Node, patience time.Duration) (last time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A peer may taint a node that it has let through, so all must be usable at one moment.
	for slices.ContainsFunc(nodes, a.unusable) {
		for _, node := range nodes {
			if err := a.AwaitUsable(ctx, node.Name); err != nil {
				return last, err
			}
		}
	}
	for _, node := range nodes {
		routed, _ := a.Watcher.Routed(node.Name)
		last = slices.MaxFunc([]time.Time{last, routed, a.Watcher.Record(node.Name).Schedulable}, time.Time.Compare)
	}
	return last, nil
}

func (a *arena) unusable(node *rig.Node) bool { return a.Watcher.Usable(node.Name) != nil }

// callsSince does not reset the log, which must keep any stray request.
func (a *arena) callsSince(began time.Time) figures {
	var f figures
	for _, call := range a.Cloud.Calls(mockcloud.API) {
		if call.Began.Before(began) {
			continue
		}
		f.Calls++
		if call.Throttled {
			f.Throttled++
		}
		if call.Is(mockcloud.Writes) {
			f.CloudWrites++
		}
	}
	return f
}

func (a *arena) record(c contender, f figures) {
	a.results = append(a.results, result{key: a.trial.key(c), figures: f})
}

// inTurn measures one contender after another on the same routed fleet.
func inTurn(measure func(context.Context, *arena, contender, []*rig.Node) (figures, error)) func(context.Context, *arena) error {
	return func(ctx context.Context, a *arena) error {
		nodes, err := a.buildFleet(ctx)
		if err != nil {
			return err
		}
		for _, c := range a.trial.contenders {
			a.refillBuckets()
			f, err := measure(ctx, a, c.ownLease(), nodes)
			if err != nil {
				return fmt.Errorf("%s: %w", c, err)
			}
			a.record(c, f)
		}
		return nil
	}
}
