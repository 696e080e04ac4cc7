package failover

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kubernetes goes by the taint's key alone. The value marks the taint as ours and names the
// boot that has ended, so any later leader knows which taint to lift, and when. Unlike an
// annotation, the value goes when an operator replaces the taint, and no kubelet can change it.
const (
	valuePrefix = "routegate-boot-"
	bootLayout  = "20060102T150405.999999999Z"
)

func taintFor(boot time.Time) v1.Taint {
	return v1.Taint{
		Key: v1.TaintNodeOutOfService, Value: valuePrefix + boot.UTC().Format(bootLayout),
		Effect: v1.TaintEffectNoExecute, TimeAdded: new(metav1.Now()),
	}
}

func isOurs(taint v1.Taint) bool {
	return taint.Key == v1.TaintNodeOutOfService && strings.HasPrefix(taint.Value, valuePrefix)
}

// Tainted reports whether the Node has an out-of-service taint that routegate has set.
func Tainted(node *v1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOurs) }

// taintedBoot returns the boot that our taint names. A garbled value counts as a boot long ago.
func taintedBoot(node *v1.Node) (boot time.Time) {
	if i := slices.IndexFunc(node.Spec.Taints, isOurs); i >= 0 {
		boot, _ = time.Parse(bootLayout, strings.TrimPrefix(node.Spec.Taints[i].Value, valuePrefix))
	}
	return boot
}

// Lift removes routegate's out-of-service taint from the object, and leaves anyone else's.
func Lift(node *v1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurs) }
