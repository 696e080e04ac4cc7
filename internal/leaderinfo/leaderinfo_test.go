package leaderinfo_test

import (
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/routegate/routegate/internal/leaderinfo"
)

func TestTheGatesModeKeepsItsAgeAcrossLeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: "routegate", Annotations: map[string]string{leaderinfo.Annotation: "{nonsense"},
		}}
		client := fake.NewSimpleClientset(lease).CoordinationV1()
		for _, step := range []struct {
			holder, gate string
			age          time.Duration
		}{
			{"a", leaderinfo.GateEnforce, 0},
			{"b", leaderinfo.GateObserve, 0},
			{"b", leaderinfo.GateObserve, time.Hour},
			{"c", leaderinfo.GateObserve, 2 * time.Hour},
			{"d", leaderinfo.GateEnforce, 0},
		} {
			time.Sleep(time.Hour)
			lease.Spec.HolderIdentity = &step.holder
			describe := func() leaderinfo.Info { return leaderinfo.Info{Holder: step.holder, Gate: step.gate} }
			var err error
			lease, err = leaderinfo.Annotating(client, describe).Leases(lease.Namespace).Update(t.Context(), lease, metav1.UpdateOptions{})
			if err != nil {
				t.Fatal(err)
			}
			if got := leaderinfo.Of(lease); got.Gate != step.gate || time.Since(got.GateSince) != step.age {
				t.Errorf("after %+v the lease says %+v", step, got)
			}
		}

		// The vendor's manager, or an earlier release, leaves the annotation as it finds it.
		lease.Spec.HolderIdentity = new("vendor")
		if got := leaderinfo.Of(lease); got != (leaderinfo.Info{Holder: "vendor"}) {
			t.Errorf("the lease says %+v of another holder", got)
		}
	})
}
