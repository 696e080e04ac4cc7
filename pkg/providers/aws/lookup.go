package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	// maxInstanceIDs is half of what EC2 takes, which keeps an answer within maxList.
	maxInstanceIDs = 500
	// maxSingleLookups bounds the instances of unknown zone that one failed call asks for again, one by one.
	maxSingleLookups = 32
)

var mentionedID = regexp.MustCompile(`\bi-[0-9a-z]+`)

// ListVMs asks by ID too. Such a call takes more instances than a filter does.
func (c *cloud) ListVMs(ctx context.Context, ids []providers.VMID) backend.Answers {
	return c.GetVMs(ctx, ids)
}

func (c *cloud) GetVMs(ctx context.Context, ids []providers.VMID) backend.Answers {
	valid := backend.Where(sets.List(sets.New(ids...)), func(id providers.VMID) bool { return instanceIDPattern.MatchString(string(id)) })
	answers := backend.Gather(slices.Chunk(valid, maxInstanceIDs), backend.Unlimited, func(batch []providers.VMID) backend.Answers {
		answers := c.describe(ctx, c.client, batch)
		maps.Copy(answers, c.retryByZone(ctx, answers))
		return answers
	})
	for _, id := range ids {
		if _, asked := answers[id]; !asked {
			answers[id] = providers.Answer{Err: fmt.Errorf("%.60q is not an instance ID", id)}
		}
	}
	addLabels(ctx, c.labels, answers)
	return answers
}

// describe answers for each ID. It needs at least one, since a call without IDs lists every instance of the account.
func (c *cloud) describe(ctx context.Context, client *client, ids []providers.VMID) backend.Answers {
	instances, err := client.instances(ctx, ec2.DescribeInstancesInput{InstanceIds: toStrings(ids)})
	if code := errorCode(err); code == codeInstanceNotFound || code == codeInstanceMalformed {
		return c.describeAgain(ctx, client, ids, err)
	}
	shown := make(map[providers.VMID]*types.Instance, len(instances))
	for i := range instances {
		shown[providers.VMID(aws.ToString(instances[i].InstanceId))] = &instances[i]
	}
	answers := make(backend.Answers, len(ids))
	for _, id := range ids {
		switch {
		case err != nil:
			answers[id] = providers.Answer{Err: err}
		case shown[id] != nil:
			answers[id] = c.answer(*shown[id])
		default:
			answers[id] = c.miss(id, backend.Errorf(providers.ErrNotFound, "EC2 shows no instance %s in %s to these credentials", id, c.identity.region))
		}
	}
	return answers
}

// describeAgain follows a call that EC2 has refused for the sake of some of its IDs. It asks
// again without the IDs that the refusal names, or in two halves if the refusal names none.
func (c *cloud) describeAgain(ctx context.Context, client *client, ids []providers.VMID, refusal error) backend.Answers {
	named := sets.New(mentionedID.FindAllString(apiError(refusal).ErrorMessage(), -1)...)
	answers := backend.Answers{}
	var rest []providers.VMID
	for _, id := range ids {
		if len(ids) > 1 && !named.Has(string(id)) {
			rest = append(rest, id)
			continue
		}
		// The cloud's message lists the whole batch's misses, and so changes from call to call.
		answers[id] = c.miss(id, backend.Errorf(classOf(refusal), "%s: %s: EC2 knows no instance %s", describeInstances, errorCode(refusal), id))
	}
	size := len(ids)
	if len(rest) == len(ids) {
		size = (size + 1) / 2
	}
	for batch := range slices.Chunk(rest, size) {
		maps.Copy(answers, c.describe(ctx, client, batch))
	}
	return answers
}

// retryByZone asks again for the instances that an outage left unanswered. One zone's
// outage fails every call but those that name only instances elsewhere.
func (c *cloud) retryByZone(ctx context.Context, answers backend.Answers) backend.Answers {
	zones := map[string][]providers.VMID{}
	for id, answer := range answers {
		// Throttling is no zone's outage, and more calls would only make it worse.
		if answer.Err != nil && isOutage(answer.Err) && !errors.Is(answer.Err, providers.ErrThrottled) {
			zones[c.Zone(id)] = append(zones[c.Zone(id)], id)
		}
	}
	// An answer reveals an instance's zone. A map's order is random, so asking for the first few each time soon covers them all.
	unknown := zones[""]
	delete(zones, "")
	batches := slices.AppendSeq(slices.Collect(maps.Values(zones)), slices.Chunk(unknown[:min(len(unknown), maxSingleLookups)], 1))
	if len(batches) <= 1 {
		return nil // It would be the same call again.
	}
	return backend.Gather(slices.Values(batches), backend.Unlimited, func(batch []providers.VMID) backend.Answers {
		return c.describe(ctx, c.client.withoutRetries(), batch)
	})
}

// miss is the answer for an instance that EC2 does not show.
func (c *cloud) miss(id providers.VMID, err error) providers.Answer {
	// One region knows nothing of another's instances, so its "not found" proves nothing.
	if zone, region := c.Zone(id), c.identity.region; zone != "" && !strings.HasPrefix(zone, region) {
		err = fmt.Errorf("instance %s is in %.40s, and routegate serves %s: correct the region in the cloud config, or exempt the Node", id, zone, region)
	}
	return providers.Answer{Err: err}
}

func toStrings[S ~string](values []S) []string {
	return backend.Map(values, func(value S) string { return string(value) })
}
