package backend

import (
	"iter"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/routegate/routegate/pkg/providers"
)

// Answers are the outcomes of looking up VMs.
type Answers = map[providers.VMID]providers.Answer

// Unlimited lets [Gather] ask about every batch at once.
const Unlimited = -1

// Gather asks about up to limit batches of VMs at a time, and joins the answers.
func Gather[Batch any](batches iter.Seq[Batch], limit int, ask func(Batch) Answers) Answers {
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(limit)
	all := Answers{}
	for batch := range batches {
		calls.Go(func() error {
			answers := ask(batch)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all, answers)
			return nil
		})
	}
	_ = calls.Wait() // Each error is in its answer.
	return all
}
