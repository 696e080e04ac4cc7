package aws

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/routegate/routegate/internal/cloudconfig"
)

const (
	familyIPv4 = "ipv4"
	familyIPv6 = "ipv6"

	serviceEC2      = "ec2"
	serviceSTS      = "sts"
	serviceMetadata = "ec2imds"

	// maxPattern is in bytes. With {1000}, each byte can compile to a thousand instructions.
	maxPattern = 500
)

var (
	regionPrefix = regexp.MustCompile(`^(?:[a-z]+-)+\d+`)
	tablePattern = regexp.MustCompile(`^rtb-[0-9a-z]+$`)
	vpcPattern   = regexp.MustCompile(`^vpc-[0-9a-z]+$`)
	rolePattern  = regexp.MustCompile(`^arn:[a-z-]+:iam::(\d{12}):role/\S+$`)
	arnPattern   = regexp.MustCompile(`^arn:(?:[^:\s]*:){4}\S+$`)

	// The families for which EC2 documents a topology. cloud-provider-aws asks about every instance.
	defaultTopologyTypes = regexp.MustCompile(`^(?:p\d|trn\d|hpc\d|g\de)`)
)

// cloudConfig is the config file of cloud-provider-aws. gcfg fills the exported
// fields, and readCloudConfig derives the others from them.
type cloudConfig struct {
	Global struct {
		Zone, Region, VPC, RouteTableID           string
		KubernetesClusterID, KubernetesClusterTag string
		RoleARN, SourceARN                        string
		NodeIPFamilies                            []string
		SupportedTopologyInstanceTypePattern      string

		// These are for load balancers. They are accepted, and have no effect.
		SubnetID, DisableSecurityGroupIngress, DisableStrictZoneCheck, ElbSecurityGroup, NLBSecurityGroupMode []string
		ClusterServiceLoadBalancerHealthProbeMode, ClusterServiceSharedLoadBalancerHealthProbePort            []string
		ClusterServiceSharedLoadBalancerHealthProbePath                                                       []string
	}
	ServiceOverride map[string]*override

	file              *cloudconfig.File
	region, clusterID string
	tableIDs          []string
	families          []string
	topologyTypes     *regexp.Regexp
}

type override struct{ Service, Region, URL, SigningRegion, SigningName, SigningMethod string }

func readCloudConfig(path string, content []byte) (s *cloudConfig, err error) {
	s = &cloudConfig{}
	if s.file, err = cloudconfig.Read(path, content, s); err != nil {
		return nil, err
	}
	s.clusterID = cmp.Or(s.Global.KubernetesClusterID, s.Global.KubernetesClusterTag)
	return s, cmp.Or(s.checkOverrides(), s.setRegion(), s.setTables(), s.checkIDs(), s.setFamilies(), s.setTopologyTypes())
}

// errorf points at a key of [Global].
func (s *cloudConfig) errorf(key, format string, args ...any) error {
	return s.file.Errorf("Global", key, format, args...)
}

func (s *cloudConfig) warnf(key, format string, args ...any) {
	s.file.Warnings = append(s.file.Warnings, s.errorf(key, format, args...).Error())
}

func (s *cloudConfig) checkOverrides() error {
	seen := map[[2]string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.ServiceOverride)) {
		o, section := s.ServiceOverride[name], fmt.Sprintf("ServiceOverride %q", name)
		target := [2]string{strings.ToLower(o.Service), o.Region}
		switch {
		case o.Service == "" || o.Region == "" || o.URL == "":
			return s.file.Errorf(section, "", "a ServiceOverride is incomplete: give it Service, Region and URL")
		case !cloudconfig.IsWebAddress(o.URL):
			return s.file.Errorf(section, "URL", "not an endpoint: write one such as https://ec2.us-east-1.amazonaws.com")
		case seen[target]:
			return s.file.Errorf(section, "", "service %.100q in region %.100q is overridden twice: keep one section", o.Service, o.Region)
		}
		seen[target] = true
	}
	return nil
}

