package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// A join waits for the first challenge, so a probe that has just started looks for it more often.
	startPeriod       = time.Minute
	startPollInterval = 200 * time.Millisecond
	pollInterval      = 2 * time.Second

	// The calls are repeated every roundInterval, but every retryInterval during the first retryPeriod of a failure.
	roundInterval = 10 * time.Second
	retryInterval = time.Second
	retryPeriod   = time.Minute
	largeInterval = time.Minute
	// unreadyAfter keeps one lost packet from causing a write to the API server.
	unreadyAfter = 2 * time.Second
)

// Monitor keeps making the calls of the latest Challenge. Its fields are all that it touches of the outside world.
type Monitor struct {
	// ReadChallenge returns the pod's Annotation.
	ReadChallenge func() ([]byte, error)
	Call          func(ctx context.Context, call Call, large bool) Attempt
	SetReady      func(bool) error
	Log           io.Writer

	challenge Challenge
	// streaks outlive a Challenge, for the calls that the next one has too.
	streaks   map[Call]streak
	printed   Result
	nextLarge time.Time
}

// streak is a run of calls to one peer that all passed, or all failed.
type streak struct {
	passed bool
	since  time.Time
	// largeLosses counts the latest calls with full-size packets that stalled. It takes two to be reported.
	largeLosses int
}

// Run returns when ctx is done, or the challenge cannot be read.
func (m *Monitor) Run(ctx context.Context) error {
	started := time.Now()
	m.nextLarge = started.Add(roundInterval)
	var content []byte
	var nextRound time.Time
	for ctx.Err() == nil {
		latest, err := m.ReadChallenge()
		if err != nil {
			return fmt.Errorf("%w: mount the pod's annotation %s there, as the chart does", err, Annotation)
		}
		if !bytes.Equal(latest, content) {
			content, nextRound = latest, time.Time{}
			if m.challenge, err = ParseChallenge(content); err != nil {
				fmt.Fprintf(m.Log, "Ignoring the annotation %s, which only the manager should write: %v\n", Annotation, err)
			}
		}
		if !time.Now().Before(nextRound) {
			if nextRound, err = m.round(ctx); err != nil {
				return err
			}
		}
		poll := pollInterval
		if time.Since(started) < startPeriod {
			poll = startPollInterval
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(poll, time.Until(nextRound))):
		}
	}
	return ctx.Err()
}

// ParseChallenge reads the Annotation. An empty one is a Challenge without calls.
func ParseChallenge(content []byte) (challenge Challenge, err error) {
	if len(content) == 0 {
		return Challenge{}, nil
	}
	if err := json.Unmarshal(content, &challenge); err != nil {
		return Challenge{}, err
	}
	if len(challenge.Calls) > MaxCalls {
		return Challenge{}, fmt.Errorf("it has %d calls, and the limit is %d", len(challenge.Calls), MaxCalls)
	}
	return challenge, nil
}

// round makes every call once, reports the result, and returns when to do it again.
func (m *Monitor) round(ctx context.Context) (next time.Time, err error) {
	began := time.Now()
	result := Result{Challenge: m.challenge.ID, Attempts: m.callAll(ctx, began)}
	if ctx.Err() != nil {
		return began, ctx.Err()
	}
	sameOutcome := func(a, b Attempt) bool {
		a.Seconds = b.Seconds
		return a == b
	}
	changed := result.Challenge != m.printed.Challenge || !slices.EqualFunc(result.Attempts, m.printed.Attempts, sameOutcome)
	if changed && len(result.Attempts) > 0 {
		m.printed = result
		_ = json.NewEncoder(m.Log).Encode(result)
	}
	ready, interval := true, roundInterval
	for _, a := range result.Attempts {
		lasted := time.Duration(a.Seconds) * time.Second
		if a.LosesLargePackets || a.Outcome != Passed && lasted >= unreadyAfter {
			ready = false
		}
		if a.Outcome != Passed && lasted < retryPeriod {
			interval = retryInterval
		}
	}
	return began.Add(interval), m.SetReady(ready)
}

func (m *Monitor) callAll(ctx context.Context, now time.Time) []Attempt {
	largeIsDue := !now.Before(m.nextLarge)
	if largeIsDue {
		m.nextLarge = now.Add(largeInterval)
	}
	attempts, streaks := make([]Attempt, len(m.challenge.Calls)), make([]streak, len(m.challenge.Calls))
	var calling sync.WaitGroup
	for i, call := range m.challenge.Calls {
		calling.Go(func() {
			s := m.streaks[call]
			large := largeIsDue || s.largeLosses == 1
			a := m.Call(ctx, call, large)
			if passed := a.Outcome == Passed; s.since.IsZero() || passed != s.passed {
				s = streak{passed: passed, since: now}
			}
			if a.LosesLargePackets {
				s.largeLosses++
			} else if large {
				s.largeLosses = 0
			}
			a.Seconds, a.LosesLargePackets = int(now.Sub(s.since).Seconds()), s.largeLosses > 1
			attempts[i], streaks[i] = a, s
		})
	}
	calling.Wait()
	m.streaks = map[Call]streak{}
	for i, call := range m.challenge.Calls {
		m.streaks[call] = streaks[i]
	}
	return attempts
}
