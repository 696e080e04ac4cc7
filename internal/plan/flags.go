package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"

	"github.com/routegate/routegate/pkg/providers"
)

// WrongSettings names the flags that do not fit the cluster, each with its remedy.
// With such a flag the routes that exist keep working, so no Node shows a problem
// until a route is lost or a node joins.
func (in *Input) WrongSettings() (problems []string) {
	// By whether they are IPv4: a dual-stack cluster can have one of its two CIDRs wrong.
	inside, outside := map[bool]bool{}, map[bool]string{}
	var misnamed string
	for _, node := range in.Fleet.Nodes() {
		read := in.VM(node.VMKey())
		for _, cidr := range node.PodCIDRs {
			switch {
			case node.Exempt != "" || !read.Found() || covers(read.VM.NativeRanges, cidr):
			case !in.Policy.Covers(cidr):
				outside[isIPv4(cidr)] = fmt.Sprintf("%s of Node %s", cidr, node.Name)
			default:
				inside[isIPv4(cidr)] = true
				misnamed = cmp.Or(misnamed, in.wrongClusterName(cidr, read.VM))
			}
		}
	}
	for _, ipv4 := range []bool{true, false} {
		if outside[ipv4] != "" && !inside[ipv4] {
			problems = append(problems, fmt.Sprintf("--cluster-cidr is %v, and every pod CIDR like %s is outside it. %s",
				in.Policy.ClusterRanges, outside[ipv4], Remedies[CauseOutsideCluster]))
		}
	}
	if misnamed != "" {
		problems = append(problems, misnamed)
	}
	return problems
}

// generatedName matches the names that route controllers give: the cluster's name, then a UUID.
var generatedName = regexp.MustCompile(`^(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// wrongClusterName looks for a route that some route controller made for this very VM, and that is not ours by its name.
func (in *Input) wrongClusterName(cidr netip.Prefix, vm providers.VM) string {
	for _, route := range in.Routes.Within(cidr) {
		if route.Owner != providers.OwnerOther || route.Destination != cidr || !route.LeadsTo(vm) {
			continue
		}
		if match := generatedName.FindStringSubmatch(route.Name); match != nil {
			return fmt.Sprintf("The route %s, to VM %s, was made under another cluster name, and would never be removed. Use --cluster-name=%s.", route.Name, vm.ID, match[1])
		}
	}
	return ""
}

// HasAnotherClustersName reports whether a route inside the cluster CIDR was made by the route controller of a cluster with another name.
func (in *Input) HasAnotherClustersName(route providers.Route) bool {
	return route.Owner == providers.OwnerOther && in.Policy.Covers(route.Destination) && generatedName.MatchString(route.Name)
}
