// Package failover sets the taint node.kubernetes.io/out-of-service on the Node of a VM that is
// powered off, and lifts it at the VM's next boot. On that taint Kubernetes force-deletes the
// Node's pods and detaches their volumes, so that they can start elsewhere.
//
// The taint can corrupt a volume that the VM still writes to. So setting it takes proof
// and the operator's consent, and lifting it takes neither.
package failover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/controllers"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/plan"
)

const concurrentWrites = 16

// The reasons of events.
const (
	eventTainted = "OutOfService"
	eventLifted  = "OutOfServiceLifted"
)

// Controller runs under every leader, since an earlier one may have left a taint to lift.
type Controller struct {
	controllers.Shared
	// SetsTaint is --fail-over-stopped-nodes.
	SetsTaint bool
	// Period is the longest time between two looks at the Nodes.
	Period time.Duration

	recorder kube.Recorder
	// off has the Nodes whose VM reads as powered off. Forgetting one only restarts its wait.
	off map[types.UID]poweredOff
}

// poweredOff is a run of reads that show one boot of a VM as over.
type poweredOff struct {
	boot time.Time
	// heartbeat is the kubelet's last report. A later one shows that the VM ran, whatever the reads say.
	heartbeat time.Time
	// since is when the wait began: after the run's first read, or after the latest heartbeat was seen.
	since time.Time
	// firstRead is when this boot first read as over. Unlike since, no heartbeat moves it.
	firstRead time.Time
}

// Run works until ctx is done.
func (c *Controller) Run(ctx context.Context) error {
	c.recorder = kube.NewRecorder(ctx, c.Client, "routegate")
	due := kube.NewSignal()
	err := kube.Watch(ctx, c.Nodes, func(_, node *v1.Node, _ bool) {
		if node != nil && Tainted(node) {
			due.Send()
		}
	})
	if err != nil {
		return err
	}
	ticker := time.NewTicker(c.Period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		nextRead := c.Cloud.NextRead()
		if waiting := c.pass(ctx); !waiting {
			nextRead = nil
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-due:
		case <-nextRead:
		}
	}
	return nil
}

// pass decides on every Node, and reports whether a read could change a decision at once.
func (c *Controller) pass(ctx context.Context) (waiting bool) {
	all := c.Nodes.All()
	reportStopped(all)
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	var watched []plan.VMKey
	off := map[types.UID]poweredOff{}
	for _, current := range all {
		if !c.SetsTaint && !Tainted(current) {
			continue
		}
		node := c.NodeOf(current)
		read := c.Cloud.VM(node.VMKey())
		switch {
		case Tainted(current):
			waiting = true
			if why := WhyLift(current, read); why != "" {
				writes.Go(func() error { return c.lift(ctx, current, why) })
			}
		case !MayTaint(current, node):
			continue
		default:
			if run, ok := c.extendRun(current, read); ok {
				off[node.UID] = run
				if c.isProven(current, node.VMKey(), read, run) {
					writes.Go(func() error { return c.taint(ctx, current, read) })
				}
			}
		}
		watched = append(watched, node.VMKey())
	}
	c.off = off
	// Ready nodes are watched too, so that the wait runs while Kubernetes has yet to miss the kubelet.
	// This asks less often than the route controller does, and so adds no call where that runs.
	c.Cloud.WantSweep(time.Now().Add(-c.Policy.Period*3/2), watched...)
	if err := writes.Wait(); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not change the out-of-service taint; will retry")
		// Only the ticker retries, or every read would repeat a write that is refused.
		return false
	}
	return waiting || len(off) > 0
}

// MayTaint is false for a Node that is not routegate's to taint, or that has anyone's out-of-service taint.
func MayTaint(current *v1.Node, node plan.Node) bool {
	return node.Exempt == "" && node.VM != "" && !plan.HasTaint(current, v1.TaintNodeOutOfService)
}

// IsOff reports whether a read shows the VM powered off. The read must give the last boot's time, or the next boot would go unnoticed.
func IsOff(read plan.VMRead) bool {
	return read.Found() && read.VM.PoweredOff && !read.VM.Started.IsZero()
}

