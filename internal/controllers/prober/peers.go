package prober

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/probe"
)

const (
	// peerCount is how many peers a probe calls in each IP family.
	peerCount = 3
	// newNodeChoices is how many peers are compared, to pick the best for a new node.
	newNodeChoices = 12
	// peerWait passes before a new node goes without a peer. A new leader confirms
	// nodes one by one, and an upgrade restarts probes: peers may be about to appear.
	peerWait = 15 * time.Second
	// halfRing leads from a place on a ring to the opposite one.
	halfRing = 1 << 63
)

// ring is a set of peers in one IP family, in the order of their names' hashes. Each node
// calls those that follow it, so one that joins or leaves changes the calls of only a few.
type ring []member

type member struct {
	*nodeState
	addr netip.Addr
}

func placeOf(nodeName string) uint64 {
	sum := sha256.Sum256([]byte(nodeName))
	return binary.BigEndian.Uint64(sum[:])
}

// ringsOf returns a ring for each IP family, of the tested nodes that match.
func ringsOf(all []*nodeState, matches func(*nodeState) bool) map[family]ring {
	rings := map[family]ring{}
	for _, s := range all {
		if s.tested.isSo() && matches(s) {
			for _, addr := range s.probe.addrs {
				rings[familyOf(addr)] = append(rings[familyOf(addr)], member{s, addr})
			}
		}
	}
	for _, r := range rings {
		slices.SortFunc(r, func(a, b member) int { return cmp.Compare(a.place, b.place) })
	}
	return rings
}

// from returns up to count members from a place onwards, leaving out the caller.
func (r ring) from(place uint64, count int, caller *nodeState) (members []member) {
	first, _ := slices.BinarySearchFunc(r, place, func(m member, place uint64) int { return cmp.Compare(m.place, place) })
	for i := 0; i < len(r) && len(members) < count; i++ {
		if m := r[(first+i)%len(r)]; m.nodeState != caller {
			members = append(members, m)
		}
	}
	return members
}

// peers are the rings of one pass.
type peers struct {
	// serving has the nodes in service that are not known to be cut off, and quiet those of them whose calls all pass.
	// gated has the new nodes that are not marked as at fault.
	serving, quiet, gated map[family]ring
	// anyOpen is set if some Ready node's gate is open, even if that node is no peer now.
	anyOpen bool
}

func (s *nodeState) serves() bool { return s.role == inService && !s.marked() }

// choosePeers sets every node's calls, and keeps the results that still mean something.
func (c *Controller) choosePeers(all []*nodeState, now time.Time) {
	p := peers{
		serving: ringsOf(all, (*nodeState).serves),
		quiet:   ringsOf(all, func(s *nodeState) bool { return s.serves() && !s.alarmed }),
		gated:   ringsOf(all, func(s *nodeState) bool { return s.role == newNode && !s.marked() }),
		anyOpen: slices.ContainsFunc(all, func(s *nodeState) bool { return s.ready && !s.gated && !s.uninitialized }),
	}
	for _, s := range all {
		switch s.role {
		case inService:
			s.calls = p.forNodeInService(s)
		case newNode:
			s.calls = p.forNewNode(s, now)
		case bystander:
			// Its probe keeps its calls, except those to probes that have gone: other pods may be given their addresses.
			s.calls = filter(s.probe.challenge.Calls, func(call probe.Call) bool { return c.peerOf(call) != nil })
		}
		s.attempts = filter(s.exchange.answer, func(a probe.Attempt) bool {
			peer := c.peerOf(a.Call)
			// Two new nodes may share a fault, so a node in service is the only judge while there is one.
			return peer != nil && peer.tested.isSo() && (peer.serves() || len(p.serving[familyOf(a.To)]) == 0)
		})
	}
}

// peerOf returns the node that a call goes to, or nil if the probe that it names has gone.
func (c *Controller) peerOf(call probe.Call) *nodeState {
	if peer := c.nodes[call.Node]; peer != nil && string(peer.probe.UID) == call.Pod && slices.Contains(peer.probe.addrs, call.To) {
		return peer
	}
	return nil
}

func (p peers) forNodeInService(s *nodeState) (calls []probe.Call) {
	for _, from := range s.probe.addrs {
		members := p.serving[familyOf(from)].from(s.place, peerCount, s)
		// The node may be healthy, and its own peers broken. Nodes from elsewhere on the ring settle that.
		if s.alarmed {
			members = append(members, p.quiet[familyOf(from)].from(s.place+halfRing, peerCount, s)...)
		}
		calls = appendCalls(calls, from, members)
	}
	return calls
}

func (p peers) forNewNode(s *nodeState, now time.Time) (calls []probe.Call) {
	lacksPeer := false
	for i, cidr := range plan.PodCIDRs(s.node) {
		members := p.serving[familyOf(cidr.Addr())].from(s.place, newNodeChoices, s)
		lacksPeer = lacksPeer || len(members) == 0
		// Two nodes that are marked for the same fault must not pass with each other when their peers go away.
		if len(members) == 0 && !s.marked() && (!p.anyOpen || s.join.lacksPeer.lasted(now, peerWait)) {
			members = p.gated[familyOf(cidr.Addr())].from(s.place, newNodeChoices, s)
		}
		slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(s.penalty(a), s.penalty(b)) })
		// The address is not known while the pod starts.
		var from netip.Addr
		if s.probe.usable() {
			from = s.probe.addrs[i]
		}
		calls = appendCalls(calls, from, members[:min(peerCount, len(members))])
		// If the nodes in service in its zone fail too, the zones may be cut off from each other. That is not this node's fault.
		if at := slices.IndexFunc(members, func(m member) bool { return m.alarmed && m.confirmation.Zone == s.confirmation.Zone }); at >= 0 {
			calls = appendCalls(calls, from, members[at:at+1])
		}
	}
	s.join.lacksPeer.set(lacksPeer, now)
	return calls
}

// penalty prefers a peer whose own calls pass, then one in another zone, then one in another subnet.
func (s *nodeState) penalty(m member) (penalty int) {
	if m.alarmed {
		penalty += 4
	}
	if m.confirmation.Zone == s.confirmation.Zone {
		penalty += 2
	}
	if m.confirmation.Subnet == s.confirmation.Subnet {
		penalty++
	}
	return penalty
}

func appendCalls(calls []probe.Call, from netip.Addr, members []member) []probe.Call {
	for _, m := range members {
		if call := (probe.Call{Node: m.node.Name, Pod: string(m.probe.UID), From: from, To: m.addr}); !slices.Contains(calls, call) {
			calls = append(calls, call)
		}
	}
	return calls
}

// askPeers asks for a fresh result from each of the node's peers.
func (c *Controller) askPeers(s *nodeState) {
	for _, call := range s.calls {
		c.nodes[call.Node].wantsFresh = true
	}
}
