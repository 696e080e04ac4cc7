package aws

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/routegate/routegate/internal/ini"
	"github.com/routegate/routegate/internal/textfile"
)

const (
	familyIPv4 = "ipv4"
	familyIPv6 = "ipv6"

	serviceEC2      = "ec2"
	serviceSTS      = "sts"
	serviceMetadata = "ec2imds"
)

var (
	regionPrefix = regexp.MustCompile(`^(?:[a-z]+-)+\d+`)
	tablePattern = regexp.MustCompile(`^rtb-[0-9a-z]+$`)
	vpcPattern   = regexp.MustCompile(`^vpc-[0-9a-z]+$`)
	rolePattern  = regexp.MustCompile(`^arn:[a-z-]+:iam::(\d{12}):role/\S+$`)
	arnPattern   = regexp.MustCompile(`^arn:(?:[^:\s]*:){4}\S+$`)

	// The families for which EC2 documents a topology. The vendor's manager asks about every instance.
	defaultTopologyTypes = regexp.MustCompile(`^(?:p\d|trn\d|hpc\d|g\de)`)

	loadBalancerKeys = ini.Ignored("SubnetID", "DisableSecurityGroupIngress", "DisableStrictZoneCheck",
		"ElbSecurityGroup", "NLBSecurityGroupMode", "ClusterServiceLoadBalancerHealthProbeMode",
		"ClusterServiceSharedLoadBalancerHealthProbePort", "ClusterServiceSharedLoadBalancerHealthProbePath")
)

// settings is a cloud config that has been checked. What a later error may be
// about is kept as an ini.Value, which knows its line.
type settings struct {
	region        string
	clusterID     ini.Value
	vpc           ini.Value
	routeTableID  ini.Value
	tableIDs      []string
	roleARN       ini.Value
	sourceARN     ini.Value
	families      []string
	topologyTypes *regexp.Regexp
	overrides     []*override
	warnings      []string
}

// override is a [ServiceOverride] section.
type override struct {
	header, service, region, url, signingRegion, signingName ini.Value
}

func readSettings(path string) (*settings, error) {
	if path == "" {
		return parseSettings("", "")
	}
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cloud config %w: correct --cloud-config, or leave it out to use instance metadata", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cloud config %w", err)
	}
	return parseSettings(path, text)
}

func parseSettings(path, text string) (*settings, error) {
	var (
		s                                    settings
		zone, region, legacyID, topologyType ini.Value
		families                             []ini.Value
		err                                  error
	)
	s.warnings, err = ini.Parse(path, text,
		ini.Plain("Global",
			ini.One("Zone", &zone), ini.One("Region", &region),
			ini.One("KubernetesClusterID", &s.clusterID), ini.One("KubernetesClusterTag", &legacyID),
			ini.One("VPC", &s.vpc), ini.One("RouteTableID", &s.routeTableID),
			ini.One("RoleARN", &s.roleARN), ini.One("SourceARN", &s.sourceARN),
			ini.Many("NodeIPFamilies", &families),
			ini.One("SupportedTopologyInstanceTypePattern", &topologyType),
			loadBalancerKeys),
		ini.Named("ServiceOverride", s.addOverride))
	if err != nil {
		return nil, err
	}
	err = cmp.Or(s.checkOverrides(), s.setRegion(zone, region), s.setClusterID(legacyID), s.setTables(),
		s.checkIDs(), s.setFamilies(families), s.setTopologyTypes(topologyType))
	if err != nil {
		return nil, err
	}
	return &s, nil
}

func (s *settings) addOverride(header ini.Value) []ini.Key {
	o := &override{header: header}
	s.overrides = append(s.overrides, o)
	return []ini.Key{
		ini.One("Service", &o.service), ini.One("Region", &o.region), ini.Secret("URL", &o.url),
		ini.One("SigningRegion", &o.signingRegion), ini.One("SigningName", &o.signingName), ini.Ignored("SigningMethod"),
	}
}

func (s *settings) checkOverrides() error {
	seen := map[[2]string]bool{}
	for _, o := range s.overrides {
		if !o.service.IsSet() || !o.region.IsSet() || !o.url.IsSet() {
			return o.header.Errorf("section %s is incomplete: give it Service, Region and URL", o.header)
		}
		if u, err := url.Parse(o.url.Text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return o.url.Errorf("not an endpoint: write one such as https://ec2.us-east-1.amazonaws.com")
		}
		key := [2]string{strings.ToLower(o.service.Text), o.region.Text}
		if seen[key] {
			return o.header.Errorf("service %s in region %s is overridden twice: keep one section", o.service, o.region)
		}
		seen[key] = true
	}
	return nil
}

