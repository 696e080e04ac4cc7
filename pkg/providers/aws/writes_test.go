package aws

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func withTwoInterfaces() mockcloud.VM {
	return mockcloud.VM{Interfaces: make([]mockcloud.Interface, 2)}
}

func TestQuotaIsNamedAndDeadRoutesMakeRoom(t *testing.T) {
	f := newFixture(t)
	f.mock.SetRouteQuota(2)
	old, joining := f.add(mockcloud.VM{}), f.add(mockcloud.VM{})
	f.join(old, nthRange(0))
	f.join(f.add(mockcloud.VM{}), nthRange(1))
	f.mock.SetState(string(old.ID), mockcloud.Terminated)
	f.mock.ResetCalls()
	wantError(t, f.cloud.CreateRoute(f.ctx, f.spec(joining, nthRange(2))), providers.ErrQuota, "RouteLimitExceeded", "Routes per route table")
	f.wantCalls(mockcloud.API, 1)

	f.must(f.cloud.DeleteRoute(f.ctx, f.routesTo(nthRange(0))[0]))
	f.join(joining, nthRange(2))
}

func TestAlreadyExistsIsAConflictThatAReadResolves(t *testing.T) {
	f := newFixture(t)
	holder, joining := f.add(mockcloud.VM{}), f.add(mockcloud.VM{})
	f.join(holder, podCIDR)
	wantError(t, f.cloud.CreateRoute(f.ctx, f.spec(joining, podCIDR)), providers.ErrConflict, "RouteAlreadyExists")
	if route := f.routesTo(podCIDR)[0]; !route.LeadsTo(holder) || route.LeadsTo(joining) {
		t.Errorf("route = %+v, want it to lead to %s alone", route, holder.ID)
	}
}

func TestRangeInsideTheVPCIsRefusedInTheCloudsWords(t *testing.T) {
	f := newFixture(t)
	wantError(t, f.cloud.CreateRoute(f.ctx, f.spec(f.add(mockcloud.VM{}), cidr("10.0.200.0/28"))), nil, codeInvalidParameter)
}

func TestPropagatedRouteDoesNotTakeAStaticOneWithIt(t *testing.T) {
	f := newFixture(t)
	vm := f.add(mockcloud.VM{})
	f.mock.AddRoute(mockcloud.Route{Destination: podCIDR, Gateway: "vgw-1", Origin: mockcloud.Propagated})
	propagated := f.routesTo(podCIDR)[0]
	f.join(vm, podCIDR)
	wantError(t, f.cloud.DeleteRoute(f.ctx, propagated), nil, "propagated")
	f.wantRouted(vm, podCIDR)
}

func TestReplaceToAVanishedTargetIsNoMissingRoute(t *testing.T) {
	f := newFixture(t)
	f.join(f.add(mockcloud.VM{}), podCIDR)
	gone := f.add(mockcloud.VM{})
	f.mock.Forget(string(gone.ID))
	wantError(t, f.cloud.ReplaceRoute(f.ctx, f.routesTo(podCIDR)[0], f.spec(gone, podCIDR)), providers.ErrTransient, "InvalidNetworkInterfaceID.NotFound")
}

func TestPrimaryInterfaceIsTheTargetAndLosesItsCheck(t *testing.T) {
	f := newFixture(t)
	added := f.mock.AddVM(mockcloud.VM{Interfaces: []mockcloud.Interface{{}, {Forwarding: true}, {Card: 1}}})
	vm := f.vm(providers.VMID(added.ID))
	if vm.Forwarding || !slices.Equal(toStrings(vm.Hops), []string{added.Interfaces[0].ID}) {
		t.Errorf("VM = %+v, want the hop %s, not forwarding", vm, added.Interfaces[0].ID)
	}
	f.join(vm, podCIDR)
	f.wantCalls(mockcloud.Writes, 2)
	if !f.vm(vm.ID).Forwarding {
		t.Error("a read does not confirm forwarding")
	}
}

func TestInterfaceAttachedSinceTheLastRead(t *testing.T) {
	f := newFixture(t)
	vm := f.add(mockcloud.VM{})
	f.mock.UpdateVM(string(vm.ID), func(vm *mockcloud.VM) { vm.Interfaces = append(vm.Interfaces, mockcloud.Interface{}) })
	f.join(vm, podCIDR)
}

func TestVendorsPolicy(t *testing.T) {
	f := newFixture(t)
	f.mock.Allow(vendorPolicy...)
	first, second := f.add(mockcloud.VM{}), f.add(mockcloud.VM{})
	f.join(first, podCIDR)
	for _, call := range f.mock.Calls(mockcloud.API) {
		if call.Code != "" {
			t.Errorf("an ordinary join met %s in %s", call.Code, call.Op)
		}
	}

	route := f.routesTo(podCIDR)[0]
	for range 3 {
		wantError(t, f.cloud.ReplaceRoute(f.ctx, route, f.spec(second, podCIDR)), providers.ErrUnsupported, "ec2:ReplaceRoute")
	}
	if count := f.log.lines("ec2:ReplaceRoute"); count != 1 {
		t.Errorf("the permission was logged %d times, want once", count)
	}
	f.must(f.cloud.DeleteRoute(f.ctx, route))
	f.join(second, podCIDR)

	wantError(t, f.cloud.EnableForwarding(f.ctx, f.add(withTwoInterfaces())), providers.ErrDenied,
		"grant ec2:ModifyNetworkInterfaceAttribute", "several interfaces")
}

