package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"

	"github.com/routegate/routegate/pkg/providers"
)

const (
	tokenScope   = "https://www.googleapis.com/auth/cloud-platform"
	tokenTimeout = 15 * time.Second
	// metadataTimeout is short because a hosted control plane has no such server.
	metadataTimeout = 5 * time.Second
)

// temporaryStatus finds a 5xx, 429 or 408 from a token server in errors that the SDK gives only as text.
var temporaryStatus = regexp.MustCompile(`(status code|fetch token:|HTTP|Received) (5[0-9][0-9]|429|408)\b`)

var errNoToken = errors.New("no access token")

// noToken is a failure to get an access token from the named source.
func noToken(source string, cause error) error {
	class := providers.ErrDenied
	if reply, refused := errors.AsType[*auth.Error](cause); refused && reply.Temporary() || unanswered(cause) {
		class = providers.ErrTransient
	}
	reason := strings.Join(strings.Fields(describeFailure(cause)), " ")
	return newError(class, "no access token from "+source+": "+reason, errors.Join(errNoToken, cause))
}

// unanswered reports whether a token or metadata server was out of reach or out of order.
func unanswered(err error) bool {
	if reply, ok := errors.AsType[*metadata.Error](err); ok {
		return reply.Code >= http.StatusInternalServerError || reply.Code == http.StatusTooManyRequests
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		temporaryStatus.MatchString(err.Error())
}

// tokenSource fetches a new access token each time it is asked.
type tokenSource struct {
	// url and body are the config's token-url and token-body.
	url, body string
	client    *http.Client
	metadata  *metadata.Client
}

// Token follows the order of Application Default Credentials. The SDK's own
// fallback would remember for good that one probe found no metadata server.
func (s *tokenSource) Token(ctx context.Context) (token *auth.Token, err error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	file := credentialsFile()
	if file != "" {
		token, err = fileToken(ctx, file)
	} else if token, err = s.metadataToken(ctx); err != nil {
		err = noToken("the metadata server (outside GCE, set GOOGLE_APPLICATION_CREDENTIALS)", err)
	}
	// Without a metadata server we still ask token-url, which may identify its caller by other means.
	if s.url == "" || err != nil && file != "" {
		return token, err
	}
	source := "token-url " + s.url
	if err != nil {
		source += ", asked without a metadata token"
	}
	if token, err = s.exchange(ctx, token); err != nil {
		return nil, noToken(source, err)
	}
	return token, nil
}

func credentialsFile() string {
	if file := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"); file != "" {
		return file
	}
	folder := cmp.Or(os.Getenv("APPDATA"), filepath.Join(os.Getenv("HOME"), ".config"))
	file := filepath.Join(folder, "gcloud", "application_default_credentials.json")
	if _, err := os.Stat(file); err != nil {
		return ""
	}
	return file
}

// fileToken reads the file anew, so that a rotated key needs no restart.
func fileToken(ctx context.Context, file string) (*auth.Token, error) {
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{tokenScope}})
	if err != nil {
		return nil, noToken(file, err)
	}
	token, err := creds.Token(ctx)
	if err != nil {
		return nil, noToken(file+accountIn(creds.JSON()), err)
	}
	return token, nil
}

// accountIn names the identity that a credentials file asks for, in parentheses.
func accountIn(file []byte) string {
	var fields struct {
		Email        string `json:"client_email"`
		Impersonated string `json:"service_account_impersonation_url"`
		Audience     string `json:"audience"`
	}
	_ = json.Unmarshal(file, &fields) // The SDK has parsed the file already.
	impersonated := strings.TrimSuffix(lastSegment(fields.Impersonated), ":generateAccessToken")
	if account := cmp.Or(impersonated, fields.Email, fields.Audience); account != "" {
		return " (" + account + ")"
	}
	return ""
}

func (s *tokenSource) metadataToken(ctx context.Context) (*auth.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	body, err := s.metadata.GetWithContext(ctx, "instance/service-accounts/default/token")
	if err != nil {
		return nil, err
	}
	var reply struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	if json.Unmarshal([]byte(body), &reply) != nil || reply.Token == "" {
		return nil, errors.New("the reply has no access_token")
	}
	return &auth.Token{Value: reply.Token, Expiry: time.Now().Add(time.Duration(reply.Seconds) * time.Second)}, nil
}

// exchange speaks the protocol of cloud-provider-gcp's token-url. The caller's token may be nil.
func (s *tokenSource) exchange(ctx context.Context, caller *auth.Token) (*auth.Token, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(s.body))
	if err != nil {
		return nil, err
	}
	if caller != nil {
		req.Header.Set("Authorization", "Bearer "+caller.Value)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body) // The transport has already read it into memory.
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("HTTP %d %.200s", resp.StatusCode, body)
	}
	var reply struct {
		Token  string    `json:"accessToken"`
		Expiry time.Time `json:"expireTime"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.Token == "" {
		return nil, errors.New("the reply is not JSON with accessToken and expireTime")
	}
	return &auth.Token{Value: reply.Token, Expiry: reply.Expiry}, nil
}
