package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/routegate/routegate/test/internal/hints"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// enterScript starts from an empty environment, so that the user's own cloud credentials stay out.
// It passes PWD on, because the kernel cannot name a working directory that was opened outside the mount namespace.
const enterScript = `#!/bin/sh
exec nsenter --target "$(cat '%[1]s/pid')" --net --mount --pid --wd=. env -i TERM="$TERM" PWD="$PWD" HOME='%[1]s' \
  PATH='%[1]s:%[2]s':"$PATH" LD_LIBRARY_PATH='%[3]s' KUBECONFIG='%[4]s' "$@"
`

const invitation = `
It all keeps running, with the gate on. Its addresses exist only in its namespaces,
which the script "enter" goes into. In another terminal, as root, try:

  %[1]s kubectl get nodes,pods --all-namespaces -o wide
  %[1]s kubectl routegate explain %[2]s
  %[1]s helm upgrade routegate manifests/chart -n kube-system --reuse-values --set probe.mode=off
  %[1]s bash

These timers are shorter than in a real cluster:

  routegate                %[3]s
  kube-controller-manager  %[4]s
  kubelet                  nodeLeaseDurationSeconds: 12

To read routegate's metrics:

  %[1]s metrics

To have a firewall cut off the pods of %[2]s, and to repair it:

  %[1]s nft '%[5]s'
  %[1]s nft '%[6]s'

To change the cloud:

`

// The router's own rules are in another table, which it rewrites.
const (
	addFirewallFault    = "add table ip fault; add chain ip fault drops { type filter hook forward priority 0; }; add rule ip fault drops ip daddr %s drop"
	removeFirewallFault = "delete table ip fault"
)

// metricsScript scrapes as Prometheus would, with a token that may get /metrics.
const metricsScript = `#!/bin/sh
curl -sS --noproxy '*' --insecure --oauth2-bearer "$(kubectl create token default)" https://%s:10258/metrics | grep '^routegate_'
`

// keep says how to reach the lab, and has its VMs follow the cloud for good.
func (l *lab) keep(ctx context.Context) error {
	if err := l.install(ctx); err != nil {
		return err
	}
	shared := os.Getenv(sharedEnv)
	enter := filepath.Join(shared, "enter")
	err := errors.Join(
		os.WriteFile(enter, fmt.Appendf(nil, enterScript, shared, os.Getenv("PATH"), os.Getenv("LD_LIBRARY_PATH"), l.kubeconfig), 0o700),
		l.installPlugin(),
		os.WriteFile(filepath.Join(shared, "metrics"), fmt.Appendf(nil, metricsScript, l.addressOf(l.controlPlane.VM)), 0o700),
	)
	if err != nil {
		return err
	}
	if _, err := l.kubectl(ctx, "create", "clusterrolebinding", "metrics", "--clusterrole=system:monitoring", "--serviceaccount=default:default"); err != nil {
		return err
	}
	worker, _ := l.cloud.VM("worker-1")
	node, err := l.machines[worker.ID].node(ctx)
	if err != nil {
		return err
	}
	podCIDR := rig.PodCIDRs(node)[0]
	fmt.Printf(invitation, enter, worker.Name, strings.Join(managerTimers, " "), strings.Join(controllerManagerTimers, " "),
		fmt.Sprintf(addFirewallFault, podCIDR), removeFirewallFault)
	hints.Print(os.Stdout, l.cloud, enter, worker.Name, podCIDR)
	fmt.Println("\nCtrl-C stops everything.")
	for {
		changed := l.cloud.Changed()
		if err := l.followCloud(ctx); err != nil {
			fmt.Println("A VM could not follow the cloud:", err)
		}
		<-changed
	}
}

// followCloud boots and joins each VM that someone has launched, and starts or stops the others.
func (l *lab) followCloud(ctx context.Context) error {
	var errs []error
	for _, m := range l.machines {
		errs = append(errs, m.followCloud(ctx))
	}
	for _, vm := range l.cloud.VMs() {
		if l.machines[vm.ID] != nil || vm.State != mockcloud.Running {
			continue
		}
		m, err := l.newMachine(ctx, vm, workerImages)
		if err == nil {
			err = m.join(ctx)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
