// Package pace delays calls so that they stay under a cloud's rate limits.
package pace

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// A throttled call cuts the rate to this share, down to a floor.
	slowdown     = 0.7
	slowestShare = 1.0 / 16
	// Calls that were in flight together are refused together, and count once.
	slowdownInterval = time.Second
	// Each second without throttling wins back this share of the full rate.
	recoveryPerSecond = 0.02
)

// Pacer is a token bucket that mirrors one of a cloud's. The cloud's bucket is
// shared by the whole account, so the Pacer slows down when a call is throttled
// all the same, and speeds up again while none is. Callers go in arrival order.
type Pacer struct {
	full float64
	// turn lets one caller at a time reserve a token. A reservation fixes its time, so if
	// 300 waiting callers each had one, a slowdown would apply to none of them.
	turn *semaphore.Weighted

	mu       sync.Mutex
	limiter  *rate.Limiter
	slowedTo float64
	slowedAt time.Time
}

// New returns a Pacer that lets burst calls go at once, and then perSecond.
func New(perSecond float64, burst int) *Pacer {
	return &Pacer{
		full:     perSecond,
		turn:     semaphore.NewWeighted(1),
		limiter:  rate.NewLimiter(rate.Limit(perSecond), burst),
		slowedTo: perSecond,
	}
}

// Wait blocks until a request may be sent. If it has to wait, it fails when ctx ends or stop is closed.
func (p *Pacer) Wait(ctx context.Context, stop <-chan struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := Acquire(ctx, stop, p.turn); err != nil {
		return err
	}
	defer p.turn.Release(1)

	reservation := p.reserve()
	err := Sleep(ctx, stop, reservation.Delay())
	if err != nil {
		reservation.Cancel()
	}
	return err
}

// Throttled reports that the cloud refused a request for coming too fast.
func (p *Pacer) Throttled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.slowedAt) >= slowdownInterval {
		p.slowedTo = max(p.rateAt(now)*slowdown, p.full*slowestShare)
		p.slowedAt = now
		p.limiter.SetLimitAt(now, rate.Limit(p.slowedTo))
	}
	// The cloud's bucket is empty, however many tokens ours has.
	if spare := int(p.limiter.TokensAt(now)); spare > 0 {
		p.limiter.AllowN(now, spare)
	}
}

func (p *Pacer) reserve() *rate.Reservation {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.limiter.SetLimitAt(now, rate.Limit(p.rateAt(now)))
	return p.limiter.ReserveN(now, 1)
}

func (p *Pacer) rateAt(now time.Time) float64 {
	return min(p.full, p.slowedTo+p.full*recoveryPerSecond*now.Sub(p.slowedAt).Seconds())
}
