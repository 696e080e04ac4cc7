package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	legacyClusterTag = "KubernetesCluster"
)

var errNoClusterID = errors.New("no cluster ID")

// identity says which cluster this is, and where.
type identity struct {
	region string
	// clusterID is empty only under --allow-untagged-cloud.
	clusterID string
	// vpc is empty unless the config or the manager's own instance gives it.
	vpc string
}

// owns reports whether the tags mark a resource as this cluster's.
func (id identity) owns(tags []types.Tag) bool {
	return slices.Contains(clusterIDs(tags), id.clusterID)
}

func clusterIDs(tags []types.Tag) []string {
	ids := sets.New[string]()
	for _, tag := range tags {
		if id, ok := strings.CutPrefix(aws.ToString(tag.Key), clusterTagPrefix); ok {
			ids.Insert(id)
		} else if aws.ToString(tag.Key) == legacyClusterTag {
			ids.Insert(aws.ToString(tag.Value))
		}
	}
	return sets.List(ids.Delete(""))
}

// discover sets the client and the identity, and asks the manager's own
// instance, or the one that stands in for it, for what the config leaves out.
func (c *cloud) discover(ctx context.Context, config providers.Config) error {
	s := c.config
	c.identity = identity{region: s.region, clusterID: s.clusterID, vpc: s.Global.VPC}
	var (
		self        imds.InstanceIdentityDocument
		metadataErr error
		err         error
	)
	if s.region == "" || s.clusterID == "" {
		self, metadataErr = findSelf(ctx, s, config.ProviderID)
	}
	if s.region == "" && metadataErr != nil {
		return fmt.Errorf("no region: %w: set Region and KubernetesClusterID under [Global] in the cloud config", metadataErr)
	}
	c.identity.region = cmp.Or(s.region, self.Region)
	if c.client, err = newClient(ctx, s, c.identity.region); err != nil || s.clusterID != "" {
		return err
	}

	if metadataErr == nil {
		err = c.readOwnInstance(ctx, self.InstanceID)
	} else {
		err = fmt.Errorf("%w: %w: set KubernetesClusterID under [Global] in the cloud config", errNoClusterID, metadataErr)
	}
	if !config.AllowUntagged || !errors.Is(err, errNoClusterID) || errors.Is(err, providers.ErrTransient) {
		return err
	}
	if len(c.clusterCIDRs) > 0 && len(c.allocatorCIDRs) == 0 && len(s.tableIDs) == 0 {
		return errors.New("no cluster ID, so no tag can mark the route tables: set KubernetesClusterID or RouteTableID under [Global] in the cloud config")
	}
	return nil
}

func findSelf(ctx context.Context, s *cloudConfig, providerID string) (imds.InstanceIdentityDocument, error) {
	if providerID == "" {
		return readMetadata(ctx, s)
	}
	id, zone, err := parseProviderID(providerID)
	if err == nil && zone == "" && s.region == "" {
		err = fmt.Errorf("provider ID %.120q names no zone", providerID)
	}
	return imds.InstanceIdentityDocument{InstanceID: string(id), Region: regionPrefix.FindString(zone)}, err
}

func readMetadata(ctx context.Context, s *cloudConfig) (imds.InstanceIdentityDocument, error) {
	var none imds.InstanceIdentityDocument
	config, err := loadSDKConfig(ctx, s, s.region)
	if err != nil {
		return none, err
	}
	out, err := imds.NewFromConfig(config).GetInstanceIdentityDocument(ctx, nil)
	switch {
	case err != nil && isOutage(err):
		return none, backend.Errorf(providers.ErrTransient, "instance metadata is unreachable (%s)", summarize(err))
	case err != nil:
		return none, fmt.Errorf("instance metadata is not available (%s)", summarize(err))
	case out.Region == "" || out.InstanceID == "":
		return none, errors.New("instance metadata names no region or instance")
	}
	return out.InstanceIdentityDocument, nil
}

// readOwnInstance takes the cluster ID and the VPC from the manager's own instance.
func (c *cloud) readOwnInstance(ctx context.Context, id string) error {
	instances, err := c.client.instances(ctx, ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if errors.Is(err, providers.ErrNotFound) || err == nil && len(instances) == 0 {
		// EC2 may not show an instance for some minutes after its launch.
		return providers.Classify(providers.ErrTransient, fmt.Errorf(
			"EC2 does not show instance %s in %s: if it is outside the cluster's account or region, set KubernetesClusterID in the cloud config",
			id, c.identity.region))
	}
	if err != nil {
		return fmt.Errorf("read the cluster ID from the tags of instance %s: %w", id, err)
	}
	c.identity.vpc = cmp.Or(c.identity.vpc, aws.ToString(instances[0].VpcId))
	switch ids := clusterIDs(instances[0].Tags); len(ids) {
	case 0:
		return fmt.Errorf("%w: instance %s has no tag %sID: add one, or set KubernetesClusterID under [Global] in the cloud config",
			errNoClusterID, id, clusterTagPrefix)
	case 1:
		c.identity.clusterID = ids[0]
		return nil
	default:
		return fmt.Errorf("instance %s is tagged for several clusters (%s): set KubernetesClusterID under [Global] in the cloud config",
			id, strings.Join(ids, ", "))
	}
}
