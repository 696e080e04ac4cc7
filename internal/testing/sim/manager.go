package sim

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/controllers/nodeinit"
	"github.com/routegate/routegate/internal/controllers/nodelifecycle"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/pkg/providers"
)

// manager is one run of the manager's process.
type manager struct {
	stop    context.CancelFunc
	running sync.WaitGroup
	// paused is set from Pause on, and resumed is closed at the end of that pause.
	paused, leaseLost atomic.Bool
	resumed           chan struct{}
	lateWrites        *atomic.Int64
}

// awaitRunning holds up a request, or its answer, for as long as the process is paused.
func (m *manager) awaitRunning() {
	if m != nil && m.paused.Load() {
		<-m.resumed
	}
}

// sends notes a write that leaves the process.
func (m *manager) sends() {
	if m != nil && m.leaseLost.Load() {
		m.lateWrites.Add(1)
	}
}

// LateWrites counts the writes, to the cloud or to Nodes, that managers sent after losing their lease.
func (c *Cluster) LateWrites() int { return int(c.lateWrites.Load()) }

func (m *manager) checkLease() error {
	m.awaitRunning()
	if m.leaseLost.Load() {
		return errors.New("the lease may have passed")
	}
	return nil
}

// Start starts a manager that remembers nothing.
func (c *Cluster) Start() { c.StartStandby()() }

// StartStandby starts a manager that only watches the Nodes, until lead is called.
func (c *Cluster) StartStandby() (lead func()) {
	ctx, stop := context.WithCancel(klog.NewContext(context.Background(), c.Logger))
	m := &manager{stop: stop, resumed: make(chan struct{}), lateWrites: &c.lateWrites}
	backend := c.Backend
	if backend == providers.Cloud(c.Cloud) {
		backend = &Cloud{model: c.Cloud.model, hooks: c.Cloud.hooks, process: m}
	}
	client := kube.Intercept(c.Other, func(corev1.NodeInterface) corev1.NodeInterface { return pausable{c.API, m} })
	settings := wiring.Controllers{
		RunsCloudNode: !c.NoCloudNode, RunsRoutes: !c.NoRoutes, RunsLifecycle: true, CloudPodCIDRs: c.CloudPodCIDRs, Pools: c.Pools,
		Routes: c.Options, Lifecycle: nodelifecycle.DefaultOptions(),
		Init: nodeinit.Options{Workers: nodeinit.DefaultWorkers, RefreshWorkers: 1, RefreshPeriod: 5 * time.Minute},
	}
	process := wiring.Process{
		Client: client, WatchClient: client, CheckLease: m.checkLease, Warn: func(string, string) {},
		OpenCloud: func(context.Context) (providers.Cloud, error) { return backend, nil },
	}
	if c.Configure != nil {
		c.Configure(&settings, &process)
	}
	process.Nodes = kube.StartNodeCache(ctx, process.WatchClient)
	return func() {
		c.manager = m
		m.running.Go(func() { utilruntime.Must(wiring.Run(ctx, settings, process)) })
	}
}

// Stop stops the manager, and waits for the writes under way.
func (c *Cluster) Stop() {
	if c.manager != nil {
		c.manager.stop()
		c.manager.running.Wait()
	}
}

// SetLeaseHeld sets what the running manager's check of its lease says.
func (c *Cluster) SetLeaseHeld(held bool) { c.manager.leaseLost.Store(!held) }

// Pause is SIGSTOP, for longer than the lease: nothing reaches the running manager
// or leaves it, and Start starts its standby. After resume, which the test must
// call, it runs for two seconds before it learns of the new leader and exits.
func (c *Cluster) Pause() (resume func()) {
	m := c.manager
	c.manager = nil
	m.paused.Store(true)
	return sync.OnceFunc(func() {
		m.leaseLost.Store(true)
		close(m.resumed)
		time.AfterFunc(2*time.Second, m.stop)
	})
}

// Close is Stop, and lets every goroutine end, as a bubble requires.
func (c *Cluster) Close() {
	c.Stop()
	time.Sleep(time.Hour)
}

// pausable is the API server as one manager reaches it.
type pausable struct {
	*API
	process *manager
}

func (p pausable) List(ctx context.Context, opts metav1.ListOptions) (*v1.NodeList, error) {
	p.process.awaitRunning()
	return p.API.List(ctx, opts)
}

func (p pausable) Watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return p.watch(opts, p.process.awaitRunning)
}

func (p pausable) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*v1.Node, error) {
	p.process.awaitRunning()
	defer p.process.awaitRunning()
	p.process.sends()
	return p.API.Patch(ctx, name, kind, data, opts, subresources...)
}

func (p pausable) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	p.process.awaitRunning()
	p.process.sends()
	return p.API.Delete(ctx, name, opts)
}
