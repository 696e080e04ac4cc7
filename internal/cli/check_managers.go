package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

const unknownRemedy = "write the value out in that workload's command line, or as a plain value in its env"

// checkManagers looks for a vendor's manager that does what routegate does.
func (c *checker) checkManagers() {
	const check = "other-managers"
	managers, err := c.managers()
	if err != nil {
		unread := clusterUnread(err, "list Deployments, DaemonSets and pods")
		c.add(check, unread)
		if c.settings.SetsPodCIDRs() {
			c.add("allocators", unread)
		}
		return
	}
	for _, m := range append(slices.Clip(managers.Vendors), managers.Kubernetes) {
		if m != nil && !m.Stopped && m.Unknown() != nil {
			c.add(check, found(providers.StatusUnknown, m.Unknown().Error(), "To get an answer, "+unknownRemedy+"."))
			return
		}
	}
	running := c.leading.Holder != "" || slices.ContainsFunc(managers.Routegates, func(m *discovery.Manager) bool { return !m.Stopped })
	// Managers that share a lease take turns.
	beside := slices.DeleteFunc(slices.Clone(managers.Vendors), func(m *discovery.Manager) bool {
		return m.Stopped || m.Lease() == cmp.Or(c.leading.lease, c.lease()) && m.Switch("leader-elect", true)
	})
	also := func(ours bool, controller string) (names []string) {
		for _, m := range beside {
			if running && ours && m.Runs(controller) {
				names = append(names, m.String())
			}
		}
		return names
	}
	fine := "no other manager in the cluster runs a controller that routegate runs"
	if !running {
		fine = "routegate is not running, so nothing competes with it"
	}
	remedy := fmt.Sprintf("Turn each of those controllers off in that manager's --controllers. `%s swap` prints the steps.", c.program)
	c.add(check, judge(fine,
		failure("another route controller opens nodes before their routes are confirmed", also(c.settings.RunsRoutes, discovery.Route), remedy),
		warning("another cloud-node controller may initialise a Node without the gate", also(c.settings.RunsCloudNode, discovery.CloudNode), remedy),
		warning("another cloud-node-lifecycle controller deletes a Node on a single answer from the cloud", also(c.settings.RunsLifecycle, discovery.Lifecycle), remedy)))
	if len(beside) > 0 && c.settings.Gates() {
		c.add("vendor-tolerations", c.checkVendorTolerations(beside, running))
	}
	c.add("allocators", c.checkAllocators(beside, managers.Kubernetes))
}

// checkVendorTolerations looks for a vendor's manager that cannot start on a gated node. If the gate
// waits for that manager's work, a control-plane node that replaces the last one stays gated for ever.
func (c *checker) checkVendorTolerations(vendors []*discovery.Manager, routegateRuns bool) providers.Finding {
	const remedy = "Give that manager's pod a toleration with operator: Exists for each of those taints. The steps that swap prints include this."
	var needed, others []string
	for _, m := range vendors {
		missing := missingGateTolerations(m.Pod, m.Kind, c.Policy.TaintKey)
		switch culprit := fmt.Sprintf("%s does not tolerate %s", m, strings.Join(missing, " or ")); {
		case len(missing) == 0:
		case routegateRuns && (m.Runs(discovery.CloudNode) && !c.settings.RunsCloudNode || m.Allocates()):
			needed = append(needed, culprit)
		default:
			others = append(others, culprit)
		}
	}
	return judge("the vendor's manager can start on a gated node",
		failure("the gate waits for a provider ID or pod CIDR from a manager that cannot start on a gated node", needed, remedy),
		warning("the vendor's manager cannot start on a gated node", others, remedy))
}

// checkAllocators looks for two allocators of pod CIDRs. The first to write wins, and a Node can never be corrected.
func (c *checker) checkAllocators(vendors []*discovery.Manager, builtIn *discovery.Manager) providers.Finding {
	const remedy = "Keep one allocator, and turn the others off with --allocate-node-cidrs=false."
	var fromCloud, fromPool []string
	if c.settings.CloudPodCIDRs {
		fromCloud = append(fromCloud, "routegate")
	} else if len(c.Policy.Pools) > 0 {
		fromPool = append(fromPool, "routegate")
	}
	for _, m := range append(slices.Clip(vendors), builtIn) {
		switch {
		case m == nil || !m.Allocates():
		case m.Flag("cidr-allocator-type") == config.CloudAllocator:
			fromCloud = append(fromCloud, m.String())
		default:
			fromPool = append(fromPool, m.String())
		}
	}
	// kOps asks for CloudAllocator even under kubenet, where no VM has a range and it writes nothing.
	hasRanges := func(node plan.Node) bool {
		_, err := plan.CloudPodCIDRs(c.VM(node.VMKey()).VM, c.settings.Cloud.AllocatorRanges, c.Traits)
		return err == nil
	}
	if !slices.ContainsFunc(c.Fleet.Nodes(), hasRanges) {
		fromCloud = nil
	}
	switch all := slices.Concat(fromCloud, fromPool); {
	case len(all) > 1 && len(fromPool) > 0:
		return found(providers.StatusFailed, "these allocators race to give a new Node its pod CIDR, which can never be changed: "+firstFew(all), remedy)
	case len(all) > 1:
		return found(providers.StatusWarning, "these allocators all copy the VM's range, and agree only while the VM has exactly one: "+firstFew(all), remedy)
	case len(all) == 1 && (len(fromCloud) == 1 || len(c.Policy.Pools) > 0) && builtIn == nil:
		return found(providers.StatusUnchecked, "kube-controller-manager's flags cannot be seen from here; make sure that it has --allocate-node-cidrs=false, as it does on EKS", "")
	case len(all) == 1:
		return found(providers.StatusOK, "found one allocator of pod CIDRs: "+all[0], "")
	}
	return providers.Finding{}
}
