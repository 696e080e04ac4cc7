package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

func (c *cloud) FindVMs(ctx context.Context, nodeNames []string) map[string]providers.Answer {
	answers, err := c.search(ctx, backend.Where(backend.Map(nodeNames, vmName), legalName))
	// A name is unique only in a zone.
	byName := map[string][]providers.VM{}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		if name, answer := splitID(id).name, answers[id]; answer.Err == nil {
			byName[name] = append(byName[name], answer.VM)
		} else if !errors.Is(answer.Err, providers.ErrNotFound) {
			err = answer.Err
		}
	}
	result := make(map[string]providers.Answer, len(nodeNames))
	for _, nodeName := range nodeNames {
		switch vms := c.likeliest(byName[vmName(nodeName)]); {
		case len(vms) > 1:
			zones := backend.Listed(backend.Map(vms, func(vm providers.VM) string { return vm.Zone }))
			result[nodeName] = providers.Answer{Err: fmt.Errorf("VMs named %s exist in zones %s: start the kubelet with --provider-id", vmName(nodeName), zones)}
		case len(vms) == 0:
			result[nodeName] = missing(fmt.Sprintf("%s in project %s", vmName(nodeName), c.project), err)
		case vms[0].Unroutable != "" && (err != nil || len(c.clusterCIDRs) > 0):
			// This may be a namesake in another network, while the Node's own VM is not listed
			// yet. Keep waiting, because a Node's provider ID cannot be corrected later.
			result[nodeName] = missing(fmt.Sprintf("%s in network %s", vmName(nodeName), c.network.table()), err)
		default:
			result[nodeName] = providers.Answer{VM: vms[0]}
		}
	}
	return result
}

// search lists the project while the budget for filtered lists lasts, and otherwise
// tries each zone of the cluster's regions. After an error some VMs may be missing.
func (c *cloud) search(ctx context.Context, names []string) (backend.Answers, error) {
	if len(names) == 0 {
		return backend.Answers{}, nil
	}
	zones, lastList := c.zones.clusterZones()
	if c.mayList(ctx, c.project) || len(zones) == 0 {
		listed, covered, err := c.listNamed(ctx, c.project, sets.New(names...))
		return listed, cmp.Or(err, covered.gap(c.zones.mayHoldNodes))
	}
	var ids []providers.VMID
	for name := range sets.New(names...) {
		for _, zone := range zones {
			ids = append(ids, instanceRef{c.project, zone, name}.id())
		}
	}
	return c.lookUp(ctx, ids, byZone, c.getEach), lastList.gap(c.zones.mayHoldNodes)
}

// likeliest narrows VMs of one name to those in the cluster's network, then its region, then its zone.
func (c *cloud) likeliest(vms []providers.VM) []providers.VM {
	inNetwork := func(vm providers.VM) bool { return vm.Unroutable == "" }
	inRegion := func(vm providers.VM) bool { return c.zone == "" || vm.Region == regionOf(c.zone) }
	inZone := func(vm providers.VM) bool { return c.multizone || vm.Zone == c.zone }
	vms = backend.Where(vms, func(vm providers.VM) bool { return inNetwork(vm) || inRegion(vm) })
	return backend.Prefer(vms, inNetwork, inRegion, inZone)
}
