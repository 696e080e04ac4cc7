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
	maxFilterValues  = 200
	instancePageSize = 1000
)

var addressName = regexp.MustCompile(`^ip-(\d{1,3}(?:-\d{1,3}){3})(?:\.|$)`)

// match is one way to tell a Node's instance from the Node's name.
type match struct {
	filter, noun string
	ofName       func(string) string
	ofInstance   func(types.Instance) *string
}

var (
	byDNSName = match{"private-dns-name", "private DNS name", func(name string) string { return name },
		func(instance types.Instance) *string { return instance.PrivateDnsName }}
	byAddress = match{"private-ip-address", "primary address", addressInName,
		func(instance types.Instance) *string { return instance.PrivateIpAddress }}
)

// addressInName turns ip-10-0-0-4, with or without a domain, into 10.0.0.4. It is empty for other names.
func addressInName(name string) string {
	if m := addressName.FindStringSubmatch(name); m != nil {
		return strings.ReplaceAll(m[1], "-", ".")
	}
	return ""
}

func (c *cloud) FindVMs(ctx context.Context, nodeNames []string) map[string]providers.Answer {
	answers := make(map[string]providers.Answer, len(nodeNames))
	ids := map[string]providers.VMID{}
	var dnsNames []string
	for _, name := range sets.List(sets.New(nodeNames...)) {
		switch id, ok := instanceIDOfName(name); {
		case ok:
			ids[name] = id
		case name == "" || strings.ContainsAny(name, `*?\`):
			// A filter would read these as wildcards.
			answers[name] = c.choose(byDNSName, name, nil)
		default:
			dnsNames = append(dnsNames, name)
		}
	}

	c.findBy(ctx, byDNSName, dnsNames, answers)
	// kubeadm names a Node after its host, such as ip-10-0-0-4, and a VPC may give hosts a domain of its own.
	c.findBy(ctx, byAddress, backend.Where(dnsNames, func(name string) bool {
		return errors.Is(answers[name].Err, providers.ErrNotFound) && addressInName(name) != ""
	}), answers)
	addLabels(ctx, c.labels, answers)

	byID := c.ListVMs(ctx, slices.Collect(maps.Values(ids)))
	for name, id := range ids {
		answers[name] = byID[id]
		if byID[id].Err == nil && byID[id].VM.State == providers.StateTerminated {
			answers[name] = providers.Answer{Err: backend.Errorf(providers.ErrNotFound, "instance %s is terminated", id)}
		}
	}
	return answers
}

func (c *cloud) findBy(ctx context.Context, by match, names []string, answers map[string]providers.Answer) {
	for batch := range slices.Chunk(names, maxFilterValues) {
		values := backend.Map(batch, by.ofName)
		instances, err := c.client.instances(ctx, ec2.DescribeInstancesInput{
			Filters: filter(by.filter, values...), MaxResults: aws.Int32(instancePageSize), IncludeManagedResources: aws.Bool(true),
		})
		if errors.Is(err, providers.ErrNotFound) {
			// A list that fails says nothing about any one instance.
			err = backend.Errorf(providers.ErrTransient, "%v", err)
		}
		matching := map[string][]types.Instance{}
		for _, instance := range instances {
			value := aws.ToString(by.ofInstance(instance))
			matching[value] = append(matching[value], instance)
		}
		for i, name := range batch {
			answers[name] = providers.Answer{Err: err}
			if err == nil {
				answers[name] = c.choose(by, values[i], matching[values[i]])
			}
		}
	}
}

// choose wants exactly one live instance of the cluster. Private names and addresses
// repeat from one VPC to the next, and pass on from terminated instances.
func (c *cloud) choose(by match, value string, instances []types.Instance) providers.Answer {
	var matches []providers.Answer
	var untagged []string
	place := c.identity.region
	for _, instance := range instances {
		switch answer := c.answer(instance); {
		case answer.Err != nil:
			return answer
		case answer.VM.State == providers.StateTerminated:
		case answer.VM.Unroutable != "" && (len(c.clusterCIDRs) > 0 || !answer.VM.Tagged):
			// This may be a namesake in another VPC, while the Node's own instance is not listed
			// yet. Keep waiting, because a Node's provider ID cannot be corrected later.
			place = c.vpc()
		case answer.VM.Tagged || c.identity.clusterID == "":
			matches = append(matches, answer)
		default:
			untagged = append(untagged, string(answer.VM.ID))
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0]
	case len(matches) > 1:
		ids := backend.Map(matches, func(answer providers.Answer) string { return string(answer.VM.ID) })
		return providers.Answer{Err: fmt.Errorf("instances %s share the %s %.253q: give the kubelet --provider-id", backend.Listed(ids), by.noun, value)}
	case len(untagged) > 0:
		return providers.Answer{Err: backend.Errorf(providers.ErrNotFound, "%s has the %s %.253q, but not the tag %q: add the tag, or give the kubelet --provider-id",
			backend.Listed(untagged), by.noun, value, clusterTagPrefix+c.identity.clusterID)}
	}
	return providers.Answer{Err: backend.Errorf(providers.ErrNotFound, "no instance in %s has the %s %.253q: name the Node as its instance is named, or give the kubelet --provider-id",
		place, by.noun, value)}
}
