package gce

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	"github.com/routegate/routegate/internal/ini"
)

const defaultEndpoint = "https://compute.googleapis.com"

var (
	// apiPath is the end of the vendor's api-endpoint, which the SDK adds by itself.
	apiPath     = regexp.MustCompile(`(/compute/[a-z0-9_]+(/projects)?)?/*$`)
	networkLink = regexp.MustCompile(`(?:^|/)(?:projects/([^/]+)/(?:global/)?|^global/)networks/([^/]*)$`)
)

// settings are the cloud config, checked. What it leaves out is empty.
type settings struct {
	project   string
	zone      string
	network   networkRef
	multizone bool
	ipv6First bool
	endpoint  string
	tokenURL  string
	tokenBody string
}

// configFile is the [global] section of the vendor's cloud config.
type configFile struct {
	project, networkProject, network, zone ini.Value
	multizone, regional, stackType         ini.Value
	endpoint, tokenURL, tokenBody          ini.Value
}

func (f *configFile) section() ini.Section {
	return ini.Plain("global",
		ini.One("project-id", &f.project),
		ini.One("network-project-id", &f.networkProject),
		ini.One("network-name", &f.network),
		ini.One("local-zone", &f.zone),
		ini.One("multizone", &f.multizone),
		ini.One("regional", &f.regional),
		ini.One("stack-type", &f.stackType),
		ini.One("api-endpoint", &f.endpoint),
		ini.One("token-url", &f.tokenURL),
		ini.Secret("token-body", &f.tokenBody),
		ini.Ignored("subnetwork-name", "secondary-range-name", "node-instance-prefix", "node-tags",
			"container-api-endpoint", "alpha-features", "external-instance-groups-prefix"),
	)
}

// readSettings reads the cloud config, which is optional.
func readSettings(path string) (s settings, warnings []string, err error) {
	var file configFile
	if path != "" {
		warnings, err = ini.Read(path, file.section())
	}
	if _, unreadable := errors.AsType[syscall.Errno](err); unreadable {
		return s, nil, fmt.Errorf("cloud config %w: point --cloud-config at a readable file, or leave it out on a GCE VM", err)
	}
	if err == nil {
		s, err = file.settings()
	}
	return s, warnings, err
}

func (f *configFile) settings() (settings, error) {
	s := settings{project: f.project.Text, zone: f.zone.Text, tokenBody: f.tokenBody.Text}
	for _, project := range []ini.Value{f.project, f.networkProject} {
		if project.IsSet() && !legalProject(project.Text) {
			return s, project.Errorf("%s is not a project: give its ID, such as my-project, or its number", project)
		}
	}
	if f.zone.IsSet() && (!legalName(s.zone) || regionOf(s.zone) == "") {
		return s, f.zone.Errorf("%s is not a zone: give one such as us-central1-a", f.zone)
	}
	for _, flag := range []ini.Value{f.multizone, f.regional} {
		on, err := flag.Bool()
		if err != nil {
			return s, err
		}
		s.multizone = s.multizone || on
	}
	s.ipv6First = strings.EqualFold(f.stackType.Text, "IPV6")

	s.endpoint = defaultEndpoint
	if f.endpoint.IsSet() {
		if !isWebAddress(f.endpoint.Text) {
			return s, f.endpoint.Errorf("%s is not a URL: give one such as %s/compute/v1/", f.endpoint, defaultEndpoint)
		}
		s.endpoint = apiPath.ReplaceAllString(f.endpoint.Text, "")
	}
	// The vendor's word for default credentials, which are our default.
	if f.tokenURL.IsSet() && f.tokenURL.Text != "nil" {
		if !isWebAddress(f.tokenURL.Text) {
			return s, f.tokenURL.Errorf("%s is not a URL: give one that starts with https://, or nil for default credentials", f.tokenURL)
		}
		s.tokenURL = f.tokenURL.Text
	}
	var err error
	s.network, err = f.networkRef()
	return s, err
}

func (f *configFile) networkRef() (networkRef, error) {
	ref := networkRef{project: f.networkProject.Text, name: f.network.Text}
	var linked string
	if match := networkLink.FindStringSubmatch(ref.name); match != nil {
		linked, ref.name = match[1], match[2]
	}
	if f.network.IsSet() && !legalName(ref.name) || linked != "" && !legalProject(linked) {
		return ref, f.network.Errorf("%s is not a network: give its name, or a URL that ends in projects/PROJECT/global/networks/NAME", f.network)
	}
	switch {
	case linked == "" || linked == ref.project:
	case ref.project == "" || projectNumber.MatchString(ref.project):
		ref.project = linked
	case !projectNumber.MatchString(linked):
		return ref, f.network.Errorf("the network is in project %s, but network-project-id is %s: make the two agree", linked, f.networkProject)
	}
	return ref, nil
}

func isWebAddress(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
}
