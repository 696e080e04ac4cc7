package gce

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/routegate/routegate/internal/cloudconfig"
)

const (
	defaultEndpoint = "https://compute.googleapis.com"
	stackIPv6       = "IPV6"
)

var (
	// apiPath is the end of api-endpoint, which the SDK adds by itself.
	apiPath     = regexp.MustCompile(`(/compute/[a-z0-9_]+(/projects)?)?/*$`)
	networkLink = regexp.MustCompile(`(?:^|/)(?:projects/([^/]+)/(?:global/)?|^global/)networks/([^/]*)$`)
)

// cloudConfig is the config file once it has been checked. What the file leaves out is empty.
type cloudConfig struct {
	project   string
	zone      string
	network   networkRef
	multizone bool
	// stackType names the IP families in order: IPV4, IPV6, IPV4_IPV6 or IPV6_IPV4.
	stackType    string
	podRangeName string
	endpoint     string
	tokenURL     string
	tokenBody    string
}

// globalSection is the one section in the cloud config of cloud-provider-gcp.
type globalSection struct {
	Project        string `gcfg:"project-id"`
	NetworkProject string `gcfg:"network-project-id"`
	Network        string `gcfg:"network-name"`
	Zone           string `gcfg:"local-zone"`
	Multizone      bool   `gcfg:"multizone"`
	Regional       bool   `gcfg:"regional"`
	StackType      string `gcfg:"stack-type"`
	SecondaryRange string `gcfg:"secondary-range-name"`
	Endpoint       string `gcfg:"api-endpoint"`
	TokenURL       string `gcfg:"token-url"`
	TokenBody      string `gcfg:"token-body"`

	// These are accepted, and have no effect.
	Subnetwork           []string `gcfg:"subnetwork-name"`
	InstancePrefix       []string `gcfg:"node-instance-prefix"`
	NodeTags             []string `gcfg:"node-tags"`
	ContainerEndpoint    []string `gcfg:"container-api-endpoint"`
	AlphaFeatures        []string `gcfg:"alpha-features"`
	InstanceGroupsPrefix []string `gcfg:"external-instance-groups-prefix"`
	FirewallManagement   []string `gcfg:"firewall-rules-management"` // OpenShift writes it.
}

// readCloudConfig reads the cloud config, which is optional.
func readCloudConfig(path string, content []byte) (s cloudConfig, warnings []string, err error) {
	var config struct{ Global globalSection }
	file, err := cloudconfig.Read(path, content, &config)
	if err != nil {
		return s, nil, err
	}
	g := config.Global
	if g.TokenURL == "nil" { // It asks for default credentials, which are our default.
		g.TokenURL = ""
	}
	s = cloudConfig{
		project: g.Project, zone: g.Zone, multizone: g.Multizone || g.Regional,
		stackType: strings.ToUpper(g.StackType), podRangeName: g.SecondaryRange,
		endpoint: apiPath.ReplaceAllString(cmp.Or(g.Endpoint, defaultEndpoint), ""), tokenURL: g.TokenURL, tokenBody: g.TokenBody,
	}
	if s.network, err = g.networkRef(file); err == nil {
		err = g.check(file)
	}
	return s, file.Warnings, err
}

func (g globalSection) check(file *cloudconfig.File) error {
	const notProject = "is not a project: give its ID, such as my-project, or its number"
	for _, key := range []struct {
		name, value string
		valid       bool
		problem     string
	}{
		{"project-id", g.Project, legalProject(g.Project), notProject},
		{"network-project-id", g.NetworkProject, legalProject(g.NetworkProject), notProject},
		{"local-zone", g.Zone, legalName(g.Zone) && regionOf(g.Zone) != "", "is not a zone: give one such as us-central1-a"},
		{"api-endpoint", g.Endpoint, cloudconfig.IsWebAddress(g.Endpoint), "is not a URL: give one such as " + defaultEndpoint + "/compute/v1/"},
		{"token-url", g.TokenURL, cloudconfig.IsWebAddress(g.TokenURL), "is not a URL: give one that starts with https://, or nil for default credentials"},
	} {
		if key.value != "" && !key.valid {
			return file.Errorf("global", key.name, "%.100q %s", key.value, key.problem)
		}
	}
	return nil
}

func (g globalSection) networkRef(file *cloudconfig.File) (networkRef, error) {
	ref := networkRef{project: g.NetworkProject, name: g.Network}
	var linked string
	if match := networkLink.FindStringSubmatch(ref.name); match != nil {
		linked, ref.name = match[1], match[2]
	}
	if g.Network != "" && !legalName(ref.name) || linked != "" && !legalProject(linked) {
		return ref, file.Errorf("global", "network-name",
			"%.100q is not a network: give its name, or a URL that ends in projects/PROJECT/global/networks/NAME", g.Network)
	}
	switch {
	case linked == "" || linked == ref.project:
	case ref.project == "" || projectNumber.MatchString(ref.project):
		ref.project = linked
	case !projectNumber.MatchString(linked):
		return ref, file.Errorf("global", "network-name",
			"the network is in project %s, but network-project-id is %.100q: make the two agree", linked, g.NetworkProject)
	}
	return ref, nil
}
