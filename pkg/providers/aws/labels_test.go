package aws

import (
	"context"
	"maps"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/test/mockcloud"
)

var accelerated = mockcloud.VM{Type: "p5.48xlarge", Topology: []string{"nn-1", "nn-2", "nn-3"}}

const topologyCalls = mockcloud.Op(describeTopology)

func (f *fixture) hideZoneIDs() {
	f.rewriteAnswers(`<availabilityZoneId>[^<]*</availabilityZoneId>`, "")
}

func TestLabelsAreBatchedAndFetchedOnce(t *testing.T) {
	f := newMock(t)
	f.hideZoneIDs()
	_, ids := f.open(hostedConfig).addMany(150, accelerated)
	_, withoutTopology := f.addMany(1, mockcloud.VM{Type: "p2.xlarge"})
	want := map[string]string{
		"topology.k8s.aws/zone-id":              "use1-az1",
		"topology.k8s.aws/network-node-layer-1": "nn-1",
		"topology.k8s.aws/network-node-layer-2": "nn-2",
		"topology.k8s.aws/network-node-layer-3": "nn-3",
	}
	for range 2 {
		answers := f.cloud.ListVMs(f.ctx, append(ids, withoutTopology...))
		for i := 0; i < len(ids); i += len(f.layout.Zones) {
			if got := answers[ids[i]].VM.Labels; !maps.Equal(got, want) {
				t.Fatalf("labels = %v, want %v", got, want)
			}
		}
	}
	f.wantCalls(mockcloud.Op(describeZones), 1)
	f.wantCalls(topologyCalls, 2)
}

func TestTopologyIsAskedOnlyOfMatchingTypes(t *testing.T) {
	f := newMock(t).open(hostedConfig + "SupportedTopologyInstanceTypePattern = ^x9\n")
	f.add(mockcloud.VM{Type: "g6.xlarge"})
	f.wantCalls(topologyCalls, 0)
	for _, kind := range []string{"g6e.xlarge", "x9.large"} {
		if vm := f.add(mockcloud.VM{Type: kind, Topology: []string{"nn-9"}}); vm.Labels[networkNodeLabel+"1"] != "nn-9" {
			t.Errorf("labels of a %s = %v", kind, vm.Labels)
		}
	}
}

func TestDeniedTopologyIsToleratedAndNotAskedAgainAtOnce(t *testing.T) {
	f := newFixture(t)
	f.mock.Inject(mockcloud.Fault{On: topologyCalls, Fail: mockcloud.Denied})
	vm := f.add(accelerated)
	for range 3 {
		f.vm(vm.ID)
	}
	f.wantCalls(topologyCalls, 1)
	if count := f.log.lines("ec2:DescribeInstanceTopology"); count != 1 {
		t.Errorf("the permission was logged %d times, want once", count)
	}
}

func TestFailedTopologyIsAskedForAtTheNextLookup(t *testing.T) {
	f := newFixture(t)
	outage := f.mock.Inject(mockcloud.Fault{On: topologyCalls, Fail: mockcloud.Outage})
	vm := f.add(accelerated)
	outage.Lift()
	if got := f.vm(vm.ID).Labels; got[networkNodeLabel+"3"] != "nn-3" {
		t.Errorf("labels after the outage = %v", got)
	}
}

func TestSlowTopologyHoldsUpNoJoin(t *testing.T) {
	f := newFixture(t)
	f.cloud.labels.maxWait = time.Millisecond
	held := f.mock.Inject(mockcloud.Fault{On: topologyCalls, Hold: true})
	vm := f.add(accelerated)
	f.join(vm, podCIDR)
	held.Lift()
	f.eventually(func() bool { return f.vm(vm.ID).Labels[networkNodeLabel+"3"] == "nn-3" })
	f.wantCalls(topologyCalls, 1)
}

func (f *fixture) eventually(condition func() bool) {
	f.Helper()
	f.must(wait.PollUntilContextTimeout(f.ctx, 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return condition(), nil }))
}
