package gce

import (
	"cmp"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

func TestConfigKeys(t *testing.T) {
	for config, want := range map[string]cloudConfig{
		"": {},
		"Project-ID = web\r\nNETWORK-NAME = \"vpc\" ; ours\r\nlocal-zone=us-east1-b\r\nregional\r\nstack-type = IPV6": {
			project: "web", network: networkRef{name: "vpc"}, zone: "us-east1-b", multizone: true, stackType: "IPV6",
		},
		"node-tags = a\nnode-tags = b\nsubnetwork-name = s\nnode-instance-prefix = p\nalpha-features = x\ntoken-url = nil\nfirewall-rules-management = Disabled": {},
		"network-name = https://www.googleapis.com/compute/v1/projects/host/global/networks/vpc":                                                                 {network: networkRef{"host", "vpc"}},
		"network-name = projects/123/networks/vpc\nnetwork-project-id = host":                                                                                    {network: networkRef{"host", "vpc"}},
		"network-name = global/networks/vpc":                              {network: networkRef{name: "vpc"}},
		"api-endpoint = https://compute.example/compute/beta/":            {endpoint: "https://compute.example"},
		"api-endpoint = https://proxy.example/gce/compute/v1":             {endpoint: "https://proxy.example/gce"},
		"token-url = https://t.example/t\ntoken-body = \"{\\\"a\\\":1}\"": {tokenURL: "https://t.example/t", tokenBody: `{"a":1}`},
	} {
		want.endpoint = cmp.Or(want.endpoint, defaultEndpoint)
		got, warnings, err := readCloudConfig(writeFile(t, "gce.conf", "\ufeff[Global]\n"+config), nil)
		if got != want || len(warnings) > 0 || err != nil {
			t.Errorf("%q gives %+v, %q, %v, want %+v", config, got, warnings, err, want)
		}
	}
}

func TestUnknownKeyWarnsAndLosesNothing(t *testing.T) {
	got, warnings, err := readCloudConfig(writeFile(t, "gce.conf", "[global]\nnetwork-nam = vpc\nproject-id = web\n"), nil)
	if err != nil || got.project != "web" || len(warnings) != 1 || !strings.Contains(warnings[0], `"network-nam" is unknown`) {
		t.Errorf("cloudConfig = %+v, %q, %v", got, warnings, err)
	}
}

func TestBadConfigStopsTheManager(t *testing.T) {
	w := newWorld(t)
	for lines, phrases := range map[string][]string{
		"project-id = My Project":                    {"gce.conf:2", "project-id", "give its ID"},
		"project-id = web-#1\nnetwork-name = vpc-#1": {"gce.conf:", "unquoted #"},
		"network-name = a/b":                         {"network-name", "give its name"},
		"local-zone = Iowa":                          {"local-zone", "such as"},
		"multizone = maybe":                          {"multizone", "bool `maybe`"},
		"api-endpoint = compute":                     {"api-endpoint", "not a URL"},
		"token-url = none":                           {"token-url", "nil"},
		"what is this":                               {"gce.conf:2", "key = value"},
		"network-project-id = a\nnetwork-name = projects/b/global/networks/n": {"gce.conf:3", "make the two agree"},
	} {
		_, err := w.open("mock", "[global]\n"+lines)
		wantError(t, err, nil, phrases...)
	}
	_, err := New(t.Context(), providers.Config{ClusterName: "mock", File: filepath.Join(t.TempDir(), "absent.conf")})
	wantError(t, err, nil, "absent.conf", "--cloud-config")
	w.wantCalls(mockcloud.API, 0)
}

func TestClusterNameMustSuitARoute(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"", "Prod", "1st", "k8s.example.com", "my_cluster", "prod\n"} {
		_, err := w.open(name, w.mock.Config())
		wantError(t, err, nil, "--cluster-name")

		routesOff := providers.Config{ClusterName: name, File: writeFile(t, "gce.conf", w.mock.Config())}
		if _, err := New(t.Context(), routesOff); err != nil {
			t.Errorf("with routes off, %q gives %v", name, err)
		}
	}
	// As with the vendor's manager, only the first 26 bytes matter.
	w.reopen("abcdefghijklmnopqrstuvwxyz.Example", w.mock.Config())
}

