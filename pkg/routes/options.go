package routes

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/routegate/routegate/internal/plan"
)

// Options are the controller's settings. Start from [DefaultOptions], and set ClusterRanges to
// the cluster's CIDRs. Period is the time between full reads. Each of the other fields has
// a flag in [Options.AddFlags]: Observe, TaintKey, SettleDelay, GracePeriod, StaleReadWindow,
// NodeSelector, BrakePercent and BrakeMinNodes.
type Options plan.Options

// DefaultOptions returns the defaults of everything but ClusterRanges.
func DefaultOptions() Options {
	return Options{
		Period:          10 * time.Second,
		TaintKey:        "routegate.io/route-pending",
		GracePeriod:     time.Minute,
		StaleReadWindow: time.Minute,
		BrakePercent:    20,
		BrakeMinNodes:   3,
	}
}

// Validate names the first setting that is wrong, by its flag. It allows empty
// ClusterRanges, which only [New] needs.
func (o Options) Validate() error {
	if problems := validation.IsQualifiedName(o.TaintKey); len(problems) > 0 {
		return fmt.Errorf("--gate-taint-key %q is no taint key: use one like %s", o.TaintKey, DefaultOptions().TaintKey)
	}
	if strings.HasPrefix(o.TaintKey, "node.kubernetes.io/") || strings.HasPrefix(o.TaintKey, "node.cloudprovider.kubernetes.io/") {
		return fmt.Errorf("--gate-taint-key %q belongs to Kubernetes, which would lift it: use one like %s", o.TaintKey, DefaultOptions().TaintKey)
	}
	switch {
	case o.Period <= 0:
		return errors.New("--route-reconciliation-period must be above zero: use a duration like 10s")
	case o.SettleDelay < 0 || o.GracePeriod < 0 || o.StaleReadWindow < 0:
		return errors.New("--gate-settle-delay, --gate-grace-period and --stale-read-window cannot be negative: use a duration like 1m")
	case o.BrakePercent < 0 || o.BrakePercent > 100 || o.BrakeMinNodes < 0:
		return errors.New("the brake's threshold is out of range: set --brake-percent from 0 to 100, and --brake-min-nodes to 0 or more")
	}
	return nil
}

// ParseClusterRanges reads the value of --cluster-cidr: ranges with commas between them.
func ParseClusterRanges(list string) ([]netip.Prefix, error) {
	const remedy = "set it to the cluster's pod CIDRs, like 10.244.0.0/16 or 10.244.0.0/16,fd00:10::/56"
	if strings.TrimSpace(list) == "" {
		return nil, errors.New("--cluster-cidr is empty: " + remedy + ", or pass --configure-cloud-routes=false")
	}
	var ranges []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix.Addr().Is4In6() {
			return nil, fmt.Errorf("--cluster-cidr has %q, which is no CIDR range: %s", text, remedy)
		}
		if prefix.Bits() == 0 {
			return nil, fmt.Errorf("--cluster-cidr has %s, which would make even the default route the cluster's: %s", text, remedy)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}
