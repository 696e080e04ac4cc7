package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/leaderinfo"
)

// ownLease is the chart's lease for a routegate that runs beside the vendor's manager.
const ownLease = "routegate"

// leader is a holder of a lease that has not expired. Holder is empty if there is none.
type leader struct {
	leaderinfo.Info
	lease types.NamespacedName
}

// lease names routegate's lease. The flags decide first, and then the routegate that is installed.
// If the cluster has only the vendor's manager, it is the lease that a swap would give routegate.
func (s *invocation) lease() types.NamespacedName {
	election := s.options.Stock.Generic.LeaderElection
	lease := types.NamespacedName{Namespace: election.ResourceNamespace, Name: election.ResourceName}
	if s.flags.Changed("leader-elect-resource-name") || s.source != nil && s.source.Routegate {
		return lease
	}
	// The other-managers check reports a failure to list them.
	if managers, _ := s.managers(); len(managers.Routegates) == 1 {
		return managers.Routegates[0].Lease()
	}
	if s.source != nil {
		lease.Name = ownLease
	}
	return lease
}

// leadingRoutegate looks at every lease that a routegate may hold.
func (s *invocation) leadingRoutegate(ctx context.Context) (leader, error) {
	managers, _ := s.managers() // If they cannot be listed, the usual leases are still read.
	names := []types.NamespacedName{{Namespace: metav1.NamespaceSystem, Name: ownLease}, {Namespace: metav1.NamespaceSystem, Name: discovery.VendorLease}, s.lease()}
	for _, m := range managers.Routegates {
		names = append(names, m.Lease())
	}
	return s.findLeader(ctx, config.IdentitySuffix, names...)
}

// findLeader goes by the holder's identity, since the vendor's manager may use the same lease.
// If it finds no leader, the error is that of a lease that could not be read.
func (s *invocation) findLeader(ctx context.Context, identitySuffix string, names ...types.NamespacedName) (_ leader, unread error) {
	for _, name := range names {
		lease, err := s.kube.CoordinationV1().Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if err == nil && strings.HasSuffix(leaderinfo.Of(lease).Holder, identitySuffix) && !expired(lease) {
			return leader{leaderinfo.Of(lease), name}, nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			unread = fmt.Errorf("read the lease %s: %w", name, err)
		}
	}
	return leader{}, unread
}

func expired(lease *coordinationv1.Lease) bool {
	held := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	return time.Since(held.RenewTime.Time) > time.Duration(held.LeaseDurationSeconds)*time.Second
}
