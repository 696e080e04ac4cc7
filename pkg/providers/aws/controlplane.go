package aws

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// inspectControlPlane looks for API servers whose packets follow a table with no way to the pods. On
// EKS they run elsewhere, and call webhooks through interfaces in subnets that may hold no node.
func (c *cloud) inspectControlPlane(ctx context.Context, survey providers.Survey) providers.Finding {
	const check = "control-plane-subnets"
	addresses := backend.Map(survey.APIServers, netip.Addr.String)
	// Another VPC can have the same addresses.
	in := ec2.DescribeNetworkInterfacesInput{Filters: append(filter("private-ip-address", addresses...), filter("vpc-id", c.vpc())...)}
	interfaces, err := allPages(ctx, c.client, describeInterfaces, ec2.NewDescribeNetworkInterfacesPaginator(c.client.ec2, &in),
		func(page *ec2.DescribeNetworkInterfacesOutput) []types.NetworkInterface {
			return page.NetworkInterfaces
		})
	var unrouted []string
	for _, eni := range interfaces {
		if subnet := tableOfSubnet(survey.Routes, aws.ToString(eni.SubnetId)); len(subnet.Unrouted) > 0 {
			unrouted = append(unrouted, fmt.Sprintf("%s (%s)", aws.ToString(eni.SubnetId), subnet.Table))
		}
	}
	switch {
	case errorCode(err) == codeUnauthorized:
		return backend.Finding(check, providers.StatusUnchecked, "finding the control plane's subnets takes "+describeInterfaces.permission(), "")
	case err != nil:
		return backend.Finding(check, providers.StatusUnknown, err.Error(), "")
	case len(interfaces) == 0:
		return backend.Finding(check, providers.StatusUnchecked, "no interface in the cluster's VPC has the API server's address, "+backend.Listed(addresses), "")
	case len(unrouted) > 0:
		return backend.Finding(check, providers.StatusWarning,
			"the control plane cannot call webhooks on the pod network from "+backend.Listed(unrouted)+", where no pod route is written",
			"tag those tables for the cluster, or add them to RouteTableID")
	}
	return backend.Finding(check, providers.StatusOK, "the control plane's subnets have a way to the cluster CIDR", "")
}
