package mockcloud_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestEnvironmentDropsInheritedSettings(t *testing.T) {
	inherited := []string{
		"AWS_PROFILE", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_ACCESS_KEY_ID",
		"GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_HOST", "CLOUDSDK_CONFIG", "https_proxy", "NO_PROXY", "HOME",
	}
	for _, name := range inherited {
		t.Setenv(name, "inherited")
	}
	t.Setenv("HOMEBREW_PREFIX", "kept")
	cloud := mockcloud.New(t, mockcloud.GCE)
	check := func(t *testing.T, environment []string) {
		t.Helper()
		if i := slices.IndexFunc(environment, func(entry string) bool { return strings.HasSuffix(entry, "=inherited") }); i >= 0 {
			t.Errorf("%s is still there", environment[i])
		}
		for _, want := range []string{"HOMEBREW_PREFIX=kept", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + cloud.URL(), "HTTPS_PROXY=" + cloud.URL()} {
			if !slices.Contains(environment, want) {
				t.Errorf("%s is missing", want)
			}
		}
	}
	check(t, cloud.Environ())
	t.Run("in process", func(t *testing.T) {
		cloud.Setenv(t)
		check(t, os.Environ())
	})
	if os.Getenv("AWS_PROFILE") != "inherited" {
		t.Error("the environment was not put back")
	}
}

func TestProxyForwardsNothing(t *testing.T) {
	cloud := mockcloud.New(t, mockcloud.AWS)
	beyond := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request got through") }))
	defer beyond.Close()
	proxy, err := url.Parse(cloud.URL())
	if err != nil {
		t.Fatal(err)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, beyond.URL, http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Transport{Proxy: http.ProxyURL(proxy)}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if strays := cloud.Calls(mockcloud.Stray); response.StatusCode != http.StatusForbidden || len(strays) != 1 || strays[0].Path != request.Host {
		t.Errorf("status %d, logged %+v", response.StatusCode, strays)
	}
}
