package aws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// The quota on routes of one IP family in one table.
const (
	defaultRouteQuota = 500
	highestRouteQuota = 1000
)

// quotaKey is what the quota applies to: one IP family in one table.
type quotaKey struct {
	table providers.TableID
	ipv4  bool
}

// inspectQuota assumes the default, since EC2 does not tell an account's own quota.
func (c *cloud) inspectQuota(survey providers.Survey, tables []types.RouteTable) providers.Finding {
	used, prefixLists := c.quotaUse(survey, tables)
	quota, which := defaultRouteQuota, "default"
	if used[fullest(used)] > quota {
		quota, which = highestRouteQuota, "highest"
	}
	for _, route := range survey.Creates {
		used[quotaKey{route.Table, route.Destination.Addr().Is4()}]++
	}
	key := fullest(used)
	room := quota - used[key]
	fit := fmt.Sprintf("%d more nodes fit", room)
	if room < 0 {
		fit = fmt.Sprintf("%d of the Nodes do not fit", -room)
	}
	detail := fmt.Sprintf("%s under the %s quota of %d routes; %s needs %d now, including routes that are not for Nodes", fit, which, quota, key.table, used[key])
	status, remedy := providers.StatusOK, ""
	if len(prefixLists) > 0 {
		detail = fmt.Sprintf("at best, %s, but the routes to %s cannot be counted: each takes as much room as its prefix list's maximum entries",
			detail, backend.Listed(prefixLists))
		status, remedy = providers.StatusWarning, "subtract the MaxEntries that aws ec2 describe-managed-prefix-lists shows for those lists"
	}
	if room < quota/10 {
		status, remedy = providers.StatusWarning, fmt.Sprintf("raise %s (at most %d), or remove routes; an IPv6-only cluster needs none "+
			"if it takes its pod CIDRs from the cloud (--cidr-allocator-type=CloudAllocator)", quotaName, highestRouteQuota)
	}
	return backend.Finding("route-quota", status, detail, remedy)
}

// quotaUse counts the routes of the cluster's IP families that will stay. A route to a
// prefix list counts as 1, and the lists that may weigh more are returned.
func (c *cloud) quotaUse(survey providers.Survey, tables []types.RouteTable) (used map[quotaKey]int, prefixLists []string) {
	used = map[quotaKey]int{}
	for _, table := range tables {
		lists := backend.Where(table.Routes, func(route types.Route) bool { return route.DestinationPrefixListId != nil })
		for _, cidr := range c.clusterCIDRs {
			used[quotaKey{providers.TableID(tableID(table)), cidr.Addr().Is4()}] = len(lists)
		}
		for _, route := range lists {
			// The lists of S3's and DynamoDB's gateway endpoints weigh 1.
			if !strings.HasPrefix(aws.ToString(route.GatewayId), "vpce-") {
				prefixLists = append(prefixLists, *route.DestinationPrefixListId)
			}
		}
	}
	for _, route := range survey.Routes.Routes {
		key := quotaKey{route.Table, route.Destination.Addr().Is4()}
		// Our blackhole routes will be deleted, so they do not count.
		dead := route.TargetGone && backend.Covers(c.clusterCIDRs, route.Destination) && !slices.Contains(survey.Reused, route)
		if _, counted := used[key]; counted && !dead && route.Rank != learnedRank {
			used[key]++
		}
	}
	return used, prefixLists
}

// fullest breaks a tie by the table's ID, so that the finding is the same each time.
func fullest(used map[quotaKey]int) quotaKey {
	return slices.MaxFunc(slices.Collect(maps.Keys(used)), func(a, b quotaKey) int {
		return cmp.Or(used[a]-used[b], cmp.Compare(b.table, a.table))
	})
}
