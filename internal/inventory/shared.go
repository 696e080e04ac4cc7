package inventory

import (
	"context"
	"sync"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// refreshAge is how old an answer may be when it only refreshes a Node's addresses.
const refreshAge = time.Minute

// Shared returns the cloud as the stock cloud-node controller should see it.
// That controller asks about one node at a time; here its lookups join everyone
// else's batches. Its walk over all Nodes, which comes through ListVMs, costs at
// most one lookup of the whole fleet.
func (inv *Inventory) Shared(fleet func() []plan.VMKey) providers.Cloud {
	return &shared{Cloud: inv.Cloud, inventory: inv, fleet: fleet}
}

type shared struct {
	providers.Cloud
	inventory *Inventory
	fleet     func() []plan.VMKey

	mu         sync.Mutex
	prefetched time.Time
}

func (s *shared) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	now := s.inventory.Now()
	oldest := now.Add(-refreshAge)
	s.mu.Lock()
	if s.prefetched.Before(oldest) {
		s.prefetched = now
		s.inventory.WantVMs(oldest, s.fleet()...)
	}
	// Answers must not expire one by one in the middle of a walk.
	oldest = s.prefetched.Add(-refreshAge)
	s.mu.Unlock()
	return await(ctx, s.inventory, oldest, ids, keyOfID)
}

func (s *shared) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return await(ctx, s.inventory, s.inventory.Now(), ids, keyOfID)
}

func (s *shared) FindVMs(ctx context.Context, names []string) map[string]providers.Answer {
	return await(ctx, s.inventory, s.inventory.Now(), names, keyOfName)
}

func keyOfID(id providers.VMID) plan.VMKey { return plan.VMKey{ID: id} }
func keyOfName(name string) plan.VMKey     { return plan.VMKey{NodeName: name} }

func await[K comparable](ctx context.Context, inv *Inventory, after time.Time, batch []K, keyOf func(K) plan.VMKey) map[K]providers.Answer {
	keys := make([]plan.VMKey, len(batch))
	for i, k := range batch {
		keys[i] = keyOf(k)
	}
	err := inv.AwaitVMs(ctx, after, keys...)
	answers := make(map[K]providers.Answer, len(batch))
	for i, k := range batch {
		if answers[k] = (providers.Answer{Err: err}); err == nil {
			answers[k] = inv.VM(keys[i]).Answer
		}
	}
	return answers
}
