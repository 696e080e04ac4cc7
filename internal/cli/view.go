package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/gate"
	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// view is one read of the cloud and the cluster.
type view struct {
	*invocation
	plan.Input
	settings *config.Settings
	cloud    providers.Cloud
	// since is before every read.
	since time.Time
	nodes map[string]*v1.Node
	// nodesErr is set if the Nodes could not be listed, and the fleet is then empty.
	nodesErr error
	// routeEvents holds the route controller's latest event for each Node, if some node in service is unrouted.
	routeEvents map[types.UID]*v1.Event
	// probeStatuses is empty until inspectProbes has been called.
	probeStatuses map[string]*prober.Status
}

var (
	// errOpenCloud marks a failure to open the backend, which check reports as a finding.
	errOpenCloud = errors.New("open the cloud")
	errRoutesOff = errors.New("this command needs the route controller: remove --configure-cloud-routes=false, and include route in --controllers")
)

// look loads the settings, and reads with them.
func (s *invocation) look(ctx context.Context) (*view, error) {
	settings, err := s.loadSettings(ctx)
	if err != nil {
		return nil, err
	}
	return s.lookWith(ctx, settings)
}

// lookWith reads the routes, then the Nodes, then the VMs, as the controller does before it deletes.
func (s *invocation) lookWith(ctx context.Context, settings *config.Settings) (*view, error) {
	cloud, err := settings.Factory(ctx, settings.Cloud)
	if err != nil {
		return nil, providers.Classify(errOpenCloud, err)
	}
	reads := inventory.Start(ctx, cloud, settings.Routes.StaleReadWindow)
	v := &view{invocation: s, Input: plan.Input{Policy: settings.Policy(), Traits: cloud.Traits()}, settings: settings, cloud: cloud, since: reads.Now()}
	v.readRoutes(ctx, reads.Now())
	v.nodesErr = v.readNodes(ctx)

	keys := append(v.VMKeys(), v.exemptVMs()...)
	s.progress.sayf("Reading %d VMs", len(keys))
	if err := reads.AwaitSweep(ctx, v.since, keys...); err != nil {
		return nil, fmt.Errorf("read the VMs: %w: check that the cloud is reachable, or raise --timeout", err)
	}
	latest := reads.Reads()
	latest.Routes = v.Routes
	v.Now, v.Reads = reads.Now(), latest
	v.CheckPools()
	var totals plan.Totals
	for _, node := range v.Fleet.Nodes() {
		totals.Add(node, new(v.decide(node)), v.Now)
	}
	v.Totals = totals
	if v.Unrouted > 0 || v.Policy.Observe {
		v.routeEvents = v.latestEvents(ctx, "source=routegate", func(event *v1.Event) bool { return metav1.HasAnnotation(event.ObjectMeta, gate.CauseAnnotation) })
	}
	return v, nil
}

func (v *view) readRoutes(ctx context.Context, began time.Time) {
	v.progress.sayf("Reading the routes")
	list, err := v.cloud.ListRoutes(ctx)
	v.Routes = plan.NewRouteRead(began, list, err)
}

func (v *view) readNodes(ctx context.Context) error {
	nodes, err := v.listNodes(ctx)
	v.Fleet, v.nodes = plan.NewFleet(), map[string]*v1.Node{}
	for _, node := range nodes {
		v.Fleet.Put(v.Policy.NodeOf(node, v.cloud.Identify))
		v.nodes[node.Name] = node
	}
	return err
}

// needsRoutes is false in a cluster whose pod CIDRs all come from the cloud. It may have no route table.
func (v *view) needsRoutes() bool {
	return v.settings.RunsRoutes && (!v.settings.CloudPodCIDRs ||
		slices.ContainsFunc(v.Fleet.Nodes(), func(node plan.Node) bool { return v.decide(node).UsesRoutes }))
}

func (v *view) probes() bool { return v.settings.RunsRoutes && v.settings.Probe.On() }

// exemptVMs returns the VMs that no decision asks about, but a report does: a foreign
// Node may be on one of ours, and an exempt one is still initialised from its VM.
func (v *view) exemptVMs() (keys []plan.VMKey) {
	for _, node := range v.Fleet.Nodes() {
		if node.Exempt == plan.ExemptForeign || node.Exempt != "" && (node.Uninitialized || node.VM != "" && len(node.PodCIDRs) == 0) {
			keys = append(keys, node.VMKey())
		}
	}
	return keys
}

// allocate gives Nodes the pod CIDRs that the manager would take from their VMs, and returns those Nodes.
func (v *view) allocate() (allocated []plan.Node) {
	for _, node := range v.Fleet.Nodes() {
		read := v.VM(node.VMKey())
		if !v.settings.CloudPodCIDRs || len(node.PodCIDRs) > 0 || node.Exempt == plan.ExemptForeign || !read.Found() || read.VM.State != providers.StateRunning {
			continue
		}
		var err error
		if node.PodCIDRs, err = plan.CloudPodCIDRs(read.VM, v.settings.Cloud.AllocatorRanges, v.Traits); err == nil && v.Fleet.CheckFree(node.Name, node.PodCIDRs, v.Policy.ClusterRanges) == nil {
			v.Fleet.Put(node)
			allocated = append(allocated, node)
		}
	}
	return allocated
}

// unreadVM returns the error of one of these VMs' lookups that failed, if any did.
func (v *view) unreadVM(keys []plan.VMKey) error {
	for _, key := range keys {
		if err := lookupFailure(key, v.VM(key).Answer); err != nil {
			return err
		}
	}
	return nil
}

// lookupFailure is nil for a lookup that worked, whether or not it showed the VM.
func lookupFailure(key plan.VMKey, answer providers.Answer) error {
	if answer.Err == nil || errors.Is(answer.Err, providers.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("read VM %s%s: %w", key.ID, key.NodeName, answer.Err)
}
