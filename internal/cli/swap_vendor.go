package cli

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
)

// disableControllersStep turns controllers of the vendor's manager off, by the means that will last where it is installed.
func (w *swapper) disableControllersStep(title string, dropped []string, note string) swapStep {
	step := swapStep{Title: title, Notes: []string{note}}
	controllers := w.vendor.Without(dropped...)
	flag := "--controllers=" + strings.Join(controllers, ",")
	workload := strings.ToLower(string(w.vendor.Kind)) + "/" + w.vendor.Name
	container, patchable := w.vendor.WithControllers(flag)
	missing := missingGateTolerations(w.vendor.Pod, w.vendor.Kind, w.taintKey())
	switch {
	case w.vendor.Kind == discovery.StaticPod:
		step.Notes = append(step.Notes, "On each node that runs the vendor's manager, edit its manifest (usually in /etc/kubernetes/manifests). Replace any --controllers flag with:", "  "+flag)
		for _, pod := range w.vendor.Mirrors {
			step.Commands = append(step.Commands, w.awaitFlag("pod/"+pod, flag))
		}
		return step
	case w.vendor.Labels["addon.kops.k8s.io/name"] != "":
		step.Notes = append(step.Notes, "kOps would undo a patch. In the editor, set:",
			fmt.Sprintf(`  spec.cloudControllerManager.controllers: ["%s"]`, strings.Join(controllers, `", "`)))
		name := " --name " + w.kopsName()
		step.Commands = []string{"kops edit cluster" + name, "kops update cluster --yes" + name, w.awaitFlag(workload, flag)}
	case !patchable:
		step.Notes = append(step.Notes, "The vendor's flags are in a shell script. In the editor, replace any --controllers flag with:", "  "+shellWord(flag))
		for _, key := range missing {
			step.Notes = append(step.Notes, fmt.Sprintf("Add the toleration {key: %s, operator: Exists, effect: NoSchedule} too.", key))
		}
		step.Commands = []string{w.kubectl(w.vendor.Namespace, "edit "+workload)}
	default:
		step.Notes = append(step.Notes, "If Helm, GitOps or a ClusterResourceSet manages the vendor's manager, make this change there, or it will be undone.")
		step.Commands = []string{w.patch(workload, container, missing)}
	}
	rollOut := "rollout status " + workload
	if w.vendor.ManualSelector != "" {
		rollOut = "delete pods --selector " + shellWord(w.vendor.ManualSelector)
	}
	step.Commands = append(step.Commands, w.kubectl(w.vendor.Namespace, rollOut))
	return step
}

// kopsName returns a shell word for the name that kOps knows the cluster by. On GCE, kOps passes
// prod.k8s.local to the vendor as prod-k8s-local, and nothing says which dashes were dots.
func (w *swapper) kopsName() string {
	if shared := w.options.Stock.KubeCloudShared; shared.CloudProvider.Name == "aws" && w.flags.Changed("cluster-name") {
		return shellWord(shared.ClusterName)
	}
	return `"${KOPS_CLUSTER_NAME:?set it to the name that kops get clusters shows}"`
}

// patch returns the command for a strategic merge patch, which fits a Deployment and a DaemonSet alike.
func (w *swapper) patch(workload string, container v1.Container, tolerated []string) string {
	pod := v1.PodSpec{Containers: []v1.Container{container}}
	if len(tolerated) > 0 {
		// A patch replaces the whole list.
		pod.Tolerations = slices.Clone(w.vendor.Pod.Tolerations)
	}
	for _, key := range tolerated {
		pod.Tolerations = append(pod.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoSchedule})
	}
	return withYAML(w.kubectl(w.vendor.Namespace, "patch "+workload+" --patch-file /dev/stdin"),
		map[string]map[string]map[string]v1.PodSpec{"spec": {"template": {"spec": pod}}})
}

func (w *swapper) taintKey() string {
	if w.ours != nil && w.ours.Flag("gate-taint-key") != "" {
		return w.ours.Flag("gate-taint-key")
	}
	return w.options.Routes.TaintKey
}

// awaitFlag waits up to ten minutes for a change that reaches the API server later. The closing quote keeps a longer list from matching.
func (w *swapper) awaitFlag(object, flag string) string {
	return fmt.Sprintf("(for try in $(seq 120); do %s | grep -qF -- %s && exit; sleep 5; done; echo %s >&2; exit 1)",
		w.kubectl(w.vendor.Namespace, "get "+object+" -o json"), shellWord(`"`+flag+`"`), shellWord("After 10 minutes, "+object+" still lacks "+flag))
}
