package aws

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

const fullConfig = `[Global]
Zone = us-gov-west-1a
VPC = vpc-0a1b
SubnetID = subnet-0a1b
RouteTableID = rtb-2, rtb-1
RoleARN = arn:aws:iam::123456789012:role/routes
SourceARN = arn:aws:eks:us-east-1:210987654321:cluster/red
KubernetesClusterTag = red
KubernetesClusterID = red
NodeIPFamilies = ipv6
NodeIPFamilies = IPv4
DisableSecurityGroupIngress = true
ElbSecurityGroup = sg-1
NLBSecurityGroupMode = Managed
ClusterServiceLoadBalancerHealthProbeMode = Shared

[ServiceOverride "1"]
Service = EC2
Region = us-gov-west-1
URL = https://ec2.example.invalid
SigningRegion = us-gov-west-1
SigningMethod = v4
`

func parseSettings(path, text string) (*cloudConfig, error) {
	return readCloudConfig(path, []byte(text))
}

func overrideSection(service, region, url string) string {
	return fmt.Sprintf("[ServiceOverride %q]\nService = %s\nRegion = %s\nURL = %s\n", service+region, service, region, url)
}

func TestVendorsConfigIsReadWithoutWarnings(t *testing.T) {
	s, err := parseSettings("f", fullConfig)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint([]string{s.region, s.clusterID, s.Global.VPC}, s.tableIDs, s.families, s.file.Warnings, s.override(serviceEC2, s.region).URL)
	if want := `[us-gov-west-1 red vpc-0a1b] [rtb-1 rtb-2] [ipv6 ipv4] []https://ec2.example.invalid`; got != want {
		t.Errorf("settings = %s\nwant       %s", got, want)
	}
}

func TestRegion(t *testing.T) {
	for lines, want := range map[string]string{
		"Region = eu-west-1":                    "eu-west-1",
		"Zone = us-west-2-lax-1a":               "us-west-2",
		"Zone = us-east-1a\nRegion = eu-west-1": "us-east-1",
		"Region = lab\n" + overrideSection("ec2", "lab", "https://ec2.example.invalid"): "lab",
	} {
		if s, err := parseSettings("f", "[Global]\n"+lines); err != nil || s.region != want {
			t.Errorf("%q gives %+v, %v; want the region %s", lines, s, err, want)
		}
	}
}

func TestBadSettingsNameTheLineAndTheRemedy(t *testing.T) {
	const role = "RoleARN = arn:aws:iam::123456789012:role/r\n"
	for lines, want := range map[string][]string{
		"Region = us-east-1a":                                      {"f:2: Region:", "such as us-east-1"},
		"Region = us-east#-1":                                      {"f:2: Region:", "an unquoted # or ; cut the value short"},
		"Region = us-east-1.other.example/":                        {"f:2: Region:"},
		"Zone = a":                                                 {"f:2: Zone:", "such as us-east-1a"},
		"VPC = default":                                            {"f:2: VPC:", "such as vpc-"},
		"RouteTableID = main":                                      {"f:2: RouteTableID:", "such as rtb-"},
		"RouteTableID = ,":                                         {"f:2: RouteTableID:"},
		"RoleARN = routes":                                         {"f:2: RoleARN:", "role/NAME"},
		role + "SourceARN = x":                                     {"f:3: SourceARN:"},
		"NodeIPFamilies = v6":                                      {"f:2: NodeIPFamilies:", "ipv4 or ipv6"},
		"SupportedTopologyInstanceTypePattern = (":                 {"f:2:", "RE2"},
		"KubernetesClusterID = a\nKubernetesClusterTag = b":        {"f:2:", "keep one"},
		"[ServiceOverride \"1\"]\nService = EC2":                   {"f:2:", "Service, Region and URL"},
		overrideSection("EC2", "us-east-1", "ec2.example.invalid"): {"f:5: URL:", "https://"},
		overrideSection("EC2", "r", "http://a.invalid") + overrideSection("ec2", "r", "http://b.invalid"): {"f:6:", "twice"},
	} {
		_, err := parseSettings("f", "[Global]\n"+lines)
		wantError(t, err, nil, want...)
	}
}

func TestInstanceTypePatternIsLimited(t *testing.T) {
	const key = "[Global]\nSupportedTopologyInstanceTypePattern = "
	if _, err := parseSettings("f", key+strings.Repeat("x", maxPattern)); err != nil {
		t.Error(err)
	}
	_, err := parseSettings("f", key+strings.Repeat("x{1000}", 3000))
	wantError(t, err, nil, "f:2:", "over 500 bytes")
}

func TestMissingConfigFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent.conf")
	wantError(t, newMock(t).tryOpen("", providers.Config{File: path}), nil, path, "--cloud-config")
}

func TestUnknownKeyWarnsAndTheRestApplies(t *testing.T) {
	f := newMock(t).open("\ufeff[global]\r\nRouteTabelID = rtb-1\r\nregion = 'us-east-1'\r\nKUBERNETESCLUSTERID\t=\t\"mock\" ; ours\r\n")
	if !slices.Contains(f.list().Tables, providers.TableID(f.layout.Table)) || f.log.lines(`RouteTabelID\" is unknown`) != 1 {
		t.Errorf("tables = %v, log = %s", f.list().Tables, &f.log.text)
	}
}

func TestClusterIDCutByACommentIsPointedAt(t *testing.T) {
	f := newMock(t).open("[Global]\nRegion = us-east-1\nKubernetesClusterID = team#1\n")
	wantError(t, f.listErr(), nil, "cloud.conf:3:", `"kubernetes.io/cluster/team"`, "an unquoted #")
}

func TestServiceOverrideRedirectsAndSigns(t *testing.T) {
	f, other := newMock(t), mockcloud.New(t, mockcloud.AWS)
	f.open(hostedConfig + overrideSection("EC2", "eu-west-1", f.mock.URL()) +
		overrideSection("ec2", "us-east-1", other.URL()) + "SigningRegion = far-1\nSigningName = compute\n").list()
	f.wantCalls(mockcloud.API, 0)
	if signature := other.Calls(mockcloud.API)[0].Header.Get("Authorization"); !strings.Contains(signature, "/far-1/compute/") {
		t.Errorf("Authorization = %s", signature)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(fullConfig)
	f.Add(hostedConfig)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings("f", text)
		switch {
		case err != nil:
			if wantError(t, err, nil, ":"); !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("%q does not name the file", err)
			}
		case len(s.families) == 0, s.topologyTypes == nil, (s.Global.RouteTableID != "") != (len(s.tableIDs) > 0):
			t.Errorf("settings are incomplete: %+v", s)
		}
	})
}
