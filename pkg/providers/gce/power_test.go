package gce

import (
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestOnlyAVMThatCannotResumeIsPoweredOff(t *testing.T) {
	w := newWorld(t)
	for status, off := range map[string]bool{
		"TERMINATED": true, "STOPPED": true,
		"RUNNING": false, "STAGING": false, "PENDING_STOP": false, "STOPPING": false, "DEPROVISIONING": false,
		"SUSPENDING": false, "SUSPENDED": false, "REPAIRING": false, "YET_TO_BE_INVENTED": false,
	} {
		vm := w.mock.AddVM(mockcloud.VM{Status: status})
		id, err := w.cloud.Identify(vm.Name, vm.ProviderID)
		if err != nil {
			t.Fatal(err)
		}
		if got := w.cloud.ListVMs(t.Context(), []providers.VMID{id})[id]; got.Err != nil || got.VM.PoweredOff != off {
			t.Errorf("%s: got %+v, want PoweredOff %t", status, got, off)
		}
	}
}
