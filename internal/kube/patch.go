// Package kube is the plumbing that the controllers share for reading and writing Nodes.
package kube

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// patch is a strategic merge patch that applies only to the Node, and the
// version of it, that it was made from.
type patch struct {
	Metadata patchMetadata `json:"metadata"`
	Spec     *patchSpec    `json:"spec,omitempty"`
	Status   *patchStatus  `json:"status,omitempty"`
}

type patchMetadata struct {
	UID             types.UID          `json:"uid"`
	ResourceVersion string             `json:"resourceVersion"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

type patchSpec struct {
	Taints     []v1.Taint `json:"taints"`
	ProviderID string     `json:"providerID,omitempty"`
	PodCIDR    string     `json:"podCIDR,omitempty"`
	PodCIDRs   []string   `json:"podCIDRs,omitempty"`
}

type patchStatus struct {
	Conditions []patchCondition `json:"conditions,omitempty"`
	Addresses  []patchAddress   `json:"addresses,omitempty"`
}

type patchAddress struct {
	*v1.NodeAddress
	Directive string `json:"$patch,omitempty"`
}

type patchCondition struct {
	v1.NodeCondition
	Directive string `json:"$patch,omitempty"`
}

// apply returns the Node that it was given if the write fails.
func (p patch) apply(ctx context.Context, client corev1.NodeInterface, node *v1.Node, subresources ...string) (*v1.Node, error) {
	p.Metadata.UID, p.Metadata.ResourceVersion = node.UID, node.ResourceVersion
	data, err := json.Marshal(p)
	if err != nil {
		return node, err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	patched, err := client.Patch(ctx, node.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
	if err != nil {
		return node, err
	}
	return patched, nil
}

// Update calls change on a copy of the Node, and writes what that has done to its labels, annotations,
// taints, provider ID and pod CIDRs, in one step. It sends nothing if none of them differs.
func Update(ctx context.Context, client corev1.NodeInterface, node *v1.Node, change func(next *v1.Node)) (*v1.Node, error) {
	next := node.DeepCopy()
	change(next)
	p := patch{Metadata: patchMetadata{Labels: Changes(node.Labels, next.Labels), Annotations: Changes(node.Annotations, next.Annotations)}}
	if !equality.Semantic.DeepEqual(node.Spec, next.Spec) {
		p.Spec = &patchSpec{Taints: next.Spec.Taints, ProviderID: next.Spec.ProviderID, PodCIDR: next.Spec.PodCIDR, PodCIDRs: next.Spec.PodCIDRs}
	} else if len(p.Metadata.Labels)+len(p.Metadata.Annotations) == 0 {
		return node, nil
	}
	return p.apply(ctx, client, node)
}

// Changes returns the labels or annotations that differ, with their new values. A key that has gone has a nil value.
func Changes(have, want map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key := range have {
		changed[key] = nil
	}
	for key, value := range want {
		if old, ok := have[key]; ok && old == value {
			delete(changed, key)
		} else {
			changed[key] = &value
		}
	}
	return changed
}

// SetStatus writes the whole list of addresses, unless that is empty, and these
// conditions. It keeps the other conditions, and sends nothing if it is given nothing.
func SetStatus(ctx context.Context, client corev1.NodeInterface, node *v1.Node, addresses []v1.NodeAddress, conditions ...v1.NodeCondition) (*v1.Node, error) {
	if len(addresses)+len(conditions) == 0 {
		return node, nil
	}
	var status patchStatus
	for _, condition := range conditions {
		status.Conditions = append(status.Conditions, patchCondition{NodeCondition: condition})
	}
	for _, address := range addresses {
		status.Addresses = append(status.Addresses, patchAddress{NodeAddress: &address})
	}
	if len(addresses) > 0 {
		// The API server would otherwise merge them by type, which several can share.
		status.Addresses = append(status.Addresses, patchAddress{Directive: "replace"})
	}
	return patch{Status: &status}.apply(ctx, client, node, "status")
}

// RemoveCondition removes one condition and keeps the others.
func RemoveCondition(ctx context.Context, client corev1.NodeInterface, node *v1.Node, kind v1.NodeConditionType) (*v1.Node, error) {
	removal := patchCondition{NodeCondition: v1.NodeCondition{Type: kind}, Directive: "delete"}
	return patch{Status: &patchStatus{Conditions: []patchCondition{removal}}}.apply(ctx, client, node, "status")
}

// SetPodCIDRs gives the object these pod CIDRs. It makes no request.
func SetPodCIDRs(node *v1.Node, cidrs []netip.Prefix) {
	node.Spec.PodCIDR, node.Spec.PodCIDRs = cidrs[0].String(), nil
	for _, cidr := range cidrs {
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, cidr.String())
	}
}

// SetTaint gives the object the taint key:NoSchedule, or removes every taint with that key. It makes no request.
func SetTaint(node *v1.Node, key string, present bool) {
	taint := v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule}
	if !present {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
	} else if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// UnlessChanged drops the error of a write whose Node has changed or gone, since the controller will see that change.
func UnlessChanged(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
