package cluster

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// fleet is what a cluster's kubelets share: one client and one watch, so that
// each costs only a goroutine and its heartbeats.
type fleet struct {
	client      kubernetes.Interface
	nodes       corelisters.NodeLister
	pods        *podRunner
	leasePeriod time.Duration
	stop        func()

	mu       sync.Mutex
	kubelets map[string]*Kubelet
}

func startFleet(client kubernetes.Interface, grace time.Duration) *fleet {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(dropImages))
	f := &fleet{
		client:      client,
		nodes:       factory.Core().V1().Nodes().Lister(),
		leasePeriod: 10 * time.Second,
		kubelets:    map[string]*Kubelet{},
	}
	if grace != 0 {
		f.leasePeriod = min(f.leasePeriod, grace/5)
	}
	f.pods = newPodRunner(client, factory.Core().V1().Pods(), f.runsPods)

	ctx, cancel := context.WithCancel(context.Background())
	factory.Start(ctx.Done())
	var runner sync.WaitGroup
	runner.Go(func() { f.pods.run(ctx) })
	f.stop = func() {
		f.dismiss()
		cancel()
		runner.Wait()
	}
	return f
}

func dropImages(object any) (any, error) {
	if node, ok := object.(*corev1.Node); ok {
		node.Status.Images, node.ManagedFields = nil, nil
	}
	return object, nil
}

// enlist starts a kubelet, in place of any other of its name.
func (f *fleet) enlist(k *Kubelet) {
	ctx, cancel := context.WithCancel(context.Background())
	k.retire = func() {
		cancel()
		k.Silence()
	}
	f.mu.Lock()
	previous := f.kubelets[k.Name]
	f.kubelets[k.Name] = k
	f.mu.Unlock()
	if previous != nil {
		previous.retire()
	}
	go k.run(ctx)
	if k.spec.RunPods {
		f.pods.revisit(k.Name)
	}
}

func (f *fleet) dismiss() {
	f.mu.Lock()
	kubelets := f.kubelets
	f.kubelets = map[string]*Kubelet{}
	f.mu.Unlock()
	for _, k := range kubelets {
		k.retire()
	}
}

func (f *fleet) runsPods(node string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := f.kubelets[node]
	return k != nil && k.spec.RunPods && !k.silent.Load()
}
