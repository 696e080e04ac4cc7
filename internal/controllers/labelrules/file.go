package labelrules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/textfile"
)

// ErrEmpty means that the file has no list of rules. A failed copy or template can
// leave such a file, so it must not remove every label, as an empty list does.
var ErrEmpty = errors.New(`the file has no rules, so no label is changed; to remove the labels that rules have set, write "rules: []"`)

type fileSpec struct {
	Rules []ruleSpec
}

type ruleSpec struct {
	Name, Label  scalar
	NodeSelector selectorSpec `yaml:"nodeSelector"`
	Tolerations  []tolerationSpec
}

// selectorSpec is a string as for kubectl, a map as in a Pod, or matchLabels and matchExpressions.
type selectorSpec struct {
	query            scalar
	Labels           map[string]scalar `yaml:",inline"`
	MatchLabels      map[string]scalar `yaml:"matchLabels"`
	MatchExpressions []expressionSpec  `yaml:"matchExpressions"`
}

// UnmarshalYAML has the library's older signature, because the newer one accepts unknown fields.
func (s *selectorSpec) UnmarshalYAML(decode func(any) error) error {
	if decode(&s.query) == nil {
		return nil
	}
	type selector selectorSpec // Without this method.
	return decode((*selector)(s))
}

type expressionSpec struct {
	Key, Operator scalar
	Values        []scalar
}

type tolerationSpec struct {
	Key, Operator, Value, Effect scalar
	Seconds                      scalar `yaml:"tolerationSeconds"`
}

// Load reads a rules file. Its errors name the file and the line.
// If content is not nil, it is read in place of the file.
func Load(path string, content []byte) ([]Rule, error) {
	text, err := textfile.Read(path, content)
	if err != nil {
		return nil, err
	}
	rules, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

func parse(text string) ([]Rule, error) {
	file, err := decodeFile(text)
	if err != nil {
		return nil, err
	}
	if file.Rules == nil {
		return nil, ErrEmpty
	}
	rules := make([]Rule, len(file.Rules))
	for i, spec := range file.Rules {
		rule := &rules[i]
		rule.Name, rule.line = spec.Name.text, cmp.Or(spec.Name.line, spec.Label.line)
		if rule.Name == "" {
			return nil, rule.Errorf("name: it is missing; give rule %d a name", i+1)
		}
		if err := cmp.Or(rule.setLabel(spec.Label), rule.setSelector(spec.NodeSelector), rule.setTolerations(spec.Tolerations)); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// at returns a copy of the rule whose errors name the line of a field, if the file has that field.
func (r Rule) at(field scalar) Rule {
	r.line = cmp.Or(field.line, r.line)
	return r
}

func (r *Rule) setLabel(label scalar) error {
	key, value, _ := strings.Cut(label.text, "=")
	r.Key, r.Value = strings.TrimSpace(key), strings.TrimSpace(value)
	if len(validation.IsQualifiedName(r.Key)) > 0 || len(validation.IsValidLabelValue(r.Value)) > 0 {
		return r.at(label).Errorf("label: %q is no label; write key=value or key, like example.com/ready=true", label.text)
	}
	if r.Key == plan.IgnoreLabel {
		return r.at(label).Errorf("label: %s removes the gate taint, which rules follow; set it by hand, or use --node-selector", r.Key)
	}
	return nil
}

func (r *Rule) setSelector(spec selectorSpec) error {
	if strings.Count(spec.query.text, ",") >= maxEntries {
		return r.at(spec.query).Errorf("nodeSelector: it has over %d entries; select on fewer labels", maxEntries)
	}
	requirements, err := labels.ParseToRequirements(spec.query.text)
	if err != nil {
		return r.at(spec.query).Errorf("nodeSelector: %w; write it as for kubectl get -l", err)
	}
	if spec.MatchLabels == nil && spec.MatchExpressions == nil {
		spec.MatchLabels = spec.Labels
	} else if spec.Labels != nil {
		return r.Errorf("nodeSelector: it has other keys beside matchLabels or matchExpressions; move labels into matchLabels")
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.labelSelector())
	if err != nil {
		return r.Errorf("nodeSelector: %w; write it as in a Pod or a Deployment", err)
	}
	r.Selector = selector.Add(requirements...)
	return nil
}

func (s selectorSpec) labelSelector() *metav1.LabelSelector {
	selector := &metav1.LabelSelector{}
	for key, value := range s.MatchLabels {
		metav1.AddLabelToSelector(selector, key, value.text)
	}
	for _, e := range s.MatchExpressions {
		expression := metav1.LabelSelectorRequirement{Key: e.Key.text, Operator: metav1.LabelSelectorOperator(e.Operator.text)}
		for _, value := range e.Values {
			expression.Values = append(expression.Values, value.text)
		}
		selector.MatchExpressions = append(selector.MatchExpressions, expression)
	}
	return selector
}

func (r *Rule) setTolerations(specs []tolerationSpec) error {
	for i, spec := range specs {
		if field, problem := spec.problem(); problem != "" {
			return r.at(field).Errorf("tolerations: entry %d: %s", i+1, problem)
		}
		r.Tolerations = append(r.Tolerations, v1.Toleration{
			Key: spec.Key.text, Operator: v1.TolerationOperator(spec.Operator.text), Value: spec.Value.text, Effect: v1.TaintEffect(spec.Effect.text),
		})
	}
	return nil
}

// problem returns the first field that is wrong, and why.
func (t tolerationSpec) problem() (scalar, string) {
	switch exists := t.Operator.text == "Exists"; {
	case t.Seconds.line > 0:
		return t.Seconds, "tolerationSeconds: a rule tolerates a taint for as long as it lasts; remove this field"
	case !slices.Contains([]string{"", "Equal", "Exists"}, t.Operator.text):
		return t.Operator, fmt.Sprintf("operator: %q is unknown; use Equal or Exists", t.Operator.text)
	case t.Key.text == "" && !exists:
		return t.Key, "key: it is missing; name a taint, or use operator Exists to tolerate all"
	case t.Key.text != "" && len(validation.IsQualifiedName(t.Key.text)) > 0:
		return t.Key, fmt.Sprintf("key: %q is no taint key; use one like example.com/upgrading", t.Key.text)
	case exists && t.Value.text != "":
		return t.Value, "value: operator Exists takes no value; remove it, or use Equal"
	case !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect.text):
		return t.Effect, fmt.Sprintf("effect: %q is unknown; use NoSchedule or NoExecute, or leave it out for both", t.Effect.text)
	}
	return scalar{}, ""
}
