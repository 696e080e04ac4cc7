package providers

import (
	"context"
	"net/netip"
)

// Inspector is a [Cloud] that adds its own findings to the check command.
type Inspector interface {
	// Inspect judges the cluster's identity, route tables, permissions, range
	// overlap, route quota, and whether the cloud's own cloud-controller-manager could take over.
	// It writes nothing.
	Inspect(ctx context.Context, survey Survey) []Finding
}

// Survey is what the check command has already read.
type Survey struct {
	// Routes has no tables if the read failed.
	Routes RouteList
	// VMs holds each Node's VM, where it was found, by the Node's name.
	VMs map[string]VM
	// APIServers are the API server's addresses that are no Node's, as in a managed cluster.
	APIServers []netip.Addr
	// Creates are the routes that the Nodes still need.
	Creates []RouteSpec
	// Reused are the routes that will be re-pointed, and so free no room even if they are dead.
	Reused []Route
	// NoRoutesNeeded is set when pod CIDRs come from the cloud and no Node needs
	// a route. Then neither route tables nor route permissions are judged.
	NoRoutesNeeded bool
	// ReadOnly is set for a manager that never writes. Permissions that only a write needs are then not judged.
	ReadOnly bool
}

// Finding is the outcome of one check.
type Finding struct {
	// Check is a stable name in kebab case, such as "route-quota".
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Remedy is set for every warning and failure.
	Remedy string `json:"remedy,omitempty"`
}

// Status grades a [Finding].
type Status string

const (
	// StatusOK needs no action.
	StatusOK Status = "ok"
	// StatusWarning does not keep routegate from working.
	StatusWarning Status = "warning"
	// StatusFailed keeps routegate, or some node, from working.
	StatusFailed Status = "failed"
	// StatusUnchecked cannot be checked without a write.
	StatusUnchecked Status = "unchecked"
	// StatusUnknown should have been checked, but a read failed.
	StatusUnknown Status = "unknown"
)
