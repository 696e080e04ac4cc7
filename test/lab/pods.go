package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// appLabel is on each pod that the lab makes. Its value is the Node that the pod is for.
const appLabel = "lab"

func (l *lab) createPod(ctx context.Context, node string, restart corev1.RestartPolicy, args ...string) (*corev1.Pod, error) {
	return l.client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, podFor(node, restart, args...), metav1.CreateOptions{})
}

// podFor returns an ordinary pod for a node. It goes through the scheduler, so it waits behind the gate.
func podFor(node string, restart corev1.RestartPolicy, args ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: args[0] + "-", Labels: map[string]string{appLabel: node}},
		Spec: corev1.PodSpec{
			NodeSelector:                 map[string]string{corev1.LabelHostname: node},
			Tolerations:                  []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists}},
			RestartPolicy:                restart,
			DNSPolicy:                    corev1.DNSDefault,
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "pod", Image: podImage, ImagePullPolicy: corev1.PullNever, Args: args,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}

// server is a running pod that answers other pods, and dials them on request.
type server struct{ addresses []string }

func (l *lab) startServer(ctx context.Context, node string) (*server, error) {
	pod, err := l.createPod(ctx, node, corev1.RestartPolicyAlways, "serve")
	if err != nil {
		return nil, err
	}
	return l.awaitServer(ctx, pod)
}

func (l *lab) awaitServer(ctx context.Context, pod *corev1.Pod) (*server, error) {
	s := &server{}
	return s, await(ctx, "a server on "+pod.Labels[appLabel], func() error {
		current, err := l.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if current.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("its pod is %s", current.Status.Phase)
		}
		s.addresses = nil
		for _, ip := range current.Status.PodIPs {
			s.addresses = append(s.addresses, ip.IP)
		}
		return s.dial(ctx, s)
	})
}

// dial connects once to the other server in each IP family, and fails if the source address is rewritten.
func (s *server) dial(ctx context.Context, other *server) error {
	response, err := s.post(ctx, "/dial", other.addresses, nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// stream has the other server echo a datagram every 10 ms, until stop is called.
func (s *server) stream(ctx context.Context, other *server) (stop func() (sent, lost int, err error), err error) {
	body, open := io.Pipe()
	response, err := s.post(ctx, "/stream", other.addresses[:1], body) // stop closes it.
	if err != nil {
		return nil, err
	}
	return func() (sent, lost int, err error) {
		defer response.Body.Close()
		_ = open.Close()
		_, err = fmt.Fscan(response.Body, &sent, &lost)
		return sent, lost, err
	}, nil
}

func (s *server) post(ctx context.Context, path string, to []string, body io.Reader) (*http.Response, error) {
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(s.addresses[0], "8080"), Path: path, RawQuery: url.Values{"to": to}.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), body)
	if err != nil {
		return nil, err
	}
	request.Close = true // The next cluster may have another pod at this address.
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(response.Body)
	return nil, errors.New(strings.TrimSpace(string(message)))
}

// dialers are pods that each connect to a server once, as soon as they start.
type dialers struct {
	lab  *lab
	node string
}

// createDialers may be called before the node exists.
func (l *lab) createDialers(ctx context.Context, node string, count int, to *server) (dialers, error) {
	for range count {
		if _, err := l.createPod(ctx, node, corev1.RestartPolicyNever, append([]string{"dial"}, to.addresses...)...); err != nil {
			return dialers{}, err
		}
	}
	return dialers{l, node}, nil
}

// outcome is how far some dialers have got.
type outcome struct {
	unscheduled, running, connected int
	// failures are the messages of the pods that could not connect.
	failures []string
}

func (d dialers) outcome(ctx context.Context) (o outcome, err error) {
	pods, err := d.lab.client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: appLabel + "=" + d.node})
	if err != nil {
		return o, err
	}
	for _, pod := range pods.Items {
		switch statuses := pod.Status.ContainerStatuses; {
		case pod.GenerateName != "dial-":
		case pod.Spec.NodeName == "":
			o.unscheduled++
		case len(statuses) == 0 || statuses[0].State.Terminated == nil:
			o.running++
		case statuses[0].State.Terminated.ExitCode == 0:
			o.connected++
		default:
			o.failures = append(o.failures, strings.TrimSpace(statuses[0].State.Terminated.Message))
		}
	}
	return o, nil
}

// await waits until every dialer has connected or failed.
func (d dialers) await(ctx context.Context) (o outcome, err error) {
	err = await(ctx, "the pods on "+d.node+" to dial", func() (err error) {
		if o, err = d.outcome(ctx); err == nil && o.unscheduled+o.running > 0 {
			return fmt.Errorf("%d are not scheduled, and %d have not finished", o.unscheduled, o.running)
		}
		return err
	})
	return o, err
}
