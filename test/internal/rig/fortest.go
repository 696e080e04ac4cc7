package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/mockcloud"
)

// sideBySide is how many parallel tests run at once unless -parallel says
// otherwise. They mostly wait, so it is not the number of cores; but each holds
// a control plane.
const sideBySide = "4"

// Main is the body of a TestMain. It builds the manager first, and stops the
// control planes that ForTest has kept at the end.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", sideBySide) // The testing package has declared it.
	flag.Parse()
	if _, err := Binary(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer pool.drain()
	m.Run()
}

// ForTest starts a rig that lasts as long as the test, on a control plane that
// an earlier test may have used: RBAC objects and namespaces are not reset. If
// the test fails, it shows the Nodes, the routes and the managers' logs. It
// leaves the judging of [Watcher.Violations] to the test.
func ForTest(t *testing.T, options Options) *Rig {
	t.Helper()
	if options.Cluster == nil {
		plane, err := pool.take(t.Context(), options.ControlPlane)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { pool.put(options.ControlPlane, plane) })
		options.Cluster = plane
	}
	r, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer r.Close()
		if strays := r.Cloud.Calls(mockcloud.Stray); len(strays) > 0 {
			t.Errorf("%d requests tried to leave loopback, the first for %s", len(strays), strays[0].Path)
		}
		if t.Failed() {
			t.Log(r.Report())
		}
	})
	return r
}

// Report describes the rig's state, for whoever must find out what went wrong.
func (r *Rig) Report() string {
	const most = 40
	lines := []string{"nodes:"}
	names := r.Watcher.Names()
	for _, name := range names[:min(most, len(names))] {
		record := r.Watcher.Record(name)
		lines = append(lines, fmt.Sprintf("  %s: exists %t, reasons %v, %s", name, record.Exists(), record.Reasons, Describe(record.Node)))
	}
	lines = append(lines, "routes:")
	routes := r.Cloud.Routes()
	for _, route := range routes[:min(most, len(routes))] {
		lines = append(lines, "  "+route.String())
	}
	lines = append(lines, "last cloud writes:")
	writes := r.Cloud.Calls(mockcloud.Writes)
	for _, call := range writes[max(0, len(writes)-most):] {
		destination, _ := call.Destination.MarshalText() // Empty if there is none.
		lines = append(lines, fmt.Sprintf("  %s %s %s %v %s", call.Began.Format("15:04:05.000"), call.Op, destination, call.VMs, call.Code))
	}
	for i, m := range r.Managers() {
		lines = append(lines, fmt.Sprintf("log of manager %d:", i+1), m.LogTail(most))
	}
	return strings.Join(lines, "\n")
}

var pool planes

// planes keeps control planes between tests, since a reset is much cheaper than a start.
type planes struct {
	mu   sync.Mutex
	idle []idlePlane
}

type idlePlane struct {
	options cluster.Options
	plane   *cluster.Cluster
}

func (p *planes) take(ctx context.Context, options cluster.Options) (*cluster.Cluster, error) {
	switch found := p.pop(options); {
	case found.plane == nil:
	case found.options == options:
		return found.plane, nil
	default:
		found.plane.Stop() // There are never more control planes than tests have needed at once.
	}
	return cluster.Start(ctx, options)
}

// pop prefers a control plane with these options.
func (p *planes) pop(options cluster.Options) (found idlePlane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return found
	}
	for i, candidate := range p.idle {
		if candidate.options == options {
			p.idle[0], p.idle[i] = p.idle[i], p.idle[0]
			break
		}
	}
	found, p.idle = p.idle[0], p.idle[1:]
	return found
}

func (p *planes) put(options cluster.Options, plane *cluster.Cluster) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	// A test may have stopped it.
	if plane.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() != nil || plane.Reset(ctx) != nil {
		plane.Stop()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, idlePlane{options, plane})
}

func (p *planes) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		idle.plane.Stop()
	}
	p.idle = nil
}
