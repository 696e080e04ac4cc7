// Package leaderinfo is what the leading manager says of itself, in an annotation on its
// lease. The commands read it there: after a failed upgrade, the Deployment's flags and
// image are not those of the pod that leads.
package leaderinfo

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/routegate/routegate/internal/shadow"
)

// Annotation holds an [Info] as JSON.
const Annotation = "routegate.io/leader"

// The gate's modes. It is off where no routes are made.
const (
	GateEnforce = "enforce"
	GateObserve = "observe"
	GateOff     = "off"
)

// Info describes one replica.
type Info struct {
	Holder   string `json:"holder"`
	Version  string `json:"version,omitempty"`
	Gate     string `json:"gate,omitempty"`
	Probe    string `json:"probe,omitempty"`
	FailOver bool   `json:"failOver,omitempty"`
	// GateSince is since when the leaders, one after another, have had the gate in this mode.
	GateSince time.Time `json:"gateSince,omitzero"`
	// Shadow is set by a shadow, which has a lease of its own.
	Shadow *shadow.Report `json:"shadow,omitempty"`
}

// Of returns what the lease's holder has said. Of an earlier release, only Holder is known.
func Of(lease *coordinationv1.Lease) Info {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if info := stored(lease); info.Holder == holder {
		return info
	}
	return Info{Holder: holder}
}

// stored takes nonsense for no annotation.
func stored(lease *coordinationv1.Lease) (info Info) {
	if json.Unmarshal([]byte(lease.Annotations[Annotation]), &info) != nil {
		return Info{}
	}
	return info
}

// Annotating returns a client for the election, which adds the latest info whenever it renews
// the lease. That costs no request and no permission. The first renewal follows the election at once.
func Annotating(client leases.LeasesGetter, describe func() Info) leases.LeasesGetter {
	return annotating{client: client, describe: describe}
}

type annotating struct {
	leases.LeaseInterface
	client   leases.LeasesGetter
	describe func() Info
}

func (a annotating) Leases(namespace string) leases.LeaseInterface {
	a.LeaseInterface = a.client.Leases(namespace)
	return a
}

func (a annotating) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	i := a.describe()
	i.GateSince = time.Now().UTC().Truncate(time.Second)
	if last := stored(lease); last.Gate == i.Gate && !last.GateSince.IsZero() {
		i.GateSince = last.GateSince
	}
	text, _ := json.Marshal(i) // Strings, finite numbers and times that were just parsed or read cannot fail.
	lease = lease.DeepCopy()
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, Annotation, string(text))
	return a.LeaseInterface.Update(ctx, lease, options)
}
