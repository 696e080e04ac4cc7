package kube

import (
	"context"
	"errors"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/lru"
)

// outdatedMemory is far more Nodes than can be waiting for the cache at one time.
const outdatedMemory = 8192

var recheckBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: time.Minute}

// outdatedVersions remembers which versions of Nodes are known to be out of date.
// A write based on one can only conflict. When the cache lags because the API
// server is busy, such writes would keep it busy for ever.
type outdatedVersions struct {
	client corev1.NodeInterface
	marks  *lru.Cache
}

// outdatedMark says that the versions of a Node before this one are out of date.
// If a write based on this version conflicted, it is out of date too.
type outdatedMark struct {
	version    string
	conflicted bool
	recheck    time.Time
	backoff    wait.Backoff
}

// sync calls syncNode, and records which versions its writes have made out of date.
// For a version that is out of date already it returns a conflict instead, so that the Queue tries again.
func (s outdatedVersions) sync(ctx context.Context, node *v1.Node, syncNode Sync) error {
	if s.isOutdated(ctx, node) {
		return apierrors.NewConflict(v1.Resource("nodes"), node.Name, errors.New("the cache has an old version"))
	}
	last, err := syncNode(ctx, node)
	if conflicted := apierrors.IsConflict(err); conflicted || last.ResourceVersion != node.ResourceVersion {
		s.marks.Add(last.UID, outdatedMark{last.ResourceVersion, conflicted, time.Now().Add(recheckBackoff.Duration), recheckBackoff})
	}
	return err
}

// isOutdated allows for a mark that is wrong: a webhook may answer 409 for a Node that has not changed, and restoring
// etcd brings older versions back. So if the cache does not move on, it asks the API server, ever less often.
func (s outdatedVersions) isOutdated(ctx context.Context, node *v1.Node) bool {
	known, _ := s.marks.Get(node.UID)
	mark, ok := known.(outdatedMark)
	if !ok {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, mark.version)
	if err != nil || order > 0 || order == 0 && !mark.conflicted {
		return false
	}
	if now := time.Now(); !now.Before(mark.recheck) {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		if live, err := s.client.Get(ctx, node.Name, metav1.GetOptions{}); err == nil && live.ResourceVersion == node.ResourceVersion {
			s.marks.Remove(node.UID)
			return false
		}
		mark.recheck = now.Add(mark.backoff.Step())
		s.marks.Add(node.UID, mark)
	}
	return true
}
