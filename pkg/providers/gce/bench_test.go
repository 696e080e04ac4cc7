package gce

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

// replay sends each request once, so that the mock's own work is not measured.
type replay struct {
	next    http.RoundTripper
	replies map[string][]byte
}

func (r replay) RoundTrip(req *http.Request) (*http.Response, error) {
	key := req.URL.String()
	if r.replies[key] == nil {
		resp, err := r.next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		defer func() { _ = resp.Body.Close() }()
		if r.replies[key], err = io.ReadAll(resp.Body); err != nil {
			return nil, err
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(r.replies[key]))}, nil
}

// BenchmarkRound is one period's reads in a cluster of 2,000 nodes.
func BenchmarkRound(b *testing.B) {
	mock := mockcloud.New(b, mockcloud.GCE)
	mock.Setenv(b)
	file := filepath.Join(b.TempDir(), "gce.conf")
	if err := os.WriteFile(file, []byte(mock.Config()), 0o600); err != nil {
		b.Fatal(err)
	}
	opened, err := New(b.Context(), providers.Config{File: file, ClusterName: "mock"})
	if err != nil {
		b.Fatal(err)
	}
	c := opened.(*cloud)
	c.api.transport, c.api.lists = replay{c.api.transport, map[string][]byte{}}, pace.New(1e9, 1)
	ids := make([]providers.VMID, 2000)
	for i := range ids {
		vm := mock.AddVM(mockcloud.VM{Name: fmt.Sprintf("pool-%08x", uint32(i)*2654435761), Forwarding: true})
		mock.AddRoute(vendorRoute(fmt.Sprintf("mock-%08x%s", i, uidA[8:]), vm.Name, nthRange(i)))
		ids[i] = instanceRef{vm.Project, vm.Zone, vm.Name}.id()
	}
	for name, read := range map[string]func() error{
		"ListVMs":    func() error { return c.ListVMs(b.Context(), ids)[ids[0]].Err },
		"ListRoutes": func() error { return errorOf(c.ListRoutes(b.Context())) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			err := read()
			for b.Loop() && err == nil {
				err = read()
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
