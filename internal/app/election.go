package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/leaderinfo"
	"github.com/routegate/routegate/internal/version"
)

const releaseTimeout = 5 * time.Second

var errLeaseLost = errors.New("lost the lease: exiting, so that nothing more is written")

// elect leads once this replica holds the lease. It returns at once if the
// lease is lost, and the process then exits with its writes unfinished.
func (m *manager) elect(ctx context.Context) error {
	election := m.stock.ComponentConfig.Generic.LeaderElection
	if !election.LeaderElect {
		return m.leadUntil(ctx, nil, func() error { return nil })
	}
	inner, err := m.newLock()
	if err != nil {
		return err
	}
	lock := &timedLock{Interface: inner, maxAge: election.RenewDeadline.Duration}
	// After SIGTERM the lease is still renewed, until the writes under way have ended.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopElecting()
	leading, lost := make(chan struct{}), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, Name: election.ResourceName, WatchDog: m.leaseHealth,
		LeaseDuration: election.LeaseDuration.Duration, RenewDeadline: election.RenewDeadline.Duration, RetryPeriod: election.RetryPeriod.Duration,
		// Not ReleaseOnCancel: after a failed renewal that would delay the exit,
		// and hand the lease on, while the controllers still write.
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(leading) },
			OnStoppedLeading: func() { close(lost) },
		},
	})
	if err != nil {
		return fmt.Errorf("%w: check the --leader-elect flags", err)
	}
	m.leaseHealth.SetLeaderElection(elector)
	go elector.Run(electing)

	select {
	case <-leading:
		go watchForSuccessor(electing, elector, stopElecting)
		if err = m.leadUntil(ctx, lost, lock.check); errors.Is(err, errLeaseLost) || errors.Is(err, errStillWriting) {
			return err
		}
	case <-ctx.Done():
	}
	stopElecting()
	<-lost
	if elector.IsLeader() {
		release(context.WithoutCancel(ctx), lock)
	}
	return err
}

// watchForSuccessor calls end as soon as the elector has seen another holder. If this
// process is frozen and another takes the lease, the elector notices on waking, but
// keeps the controllers running while it tries to renew until its deadline.
func watchForSuccessor(ctx context.Context, elector *leaderelection.LeaderElector, end func()) {
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, false, func(context.Context) (bool, error) {
		return !elector.IsLeader(), nil
	})
	end()
}

var errStillWriting = errors.New("writes outlasted --shutdown-timeout: exiting, and leaving the lease to expire")

// leadUntil runs the controllers until ctx is done and they have drained, or lost is closed.
func (m *manager) leadUntil(ctx context.Context, lost <-chan struct{}, checkLease func() error) error {
	leading, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- m.lead(leading, checkLease) }()
	var timeout <-chan time.Time
	for signalled := ctx.Done(); ; {
		select {
		case err := <-done:
			return err
		case <-lost:
			return errLeaseLost
		case <-signalled:
			klog.FromContext(ctx).Info("Stopping: finishing the writes under way")
			signalled, timeout = nil, time.After(m.options.ShutdownTimeout)
		case <-timeout:
			return errStillWriting
		}
	}
}

func (m *manager) newLock() (resourcelock.Interface, error) {
	kubeconfig, err := m.stock.Kubeconfig, error(nil)
	if path := m.options.LeaderElectKubeconfig; path == config.InCluster {
		kubeconfig, err = rest.InClusterConfig()
	} else if path != "" {
		kubeconfig, err = clientcmd.BuildConfigFromFlags("", path)
	}
	if err != nil {
		return nil, fmt.Errorf("--leader-elect-kubeconfig: %w: name the kubeconfig of the cluster that holds the lease", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	election := m.stock.ComponentConfig.Generic.LeaderElection
	identity := host + "_" + string(uuid.NewUUID()) + config.IdentitySuffix
	if m.shadow != nil {
		identity += config.ShadowSuffix
	}
	lock, err := resourcelock.NewFromKubeconfig(election.ResourceLock, election.ResourceNamespace, election.ResourceName,
		resourcelock.ResourceLockConfig{Identity: identity}, kubeconfig, election.RenewDeadline.Duration)
	if lease, ok := lock.(*resourcelock.LeaseLock); ok {
		lease.Client = leaderinfo.Annotating(lease.Client, func() leaderinfo.Info { return m.describe(identity) })
	}
	return lock, err
}

// describe returns what this replica says of itself, under that identity.
func (m *manager) describe(identity string) leaderinfo.Info {
	info := leaderinfo.Info{Holder: identity, Version: version.String(), Gate: leaderinfo.GateOff, Probe: string(prober.Off), FailOver: m.settings.FailOver}
	if m.settings.RunsRoutes {
		info.Gate, info.Probe = leaderinfo.GateObserve, string(m.settings.Probe.Mode)
	}
	if m.settings.Gates() {
		info.Gate = leaderinfo.GateEnforce
	}
	if m.shadow != nil {
		info.Shadow = m.shadow.Report()
	}
	return info
}

// release hands the lease on. If that fails, it expires by itself.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		held, _, err := lock.Get(ctx)
		if err != nil || held.HolderIdentity != lock.Identity() {
			return err
		}
		now := metav1.Now()
		return lock.Update(ctx, resourcelock.LeaderElectionRecord{
			LeaderTransitions: held.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
		})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Could not release the lease; a standby leads once it expires")
		return
	}
	klog.FromContext(ctx).Info("Released the lease")
}
