package probe

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// surroundings are a Monitor's file, network, kubelet and log.
type surroundings struct {
	sync.Mutex
	challenge string
	outcome   Outcome
	// losses is how many more calls with full-size packets will stall.
	losses int
	ready  bool
	lines  []string
}

func (s *surroundings) Write(line []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	s.lines = append(s.lines, string(line))
	return len(line), nil
}

func (s *surroundings) monitor() *Monitor {
	return &Monitor{
		Log: s,
		ReadChallenge: func() ([]byte, error) {
			s.Lock()
			defer s.Unlock()
			return []byte(s.challenge), nil
		},
		Call: func(_ context.Context, call Call, large bool) Attempt {
			s.Lock()
			defer s.Unlock()
			lost := large && s.losses > 0
			if lost {
				s.losses--
			}
			return Attempt{Call: call, Outcome: s.outcome, LosesLargePackets: lost}
		},
		SetReady: func(ready bool) error {
			s.Lock()
			defer s.Unlock()
			s.ready = ready
			return nil
		},
	}
}

func TestMonitorPrintsChangesAndIsUnreadyWhileACallFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &surroundings{outcome: Passed}
		go func() { _ = s.monitor().Run(t.Context()) }()
		challenge := func(id string) string {
			content, _ := json.Marshal(Challenge{ID: id, Calls: []Call{{Node: "b", Pod: "b"}}})
			return string(content)
		}
		for _, step := range []struct {
			name   string
			change func()
			lasts  time.Duration
			ready  bool
			// line is in the only line that is printed, unless none is.
			line string
		}{
			{"no challenge", func() {}, time.Minute, true, ""},
			{"a challenge", func() { s.challenge = challenge("first") }, time.Hour, true, `"outcome":"passed"`},
			{"a failure", func() { s.outcome = NoAnswer }, 365 * time.Second, false, `"outcome":"no-answer"`},
			{"the next challenge", func() { s.challenge = challenge("second") }, pollInterval, false, `"seconds":3`},
			{"a repair", func() { s.outcome = Passed }, roundInterval, true, `"challenge":"second"`},
			{"one large call stalls", func() { s.losses = 1 }, time.Hour, true, ""},
			{"two large calls stall", func() { s.losses = 3 }, largeInterval + roundInterval, false, `"losesLargePackets":true`},
			{"the MTU is mended", func() { s.losses = 0 }, largeInterval, true, `"outcome":"passed"`},
			{"too many calls", func() { s.challenge = `{"calls":[{}` + strings.Repeat(",{}", MaxCalls) + `]}` }, pollInterval, true, "13 calls"},
			{"nonsense", func() { s.challenge = "{" }, pollInterval, true, "Ignoring the annotation"},
		} {
			s.Lock()
			s.lines = nil
			step.change()
			s.Unlock()
			time.Sleep(step.lasts)
			synctest.Wait()
			if log := strings.Join(s.lines, ""); s.ready != step.ready || len(s.lines) != min(1, len(step.line)) || !strings.Contains(log, step.line) {
				t.Errorf("%s: ready = %t, log = %q; want %t and %q", step.name, s.ready, log, step.ready, step.line)
			}
		}
	})
}

func TestMonitorSaysWhatToMount(t *testing.T) {
	monitor := Monitor{ReadChallenge: func() ([]byte, error) { return nil, os.ErrNotExist }}
	if err := monitor.Run(t.Context()); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), Annotation) {
		t.Errorf("error = %v, want one that names the annotation", err)
	}
}
