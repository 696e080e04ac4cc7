package sim

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

var errDown = apierrors.NewServiceUnavailable("the API server is down")

// Get implements NodeInterface.
func (a *API) Get(_ context.Context, name string, _ metav1.GetOptions) (*v1.Node, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.get(name)
}

func (a *API) get(name string) (*v1.Node, error) {
	if a.down {
		return nil, errDown
	}
	if node := a.nodes[name]; node != nil {
		return node.DeepCopy(), nil
	}
	return nil, apierrors.NewNotFound(nodesResource, name)
}

// List implements NodeInterface.
func (a *API) List(context.Context, metav1.ListOptions) (*v1.NodeList, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lists++
	if a.down {
		return nil, errDown
	}
	if a.faults.ListErr != nil {
		return nil, a.faults.ListErr
	}
	list := &v1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(a.log))}}
	for _, node := range a.nodes {
		list.Items = append(list.Items, *node.DeepCopy())
	}
	return list, nil
}

// Watch implements NodeInterface.
func (a *API) Watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return a.watch(opts, func() {})
}

func (a *API) watch(opts metav1.ListOptions, awaitReader func()) (watch.Interface, error) {
	next, err := strconv.Atoi(opts.ResourceVersion)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	restores := a.restores
	a.mu.Unlock()
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	go func() {
		for {
			awaitReader()
			var out chan watch.Event
			event, ok, grew := a.event(next, restores)
			if ok {
				out = events
			}
			select {
			case out <- event:
				next++
			case <-grew:
			case <-watcher.StopChan():
				return
			}
		}
	}()
	return watcher, nil
}

// event returns what a watch is to send next, if anything, and a channel that closes when that may have changed.
func (a *API) event(next, restores int) (watch.Event, bool, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.down || a.stalled:
	case restores != a.restores || next > len(a.log):
		return watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("etcd was restored").ErrStatus}, true, a.grew
	case next < len(a.log):
		return *a.log[next].DeepCopy(), true, a.grew
	}
	return watch.Event{}, false, a.grew
}

// validate refuses what the API server would.
func validate(before, after *v1.Node) error {
	switch {
	case after.UID != before.UID || after.ResourceVersion != before.ResourceVersion:
		return apierrors.NewConflict(nodesResource, before.Name, errors.New("the object has been modified"))
	case before.Spec.ProviderID != "" && after.Spec.ProviderID != before.Spec.ProviderID,
		len(before.Spec.PodCIDRs) > 0 && !slices.Equal(after.Spec.PodCIDRs, before.Spec.PodCIDRs):
		return apierrors.NewBadRequest("the provider ID and the pod CIDRs can be set only once")
	}
	return nil
}

// write applies a change whose result carries its preconditions.
func (a *API) write(ctx context.Context, name string, kind watch.EventType, change func(current *v1.Node) (*v1.Node, error)) (*v1.Node, error) {
	a.mu.Lock()
	a.writes++
	faults := a.faults
	a.mu.Unlock()
	if faults.WriteTime > 0 && sleep(ctx, faults.WriteTime) != nil {
		return nil, ctx.Err()
	}
	if faults.WriteErr != nil {
		return nil, faults.WriteErr
	}
	if faults.LateBy > 0 {
		time.AfterFunc(faults.LateBy, func() { _, _ = a.apply(name, kind, change) })
		return nil, errTimeout
	}
	after, err := a.apply(name, kind, change)
	if faults.LoseReplies {
		return nil, errTimeout
	}
	return after, err
}

var errTimeout = apierrors.NewTimeoutError("the request did not complete in time", 0)

func (a *API) apply(name string, kind watch.EventType, change func(current *v1.Node) (*v1.Node, error)) (*v1.Node, error) {
	a.mu.Lock()
	before := a.nodes[name]
	after, err := a.get(name)
	if err == nil {
		after, err = change(after)
	}
	if err == nil {
		err = validate(before, after)
	}
	if err != nil {
		a.mu.Unlock()
		return nil, err
	}
	a.store(kind, after)
	written := a.onWrite
	a.mu.Unlock()
	if written != nil && kind == watch.Deleted {
		written(before, nil)
	} else if written != nil {
		written(before, after)
	}
	return after.DeepCopy(), nil
}

// OnWrite has written told of each write by a client. After is nil for a deletion.
func (a *API) OnWrite(written func(before, after *v1.Node)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onWrite = written
}

// Update implements NodeInterface.
func (a *API) Update(ctx context.Context, node *v1.Node, _ metav1.UpdateOptions) (*v1.Node, error) {
	return a.write(ctx, node.Name, watch.Modified, func(current *v1.Node) (*v1.Node, error) {
		next := node.DeepCopy()
		next.Status = current.Status
		return next, nil
	})
}

// Patch implements NodeInterface, for strategic merge patches.
func (a *API) Patch(ctx context.Context, name string, _ types.PatchType, data []byte, _ metav1.PatchOptions, subresources ...string) (*v1.Node, error) {
	return a.write(ctx, name, watch.Modified, func(current *v1.Node) (*v1.Node, error) {
		text, err := json.Marshal(current)
		if err != nil {
			return nil, err
		}
		if text, err = strategicpatch.StrategicMergePatch(text, data, current); err != nil {
			return nil, err
		}
		next := &v1.Node{}
		err = json.Unmarshal(text, next)
		if len(subresources) > 0 {
			next.Spec = current.Spec
		} else {
			next.Status = current.Status
		}
		return next, err
	})
}

// Delete implements NodeInterface.
func (a *API) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	_, err := a.write(ctx, name, watch.Deleted, func(current *v1.Node) (*v1.Node, error) {
		if want := opts.Preconditions; want != nil {
			current.UID, current.ResourceVersion = ptr.Deref(want.UID, current.UID), ptr.Deref(want.ResourceVersion, current.ResourceVersion)
		}
		return current, nil
	})
	return err
}
