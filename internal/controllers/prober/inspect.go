package prober

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const (
	// maxInspectedLogs keeps a command quick in a large cluster. The logs of unready probes come first.
	maxInspectedLogs = 50
	inspectWorkers   = 25
	// inspectWait is enough for a probe to answer a challenge that it has just been sent.
	inspectWait = 5 * time.Second
)

// Status is the latest result of a node's probe.
type Status struct {
	// Passed is set if the probe's log shows a pass, and Failing if the alerts count the node. With neither, it is untested.
	Passed, Failing bool
	// Problem has no cause if nothing needs mending.
	plan.Problem
}

// Inspect reads the probes' pods and logs, for a command. It needs Client, Namespace, GateTaint and FirewallRemedy, and writes nothing.
//
// A probe goes on calling a peer that has left, until a manager gives it other peers. Such a call says nothing about
// the caller. So only the calls to nodes for which inService is true count, as they do in the manager.
func (c Config) Inspect(ctx context.Context, nodes []*v1.Node, inService func(nodeName string) bool) (map[string]*Status, error) {
	pods := podsByNode{}
	listErr := kube.EachItem(ctx, c.Client.CoreV1().Pods(c.Namespace).List, metav1.ListOptions{}, func(object *v1.Pod) { pods.add(summarize(object)) })
	statuses := map[string]*Status{}
	var ready, unready []*pod
	for _, node := range nodes {
		found, status := probeOn(node, pods[node.Name], c.Namespace, c.GateTaint, listErr), &Status{}
		found.challenge.Calls = filter(found.challenge.Calls, func(call probe.Call) bool {
			return pods[call.Node] != nil && string(pods[call.Node].UID) == call.Pod && inService(call.Node)
		})
		statuses[node.Name] = status
		switch {
		case ProblemOn(node).Cause != "":
			status.Failing, status.Problem = true, ProblemOn(node)
		case !probe.Runs(node.Labels):
			status.Message = "This node cannot run the probe, so its routes alone decide."
		case !plan.IsReady(node):
			status.Message = "The node is not Ready."
		case !inService(node.Name):
			status.Message = "The probe's results are ignored until the node's VM runs and its routes work."
		case !found.usable():
			status.Failing, status.Problem = found.outsideCIDR(), found.obstacle
		case len(found.challenge.Calls) == 0:
			status.Message = "The probe has no peer to call. If the probes have only just started, try again in 15 s."
		case found.ready:
			status.Message, ready = "Its probe signals no failure. Name the node to read its result.", append(ready, &found.pod)
		default:
			status.Message, unready = "Its probe signals a failed call. Name the node to read its result.", append(unready, &found.pod)
		}
	}
	toRead := slices.Concat(unready, ready)
	workqueue.ParallelizeUntil(ctx, inspectWorkers, min(maxInspectedLogs, len(toRead)), func(i int) {
		*statuses[toRead[i].nodeName] = c.readStatus(ctx, toRead[i])
	})
	return statuses, listErr
}

func (c Config) readStatus(ctx context.Context, p *pod) Status {
	ctx, cancel := context.WithTimeout(ctx, inspectWait)
	defer cancel()
	var attempts []probe.Attempt
	err := readResults(ctx, c.Client.CoreV1().Pods(c.Namespace), p.Name, p.challenge, func(latest []probe.Attempt) bool {
		attempts = latest
		return true
	})
	if err != nil {
		return Status{Failing: !p.ready, Problem: logProblem(p.Name, err)}
	}
	if p.answersOnce && probe.AllFamiliesPass(attempts) {
		return Status{Problem: plan.Problem{Message: "Its probe passed once, but is from an earlier release and has stopped calling. Apply the chart's templates/rbac.yaml to this cluster."}}
	}
	if problem := problemInService(attempts, c.FirewallRemedy); problem.Cause != "" {
		return Status{Failing: true, Problem: problem}
	}
	return Status{Passed: probe.AllFamiliesPass(attempts), Problem: plan.Problem{Message: describePasses(attempts)}}
}
