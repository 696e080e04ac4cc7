// Package labelrules keeps labels on exactly the Nodes that rules describe.
package labelrules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// OwnedAnnotation records the labels that routegate has set on a Node, as a
// JSON object of their keys and values. Nodes store it, so its format is fixed.
const OwnedAnnotation = "routegate.io/managed-labels"

// Rule puts a label on each Node that it selects and whose taints it tolerates.
type Rule struct {
	Name        string
	Key, Value  string
	Selector    labels.Selector
	Tolerations []v1.Toleration
	// line is where the rule starts in its file, and 0 for the built-in rule.
	line int
}

// Errorf returns an error that names the rule and its line.
func (r Rule) Errorf(format string, args ...any) error {
	err := fmt.Errorf("rule %q: %w", r.Name, fmt.Errorf(format, args...))
	if r.line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", r.line, err)
}

// WorkerRule gives the worker role to a control-plane node that accepts ordinary pods.
func WorkerRule() Rule {
	rule := Rule{Name: "control-plane-as-worker", Key: "node-role.kubernetes.io/worker"}
	rule.Selector, _ = labels.Parse("node-role.kubernetes.io/control-plane")
	// A node that is cordoned, unready or short of memory is still a worker.
	for _, key := range []string{
		v1.TaintNodeUnschedulable, v1.TaintNodeNotReady, v1.TaintNodeUnreachable,
		v1.TaintNodeMemoryPressure, v1.TaintNodeDiskPressure, v1.TaintNodePIDPressure,
	} {
		rule.Tolerations = append(rule.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	}
	return rule
}

func (r Rule) matches(nodeLabels labels.Set, taints []v1.Taint) bool {
	blocking := func(t *v1.Taint) bool { return t.Effect != v1.TaintEffectPreferNoSchedule }
	_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, r.Tolerations, blocking, false)
	return !untolerated && r.Selector.Matches(nodeLabels)
}

// Reads returns the keys of the labels that a selector, which may be nil, looks at.
func Reads(selector labels.Selector) (keys []string) {
	if selector != nil {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			keys = append(keys, requirement.Key())
		}
	}
	return keys
}

// Set holds rules, each after the rules that set the labels that it selects
// on. The empty Set takes away every label that routegate has set.
type Set struct{ ordered []Rule }

// NewSet refuses rules that could contradict each other or make a label flap.
func NewSet(rules []Rule) (Set, error) {
	for i, rule := range rules {
		for _, earlier := range rules[:i] {
			if earlier.Name == rule.Name {
				return Set{}, rule.Errorf("name: two rules have it; rename one")
			}
			if earlier.Key == rule.Key && earlier.Value != rule.Value {
				return Set{}, rule.Errorf("label: rule %q gives %s another value; use one value, or two keys", earlier.Name, rule.Key)
			}
		}
	}
	var set Set
	// Each round takes the first rule that reads no label of a rule that is still waiting.
	for waiting := slices.Clone(rules); len(waiting) > 0; {
		unsettled := sets.New[string]()
		for _, rule := range waiting {
			unsettled.Insert(rule.Key)
		}
		next := slices.IndexFunc(waiting, func(rule Rule) bool { return !unsettled.HasAny(Reads(rule.Selector)...) })
		if next < 0 {
			return Set{}, waiting[0].Errorf("nodeSelector: it depends on a loop of rules that select on each other's labels (among %s), "+
				"which could make them flap; select on other labels", strings.Join(sets.List(unsettled), ", "))
		}
		set.ordered = append(set.ordered, waiting[next])
		waiting = slices.Delete(waiting, next, next+1)
	}
	return set, nil
}

// Apply makes the object's labels follow the rules. A label counts as ours only while it has the value that we recorded.
func (s Set) Apply(node *v1.Node) {
	var recorded labels.Set
	if json.Unmarshal([]byte(node.Annotations[OwnedAnnotation]), &recorded) == nil {
		maps.DeleteFunc(node.Labels, func(key, value string) bool { return recorded.Has(key) && recorded[key] == value })
	}
	owned := map[string]string{}
	for _, rule := range s.ordered {
		if !metav1.HasLabel(node.ObjectMeta, rule.Key) && rule.matches(node.Labels, node.Spec.Taints) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, rule.Key, rule.Value)
			owned[rule.Key] = rule.Value
		}
	}
	delete(node.Annotations, OwnedAnnotation)
	if len(owned) > 0 {
		record, _ := json.Marshal(owned) // A map of strings always encodes.
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, OwnedAnnotation, string(record))
	}
}