// override returns an empty one where the config has none. An empty region matches any.
func (s *cloudConfig) override(service, region string) override {
	for _, name := range slices.Sorted(maps.Keys(s.ServiceOverride)) {
		if o := s.ServiceOverride[name]; strings.EqualFold(o.Service, service) && (region == "" || o.Region == region) {
			return *o
		}
	}
	return override{}
}

// setRegion lets Zone win, as cloud-provider-aws does.
func (s *cloudConfig) setRegion() error {
	zone, region := s.Global.Zone, s.Global.Region
	s.region = regionPrefix.FindString(cmp.Or(zone, region))
	switch {
	case zone != "" && s.region == "":
		return s.errorf("Zone", "%.100q is not an availability zone: write one such as us-east-1a, or set Region instead", zone)
	case region == "" || region == s.region:
	case zone != "":
		s.warnf("Region", "%.100q is ignored, because Zone is in %s", region, s.region)
	case s.override(serviceEC2, region).URL != "":
		s.region = region // A cloud that only imitates EC2 has region names of its own.
	default:
		return s.errorf("Region", "%.100q is not a region: write one such as us-east-1", region)
	}
	return nil
}

func (s *cloudConfig) setTables() error {
	text := s.Global.RouteTableID
	s.tableIDs = slices.Compact(slices.Sorted(slices.Values(splitList(text))))
	malformed := slices.ContainsFunc(s.tableIDs, func(id string) bool { return !tablePattern.MatchString(id) })
	if malformed || text != "" && len(s.tableIDs) == 0 {
		return s.errorf("RouteTableID", "%.100q is not a route table ID: write one such as rtb-0a1b2c3d", text)
	}
	return nil
}

func (s *cloudConfig) checkIDs() error {
	switch g := s.Global; {
	case g.KubernetesClusterTag != "" && g.KubernetesClusterTag != s.clusterID:
		return s.errorf("KubernetesClusterID", "%.100q differs from KubernetesClusterTag, %.100q: keep one of the two", s.clusterID, g.KubernetesClusterTag)
	case g.VPC != "" && !vpcPattern.MatchString(g.VPC):
		return s.errorf("VPC", "%.100q is not a VPC ID: write one such as vpc-0a1b2c3d", g.VPC)
	case g.RoleARN != "" && !rolePattern.MatchString(g.RoleARN):
		return s.errorf("RoleARN", "%.100q is not a role's ARN: write arn:aws:iam::ACCOUNT:role/NAME", g.RoleARN)
	case g.SourceARN != "" && g.RoleARN == "":
		s.warnf("SourceARN", "has no effect without RoleARN")
	case g.SourceARN != "" && !arnPattern.MatchString(g.SourceARN):
		return s.errorf("SourceARN", "%.100q is not an ARN: write arn:aws:SERVICE:REGION:ACCOUNT:RESOURCE", g.SourceARN)
	}
	return nil
}

func (s *cloudConfig) setFamilies() error {
	for _, family := range splitList(strings.ToLower(strings.Join(s.Global.NodeIPFamilies, ","))) {
		if family != familyIPv4 && family != familyIPv6 {
			return s.errorf("NodeIPFamilies", "%.100q is not an IP family: write ipv4 or ipv6", family)
		}
		if !slices.Contains(s.families, family) {
			s.families = append(s.families, family)
		}
	}
	if len(s.families) == 0 {
		s.families = []string{familyIPv4}
	}
	return nil
}

func (s *cloudConfig) setTopologyTypes() (err error) {
	pattern := s.Global.SupportedTopologyInstanceTypePattern
	s.topologyTypes = defaultTopologyTypes
	if pattern == "" {
		return nil
	}
	if len(pattern) > maxPattern {
		return s.errorf("SupportedTopologyInstanceTypePattern", "the pattern is over %d bytes: match instance families by their prefix, as in ^p[0-9]", maxPattern)
	}
	if s.topologyTypes, err = regexp.Compile(defaultTopologyTypes.String() + "|" + pattern); err != nil {
		return s.errorf("SupportedTopologyInstanceTypePattern", "%.100q is not a regular expression: write one in RE2 syntax, such as ^p[0-9]", pattern)
	}
	return nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
