package gce

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// When a list's filter leaves out 10,000 VMs or more, GCE charges them to a quota of
// 750,000 a minute. A project with 30,000 unrelated VMs thus has 25 lists a minute,
// of which the periodic read takes 6. So in a large project, all other lookups share
// one list a minute, and otherwise fetch VMs one by one. Until routegate has counted
// the project's VMs, it allows a burst of lists.
const (
	largeProject = 10_000
	listBurst    = 10
	listInterval = time.Minute
	recountAfter = 15 * time.Minute
)

// listBudget limits the filtered lists of lookups that could do without them.
type listBudget struct {
	limiter *rate.Limiter

	mu sync.Mutex
	// small is set while the last count found the cluster's project too small to be charged.
	small     bool
	countedAt time.Time
}

// mayList reports whether a filtered list of the project, or of one of its zones, may be sent now.
func (c *cloud) mayList(ctx context.Context, project string) bool {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	// Counting takes up to 21 calls, so it runs beside the lookups, and only once it may matter.
	if b.limiter.Tokens() < listBurst/2 && time.Since(b.countedAt) > recountAfter {
		b.countedAt = time.Now()
		go func() {
			small := c.api.hasFewerVMs(context.WithoutCancel(ctx), c.project, largeProject)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.small = small
			b.limiter.SetBurst(1)
		}()
	}
	return b.limiter.Allow() || b.small && project == c.project
}
