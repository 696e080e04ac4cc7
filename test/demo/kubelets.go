package main

import (
	"context"
	"maps"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// kubelets runs a simulated kubelet on every VM whose guest runs, and on no other.
type kubelets struct {
	rig     *rig.Rig
	running map[string]*rig.Node // by the VM's ID
}

// follow catches up with the cloud. A kubelet whose Node exists adopts it, so the
// first call takes over from the story's kubelets.
func (k *kubelets) follow(ctx context.Context) error {
	up := map[string]mockcloud.VM{}
	for _, vm := range k.rig.Cloud.VMs() {
		if vm.State.GuestRuns() {
			up[vm.ID] = vm
		}
	}
	maps.DeleteFunc(k.running, func(id string, node *rig.Node) bool {
		_, stays := up[id]
		if !stays {
			node.Silence()
		}
		return !stays
	})
	for id, vm := range up {
		if k.running[id] != nil {
			continue
		}
		node, err := k.rig.JoinVM(ctx, vm, cluster.NodeSpec{RunPods: true})
		if err != nil {
			return err
		}
		k.running[id] = node
	}
	return nil
}
