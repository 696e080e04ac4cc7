package karpenter

import (
	"context"
	"errors"
	"flag"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

// runKarpenter runs Karpenter's controllers, with their default settings, until the context ends.
// It stands in for Karpenter's operator package, which can start only once in a process, and listens on every address.
func runKarpenter(ctx context.Context, cluster *rest.Config, cloud cloudprovider.CloudProvider, logger logr.Logger) error {
	var settings options.Options
	flags := &options.FlagSet{FlagSet: flag.NewFlagSet("karpenter", flag.ContinueOnError)}
	settings.AddFlags(flags)
	// Those controllers only export metrics, which cannot be registered twice.
	if err := settings.Parse(flags, "--disable-cluster-state-observability"); err != nil {
		return err
	}
	ctx = logr.NewContext(settings.ToContext(ctx), logger)
	m, err := manager.New(cluster, manager.Options{
		Logger:      logger,
		BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		Metrics:     metricsserver.Options{BindAddress: "0"},
		Controller:  config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	if err := addIndexes(ctx, m); err != nil {
		return err
	}
	recorder := events.NewRecorder(m.GetEventRecorderFor("karpenter"))
	nodes := state.NewCluster(clock.RealClock{}, m.GetClient(), cloud)
	for _, controller := range controllers.NewControllers(ctx, m, clock.RealClock{}, m.GetClient(), recorder, cloud, cloud, nodes, nodeoverlay.NewInstanceTypeStore()) {
		if err := controller.Register(ctx, m); err != nil {
			return err
		}
	}
	return m.Start(ctx)
}

// addIndexes adds the fields by which the controllers list.
func addIndexes(ctx context.Context, m manager.Manager) error {
	return errors.Join(
		index(ctx, m, &corev1.Pod{}, "spec.nodeName", func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		index(ctx, m, &corev1.Node{}, "spec.providerID", func(node *corev1.Node) string { return node.Spec.ProviderID }),
		index(ctx, m, &storagev1.VolumeAttachment{}, "spec.nodeName", func(v *storagev1.VolumeAttachment) string { return v.Spec.NodeName }),
		index(ctx, m, &karpv1.NodeClaim{}, "status.providerID", func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID }),
		indexClass(ctx, m, &karpv1.NodeClaim{}, "spec.nodeClassRef", func(claim *karpv1.NodeClaim) *karpv1.NodeClassReference {
			return claim.Spec.NodeClassRef
		}),
		indexClass(ctx, m, &karpv1.NodePool{}, "spec.template.spec.nodeClassRef", func(pool *karpv1.NodePool) *karpv1.NodeClassReference {
			return pool.Spec.Template.Spec.NodeClassRef
		}),
	)
}

func indexClass[T client.Object](ctx context.Context, m manager.Manager, kind T, field string, class func(T) *karpv1.NodeClassReference) error {
	return errors.Join(
		index(ctx, m, kind, field+".group", func(object T) string { return class(object).Group }),
		index(ctx, m, kind, field+".kind", func(object T) string { return class(object).Kind }),
		index(ctx, m, kind, field+".name", func(object T) string { return class(object).Name }),
	)
}

func index[T client.Object](ctx context.Context, m manager.Manager, kind T, field string, value func(T) string) error {
	return m.GetFieldIndexer().IndexField(ctx, kind, field, func(object client.Object) []string { return []string{value(object.(T))} })
}
