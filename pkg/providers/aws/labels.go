package aws

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	zoneIDLabel      = "topology.k8s.aws/zone-id"
	networkNodeLabel = "topology.k8s.aws/network-node-layer-"

	maxTopologyIDs = 100
	// labelWait is the longest that a lookup waits for labels. EC2 answers one
	// call for topologies a second, so this leaves time to queue behind another.
	labelWait = 3 * time.Second

	// Labels that EC2 has given do not change while the instance runs.
	keepLabels = 365 * 24 * time.Hour
	// EC2 may not know a new instance's topology yet, and a missing permission may be
	// granted. So it is asked again, in time for the Node's next refresh.
	keepNoLabels = 4 * time.Minute
)

// labeler adds the labels that DescribeInstances does not give.
type labeler struct {
	maxWait time.Duration
	sources []*labelSource
	logged  *onceLogger
}

// labelSource is one EC2 action that gives labels.
type labelSource struct {
	action action
	// keyOf names what a VM's labels depend on. It reports false for a VM that needs none from here.
	keyOf func(providers.VM) (labelKey, bool)
	// fetch returns labels by labelKey.name.
	fetch func(ctx context.Context, names []string) (map[string]labels.Set, error)
	known *cache.LRUExpireCache
	// turn lets one fetch run at a time, so that two lookups do not ask for the same labels.
	turn *semaphore.Weighted
}

// labelKey is a zone, or one boot of an instance: the next boot may be on another host.
type labelKey struct {
	name    string
	started int64
}

// newLabeler makes no call for an ordinary instance type on today's EC2, whose instances carry their zone's ID.
func newLabeler(client *client, topologyTypes *regexp.Regexp, logged *onceLogger) *labeler {
	zoneOf := func(vm providers.VM) (labelKey, bool) {
		return labelKey{name: vm.Zone}, vm.Zone != "" && vm.Labels[zoneIDLabel] == ""
	}
	bootOf := func(vm providers.VM) (labelKey, bool) {
		return labelKey{string(vm.ID), vm.Started.Unix()}, vm.State == providers.StateRunning && topologyTypes.MatchString(vm.InstanceType)
	}
	return &labeler{maxWait: labelWait, logged: logged, sources: []*labelSource{
		{describeZones, zoneOf, client.zoneLabels, cache.NewLRUExpireCache(rememberedInstances), semaphore.NewWeighted(1)},
		{describeTopology, bootOf, client.topologyLabels, cache.NewLRUExpireCache(rememberedInstances), semaphore.NewWeighted(1)},
	}}
}

// addLabels never fails a lookup. A fetch that outlasts maxWait goes on, and the next lookup gets its labels.
func addLabels[K comparable](ctx context.Context, l *labeler, answers map[K]providers.Answer) {
	waiting, cancel := context.WithTimeout(ctx, l.maxWait)
	defer cancel()
	for _, source := range l.sources {
		keys := map[K]labelKey{}
		for id, answer := range answers {
			if key, needed := source.keyOf(answer.VM); needed {
				keys[id] = key
			}
		}
		if unknown := backend.Where(slices.Collect(maps.Values(keys)), source.lacks); len(unknown) > 0 {
			loading, done := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
			go func() {
				defer done()
				if source.load(loading, unknown) != nil {
					l.logged.once(ctx, "A call failed, so Nodes may lack topology.k8s.aws labels until it works", "permission", source.action.permission())
				}
			}()
			select {
			case <-loading.Done():
			case <-waiting.Done():
			}
		}
		for id, key := range keys {
			if found, ok := source.known.Get(key); ok {
				answer := answers[id]
				answer.VM.Labels = labels.Merge(found.(labels.Set), answer.VM.Labels)
				answers[id] = answer
			}
		}
	}
}

func (s *labelSource) lacks(key labelKey) bool {
	_, known := s.known.Get(key)
	return !known
}

// load remembers what EC2 answers, and that it refuses. It does not remember any other failure.
func (s *labelSource) load(ctx context.Context, keys []labelKey) (err error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	for batch := range slices.Chunk(backend.Where(sets.New(keys...).UnsortedList(), s.lacks), maxTopologyIDs) {
		var found map[string]labels.Set
		found, err = s.fetch(ctx, backend.Map(batch, func(key labelKey) string { return key.name }))
		if err != nil && errorCode(err) != codeUnauthorized && errorCode(err) != "UnsupportedOperation" {
			return err
		}
		for _, key := range batch {
			keep := keepLabels
			if len(found[key.name]) == 0 {
				keep = keepNoLabels
			}
			s.known.Add(key, found[key.name], keep)
		}
	}
	return err
}

func (c *client) zoneLabels(ctx context.Context, _ []string) (map[string]labels.Set, error) {
	out, err := call(ctx, c, c.ec2.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{})
	found := map[string]labels.Set{}
	for _, zone := range orZero(out).AvailabilityZones {
		if id := aws.ToString(zone.ZoneId); id != "" {
			found[aws.ToString(zone.ZoneName)] = labels.Set{zoneIDLabel: id}
		}
	}
	return found, err
}

func (c *client) topologyLabels(ctx context.Context, ids []string) (map[string]labels.Set, error) {
	topologies, err := allPages(ctx, c, describeTopology, ec2.NewDescribeInstanceTopologyPaginator(c.ec2, &ec2.DescribeInstanceTopologyInput{InstanceIds: ids}),
		func(page *ec2.DescribeInstanceTopologyOutput) []types.InstanceTopology { return page.Instances })
	found := map[string]labels.Set{}
	for _, topology := range topologies {
		layers := labels.Set{}
		for i, node := range topology.NetworkNodes {
			layers[networkNodeLabel+strconv.Itoa(i+1)] = node
		}
		found[aws.ToString(topology.InstanceId)] = layers
	}
	return found, err
}
