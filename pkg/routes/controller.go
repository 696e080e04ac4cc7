package routes

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/controllers/route"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// Controller keeps routes and gates in step with the Nodes.
type Controller struct {
	loop *route.Controller
	// stopReads ends the inventory, which makes no read until the loop runs.
	stopReads context.CancelFunc
	// gatesInitialization is set when new Nodes' gates are set as they are initialised.
	gatesInitialization atomic.Bool
}

// New returns a controller. The caller starts the informer's factory, and gives its cloud-node
// controller the client from [Controller.GateInitialization]. Otherwise pods can land on a new node before its gate closes.
func New(client kubernetes.Interface, informer coreinformers.NodeInformer, cloud providers.Cloud, options Options) (*Controller, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if len(options.ClusterRanges) == 0 {
		return nil, errors.New("the route controller has no cluster CIDR: set --cluster-cidr")
	}
	// A factory starts only the informers that have been asked for.
	informer.Informer()
	reading, stopReads := context.WithCancel(context.Background())
	c := &Controller{stopReads: stopReads}
	c.loop = route.New(controllers.Shared{
		Client: client, Nodes: &kube.NodeCache{NodeInformer: informer},
		Cloud: inventory.Start(reading, cloud, options.StaleReadWindow), Policy: plan.Policy{Options: plan.Options(options)},
	}, c.gatesInitialization.Load, func() error { return nil })
	return c, nil
}

// GateInitialization returns the client to give to the stock cloud-node
// controller, so that a Node is gated in the very write that initialises it.
func (c *Controller) GateInitialization(client kubernetes.Interface) kubernetes.Interface {
	policy := c.loop.Policy
	if policy.Observe {
		return client
	}
	c.gatesInitialization.Store(true)
	return gate.Initialization(client, policy.TaintKey, func(next *v1.Node) (plan.Verdict, time.Duration) {
		// After a lag in its cache, the stock controller initialises a Node a second
		// time. Any other version of the Node than the cached one will conflict.
		cached, err := c.loop.Nodes.Lister().Get(next.Name)
		if err == nil && cached.ResourceVersion == next.ResourceVersion && !c.loop.NodeOf(cached).Uninitialized {
			return plan.Keep, 0
		}
		return c.loop.AtInitialization(next)
	})
}

// Run works until ctx is done. It then starts nothing new, and returns once the
// writes that are on their way to the cloud have ended.
func (c *Controller) Run(ctx context.Context) error {
	defer c.stopReads()
	return c.loop.Run(ctx)
}
