package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// podRunner reports pods' progress for the kubelets that run pods. Nothing is executed.
type podRunner struct {
	client kubernetes.Interface
	pods   corelisters.PodLister
	runsOn func(node string) bool
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func newPodRunner(client kubernetes.Interface, informer coreinformers.PodInformer, runsOn func(string) bool) *podRunner {
	r := &podRunner{
		client: client, pods: informer.Lister(), runsOn: runsOn,
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}
	enqueue := func(object any) {
		if name, err := cache.ObjectToName(object); err == nil {
			r.queue.Add(name)
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
	})
	return r
}

// revisit looks again at the pods that were bound while a node's kubelet was away.
func (r *podRunner) revisit(node string) {
	pods, _ := r.pods.List(labels.Everything())
	for _, pod := range pods {
		if pod.Spec.NodeName == node {
			r.queue.Add(cache.MetaObjectToName(pod))
		}
	}
}

func (r *podRunner) run(ctx context.Context) {
	context.AfterFunc(ctx, r.queue.ShutDown)
	for {
		name, shutdown := r.queue.Get()
		if shutdown {
			return
		}
		if err := r.sync(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			r.queue.AddRateLimited(name)
		} else {
			r.queue.Forget(name)
		}
		r.queue.Done(name)
	}
}

func (r *podRunner) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := r.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || !r.runsOn(pod.Spec.NodeName) {
		return err
	}
	client := r.client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		return client.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	}
	if PodReady(pod) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = append(
		slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }),
		corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	_, err = client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// PodReady reports whether a kubelet has called the pod ready.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
