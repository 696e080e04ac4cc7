package gce

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/routegate/routegate/internal/testing/memcap"
	"github.com/routegate/routegate/pkg/providers"
)

func TestAnswersAreBoundedInMemory(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit+",", 15<<20/(len(unit)+1)) + unit }
	const id = "mock-project/us-central1-a/node-a"
	listRoutes := func(ctx context.Context, c *cloud) error { return errorOf(c.ListRoutes(ctx)) }
	listVMs := func(ctx context.Context, c *cloud) error { return c.ListVMs(ctx, []providers.VMID{id})[id].Err }
	getVM := func(ctx context.Context, c *cloud) error { return c.GetVMs(ctx, []providers.VMID{id})[id].Err }
	for name, tc := range map[string]struct {
		fields string
		read   func(context.Context, *cloud) error
	}{
		"empty routes":       {`"items":[` + fill("{}") + `]`, listRoutes},
		"empty instances":    {`"items":{"zones/a":{"instances":[` + fill("{}") + `]}}`, listVMs},
		"empty strings":      {`"unreachables":[` + fill(`""`) + `]`, listVMs},
		"empty interfaces":   {`"networkInterfaces":[` + fill("{}") + `]`, getVM},
		"endless full pages": {`"nextPageToken":"more","items":{"zones/a":{"instances":[` + strings.Repeat("{},", 90_000) + `{}]}}`, listVMs},
	} {
		t.Run(name, func(t *testing.T) {
			w, body := newWorld(t), `{"kind":"compute#any",`+tc.fields+"}"
			w.cloud.api.endpoint = w.serve(func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, body) }).URL
			memcap.Run(t, 256, func(ctx context.Context) {
				wantError(t, tc.read(ctx, w.cloud), providers.ErrTransient, "over the limit")
			})
		})
	}
}
