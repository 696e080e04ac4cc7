package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

var serverLine = regexp.MustCompile(`(?m)^( +server:) .*$`)

// pod does a kubelet's part for the manifest's Deployment in the cluster home,
// and returns how to run its container. The volumes go to a temporary folder,
// and paths and the API server's address are changed to match. No kubelet could
// run a probe here, and each node would wait a minute for it, so the default mode becomes off.
func (m *manifest) pod(t *testing.T, home *cluster.Cluster) rig.ManagerOptions {
	t.Helper()
	spec := m.deployment.Spec.Template.Spec
	token := m.installRBAC(t, home)
	own := m.files[m.deployment.Name]
	own["kubeconfig"] = serverLine.ReplaceAllString(own["kubeconfig"], "$1 "+home.Config.Host)

	mounts := map[string]map[string]string{serviceAccountDir: {"token": token, "ca.crt": string(home.Config.CAData)}}
	for _, mount := range m.container().VolumeMounts {
		volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		switch {
		case volume.ConfigMap != nil:
			mounts[mount.MountPath] = m.files[volume.ConfigMap.Name]
		case volume.Secret != nil:
			mounts[mount.MountPath] = m.files[volume.Secret.SecretName]
		case volume.Projected != nil:
			mounts[mount.MountPath] = map[string]string{volume.Projected.Sources[0].ServiceAccountToken.Path: token}
		}
		if mounts[mount.MountPath] == nil {
			t.Fatalf("nothing fills the volume %s", mount.Name)
		}
	}
	relocate := writeMounts(t, mounts)

	var options rig.ManagerOptions
	for _, arg := range m.container().Args {
		options.Args = append(options.Args, strings.Replace(relocate.Replace(arg), "--probe=auto", "--probe=off", 1))
	}
	for _, variable := range m.container().Env {
		options.Env = append(options.Env, variable.Name+"="+relocate.Replace(variable.Value))
	}
	return options
}

func writeMounts(t *testing.T, mounts map[string]map[string]string) *strings.Replacer {
	t.Helper()
	root := t.TempDir()
	var moves []string
	for dir := range mounts {
		moves = append(moves, dir+"/", root+dir+"/")
	}
	relocate := strings.NewReplacer(moves...)
	for dir, files := range mounts {
		check(t, os.MkdirAll(root+dir, 0o750))
		for name, content := range files {
			check(t, os.WriteFile(filepath.Join(root, dir, name), []byte(relocate.Replace(content)), 0o600))
		}
	}
	return relocate
}

// installRBAC returns the service account's token, once its last binding has taken effect.
func (m *manifest) installRBAC(t *testing.T, home *cluster.Cluster) string {
	t.Helper()
	check(t, home.Apply(t.Context(), []byte(m.text), cluster.RBACKinds...))
	token, err := home.ServiceAccountToken(t.Context(), m.deployment.Namespace, m.deployment.Spec.Template.Spec.ServiceAccountName)
	check(t, err)
	config := rest.AnonymousClientConfig(home.Config)
	config.BearerToken = token
	leases := kubernetes.NewForConfigOrDie(config).CoordinationV1().Leases(m.flag("leader-elect-resource-namespace"))
	check(t, rig.Await(t.Context(), "the right to the lease", func() error {
		if _, err := leases.Get(t.Context(), m.flag("leader-elect-resource-name"), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	}))
	return token
}

func (m *manifest) flag(name string) string {
	for _, arg := range m.container().Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	return ""
}
