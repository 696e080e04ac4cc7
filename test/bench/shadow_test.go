//go:build helm

package main

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// A shadow runs beside cloud-provider-aws, with the same flags and rights, while nodes join.
func TestShadowAgreesWithTheVendor(t *testing.T) {
	const shadowKey = "AKIASHADOW"
	ctx := t.Context()
	peers, err := buildBinaries(ctx, []trial{{cloud: mockcloud.AWS, contenders: []contender{shipped}}})
	must(t, err)
	r, err := rig.Start(ctx, rig.Options{Kind: mockcloud.AWS, ControlPlane: cluster.Options{QPS: 200}})
	must(t, err)
	defer r.Close()
	defer func() {
		if t.Failed() {
			t.Log(r.Report())
		}
	}()
	_, err = r.StartManager(ctx, rig.ManagerOptions{Binary: peers[mockcloud.AWS], Args: r.Args(r.Cluster.Kubeconfig)})
	must(t, err)
	shadow, err := r.StartManager(ctx, rig.ManagerOptions{Kubeconfig: r.Cluster.Kubeconfig, Flags: []string{"--shadow"}, Env: []string{"AWS_ACCESS_KEY_ID=" + shadowKey}})
	must(t, err)
	metric := func(name string) float64 {
		value, _ := shadow.Metric(ctx, "routegate_"+name) // It is 0 until the shadow serves.
		return value
	}
	// readsAfter waits until the shadow has read the routes after that time.
	readsAfter := func(then time.Time) {
		must(t, wait.PollUntilContextTimeout(ctx, time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
			last, _ := shadow.Metric(ctx, "routegate_last_good_read_timestamp_seconds", `kind="routes"`)
			return last > float64(then.Unix()), nil
		}))
	}
	_, err = r.JoinVM(ctx, r.AddVM(mockcloud.VM{}), cluster.NodeSpec{})
	must(t, err)
	readsAfter(time.Now())

	// One at a time, so that each joins just after the vendor's last round, and waits for its next.
	for range 4 {
		node, err := r.JoinVM(ctx, r.AddVM(mockcloud.VM{}), cluster.NodeSpec{})
		must(t, err)
		must(t, r.AwaitUsable(ctx, node.Name))
	}
	readsAfter(time.Now().Add(time.Minute))

	t.Logf("%v actions, %v disagreements, %v early nodes for %.1f s",
		metric("shadow_actions_total"), metric("shadow_disagreements_total"), metric("shadow_early_nodes_total"), metric("shadow_early_seconds_total"))
	if metric("shadow_disagreements_total") > 0 || metric("shadow_early_nodes_total") == 0 {
		t.Errorf("want no disagreement and some early nodes:\n%s", shadow.Log())
	}
	for _, call := range r.Cloud.Calls(mockcloud.Writes) {
		if call.Credential == shadowKey {
			t.Errorf("the shadow called %s", call.Op)
		}
	}
}
