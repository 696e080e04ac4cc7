package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// contender is a program and its settings.
type contender struct {
	name string
	// binary is empty for routegate, and for the cloud's own peer.
	binary string
	flags  []string
	// cycle is the time between its passes. Joins are spread over it, so that none is lucky or unlucky by design.
	cycle time.Duration
	// slow says that it waits seconds for its next pass, which a busy machine hardly changes.
	slow bool
	// only lists the scenarios that it takes part in, if not all.
	only []scenario
}

const everySecond = "--route-reconciliation-period=1s"

var (
	routegate = contender{name: "routegate", cycle: time.Second}
	shipped   = contender{name: "shipped", cycle: period, slow: true}
	// Its client may go as fast as routegate's.
	tuned = contender{name: "tuned", cycle: time.Second, flags: []string{
		everySecond, "--concurrent-node-syncs=20", "--kube-api-qps=200", "--kube-api-burst=400",
	}}
	// The stock watch replaces the period, and allows one pass in 10 s.
	watching = contender{name: "watch", cycle: period, slow: true, only: []scenario{join, burst, repair, idle}, flags: append(
		slices.Clone(tuned.flags), "--feature-gates=CloudControllerManagerWatchBasedRoutesReconciliation=true",
	)}
	// It has no column in the tables: it stands in routegate's, in rows of its own.
	routegateEverySecond = contender{name: "routegate1s", cycle: time.Second, only: []scenario{repair, idle}, flags: []string{everySecond}}

	builtIn = []contender{routegate, routegateEverySecond, shipped, tuned, watching}
)

// peerSources says which package of which module is each cloud's peer.
var peerSources = map[mockcloud.Kind]struct{ module, pkg string }{
	mockcloud.AWS: {"test/bench", "k8s.io/cloud-provider-aws/cmd/aws-cloud-controller-manager"},
	mockcloud.GCE: {".", "./test/deploy/stock"},
}

func (c contender) String() string { return c.name }

func (c contender) is(other contender) bool { return c.name == other.name }

func (c contender) isThisCheckout() bool { return c.is(routegate) || c.is(routegateEverySecond) }

// period is the time between its reads of the routes.
func (c contender) period() time.Duration {
	if slices.Contains(c.flags, everySecond) {
		return time.Second
	}
	return period
}

// ownLease lets a peer start without waiting for its predecessor's lease to expire.
func (c contender) ownLease() contender {
	if !c.isThisCheckout() {
		c.flags = append([]string{"--leader-elect-resource-name=bench-" + c.name}, c.flags...)
	}
	return c
}

func parseContender(text string, others []contender) (contender, error) {
	name, command, _ := strings.Cut(text, "=")
	words := strings.Fields(command)
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") != "" || len(words) == 0 {
		return contender{}, fmt.Errorf("%q is no contender: write name=binary, with a name of lower-case letters and digits", text)
	}
	c := contender{name: name, flags: words[1:], cycle: period}
	if slices.ContainsFunc(others, c.is) {
		return c, fmt.Errorf("the name %s is taken: choose another", name)
	}
	var err error
	c.binary, err = exec.LookPath(words[0])
	return c, err
}

// buildBinaries builds routegate, and returns the peer of each cloud that needs one.
func buildBinaries(ctx context.Context, trials []trial) (map[mockcloud.Kind]string, error) {
	log.Print("Building the contenders")
	manager, err := rig.Binary(ctx)
	if err != nil {
		return nil, err
	}
	root, err := rig.Root()
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	log.Print("routegate is ", manager)
	peers := map[mockcloud.Kind]string{}
	needsPeer := func(c contender) bool { return c.binary == "" && !c.isThisCheckout() }
	for _, t := range trials {
		if peers[t.cloud] != "" || !slices.ContainsFunc(t.contenders, needsPeer) {
			continue
		}
		peers[t.cloud] = filepath.Join(cache, "routegate", "bench", string(t.cloud)+"-peer")
		source := peerSources[t.cloud]
		build := exec.CommandContext(ctx, "go", "build", "-o", peers[t.cloud], source.pkg)
		build.Dir, build.Stderr = filepath.Join(root, source.module), os.Stderr
		if err := build.Run(); err != nil {
			return nil, fmt.Errorf("build %s: %w", source.pkg, err)
		}
	}
	return peers, nil
}
