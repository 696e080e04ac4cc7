package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/routegate/routegate/test/internal/rig"
)

// runJoins has nodes join one at a time, each at a random moment of the contender's cycle.
func runJoins(ctx context.Context, a *arena) error {
	c := a.trial.contenders[0]
	m, err := a.startWarm(ctx, c)
	if err != nil {
		return err
	}
	saveProfiles := a.profile(ctx, c, m)
	var f figures
	for _, gap := range spread(a.trial.nodes, c.cycle) {
		if err := sleep(ctx, gap); err != nil {
			return err
		}
		took, err := a.timeJoin(ctx)
		if err != nil {
			return err
		}
		f.Seconds = append(f.Seconds, took.Seconds())
	}
	a.record(c, f)
	return errors.Join(saveProfiles(), a.stop(ctx, m))
}

func (a *arena) timeJoin(ctx context.Context) (time.Duration, error) {
	if a.trial.company == quiet {
		a.harness.cpu.RLock()
		defer a.harness.cpu.RUnlock()
	}
	return a.joinOne(ctx)
}

// spread draws one random wait from each equal part of the cycle, in random
// order. Independent draws would move a periodic peer's median by a second from run to run.
func spread(count int, cycle time.Duration) []time.Duration {
	part := cycle / time.Duration(count)
	waits := make([]time.Duration, count)
	for i, place := range rand.Perm(count) {
		waits[i] = time.Duration(place)*part + rand.N(part)
	}
	return waits
}

// runBurst has all the nodes register at once.
func runBurst(ctx context.Context, a *arena) error {
	c := a.trial.contenders[0]
	m, err := a.startWarm(ctx, c)
	if err != nil {
		return err
	}
	vms := a.addVMs(a.trial.nodes)
	// The first node was served by a pass, so now would be a periodic peer's worst moment.
	if err := sleep(ctx, c.cycle/2); err != nil {
		return err
	}
	var (
		before       usage
		began        time.Time
		nodes        []*rig.Node
		saveProfiles func() error
	)
	err = a.harness.withCPU(func() (err error) {
		if before, err = readUsage(m.PID()); err != nil {
			return err
		}
		a.refillBuckets()
		saveProfiles, began = a.profile(ctx, c, m), time.Now()
		nodes, err = a.register(ctx, vms, newborn)
		return err
	})
	if err != nil {
		return err
	}
	last, err := a.awaitUsable(ctx, nodes, a.harness.patience-time.Since(began))
	gaveUp := errors.Is(err, context.DeadlineExceeded)
	if gaveUp {
		last = time.Now()
	} else if err != nil {
		return err
	}
	after, err := readUsage(m.PID())
	if err != nil {
		return err
	}
	f := a.callsSince(began)
	f.Seconds, f.GaveUp, f.Early = []float64{last.Sub(began).Seconds()}, gaveUp, a.releasedEarly(began)
	f.CPUSeconds, f.MiB = after.cpuSeconds-before.cpuSeconds, after.peakMiB-before.residentMiB
	a.record(c, f)
	return errors.Join(saveProfiles(), a.stop(ctx, m))
}

// releasedEarly counts the nodes whose taints a contender lifted before they were routed.
func (a *arena) releasedEarly(since time.Time) int {
	early := map[string]bool{}
	for _, violation := range a.Watcher.Violations() {
		if violation.Kind == rig.EarlyRelease && violation.At.After(since) {
			early[violation.Node] = true
		}
	}
	return len(early)
}
