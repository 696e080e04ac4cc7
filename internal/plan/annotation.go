package plan

import (
	"encoding/json"
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/pkg/providers"
)

// VMAnnotation tells a later leader what the Node's VM was like when the Node was initialised, or
// its gate last opened. A kubelet can write it too, so it bears only on its own node,
// and a Node works without it.
const VMAnnotation = "routegate.io/vm"

// SkippedAnnotation is on a Node that --gate=observe has let in. When the gate is
// enforced again, such a node must show what a new node must, and then loses the annotation.
const SkippedAnnotation = "routegate.io/gate-skipped"

// vmRecord is the value of VMAnnotation.
type vmRecord struct {
	ID     providers.VMID `json:"id"`
	Boot   time.Time      `json:"boot"`
	Ranges []netip.Prefix `json:"ranges,omitempty"`
}

// RecordVM sets VMAnnotation on the object.
func RecordVM(node *v1.Node, vm providers.VM) {
	text, _ := json.Marshal(vmRecord{vm.ID, vm.Started.UTC(), vm.NativeRanges}) // These types always encode.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, VMAnnotation, string(text))
}

// recordedVM returns the zero record if the annotation is absent, is nonsense, or is about another VM.
func (n Node) recordedVM() (record vmRecord) {
	if json.Unmarshal([]byte(n.Annotation), &record) != nil || record.ID != n.VM {
		return vmRecord{}
	}
	return record
}

// VMWasSeen reports whether some leader's credentials have seen the Node's VM.
func (n Node) VMWasSeen() bool { return n.recordedVM().ID != "" }

// HasBootedAgain reports whether the VM has started since the annotation was written.
func (n Node) HasBootedAgain(vm providers.VM) bool {
	recorded := n.recordedVM()
	return recorded.ID != "" && vm.Started.After(recorded.Boot)
}
