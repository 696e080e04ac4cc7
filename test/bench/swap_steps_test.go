//go:build helm

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/internal/selftest"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const system = metav1.NamespaceSystem

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The steps that `swap` prints are pasted into a shell, with real helm and
// kubectl, while cloud-provider-aws runs as a DaemonSet and nodes keep joining.
func TestSwapStepsAgainstTheVendor(t *testing.T) {
	ctx := t.Context()
	peers, err := buildBinaries(ctx, []trial{{cloud: mockcloud.AWS, contenders: []contender{shipped}}})
	must(t, err)
	r, err := rig.Start(ctx, rig.Options{Kind: mockcloud.AWS, ControlPlane: cluster.Options{QPS: 200}})
	must(t, err)
	defer r.Close()
	defer func() {
		if t.Failed() {
			t.Log(r.Report())
		}
	}()
	removeRigRBAC(t, r)
	_, err = r.Join(ctx, cluster.NodeSpec{Name: "control", Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}})
	must(t, err)
	installVendor(t, r)
	runner := &podRunner{Rig: r, vendor: peers[mockcloud.AWS], running: map[string]*rig.Manager{}}
	defer repeat(t, 200*time.Millisecond, runner.sync)()
	must(t, r.AwaitUsable(ctx, "control"))

	stopJoining := repeat(t, 3*time.Second, func(ctx context.Context) error {
		_, err := r.JoinVM(ctx, r.AddVM(mockcloud.VM{}), cluster.NodeSpec{})
		return err
	})
	defer stopJoining()
	paste := newShell(t, r)
	root, err := rig.Root()
	must(t, err)
	var printed struct {
		Steps []struct {
			Title    string
			Commands []string
		}
	}
	must(t, json.Unmarshal(paste("cloud-controller-manager swap -o json --image registry.example/routegate --chart "+root+"/manifests/chart"), &printed))
	if len(printed.Steps) != 7 {
		t.Fatalf("want seven steps, got %+v", printed)
	}
	for _, step := range printed.Steps {
		began := time.Now()
		// No kubelet here serves a pod's log.
		paste(strings.ReplaceAll(strings.Join(step.Commands, "\n"), " --logs", ""))
		awaitInitializer(t, r)
		t.Logf("%s: %s, %d nodes", step.Title, time.Since(began).Round(time.Second), len(r.Watcher.Names()))
	}
	stopJoining()

	names := r.Watcher.Names()
	must(t, r.AwaitUsable(ctx, names...))
	paste("cloud-controller-manager plan")
	paste("cloud-controller-manager check | grep 'other-managers  *ok'")
	must(t, rig.Await(ctx, "the narrowed vendor to lead", func() error {
		vendors := slices.DeleteFunc(r.Managers(), func(m *rig.Manager) bool { return !strings.Contains(m.Log(), "Starting service controller") })
		if len(vendors) != 3 {
			return fmt.Errorf("%d of its three pods have started the service controller", len(vendors))
		}
		return nil
	}))
	created, selftestWrites := map[netip.Prefix]int{}, 0
	for _, call := range r.Cloud.Calls(mockcloud.RouteWrites) {
		switch {
		case call.Destination == selftest.DefaultIPv4:
			selftestWrites++
		case call.Op != "CreateRoute":
			t.Errorf("%s of %s", call.Op, call.Destination)
		case call.Code == "":
			created[call.Destination]++
		}
	}
	if writes := r.Cloud.Count(mockcloud.RouteWrites) - selftestWrites; selftestWrites == 0 || len(created) != len(names) || writes != len(names) {
		t.Errorf("%d nodes took %d route writes: %v", len(names), writes, created)
	}
	if strays := r.Cloud.Calls(mockcloud.Stray); len(strays) > 0 {
		t.Errorf("a request tried to leave loopback, for %s", strays[0].Path)
	}
}

// repeat runs work in the background until the function that it returns is called.
func repeat(t *testing.T, period time.Duration, work func(context.Context) error) (stop func()) {
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			if err := work(t.Context()); err != nil {
				t.Error(err)
				return
			}
			select {
			case <-stopped:
				return
			case <-time.After(period):
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(stopped)
		<-done
	})
}

// newShell returns a function that runs a script, which reaches only the rig's cluster and cloud.
func newShell(t *testing.T, r *rig.Rig) func(script string) []byte {
	binary, err := rig.Binary(t.Context())
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(binary, filepath.Join(dir, "cloud-controller-manager")))
	return func(script string) []byte {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(r.Cloud.Environ(), "KUBECONFIG="+r.Cluster.Kubeconfig, "PATH="+dir+":"+os.Getenv("PATH"))
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s\n%v\n%s%s", script, err, out, &stderr)
		}
		return out
	}
}

// awaitInitializer requires that some manager initialises a node that joins now.
func awaitInitializer(t *testing.T, r *rig.Rig) {
	t.Helper()
	node, err := r.JoinVM(t.Context(), r.AddVM(mockcloud.VM{}), cluster.NodeSpec{})
	must(t, err)
	must(t, rig.Await(t.Context(), node.Name+" to be initialised", func() error {
		if record := r.Watcher.Record(node.Name); !record.Exists() || rig.HasTaint(record.Node, cloudproviderapi.TaintExternalCloudProvider) {
			return errors.New("it is not")
		}
		return nil
	}))
}

// removeRigRBAC makes way for Helm, which takes over no object that it has not made.
func removeRigRBAC(t *testing.T, r *rig.Rig) {
	ctx, rbac, now := t.Context(), r.Client.RbacV1(), metav1.DeleteOptions{}
	must(t, errors.Join(
		rbac.ClusterRoles().Delete(ctx, "routegate", now), rbac.ClusterRoleBindings().Delete(ctx, "routegate", now),
		rbac.Roles(system).Delete(ctx, "routegate", now), rbac.RoleBindings(system).Delete(ctx, "routegate", now),
		r.Client.CoreV1().ServiceAccounts(system).Delete(ctx, "routegate", now)))
}

func installVendor(t *testing.T, r *rig.Rig) {
	meta := metav1.ObjectMeta{Name: "aws-cloud-controller-manager", Labels: map[string]string{"k8s-app": "vendor"}}
	_, err := r.Client.CoreV1().ConfigMaps(system).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"aws.conf": r.Config()}}, metav1.CreateOptions{})
	must(t, err)
	config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}
	_, err = r.Client.AppsV1().DaemonSets(system).Create(t.Context(), &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
			HostNetwork:  true,
			NodeSelector: map[string]string{"node-role.kubernetes.io/control-plane": ""},
			Tolerations: []corev1.Toleration{
				{Key: cloudproviderapi.TaintExternalCloudProvider, Operator: corev1.TolerationOpExists},
				{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists},
			},
			Containers: []corev1.Container{{
				Name: meta.Name, Image: "registry.example/provider-aws/cloud-controller-manager:v1",
				Args: []string{
					"--cloud-provider=aws", "--cloud-config=/etc/aws/aws.conf",
					"--cluster-name=" + r.ClusterName, "--cluster-cidr=" + r.Cluster.ClusterCIDR(),
				},
				VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/aws"}},
			}},
			Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: config}}},
		}},
	}}, metav1.CreateOptions{})
	must(t, err)
}
