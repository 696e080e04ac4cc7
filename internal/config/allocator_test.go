package config

import (
	"fmt"
	"strings"
	"testing"
)

const allocator = "--allocate-node-cidrs --cidr-allocator-type=RoutegateAllocator "

func TestAllocatorsPools(t *testing.T) {
	for line, want := range map[string]string{
		allocator: "[{[10.244.0.0/16] 24 []}]",
		allocator + "--node-cidr-mask-size=26 --service-cluster-ip-range=10.244.0.1/24":       "[{[10.244.0.0/16] 26 [10.244.0.0/24]}]",
		allocator + "--cluster-cidr=fd00::/56,10.1.0.0/16,10.2.0.0/16":                        "[{[fd00::/56] 64 []} {[10.1.0.0/16 10.2.0.0/16] 24 []}]",
		allocator + "--cluster-cidr=10.1.0.0/16,fd00::/104 --node-cidr-mask-size-ipv6=120":    "[{[10.1.0.0/16] 24 []} {[fd00::/104] 120 []}]",
		allocator + "--configure-cloud-routes=false --node-cidr-mask-size-ipv4=25":            "[{[10.244.0.0/16] 25 []}]",
		allocator + "--controllers=route,nodeipam":                                            "[{[10.244.0.0/16] 24 []}]",
		allocator + "--controllers=route":                                                     "[]",
		"--cidr-allocator-type=RoutegateAllocator":                                            "[]",
		"--allocate-node-cidrs --node-cidr-mask-size=24":                                      "[]",
		"--allocate-node-cidrs --cidr-allocator-type=RangeAllocator --node-cidr-mask-size=99": "[]",
	} {
		options := parse(t, line)
		s, err := options.Settings()
		if err != nil {
			t.Fatal(line, err)
		}
		warnings := strings.Join(options.Warnings(), "\n")
		if got := fmt.Sprint(s.Pools); got != want || s.CloudPodCIDRs || strings.Contains(warnings, "llocator") != (want == "[]") {
			t.Errorf("%s: got %s, want %s; warnings:\n%s", line, got, want, warnings)
		}
	}
}

func TestAllocatorsBadFlagsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"--configure-cloud-routes=false --cluster-cidr=":                "--cluster-cidr is empty, so RoutegateAllocator",
		"--node-cidr-mask-size=8":                                       "set --node-cidr-mask-size to between 16 and 32",
		"--node-cidr-mask-size-ipv4=33":                                 "set --node-cidr-mask-size-ipv4 to between 16 and 32",
		"--node-cidr-mask-size-ipv4=-1":                                 "set --node-cidr-mask-size-ipv4",
		"--cluster-cidr=fd00::/112":                                     "set --node-cidr-mask-size-ipv6 to between 112 and 128",
		"--cluster-cidr=10.1.0.0/16,fd00::/56 --node-cidr-mask-size=24": "one IP family",
		"--node-cidr-mask-size=24 --node-cidr-mask-size-ipv4=25":        "stands alone",
		"--service-cluster-ip-range=10.96.0.0":                          "--service-cluster-ip-range",
	} {
		if _, err := parse(t, allocator+line).Settings(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAShadowAllocatesNothing(t *testing.T) {
	if s, err := parse(t, allocator+"--shadow").Settings(); err != nil || len(s.Pools) > 0 {
		t.Errorf("got %+v, %v", s, err)
	}
}