// override returns an empty one where the config has none. An empty region matches any.
func (s *settings) override(service, region string) override {
	for _, o := range s.overrides {
		if strings.EqualFold(o.service.Text, service) && (region == "" || o.region.Text == region) {
			return *o
		}
	}
	return override{}
}

// setRegion lets Zone win, as the vendor's manager does.
func (s *settings) setRegion(zone, region ini.Value) error {
	if zone.IsSet() {
		if s.region = regionPrefix.FindString(zone.Text); s.region == "" {
			return zone.Errorf("%s is not an availability zone: write one such as us-east-1a, or set Region instead", zone)
		}
		if region.IsSet() && region.Text != s.region {
			s.warnings = append(s.warnings, region.Errorf("%s is ignored, because Zone is in %s", region, s.region).Error())
		}
		return nil
	}
	s.region = region.Text
	// A cloud that only imitates EC2 has region names of its own.
	if regionPrefix.FindString(s.region) != s.region && !s.override(serviceEC2, s.region).url.IsSet() {
		return region.Errorf("%s is not a region: write one such as us-east-1", region)
	}
	return nil
}

func (s *settings) setClusterID(legacy ini.Value) error {
	if !s.clusterID.IsSet() {
		s.clusterID = legacy
	}
	if legacy.IsSet() && legacy.Text != s.clusterID.Text {
		return s.clusterID.Errorf("%s differs from KubernetesClusterTag, %s: keep one of the two", s.clusterID, legacy)
	}
	return nil
}

func (s *settings) setTables() error {
	s.tableIDs = slices.Compact(slices.Sorted(slices.Values(splitList(s.routeTableID.Text))))
	malformed := slices.ContainsFunc(s.tableIDs, func(id string) bool { return !tablePattern.MatchString(id) })
	if malformed || s.routeTableID.IsSet() && len(s.tableIDs) == 0 {
		return s.routeTableID.Errorf("%s is not a route table ID: write one such as rtb-0a1b2c3d", s.routeTableID)
	}
	return nil
}

func (s *settings) checkIDs() error {
	switch {
	case s.vpc.IsSet() && !vpcPattern.MatchString(s.vpc.Text):
		return s.vpc.Errorf("%s is not a VPC ID: write one such as vpc-0a1b2c3d", s.vpc)
	case s.roleARN.IsSet() && !rolePattern.MatchString(s.roleARN.Text):
		return s.roleARN.Errorf("%s is not a role's ARN: write arn:aws:iam::ACCOUNT:role/NAME", s.roleARN)
	case s.sourceARN.IsSet() && !s.roleARN.IsSet():
		s.warnings = append(s.warnings, s.sourceARN.Errorf("has no effect without RoleARN").Error())
	case s.sourceARN.IsSet() && !arnPattern.MatchString(s.sourceARN.Text):
		return s.sourceARN.Errorf("%s is not an ARN: write arn:aws:SERVICE:REGION:ACCOUNT:RESOURCE", s.sourceARN)
	}
	return nil
}

func (s *settings) setFamilies(values []ini.Value) error {
	for _, value := range values {
		for _, family := range splitList(strings.ToLower(value.Text)) {
			if family != familyIPv4 && family != familyIPv6 {
				return value.Errorf("%s is not an IP family: write ipv4 or ipv6", value)
			}
			if !slices.Contains(s.families, family) {
				s.families = append(s.families, family)
			}
		}
	}
	if len(s.families) == 0 {
		s.families = []string{familyIPv4}
	}
	return nil
}

func (s *settings) setTopologyTypes(pattern ini.Value) (err error) {
	s.topologyTypes = defaultTopologyTypes
	if !pattern.IsSet() {
		return nil
	}
	if s.topologyTypes, err = regexp.Compile(defaultTopologyTypes.String() + "|" + pattern.Text); err != nil {
		return pattern.Errorf("%s is not a regular expression: write one in RE2 syntax, such as ^p[0-9]", pattern)
	}
	return nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
