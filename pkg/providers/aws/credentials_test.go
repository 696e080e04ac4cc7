package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	goodRole  = "arn:aws:iam::123456789012:role/routegate"
	wrongRole = "arn:aws:iam::123456789012:role/wrong"
	sourceARN = "arn:aws:eks:us-east-1:210987654321:cluster/red"
)

// tokenServer is STS and a container credentials endpoint. Its keys are ASIA1, ASIA2 and so on.
type tokenServer struct {
	*httptest.Server
	tokenFile string

	mu       sync.Mutex
	lifetime time.Duration
	token    string
	issued   int
	last     http.Header
}

func (f *fixture) newTokenServer() *tokenServer {
	s := &tokenServer{lifetime: time.Hour, token: "token-1", tokenFile: f.file("token", "token-1")}
	s.Server = httptest.NewServer(s)
	f.Cleanup(s.Close)
	f.Setenv("AWS_ENDPOINT_URL_STS", s.URL)
	return s
}

func (s *tokenServer) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *tokenServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = r.Header
	action, expires := r.FormValue("Action"), time.Now().Add(s.lifetime).UTC().Format(time.RFC3339)
	status := http.StatusOK
	var body string
	switch {
	case action == "" && r.Header.Get("Authorization") != s.token:
		w.Header().Set("Content-Type", "application/json")
		status, body = http.StatusForbidden, `{"code": "AccessDenied", "message": "Unknown token"}`
	case action == "":
		s.issued++
		body = fmt.Sprintf(`{"AccessKeyId": "ASIA%d", "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`, s.issued, expires)
	case r.FormValue("RoleArn") != goodRole, action == "AssumeRoleWithWebIdentity" && r.FormValue("WebIdentityToken") != s.token:
		status, body = http.StatusForbidden, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not authorized</Message></Error></ErrorResponse>"
	default:
		s.issued++
		body = fmt.Sprintf("<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>ASIA%[2]d</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>t</SessionToken><Expiration>%[3]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, s.issued, expires)
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}

func (f *fixture) dropStaticKeys() {
	f.Setenv("AWS_ACCESS_KEY_ID", "")
	f.Setenv("AWS_SECRET_ACCESS_KEY", "")
}

// credentialSources each set up the environment and return the cloud config.
var credentialSources = map[string]func(f *fixture, s *tokenServer, role string) string{
	"web identity": func(f *fixture, s *tokenServer, role string) string {
		f.dropStaticKeys()
		f.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", s.tokenFile)
		f.Setenv("AWS_ROLE_ARN", role)
		return hostedConfig
	},
	"container": func(f *fixture, s *tokenServer, _ string) string {
		f.dropStaticKeys()
		f.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", s.URL)
		f.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", s.tokenFile)
		return hostedConfig
	},
	"RoleARN": func(_ *fixture, _ *tokenServer, role string) string {
		return hostedConfig + "RoleARN = " + role + "\nSourceARN = " + sourceARN
	},
}

func eachSource(t *testing.T, role string, names []string, test func(*fixture, *tokenServer)) {
	t.Helper()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			f := newMock(t)
			server := f.newTokenServer()
			test(f.open(credentialSources[name](f, server, role)), server)
			f.wantCalls(mockcloud.Metadata, 0)
			f.wantCalls(mockcloud.Stray, 0)
		})
	}
}

var allSources = []string{"web identity", "container", "RoleARN"}

// wantKey reads, and wants EC2 to have accepted that access key.
func (f *fixture) wantKey(want string) {
	f.Helper()
	f.list()
	if calls := f.mock.Calls(mockcloud.API); calls[len(calls)-1].Credential != want {
		f.Errorf("the read was signed by %s, want %s", calls[len(calls)-1].Credential, want)
	}
}

func TestCredentialsAreFetchedLazilyAndOnce(t *testing.T) {
	eachSource(t, goodRole, allSources, func(f *fixture, s *tokenServer) {
		s.with(func() {
			if s.last != nil {
				f.Error("the factory asked for credentials")
			}
		})
		f.wantKey("ASIA1")
		f.wantKey("ASIA1")
	})
}

func TestExpiringCredentialsAreRenewedWithTheRotatedToken(t *testing.T) {
	eachSource(t, goodRole, allSources, func(f *fixture, s *tokenServer) {
		s.with(func() { s.lifetime = 2 * time.Second })
		f.list()
		s.with(func() { s.lifetime, s.token, s.issued = time.Hour, "token-2", 99 })
		f.must(os.WriteFile(s.tokenFile, []byte("token-2"), 0o600))
		f.eventually(func() bool {
			f.list()
			calls := f.mock.Calls(mockcloud.API)
			return calls[len(calls)-1].Credential == "ASIA100"
		})
	})
}

