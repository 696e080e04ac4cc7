package probe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
)

// maxDetail keeps a Result under MaxMessage, whatever the peers say.
const maxDetail = 80

// Call makes one call. With large, a call that passes goes on to carry full-size packets.
func (p Probe) Call(ctx context.Context, call Call, large bool) Attempt {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := p.dial(ctx, call.From, call.To)
	if err != nil {
		return Attempt{Call: call, Outcome: NoAnswer, Detail: describe(err)}
	}
	outcome, detail := p.judge(conn, call)
	return Attempt{Call: call, Outcome: outcome, Detail: detail, LosesLargePackets: large && outcome == Passed && timedOut(echoLarge(conn))}
}

func (p Probe) judge(conn net.Conn, call Call) (outcome Outcome, detail string) {
	from := addrOf(conn.LocalAddr())
	answer, err := exchange(conn, request{CallBack: from})
	switch {
	case err != nil:
		return NoAnswer, describe(err)
	case answer.Pod != call.Pod:
		return NoAnswer, notTheProbe
	case answer.Saw != from:
		return SourceRewritten, fmt.Sprintf("the call arrived from %s", answer.Saw.WithZone(""))
	case answer.Back.Pod != p.Pod:
		return NoCallBack, fmt.Sprintf("%.*s", maxDetail, cmp.Or(answer.BackError, notTheProbe))
	case answer.Back.Saw != call.To:
		return SourceRewritten, fmt.Sprintf("the call back arrived from %s", answer.Back.Saw.WithZone(""))
	}
	return Passed, ""
}

// echoLarge times out if the path silently drops packets that are as large as the pods' MTU allows.
func echoLarge(conn net.Conn) error {
	payload := make([]byte, largeSize)
	if _, err := conn.Write(payload); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, payload)
	return err
}