func TestExpiredCredentialsAreNoReasonToDeleteAndCreate(t *testing.T) {
	f := newFixture(t)
	vm := f.add(mockcloud.VM{})
	f.mock.Inject(mockcloud.Fault{Fail: mockcloud.Expired})
	wantError(t, f.cloud.ReplaceRoute(f.ctx, providers.Route{}, f.spec(vm, podCIDR)), providers.ErrDenied, "AWS_ACCESS_KEY_ID")
}

func TestForwardingFallsBackToTheInterface(t *testing.T) {
	f := newFixture(t)
	f.mock.Inject(mockcloud.Fault{On: mockcloud.Op(modifyInstance), Fail: mockcloud.Denied})
	for i := range 3 {
		f.join(f.add(mockcloud.VM{}), nthRange(i))
	}
	f.wantCalls(mockcloud.Op(modifyInterface), 3)
}

func TestForwardingResumesOnceEitherPermissionIsGranted(t *testing.T) {
	f := newFixture(t)
	vm := f.add(mockcloud.VM{})
	f.mock.Allow()
	wantError(t, f.cloud.EnableForwarding(f.ctx, vm), providers.ErrDenied, "grant ec2:ModifyInstanceAttribute or ec2:ModifyNetworkInterfaceAttribute")
	f.mock.Allow(vendorPolicy...)
	f.join(vm, podCIDR)
}

func TestReplaceIsUsedAsSoonAsItIsGranted(t *testing.T) {
	f := newFixture(t)
	f.join(f.add(mockcloud.VM{}), podCIDR)
	route, second := f.routesTo(podCIDR)[0], f.add(mockcloud.VM{Forwarding: true})
	f.mock.Allow(vendorPolicy...)
	wantError(t, f.cloud.ReplaceRoute(f.ctx, route, f.spec(second, podCIDR)), providers.ErrUnsupported)
	f.mock.Allow(shippedPolicy(t)...)
	f.must(f.cloud.ReplaceRoute(f.ctx, route, f.spec(second, podCIDR)))
	f.wantRouted(second, podCIDR)
}

func shippedPolicy(t *testing.T) (permissions []string) {
	t.Helper()
	data, err := os.ReadFile("../../../manifests/iam/aws-policy.json")
	if err != nil {
		t.Fatal(err)
	}
	var policy struct{ Statement []struct{ Action []string } }
	if err := json.Unmarshal(data, &policy); err != nil {
		t.Fatal(err)
	}
	for _, statement := range policy.Statement {
		permissions = append(permissions, statement.Action...)
	}
	slices.Sort(permissions)
	return permissions
}

func TestShippedPolicyIsEnoughAndAllOfItIsUsed(t *testing.T) {
	f, policy := newMock(t), shippedPolicy(t)
	f.hideZoneIDs()
	f.open(hostedConfig).mock.Allow(policy...)
	first, second := f.add(accelerated), f.add(withTwoInterfaces())
	f.join(first, podCIDR)
	f.must(f.cloud.EnableForwarding(f.ctx, second))
	f.must(f.cloud.ReplaceRoute(f.ctx, f.routesTo(podCIDR)[0], f.spec(second, podCIDR)))
	f.wantRouted(second, podCIDR)
	f.must(f.cloud.DeleteRoute(f.ctx, f.routesTo(podCIDR)[0]))

	if used := f.mock.PermissionsUsed(); !slices.Equal(used, policy) {
		t.Errorf("used %v\nof   %v", used, policy)
	}
	for action := range buckets {
		// Only check describes interfaces, with the operator's own credentials.
		if action != describeInterfaces && !slices.Contains(policy, action.permission()) {
			t.Errorf("the policy lacks %s", action.permission())
		}
	}
}

func TestShippedPolicyNamesNoPartitionAndChangesOneAttribute(t *testing.T) {
	data, err := os.ReadFile("../../../manifests/iam/aws-policy.json")
	if err != nil {
		t.Fatal(err)
	}
	var policy struct {
		Statement []struct {
			Action    []string
			Resource  string
			Condition map[string]map[string]string
		}
	}
	if err := json.Unmarshal(data, &policy); err != nil || bytes.Contains(data, []byte("arn:aws")) {
		t.Fatalf("the policy is malformed (%v), or names a partition", err)
	}
	for _, statement := range policy.Statement {
		for _, permission := range statement.Action {
			if action(strings.TrimPrefix(permission, "ec2:")).writes() && (statement.Resource == "*" || len(statement.Condition) == 0) {
				t.Errorf("%s is not confined to the cluster", permission)
			}
			if strings.HasPrefix(permission, "ec2:Modify") && statement.Condition["Null"]["ec2:Attribute/SourceDestCheck"] != "false" {
				t.Errorf("%s may change any attribute", permission)
			}
		}
	}
}
