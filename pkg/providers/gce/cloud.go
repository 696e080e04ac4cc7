package gce

import (
	"context"
	"net/http"
	"net/netip"
	"strings"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/routegate/routegate/pkg/providers"
)

const (
	forwardingRemedy = "Set canIpForward on the VM with gcloud compute instances update-from-file, " +
		"and --can-ip-forward on its instance template."
	firewallRemedy = "Add a VPC firewall rule that allows all traffic from --cluster-cidr to the nodes. " +
		"Source tags and service accounts do not match routed pod addresses, so the rule must name the CIDR. " +
		"With alias ranges, also set ip_aliases = false for Google's guest agent."
	// usedNamesLimit is more routes than the largest cluster has.
	usedNamesLimit = 1 << 15
)

func init() { providers.Register("gce", New) }

var (
	_ providers.Guarded   = (*cloud)(nil)
	_ providers.Zoned     = (*cloud)(nil)
	_ providers.Inspector = (*cloud)(nil)
)

// cloud is one cluster's view of GCE. WithGuard copies it, so all that changes is behind pointers.
type cloud struct {
	cloudConfig
	// warnings are about the cloud config.
	warnings []string
	// projectNumber is the number of project, if the config gave that.
	projectNumber string
	clusterName   string
	prefix        routePrefix
	clusterCIDRs  []netip.Prefix
	// allocatorCIDRs is empty unless pod CIDRs come from the cloud.
	allocatorCIDRs []netip.Prefix
	zones          *zoneIndex
	budget         *listBudget
	api            *api
	usedNames      *lru.Cache
}

// New opens the GCE backend, which is also a [providers.Inspector]. It makes no
// call if the cloud config names the network and gives the project's ID.
func New(ctx context.Context, config providers.Config) (providers.Cloud, error) {
	logger := klog.FromContext(ctx)
	// Only routes carry the cluster's name, and a cluster on alias ranges may never need one.
	if err := checkClusterName(config.ClusterName); err != nil && len(config.ClusterRanges) > 0 && len(config.AllocatorRanges) == 0 {
		return nil, err
	}
	s, warnings, err := readCloudConfig(config.File, config.Content)
	for _, warning := range warnings {
		logger.Info("Ignoring part of the cloud config", "warning", warning)
	}
	if err != nil {
		return nil, err
	}

	transport := newTransport()
	server := newMetadataClient()
	tokens := &tokenSource{url: s.tokenURL, body: s.tokenBody, client: &http.Client{Transport: transport}, metadata: server}
	c := &cloud{
		cloudConfig:    s,
		warnings:       warnings,
		clusterName:    config.ClusterName,
		prefix:         prefixOf(config.ClusterName),
		clusterCIDRs:   config.ClusterRanges,
		allocatorCIDRs: config.AllocatorRanges,
		zones:          &zoneIndex{regions: sets.New[string]()},
		budget:         &listBudget{limiter: rate.NewLimiter(rate.Every(listInterval), listBurst)},
		api:            newAPI(s.endpoint, transport, newTokenCache(tokens)),
		usedNames:      lru.New(usedNamesLimit),
	}
	if err := c.discover(ctx, server, config.ProviderID); err != nil {
		return nil, err
	}
	if err := c.resolveProjects(ctx); err != nil {
		return nil, err
	}
	if c.zone != "" {
		c.zones.noteRegion(regionOf(c.zone))
	}
	return c, nil
}

func (c *cloud) WithGuard(guard providers.Guard) providers.Cloud {
	guarded, api := *c, *c.api
	guarded.api, api.guard = &api, guard
	return &guarded
}

func (c *cloud) Traits() providers.Traits {
	return providers.Traits{
		Multipath: true, FixedIPv6Hops: true, ForwardingRemedy: forwardingRemedy, FirewallRemedy: firewallRemedy,
		PodIPv4: c.stackType != stackIPv6, PodIPv6: strings.Contains(c.stackType, stackIPv6),
	}
}

func (c *cloud) Zone(id providers.VMID) string { return splitID(id).zone }
