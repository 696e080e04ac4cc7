package aws

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

func (c *cloud) Inspect(ctx context.Context, survey providers.Survey) []providers.Finding {
	survey.NoRoutesNeeded = survey.NoRoutesNeeded || len(c.clusterCIDRs) == 0
	tables, err := c.readTables(ctx)
	findings := append(backend.ConfigFindings(c.config.file.Warnings), c.inspectCredentials(err), c.inspectIdentity(survey))
	if survey.NoRoutesNeeded {
		return append(findings, c.inspectPermissions(ctx, survey)...)
	}
	findings = append(append(findings, inspectTables(tables, err)), c.inspectPermissions(ctx, survey)...)
	if err != nil || len(survey.Routes.Tables) == 0 {
		return append(findings, backend.WithoutRoutes("subnet-coverage", "range-overlap", "route-quota", "vendor-takeover")...)
	}
	findings = append(findings, inspectSubnets(survey), c.inspectOverlap(survey), c.inspectQuota(survey, tables.cluster), c.inspectTakeover(ctx, survey))
	if len(survey.APIServers) > 0 {
		findings = append(findings, c.inspectControlPlane(ctx, survey))
	}
	return findings
}

// inspectCredentials judges by the outcome of a read.
func (c *cloud) inspectCredentials(readErr error) providers.Finding {
	const check = "credentials"
	switch {
	case backend.IsTemporary(readErr):
		return backend.Finding(check, providers.StatusUnknown, readErr.Error(), "")
	case errors.Is(readErr, errNoCredentials), rejectedCredentials[errorCode(readErr)]:
		return backend.Finding(check, providers.StatusFailed, readErr.Error(),
			"supply valid credentials: an instance role, web identity, container credentials or a profile, whose role's trust policy admits this caller")
	}
	return backend.Finding(check, providers.StatusOK, "EC2 accepts the credentials from "+c.client.credentials.name, "")
}

func (c *cloud) inspectIdentity(survey providers.Survey) providers.Finding {
	const check = "cluster-identity"
	if c.identity.clusterID == "" {
		return backend.Finding(check, providers.StatusWarning, "the cluster has no ID, so a Node without a provider ID can be matched to another cluster's instance",
			"set KubernetesClusterID in the cloud config, and tag the instances")
	}
	detail := fmt.Sprintf("cluster %q in %s", c.identity.clusterID, c.identity.region)
	if untagged := backend.NodesWhere(survey, func(vm providers.VM) bool { return !vm.Tagged }); len(untagged) > 0 {
		return backend.Finding(check, providers.StatusWarning,
			fmt.Sprintf("%s; the instances of %s lack its tag, which the IAM policy and the lookup of a Node by its DNS name need", detail, backend.Listed(untagged)),
			fmt.Sprintf("tag those instances %s%s", clusterTagPrefix, c.identity.clusterID))
	}
	return backend.Finding(check, providers.StatusOK, detail, "")
}

func inspectTables(tables vpcTables, err error) providers.Finding {
	const check = "route-tables"
	switch {
	case backend.IsTemporary(err), errors.Is(err, providers.ErrDenied):
		return backend.Finding(check, providers.StatusUnknown, err.Error(), "")
	case err != nil:
		return backend.Finding(check, providers.StatusFailed, err.Error(), "tag the tables that the nodes' subnets use, or name them in RouteTableID")
	}
	var problems string
	if len(tables.skipped) > 0 {
		problems += "; skipped, because a gateway's table takes no pod routes: " + listed(tables.skipped)
	}
	if unused := backend.Where(tables.cluster, isUnused); len(unused) > 0 {
		problems += "; no subnet uses " + listed(unused) + ", but each node costs a write there"
	}
	detail := listed(tables.cluster) + " in " + vpcOf(tables.cluster[0])
	if problems != "" {
		return backend.Finding(check, providers.StatusWarning, detail+problems, "take the cluster's tag off those tables, or leave them out of RouteTableID")
	}
	return backend.Finding(check, providers.StatusOK, detail, "")
}

