package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

var nodesResource = v1.Resource("nodes")

// APIFaults are the ways in which the API server misbehaves, short of being down.
type APIFaults struct {
	// WriteTime is how long each write of a Node takes. It is judged when that has passed.
	WriteTime time.Duration
	// WriteErr refuses every write, as an admission webhook can. See ErrWebhookConflict.
	WriteErr error
	// LoseReplies applies each write, and answers it with a timeout.
	LoseReplies bool
	// LateBy answers each write with a timeout at once, and judges it when that long has passed, even if its client has gone.
	LateBy time.Duration
	// ListErr fails every list, and leaves open watches alone.
	ListErr error
}

// ErrWebhookConflict is the 409 of a webhook, which says nothing of the Node's version.
var ErrWebhookConflict error = apierrors.NewConflict(nodesResource, "", errors.New("a webhook denied the request"))

// API is an API server's Nodes, with resourceVersions, preconditions and the
// status subresource, which client-go's fake lacks.
type API struct {
	corev1.NodeInterface
	onWrite func(before, after *v1.Node)

	// uidPrefix keeps two clusters' UIDs apart.
	uidPrefix string

	mu    sync.Mutex
	nodes map[string]*v1.Node
	// log holds every change; an event's resourceVersion is its index plus one.
	log     []watch.Event
	grew    chan struct{}
	down    bool
	stalled bool
	faults  APIFaults
	// writes and lists count the clients' requests, added counts the Nodes, and restores the calls of Restore.
	writes, lists, added, restores int
}

// NewAPI returns an API server without Nodes.
func NewAPI() *API { return &API{nodes: map[string]*v1.Node{}, grew: make(chan struct{})} }

// Disrupt fails every request while down, and holds back every watch event while down or stalled.
func (a *API) Disrupt(down, stalled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.down, a.stalled = down, stalled
	a.wake()
}

// Misbehave changes the faults in force.
func (a *API) Misbehave(change func(*APIFaults)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.faults)
}

// Mend ends every fault and disruption.
func (a *API) Mend() {
	a.Misbehave(func(f *APIFaults) { *f = APIFaults{} })
	a.Disrupt(false, false)
}

// Backup returns a function that restores the Nodes, and the resourceVersion
// counter, to what they are now. That ends every watch with 410 Gone.
func (a *API) Backup() (restore func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	nodes, log := maps.Clone(a.nodes), slices.Clone(a.log)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.nodes, a.log = maps.Clone(nodes), slices.Clone(log)
		a.restores++
		a.wake()
	}
}

// Lists counts the clients' attempts to list.
func (a *API) Lists() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lists
}

func (a *API) wake() {
	close(a.grew)
	a.grew = make(chan struct{})
}

// Writes counts the clients' attempts to write.
func (a *API) Writes() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.writes
}

// Node returns a Node, or nil. The caller must not change it.
func (a *API) Node(name string) *v1.Node {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.nodes[name]
}

// All returns the Nodes by name. The caller must not change them.
func (a *API) All() []*v1.Node {
	a.mu.Lock()
	defer a.mu.Unlock()
	var all []*v1.Node
	for _, name := range slices.Sorted(maps.Keys(a.nodes)) {
		all = append(all, a.nodes[name])
	}
	return all
}

// Add registers a Node.
func (a *API) Add(node *v1.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.added++
	node.UID, node.CreationTimestamp = types.UID(fmt.Sprint(a.uidPrefix, "uid-", a.added)), metav1.Now()
	a.store(watch.Added, node)
}

// Edit changes a Node, if it exists, as another writer would.
func (a *API) Edit(name string, edit func(*v1.Node)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if node := a.nodes[name].DeepCopy(); node != nil {
		edit(node)
		a.store(watch.Modified, node)
	}
}

// Remove deletes a Node, if it exists, as another writer would.
func (a *API) Remove(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if node := a.nodes[name].DeepCopy(); node != nil {
		a.store(watch.Deleted, node)
	}
}

func (a *API) store(kind watch.EventType, node *v1.Node) {
	node.ResourceVersion = strconv.Itoa(len(a.log) + 1)
	if a.nodes[node.Name] = node; kind == watch.Deleted {
		delete(a.nodes, node.Name)
	}
	a.log = append(a.log, watch.Event{Type: kind, Object: node})
	a.wake()
}
