// Package metrics declares every metric that routegate serves. The number of
// series does not grow with the number of nodes.
package metrics

import (
	"errors"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/routegate/routegate/pkg/providers"
)

// The metrics. Gauges are set by the leader alone.
var (
	GatedNodes = gauge("gated_nodes",
		"Nodes whose gate is closed, by the reason in their NetworkUnavailable condition.", "cause")
	OldestGatedSeconds = gauge("oldest_gated_node_age_seconds",
		"How long the longest-waiting node has been gated, leaving out nodes whose VM is shutting down, stopped or terminated.")
	UnroutedNodes = gauge("unrouted_nodes",
		"Nodes that take pods although the cloud shows no working route to them.")
	UnreachableNodes = gauge("unreachable_nodes",
		"Nodes whose pods are unreachable, because the node was in service and then lost its route. The count includes nodes that have since been gated.")
	StoppedNodes = gauge("stopped_nodes",
		"Nodes whose VM is stopped or suspended, and that do not have the out-of-service taint. Their StatefulSet pods and volumes cannot move.")
	JoinSeconds = histogram("node_join_duration_seconds",
		"Time from first seeing a new node to opening its gate.",
		[]float64{0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900})
	Routes = gauge("routes",
		"All routes in each of the cluster's route tables, whoever made them, by IP family (ipv4, ipv6).", "table", "family")
	PodCIDRs = gauge("pod_cidrs",
		"Pod CIDRs that fit in the cluster CIDRs, by IP family (ipv4, ipv6). Only with routegate's allocator.", "family")
	FreePodCIDRs = gauge("pod_cidrs_free",
		"Pod CIDRs that the allocator can still give out, because no Node and no route overlaps them. At 0, new nodes get none.", "family")
	Repairs = counter("repairs_total",
		"Acknowledged writes for nodes that were already in service, by action (create, replace, delete, forward).", "action")
	LastGoodRead = gauge("last_good_read_timestamp_seconds",
		"Unix time of the last successful read of the cloud, by kind (routes, vms); 0 before the first.", "kind")
	Deletions = counter("deletions_total",
		"Deletions made, by kind (node, route).", "kind")
	DeletionsHeld = counter("deletions_held_total",
		"Deletions held back, by kind (node, route) and reason (brake, unproven).", "kind", "reason")
	DeletionsOnHold = gauge("deletions_on_hold",
		"Deletions that are being held back now, by kind (node, route).", "kind")
	UnprovenRoutes = gauge("unproven_routes",
		"1 for each route inside the cluster CIDR that serves no Node of the cluster, and stays because it may be another cluster's. At most 20 are named.", "destination", "target")
	Brake = gauge("brake_engaged",
		"1 while the brake is on, by controller (routes, lifecycle).", "controller")
	Mode = gauge("mode",
		"Always 1. The labels give the leader's modes. gate is enforce or observe, or off if routes are turned off. probe is the value of --probe.", "gate", "probe")
	CloudConnected = gauge("cloud_connected",
		"0 while this replica is starting and cannot reach the cloud, and then 1.")

	cloudCalls = counter("cloud_calls_total",
		"Requests sent to the cloud's API, by operation and outcome (ok, throttled, quota, denied, not_found, conflict, transient, error).",
		"operation", "outcome")
	cloudCallSeconds = histogram("cloud_call_duration_seconds",
		"Duration of requests to the cloud's API, without the time spent queueing.",
		[]float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120}, "operation")
)

// Values of the kind label on the deletion metrics, and of their reason label.
const (
	KindNode     = "node"
	KindRoute    = "route"
	HeldBrake    = "brake"
	HeldUnproven = "unproven"
)

// ObserveCloudCall counts one request to a cloud's API. The error carries its class.
func ObserveCloudCall(operation string, took time.Duration, err error) {
	cloudCalls.WithLabelValues(operation, outcome(err)).Inc()
	cloudCallSeconds.WithLabelValues(operation).Observe(took.Seconds())
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, providers.ErrThrottled):
		return "throttled"
	case errors.Is(err, providers.ErrQuota):
		return "quota"
	case errors.Is(err, providers.ErrDenied):
		return "denied"
	case errors.Is(err, providers.ErrNotFound):
		return "not_found"
	case errors.Is(err, providers.ErrConflict):
		return "conflict"
	case errors.Is(err, providers.ErrTransient):
		return "transient"
	}
	return "error"
}

// SetFlag sets a gauge that is 1 or 0.
func SetFlag(gauge metrics.GaugeMetric, on bool) {
	if on {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
}

// Description is one metric, for the reference page.
type Description struct {
	Name, Type, Help string
	Labels           []string
}

// All describes every metric, in the order of declaration.
var All []Description

func describe(name, kind, help string, labels []string) string {
	name = "routegate_" + name
	All = append(All, Description{Name: name, Type: kind, Help: help, Labels: labels})
	return name
}

func gauge(name, help string, labels ...string) *metrics.GaugeVec {
	vec := metrics.NewGaugeVec(&metrics.GaugeOpts{Name: describe(name, "gauge", help, labels), Help: help}, labels)
	legacyregistry.MustRegister(vec)
	return vec
}

func counter(name, help string, labels ...string) *metrics.CounterVec {
	vec := metrics.NewCounterVec(&metrics.CounterOpts{Name: describe(name, "counter", help, labels), Help: help}, labels)
	legacyregistry.MustRegister(vec)
	return vec
}

func histogram(name, help string, buckets []float64, labels ...string) *metrics.HistogramVec {
	opts := &metrics.HistogramOpts{Name: describe(name, "histogram", help, labels), Help: help, Buckets: buckets}
	vec := metrics.NewHistogramVec(opts, labels)
	legacyregistry.MustRegister(vec)
	return vec
}

// StartLeading gives a new leader's series their zero, so that an alert sees
// the first increase, and a read that has never worked.
func StartLeading(readsRoutes bool) {
	if readsRoutes {
		LastGoodRead.WithLabelValues("routes").Set(0)
		JoinSeconds.WithLabelValues()
	}
	for _, action := range []string{"create", "replace", "delete", "forward"} {
		Repairs.WithLabelValues(action)
	}
	for _, kind := range []string{KindNode, KindRoute} {
		Deletions.WithLabelValues(kind)
		DeletionsHeld.WithLabelValues(kind, HeldBrake)
		DeletionsHeld.WithLabelValues(kind, HeldUnproven)
	}
}