func TestCredentialsThatEC2RejectsAreRenewedAtOnce(t *testing.T) {
	eachSource(t, goodRole, allSources, func(f *fixture, _ *tokenServer) {
		f.wantKey("ASIA1")
		f.mock.Inject(mockcloud.Fault{Credential: "ASIA1", Fail: mockcloud.Expired})
		f.wantKey("ASIA2")
	})
}

func TestWrongRoleIsNamed(t *testing.T) {
	eachSource(t, wrongRole, []string{"web identity", "RoleARN"}, func(f *fixture, _ *tokenServer) {
		wantError(f.T, f.listErr(), providers.ErrDenied, wrongRole, "AccessDenied")
		wantError(f.T, f.cloud.GetVMs(f.ctx, []providers.VMID{"i-1"})["i-1"].Err, providers.ErrDenied, wrongRole)
		f.wantCalls(mockcloud.API, 0)
	})
}

func TestMissingTokenFileIsNamedUntilItReturns(t *testing.T) {
	eachSource(t, goodRole, []string{"web identity", "container"}, func(f *fixture, s *tokenServer) {
		f.wantKey("ASIA1")
		f.must(os.Remove(s.tokenFile))
		f.mock.Inject(mockcloud.Fault{Credential: "ASIA1", Fail: mockcloud.Expired})
		wantError(f.T, f.listErr(), providers.ErrDenied, s.tokenFile, "no such file")
		f.must(os.WriteFile(s.tokenFile, []byte("token-1"), 0o600))
		f.eventually(func() bool { return f.listErr() == nil })
	})
}

func TestUnreachableTokenServerIsTransient(t *testing.T) {
	eachSource(t, goodRole, allSources, func(f *fixture, s *tokenServer) {
		s.Close()
		wantError(f.T, f.listErr(), providers.ErrTransient, "no credentials from", strings.TrimPrefix(s.URL, "http://"))
	})
}

func TestWaitForCredentialsEndsWithTheContext(t *testing.T) {
	eachSource(t, goodRole, allSources, func(f *fixture, s *tokenServer) {
		s.with(func() { // The server answers nothing meanwhile.
			ctx, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
			defer cancel()
			if _, err := f.cloud.ListRoutes(ctx); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, providers.ErrTransient) {
				f.Errorf("ListRoutes = %v, want the context's error, as a transient one", err)
			}
		})
	})
}

func TestNoCredentialsAtAll(t *testing.T) {
	f := newMock(t)
	f.dropStaticKeys()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	wantError(t, f.open(hostedConfig).listErr(), providers.ErrDenied, "no credentials")
}

func TestRoleIsAssumedWithTheWebIdentityAndTheSource(t *testing.T) {
	f := newMock(t)
	s := f.newTokenServer()
	credentialSources["web identity"](f, s, goodRole)
	f.open(credentialSources["RoleARN"](f, s, goodRole)).wantKey("ASIA2")
	s.with(func() {
		if !strings.Contains(s.last.Get("Authorization"), "Credential=ASIA1/") ||
			s.last.Get("X-Amz-Source-Arn") != sourceARN || s.last.Get("X-Amz-Source-Account") != "123456789012" {
			t.Errorf("AssumeRole had the headers %v", s.last)
		}
	})
}

// useKeysFile makes a file the only source of credentials, and returns a function that gives it a new access key.
func (f *fixture) useKeysFile() (rotate func(key string)) {
	path := f.file("credentials", "")
	f.dropStaticKeys()
	f.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	f.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return func(key string) {
		f.must(os.WriteFile(path, []byte("[default]\naws_access_key_id = "+key+"\naws_secret_access_key = s\n"), 0o600))
	}
}

func TestRotatedKeysFileIsReadAgain(t *testing.T) {
	f := newMock(t)
	rotate := f.useKeysFile()
	rotate("AKIA1")
	f.open(hostedConfig).wantKey("AKIA1")
	rotate("AKIA2")
	f.mock.Inject(mockcloud.Fault{Credential: "AKIA1", Fail: mockcloud.Expired})
	f.wantKey("AKIA2")
}

func TestKeysFileThatIsFilledAfterTheStartIsRead(t *testing.T) {
	f := newMock(t)
	rotate := f.useKeysFile()
	wantError(t, f.open(hostedConfig).listErr(), providers.ErrDenied, "no credentials")
	rotate("AKIA1")
	f.wantKey("AKIA1")
}

func TestRoleIsAssumedWithTheRotatedKeys(t *testing.T) {
	f := newMock(t)
	rotate, s := f.useKeysFile(), f.newTokenServer()
	rotate("AKIA1")
	f.open(credentialSources["RoleARN"](f, s, goodRole)).wantKey("ASIA1")
	rotate("AKIA2")
	f.mock.Inject(mockcloud.Fault{Credential: "ASIA1", Fail: mockcloud.Expired})
	f.wantKey("ASIA2")
	s.with(func() {
		if signature := s.last.Get("Authorization"); !strings.Contains(signature, "Credential=AKIA2/") {
			t.Errorf("AssumeRole was signed with %s", signature)
		}
	})
}
