package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/tools/leaderelection"
	stockconfig "k8s.io/cloud-provider/app/config"
	managerapp "k8s.io/controller-manager/app"
	managerhealthz "k8s.io/controller-manager/pkg/healthz"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/internal/version"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// gcPercent trades a little CPU for memory: the heap is small, and most of it is the last list's garbage.
	gcPercent      = 50
	connectTimeout = time.Minute
	// leaseHealthSlack is how long past its lease a stuck leader still passes for alive.
	leaseHealthSlack = 20 * time.Second
)

var connectBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: 15 * time.Second}

// manager is one replica.
type manager struct {
	began    time.Time
	options  *config.Options
	settings *config.Settings
	stock    *stockconfig.CompletedConfig
	recorder kube.Recorder
	nodes    *kube.NodeCache
	// shadow is nil without --shadow.
	shadow *shadow.Shadow
	// cloud is nil until it has been reached.
	cloud       providers.Cloud
	leaseHealth *leaderelection.HealthzAdaptor
	inElection  atomic.Bool
}

func run(ctx context.Context, options *config.Options) error {
	settings, err := options.Settings()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	m := &manager{began: time.Now(), options: options, settings: settings, leaseHealth: leaderelection.NewLeaderHealthzAdaptor(leaseHealthSlack)}
	if m.stock, err = options.Manager(); err != nil {
		return err
	}
	if settings.Shadow {
		if err := m.becomeShadow(ctx); err != nil {
			return err
		}
	}
	m.recorder = kube.NewRecorder(ctx, m.stock.Client, "routegate")
	// The port outlives ctx, so that a leader passes its probes while it drains.
	serving := make(chan struct{})
	defer close(serving)
	if err := m.serve(serving); err != nil {
		return err
	}
	// One attempt comes before the first log line, so that a bad config is all that is printed.
	if err := m.connectOnce(ctx); err != nil && m.isFatal(err) && ctx.Err() == nil {
		return err
	}
	logger := klog.FromContext(ctx)
	logger.Info("Starting", "version", version.String())
	for _, warning := range options.Warnings() {
		klog.Warning(warning)
	}

	m.nodes = kube.StartNodeCache(ctx, m.stock.VersionedClient)
	// A replica that cannot reach the cloud stays out of the election, so that one that can
	// will lead. With the gate off it joins at once, since releasing nodes needs no cloud.
	if m.settings.Gates() {
		_, err = m.connect(ctx)
	}
	if err == nil {
		m.inElection.Store(true)
		err = m.elect(ctx)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil
	}
	return err
}

// serve answers /healthz, /readyz and /metrics. Health never depends on the cloud: a restart would not help.
func (m *manager) serve(stop <-chan struct{}) error {
	if m.stock.SecureServing == nil {
		return nil
	}
	health := managerhealthz.NewMutableHealthzHandler(healthz.PingHealthz, m.leaseHealth)
	mux := managerapp.NewBaseHandler(&m.stock.ComponentConfig.Generic.Debugging, health)
	healthz.InstallReadyzHandler(mux, healthz.NamedCheck("election", m.checkInElection))
	handler := managerapp.BuildHandlerChain(mux, &m.stock.Authorization, &m.stock.Authentication)
	if _, _, err := m.stock.SecureServing.Serve(handler, 0, stop); err != nil {
		return fmt.Errorf("serve on the secure port: %w", err)
	}
	return nil
}

// checkInElection keeps a rolling update from replacing a working leader with a replica that cannot lead.
func (m *manager) checkInElection(*http.Request) error {
	if !m.inElection.Load() {
		return errors.New("waiting for the cloud")
	}
	return nil
}

func (m *manager) connectOnce(ctx context.Context) error {
	metrics.SetFlag(metrics.CloudConnected.WithLabelValues(), false)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	cloud, err := m.settings.Factory(ctx, m.settings.Cloud)
	if err != nil {
		return err
	}
	m.cloud = cloud
	if m.shadow != nil {
		m.cloud = m.shadow.Cloud(cloud)
	}
	metrics.SetFlag(metrics.CloudConnected.WithLabelValues(), true)
	return nil
}

// connect returns the cloud. It keeps trying, unless the error is fatal.
func (m *manager) connect(ctx context.Context) (providers.Cloud, error) {
	if m.cloud != nil {
		return m.cloud, nil
	}
	err := connectBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := m.connectOnce(ctx)
		if err == nil || m.isFatal(err) {
			return true, cmp.Or(ctx.Err(), err)
		}
		reason := plan.CauseCloudUnreadable
		if errors.Is(err, providers.ErrDenied) {
			reason = plan.CauseDenied
		}
		m.warn(string(reason), "Waiting for the cloud: "+err.Error())
		return false, nil
	})
	return m.cloud, err
}

// isFatal is false for a manager that releases nodes, since it needs no cloud for that.
func (m *manager) isFatal(err error) bool { return m.settings.Gates() && !isRetryable(err) }

// warn reports a fault of the whole manager, in the log and as an event on its lease.
func (m *manager) warn(reason, message string) {
	message = sanitize.Message(message)
	klog.ErrorS(nil, message, "reason", reason)
	election := m.options.Stock.Generic.LeaderElection
	lease := &v1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: election.ResourceNamespace, Name: election.ResourceName}
	if m.options.LeaderElectKubeconfig != "" {
		// Events go to the served cluster, which lacks the hosting cluster's namespace.
		lease.Namespace = metav1.NamespaceSystem
	}
	m.recorder.Event(lease, v1.EventTypeWarning, reason, message)
}

func isRetryable(err error) bool {
	return errors.Is(err, providers.ErrTransient) || errors.Is(err, providers.ErrThrottled) ||
		errors.Is(err, providers.ErrDenied) || errors.Is(err, context.DeadlineExceeded)
}
