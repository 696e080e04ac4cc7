package discovery

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/gcfg.v1"
)

const steeringConfig = `; Written by a tool.
[Global]
Region = "us-east-1" # Virginia
RouteTableID = rtb-1, rtb-2
roleArn = arn:aws:iam::111111111111:role/admin
token-url = https://tokens.example/
TOKEN-BODY = "hunter2"
api-endpoint = https://compute.example/
some-later-key = https://later.example/
multizone
[ServiceOverride "1"]
Service = ec2
Region = eu-west-1
URL = https://ec2.example/
`

func TestFilterKeepsOnlyHarmlessKeysOnTheirLines(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(steeringConfig)
	if err != nil {
		t.Fatal(err)
	}
	const want = `[global]

Region="us-east-1"
RouteTableID="rtb-1, rtb-2"
Multizone="true"`
	for name, text := range map[string]string{
		"LF": steeringConfig, "CRLF": strings.ReplaceAll(steeringConfig, "\n", "\r\n"), "CR": strings.ReplaceAll(steeringConfig, "\n", "\r"),
		"UTF-8 with a mark": "\ufeff" + steeringConfig, "UTF-16": utf16, "pasted spaces": strings.ReplaceAll(steeringConfig, " ", "\u00a0"),
	} {
		got, leftOut, err := FilterCloudConfig("f", []byte(text))
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
		if want := []string{"RoleARN", "token-url", "api-endpoint", "ServiceOverride"}; !slices.Equal(leftOut, want) {
			t.Errorf("%s: left out %q, want %q", name, leftOut, want)
		}
	}
}

func TestFilterKeepsWhatTheValuesMean(t *testing.T) {
	got, leftOut, err := FilterCloudConfig("f", []byte(`[Global]
NodeIPFamilies = ipv6
NodeIPFamilies = ipv4
KubernetesClusterID = "a#b \"c\""
VPC = "vpc-1\ntoken-url = x"
token-url = nil`))
	const want = `[global]

NodeIPFamilies="ipv6,ipv4"
KubernetesClusterID="a#b \"c\""
VPC="vpc-1\ntoken-url = x"`
	if string(got) != want || leftOut != nil || err != nil {
		t.Errorf("got %q, %q, %v; want %q", got, leftOut, err, want)
	}
}

// Whatever goes in, the vendors' own parser finds no key in the result that steers credentials.
func FuzzFilterLetsNothingSteer(f *testing.F) {
	for _, seed := range []string{
		steeringConfig, "[global]\nVPC = vpc-1\ufefftoken-url = x", "[global] token-url = x", "[global]\nvpc = a token-url = x", "[global]\nvpc = \"a\\\ntoken-url = x\"",
		"[global]\nvpc = a ;\rtoken-url = x", "[global]\n\ufeffRoleARN = x", "[ ServiceOverride \"global\" ]\nRegion = x", "[global \"x\"]\nRoleARN=x",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		filtered, _, err := FilterCloudConfig("f", data)
		if err != nil {
			return
		}
		var steering struct {
			Global struct {
				RoleARN, SourceARN string
				TokenURL           string `gcfg:"token-url"`
				TokenBody          string `gcfg:"token-body"`
				Endpoint           string `gcfg:"api-endpoint"`
			}
			ServiceOverride map[string]*struct{ Region, URL string }
		}
		if err := gcfg.FatalOnly(gcfg.ReadStringInto(&steering, string(filtered))); err == nil && !reflect.ValueOf(steering).IsZero() {
			t.Errorf("%q became %q, which reads as %+v", data, filtered, steering)
		}
	})
}
