package probe

// Only Linux has all of 127.0.0.0/8 on loopback, which gives each probe an address of its own.

import (
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	addrA = netip.MustParseAddr("127.0.0.2")
	addrB = netip.MustParseAddr("127.0.0.3")
	addrC = netip.MustParseAddr("127.0.0.4")
	aToB  = Call{Node: "node-b", Pod: "b", From: addrA, To: addrB}
)

// network is a set of loopback addresses that share one port.
type network struct {
	*testing.T
	port uint16
}

func (n *network) listen(addr netip.Addr) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, n.port)))
	if err != nil {
		n.Fatal(err)
	}
	n.Cleanup(func() { listener.Close() })
	n.port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return listener
}

func (n *network) background(run func()) {
	var running sync.WaitGroup
	running.Go(run)
	n.Cleanup(running.Wait)
}

func (n *network) probe(pod string, addr netip.Addr) Probe {
	listener := n.listen(addr)
	p := Probe{Pod: pod, Port: n.port}
	n.background(func() { _ = p.Serve(n.Context(), listener) })
	return p
}

// server stands for anything else that listens on the probe's port.
func (n *network) server(addr netip.Addr, handle func(net.Conn)) {
	listener := n.listen(addr)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func replies(answer reply) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = receive[request](conn)
		_ = json.NewEncoder(conn).Encode(answer)
	}
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestOutcomes(t *testing.T) {
	for name, tc := range map[string]struct {
		peer    func(*network)
		outcome Outcome
		detail  string
	}{
		"the expected probe": {func(n *network) { n.probe("b", addrB) }, Passed, ""},
		"nothing listens":    {func(*network) {}, NoAnswer, "connection refused"},
		"a silent server":    {func(n *network) { n.server(addrB, silent) }, NoAnswer, "timed out"},
		"another probe":      {func(n *network) { n.probe("c", addrB) }, NoAnswer, notTheProbe},
		"an echo server": {func(n *network) {
			n.server(addrB, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
		}, NoAnswer, notTheProbe},
		"a reply past the size limit": {func(n *network) {
			n.server(addrB, replies(reply{identity{"b", addrA}, identity{"a", addrB}, strings.Repeat("x", maxWireMessage)}))
		}, NoAnswer, notTheProbe},
		"the call is masqueraded": {func(n *network) {
			n.server(addrB, replies(reply{identity: identity{"b", addrC}}))
		}, SourceRewritten, "the call arrived from 127.0.0.4"},
		"the call back is masqueraded": {func(n *network) {
			n.server(addrB, replies(reply{identity: identity{"b", addrA}, Back: identity{"a", addrC}}))
		}, SourceRewritten, "the call back arrived from 127.0.0.4"},
	} {
		t.Run(name, func(t *testing.T) {
			n := &network{T: t}
			a := n.probe("a", addrA)
			tc.peer(n)
			expectOutcome(t, a.Call(t.Context(), aToB, true), tc.outcome, tc.detail)
		})
	}
}

func expectOutcome(t *testing.T, got Attempt, outcome Outcome, detail string) {
	t.Helper()
	if want := (Attempt{Call: aToB, Outcome: outcome, Detail: detail}); got != want {
		t.Errorf("attempt = %+v, want %+v", got, want)
	}
}

func TestTheCallBackMustReachTheCaller(t *testing.T) {
	for detail, atCallersAddress := range map[string]func(*network){
		"connection refused": func(*network) {},
		"timed out":          func(n *network) { n.server(addrA, silent) },
		notTheProbe:          func(n *network) { n.probe("c", addrA) },
	} {
		t.Run(detail, func(t *testing.T) {
			n := &network{T: t}
			n.probe("b", addrB)
			atCallersAddress(n)
			a := Probe{Pod: "a", Port: n.port}
			expectOutcome(t, a.Call(t.Context(), aToB, false), NoCallBack, detail)
		})
	}
}

func TestACallNeedsNoSourceAddress(t *testing.T) {
	n := &network{T: t}
	// The kernel sends from 127.0.0.1 to any loopback address.
	a := n.probe("a", netip.MustParseAddr("127.0.0.1"))
	n.probe("b", addrB)
	if got := a.Call(t.Context(), Call{Pod: "b", To: addrB}, false); got.Outcome != Passed {
		t.Errorf("attempt = %+v, want a pass", got)
	}
}

func TestLargePacketsThatStallAreReported(t *testing.T) {
	n := &network{T: t}
	a := n.probe("a", addrA)
	n.server(addrB, func(conn net.Conn) {
		replies(reply{identity: identity{"b", addrA}, Back: identity{"a", addrB}})(conn)
		silent(conn)
	})
	for _, large := range []bool{false, true} {
		if got := a.Call(t.Context(), aToB, large); got.Outcome != Passed || got.LosesLargePackets != large {
			t.Errorf("large = %t: attempt = %+v", large, got)
		}
	}
}

func TestLargePacketsAreSentBack(t *testing.T) {
	n := &network{T: t}
	b := n.probe("b", addrB)
	conn, err := b.dial(t.Context(), addrA, addrB)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := exchange(conn, request{}); err != nil {
		t.Fatal(err)
	}
	if err := echoLarge(conn); err != nil {
		t.Error(err)
	}
}

func TestOnlyTheCallersAddressIsCalledBack(t *testing.T) {
	n := &network{T: t}
	b := n.probe("b", addrB)
	var called atomic.Bool
	for _, addr := range []netip.Addr{addrA, addrC} {
		n.server(addr, func(net.Conn) { called.Store(true) })
	}
	conn, err := b.dial(t.Context(), addrA, addrB)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := exchange(conn, request{CallBack: addrC})
	if want := (reply{identity: identity{"b", addrA}}); err != nil || answer != want || called.Load() {
		t.Errorf("reply = %+v, %v; called back = %t; want %+v and no call", answer, err, called.Load(), want)
	}
}

func TestIdleConnectionsDoNotDelayACall(t *testing.T) {
	n := &network{T: t}
	a := n.probe("a", addrA)
	n.probe("b", addrB)
	for range 300 {
		idle, err := net.Dial("tcp", netip.AddrPortFrom(addrB, n.port).String())
		if err != nil {
			t.Fatal(err)
		}
		defer idle.Close()
	}
	expectOutcome(t, a.Call(t.Context(), aToB, false), Passed, "")
}

func TestTheReadinessPortIsOpenOnlyWhileReady(t *testing.T) {
	listener := (&network{T: t}).listen(addrC)
	readiness := Readiness{Address: listener.Addr().String()}
	listener.Close()
	for _, ready := range []bool{false, true, true, false, true, false} {
		if err := readiness.Set(ready); err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", readiness.Address)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != ready {
			t.Errorf("ready = %t, and a dial gave %v", ready, err)
		}
	}
}
