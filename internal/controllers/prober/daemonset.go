package prober

import (
	"context"
	"fmt"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/probe"
)

// KeepDaemonSet writes the probe's DaemonSet at once, and again whenever it is changed or
// deleted, until ctx is done. If the chart made the DaemonSet, `helm --wait` would wait for
// a pod on every node, even one that is down or has no network plugin yet.
func (o Options) KeepDaemonSet(ctx context.Context, client kubernetes.Interface, warn func(reason, message string)) error {
	// The manager's rights are for this one name.
	informer := appsinformers.NewFilteredDaemonSetInformer(client, o.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = "metadata.name=" + probe.DaemonSetName
	})
	go informer.RunWithContext(ctx)
	cached := appslisters.NewDaemonSetLister(informer.GetIndexer()).DaemonSets(o.Namespace)
	// The back-off also spaces out writes that succeed, in case another controller keeps undoing them.
	_ = retryBackoff.DelayWithReset(clock.RealClock{}, time.Hour).Until(ctx, true, false, func(ctx context.Context) (done bool, _ error) {
		if written, err := o.writeDaemonSet(ctx, client); err == nil {
			_ = wait.PollUntilContextCancel(ctx, tick, false, func(context.Context) (changed bool, _ error) {
				set, err := cached.Get(probe.DaemonSetName)
				return informer.HasSynced() && (err != nil || set.UID != written.UID || set.Generation != written.Generation), nil
			})
		} else if ctx.Err() == nil {
			warn("ProbeNotInstalled", fmt.Sprintf("Could not write the DaemonSet %s/%s, so only probe pods that already exist are used: %v", o.Namespace, probe.DaemonSetName, err))
		}
		return false, nil
	})
	return nil
}

func (o Options) writeDaemonSet(ctx context.Context, client kubernetes.Interface) (*appsv1.DaemonSet, error) {
	manifest, err := os.ReadFile(o.DaemonSetFile)
	if err != nil {
		return nil, fmt.Errorf("%w: correct the variable %s", err, DaemonSetEnv)
	}
	set := &appsv1.DaemonSet{}
	if err := yaml.UnmarshalStrict(manifest, set); err != nil {
		return nil, fmt.Errorf("%s does not describe a DaemonSet: %w: correct the chart's probe values", o.DaemonSetFile, err)
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	// The service account is the chart's, so uninstalling the chart removes the DaemonSet too.
	owner, err := client.CoreV1().ServiceAccounts(o.Namespace).Get(ctx, probe.DaemonSetName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("%w: apply the chart's templates/rbac.yaml to this cluster", err)
	}
	set.Namespace, set.Name = o.Namespace, probe.DaemonSetName
	set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: owner.Name, UID: owner.UID}}
	sets := client.AppsV1().DaemonSets(o.Namespace)
	written, err := sets.Update(ctx, set, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		return sets.Create(ctx, set, metav1.CreateOptions{})
	}
	return written, err
}
