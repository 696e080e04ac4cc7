// The race detector would compile the stock controllers a second time for this file.
//go:build !race

package routes_test

import (
	"context"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudnode "k8s.io/cloud-provider/controllers/node"
	"k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/internal/testing/stock"
	"github.com/routegate/routegate/pkg/routes"
)

// This follows docs/guides/library.md, with the simulator for the outside backend.
func TestOutsideBackendBesideTheStockNodeControllerLetsNoPodInEarly(t *testing.T) {
	sim.RunAll(t, func(t sim.Test) {
		t.API.OnWrite(func(_, after *v1.Node) {
			if !t.Read(after).Gated() && !t.Cloud.State().Routed("a", sim.Range(1)) {
				t.Errorf("the node is schedulable without a route: %v", after.Spec.Taints)
			}
		})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		client, factory := t.Client(), informers.NewSharedInformerFactory(t.Client(), 0)
		nodes := factory.Core().V1().Nodes()
		controller, err := routes.New(client, nodes, t.Cloud, t.Options)
		if err != nil {
			t.Fatal(err)
		}
		initializer, err := cloudnode.NewCloudNodeController(nodes, controller.GateInitialization(client), stock.New(t.Cloud), 5*time.Minute, 1, 1)
		if err != nil {
			t.Fatal(err)
		}
		factory.Start(ctx.Done())
		go initializer.RunWithContext(ctx, controllers.NewControllerManagerMetrics("outside"))
		go func() {
			time.Sleep(1500 * time.Millisecond) // Controllers start in no fixed order.
			if err := controller.Run(ctx); err != nil {
				t.Error(err)
			}
		}()
		time.Sleep(time.Second)
		t.Join("a", sim.Range(1))
		time.Sleep(2 * time.Second)
		t.WantServed("a")
	})
}
