//go:build helm

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/internal/rig"
)

// podRunner does a kubelet's part for the pods in kube-system: it runs each as a process.
type podRunner struct {
	*rig.Rig
	// vendor is the program of every image but routegate's.
	vendor string
	// running is by the pod's UID.
	running map[string]*rig.Manager
}

func (p *podRunner) sync(ctx context.Context) error {
	pods, err := p.Client.CoreV1().Pods(system).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if err := p.syncPod(ctx, &pod); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (p *podRunner) syncPod(ctx context.Context, pod *corev1.Pod) (err error) {
	pods, process := p.Client.CoreV1().Pods(system), p.running[string(pod.UID)]
	switch {
	case pod.DeletionTimestamp != nil:
		if process != nil {
			_, err = process.Stop(ctx)
		}
		return errors.Join(err, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
	case process == nil:
		p.running[string(pod.UID)], err = p.start(ctx, pod)
		return err
	}
	phase, ready := corev1.PodRunning, corev1.ConditionTrue
	select {
	case <-process.Exited():
		phase, ready = corev1.PodFailed, corev1.ConditionFalse
		if code, _ := process.Wait(ctx); code == 0 {
			phase = corev1.PodSucceeded
		}
	default:
		if probe := pod.Spec.Containers[0].ReadinessProbe; probe != nil {
			if _, err := process.Get(ctx, probe.HTTPGet.Path); err != nil {
				return nil // It is not ready yet.
			}
		}
	}
	if pod.Status.Phase != phase {
		pod.Status.Phase = phase
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	return err
}

// start keeps the pod's arguments, but for the paths of its files and its way to the API server.
func (p *podRunner) start(ctx context.Context, pod *corev1.Pod) (*rig.Manager, error) {
	container, root := pod.Spec.Containers[0], filepath.Join(p.Dir, string(pod.UID))
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.ConfigMap != nil {
			if err := p.mount(ctx, volume.ConfigMap, root+mount.MountPath); err != nil {
				return nil, err
			}
		}
	}
	options := rig.ManagerOptions{Binary: p.vendor, Flags: []string{"--kubeconfig=" + p.Cluster.Kubeconfig}}
	relocate := strings.NewReplacer("=/etc/", "="+root+"/etc/")
	if strings.Contains(container.Image, "routegate") {
		kubeconfig, err := p.Cluster.ServiceAccountKubeconfig(ctx, system, pod.Spec.ServiceAccountName)
		if err != nil {
			return nil, err
		}
		// No kubelet could run a probe here, and each node would wait a minute for it.
		options, relocate = rig.ManagerOptions{}, strings.NewReplacer("=/etc/routegate/kubeconfig", "="+kubeconfig, "=/etc/", "="+root+"/etc/", "--probe=auto", "--probe=off")
	}
	for _, arg := range container.Args {
		options.Args = append(options.Args, relocate.Replace(arg))
	}
	return p.StartManager(ctx, options)
}

func (p *podRunner) mount(ctx context.Context, source *corev1.ConfigMapVolumeSource, dir string) error {
	configMap, err := p.Client.CoreV1().ConfigMaps(system).Get(ctx, source.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	files := configMap.Data
	if len(source.Items) > 0 {
		files = map[string]string{}
		for _, item := range source.Items {
			files[item.Path] = configMap.Data[item.Key]
		}
	}
	err = os.MkdirAll(dir, 0o750)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return err
}
