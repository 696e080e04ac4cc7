package plan

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/routegate/routegate/pkg/providers"
)

// Fleet is the cluster's Nodes, indexed by name, VM and range.
type Fleet struct {
	nodes map[string]*Node
	vms   map[providers.VMID]int
	// claims is sorted by range, so the ranges inside another follow it.
	claims []claim
	// lengths counts the claims of each prefix length.
	lengths map[int]int
	managed int
}

type claim struct {
	podRange netip.Prefix
	node     *Node
}

// NewFleet returns a fleet of the nodes.
func NewFleet(nodes ...Node) *Fleet {
	f := &Fleet{nodes: map[string]*Node{}, vms: map[providers.VMID]int{}, lengths: map[int]int{}}
	for _, node := range nodes {
		f.Put(node)
	}
	return f
}

// Put adds a Node, in place of any of its name.
func (f *Fleet) Put(node Node) {
	f.Remove(node.Name)
	f.nodes[node.Name] = &node
	for _, podRange := range node.Ranges {
		f.claims = slices.Insert(f.claims, f.firstClaimFrom(podRange), claim{podRange, &node})
	}
	f.count(&node, +1)
}

// Remove drops the Node of that name, if there is one.
func (f *Fleet) Remove(name string) {
	node, ok := f.nodes[name]
	if !ok {
		return
	}
	delete(f.nodes, name)
	for _, podRange := range node.Ranges {
		at := f.firstClaimFrom(podRange)
		for f.claims[at].node != node {
			at++
		}
		f.claims = slices.Delete(f.claims, at, at+1)
	}
	f.count(node, -1)
}

func (f *Fleet) count(node *Node, by int) {
	for _, podRange := range node.Ranges {
		f.lengths[podRange.Bits()] += by
	}
	if node.Exempt == "" {
		f.managed += by
	}
	if node.VM == "" {
		return
	}
	if f.vms[node.VM] += by; f.vms[node.VM] == 0 {
		delete(f.vms, node.VM)
	}
}

// Get returns the Node of that name.
func (f *Fleet) Get(name string) (Node, bool) {
	if node, ok := f.nodes[name]; ok {
		return *node, true
	}
	return Node{}, false
}

// Nodes returns every Node, by name.
func (f *Fleet) Nodes() []Node {
	nodes := make([]Node, 0, len(f.nodes))
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		nodes = append(nodes, *f.nodes[name])
	}
	return nodes
}

// Managed counts the Nodes that are not exempt.
func (f *Fleet) Managed() int { return f.managed }

// HasVM reports whether the VM is some Node's.
func (f *Fleet) HasVM(id providers.VMID) bool { return f.vms[id] > 0 }

// Claimants returns the Nodes that have a range that overlaps this one, by name.
func (f *Fleet) Claimants(podRange netip.Prefix) []*Node {
	var nodes []*Node
	for bits, count := range f.lengths {
		if count == 0 || bits >= podRange.Bits() {
			continue
		}
		outer := netip.PrefixFrom(podRange.Addr(), bits).Masked()
		for at := f.firstClaimFrom(outer); at < len(f.claims) && f.claims[at].podRange == outer; at++ {
			nodes = append(nodes, f.claims[at].node)
		}
	}
	for at := f.firstClaimFrom(podRange); at < len(f.claims) && podRange.Contains(f.claims[at].podRange.Addr()); at++ {
		nodes = append(nodes, f.claims[at].node)
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func (f *Fleet) firstClaimFrom(podRange netip.Prefix) int {
	at, _ := slices.BinarySearchFunc(f.claims, podRange, func(c claim, p netip.Prefix) int {
		return compareRanges(c.podRange, p)
	})
	return at
}

// compareRanges orders by first address, then the wider range first.
func compareRanges(a, b netip.Prefix) int {
	if order := a.Addr().Compare(b.Addr()); order != 0 {
		return order
	}
	return a.Bits() - b.Bits()
}
