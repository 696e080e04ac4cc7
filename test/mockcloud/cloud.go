package mockcloud

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"
)

// Kind is a cloud, spelled as --cloud-provider takes it.
type Kind string

// The clouds that can be mocked.
const (
	AWS Kind = "aws"
	GCE Kind = "gce"
)

// ClusterName is the cluster for which tables and VMs are tagged by default.
const ClusterName = "mock"

// Layout names what a new cloud starts with.
type Layout struct {
	// Project is the GCE project or the AWS account.
	Project string
	Region  string
	// Zones has three zones. VMs go to the first by default.
	Zones []string
	// Network is the VPC's ID or the network's name. It spans 10.0.0.0/16.
	Network string
	// Subnets has one dual-stack subnet for each zone on AWS, and one in all on GCE.
	Subnets []string
	// Table is the main route table. On GCE the network is the only table.
	Table string
}

// Cloud is a running mock. It is safe for concurrent use.
type Cloud struct {
	kind   Kind
	url    string
	home   string
	server *http.Server
	closed chan struct{}
	close  sync.Once

	mu sync.Mutex
	model
	metadataVM  string
	packetDelay time.Duration
	routeQuota  int
	tableQuotas map[string]int
	injections  []*Injection
	buckets     map[Op]*bucket
	allowed     map[string]bool // nil allows everything
	used        map[string]bool
	calls       []*Call
	operations  operations
	launched    map[string][]VM // by the client token of RunInstances
}

// TB is the part of [testing.TB] that this package needs.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Setenv(key, value string)
}

// New starts a cloud that lasts as long as the test.
func New(t TB, kind Kind) *Cloud {
	t.Helper()
	c, err := Start(kind)
	if err != nil {
		t.Fatalf("start the mock cloud: %v", err)
	}
	t.Cleanup(c.Close)
	return c
}

// Start starts a cloud on a free loopback port. The caller must close it.
func Start(kind Kind) (*Cloud, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return StartOn(kind, listener)
}

// StartOn is [Start] on a listener of the caller's choice, which the cloud will close.
func StartOn(kind Kind, listener net.Listener) (*Cloud, error) {
	if kind != AWS && kind != GCE {
		_ = listener.Close()
		return nil, fmt.Errorf("unknown cloud %q: choose %s or %s", kind, AWS, GCE)
	}
	home, err := os.MkdirTemp("", "mockcloud-")
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	c := &Cloud{
		kind:        kind,
		url:         "http://" + listener.Addr().String(),
		home:        home,
		closed:      make(chan struct{}),
		model:       newModel(),
		tableQuotas: map[string]int{},
		used:        map[string]bool{},
		operations:  newOperations(),
		launched:    map[string][]VM{},
	}
	c.populate()
	c.server = &http.Server{Handler: c.handler(), ReadHeaderTimeout: time.Minute}
	go func() { _ = c.server.Serve(listener) }()
	return c, nil
}

// Close stops the server, and ends every call that is held or hanging.
func (c *Cloud) Close() {
	c.close.Do(func() {
		close(c.closed)
		_ = c.server.Close()
		_ = os.RemoveAll(c.home)
	})
}

// Changed returns a channel that is closed at the next change to a VM, a route
// or a table. To miss none, call it before looking at the cloud.
func (c *Cloud) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nextChange
}

// Kind says which cloud this is.
func (c *Cloud) Kind() Kind { return c.kind }

// URL is the scheme and address of every service, metadata included.
func (c *Cloud) URL() string { return c.url }

// Layout names what the cloud started with.
func (c *Cloud) Layout() Layout {
	if c.kind == AWS {
		return Layout{
			Project: awsAccount,
			Region:  "us-east-1",
			Zones:   []string{"us-east-1a", "us-east-1b", "us-east-1c"},
			Network: "vpc-0000000000000000a",
			Subnets: []string{"subnet-0000000000000000a", "subnet-0000000000000000b", "subnet-0000000000000000c"},
			Table:   "rtb-0000000000000000a",
		}
	}
	return Layout{
		Project: "mock-project",
		Region:  "us-central1",
		Zones:   []string{"us-central1-a", "us-central1-b", "us-central1-c"},
		Network: "mock-network",
		Subnets: []string{"mock-subnet"},
		Table:   "mock-network",
	}
}

func (c *Cloud) populate() {
	layout := c.Layout()
	if c.kind == GCE {
		c.routeQuota = 200
		c.SetRateLimits(map[Op]RateLimit{FilteredOut: {Burst: 750_000, Refill: time.Minute}})
		c.AddNetwork(Network{ID: layout.Network, Subnets: []Subnet{
			{ID: layout.Subnets[0], Ranges: prefixes("10.0.0.0/16", "fd20:0:0:1::/64")},
		}})
		c.AddRoute(Route{Name: "default-route-internet", Destination: anyIPv4, Gateway: "default-internet-gateway"})
		return
	}
	c.routeQuota = 500
	c.SetRateLimits(EC2RateLimits())
	network := Network{ID: layout.Network, Ranges: prefixes("10.0.0.0/16", "2001:db8::/56")}
	for i, id := range layout.Subnets {
		network.Subnets = append(network.Subnets, Subnet{
			ID:     id,
			Zone:   layout.Zones[i],
			Ranges: prefixes(fmt.Sprintf("10.0.%d.0/20", 16*i), fmt.Sprintf("2001:db8:0:%d::/64", i)),
		})
	}
	c.AddNetwork(network)
	c.AddTable(Table{ID: layout.Table, Main: true, Tags: ClusterTags(ClusterName)})
}

// ClusterTags returns the tags that mark an AWS resource as a cluster's.
func ClusterTags(cluster string) map[string]string {
	return map[string]string{"kubernetes.io/cluster/" + cluster: "owned"}
}

func (c *Cloud) handler() http.Handler {
	api, metadata, metadataPath := c.serveQuery, c.serveIMDS, "/latest/"
	if c.kind == GCE {
		api, metadata, metadataPath = c.computeHandler(), c.serveGCEMetadata, "/computeMetadata/"
	}
	control := c.controlHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		switch {
		case r.Method == http.MethodConnect || r.URL.IsAbs():
			c.refuseStray(w, r)
		case strings.HasPrefix(r.URL.Path, controlPath):
			control.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, metadataPath):
			metadata(w, r)
		default:
			api(w, r)
		}
	})
}

var anyIPv4 = netip.MustParsePrefix("0.0.0.0/0")

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}
