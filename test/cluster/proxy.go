package cluster

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Proxy stands between one client and the API server, to disturb and to
// observe it. The client keeps its own identity.
type Proxy struct {
	// Kubeconfig is the path of the client's kubeconfig.
	Kubeconfig string

	server  *httptest.Server
	forward *httputil.ReverseProxy

	mu       sync.Mutex
	severed  chan struct{} // closed while the client is cut off
	flowing  chan struct{} // closed while watches flow
	requests []Request
}

// Request is one request that the API server answered.
type Request struct {
	Method, Path string
	Status       int
}

// NewProxy starts a proxy for the holder of a kubeconfig of this cluster. It
// runs until Close or the cluster's Stop.
func (c *Cluster) NewProxy(kubeconfig string) (*Proxy, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	certificate, err := tls.LoadX509KeyPair(c.pki.certFile, c.pki.keyFile)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{severed: make(chan struct{}), flowing: make(chan struct{})}
	close(p.flowing)
	p.forward = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:      transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
		ModifyResponse: p.observe,
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2 = true
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	p.server.Config.ErrorLog = quiet
	p.server.StartTLS()
	c.cleanups.Push(p.Close)
	p.Kubeconfig, err = c.writeKubeconfig(p.server.URL, config.BearerToken)
	return p, err
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Cut()
	p.server.Close()
}

// Cut breaks the client's connections, and fails its requests until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	if !closed(p.severed) {
		close(p.severed)
	}
	p.mu.Unlock()
	p.server.CloseClientConnections()
}

// StallWatches holds back watch events until Restore, so that the client's
// caches go stale while its other requests work.
func (p *Proxy) StallWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if closed(p.flowing) {
		p.flowing = make(chan struct{})
	}
}

// Restore undoes Cut and StallWatches.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if closed(p.severed) {
		p.severed = make(chan struct{})
	}
	if !closed(p.flowing) {
		close(p.flowing)
	}
}

// Requests returns the requests answered so far, in order.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Writes counts the writes, refused ones included, to a resource such as
// "nodes", "events" or "leases", and to its subresources.
func (p *Proxy) Writes(resource string) int {
	count := 0
	for _, r := range p.Requests() {
		if r.Method != http.MethodGet && strings.Contains(r.Path+"/", "/"+resource+"/") {
			count++
		}
	}
	return count
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	severed := p.severed
	p.mu.Unlock()
	if closed(severed) {
		panic(http.ErrAbortHandler)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-severed:
			cancel()
		case <-ctx.Done():
		}
	}()
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

func (p *Proxy) observe(response *http.Response) error {
	request := response.Request
	p.mu.Lock()
	p.requests = append(p.requests, Request{Method: request.Method, Path: request.URL.Path, Status: response.StatusCode})
	p.mu.Unlock()
	if watch, _ := strconv.ParseBool(request.URL.Query().Get("watch")); watch {
		response.Body = &stallingBody{ReadCloser: response.Body, proxy: p, abandoned: request.Context().Done()}
	}
	return nil
}

type stallingBody struct {
	io.ReadCloser
	proxy     *Proxy
	abandoned <-chan struct{}
}

// Read waits after reading, because a stall usually begins while it is blocked.
func (b *stallingBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.proxy.mu.Lock()
	flowing := b.proxy.flowing
	b.proxy.mu.Unlock()
	select {
	case <-flowing:
		return n, err
	case <-b.abandoned:
		return 0, context.Canceled
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
