// Package fakeprobe stands in for the probe's DaemonSet, the kubelets and the
// pod network, on virtual time. Each pod runs the real probe.Monitor, and the
// manager is served the pods and their logs.
package fakeprobe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"

	"github.com/routegate/routegate/internal/probe"
)

var podResource = v1.SchemeGroupVersion.WithResource("pods")

// Faults are what can go wrong between the manager and a probe.
type Faults struct {
	// Delay is how long a result takes to reach the log.
	Delay time.Duration
	// Lose drops results, and Deaf keeps challenges from the probes.
	Lose, Deaf bool
	// LogErr fails every new read of a log.
	LogErr error
}

// DaemonSet is every node's probe pod.
type DaemonSet struct {
	// API holds the pods, and records the requests for them.
	API *fake.Clientset
	// Network decides how a call from a node ends, once the expected probe has been found at its address.
	Network func(node string, call probe.Call) probe.Outcome
	// LosesLargePackets, if set, decides whether full-size packets are lost on a call that passes.
	LosesLargePackets func(node string, call probe.Call) bool
	// OnPass, if set, is told of each pass in every IP family, as the probe prints it.
	OnPass func(node string)
	// Program is what each pod runs. It is the monitor's Run, unless a test stands in for another version.
	Program func(context.Context, *probe.Monitor) error

	mu     sync.Mutex
	faults Faults
	// pods are by node, and named by their own names.
	pods, named                   map[string]*pod
	created, streams, logRequests int
}

type pod struct {
	*v1.Pod
	stop func()
	// challenged is closed when the first challenge is delivered.
	challenged chan struct{}
	// The rest is guarded by the DaemonSet's mu.
	challenge []byte
	// frozen is set once the pod's probe and kubelet have died, with nobody to say so.
	frozen bool
	// grown is closed and replaced with each line of the log.
	log   [][]byte
	grown chan struct{}
}

// New returns a DaemonSet without pods, on a network that works.
func New() *DaemonSet {
	return &DaemonSet{
		API: fake.NewSimpleClientset(), pods: map[string]*pod{}, named: map[string]*pod{},
		Network: func(string, probe.Call) probe.Outcome { return probe.Passed },
		Program: func(ctx context.Context, monitor *probe.Monitor) error { return monitor.Run(ctx) },
	}
}

// Misbehave changes the faults.
func (d *DaemonSet) Misbehave(change func(*Faults)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.faults)
}

// Start replaces the node's pod with a running one, which has an address in each CIDR.
func (d *DaemonSet) Start(node string, cidrs []netip.Prefix, edits ...func(*v1.Pod)) {
	d.Delete(node)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.created++
	name := fmt.Sprintf("probe-%s-%d", node, d.created)
	object := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: probe.DefaultNamespace, Name: name, UID: types.UID(name),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: probe.DaemonSetName, Controller: new(true)}},
		},
		Spec: v1.PodSpec{NodeName: node},
		Status: v1.PodStatus{
			Phase:             v1.PodRunning,
			ContainerStatuses: []v1.ContainerStatus{{Name: probe.Container, State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}},
		},
	}
	for _, cidr := range cidrs {
		object.Status.PodIPs = append(object.Status.PodIPs, v1.PodIP{IP: cidr.Addr().Next().Next().String()})
	}
	for _, edit := range edits {
		edit(object)
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &pod{Pod: object, stop: stop, challenged: make(chan struct{}), grown: make(chan struct{})}
	d.pods[node], d.named[name] = p, p
	utilruntime.Must(d.API.Tracker().Add(object))
	if statuses := object.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Running != nil {
		go d.run(ctx, p)
	}
}

// SetStatus is the kubelet reporting on the node's pod.
func (d *DaemonSet) SetStatus(node string, status v1.PodStatus) {
	d.mu.Lock()
	defer d.mu.Unlock()
	object, err := d.API.Tracker().Get(podResource, probe.DefaultNamespace, d.pods[node].Name)
	utilruntime.Must(err)
	object.(*v1.Pod).Status = status
	utilruntime.Must(d.API.Tracker().Update(podResource, object, probe.DefaultNamespace))
}

// Freeze ends the node's probe and kubelet, as when its VM dies. The pod's status stays as it is.
func (d *DaemonSet) Freeze(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.pods[node]; p != nil {
		p.stop()
		p.frozen = true
	}
}

// Close ends every probe.
func (d *DaemonSet) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.pods {
		p.stop()
	}
}

// Delete removes the node's pod, if it has one.
func (d *DaemonSet) Delete(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.pods[node]; p != nil {
		p.stop()
		delete(d.pods, node)
		delete(d.named, p.Name)
		utilruntime.Must(d.API.Tracker().Delete(podResource, p.Namespace, p.Name))
	}
}

// Has reports whether the node has a pod that is not frozen.
func (d *DaemonSet) Has(node string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pods[node] != nil && !d.pods[node].frozen
}

// Streams returns how many logs are being followed.
func (d *DaemonSet) Streams() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.streams
}

// Requests returns how many requests there have been for pods and their logs.
func (d *DaemonSet) Requests() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logRequests + len(d.API.Actions())
}

