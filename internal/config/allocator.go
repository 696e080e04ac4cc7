package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/routes"
)

// The values of --cidr-allocator-type under which routegate sets pod CIDRs. The first is cloud-provider-gcp's.
const (
	CloudAllocator     = "CloudAllocator"
	RoutegateAllocator = "RoutegateAllocator"
)

const (
	nodeIPAMController = "node-ipam-controller"
	allocatorSection   = "with --cidr-allocator-type=" + RoutegateAllocator
)

// allocatorOptions are kube-controller-manager's flags for its allocator, with the same meanings.
type allocatorOptions struct {
	maskSize, maskSizeIPv4, maskSizeIPv6 int
	serviceCIDRs                         string
}

func (a *allocatorOptions) addFlags(fs *pflag.FlagSet) {
	fs.IntVar(&a.maskSize, "node-cidr-mask-size", 0, "The prefix length of each Node's pod CIDR, in a cluster of one IP family.")
	fs.IntVar(&a.maskSizeIPv4, "node-cidr-mask-size-ipv4", 0, "The prefix length of each Node's IPv4 pod CIDR. If it is not set, routegate uses 24.")
	fs.IntVar(&a.maskSizeIPv6, "node-cidr-mask-size-ipv6", 0, "The prefix length of each Node's IPv6 pod CIDR. If it is not set, routegate uses 64.")
	fs.StringVar(&a.serviceCIDRs, "service-cluster-ip-range", "", "The CIDRs of Services, with commas between them. No pod CIDR will overlap them.")
}

// allocates reports whether routegate sets pod CIDRs with this type of allocator.
func (o *Options) allocates(allocatorType string) bool {
	shared := o.Stock.KubeCloudShared
	return shared.AllocateNodeCIDRs && shared.CIDRAllocatorType == allocatorType && o.enabled(nodeIPAMController)
}

// pools returns one pool for each IP family, in the order in which --cluster-cidr names them.
func (a *allocatorOptions) pools(clusterCIDRs string) (pools []plan.Pool, _ error) {
	if strings.TrimSpace(clusterCIDRs) == "" {
		return nil, errors.New("--cluster-cidr is empty, so " + RoutegateAllocator + " has nothing to give out: set it to a CIDR like 10.244.0.0/16")
	}
	ranges, err := routes.ParseClusterRanges(clusterCIDRs)
	if err != nil {
		return nil, err
	}
	var services []netip.Prefix
	for text := range strings.FieldsSeq(strings.ReplaceAll(a.serviceCIDRs, ",", " ")) {
		cidr, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("--service-cluster-ip-range has %q, which is no CIDR: write it like 10.96.0.0/12", text)
		}
		services = append(services, cidr.Masked())
	}
	for _, cidr := range ranges {
		flag, bits := "--node-cidr-mask-size-ipv4", cmp.Or(a.maskSize, a.maskSizeIPv4, 24)
		if cidr.Addr().Is6() {
			flag, bits = "--node-cidr-mask-size-ipv6", cmp.Or(a.maskSize, a.maskSizeIPv6, 64)
		}
		if a.maskSize != 0 {
			flag = "--node-cidr-mask-size"
			if a.maskSizeIPv4 != 0 || a.maskSizeIPv6 != 0 || slices.ContainsFunc(ranges, func(other netip.Prefix) bool { return other.Addr().Is4() != cidr.Addr().Is4() }) {
				return nil, errors.New(flag + " is for a cluster of one IP family, and stands alone: use only --node-cidr-mask-size-ipv4 and --node-cidr-mask-size-ipv6")
			}
		}
		if bits < cidr.Bits() || bits > cidr.Addr().BitLen() {
			return nil, fmt.Errorf("a pod CIDR of /%d does not fit in the cluster CIDR %s: set %s to between %d and %d", bits, cidr, flag, cidr.Bits(), cidr.Addr().BitLen())
		}
		at := slices.IndexFunc(pools, func(pool plan.Pool) bool { return pool.Ranges[0].Addr().Is4() == cidr.Addr().Is4() })
		if at < 0 {
			at, pools = len(pools), append(pools, plan.Pool{Bits: bits, Services: services})
		}
		pools[at].Ranges = append(pools[at].Ranges, cidr)
	}
	return pools, nil
}

func (o *Options) allocatorWarnings() (warnings []string) {
	if o.allocates(RoutegateAllocator) {
		return nil
	}
	o.Sections.FlagSet(allocatorSection).VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			warnings = append(warnings, "--"+flag.Name+" is ignored: it is for --cidr-allocator-type="+RoutegateAllocator)
		}
	})
	shared := o.Stock.KubeCloudShared
	asked := shared.AllocateNodeCIDRs || shared.CIDRAllocatorType == CloudAllocator || shared.CIDRAllocatorType == RoutegateAllocator ||
		slices.Contains(FullNames(o.Stock.Generic.Controllers...), nodeIPAMController)
	if asked && !o.allocates(CloudAllocator) {
		warnings = append(warnings, "pod CIDRs are left to another allocator: routegate sets them only with --allocate-node-cidrs, "+
			"--cidr-allocator-type="+CloudAllocator+" or "+RoutegateAllocator+", and the controller "+nodeIPAMController)
	}
	return warnings
}
