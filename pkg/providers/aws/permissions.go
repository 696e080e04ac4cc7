package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// unusedDestination is reserved for documentation, so no table should have a route to it.
const unusedDestination = "192.0.2.255/32"

var (
	errNothingToTry = errors.New("a dry run needs a route table and a Node's instance to name")
	errNoDryRun     = errors.New("this endpoint ignores DryRun")
)

// permissionCheck is the outcome of one action's dry run.
type permissionCheck struct {
	check  string
	action action
	err    error
	// without says what is lost if the action is denied. It is empty if routegate cannot work without the action.
	without string
}

// inspectPermissions asks EC2 with DryRun.
func (c *cloud) inspectPermissions(ctx context.Context, survey providers.Survey) []providers.Finding {
	client, sdk, dry := c.client, c.client.ec2, aws.Bool(true)
	checks := []permissionCheck{
		{"describe-instances", describeInstances,
			dryRun(ctx, client, sdk.DescribeInstances, &ec2.DescribeInstancesInput{DryRun: dry, MaxResults: aws.Int32(5)}), ""},
		{"describe-zones", describeZones,
			dryRun(ctx, client, sdk.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{DryRun: dry}),
			"new Nodes get no zone ID label where EC2 leaves it out of an instance"},
		{"describe-topology", describeTopology,
			dryRun(ctx, client, sdk.DescribeInstanceTopology, &ec2.DescribeInstanceTopologyInput{DryRun: dry}),
			"accelerated and HPC instances get no network topology labels"},
	}
	if !survey.NoRoutesNeeded {
		in := &ec2.DescribeRouteTablesInput{DryRun: dry, MaxResults: aws.Int32(5)}
		checks = append(checks, permissionCheck{"describe-route-tables", describeRouteTables, dryRun(ctx, client, sdk.DescribeRouteTables, in), ""})
	}
	if !survey.NoRoutesNeeded && !survey.ReadOnly {
		var sample providers.VM
		if nodes := backend.NodesWhere(survey, func(vm providers.VM) bool { return len(vm.Hops) > 0 && vm.Unroutable == "" }); len(nodes) > 0 {
			sample = survey.VMs[nodes[0]]
		}
		checks = slices.Concat(checks, c.checkRouteWrites(ctx, survey.Routes, sample), c.checkForwarding(ctx, survey, sample))
	}
	return backend.Map(checks, permissionCheck.finding)
}

// checkRouteWrites tries every table, since a policy may name only some.
func (c *cloud) checkRouteWrites(ctx context.Context, routes providers.RouteList, sample providers.VM) []permissionCheck {
	client, sdk, dry := c.client, c.client.ec2, aws.Bool(true)
	eni, noTarget := primaryInterface(sample)
	inEachTable := func(needsTarget bool, try func(table *string) error) error {
		if len(routes.Tables) == 0 || needsTarget && noTarget != nil {
			return errNothingToTry
		}
		for _, table := range routes.Tables {
			if err := try(aws.String(string(table))); err != nil {
				return fmt.Errorf("in %s: %w", table, err)
			}
		}
		return nil
	}
	unused := aws.String(unusedDestination)
	deleteErr := inEachTable(false, func(table *string) error {
		_, err := call(ctx, client, sdk.DeleteRoute, &ec2.DeleteRouteInput{DryRun: dry, RouteTableId: table, DestinationCidrBlock: unused})
		switch code := errorCode(err); {
		case code == codeDryRun:
			return nil
		case err == nil, code == codeRouteNotFound:
			return errNoDryRun
		}
		return err
	})
	// An endpoint that carried the delete out ignores DryRun, and would really create the route.
	createErr := deleteErr
	if deleteErr == nil || errorCode(deleteErr) == codeUnauthorized {
		createErr = inEachTable(true, func(table *string) error {
			return dryRun(ctx, client, sdk.CreateRoute,
				&ec2.CreateRouteInput{DryRun: dry, RouteTableId: table, DestinationCidrBlock: unused, NetworkInterfaceId: eni})
		})
	}
	return []permissionCheck{
		{"create-route", createRoute, createErr, ""},
		{"delete-route", deleteRoute, deleteErr, ""},
		{"replace-route", replaceRoute, inEachTable(true, func(table *string) error {
			return dryRun(ctx, client, sdk.ReplaceRoute,
				&ec2.ReplaceRouteInput{DryRun: dry, RouteTableId: table, DestinationCidrBlock: unused, NetworkInterfaceId: eni})
		}), "a route is re-pointed by a delete and a create, which leaves a short gap"},
	}
}

// checkForwarding tries both actions. An instance with one interface needs only one of them.
func (c *cloud) checkForwarding(ctx context.Context, survey providers.Survey, sample providers.VM) []permissionCheck {
	byInstance := permissionCheck{check: "modify-instance", action: modifyInstance, err: errNothingToTry}
	byInterface := permissionCheck{check: "modify-network-interface", action: modifyInterface, err: errNothingToTry}
	if eni, err := primaryInterface(sample); err == nil {
		unchanged, dry := &types.AttributeBooleanValue{Value: aws.Bool(!sample.Forwarding)}, aws.Bool(true)
		byInstance.err = dryRun(ctx, c.client, c.client.ec2.ModifyInstanceAttribute,
			&ec2.ModifyInstanceAttributeInput{DryRun: dry, InstanceId: aws.String(string(sample.ID)), SourceDestCheck: unchanged})
		byInterface.err = dryRun(ctx, c.client, c.client.ec2.ModifyNetworkInterfaceAttribute,
			&ec2.ModifyNetworkInterfaceAttributeInput{DryRun: dry, NetworkInterfaceId: eni, SourceDestCheck: unchanged})
	}
	if byInterface.err == nil {
		byInstance.without = modifyInterface.permission() + " is used in its place"
	}
	needsInterfaceCall := backend.NodesWhere(survey, func(vm providers.VM) bool { return !vm.Forwarding && c.hintFor(vm.ID).manyInterfaces })
	if len(needsInterfaceCall) == 0 {
		byInterface.without = "an instance with several interfaces needs its source/destination check turned off by other means"
	}
	return []permissionCheck{byInstance, byInterface}
}

// dryRun returns nil if the action is allowed.
func dryRun[In, Out any](ctx context.Context, c *client, send operation[In, Out], in *In) error {
	_, err := call(ctx, c, send, in)
	if errorCode(err) == codeDryRun {
		return nil
	}
	return err
}

func (p permissionCheck) finding() providers.Finding {
	check, permission := "permission-"+p.check, p.action.permission()
	remedy := fmt.Sprintf("grant %s, as in manifests/iam/aws-policy.json", permission)
	denied := errorCode(p.err) == codeUnauthorized
	switch {
	case p.err == nil:
		return backend.Finding(check, providers.StatusOK, permission+" is allowed", "")
	case denied && p.without != "":
		return backend.Finding(check, providers.StatusWarning, fmt.Sprintf("%s is denied: %s", permission, p.without), remedy)
	case denied:
		return backend.Finding(check, providers.StatusFailed, p.err.Error(), remedy)
	case backend.IsTemporary(p.err), errors.Is(p.err, providers.ErrDenied):
		return backend.Finding(check, providers.StatusUnknown, p.err.Error(), "")
	}
	return backend.Finding(check, providers.StatusUnchecked, fmt.Sprintf("%s was not tried: %v", permission, p.err), "")
}
