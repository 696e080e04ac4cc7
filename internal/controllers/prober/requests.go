package prober

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const (
	// requestSpacing is the least time from one request for a node to the next.
	requestSpacing = 5 * time.Second
	// requestLifetime bounds the wait for a result, and so for a kubelet that has died silently.
	requestLifetime = 30 * time.Second
	// A marked node is asked every markedInterval. The log of one that stays alarmed is read every alarmedInterval.
	markedInterval  = 15 * time.Second
	alarmedInterval = 20 * time.Second
)

var retryBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: time.Minute}

// exchange is the conversation with one probe pod, in one role and under one confirmation.
type exchange struct {
	// sent is the last challenge that reached the API server, and unread is set until its pod's log has been opened.
	sent   probe.Challenge
	sentAt time.Time
	unread bool
	// answer is the latest result. answerAfter is when its challenge was sent, or zero if an earlier exchange sent that.
	answer      []probe.Attempt
	answerAfter time.Time
	// problem says why the last request brought no result.
	problem       plan.Problem
	logUnreadable bool

	// cancel is set while a request is under way.
	cancel             context.CancelFunc
	startedAt, retryAt time.Time
	retries            wait.Backoff
}

func newExchange() *exchange { return &exchange{retries: retryBackoff} }

func (x *exchange) stop() {
	if x.cancel != nil {
		x.cancel()
		x.cancel = nil
	}
}

// request is a new challenge for a node's probe, a read of its log, or both.
type request struct {
	*nodeState
	send, read bool
	urgency    urgency
}

// urgency orders the requests, and says which budget each draws on.
type urgency int

const (
	// firstForNewNode has no budget, because a join is waiting for it.
	firstForNewNode urgency = iota
	forDecision
	forNewPeers
	// routine is a second look at a node in service. It may go on for as long as a fault does.
	routine
)

func (c *Controller) startRequests(ctx context.Context, all []*nodeState, now time.Time) {
	var due []request
	for _, s := range all {
		var r request
		switch {
		case now.Before(s.exchange.retryAt):
		case s.waitsAtGate() && c.Acts():
			r = s.requestAtGate(now)
		case s.role != newNode && now.Sub(c.started) >= peerWait:
			// Until then the rings are incomplete, and a new leader would change calls only to change them back.
			r = s.requestInService(now)
		}
		r.nodeState = s
		if r.send || r.read {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b request) int {
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), a.exchange.startedAt.Compare(b.exchange.startedAt))
	})
	for _, r := range due {
		if c.budgets[r.urgency].AllowN(now, 1) {
			c.start(ctx, r, now)
		}
	}
}

func (s *nodeState) requestAtGate(now time.Time) request {
	x := s.exchange
	first, spaced := x.answer == nil && x.problem.Cause == "", now.Sub(x.startedAt) >= requestSpacing
	urgency := forDecision
	if first {
		urgency = firstForNewNode
	}
	switch {
	case s.probe.UID == "" || len(s.calls) == 0:
		return request{}
	case x.cancel != nil:
		replace := spaced && s.probe.usable() && !slices.Equal(s.calls, x.sent.Calls)
		return request{send: replace, read: replace, urgency: forDecision}
	case !s.probe.usable():
		// A challenge that is sent now is in its file when the pod starts, so the join does not wait for the kubelet
		// to copy it. It lacks the pod's own address, without which a probe that answers once fails every call.
		return request{send: x.sent.ID == "" && !s.probe.answersOnce, urgency: urgency}
	case x.unread || first || spaced:
		return request{send: !x.unread, read: true, urgency: urgency}
	}
	return request{}
}

func (s *nodeState) requestInService(now time.Time) request {
	x := s.exchange
	idle, marked := now.Sub(x.startedAt), s.marked()
	wantsResult := s.tested.isSo() && len(s.calls) > 0 && (s.alarmed || s.wantsFresh || marked)
	switch {
	case idle < requestSpacing || x.cancel != nil && !s.outdated():
		return request{}
	case !wantsResult:
		return request{send: s.outdated(), urgency: forNewPeers}
	case s.outdated() || s.wantsFresh || marked && (x.answer == nil || idle >= markedInterval):
		return request{send: true, read: true, urgency: forDecision}
	case x.answer == nil && x.problem.Cause == "":
		return request{read: true, urgency: forDecision}
	case idle >= alarmedInterval:
		// If the log has no answer, the probe may never have got its challenge.
		return request{send: x.problem.Cause != "" && !x.logUnreadable, read: true, urgency: routine}
	}
	return request{}
}

// start makes a request in the background, in place of any that is under way.
func (c *Controller) start(ctx context.Context, r request, now time.Time) {
	x, name, atGate := r.exchange, r.probe.Name, r.role == newNode
	challenge := r.probe.challenge
	if r.send {
		challenge = probe.Challenge{ID: rand.Text(), Calls: r.calls}
	} else if atGate {
		challenge = x.sent
	}
	x.stop()
	wanted, cancel := context.WithCancel(ctx)
	x.cancel, x.startedAt = cancel, now
	// record changes the state, unless the request has been stopped or replaced.
	record := func(change func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if wanted.Err() == nil {
			change()
			c.wake.Send()
		}
	}
	onResult := func(attempts []probe.Attempt) (enough bool) {
		record(func() {
			x.answer, x.answerAfter, r.answeredAt = attempts, time.Time{}, time.Now()
			x.problem, x.logUnreadable, x.retries = plan.Problem{}, false, retryBackoff
			if challenge.ID == x.sent.ID {
				x.answerAfter = x.sentAt
			}
		})
		return !atGate || probe.AllFamiliesPass(attempts)
	}
	c.background.Go(func() {
		ctx, cancel := context.WithTimeout(wanted, requestLifetime)
		defer cancel()
		pods := c.Client.CoreV1().Pods(c.Namespace)
		var problem plan.Problem
		var logErr error
		if r.send {
			if problem = sendChallenge(ctx, pods, name, challenge); problem.Cause == "" {
				record(func() { x.sent, x.sentAt, x.unread = challenge, now, true })
			}
		}
		if r.read && problem.Cause == "" {
			logErr = readResults(ctx, pods, name, challenge, onResult)
			problem = logProblem(name, logErr)
		}
		record(func() { x.finish(r.read, problem, logErr != nil && !errors.Is(logErr, errNoAnswer)) })
	})
}

func (x *exchange) finish(read bool, problem plan.Problem, logUnreadable bool) {
	x.stop()
	// While the log cannot be opened, another challenge would be a wasted write.
	x.unread = x.unread && (!read || logUnreadable)
	x.problem, x.logUnreadable = problem, logUnreadable
	if problem.Cause != "" {
		x.retryAt = time.Now().Add(x.retries.Step())
	}
}