func (d *DaemonSet) run(ctx context.Context, p *pod) {
	var ready atomic.Bool
	monitor := probe.Monitor{
		ReadChallenge: func() ([]byte, error) {
			// A ready probe without a challenge only polls for one, which is costly to simulate.
			if ready.Load() {
				select {
				case <-p.challenged:
				case <-ctx.Done():
				}
			}
			d.mu.Lock()
			defer d.mu.Unlock()
			return p.challenge, nil
		},
		Call: func(_ context.Context, call probe.Call, large bool) probe.Attempt { return d.call(p, call, large) },
		SetReady: func(now bool) error {
			if ready.Swap(now) != now {
				time.AfterFunc(readinessDelay, func() { d.setReady(p, ready.Load()) })
			}
			return nil
		},
		Log: logWriter{d, p},
	}
	_ = d.Program(ctx, &monitor)
}

// readinessDelay is how long the kubelet takes to notice.
const readinessDelay = 3 * time.Second

func (d *DaemonSet) setReady(p *pod, ready bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if object, err := d.API.Tracker().Get(podResource, p.Namespace, p.Name); err == nil && !p.frozen {
		object.(*v1.Pod).Status.ContainerStatuses[0].Ready = ready
		utilruntime.Must(d.API.Tracker().Update(podResource, object, p.Namespace))
	}
}

func (d *DaemonSet) call(caller *pod, call probe.Call, large bool) probe.Attempt {
	d.mu.Lock()
	peer := d.pods[call.Node]
	answers := peer != nil && !peer.frozen && string(peer.UID) == call.Pod
	d.mu.Unlock()
	attempt := probe.Attempt{Call: call, Outcome: probe.NoAnswer}
	if answers {
		attempt.Outcome = d.Network(caller.Spec.NodeName, call)
	}
	if attempt.Outcome != probe.Passed {
		attempt.Detail = "simulated"
		time.Sleep(time.Second)
	} else if large && d.LosesLargePackets != nil {
		attempt.LosesLargePackets = d.LosesLargePackets(caller.Spec.NodeName, call)
	}
	return attempt
}

type logWriter struct {
	daemonSet *DaemonSet
	pod       *pod
}

func (w logWriter) Write(line []byte) (int, error) {
	d, p := w.daemonSet, w.pod
	var result probe.Result
	if d.OnPass != nil && json.Unmarshal(line, &result) == nil && probe.AllFamiliesPass(result.Attempts) {
		d.OnPass(p.Spec.NodeName)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if line := slices.Clone(line); !d.faults.Lose {
		time.AfterFunc(d.faults.Delay, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			p.log = append(p.log, line)
			close(p.grown)
			p.grown = make(chan struct{})
		})
	}
	return len(line), nil
}

// deliver is the kubelet copying the annotation into the pod's file. It needs mu held.
func (d *DaemonSet) deliver(object *v1.Pod) {
	if p := d.named[object.Name]; p != nil && !d.faults.Deaf {
		if p.challenge == nil {
			close(p.challenged)
		}
		p.challenge = []byte(object.Annotations[probe.Annotation])
	}
}

// serveLog follows a log from its last line.
func (d *DaemonSet) serveLog(req *http.Request) (*http.Response, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logRequests++; d.faults.LogErr != nil {
		return nil, d.faults.LogErr
	}
	p := d.named[path.Base(req.URL.Path)]
	if p == nil || p.frozen {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	body, out := io.Pipe()
	d.streams++
	context.AfterFunc(req.Context(), func() {
		out.Close()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.streams--
	})
	go d.stream(req.Context(), p, max(0, len(p.log)-1), out)
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (d *DaemonSet) stream(ctx context.Context, p *pod, next int, out io.Writer) {
	for ctx.Err() == nil {
		d.mu.Lock()
		lines, grown := p.log[next:], p.grown
		d.mu.Unlock()
		next += len(lines)
		for _, line := range lines {
			_, _ = out.Write(line)
		}
		select {
		case <-ctx.Done():
		case <-grown:
		}
	}
}

// Serve returns the client with its pods replaced by the DaemonSet's.
func (d *DaemonSet) Serve(inner kubernetes.Interface) kubernetes.Interface { return client{inner, d} }

type client struct {
	kubernetes.Interface
	daemonSet *DaemonSet
}

func (c client) CoreV1() corev1.CoreV1Interface { return core{c.Interface.CoreV1(), c.daemonSet} }

// IsWatchListSemanticsUnSupported tells informers to list, as a fake client needs.
func (client) IsWatchListSemanticsUnSupported() bool { return true }

type core struct {
	corev1.CoreV1Interface
	daemonSet *DaemonSet
}

func (c core) Pods(namespace string) corev1.PodInterface {
	return pods{c.daemonSet.API.CoreV1().Pods(namespace), c.daemonSet}
}

type pods struct {
	corev1.PodInterface
	daemonSet *DaemonSet
}

func (p pods) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (*v1.Pod, error) {
	// The fake's patch reads and then writes, and must not undo a kubelet's write in between.
	p.daemonSet.mu.Lock()
	defer p.daemonSet.mu.Unlock()
	patched, err := p.PodInterface.Patch(ctx, name, kind, data, options, subresources...)
	if err == nil {
		p.daemonSet.deliver(patched)
	}
	return patched, err
}

func (p pods) GetLogs(name string, _ *v1.PodLogOptions) *rest.Request {
	logs := restfake.RESTClient{
		Client: restfake.CreateHTTPClient(p.daemonSet.serveLog), VersionedAPIPath: "/" + name,
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
	}
	return logs.Request()
}
