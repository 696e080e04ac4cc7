package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

func (s *invocation) checkCommand() *cobra.Command {
	var account string
	cmd := s.define(&cobra.Command{
		Use: "check", Short: "Say whether the manager will work here",
		Long: "Check tests the credentials, permissions, network and cluster that the manager would find,\n" +
			"and gives a remedy for each failure. It writes nothing.",
		Example: s.examples("check", "check --cloud-provider=aws --cloud-config=cloud.conf --cluster-cidr=10.244.0.0/16"),
	}, func(ctx context.Context, _ []string) (report, error) { return s.check(ctx, account) })
	cmd.Flags().StringVar(&account, "service-account", "",
		"check the Kubernetes permissions of this `NAMESPACE/NAME` (default: routegate's account, or with --cloud-provider your own identity)")
	return cmd
}

// checker runs the checks. Most return their one finding, and those that have several add them to the report.
type checker struct {
	*view
	*checkReport
	leading leader
}

func (s *invocation) check(ctx context.Context, account string) (*checkReport, error) {
	if namespace, name, _ := strings.Cut(account, "/"); account != "" && (namespace == "" || name == "") {
		return nil, fmt.Errorf("--service-account %q has no namespace or no name: write it like kube-system/routegate", account)
	}
	r := &checkReport{}
	v, err := s.look(ctx)
	if errors.Is(err, errOpenCloud) {
		r.add("cloud-config", cloudUnread(err, "Correct the cloud config or the credentials. If you give --cloud-provider on a machine outside the cluster, the cloud config must name everything, such as the region."))
		return r, nil
	} else if err != nil {
		return nil, err
	}
	c := &checker{view: v, checkReport: r}
	s.progress.sayf("Checking the cloud")
	v.allocate()
	c.checkCloud(ctx)
	c.overruleQuota()
	if v.nodesErr != nil {
		r.add("nodes", found(providers.StatusUnknown, v.nodesErr.Error(), "Give a kubeconfig that may list the cluster's Nodes."))
		return r, nil
	}
	s.progress.sayf("Checking the cluster")
	c.leading, _ = s.leadingRoutegate(ctx) // The checks have other evidence of a manager too.
	r.add("managed-nodes", c.checkManaged())
	r.add("node-vms", c.checkVMs())
	r.add("node-initialization", c.checkInitialization())
	if v.settings.RunsRoutes || v.settings.SetsPodCIDRs() {
		r.add("pod-ranges", c.checkPodCIDRs())
	}
	if len(v.Policy.Pools) > 0 {
		r.add("pod-cidr-room", c.checkRoom())
	}
	if v.settings.RunsRoutes {
		r.add("settings", c.checkSettings())
		r.add("forwarding", c.checkForwarding())
		r.add("routable-nodes", c.checkRoutable())
		r.add("shared-range", c.checkSharedRange())
		r.add("pod-addresses", c.checkPodAddresses(ctx))
	}
	if c.leading.Gate != "" {
		r.add("gate-mode", c.checkGateMode())
	}
	r.add("kubernetes-permissions", c.checkPermissions(ctx, account))
	c.checkManagers()
	r.add("load-balancers", c.checkLoadBalancers(ctx))
	c.checkShadow(ctx)
	if v.settings.Gates() {
		r.add("network-daemonsets", c.checkDaemonSets(ctx))
	}
	if v.probes() {
		c.checkProbe(ctx)
	}
	return r, nil
}

func (c *checker) checkCloud(ctx context.Context) {
	inspector, ok := c.cloud.(providers.Inspector)
	if !ok {
		if c.Routes.Err != nil && c.needsRoutes() {
			c.add("route-tables", cloudUnread(c.Routes.Err, plan.Remedies[plan.CauseCloudUnreadable]))
		}
		c.add("permission-cloud", found(providers.StatusUnchecked, "this cloud's backend has no checks of its own", ""))
		return
	}
	survey := providers.Survey{
		Routes: providers.RouteList{Tables: c.Routes.Tables, Routes: c.Routes.Routes, Subnets: c.Routes.Subnets},
		VMs:    map[string]providers.VM{}, NoRoutesNeeded: c.settings.CloudPodCIDRs && !c.needsRoutes(), ReadOnly: c.settings.Shadow,
		APIServers: c.apiServersOffNodes(ctx),
	}
	for _, node := range c.Fleet.Nodes() {
		if read := c.VM(node.VMKey()); read.Found() && node.Exempt == "" {
			survey.VMs[node.Name] = read.VM
		}
		for _, write := range c.decide(node).Writes {
			switch write.Action {
			case plan.Create:
				survey.Creates = append(survey.Creates, write.Route)
			case plan.Replace:
				survey.Reused = append(survey.Reused, write.Old)
			case plan.Delete, plan.Forward:
			}
		}
	}
	c.Findings = append(c.Findings, inspector.Inspect(ctx, survey)...)
}

// overruleQuota puts what the cloud has answered in place of the backend's count, which can only assume the quota.
func (c *checker) overruleQuota() {
	const check = "route-quota"
	if refused := c.nodesWith(plan.CauseQuota); len(refused) > 0 {
		c.Findings = slices.DeleteFunc(c.Findings, func(f providers.Finding) bool { return f.Check == check })
		c.add(check, found(providers.StatusFailed, "the quota is used up: the cloud has refused the routes of "+firstFew(refused), plan.Remedies[plan.CauseQuota]+
			" On GCE or IPv6-only AWS, you can also avoid the quota by taking pod CIDRs from the VMs (--cidr-allocator-type=CloudAllocator)."))
	}
}
