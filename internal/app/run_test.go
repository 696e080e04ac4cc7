package app

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/record"

	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/pkg/providers"
)

func init() {
	providers.Register("test", func(context.Context, providers.Config) (providers.Cloud, error) { return nil, providers.ErrUnsupported })
}

func newTestManager(t *testing.T, args ...string) *manager {
	t.Helper()
	options, err := config.New()
	if err != nil {
		t.Fatal(err)
	}
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, section := range options.Sections.FlagSets {
		fs.AddFlagSet(section)
	}
	if err := fs.Parse(append(args, "--cloud-provider=test", "--cluster-cidr=10.244.0.0/16")); err != nil {
		t.Fatal(err)
	}
	settings, err := options.Settings()
	if err != nil {
		t.Fatal(err)
	}
	return &manager{options: options, settings: settings}
}

func TestCloudThatCannotBeOpened(t *testing.T) {
	untagged := errors.New("this host has no cluster tag")
	for name, tc := range map[string]struct {
		gate  string
		err   error
		event string
	}{
		"a wrong config stops the manager":     {"enforce", untagged, ""},
		"but not while it is there to release": {"observe", untagged, "Warning CloudReadFailed"},
		"a denial is waited out":               {"enforce", providers.Classify(providers.ErrDenied, errors.New("no permission")), "Warning PermissionDenied"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTestManager(t, "--gate="+tc.gate)
			m.settings.Factory = func(context.Context, providers.Config) (providers.Cloud, error) { return nil, tc.err }
			synctest.Test(t, func(t *testing.T) {
				events := record.NewFakeRecorder(100)
				m.recorder.EventRecorder = events
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err := m.connect(ctx)
				if waited := ctx.Err() != nil; waited != (tc.event != "") || err == nil {
					t.Fatalf("connect returned %v; waited = %t", err, waited)
				}
				if tc.event == "" {
					return
				}
				if event := <-events.Events; !strings.HasPrefix(event, tc.event) || !strings.Contains(event, tc.err.Error()) {
					t.Errorf("event = %q, want %s with the cause", event, tc.event)
				}
			})
		})
	}
}

func TestManagerStartsWhileItsAPIServerIsDown(t *testing.T) {
	down := httptest.NewServer(http.NotFoundHandler())
	down.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: " + down.URL + "}}]}"
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	m := newTestManager(t, "--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig)
	port := httptest.NewUnstartedServer(nil)
	defer port.Close()
	m.options.Stock.SecureServing.Listener = port.Listener
	if _, err := m.options.Manager(); err != nil {
		t.Error(err)
	}
}
