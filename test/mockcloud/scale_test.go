package mockcloud_test

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

// BenchmarkLargeCloud shows what the mock takes from a program that it shares cores with.
func BenchmarkLargeCloud(b *testing.B) {
	for kind, paths := range map[mockcloud.Kind][2]string{
		mockcloud.AWS: {"/?Action=DescribeRouteTables", "/?Action=DescribeInstances&MaxResults=500"},
		mockcloud.GCE: {"/compute/v1/projects/mock-project/global/routes", "/compute/v1/projects/mock-project/aggregated/instances"},
	} {
		cloud := mockcloud.New(b, kind)
		cloud.SetRateLimits(nil)
		var last mockcloud.Route
		for i := range 2000 {
			last = mockcloud.Route{
				Destination: netip.PrefixFrom(netip.AddrFrom4([4]byte{100, byte(64 + i>>8), byte(i), 0}), 24),
				VM:          cloud.AddVM(mockcloud.VM{Forwarding: true}).Name,
			}
			cloud.AddRoute(last)
		}
		b.Run(string(kind)+"/oracle", func(b *testing.B) {
			for b.Loop() {
				if _, routed := cloud.Routed(last.VM, last.Destination); !routed {
					b.Fatal("not routed")
				}
			}
		})
		for i, name := range []string{"page of routes", "page of VMs"} {
			b.Run(string(kind)+"/"+name, func(b *testing.B) {
				for b.Loop() {
					fetch(b, cloud.URL()+paths[i])
				}
			})
		}
	}
}

func fetch(b *testing.B, url string) {
	request, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, url, strings.NewReader(""))
	request.Header.Set("Authorization", "Bearer key")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
		b.Fatal(response.Status, err)
	}
}
