package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// How long a new Node may lack a pod CIDR, or wait for initialisation or the probe, without that being a problem.
const (
	allocationTime = 30 * time.Second
	joinTime       = 2 * time.Minute
)

const explainRemedy = "Run explain NODE to see the cause and the fix."

// blockingCauses keep a node from being routed, and have no check of their own.
var blockingCauses = []plan.Cause{
	plan.CauseOutsideCluster, plan.CauseDuplicateRange, plan.CauseForeignRoute, plan.CauseVMUnroutable, plan.CauseRouteInUse,
	plan.CauseRouteInactive, plan.CauseQuota, plan.CauseDenied, plan.CauseCloudWriteFailed, plan.CauseSubnetNotRouted, plan.CauseVMRangeChanged,
	plan.CauseAddressOutdated,
}

// nodesWhere names the managed Nodes that match.
func (v *view) nodesWhere(matches func(plan.Node, plan.Decision) bool) (names []string) {
	for _, node := range v.Fleet.Nodes() {
		if node.Exempt == "" && matches(node, v.decide(node)) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (v *view) nodesWith(causes ...plan.Cause) []string {
	return v.nodesWhere(func(_ plan.Node, d plan.Decision) bool { return slices.Contains(causes, d.Problem.Cause) })
}

// unreadable is the last concern of a check that would find nobody at fault when the cloud cannot be read.
func (c *checker) unreadable() concern {
	var what []string
	if !c.Routes.Good() && c.needsRoutes() {
		what = append(what, "the routes")
	}
	if c.unreadVM(c.VMKeys()) != nil {
		what = append(what, "some VMs")
	}
	return concern{status: providers.StatusUnknown, problem: "these could not be read", culprits: what}
}

// checkManaged looks for exemptions that nobody chose.
func (c *checker) checkManaged() providers.Finding {
	all := c.Fleet.Nodes()
	var allExempt, nameless, labelled []string
	for _, node := range all {
		if node.Exempt == plan.ExemptNoProviderID {
			nameless = append(nameless, node.Name)
		} else if node.Exempt == plan.ExemptLabel && node.VM != "" {
			labelled = append(labelled, node.Name)
		}
		if c.Fleet.Managed() == 0 {
			allExempt = append(allExempt, fmt.Sprintf("%s (%s)", node.Name, node.Exempt))
		}
	}
	summary := fmt.Sprintf("%d of %d Nodes are managed", c.Fleet.Managed(), len(all))
	return judge(summary,
		failure("every Node is exempt", allExempt, "Check the kubeconfig's context, --cloud-provider and --node-selector, and that kubelets run with --cloud-provider=external."),
		warning("these "+foreignProblem, c.foreignOnOurVMs(), foreignRemedy),
		warning("these Nodes have no provider ID, and get no route", nameless,
			"Register them again with the kubelet's --cloud-provider=external, or label them "+plan.IgnoreLabel+" if they are not this cloud's."),
		// The label is usually meant, so it is no warning.
		concern{status: providers.StatusOK, problem: summary + "; these run on this cloud's VMs, but get no route because of their label " + plan.IgnoreLabel, culprits: labelled})
}

func (c *checker) checkVMs() providers.Finding {
	if err := c.unreadVM(c.VMKeys()); err != nil {
		return cloudUnread(err, plan.Remedies[plan.CauseCloudUnreadable])
	}
	takenOver := c.nodesWhere(func(node plan.Node, d plan.Decision) bool {
		return node.Ready && d.Problem.Cause == plan.CauseVMTerminated
	})
	return judge("the cloud shows the VM of every managed Node",
		failure("the cloud shows no VM for these Nodes", c.nodesWith(plan.CauseVMNotFound, plan.CauseNoProviderID, plan.CauseBadProviderID),
			"Check that the kubeconfig and the cloud credentials belong to the same cluster. "+explainRemedy),
		warning("these Nodes are Ready, but their VMs are terminated", takenOver, plan.Remedies[plan.CauseVMTerminated]))
}

func (c *checker) checkInitialization() providers.Finding {
	var stuck, unattended []string
	for _, node := range c.Fleet.Nodes() {
		overdue := node.Uninitialized && node.Exempt != plan.ExemptForeign && c.Now.Sub(node.Created) > joinTime
		switch obstacle := c.initializationObstacle(node); {
		case obstacle.Cause != "":
			stuck = append(stuck, node.Name+" ("+obstacle.Message+")")
		case overdue && (c.leading.Holder != "" || node.Condition.ClosedByUs()):
			// A manager has seen it, so something refuses the write, or nobody runs cloud-node.
			stuck = append(stuck, node.Name)
		case overdue:
			unattended = append(unattended, node.Name)
		}
	}
	return judge("no Node is stuck uninitialised",
		failure("these Nodes stay uninitialised", stuck, explainRemedy),
		warning("no manager has initialised these Nodes", unattended, "In a new cluster, install routegate. Otherwise: "+plan.Remedies[plan.CauseNotInitialized]))
}

func (c *checker) checkPodCIDRs() providers.Finding {
	waiting := failure("these Nodes have no pod CIDR", c.nodesWhere(func(node plan.Node, _ plan.Decision) bool {
		return len(node.PodCIDRs) == 0 && c.Now.Sub(node.Created) > allocationTime
	}), remedyFor(c.view, cmp.Or(c.NoRoom.Cause, plan.CauseNoPodRange)))
	if c.settings.CloudPodCIDRs {
		waiting.remedy = plan.Remedies[plan.CauseVMHasNoRange]
	} else if len(c.Policy.Pools) > 0 && c.NoRoom.Cause == "" && c.leading.Holder == "" {
		// Every Node of a new EKS cluster is like this until routegate is installed.
		waiting.status, waiting.problem = providers.StatusWarning, "no manager has given these Nodes a pod CIDR"
	}
	return judge("no Node is left without a pod CIDR",
		failure("these Nodes' VMs no longer own their pod CIDRs", c.nodesWith(plan.CauseVMRangeChanged), plan.Remedies[plan.CauseVMRangeChanged]), waiting)
}

// checkRoom says how many more nodes routegate's allocator can serve. It warns at the same share as the alert does.
func (c *checker) checkRoom() providers.Finding {
	if c.settings.RunsRoutes && !c.Routes.Good() {
		return found(providers.StatusUnknown, "the routes could not be read, and no pod CIDR is given out until they can", "")
	}
	status, remedy := providers.StatusOK, ""
	var details []string
	for _, pool := range c.Policy.Pools {
		room, size := c.Room(pool), pool.Size()
		details = append(details, fmt.Sprintf("%.0f of the %.0f /%ds in %v are free", room, size, pool.Bits, pool.Ranges))
		if room < size/10 {
			status, remedy = providers.StatusWarning, plan.Remedies[plan.CauseClusterCIDRFull]
		}
	}
	if c.NoRoom.Cause != "" {
		status, remedy = providers.StatusFailed, plan.Remedies[c.NoRoom.Cause]
	}
	return found(status, strings.Join(details, "; "), remedy)
}

func (c *checker) checkSettings() providers.Finding {
	if wrong := c.WrongSettings(); len(wrong) > 0 {
		return found(providers.StatusFailed, strings.Join(wrong, " "), "Correct that flag. Until then existing routes keep working, but routegate does not repair them.")
	}
	outside := c.nodesWhere(func(_ plan.Node, d plan.Decision) bool {
		return slices.ContainsFunc(d.Links, func(l plan.Link) bool { return l.Route != nil && !c.Policy.Covers(l.Slot.Range) })
	})
	return judge("--cluster-cidr and --cluster-name fit the Nodes and their routes",
		warning("these Nodes' routes are outside --cluster-cidr, and would not be repaired", outside, plan.Remedies[plan.CauseOutsideCluster]), c.unreadable())
}

func (c *checker) checkForwarding() providers.Finding {
	off := failure("these Nodes' VMs cannot forward pod traffic", c.nodesWhere(func(node plan.Node, d plan.Decision) bool {
		read := c.VM(node.VMKey())
		return read.Found() && !read.VM.Forwarding && d.Evidence == plan.Unrouted && d.UsesRoutes
	}), c.Traits.ForwardingRemedy)
	if c.Traits.EnablesForwarding && len(off.culprits) > 0 {
		return found(providers.StatusOK, fmt.Sprintf("the manager will turn forwarding on for %d VMs", len(off.culprits)), "")
	}
	return judge("every VM that needs to forward pod traffic can do so", off, c.unreadable())
}

func (c *checker) checkRoutable() providers.Finding {
	unrouted := c.nodesWhere(func(node plan.Node, d plan.Decision) bool {
		return node.InService() && d.Evidence == plan.Unrouted && !slices.Contains(blockingCauses, d.Problem.Cause)
	})
	cutOff := c.nodesWhere(func(_ plan.Node, d plan.Decision) bool { return d.Warning.Cause == plan.CauseSubnetNotRouted })
	return judge("nothing is in the way of any Node's routes",
		failure("these Nodes cannot be routed", c.nodesWith(blockingCauses...), explainRemedy),
		warning("these Nodes take pods, but have no working route", unrouted, "A running manager repairs the routes. If one is running, the Nodes' events say why its writes fail."),
		warning("these Nodes take pods, but their subnet has no routes to other nodes' pods", cutOff, plan.Remedies[plan.CauseSubnetNotRouted]),
		c.unreadable())
}

func (c *checker) checkSharedRange() providers.Finding {
	shared := warning("another cluster may share --cluster-cidr, because these routes inside it serve no Node of this cluster", nil, "")
	for _, route := range c.Routes.Routes {
		if c.HasAnotherClustersName(route) || len(c.Leftovers([]providers.Route{route}).Held) > 0 {
			shared.culprits = slices.Compact(append(shared.culprits, route.Destination.String()+" to "+plan.NextHop(route)))
			shared.remedy = cmp.Or(shared.remedy, "A node that is given one of those CIDRs stays gated. Give each cluster its own CIDR. "+
				"If the route is this cluster's and nothing uses it, run: "+plan.RemovalCommand(route.Destination))
		}
	}
	return judge("no route inside --cluster-cidr leads to another cluster's VM", shared, c.unreadable())
}

func (c *checker) checkPodAddresses(ctx context.Context) providers.Finding {
	pods, err := c.readPods(ctx, "")
	if err != nil {
		return clusterUnread(err, "list pods")
	}
	var examples []string
	for _, node := range c.Fleet.Nodes() {
		if outside := pods[node.Name].outside; len(outside) > 0 {
			examples = append(examples, node.Name+" ("+outside[0]+")")
		}
	}
	return judge("every running pod is inside its Node's pod CIDR", failure("these Nodes run pods outside their pod CIDR", examples, podsOutsideRemedy))
}
