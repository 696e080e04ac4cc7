package aws

import (
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestOnlyAnInstanceThatCannotResumeIsPoweredOff(t *testing.T) {
	f := newFixture(t)
	for name, tc := range map[string]struct {
		vm  mockcloud.VM
		off bool
	}{
		"running":                        {mockcloud.VM{}, false},
		"stopping":                       {mockcloud.VM{State: mockcloud.Stopping}, false},
		"stopped":                        {mockcloud.VM{State: mockcloud.Stopped}, true},
		"hibernated":                     {mockcloud.VM{State: mockcloud.Suspended}, false},
		"stopped, not hibernated":        {mockcloud.VM{State: mockcloud.Stopped, Hibernates: true}, true},
		"interrupted":                    {mockcloud.VM{State: mockcloud.Stopped, StateReason: "Server.SpotInstanceShutdown"}, true},
		"interrupted, and may hibernate": {mockcloud.VM{State: mockcloud.Stopped, StateReason: "Server.SpotInstanceShutdown", Hibernates: true}, false},
	} {
		id := providers.VMID(f.mock.AddVM(tc.vm).ID)
		if got := f.cloud.ListVMs(t.Context(), []providers.VMID{id})[id]; got.Err != nil || got.VM.PoweredOff != tc.off {
			t.Errorf("%s: got %+v, want PoweredOff %t", name, got, tc.off)
		}
	}
}
