package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
)

// deletionMemory outlasts the longest that a leader keeps a deleted Node's route, and a change of leader.
const deletionMemory = 15 * time.Minute

// NodeCache is the process's cache of Nodes. A standby keeps it too, so that it
// knows which Nodes were deleted just before it became the leader.
type NodeCache struct {
	coreinformers.NodeInformer
	mu      sync.Mutex
	deleted []DeletedNode
}

// DeletedNode is a Node as it last was, and when it was seen to be deleted.
type DeletedNode struct {
	Node *v1.Node
	At   time.Time
}

// StartNodeCache keeps the cache until ctx is done.
func StartNodeCache(ctx context.Context, client kubernetes.Interface) *NodeCache {
	factory := NewInformers(client)
	c := &NodeCache{NodeInformer: factory.Core().V1().Nodes()}
	// A factory starts only the informers that have been asked for.
	c.Informer()
	factory.Start(ctx.Done())
	go func() {
		// This fails only when ctx is done.
		_ = Watch(ctx, c, func(old, current *v1.Node, _ bool) {
			if current == nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.deleted = append(c.recent(), DeletedNode{old, time.Now()})
			}
		})
	}()
	return c
}

// All returns the cached Nodes.
func (c *NodeCache) All() []*v1.Node {
	nodes, _ := c.Lister().List(labels.Everything()) // A cache's List cannot fail.
	return nodes
}

// RecentlyDeleted returns the Nodes that were deleted in the last 15 minutes, oldest first.
func (c *NodeCache) RecentlyDeleted() []DeletedNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.recent())
}

func (c *NodeCache) recent() []DeletedNode {
	for len(c.deleted) > 0 && time.Since(c.deleted[0].At) > deletionMemory {
		c.deleted[0], c.deleted = DeletedNode{}, c.deleted[1:]
	}
	return c.deleted
}
