package aws

import (
	"errors"
	"strings"
	"testing"

	"github.com/routegate/routegate/pkg/providers"
)

var providerIDZones = map[string]string{
	"aws:///us-east-1a/i-0abc":       "us-east-1a",
	"aws://us-east-1a/i-0abc":        "us-east-1a",
	"aws:///us-west-2-lax-1a/i-0abc": "us-west-2-lax-1a",
	"AWS:///us-east-1a/i-0abc/":      "us-east-1a",
	"aws:////i-0abc":                 "",
	"aws:///i-0abc":                  "",
	"aws:///some/path/i-0abc":        "",
	"i-0abc":                         "",
}

func TestEverySpellingOfAProviderIDGivesOneID(t *testing.T) {
	for providerID, want := range providerIDZones {
		if id, zone, err := parseProviderID(providerID); id != "i-0abc" || zone != want || err != nil {
			t.Errorf("%s = %q in %q, %v; want i-0abc in %q", providerID, id, zone, err, want)
		}
	}
}

func TestProviderIDsThatNameNoInstance(t *testing.T) {
	for providerID, class := range map[string]error{
		"":                                       providers.ErrNotFound,
		"gce://project/zone/i-0abc":              providers.ErrForeign,
		"eks-hybrid:///us-east-1/red/i-0abc":     providers.ErrForeign,
		"aws:///us-east-1a/1/fargate-ip-1-2-3-4": providers.ErrForeign,
		"fargate-ip-1-2-3-4":                     providers.ErrForeign,
		"aws://":                                 nil,
		"aws:///us-east-1a/":                     nil,
		"aws:///us-east-1a/i-":                   nil,
		"aws:///us-east-1a/i-*":                  nil,
		"aws:///us-east-1a/i-0abc\n":             nil,
		"aws:/us-east-1a/i-0abc":                 nil,
		"://i-0abc":                              nil,
		"node-1":                                 nil,
	} {
		_, _, err := parseProviderID(providerID)
		wantError(t, err, class, "provider ID")
	}
}

func FuzzProviderID(f *testing.F) {
	for providerID := range providerIDZones {
		f.Add(providerID)
	}
	f.Fuzz(func(t *testing.T, providerID string) {
		id, zone, err := parseProviderID(providerID)
		if err != nil {
			if id != "" || strings.Contains(err.Error(), "\n") || errors.Is(err, providers.ErrNotFound) != (providerID == "") {
				t.Errorf("%q = %q, %q", providerID, id, err)
			}
			return
		}
		if !strings.Contains(providerID, string(id)) || strings.ContainsAny(string(id), `*?\/ `) {
			t.Errorf("%q = %q, which is not safe to send", providerID, id)
		}
		if again, _, err := parseProviderID("aws:///" + zone + "/" + string(id)); again != id {
			t.Errorf("%q reads back as %q, %v", id, again, err)
		}
	})
}
