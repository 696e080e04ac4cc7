package gce

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

func TestIdentify(t *testing.T) {
	c := &cloud{cloudConfig: cloudConfig{project: "home"}}
	for providerID, want := range map[string]providers.VMID{
		"gce://home/us-central1-a/node-a":            "home/us-central1-a/node-a",
		"gce://123456/us-central1-a/node-a":          "home/us-central1-a/node-a",
		"gce://other/europe-west1-b/node-a":          "other/europe-west1-b/node-a",
		"gce://example.com:web/us-central1-a/node-a": "example.com:web/us-central1-a/node-a",
	} {
		if got, err := c.Identify("any", providerID); got != want || err != nil {
			t.Errorf("Identify(%q) = %q, %v, want %q", providerID, got, err, want)
		}
	}
	for providerID, class := range map[string]error{
		"":                          providers.ErrNotFound,
		"aws:///us-east-1a/i-0123":  providers.ErrForeign,
		"kind://docker/kind/worker": providers.ErrForeign,
		"node-a":                    nil,
		"gce://":                    nil,
		"gce:///zone-a/node-a":      nil,
		"gce://home/node-a":         nil,
		"gce://home/zone-a/a/b":     nil,
		"gce://home/zone-a/..":      nil,
		"gce://home/zone-a/a|.*":    nil,
		"gce://home/zone-a/a\n":     nil,
	} {
		_, err := c.Identify("any", providerID)
		wantError(t, err, class)
	}

	c.projectNumber = "123456"
	if got, _ := c.Identify("any", "gce://777/zone-a/node-a"); got != "777/zone-a/node-a" {
		t.Errorf("another project's number gives %q", got)
	}
}

func FuzzIdentify(f *testing.F) {
	for _, seed := range []string{"", "gce://home/zone-a/node-a", "gce://1/z/n", "gce://a.b:c/z/n", "gce://a/b/c/d", "aws:///i-1", "gce://\x00/\xff/"} {
		f.Add(seed)
	}
	c := &cloud{cloudConfig: cloudConfig{project: "home"}}
	safePath := regexp.MustCompile(`^projects/[a-z0-9][-a-z0-9.:]*/zones/[-a-z0-9]+/instances/[-a-z0-9]+$`)
	f.Fuzz(func(t *testing.T, providerID string) {
		id, err := c.Identify("node", providerID)
		if err != nil {
			if id != "" || len(err.Error()) > 2500 || strings.ContainsAny(err.Error(), "\n\x1b") ||
				errors.Is(err, providers.ErrNotFound) != (providerID == "") ||
				errors.Is(err, providers.ErrForeign) && strings.HasPrefix(providerID, scheme) {
				t.Fatalf("Identify = %q, %q", id, err)
			}
			return
		}
		ref := splitID(id)
		if again, err := c.Identify("node", scheme+string(id)); again != id || err != nil {
			t.Errorf("%q is not canonical: it gives %q, %v", id, again, err)
		}
		if !safePath.MatchString(ref.path()) || instanceAt("https://host/compute/v1/"+ref.path()) != ref {
			t.Errorf("the path %q does not name %q", ref.path(), id)
		}
	})
}

func TestLinksWithConfusingNames(t *testing.T) {
	for _, ref := range []instanceRef{{"zones", "zone-a", "projects"}, {"projects", "zones", "instances"}, {"my-projects", "z", "zones"}} {
		if got := instanceAt("https://host/my-projects/compute/v1/" + ref.path()); got != ref {
			t.Errorf("instanceAt(%q) = %v", ref.path(), got)
		}
	}
}

func TestNameFilter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[ab][-ab]{0,4}[ab]|[ab]`)
		names := rapid.SliceOfN(name, 1, 30).Draw(t, "names")
		pattern := compileFilter(nameFilter(names))
		for _, probe := range append(rapid.SliceOf(name).Draw(t, "probes"), names...) {
			if pattern.MatchString(probe) != slices.Contains(names, probe) {
				t.Fatalf("%s is wrong about %q", pattern, probe)
			}
		}
	})
}

func TestNameFilterWidensToFit(t *testing.T) {
	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprintf("prod-pool-%d-%08x", i%7, uint32(i)*2654435761))
	}
	filter := nameFilter(names)
	if len(filter) > patternLimit+len(`name eq "().*"`) {
		t.Errorf("the filter has %d bytes", len(filter))
	}
	pattern := compileFilter(filter)
	if missed := backend.Where(names, func(name string) bool { return !pattern.MatchString(name) }); len(missed) > 0 {
		t.Errorf("the filter misses %d names, such as %s", len(missed), missed[0])
	}
	if pattern.MatchString("prod-database-1") || pattern.MatchString("prod-pool-9-00000000") {
		t.Errorf("%s matches more than it must", pattern)
	}
}

func compileFilter(filter string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + strings.Trim(strings.TrimPrefix(filter, "name eq "), `"`) + ")$")
}
