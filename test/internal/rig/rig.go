// Package rig joins a real control plane, a mock cloud and the built binary,
// and watches for pods and gates that get ahead of their routes.
//
// Tests start with [ForTest]; the demo and the benchmarks with [Start].
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/undo"
	"github.com/routegate/routegate/test/mockcloud"
)

// GateTaint is the default key of the gate's taint.
const GateTaint = "routegate.io/route-pending"

const serviceAccount = "routegate"

// Options says what to put together.
type Options struct {
	// Kind is the cloud to start. It is ignored if Cloud is set.
	Kind mockcloud.Kind
	// Cloud is a running cloud to use, which Close leaves running.
	Cloud *mockcloud.Cloud
	// ControlPlane sets up the control plane to start. It is ignored if Cluster is set.
	ControlPlane cluster.Options
	// Cluster is an empty control plane to use, which Close leaves running.
	Cluster *cluster.Cluster
	// ClusterName defaults to mockcloud.ClusterName. On AWS the main table is tagged for it.
	ClusterName string
	// TaintKey tells the watcher of a --gate-taint-key other than the default.
	TaintKey string
}

// Rig is a control plane and a cloud, ready for managers and nodes.
type Rig struct {
	Cloud   *mockcloud.Cloud
	Cluster *cluster.Cluster
	// Client is an administrator's.
	Client  kubernetes.Interface
	Watcher *Watcher

	ClusterName string
	// Dir holds the cloud config and the managers' logs until Close.
	Dir string
	// ConfigFile is the path of the cloud config, which starts out as Config.
	ConfigFile string
	// Kubeconfig acts as the chart's service account, with the chart's RBAC.
	Kubeconfig string

	cleanups undo.Stack

	mu       sync.Mutex
	managers []*Manager
}

// Start puts a rig together. It starts no manager. The context bounds the start alone.
func Start(ctx context.Context, options Options) (*Rig, error) {
	r := &Rig{Cloud: options.Cloud, Cluster: options.Cluster, ClusterName: cmp.Or(options.ClusterName, mockcloud.ClusterName)}
	if err := r.start(ctx, options); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) start(ctx context.Context, options Options) (err error) {
	if r.Dir, err = os.MkdirTemp("", "routegate-rig-"); err != nil {
		return err
	}
	r.cleanups.Push(func() { _ = os.RemoveAll(r.Dir) })
	if r.Cloud == nil {
		if r.Cloud, err = mockcloud.Start(options.Kind); err != nil {
			return err
		}
		r.cleanups.Push(r.Cloud.Close)
	}
	if r.Cloud.Kind() == mockcloud.AWS {
		r.Cloud.UpdateTable(r.Cloud.Layout().Table, func(table *mockcloud.Table) {
			maps.Copy(table.Tags, mockcloud.ClusterTags(r.ClusterName))
		})
	}
	if r.ConfigFile, err = r.WriteFile("cloud.conf", r.Config()); err != nil {
		return err
	}
	if r.Cluster == nil {
		if r.Cluster, err = cluster.Start(ctx, options.ControlPlane); err != nil {
			return err
		}
		r.cleanups.Push(r.Cluster.Stop)
	}
	r.Client = r.Cluster.Client
	if err := r.installRBAC(ctx); err != nil {
		return fmt.Errorf("install the chart's RBAC: %w", err)
	}
	if r.Watcher, err = startWatcher(ctx, r.Client, r.Cloud, cmp.Or(options.TaintKey, GateTaint)); err != nil {
		return err
	}
	r.cleanups.Push(r.Watcher.stop)
	return nil
}

func (r *Rig) installRBAC(ctx context.Context) error {
	root, err := Root()
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "manifests", string(r.Cloud.Kind())+".yaml"))
	if err != nil {
		return err
	}
	if err := r.Cluster.Apply(ctx, manifest, cluster.RBACKinds...); err != nil {
		return err
	}
	if r.Kubeconfig, err = r.Cluster.ServiceAccountKubeconfig(ctx, metav1.NamespaceSystem, serviceAccount); err != nil {
		return err
	}
	// The authorizer learns of bindings through a cache: probe one of each kind.
	return Await(ctx, "the roles to take effect", func() error {
		return errors.Join(
			r.mayManager(ctx, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"}),
			r.mayManager(ctx, authorizationv1.ResourceAttributes{
				Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: metav1.NamespaceSystem,
			}))
	})
}

func (r *Rig) mayManager(ctx context.Context, access authorizationv1.ResourceAttributes) error {
	review, err := r.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + metav1.NamespaceSystem + ":" + serviceAccount, ResourceAttributes: &access,
		},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return fmt.Errorf("it may not %s %s", access.Verb, access.Resource)
	}
	return err
}

// Config is the text of a cloud config for this cluster and cloud.
func (r *Rig) Config() string {
	const key = "KubernetesClusterID = "
	return strings.Replace(r.Cloud.Config(), key+mockcloud.ClusterName, key+r.ClusterName, 1)
}

// WriteFile puts a file in Dir, and returns its path.
func (r *Rig) WriteFile(name, content string) (string, error) {
	path := filepath.Join(r.Dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// Close kills the managers, and stops whatever else Start started.
func (r *Rig) Close() { r.cleanups.Run() }
