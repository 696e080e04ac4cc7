package app

import (
	"context"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/shadow"
)

// shadowLogLevel hides the controllers' own lines, which tell of writes that were never sent.
const shadowLogLevel = 2

// becomeShadow replaces every client of the cluster with one that only reads. The
// election and the checks of who asks for /metrics have clients of their own.
func (m *manager) becomeShadow(ctx context.Context) (err error) {
	m.shadow = shadow.New(klog.FromContext(ctx), m.options.ShadowWait, m.settings.Routes.TaintKey)
	config := rest.CopyConfig(m.stock.Kubeconfig)
	config.Wrap(m.shadow.Transport)
	m.stock.ClientBuilder = clientbuilder.SimpleControllerClientBuilder{ClientConfig: config}
	m.stock.Client, err = kubernetes.NewForConfig(config)
	m.stock.VersionedClient = m.stock.Client
	return err
}
