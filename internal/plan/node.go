package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/routegate/routegate/pkg/providers"
)

// IgnoreLabel exempts a Node, with any value but "false" in any letter case.
const IgnoreLabel = "routegate.io/ignore"

// Exemption is why routegate leaves a Node alone. It is empty for a managed Node.
type Exemption string

// The exemptions.
const (
	ExemptForeign      Exemption = "it belongs to another provider"
	ExemptNoProviderID Exemption = "it was initialised without a provider ID"
	ExemptSelector     Exemption = "it is outside --node-selector"
	ExemptLabel        Exemption = "it has the label " + IgnoreLabel
)

// Identify is providers.Cloud's method of that name.
type Identify func(nodeName, providerID string) (providers.VMID, error)

// Node is all that decisions use of a Kubernetes Node. A heartbeat changes none of it.
type Node struct {
	Name     string
	UID      types.UID
	Created  time.Time
	PodCIDRs []netip.Prefix
	// VM is empty while the provider ID is missing or malformed.
	VM providers.VMID
	// BadProviderID says what is wrong with a malformed provider ID.
	BadProviderID string
	Exempt        Exemption
	// NodeIP is the kubelet's --node-ip, and InternalIP is the Node's first address of that type.
	NodeIP, InternalIP string
	// Annotation is the value of VMAnnotation.
	Annotation string
	// SkippedGate is set when the Node has SkippedAnnotation.
	SkippedGate bool

	// SilentSince is set while the kubelet has stopped reporting.
	SilentSince   time.Time
	Ready         bool
	Uninitialized bool
	// Tainted is set when the Node has the gate taint.
	Tainted bool
	// Mirrored is set when it has the taint that mirrors the condition.
	Mirrored  bool
	Condition Condition
	// ConditionSince is when the condition last changed its status, or else Created.
	ConditionSince time.Time
}

// Condition is a Node's NetworkUnavailable condition; the zero value is an absent one.
type Condition struct {
	Status v1.ConditionStatus
	Problem
}

// RoutesConfirmed is the condition of a Node whose gate routegate has opened. The
// reason is the stock route controller's, which tools and people look for.
var RoutesConfirmed = Condition{v1.ConditionFalse, Problem{"RouteCreated", "The cloud shows a working route to each of this node's pod CIDRs."}}

// NodeCondition returns the Node's condition of that type, or the zero condition.
func NodeCondition(node *v1.Node, kind v1.NodeConditionType) v1.NodeCondition {
	if at := slices.IndexFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == kind }); at >= 0 {
		return node.Status.Conditions[at]
	}
	return v1.NodeCondition{}
}

// ConditionOf returns the Node's NetworkUnavailable condition.
func ConditionOf(node *v1.Node) Condition {
	c := NodeCondition(node, v1.NodeNetworkUnavailable)
	return Condition{c.Status, Problem{Cause(c.Reason), c.Message}}
}

// ConditionSince returns when the Node's condition last changed its status, or else when the Node was created.
func ConditionSince(node *v1.Node) time.Time {
	return cmp.Or(NodeCondition(node, v1.NodeNetworkUnavailable).LastTransitionTime.Time, node.CreationTimestamp.Time)
}

// ClosedByUs reports whether the condition is a True that routegate wrote.
func (c Condition) ClosedByUs() bool {
	return c.Status == v1.ConditionTrue && c.Cause.IsOurs()
}

// HasTaint reports whether the Node has a taint with this key.
func HasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// IsReady reports whether the Node's kubelet says that it is Ready.
func IsReady(node *v1.Node) bool { return NodeCondition(node, v1.NodeReady).Status == v1.ConditionTrue }

// NodeOf reads a Kubernetes Node.
func (p Policy) NodeOf(node *v1.Node, identify Identify) Node {
	n := Node{
		Name:          node.Name,
		UID:           node.UID,
		Created:       node.CreationTimestamp.Time,
		PodCIDRs:      PodCIDRs(node),
		NodeIP:        node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr],
		Annotation:    node.Annotations[VMAnnotation],
		SkippedGate:   node.Annotations[SkippedAnnotation] != "",
		Ready:         IsReady(node),
		Uninitialized: HasTaint(node, cloudproviderapi.TaintExternalCloudProvider),
		Tainted:       HasTaint(node, p.TaintKey),
		Mirrored:      HasTaint(node, v1.TaintNodeNetworkUnavailable),
		Condition:     ConditionOf(node),

		ConditionSince: ConditionSince(node),
	}
	if at := slices.IndexFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP }); at >= 0 {
		n.InternalIP = node.Status.Addresses[at].Address
	}
	if ready := NodeCondition(node, v1.NodeReady); ready.Status == v1.ConditionUnknown {
		n.SilentSince = cmp.Or(ready.LastTransitionTime.Time, n.Created)
	}
	id, err := identify(node.Name, node.Spec.ProviderID)
	switch {
	case err == nil:
		n.VM = id
	case errors.Is(err, providers.ErrForeign):
		n.Exempt = ExemptForeign
	case !errors.Is(err, providers.ErrNotFound):
		n.BadProviderID = err.Error()
	case !n.Uninitialized:
		n.Exempt = ExemptNoProviderID
	}
	if value, ok := node.Labels[IgnoreLabel]; ok && !strings.EqualFold(value, "false") {
		n.Exempt = ExemptLabel
	}
	if n.Exempt == "" && p.NodeSelector != nil && !p.NodeSelector.Matches(labels.Set(node.Labels)) {
		n.Exempt = ExemptSelector
	}
	return n
}

// PodCIDRs returns all of the Node's pod CIDRs, or none if one is malformed.
func PodCIDRs(node *v1.Node) []netip.Prefix {
	cidrs := node.Spec.PodCIDRs
	if len(cidrs) == 0 && node.Spec.PodCIDR != "" {
		cidrs = []string{node.Spec.PodCIDR}
	}
	var parsed []netip.Prefix
	for _, cidr := range cidrs {
		podCIDR, err := netip.ParsePrefix(cidr)
		if err != nil {
			// Routing only the other CIDR would confirm half a node.
			return nil
		}
		parsed = append(parsed, podCIDR.Masked())
	}
	return parsed
}

// IsSilent reports whether the Node's kubelet has stopped reporting.
func (n Node) IsSilent() bool { return !n.SilentSince.IsZero() }

// Gated reports whether the Node is waiting to be let into service.
func (n Node) Gated() bool { return n.Uninitialized || n.Tainted }

// InService reports whether the Node is marked as having a working network.
func (n Node) InService() bool { return !n.Gated() && n.Condition.Status == v1.ConditionFalse }

// VMKey returns how the Node's VM is looked up.
func (n Node) VMKey() VMKey {
	if n.VM != "" {
		return VMKey{ID: n.VM}
	}
	return VMKey{NodeName: n.Name}
}

// Equal reports whether nothing that decisions use differs.
func (n Node) Equal(o Node) bool {
	return n.UID == o.UID && slices.Equal(n.PodCIDRs, o.PodCIDRs) && n.VM == o.VM && n.NodeIP == o.NodeIP && n.InternalIP == o.InternalIP &&
		n.BadProviderID == o.BadProviderID && n.Exempt == o.Exempt && n.Uninitialized == o.Uninitialized &&
		n.Ready == o.Ready && n.IsSilent() == o.IsSilent() && n.Tainted == o.Tainted && n.Mirrored == o.Mirrored && n.Condition == o.Condition &&
		n.SkippedGate == o.SkippedGate
}
