// Package memcap runs part of a test under a cap on memory and time.
package memcap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// timeCap only ends what would never end. It is far above what a loaded machine needs.
const timeCap = 2 * time.Minute

// Run fails the test if the heap grows by more than that many MiB while do runs, or if do runs out of time.
// No other test may run meanwhile.
func Run(t *testing.T, mebibytes uint64, do func(context.Context)) {
	t.Helper()
	// Frequent collections keep garbage out of the measurement.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	runtime.GC()
	before := heap()
	ctx, cancel := context.WithTimeout(t.Context(), timeCap)
	defer cancel()
	peak := make(chan uint64)
	go func() {
		highest := before
		wait.UntilWithContext(ctx, func(context.Context) { highest = max(highest, heap()) }, time.Millisecond)
		peak <- highest
	}()
	do(ctx)
	if ctx.Err() != nil {
		t.Errorf("it did not end within %v", timeCap)
	}
	cancel()
	grown := (<-peak - before) >> 20
	if t.Logf("the heap grew by %d MiB", grown); grown > mebibytes {
		t.Errorf("that is over the cap of %d MiB", mebibytes)
	}
}

func heap() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
