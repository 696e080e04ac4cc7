package aws

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

type lookupMethod func(*cloud, context.Context, []providers.VMID) map[providers.VMID]providers.Answer

var lookups = map[string]lookupMethod{"ListVMs": (*cloud).ListVMs, "GetVMs": (*cloud).GetVMs}

// eachLookup covers both sides of the limit on filter values.
func eachLookup(t *testing.T, test func(f *fixture, ask func() map[providers.VMID]providers.Answer, vms []mockcloud.VM)) {
	t.Helper()
	for name, lookup := range lookups {
		for size, count := range map[string]int{"few": 6, "many": 300} {
			t.Run(name+"/"+size, func(t *testing.T) {
				f := newFixture(t)
				vms, ids := f.addMany(count, mockcloud.VM{})
				test(f, func() map[providers.VMID]providers.Answer { return lookup(f.cloud, f.ctx, ids) }, vms)
			})
		}
	}
}

func (f *fixture) wantFound(answers map[providers.VMID]providers.Answer, vms ...mockcloud.VM) {
	f.Helper()
	for _, vm := range vms {
		if answer := answers[providers.VMID(vm.ID)]; answer.Err != nil || answer.VM.ProviderID != vm.ProviderID {
			f.Fatalf("the answer for %s is %+v", vm.ProviderID, answer)
		}
	}
}

