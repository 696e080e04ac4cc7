package probe

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"
)

const (
	// connectTimeout ends a dial before the kernel's retries back off, so that
	// a path is found within a second of its starting to work.
	connectTimeout = time.Second
	// callBackTimeout bounds a whole call back, and callTimeout the call that waits for it.
	callBackTimeout = time.Second
	callTimeout     = 2 * time.Second
	maxWireMessage  = 1 << 10
	// largeSize fills two packets at the largest MTU of either cloud, 9,001 bytes.
	largeSize = 18 << 10
)

// Probe is both ends of the protocol.
type Probe struct {
	// Pod is the UID of the probe's own pod.
	Pod string
	// Port is the port on which every probe listens.
	Port uint16
}

// request is all that a caller sends. It does not say which pod should answer,
// so a server that echoes cannot pass for it.
type request struct {
	// CallBack is the caller's own address. A call back leaves it out.
	CallBack netip.Addr `json:"callBack,omitzero"`
}

type reply struct {
	identity
	// Back is who answered the call back, unless BackError says why nobody did.
	Back      identity `json:"back,omitzero"`
	BackError string   `json:"backError,omitempty"`
}

// identity is who answered a connection, and where they saw it come from.
type identity struct {
	Pod string     `json:"pod"`
	Saw netip.Addr `json:"saw"`
}

// dial opens a connection that is closed when ctx is done.
func (p Probe) dial(ctx context.Context, from, to netip.Addr) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0)), KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(to, p.Port).String())
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// exchange sends one request, and reads the reply.
func exchange(conn net.Conn, req request) (reply, error) {
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return reply{}, err
	}
	return receive[reply](conn)
}

func receive[T request | reply](conn io.Reader) (T, error) {
	var message T
	err := json.NewDecoder(io.LimitReader(conn, maxWireMessage)).Decode(&message)
	return message, err
}

// describe leaves out port numbers and whatever a stranger sent. The text ends
// up on the Node, and must not change with every attempt.
func describe(err error) string {
	if timedOut(err) {
		return "timed out"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return notTheProbe
}

// timedOut includes a connection that we closed because its time was up.
func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() || errors.Is(err, net.ErrClosed)
}

const notTheProbe = "something other than the expected probe answered"
