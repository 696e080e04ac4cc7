package probe

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"sync"
)

// maxCallers bounds memory.
const maxCallers = 128

// Serve answers other probes until ctx is done or the listener fails.
func (p Probe) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var answering sync.WaitGroup
	defer answering.Wait()
	// A new caller takes the place of the oldest. A real call is over in
	// milliseconds, so idle connections, as from a port scanner, never make it wait.
	var hangUp [maxCallers]context.CancelFunc
	for i := 0; ; i = (i + 1) % maxCallers {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		if hangUp[i] != nil {
			hangUp[i]()
		}
		callCtx, cancel := context.WithTimeout(ctx, 2*callTimeout)
		hangUp[i] = cancel
		context.AfterFunc(callCtx, func() { _ = conn.Close() })
		answering.Go(func() {
			defer cancel()
			p.answer(callCtx, conn)
		})
	}
}

// answer reports no errors: the caller sees them, and the log is for results.
func (p Probe) answer(ctx context.Context, conn net.Conn) {
	req, err := receive[request](conn)
	if err != nil {
		return
	}
	caller := addrOf(conn.RemoteAddr())
	answer := reply{identity: identity{Pod: p.Pod, Saw: caller}}
	// Only the address that called is dialled, so nobody can aim a probe at a third party.
	if req.CallBack == caller {
		if answer.Back, err = p.callBack(ctx, addrOf(conn.LocalAddr()), caller); err != nil {
			answer.BackError = describe(err)
		}
	}
	if json.NewEncoder(conn).Encode(answer) == nil {
		// The caller now hangs up, or sends full-size packets for us to send back.
		_, _ = io.CopyN(conn, conn, largeSize)
	}
}

func (p Probe) callBack(ctx context.Context, from, to netip.Addr) (identity, error) {
	ctx, cancel := context.WithTimeout(ctx, callBackTimeout)
	defer cancel()
	conn, err := p.dial(ctx, from, to)
	if err != nil {
		return identity{}, err
	}
	back, err := exchange(conn, request{})
	return back.identity, err
}

func addrOf(addr net.Addr) netip.Addr {
	return addr.(*net.TCPAddr).AddrPort().Addr().Unmap()
}