func TestVMIsReadAsTheVendorReadsIt(t *testing.T) {
	ip := netip.MustParseAddr
	f := newMock(t).open(hostedConfig + "NodeIPFamilies = ipv6\nNodeIPFamilies = ipv4\n")
	started := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	got := f.add(mockcloud.VM{ID: "i-0abc", Name: "ip-10-0-0-9.ec2.internal", Type: "m7i.large", Started: started, Interfaces: []mockcloud.Interface{
		{ID: "eni-9", IP: ip("10.0.0.9"), SecondaryIPs: []netip.Addr{ip("10.0.0.5")}, IPv6: ip("2001:db8::9"), PublicIP: ip("203.0.113.9")},
		{ID: "eni-1", IP: ip("10.0.0.7"), Ranges: []netip.Prefix{cidr("10.0.0.16/28"), cidr("2001:db8:0:0:1::/80")}},
	}})
	want := providers.VM{
		ID: "i-0abc", ProviderID: "aws:///us-east-1a/i-0abc", State: providers.StateRunning, Started: started,
		Hops: []providers.Hop{"eni-9"}, NativeRanges: []netip.Prefix{cidr("10.0.0.16/28"), cidr("2001:db8:0:0:1::/80")},
		Subnet: f.layout.Subnets[0], Tagged: true, Zone: "us-east-1a", Region: "us-east-1", InstanceType: "m7i.large",
		Labels: map[string]string{zoneIDLabel: "use1-az1"},
		Addresses: []v1.NodeAddress{
			{Type: v1.NodeInternalIP, Address: "2001:db8::9"},
			{Type: v1.NodeInternalIP, Address: "10.0.0.9"},
			{Type: v1.NodeInternalIP, Address: "10.0.0.5"},
			{Type: v1.NodeInternalIP, Address: "10.0.0.7"},
			{Type: v1.NodeExternalIP, Address: "203.0.113.9"},
			{Type: v1.NodeInternalDNS, Address: "ip-10-0-0-9.ec2.internal"},
			{Type: v1.NodeHostName, Address: "ip-10-0-0-9.ec2.internal"},
			{Type: v1.NodeExternalDNS, Address: "ec2-203-0-113-9.compute-1.amazonaws.com"},
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Error(diff)
	}
}

func TestStates(t *testing.T) {
	f := newFixture(t)
	for state, want := range map[mockcloud.State]providers.State{
		mockcloud.Starting: providers.StateStarting, mockcloud.Running: providers.StateRunning,
		mockcloud.Stopping: providers.StateStopping, mockcloud.Stopped: providers.StateStopped,
		mockcloud.Terminating: providers.StateStopping, mockcloud.Terminated: providers.StateTerminated,
	} {
		if got := f.add(mockcloud.VM{State: state}).State; got != want {
			t.Errorf("the mock's state %d reads as %s, want %s", state, got, want)
		}
	}
}

func TestUnknownStateIsNoDeath(t *testing.T) {
	f := newMock(t)
	f.rewriteAnswers("<name>running</name>", "<name>migrating</name>")
	_, ids := f.open(hostedConfig).addMany(1, mockcloud.VM{})
	wantError(t, f.cloud.GetVMs(f.ctx, ids)[ids[0]].Err, providers.ErrTransient, "migrating")
}

func TestALookupIsOneCall(t *testing.T) {
	eachLookup(t, func(f *fixture, ask func() map[providers.VMID]providers.Answer, vms []mockcloud.VM) {
		f.mock.UpdateVM(vms[0].ID, func(vm *mockcloud.VM) { vm.Managed, vm.Tags = true, map[string]string{} })
		f.wantFound(ask(), vms...)
		f.wantCalls(mockcloud.API, 1)
	})
}

func TestCallsGrowWithPages(t *testing.T) {
	f := newFixture(t)
	vms, ids := f.addMany(1001, mockcloud.VM{})
	f.wantFound(f.cloud.ListVMs(f.ctx, ids), vms...)
	f.wantCalls(mockcloud.API, 3)
}

func TestMissingVMsCostTheOthersNothing(t *testing.T) {
	eachLookup(t, func(f *fixture, ask func() map[providers.VMID]providers.Answer, vms []mockcloud.VM) {
		f.mock.Forget(vms[0].ID)
		hidden := f.mock.Inject(mockcloud.Fault{HideVMs: []string{vms[1].ID}})
		for range 2 {
			f.mock.ResetCalls()
			answers := ask()
			f.wantFound(answers, vms[2:]...)
			for _, vm := range vms[:2] {
				wantError(f.T, answers[providers.VMID(vm.ID)].Err, providers.ErrNotFound, vm.ID)
			}
			if calls := f.mock.Count(mockcloud.API); calls > 2 {
				f.Errorf("%d calls, want at most 2", calls)
			}
		}
		hidden.Lift()
		f.wantFound(ask(), vms[1:]...)
	})
}

func TestMissingVMIsFoundOutWhenTheErrorNamesNone(t *testing.T) {
	f := newMock(t)
	f.rewriteAnswers(`<Message>[^<]*</Message>`, "<Message>No such instance</Message>")
	vms, ids := f.open(hostedConfig).addMany(9, mockcloud.VM{})
	f.mock.Forget(vms[0].ID)
	answers := f.cloud.GetVMs(f.ctx, ids)
	f.wantFound(answers, vms[1:]...)
	wantError(t, answers[ids[0]].Err, providers.ErrNotFound, codeInstanceNotFound)
}

func TestMalformedIDIsNoProofOfAbsence(t *testing.T) {
	f := newFixture(t)
	vms, ids := f.addMany(3, mockcloud.VM{})
	f.mock.Inject(mockcloud.Fault{Times: 1, Error: &mockcloud.Error{Status: 400, Code: codeInstanceMalformed, Message: `Invalid id: "i-zz"`}})
	answers := f.cloud.GetVMs(f.ctx, append(ids, "i-zz", "*", ""))
	f.wantFound(answers, vms...)
	wantError(t, answers["i-zz"].Err, nil, codeInstanceMalformed)
	wantError(t, answers["*"].Err, nil, "not an instance ID")
	wantError(t, answers[""].Err, nil, "not an instance ID")
}

func TestZoneOutageCostsOtherZonesNothing(t *testing.T) {
	eachLookup(t, func(f *fixture, ask func() map[providers.VMID]providers.Answer, vms []mockcloud.VM) {
		// A few are asked for singly. Many need their provider IDs' zones.
		for _, vm := range vms[min(len(vms), maxSingleLookups):] {
			_, err := f.cloud.Identify(vm.Name, vm.ProviderID)
			f.must(err)
		}
		f.mock.Inject(mockcloud.Fault{ZoneDown: f.layout.Zones[0]})
		answers := ask()
		for _, vm := range vms {
			if vm.Zone == f.layout.Zones[0] {
				wantError(f.T, answers[providers.VMID(vm.ID)].Err, providers.ErrTransient, "DescribeInstances")
			} else {
				f.wantFound(answers, vm)
			}
		}
		if calls := f.mock.Count(mockcloud.API); calls > maxAttempts+len(f.layout.Zones)+maxSingleLookups {
			f.Errorf("%d calls for %d VMs", calls, len(vms))
		}
	})
}

func TestThrottledLookupIsNotMultiplied(t *testing.T) {
	eachLookup(t, func(f *fixture, ask func() map[providers.VMID]providers.Answer, vms []mockcloud.VM) {
		f.mock.Inject(mockcloud.Fault{Fail: mockcloud.Throttled})
		wantError(f.T, ask()[providers.VMID(vms[0].ID)].Err, providers.ErrThrottled, "RequestLimitExceeded")
		f.wantCalls(mockcloud.API, maxAttempts)
	})
}

func TestFindVMsByName(t *testing.T) {
	f := newFixture(t)
	add := func(name string, vm mockcloud.VM) mockcloud.VM {
		vm.Name = name
		return f.mock.AddVM(vm)
	}
	blue := mockcloud.VM{Tags: mockcloud.ClusterTags("blue")}
	dead := add("reused", mockcloud.VM{State: mockcloud.Terminated})
	add("reused", blue)
	heir, stopped, untagged := add("reused", mockcloud.VM{}), add("stopped", mockcloud.VM{State: mockcloud.Stopped}), add("blue", blue)
	add("twin", mockcloud.VM{})
	add("twin", mockcloud.VM{})

	found := map[string]string{"reused": heir.ID, "stopped": stopped.ID, heir.ID: heir.ID, untagged.ID + ".ec2.internal": untagged.ID}
	missing := map[string]string{"blue": "kubernetes.io/cluster/mock", "edge-1": "--provider-id", "st*": "st*", dead.ID: "terminated", "i-0": "i-0"}
	names := []string{"twin"}
	for _, group := range []map[string]string{found, missing} {
		for name := range group {
			names = append(names, name)
		}
	}
	answers := f.cloud.FindVMs(f.ctx, names)
	f.wantCalls(mockcloud.API, 3) // One by name, one by ID, and one more without the ID that EC2 rejects.
	for name, id := range found {
		if answer := answers[name]; answer.Err != nil || string(answer.VM.ID) != id {
			t.Errorf("%s = %+v, want %s", name, answer, id)
		}
	}
	for name, part := range missing {
		wantError(t, answers[name].Err, providers.ErrNotFound, part)
	}
	wantError(t, answers["twin"].Err, nil, "share the private DNS name")
}

func TestFindVMsKeepsUnderTheFilterLimit(t *testing.T) {
	f := newFixture(t)
	vms, _ := f.addMany(maxFilterValues+1, mockcloud.VM{})
	var names []string
	for _, vm := range vms {
		names = append(names, vm.Name)
	}
	answers := f.cloud.FindVMs(f.ctx, names)
	if i := slices.IndexFunc(names, func(name string) bool { return answers[name].VM.ID == "" }); i >= 0 {
		t.Errorf("%s = %+v", names[i], answers[names[i]])
	}
	f.wantCalls(mockcloud.API, 2)
}

func TestInstanceOfAnotherRegionIsNeverNotFound(t *testing.T) {
	for zone, gone := range map[string]bool{"us-west-2a": false, "us-east-1a": true, "us-east-1-bos-1a": true} {
		f := newFixture(t)
		id, err := f.cloud.Identify("remote", "aws:///"+zone+"/i-0123456789abcdef0")
		f.must(err)
		for name, lookup := range lookups {
			err := lookup(f.cloud, f.ctx, []providers.VMID{id})[id].Err
			if err == nil || errors.Is(err, providers.ErrNotFound) != gone {
				t.Errorf("%s in %s: %v; want not found = %t", name, zone, err, gone)
			}
		}
	}
}

func TestFindVMsByTheAddressInTheName(t *testing.T) {
	f := newFixture(t)
	f.list()
	at := func(address string, vm mockcloud.VM, secondary ...netip.Addr) mockcloud.VM {
		vm.Interfaces = []mockcloud.Interface{{IP: netip.MustParseAddr(address), SecondaryIPs: secondary}}
		return f.mock.AddVM(vm)
	}
	at("10.0.0.4", mockcloud.VM{State: mockcloud.Terminated})
	want := at("10.0.0.4", mockcloud.VM{}, netip.MustParseAddr("10.0.0.5"))
	at("10.0.0.6", mockcloud.VM{Tags: mockcloud.ClusterTags("blue")})
	outsider := mockcloud.Interface{Network: "vpc-other", Subnet: f.addOtherVPC(), IP: netip.MustParseAddr("172.16.0.9")}
	f.mock.AddVM(mockcloud.VM{Interfaces: []mockcloud.Interface{outsider}})

	found := []string{"ip-10-0-0-4", "ip-10-0-0-4.corp.example"}
	missing := map[string]string{
		"ip-10-0-0-5": `primary address "10.0.0.5"`, "ip-10-0-0-6": "but not the tag", "ip-172-16-0-9": f.layout.Network,
		"ip-10-0-0-4-blue": "private DNS name",
	}
	f.mock.ResetCalls()
	answers := f.cloud.FindVMs(f.ctx, slices.AppendSeq(slices.Clone(found), maps.Keys(missing)))
	f.wantCalls(mockcloud.API, 2)
	for _, name := range found {
		if answer := answers[name]; answer.Err != nil || answer.VM.ProviderID != want.ProviderID {
			t.Errorf("%s = %+v, want %s", name, answer, want.ID)
		}
	}
	for name, part := range missing {
		wantError(t, answers[name].Err, providers.ErrNotFound, part)
	}
}

func TestHangingZoneHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	vms, _ := f.addMany(len(f.layout.Zones), mockcloud.VM{})
	hang := f.mock.Inject(mockcloud.Fault{Zone: vms[0].Zone, Hang: true})
	f.mock.Inject(mockcloud.Fault{ZoneDown: vms[0].Zone})
	id, err := f.cloud.Identify(vms[1].Name, vms[1].ProviderID)
	f.must(err)
	f.wantFound(f.cloud.GetVMs(f.ctx, []providers.VMID{id}), vms[1])
	if zone := f.cloud.Zone(id); zone != vms[1].Zone || hang.Hits() > 0 {
		t.Errorf("Zone = %q, and %d calls hung", zone, hang.Hits())
	}
	f.wantCalls(mockcloud.API, 1)
}

