package aws

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

var (
	instanceIDPattern = regexp.MustCompile(`^i-[0-9a-z]{1,32}$`)
	schemePattern     = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*$`)
)

func (c *cloud) Identify(_, providerID string) (providers.VMID, error) {
	id, zone, err := parseProviderID(providerID)
	if err != nil {
		return "", err
	}
	// Take the zone from the provider ID: if we start during that zone's outage, no read will show it.
	if zone != "" && c.Zone(id) == "" {
		c.hints.Add(id, hint{zone: zone})
	}
	return id, nil
}

// parseProviderID takes aws:///zone/id, any other aws:// path that ends in an
// instance ID, and a bare ID. The zone is empty unless the path has one.
func parseProviderID(providerID string) (id providers.VMID, zone string, err error) {
	if providerID == "" {
		return "", "", providers.Classify(providers.ErrNotFound, errors.New("the Node has no provider ID"))
	}
	scheme, path, hasScheme := strings.Cut(providerID, "://")
	segments := strings.Split(strings.Trim(path, "/"), "/")
	if !hasScheme {
		scheme, segments = "aws", []string{providerID}
	}
	last := segments[len(segments)-1]
	isAWS := strings.EqualFold(scheme, "aws")
	switch {
	case !isAWS && schemePattern.MatchString(scheme), isAWS && strings.HasPrefix(last, "fargate-"):
		return "", "", backend.Errorf(providers.ErrForeign, "provider ID %.120q names no EC2 instance", providerID)
	case !isAWS || !instanceIDPattern.MatchString(last):
		return "", "", fmt.Errorf("provider ID %.120q is malformed: register the Node again with aws:///ZONE/INSTANCE-ID", providerID)
	}
	if len(segments) > 1 && regionPrefix.MatchString(segments[len(segments)-2]) {
		zone = segments[len(segments)-2]
	}
	return providers.VMID(last), zone, nil
}

// instanceIDOfName reads a resource-based host name, such as i-0a1b.ec2.internal.
func instanceIDOfName(nodeName string) (providers.VMID, bool) {
	id, _, _ := strings.Cut(nodeName, ".")
	return providers.VMID(id), instanceIDPattern.MatchString(id)
}
