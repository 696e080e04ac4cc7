// Command demo shows the life of one node, with the real manager on a real
// control plane and a mock cloud. It reports only what it observes.
//
// CLOUD is aws (the default) or gce. KEEP=1 leaves everything running until Ctrl-C.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// These are shorter than the defaults of 50 s and 30 s, to keep the demo brief.
const (
	nodeMonitorGrace = 5 * time.Second
	notFoundWait     = 5 * time.Second
)

// writeLatency is an assumption about each cloud, the same as the benchmarks make.
var writeLatency = map[mockcloud.Kind]time.Duration{mockcloud.AWS: 200 * time.Millisecond, mockcloud.GCE: 2 * time.Second}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	kind := mockcloud.Kind(cmp.Or(os.Getenv("CLOUD"), string(mockcloud.AWS)))
	if _, known := writeLatency[kind]; !known {
		return fmt.Errorf("CLOUD is %q: set it to aws or gce", kind)
	}
	keep := os.Getenv("KEEP")
	if keep != "" && keep != "0" && keep != "1" {
		return fmt.Errorf("KEEP is %q: set it to 1, or leave it out", keep)
	}
	err := perform(ctx, kind, keep == "1")
	if ctx.Err() != nil {
		fmt.Println("\nStopped.")
		return nil
	}
	return err
}

func perform(ctx context.Context, kind mockcloud.Kind, keep bool) error {
	fmt.Println("Building the manager (minutes the first time, seconds later).")
	binary, err := rig.Binary(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("Starting etcd, kube-apiserver, kube-controller-manager, kube-scheduler and a mock %s.\n", kind)
	r, err := rig.Start(ctx, rig.Options{Kind: kind, ControlPlane: cluster.Options{NodeMonitorGrace: nodeMonitorGrace}})
	if err != nil {
		return err
	}
	defer r.Close()
	r.Cloud.Inject(mockcloud.Fault{On: mockcloud.RouteWrites, Latency: writeLatency[kind]})
	fmt.Printf("Starting routegate. A route write takes %s in this mock. To keep this short, a silent\n"+
		"node turns unready after %s, and a missing VM is believed after %s.\n", writeLatency[kind], nodeMonitorGrace, notFoundWait)
	manager, err := r.StartManager(ctx, rig.ManagerOptions{Flags: []string{
		"--vm-not-found-wait=" + notFoundWait.String(), "--node-monitor-period=1s",
	}})
	if err != nil {
		return err
	}
	if err := tell(ctx, r); err != nil {
		return fmt.Errorf("%w\n%s", err, r.Report())
	}
	if keep {
		return invite(ctx, r, binary, manager)
	}
	return nil
}
