package plan

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/routegate/routegate/pkg/providers"
)

// Fleet is the cluster's Nodes, indexed by name, VM and pod CIDR.
type Fleet struct {
	nodes map[string]*Node
	byVM  map[providers.VMID][]*Node
	// claims is sorted by CIDR, so the CIDRs inside another follow it.
	claims []claim
	// lengths counts the claims of each prefix length.
	lengths map[int]int
	managed int
}

// claim is one pod CIDR of one Node.
type claim struct {
	cidr netip.Prefix
	node *Node
}

// NewFleet returns an empty fleet.
func NewFleet() *Fleet {
	return &Fleet{nodes: map[string]*Node{}, byVM: map[providers.VMID][]*Node{}, lengths: map[int]int{}}
}

// Put adds a Node, in place of any of its name.
func (f *Fleet) Put(node Node) {
	f.Remove(node.Name)
	f.nodes[node.Name] = &node
	for _, cidr := range node.PodCIDRs {
		f.claims = slices.Insert(f.claims, f.firstClaimFrom(cidr), claim{cidr, &node})
		f.lengths[cidr.Bits()]++
	}
	if node.VM != "" {
		f.byVM[node.VM] = append(f.byVM[node.VM], &node)
	}
	if node.Exempt == "" {
		f.managed++
	}
}

// Remove drops the Node of that name, if there is one.
func (f *Fleet) Remove(name string) {
	node, ok := f.nodes[name]
	if !ok {
		return
	}
	delete(f.nodes, name)
	for _, cidr := range node.PodCIDRs {
		at := f.firstClaimFrom(cidr)
		at += slices.Index(f.claims[at:], claim{cidr, node})
		f.claims = slices.Delete(f.claims, at, at+1)
		f.lengths[cidr.Bits()]--
	}
	f.byVM[node.VM] = slices.DeleteFunc(f.byVM[node.VM], func(n *Node) bool { return n == node })
	if len(f.byVM[node.VM]) == 0 {
		delete(f.byVM, node.VM)
	}
	if node.Exempt == "" {
		f.managed--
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

// OnVM returns the Nodes whose provider ID names the VM.
func (f *Fleet) OnVM(id providers.VMID) []*Node { return f.byVM[id] }

// HasVM reports whether the VM is some Node's.
func (f *Fleet) HasVM(id providers.VMID) bool { return len(f.byVM[id]) > 0 }

// Claimants returns the Nodes that have a pod CIDR that overlaps this one, by name.
func (f *Fleet) Claimants(cidr netip.Prefix) (nodes []*Node) {
	for c := range f.within(cidr) {
		nodes = append(nodes, c.node)
	}
	for bits, count := range f.lengths {
		if count == 0 || bits >= cidr.Bits() {
			continue
		}
		outer := netip.PrefixFrom(cidr.Addr(), bits).Masked()
		for at := f.firstClaimFrom(outer); at < len(f.claims) && f.claims[at].cidr == outer; at++ {
			nodes = append(nodes, f.claims[at].node)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// CheckFree fails if a Node other than the named one has any part of these ranges. That happens when a VM is
// made anew, and its range goes to another VM while its Node is still there. A Node that claims a whole cluster CIDR blocks nobody.
func (f *Fleet) CheckFree(name string, ranges, clusterCIDRs []netip.Prefix) error {
	isWholeCluster := func(cidr netip.Prefix) bool {
		return slices.ContainsFunc(clusterCIDRs, func(cluster netip.Prefix) bool { return covers([]netip.Prefix{cidr}, cluster) })
	}
	for _, cidr := range ranges {
		for _, other := range f.Claimants(cidr) {
			if other.Name != name && !slices.ContainsFunc(other.PodCIDRs, isWholeCluster) {
				return fmt.Errorf("its VM's range %s is still within the pod CIDRs of Node %s: drain and delete that Node", cidr, other.Name)
			}
		}
	}
	return nil
}

// within yields the claims on the CIDR itself and on any part of it.
func (f *Fleet) within(cidr netip.Prefix) iter.Seq[claim] {
	return func(yield func(claim) bool) {
		for _, c := range f.claims[f.firstClaimFrom(cidr):] {
			if !cidr.Contains(c.cidr.Addr()) || !yield(c) {
				return
			}
		}
	}
}

func (f *Fleet) firstClaimFrom(cidr netip.Prefix) int {
	at, _ := slices.BinarySearchFunc(f.claims, cidr, func(c claim, p netip.Prefix) int { return c.cidr.Compare(p) })
	return at
}
