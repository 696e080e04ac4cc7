package gce

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

const account = "routegate@mock-project.iam.gserviceaccount.com"

var privateKey = sync.OnceValue(func() []byte {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
})

// issuer hands out token-1, token-2 and so on, in every token server's format at once.
type issuer struct {
	issued, seconds, refusal atomic.Int32
}

func newIssuer(seconds int32) *issuer {
	i := &issuer{}
	i.seconds.Store(seconds)
	return i
}

// when serves the requests that are valid, and refuses the rest.
func (i *issuer) when(valid func(*http.Request) bool) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		status := int(i.refusal.Load())
		if !valid(r) {
			status = http.StatusBadRequest
		}
		if status != 0 {
			http.Error(rw, "{\n  \"error\": \"not for you\"\n}", status)
			return
		}
		seconds := i.seconds.Load()
		rw.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(rw, `{"access_token":"token-%d","accessToken":"token-%[1]d","token_type":"Bearer","expires_in":%d,"expireTime":%q}`,
			i.issued.Add(1), seconds, time.Now().Add(time.Duration(seconds)*time.Second).Format(time.RFC3339Nano))
	}
}

func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

func (w *world) useCredentials(json string) string {
	file := writeFile(w.T, "credentials.json", json)
	w.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	w.dropMetadata()
	return file
}

func (w *world) useFederation(tokenFile, stsURL, more string) string {
	return w.useCredentials(fmt.Sprintf(`{"type":"external_account","subject_token_type":"urn:ietf:params:oauth:token-type:jwt",
		"audience":"//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/hosting/providers/cluster",
		"token_url":%q,"credential_source":{"file":%q}%s}`, stsURL, tokenFile, more))
}

func (w *world) keyFile(i *issuer) string {
	server := w.serve(i.when(func(r *http.Request) bool { return strings.Count(r.FormValue("assertion"), ".") == 2 }))
	return fmt.Sprintf(`{"type":"service_account","client_email":%q,"private_key":%q,"token_uri":%q}`, account, privateKey(), server.URL)
}

func (w *world) useTokenURL(i *issuer, callerPrefix string) string {
	server := w.serve(i.when(func(r *http.Request) bool {
		return r.Method == http.MethodPost && bodyOf(r) == `{"cluster":"mock"}` && strings.HasPrefix(r.Header.Get("Authorization"), callerPrefix)
	}))
	w.reopen("mock", w.mock.Config()+"token-url = "+server.URL+"\n"+`token-body = "{\"cluster\":\"mock\"}"`)
	return server.URL
}

// sources each set up one kind of credentials, and return what an error must name.
var sources = map[string]func(*world, *issuer) string{
	"metadata": func(w *world, i *issuer) string {
		w.serveMetadata(i.when(func(r *http.Request) bool {
			return r.URL.Path == "/computeMetadata/v1/instance/service-accounts/default/token" && r.Header.Get("Metadata-Flavor") == "Google"
		}))
		return "metadata server"
	},
	"key file": func(w *world, i *issuer) string { return w.useCredentials(w.keyFile(i)) + " (" + account + ")" },
	"gcloud's file": func(w *world, i *issuer) string {
		folder := filepath.Join(os.Getenv("HOME"), ".config", "gcloud")
		w.must(os.MkdirAll(folder, 0o700))
		w.must(os.WriteFile(filepath.Join(folder, "application_default_credentials.json"), []byte(w.keyFile(i)), 0o600))
		return folder
	},
	"federation": func(w *world, i *issuer) string {
		sts := w.serve(i.when(func(r *http.Request) bool { return r.FormValue("subject_token") == "pod-token" }))
		w.useFederation(writeFile(w.T, "token", "pod-token"), sts.URL, "")
		return "workloadIdentityPools/hosting"
	},
	"federation with impersonation": func(w *world, i *issuer) string {
		sts := w.serve(newIssuer(3600).when(func(r *http.Request) bool { return r.FormValue("subject_token") == "pod-token" }))
		iam := w.serve(i.when(func(r *http.Request) bool { return strings.HasPrefix(r.Header.Get("Authorization"), "Bearer token-") }))
		w.useFederation(writeFile(w.T, "token", "pod-token"), sts.URL,
			fmt.Sprintf(`,"service_account_impersonation_url":"%s/v1/projects/-/serviceAccounts/%s:generateAccessToken"`, iam.URL, account))
		return "(" + account + ")"
	},
	"token-url": func(w *world, i *issuer) string { return w.useTokenURL(i, "Bearer ") },
	"token-url without a metadata server": func(w *world, i *issuer) string {
		w.serveMetadata(http.NotFound)
		return w.useTokenURL(i, "")
	},
}

