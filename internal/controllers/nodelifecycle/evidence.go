package nodelifecycle

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// NewEvidence returns what one Node, one lookup of its VM and the routes show.
func NewEvidence(node plan.Node, read plan.VMRead, gone sets.Set[providers.VMID], now time.Time) Evidence {
	return Evidence{
		VM: node.VM, Answer: read.Answer, At: now, Uninitialized: node.Uninitialized, Silent: node.IsSilent(), ReportedFor: cmp.Or(node.SilentSince, now).Sub(node.Created),
		CredentialsVerified: gone.Has(node.VM), VMWasSeen: gone.Has(node.VM) || !read.LastSeen.IsZero() || node.VMWasSeen(),
	}
}

// GoneVMs returns the VMs that our routes lead to, and that the cloud says on those routes are gone.
func GoneVMs(read plan.RouteRead) sets.Set[providers.VMID] {
	gone := sets.New[providers.VMID]()
	for _, route := range read.Routes {
		if route.TargetGone && route.Target != "" && route.Owner == providers.OwnerCluster {
			gone.Insert(route.Target)
		}
	}
	return gone
}
