package prober

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const maxLogBytes = 1 << 20

var errNoAnswer = errors.New("it has no answer to the latest challenge")

// sendChallenge writes the pod's annotation. It returns a problem if that fails.
func sendChallenge(ctx context.Context, pods corev1.PodInterface, name string, challenge probe.Challenge) plan.Problem {
	value, err := json.Marshal(challenge)
	utilruntime.Must(err)
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{probe.Annotation: string(value)}}})
	utilruntime.Must(err)
	if _, err := pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return plan.Problem{Cause: plan.CauseProbeNoResult, Message: fmt.Sprintf("Could not annotate the probe pod %s: %v", name, err)}
	}
	return plan.Problem{}
}

// readResults follows the pod's log from its last line, and hands over each answer to the
// challenge until onResult returns true. It returns errNoAnswer if the log ends without any.
func readResults(ctx context.Context, pods corev1.PodInterface, name string, challenge probe.Challenge, onResult func([]probe.Attempt) (enough bool)) error {
	options := &v1.PodLogOptions{Container: probe.Container, Follow: true, TailLines: new(int64(1)), LimitBytes: new(int64(maxLogBytes))}
	stream, err := pods.GetLogs(name, options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, probe.MaxMessage)
	err = errNoAnswer
	for lines.Scan() {
		var result probe.Result
		if json.Unmarshal(lines.Bytes(), &result) != nil || result.Challenge != challenge.ID {
			continue
		}
		if attempts := answersTo(challenge.Calls, result); len(attempts) > 0 {
			err = nil
			if onResult(attempts) {
				break
			}
		}
	}
	return err
}

// answersTo leaves out whatever was not asked, so that a node can speak only of its own calls.
func answersTo(calls []probe.Call, result probe.Result) (attempts []probe.Attempt) {
	for _, call := range calls {
		if i := slices.IndexFunc(result.Attempts, func(a probe.Attempt) bool { return a.Call == call }); i >= 0 {
			attempts = append(attempts, result.Attempts[i])
		}
	}
	return attempts
}

// logProblem is zero if err is nil.
func logProblem(podName string, err error) plan.Problem {
	if err == nil {
		return plan.Problem{}
	}
	return plan.Problem{Cause: plan.CauseProbeNoResult, Message: fmt.Sprintf("Could not read a result in the log of the probe pod %s: %v.", podName, err)}
}