// extendRun returns the Node's run of reads, with the latest one added. It is false if there is no run.
func (c *Controller) extendRun(node *v1.Node, read plan.VMRead) (poweredOff, bool) {
	run, ok := c.off[node.UID]
	heartbeat := plan.NodeCondition(node, v1.NodeReady).LastHeartbeatTime.Time
	switch {
	case !read.Found():
		// The next good read will tell by its boot whether the VM has run meanwhile.
		return run, ok
	case !IsOff(read):
		return poweredOff{}, false
	case !ok || !run.boot.Equal(read.VM.Started):
		run = poweredOff{boot: read.VM.Started, heartbeat: heartbeat, since: time.Now(), firstRead: time.Now()}
	case !run.heartbeat.Equal(heartbeat):
		run.heartbeat, run.since = heartbeat, time.Now()
	}
	return run, true
}

// isProven is true once a read that began a whole stale-read window into the run shows the VM off. It asks for that read.
// Until then, every read may be showing a stop from which the VM has since started again.
func (c *Controller) isProven(node *v1.Node, key plan.VMKey, read plan.VMRead, run poweredOff) bool {
	if run.heartbeat.After(run.firstRead.Add(c.Policy.StaleReadWindow)) {
		// The kubelet went on reporting long after this VM stopped. So it runs on another VM, which has taken the Node over.
		return false
	}
	settled := run.since.Add(c.Policy.StaleReadWindow)
	if !isSilent(node) || time.Now().Before(settled) {
		return false
	}
	c.Cloud.WantSweep(settled, key)
	return read.Found() && read.Began.After(settled)
}

// WhyLift says why the taint must go. It is empty while nothing shows that the VM has started again.
func WhyLift(node *v1.Node, read plan.VMRead) string {
	switch {
	case !isSilent(node):
		// This needs no cloud, so the node comes back during an outage too.
		return "the kubelet reports again"
	case read.Found() && read.VM.Started.After(taintedBoot(node)):
		return fmt.Sprintf("VM %s has started again", read.VM.ID)
	}
	return ""
}

func (c *Controller) taint(ctx context.Context, node *v1.Node, read plan.VMRead) error {
	add := func(next *v1.Node) { next.Spec.Taints = append(next.Spec.Taints, taintFor(read.VM.Started)) }
	return c.write(ctx, node, add, v1.EventTypeWarning, eventTainted, fmt.Sprintf(
		"Set the taint %s, because VM %s is powered off and its kubelet is silent. Its pods and volumes can now move.", v1.TaintNodeOutOfService, read.VM.ID))
}

func (c *Controller) lift(ctx context.Context, node *v1.Node, why string) error {
	return c.write(ctx, node, Lift, v1.EventTypeNormal, eventLifted, fmt.Sprintf("Lifted the taint %s, because %s.", v1.TaintNodeOutOfService, why))
}

// write changes the Node, and records an event if that works. After a conflict, a later pass decides on the changed Node.
func (c *Controller) write(ctx context.Context, node *v1.Node, change func(*v1.Node), kind, reason, message string) error {
	if _, err := kube.Update(ctx, c.Client.CoreV1().Nodes(), node, change); err != nil {
		return kube.UnlessChanged(fmt.Errorf("node %s: %w", node.Name, err))
	}
	c.recorder.Announce(ctx, node, kind, reason, message)
	return nil
}

// reportStopped counts the Nodes that are marked as stopped, and whose pods nobody has released.
func reportStopped(all []*v1.Node) {
	var names []string
	for _, node := range all {
		stopped := plan.HasTaint(node, cloudproviderapi.TaintNodeShutdown) || plan.ConditionOf(node).Cause == plan.CauseVMStopped
		if stopped && !plan.HasTaint(node, v1.TaintNodeOutOfService) {
			names = append(names, node.Name)
		}
	}
	metrics.StoppedNodes.WithLabelValues().Set(float64(len(names)))
	slices.Sort(names)
	metrics.NameNodes(metrics.ProblemStopped, names)
}

func isSilent(node *v1.Node) bool {
	return plan.NodeCondition(node, v1.NodeReady).Status == v1.ConditionUnknown
}
