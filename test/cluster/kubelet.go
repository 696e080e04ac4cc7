package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Kubelet keeps one Node alive as a kubelet does. Like one, it does not
// register again when its Node is deleted.
type Kubelet struct {
	// Name and UID are those of its Node.
	Name string
	UID  types.UID

	spec   NodeSpec
	fleet  *fleet
	silent atomic.Bool
	retire func()

	mu         sync.Mutex // held during each write, so that Silence can wait for one
	ready      bool
	readySince metav1.Time
	postedAt   time.Time
	lease      *coordinationv1.Lease
}

// Join registers a node and starts its heartbeats. If the Node exists it is
// adopted as it is, with no new taint, as by a restarted kubelet.
func (c *Cluster) Join(ctx context.Context, spec NodeSpec) (*Kubelet, error) {
	nodes := c.Client.CoreV1().Nodes()
	node, err := nodes.Create(ctx, spec.node(), metav1.CreateOptions{})
	adopted := apierrors.IsAlreadyExists(err)
	if adopted {
		node, err = nodes.Get(ctx, spec.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("register node %s: %w", spec.Name, err)
	}
	spec.StatusPeriod = cmp.Or(spec.StatusPeriod, 5*time.Minute)
	k := &Kubelet{
		Name: node.Name, UID: node.UID, spec: spec, fleet: c.fleet,
		ready: !spec.NotReady, readySince: metav1.Now(), postedAt: time.Now(),
	}
	c.fleet.enlist(k)
	if adopted {
		return k, k.PostStatus(ctx)
	}
	return k, nil
}

// Silence stops all writes, as when the VM dies. The controller manager marks
// the node unready after Options.NodeMonitorGrace.
func (k *Kubelet) Silence() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.silent.Store(true)
}

// Die is Silence, and marks the Node at once as the controller manager would after its grace.
func (k *Kubelet) Die(ctx context.Context) error {
	k.Silence()
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[`+
		`{"type":"Ready","status":"Unknown","reason":"NodeStatusUnknown","lastTransitionTime":%q}]}}`, k.UID, time.Now().Format(time.RFC3339))
	_, err := k.fleet.client.CoreV1().Nodes().PatchStatus(ctx, k.Name, patch)
	return err
}

// Resume ends a silence, and posts the status at once.
func (k *Kubelet) Resume(ctx context.Context) error {
	k.silent.Store(false)
	k.fleet.pods.revisit(k.Name)
	return k.PostStatus(ctx)
}

// SetReady changes the Ready condition at once.
func (k *Kubelet) SetReady(ctx context.Context, ready bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ready != ready {
		k.ready, k.readySince = ready, metav1.Now()
	}
	return k.postStatus(ctx)
}

// PostStatus posts the status now, whatever the period.
func (k *Kubelet) PostStatus(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.postStatus(ctx)
}

func (k *Kubelet) run(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, k.beat, min(k.fleet.leasePeriod, k.spec.StatusPeriod), 0.04, true)
}

// beat drops its errors: the next one tries again.
func (k *Kubelet) beat(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	node, err := k.fleet.nodes.Get(k.Name)
	known := err == nil && node.UID == k.UID
	// The first beat may come before the cache has the Node.
	if k.silent.Load() || !known && k.lease != nil {
		return
	}
	if k.lease == nil || time.Since(k.lease.Spec.RenewTime.Time) > k.fleet.leasePeriod/2 {
		k.renewLease(ctx)
	}
	if known && (time.Since(k.postedAt) >= k.spec.StatusPeriod || !k.reportedIn(node)) {
		_ = k.postStatus(ctx)
	}
}

// reportedIn is false once another writer, such as the controller manager, has changed Ready.
func (k *Kubelet) reportedIn(node *corev1.Node) bool {
	want := kubeletConditions(k.ready, k.readySince)[0]
	for _, have := range node.Status.Conditions {
		if have.Type == want.Type {
			return have.Status == want.Status
		}
	}
	return false
}

// postStatus names only the kubelet's own conditions, as the real one's two-way diff does.
func (k *Kubelet) postStatus(ctx context.Context) error {
	conditions, err := json.Marshal(kubeletConditions(k.ready, k.readySince))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":%s}}`, k.UID, conditions)
	if _, err := k.fleet.client.CoreV1().Nodes().PatchStatus(ctx, k.Name, patch); err != nil {
		return fmt.Errorf("post the status of node %s: %w", k.Name, err)
	}
	k.postedAt = time.Now()
	return nil
}

func (k *Kubelet) renewLease(ctx context.Context) {
	leases := k.fleet.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            k.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: k.Name, UID: k.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &k.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
	}
	if k.lease != nil {
		lease.ResourceVersion = k.lease.ResourceVersion
	}
	// Updating a missing Lease creates it.
	renewed, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		// A predecessor's Lease is in the way.
		if old, getErr := leases.Get(ctx, k.Name, metav1.GetOptions{}); getErr == nil {
			lease.ResourceVersion = old.ResourceVersion
			renewed, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
	}
	if err == nil {
		k.lease = renewed
	}
}