// inspectSubnets looks for nodes whose own packets follow a table with no way to the pods.
func inspectSubnets(survey providers.Survey) providers.Finding {
	const check = "subnet-coverage"
	nodes := backend.NodesWhere(survey, func(vm providers.VM) bool {
		return vm.Subnet != "" && vm.Unroutable == "" && len(tableOfSubnet(survey.Routes, vm.Subnet).Unrouted) > 0
	})
	if len(nodes) == 0 {
		return backend.Finding(check, providers.StatusOK, "every node's subnet has a way to the cluster CIDR", "")
	}
	tables := backend.Map(nodes, func(node string) string { return string(tableOfSubnet(survey.Routes, survey.VMs[node].Subnet).Table) })
	return backend.Finding(check, providers.StatusFailed,
		fmt.Sprintf("the subnets of %s use %s, where no pod route is written, so they cannot reach other nodes' pods", backend.Listed(nodes), backend.Listed(tables)),
		"tag those tables for the cluster, or add them to RouteTableID")
}

// inspectOverlap takes the VPC's ranges from its local routes, which needs no further permission.
func (c *cloud) inspectOverlap(survey providers.Survey) providers.Finding {
	const check = "range-overlap"
	var network, others []string
	for _, route := range backend.Overlapping(survey.Routes.Routes, c.clusterCIDRs) {
		if route.Hop == localHop {
			network = append(network, route.Destination.String())
		} else if route.Owner == providers.OwnerOther {
			others = append(others, fmt.Sprintf("%s via %s", route.Destination, route.Hop))
		}
	}
	delegated := backend.NodesWhere(survey, func(vm providers.VM) bool {
		return slices.ContainsFunc(vm.NativeRanges, func(prefix netip.Prefix) bool { return slices.ContainsFunc(c.clusterCIDRs, prefix.Overlaps) })
	})
	switch {
	case len(network) > 0:
		status := providers.StatusFailed
		if len(delegated) > 0 {
			status = providers.StatusWarning
		}
		return backend.Finding(check, status, fmt.Sprintf("the cluster CIDR overlaps the VPC's %s, where EC2 refuses pod routes", backend.Listed(network)),
			"choose a --cluster-cidr outside the VPC, or delegate each node's pod CIDR to its interface as a prefix")
	case len(others) > 0:
		return backend.Finding(check, providers.StatusWarning, "the cluster CIDR overlaps routes that are not the cluster's: "+backend.Listed(others),
			"make sure that no pod CIDR hides those networks, or is hidden by them")
	}
	return backend.Finding(check, providers.StatusOK, "the cluster CIDR overlaps neither the VPC nor another route", "")
}

// inspectTakeover lists what cloud-provider-aws cannot handle.
func (c *cloud) inspectTakeover(ctx context.Context, survey providers.Survey) providers.Finding {
	const check = "vendor-takeover"
	var obstacles []string
	tables := len(c.config.tableIDs)
	if tables == 0 {
		tagged, err := c.taggedTablesOfRegion(ctx)
		if err != nil {
			return backend.Finding(check, providers.StatusUnknown, err.Error(), "")
		}
		tables = len(tagged)
	}
	if tables > 1 {
		obstacles = append(obstacles, fmt.Sprintf("it needs exactly one route table, not %d", tables))
	}
	if slices.ContainsFunc(c.clusterCIDRs, func(r netip.Prefix) bool { return r.Addr().Is6() }) {
		obstacles = append(obstacles, "it writes no IPv6 routes")
	}
	if nodes := backend.NodesWhere(survey, func(vm providers.VM) bool { return c.hintFor(vm.ID).manyInterfaces }); len(nodes) > 0 {
		obstacles = append(obstacles, "it cannot route instances with several interfaces: "+backend.Listed(nodes))
	}
	withoutNode := sets.New[providers.VMID]()
	for _, route := range survey.Routes.Routes {
		if route.Working && route.Destination.Addr().Is4() && route.Target != "" {
			withoutNode.Insert(route.Target)
		}
	}
	for _, vm := range survey.VMs {
		withoutNode.Delete(vm.ID)
	}
	if len(withoutNode) > 0 {
		obstacles = append(obstacles, "it fails on routes to instances that are not Nodes: "+backend.Listed(toStrings(sets.List(withoutNode))))
	}
	if len(obstacles) > 0 {
		return backend.Finding(check, providers.StatusWarning, "cloud-provider-aws could not take over the routes: "+strings.Join(obstacles, "; "),
			"remove these obstacles before swapping back; routegate itself is not affected")
	}
	return backend.Finding(check, providers.StatusOK, "cloud-provider-aws could take over these routes as they are", "")
}
