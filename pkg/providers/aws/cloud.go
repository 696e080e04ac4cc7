package aws

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
)

func init() { providers.Register("aws", New) }

// cloud is one cluster's view of EC2. WithGuard copies it, so all that changes is behind pointers.
type cloud struct {
	client       *client
	config       *cloudConfig
	identity     identity
	clusterCIDRs []netip.Prefix
	// allocatorCIDRs is empty unless pod CIDRs come from the cloud.
	allocatorCIDRs []netip.Prefix
	// hints holds a hint for each VMID.
	hints  *lru.Cache
	labels *labeler

	// tableVPC is the VPC of the route tables that were last read.
	tableVPC *atomic.Pointer[string]
	logged   *onceLogger
}

var (
	_ providers.Guarded   = (*cloud)(nil)
	_ providers.Zoned     = (*cloud)(nil)
	_ providers.Inspector = (*cloud)(nil)
)

// New is the [providers.Factory] for AWS. It makes no call when the cloud config
// gives the region and the cluster ID, and so needs no instance metadata then.
func New(ctx context.Context, config providers.Config) (providers.Cloud, error) {
	parsed, err := readCloudConfig(config.File, config.Content)
	if err != nil {
		return nil, sanitize.Error(err)
	}
	for _, warning := range parsed.file.Warnings {
		klog.FromContext(ctx).Info("Check the cloud config", "warning", sanitize.Text(warning))
	}
	c := &cloud{
		config: parsed, clusterCIDRs: config.ClusterRanges, allocatorCIDRs: config.AllocatorRanges, hints: lru.New(rememberedInstances),
		tableVPC: &atomic.Pointer[string]{}, logged: &onceLogger{},
	}
	if err := c.discover(ctx, config); err != nil {
		return nil, sanitize.Error(err)
	}
	c.labels = newLabeler(c.client, c.config.topologyTypes, c.logged)
	return c, nil
}

func (c *cloud) WithGuard(guard providers.Guard) providers.Cloud {
	guarded, client := *c, *c.client
	guarded.client, client.guard = &client, guard
	return &guarded
}

func (c *cloud) Traits() providers.Traits {
	return providers.Traits{
		EnablesForwarding: true,
		ForwardingRemedy: "Turn off the source/destination check of the instance's primary interface: " +
			"aws ec2 modify-network-interface-attribute --no-source-dest-check --network-interface-id ENI",
		// EC2 delegates IPv4 only in /28s, which are too small for a node.
		PodIPv6:        true,
		FirewallRemedy: "Allow all traffic from --cluster-cidr in the nodes' security groups, and in their subnets' network ACLs.",
	}
}

// Zone is known from the provider ID. In one zone's outage, EC2 answers only calls that name instances elsewhere.
func (c *cloud) Zone(id providers.VMID) string { return c.hintFor(id).zone }

// vpc is the cluster's VPC, or empty while it is not known.
func (c *cloud) vpc() string {
	if vpc := c.tableVPC.Load(); vpc != nil {
		return *vpc
	}
	return c.identity.vpc
}

// onceLogger logs what every read or write would otherwise repeat.
type onceLogger struct{ seen sync.Map }

func (l *onceLogger) once(ctx context.Context, message, key, value string) {
	if _, seen := l.seen.LoadOrStore(message+value, true); !seen {
		klog.FromContext(ctx).Info(message, key, value)
	}
}
