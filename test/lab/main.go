// Command lab runs routegate's image and chart on a kubeadm cluster whose VMs
// are namespaces on this machine, and shows what the gate does for real
// packets. Run it through `make lab`, as root. docs/getting-started/lab.md describes it.
//
// CLOUD is aws (the default) or gce. KEEP=1 leaves everything running until Ctrl-C.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

func main() {
	start := supervise
	if isolated() {
		start = perform
	}
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func parseCloud(name string) (mockcloud.Kind, error) {
	if kind := mockcloud.Kind(name); kind == mockcloud.AWS || kind == mockcloud.GCE {
		return kind, nil
	}
	return "", fmt.Errorf("CLOUD is %q: set it to aws or gce", name)
}

func supervise() error {
	kind, err := parseCloud(cmp.Or(os.Getenv(cloudEnv), string(mockcloud.AWS)))
	if err != nil {
		return err
	}
	if keep := os.Getenv("KEEP"); keep != "" && keep != "0" && keep != "1" {
		return fmt.Errorf("KEEP is %q: set it to 1, or leave it out", keep)
	}
	if err := checkHost(); err != nil {
		return err
	}
	ctx, stop := untilSignal()
	defer stop()
	err = isolate(ctx, kind, os.Stdout)
	if _, killed := errors.AsType[*exec.ExitError](err); killed && ctx.Err() != nil {
		fmt.Println("\nStopped.")
		return nil
	}
	return err
}

func perform() error {
	ctx, began := context.Background(), time.Now()
	say := func(format string, args ...any) {
		fmt.Printf("%5.1fs  %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
	}
	say("Starting a mock %s, a router that follows it, and a VM for the control plane.", cloudKind())
	l, err := startLab(ctx, options{clusterCIDR: ipv4Pods})
	if err != nil {
		return err
	}
	defer l.close()
	say("The control plane is up. Its node is waiting for a cloud-controller-manager.")
	if err := l.tell(ctx, say); err != nil {
		return fmt.Errorf("%w\n%s", err, l.report())
	}
	if os.Getenv("KEEP") == "1" {
		return l.keep(ctx)
	}
	return nil
}