// tokenInUse reads the routes, and returns the token that the cloud saw.
func (w *world) tokenInUse() (string, error) {
	if _, err := w.cloud.ListRoutes(w.Context()); err != nil {
		return "", err
	}
	calls := w.mock.Calls(mockcloud.API)
	return calls[len(calls)-1].Credential, nil
}

func (w *world) wantToken(want string) {
	w.Helper()
	if got, err := w.tokenInUse(); got != want {
		w.Fatalf("the cloud saw the token %q (%v), want %q", got, err, want)
	}
}

func eachSource(t *testing.T, seconds int32, test func(w *world, i *issuer, name string)) {
	for kind, use := range sources {
		t.Run(kind, func(t *testing.T) {
			w, i := newWorld(t), newIssuer(seconds)
			test(w, i, use(w, i))
			w.wantCalls(mockcloud.Stray, 0)
		})
	}
}

func TestTokenIsKeptUntilTheCloudRejectsIt(t *testing.T) {
	eachSource(t, 3600, func(w *world, _ *issuer, _ string) {
		w.wantToken("token-1")
		w.wantToken("token-1")
		w.mock.Inject(mockcloud.Fault{Credential: "token-1", Fail: mockcloud.Expired})
		w.wantToken("token-2")
	})
}

func TestTokenIsRenewedAheadOfItsExpiry(t *testing.T) {
	eachSource(t, 200, func(w *world, i *issuer, _ string) {
		w.wantToken("token-1")
		i.seconds.Store(3600)
		w.eventually("a new token is in use", func() bool {
			token, err := w.tokenInUse()
			w.must(err)
			return token != "token-1"
		})
	})
}

func TestExpiredTokenIsNotUsedAndWorkResumes(t *testing.T) {
	eachSource(t, 1, func(w *world, i *issuer, name string) {
		w.wantToken("token-1")
		i.refusal.Store(http.StatusForbidden)
		var err error
		w.eventually("the token expires", func() bool {
			_, err = w.tokenInUse()
			return err != nil
		})
		wantError(w, err, providers.ErrDenied, name, "not for you")
		wantError(w, w.get("mock-project/us-central1-a/gone").Err, providers.ErrDenied, name)

		i.refusal.Store(0)
		if token, err := w.tokenInUse(); err != nil || token == "token-1" {
			w.Errorf("the cloud saw the token %q (%v), want a new one", token, err)
		}
	})
}

func TestTokenServerOutageIsTransient(t *testing.T) {
	for _, kind := range []string{"key file", "federation", "token-url"} {
		t.Run(kind, func(t *testing.T) {
			w, i := newWorld(t), newIssuer(3600)
			name := sources[kind](w, i)
			i.refusal.Store(http.StatusServiceUnavailable)
			wantError(t, errorOf(w.tokenInUse()), providers.ErrTransient, name)
		})
	}
}

func TestCallLeavesAHungTokenServer(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	w.serveMetadata(func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	})
	if _, err := w.cloud.ListRoutes(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the context's", err)
	}
}

func TestNoCredentialsAtAll(t *testing.T) {
	w := newWorld(t)
	w.dropMetadata()
	wantError(t, errorOf(w.tokenInUse()), providers.ErrTransient, "GOOGLE_APPLICATION_CREDENTIALS")
	w.wantCalls(mockcloud.API, 0)
}

func TestMissingFilesAreNamedAndPickedUpLater(t *testing.T) {
	w := newWorld(t)
	absent := filepath.Join(t.TempDir(), "absent")
	w.Setenv("GOOGLE_APPLICATION_CREDENTIALS", absent)
	wantError(t, errorOf(w.tokenInUse()), providers.ErrDenied, absent)

	file := w.useCredentials("not JSON")
	wantError(t, errorOf(w.tokenInUse()), providers.ErrDenied, file)

	sts := w.serve(newIssuer(3600).when(func(r *http.Request) bool { return r.FormValue("subject_token") == "pod-token" }))
	w.useFederation(absent, sts.URL, "")
	wantError(t, errorOf(w.tokenInUse()), providers.ErrDenied, absent)
	w.wantCalls(mockcloud.API, 0)

	w.must(os.WriteFile(absent, []byte("pod-token"), 0o600))
	w.wantToken("token-1")
}

func TestRotatedKeyNeedsNoRestart(t *testing.T) {
	w, next := newWorld(t), newIssuer(3600)
	file := w.useCredentials(w.keyFile(newIssuer(3600)))
	w.wantToken("token-1")
	next.issued.Store(41)
	w.must(os.WriteFile(file, []byte(w.keyFile(next)), 0o600))
	w.mock.Inject(mockcloud.Fault{Credential: "token-1", Fail: mockcloud.Expired})
	w.wantToken("token-42")
}
