package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/hints"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	spareNode = "worker-2"
	stuckNode = "worker-3"
)

// taken is stuckNode's pod CIDR, which has a hand-made route.
var taken = netip.MustParsePrefix("10.244.200.0/24")

const invitation = `
It all keeps running, with two more workers. A hand-made route is in the way of %[3]s.
The pod web lingers until Kubernetes collects it. In another terminal, try:

  export KUBECONFIG=%[1]s
  kubectl get nodes,pods -o wide
  kubectl describe node %[3]s
  %[2]s check
  %[2]s plan
  %[2]s explain
  %[2]s explain %[3]s
  tail -f %[4]s

The routegate there is a script that gives the manager this demo's flags and mock cloud.
To change the cloud:

`

// invite leaves something to look at, says how, and waits for Ctrl-C.
func invite(ctx context.Context, r *rig.Rig, binary string, manager *rig.Manager) error {
	if err := addWorkers(ctx, r); err != nil {
		return err
	}
	script, err := writeScript(r, binary)
	if err != nil {
		return err
	}
	fleet := &kubelets{rig: r, running: map[string]*rig.Node{}}
	changed := r.Cloud.Changed()
	if err := fleet.follow(ctx); err != nil {
		return err
	}
	fmt.Printf(invitation, r.Cluster.Kubeconfig, script, stuckNode, manager.LogPath())
	fmt.Printf("  # Free %s: delete the route in its way\n  %s\n", stuckNode, hints.DeleteRoute(r.Cloud, r.Cloud.RoutesTo(taken)[0]))
	hints.Print(os.Stdout, r.Cloud, "", spareNode, rig.PodCIDRs(r.Watcher.Record(spareNode).Node)[0])
	fmt.Println("\nCtrl-C stops everything.")
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-manager.Exited():
			return fmt.Errorf("the manager has ended:\n%s", manager.LogTail(10))
		case <-changed:
			changed = r.Cloud.Changed()
			if err := fleet.follow(ctx); err != nil {
				fmt.Println("A kubelet could not start, and will try again at the cloud's next change:", err)
			}
		}
	}
}

func addWorkers(ctx context.Context, r *rig.Rig) error {
	gateway := map[mockcloud.Kind]string{mockcloud.AWS: "vgw-0a1b2c3d", mockcloud.GCE: "vpnTunnels/office"}[r.Cloud.Kind()]
	r.Cloud.AddRoute(mockcloud.Route{Destination: taken, Gateway: gateway})
	for _, spec := range []cluster.NodeSpec{
		{Name: spareNode, RunPods: true},
		{Name: stuckNode, RunPods: true, PodCIDRs: []string{taken.String()}},
	} {
		if _, err := r.Join(ctx, spec); err != nil {
			return err
		}
	}
	return r.AwaitUsable(ctx, spareNode)
}

// writeScript starts from an empty environment, so that the user's own cloud credentials stay out.
func writeScript(r *rig.Rig, binary string) (string, error) {
	inherited := os.Environ()
	settings := slices.DeleteFunc(r.Cloud.Environ(), func(entry string) bool {
		return slices.Contains(inherited, entry) && !strings.HasPrefix(entry, "AWS_")
	})
	words := slices.Concat(settings, []string{binary}, r.Args(r.Cluster.Kubeconfig))
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	path, err := r.WriteFile("routegate", "#!/bin/sh\nexec env -i TERM=\"$TERM\" \\\n  "+strings.Join(words, " \\\n  ")+" \"$@\"\n")
	if err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o700) // It is a script.
}