func TestFactoryIsRegisteredAndMakesNoCall(t *testing.T) {
	w := newWorld(t)
	factory, err := providers.Lookup("gce")
	w.must(err)
	opened, err := factory(t.Context(), providers.Config{File: writeFile(t, "gce.conf", w.config("project-id = web", "network-name = vpc"))})
	w.must(err)
	w.wantCalls(mockcloud.API, 0)
	w.wantCalls(mockcloud.Metadata, 0)
	if traits := opened.Traits(); !traits.Multipath || traits.EnablesForwarding {
		t.Errorf("traits = %+v", traits)
	}
}

func TestMetadataFillsInTheConfig(t *testing.T) {
	w := newWorld(t)
	w.mock.SetMetadataVM(w.mock.AddVM(mockcloud.VM{Zone: "us-central1-b"}).Name)
	w.reopen("mock", w.config())
	if c := w.cloud; c.project != "mock-project" || c.zone != "us-central1-b" || c.network != (networkRef{"mock-project", "mock-network"}) {
		t.Errorf("config = %+v", c.cloudConfig)
	}
}

func TestMetadataThatCannotFillInTheConfig(t *testing.T) {
	w := newWorld(t)
	w.dropMetadata()
	_, err := w.open("mock", w.config())
	wantError(t, err, providers.ErrTransient, "set project-id")

	// Workload Identity's metadata server knows no network.
	w.serveMetadata(http.NotFound)
	_, err = w.open("mock", w.config("project-id = web"))
	wantError(t, err, nil, "set network-name")
}

func TestZoneIsNotGivenUpAfterOneFailedRequest(t *testing.T) {
	w := newWorld(t)
	w.serveMetadata(func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/zone") {
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = rw.Write([]byte("web"))
	})
	_, err := w.open("mock", w.config("network-name = vpc", "network-project-id = web"))
	wantError(t, err, providers.ErrTransient, "instance/zone")
}

func TestProjectNumberInTheConfig(t *testing.T) {
	w := newWorld(t)
	w.mock.SetMetadataVM(w.mock.AddVM(mockcloud.VM{Name: "node-a"}).Name)
	number, err := newMetadataClient().NumericProjectIDWithContext(t.Context())
	w.must(err)
	config := w.config("project-id = "+number, "network-name = mock-network")

	outage := w.mock.Inject(mockcloud.Fault{Fail: mockcloud.Disconnect})
	_, err = w.open("mock", config)
	wantError(t, err, providers.ErrTransient, "projects.get")
	outage.Lift()

	w.reopen("mock", config)
	if answer := w.find("node-a"); answer.VM.ProviderID != "gce://mock-project/us-central1-a/node-a" || answer.VM.Unroutable != "" {
		t.Errorf("FindVMs = %+v", answer)
	}
}

func TestSharedVPCsHostProjectIsDiscovered(t *testing.T) {
	w := newSharedWorld(t)
	self := w.addNode("node-a")
	w.mock.SetMetadataVM("node-a")
	w.mock.Allow("compute.instances.get")
	shared := networkRef{"host-project", "shared"}
	for line, want := range map[string]networkRef{
		"": shared, "network-name = shared": shared, "project-id = mock-project": shared,
		"network-name = mock-network": {"mock-project", "mock-network"},
		"network-project-id = other":  {"other", "shared"},
	} {
		w.reopen("mock", w.config(line))
		if w.cloud.network != want {
			t.Errorf("with %q the network is %v, want %v", line, w.cloud.network, want)
		}
		config := providers.Config{File: writeFile(t, "gce.conf", w.config(line)), ProviderID: self.ProviderID}
		w.mock.ResetCalls()
		opened, err := New(t.Context(), config)
		w.must(err)
		if c := opened.(*cloud); c.network != want || c.project != "mock-project" {
			t.Errorf("with %q and a provider ID the config is %+v, want the network %v", line, c.cloudConfig, want)
		}
		if asked := w.mock.Count(mockcloud.Metadata); asked > 1 {
			t.Errorf("with a provider ID, the metadata server was asked %d times, and not just for a token", asked)
		}
	}
}
