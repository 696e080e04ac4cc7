package prober

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/routegate/routegate/internal/probe"
)

func TestTheDaemonSetIsKeptAsItsFileSays(t *testing.T) {
	options := Options{Mode: Auto, Namespace: "net", DaemonSetFile: filepath.Join(t.TempDir(), "probe.yaml")}
	write := func(manifest string) { utilruntime.Must(os.WriteFile(options.DaemonSetFile, []byte(manifest), 0o600)) }
	scenario(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		go func() { _ = options.KeepDaemonSet(ctx, f.client, f.warn) }()
		expectWarning := func(parts ...string) {
			t.Helper()
			pass(10 * time.Second)
			if last := f.warnings[len(f.warnings)-1]; !containsAll(last, parts) {
				t.Errorf("the last warning is %q, want %q", last, parts)
			}
		}
		expectWarning("ProbeNotInstalled", "ROUTEGATE_PROBE_DAEMONSET")
		write("spec: {minReadySecs: 7}")
		expectWarning("minReadySecs", "probe values")
		write("spec: {minReadySeconds: 7}")
		pass(time.Minute)
		expectWarning("not found", "rbac.yaml")

		utilruntime.Must(f.client.Tracker().Add(&v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "net", Name: probe.DaemonSetName, UID: "account"}}))
		sets := f.client.AppsV1().DaemonSets("net")
		expectKept := func(within time.Duration) {
			t.Helper()
			pass(within)
			set, err := sets.Get(ctx, probe.DaemonSetName, metav1.GetOptions{})
			if err != nil || set.Spec.MinReadySeconds != 7 || set.OwnerReferences[0].UID != "account" {
				t.Fatalf("the DaemonSet is %+v, %v", set, err)
			}
		}
		expectKept(10 * time.Minute)
		f.expectRest(time.Hour)
		utilruntime.Must(sets.Delete(ctx, probe.DaemonSetName, metav1.DeleteOptions{}))
		expectKept(time.Second)
		_, err := sets.Update(ctx, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: probe.DaemonSetName, Generation: 2}}, metav1.UpdateOptions{})
		utilruntime.Must(err)
		expectKept(5 * time.Second)
	})
}
