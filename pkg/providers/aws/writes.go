package aws

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// CreateRoute names the interface, since EC2 refuses an instance that has several.
func (c *cloud) CreateRoute(ctx context.Context, route providers.RouteSpec) error {
	eni, err := primaryInterface(route.Target)
	if err != nil {
		return err
	}
	in := &ec2.CreateRouteInput{RouteTableId: aws.String(string(route.Table)), NetworkInterfaceId: eni}
	in.DestinationCidrBlock, in.DestinationIpv6CidrBlock = destinationFields(route.Destination)
	out, err := call(ctx, c.client, c.client.ec2.CreateRoute, in)
	if err == nil && out.Return != nil && !*out.Return {
		return backend.Errorf(providers.ErrTransient, "%s: EC2 answered false, and gave no reason", createRoute)
	}
	return err
}

func (c *cloud) ReplaceRoute(ctx context.Context, _ providers.Route, route providers.RouteSpec) error {
	eni, err := primaryInterface(route.Target)
	if err != nil {
		return err
	}
	in := &ec2.ReplaceRouteInput{RouteTableId: aws.String(string(route.Table)), NetworkInterfaceId: eni}
	in.DestinationCidrBlock, in.DestinationIpv6CidrBlock = destinationFields(route.Destination)
	_, err = call(ctx, c.client, c.client.ec2.ReplaceRoute, in)
	switch code := errorCode(err); {
	case code == codeUnauthorized:
		c.logged.once(ctx, "A permission is missing, so a route is moved by a delete and a create", "permission", replaceRoute.permission())
		return backend.Errorf(providers.ErrUnsupported, "%v", err)
	case code == codeInvalidParameter, code == codeRouteNotFound:
		// EC2 has no code of its own for a missing route. If another parameter
		// is at fault, the create that follows says so.
		return backend.Errorf(providers.ErrNotFound, "%v", err)
	case errors.Is(err, providers.ErrNotFound):
		// It is the new target that EC2 does not show; the route is still there.
		return backend.Errorf(providers.ErrTransient, "%v", err)
	}
	return err
}

func (c *cloud) DeleteRoute(ctx context.Context, route providers.Route) error {
	if route.Rank == learnedRank {
		// EC2 deletes by destination, and would take a static route in its place.
		return fmt.Errorf("the route to %s in %s is propagated: stop advertising it at %s", route.Destination, route.Table, route.Hop)
	}
	in := &ec2.DeleteRouteInput{RouteTableId: aws.String(string(route.Table))}
	in.DestinationCidrBlock, in.DestinationIpv6CidrBlock = destinationFields(route.Destination)
	_, err := call(ctx, c.client, c.client.ec2.DeleteRoute, in)
	if errorCode(err) == codeRouteNotFound {
		return nil
	}
	return err
}

// EnableForwarding prefers the call that cloud-provider-aws's policy grants. That one
// refuses an instance with several interfaces; the other serves any.
func (c *cloud) EnableForwarding(ctx context.Context, vm providers.VM) error {
	eni, err := primaryInterface(vm)
	if err != nil {
		return err
	}
	off := &types.AttributeBooleanValue{Value: aws.Bool(false)}
	var instanceErr error
	if !c.hintFor(vm.ID).manyInterfaces {
		in := &ec2.ModifyInstanceAttributeInput{InstanceId: aws.String(string(vm.ID)), SourceDestCheck: off}
		_, instanceErr = call(ctx, c.client, c.client.ec2.ModifyInstanceAttribute, in)
		if code := errorCode(instanceErr); code != codeUnauthorized && code != codeInstanceUnfit {
			return instanceErr
		}
	}
	in := &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: eni, SourceDestCheck: off}
	_, err = call(ctx, c.client, c.client.ec2.ModifyNetworkInterfaceAttribute, in)
	instanceDenied, interfaceDenied := errorCode(instanceErr) == codeUnauthorized, errorCode(err) == codeUnauthorized
	switch {
	case instanceDenied && interfaceDenied:
		return fmt.Errorf("%w or %s", instanceErr, modifyInterface.permission())
	case interfaceDenied:
		return fmt.Errorf("%w, which an instance with several interfaces needs", err)
	}
	return err
}

func primaryInterface(vm providers.VM) (*string, error) {
	if len(vm.Hops) == 0 {
		return nil, backend.Errorf(providers.ErrTransient, "EC2 shows no primary network interface on instance %s", vm.ID)
	}
	return aws.String(string(vm.Hops[0])), nil
}

func destinationFields(destination netip.Prefix) (ipv4, ipv6 *string) {
	text := destination.Masked().String()
	if destination.Addr().Is4() {
		return &text, nil
	}
	return nil, &text
}
