package gce

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/iterator"

	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// idleTimeout outlasts the pause between two rounds of reads.
const idleTimeout = 90 * time.Second

// limited bounds the answers that a transport hands out.
type limited struct{ next http.RoundTripper }

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err == nil {
		err = backend.LimitBody(req.Context(), resp, itemsInJSON)
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// itemsInJSON counts objects. Any other value takes a sixteenth of an object's memory or less.
func itemsInJSON(body []byte) int {
	return bytes.Count(body, []byte("{")) + bytes.Count(body, []byte(","))/16
}

// newTransport returns the backend's one pool of connections.
func newTransport() http.RoundTripper {
	return limited{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		// Without pings, every request would time out on a dead shared connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second},
		// Over HTTP/1, each write that is under way holds a connection.
		MaxIdleConnsPerHost: maxInserts + maxDeletes,
		IdleConnTimeout:     idleTimeout,
	}}
}

// newMetadataClient uses no proxy, which could not reach the server and must not see its tokens.
func newMetadataClient() *metadata.Client {
	return metadata.NewClient(&http.Client{Transport: limited{&http.Transport{IdleConnTimeout: idleTimeout}}})
}

// noRetry turns the SDK's retries off: they would be neither paced nor counted.
var noRetry = gax.WithRetry(func() gax.Retryer { return nil })

// exchange carries one request of an SDK client. It exists because the SDK
// sends lists without their context, where nothing could end them.
type exchange struct {
	ctx           context.Context
	next          http.RoundTripper
	token, fields string
	sent          bool
}

func (e *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	// After an empty page, the SDK's iterator would fetch the next by itself, unpaced and uncounted.
	if e.sent {
		return nil, iterator.Done
	}
	e.sent = true
	req = req.Clone(e.ctx)
	req.Header.Set("Authorization", "Bearer "+e.token)
	// Google compresses replies only for a user agent that mentions gzip.
	req.Header.Set("User-Agent", "routegate (gzip)")
	if e.fields != "" {
		query := req.URL.Query()
		query.Set("fields", "kind,"+e.fields)
		query.Set("prettyPrint", "false")
		req.URL.RawQuery = query.Encode()
	}
	return e.next.RoundTrip(req)
}

// refuseRedirect keeps the access token from following a redirect.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
