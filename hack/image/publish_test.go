package main

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestEachPlatformCanBePulledAfterAPush(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o := options{version: "v1.2.3", repository: server.Listener.Addr().String() + "/routegate"}
	platforms := []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}

	var images []v1.Image
	for _, platform := range platforms {
		image, err := assemble(o, platform, []byte(platform.Architecture))
		check(t, err)
		images = append(images, image)
	}
	index, err := indexOf(images)
	check(t, err)
	publish, err := destination(o)
	check(t, err)
	check(t, publish(index))

	tag, err := name.NewTag(o.repository + ":v1.2.3")
	check(t, err)
	for _, platform := range platforms {
		pulled, err := remote.Image(tag, remote.WithPlatform(platform))
		check(t, err)
		check(t, validate.Image(pulled))
		config, err := pulled.ConfigFile()
		check(t, err)
		if config.Architecture != platform.Architecture {
			t.Errorf("pulling for %s gave an image for %s", platform, config.Architecture)
		}
	}
}

func TestARepositoryMustNameItsRegistry(t *testing.T) {
	if _, err := destination(options{version: "v1", repository: "routegate"}); err == nil || !strings.Contains(err.Error(), "name a registry") {
		t.Errorf("a bare name: %v, want advice to name a registry", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
