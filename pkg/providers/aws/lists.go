package aws

import (
	"bytes"
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// maxList is room for a full batch of instances with 32 interfaces each, or for 100 full route tables.
var maxList = backend.Size{Bytes: 32 << 20, Items: 120_000}

// itemsInXML counts what takes memory to decode: list items, attributes, and elements that lie deeper than any of EC2's.
func itemsInXML(body []byte) int {
	const maxDepth = 32
	items, depth := bytes.Count(body, []byte("=")), 0
	for tag := range bytes.SplitSeq(body, []byte("<")) {
		tag, _, _ = bytes.Cut(tag, []byte(">"))
		if bytes.HasPrefix(tag, []byte("/")) {
			depth--
			continue
		}
		if !bytes.HasSuffix(tag, []byte("/")) {
			depth++
		}
		// The SDK ignores case, and any namespace prefix.
		name := bytes.TrimRight(tag, "/ \t\r\n")
		if depth > maxDepth || bytes.EqualFold(name[max(0, len(name)-len("item")):], []byte("item")) {
			items++
		}
	}
	return items
}

// paginator is one of the SDK's.
type paginator[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*ec2.Options)) (*Page, error)
}

// allPages joins the lists that itemsOf takes from each page. A failed page fails the whole list.
func allPages[Page, Item any](ctx context.Context, c *client, action action, pages paginator[Page], itemsOf func(*Page) []Item) (all []Item, err error) {
	ctx = backend.ForList(ctx, backend.ListLimits{Page: maxList, Whole: maxList})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx, c.options)
		if err != nil {
			return nil, c.explain(err)
		}
		if itemsOf(page) == nil {
			// The SDK takes a proxy's blank page for an empty list.
			return nil, backend.Errorf(providers.ErrTransient, "%s: the answer has no list: check the endpoint and any proxy", action)
		}
		all = append(all, itemsOf(page)...)
	}
	return all, nil
}

func (c *client) instances(ctx context.Context, in ec2.DescribeInstancesInput) (instances []types.Instance, err error) {
	reservations, err := allPages(ctx, c, describeInstances, ec2.NewDescribeInstancesPaginator(c.ec2, &in),
		func(page *ec2.DescribeInstancesOutput) []types.Reservation { return page.Reservations })
	for _, reservation := range reservations {
		instances = append(instances, reservation.Instances...)
	}
	return instances, err
}

func (c *client) routeTables(ctx context.Context, in ec2.DescribeRouteTablesInput) ([]types.RouteTable, error) {
	return allPages(ctx, c, describeRouteTables, ec2.NewDescribeRouteTablesPaginator(c.ec2, &in),
		func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}