func TestPodCIDRIsThePrimaryInterfacesIPv6Prefix(t *testing.T) {
	low, high := cidr("2001:db8:0:0:1::/80"), cidr("2001:db8:0:1:1::/80")
	for name, tc := range map[string]struct {
		primary, secondary, cluster, want []netip.Prefix
	}{
		"one":                 {primary: []netip.Prefix{cidr("10.0.0.16/28"), high}, want: []netip.Prefix{high}},
		"several":             {primary: []netip.Prefix{high, low}, want: []netip.Prefix{low}},
		"in the cluster CIDR": {primary: []netip.Prefix{low, high}, cluster: []netip.Prefix{cidr("2001:db8:0:1::/64")}, want: []netip.Prefix{high}},
		"only IPv4":           {primary: []netip.Prefix{cidr("10.0.0.16/28")}},
		"another interface":   {secondary: []netip.Prefix{low}},
	} {
		f := newMock(t)
		f.must(f.tryOpen(hostedConfig, providers.Config{AllocatorRanges: tc.cluster}))
		vm := f.add(mockcloud.VM{Interfaces: []mockcloud.Interface{{Ranges: tc.primary}, {Ranges: tc.secondary}}})
		if !slices.Equal(vm.PodCIDRs, tc.want) {
			t.Errorf("%s: PodCIDRs = %v, want %v", name, vm.PodCIDRs, tc.want)
		}
	}
}
