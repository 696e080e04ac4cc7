package rig

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Record is the story of the latest Node of one name.
type Record struct {
	// Node is its last state, without images. Do not change it.
	Node *corev1.Node
	// Joined is when it appeared, and Deleted when it went.
	Joined, Deleted time.Time
	// Confirmed is when its condition last turned False with the reason RouteCreated.
	Confirmed time.Time
	// Schedulable is when it last lost the last taint that kept ordinary pods off.
	Schedulable time.Time
	// Closings counts the times that it gained the gate's taint after it had been let into service.
	Closings int
	// Reasons are those that its condition has had, in order.
	Reasons []string
}

// Exists reports whether the Node is there now.
func (r Record) Exists() bool { return r.Node != nil && r.Deleted.IsZero() }

// Binding is a pod that the scheduler bound.
type Binding struct {
	Pod, Node string
	At        time.Time
}

// Violation is something that happened to a node while the oracle called it unrouted.
type Violation struct {
	Kind ViolationKind
	Node string
	// Detail names the pod, or describes the Node.
	Detail string
	At     time.Time
}

// ViolationKind says which promise was broken.
type ViolationKind string

// The kinds. Pods that tolerate the gate's taint are never early.
const (
	EarlyPod          ViolationKind = "a pod was bound"
	EarlyRelease      ViolationKind = "the taints were lifted"
	FalseConfirmation ViolationKind = "the network was called available"
)

func (v Violation) String() string {
	return fmt.Sprintf("%s: node %s was not routed, yet %s: %s", v.At.Format("15:04:05.000"), v.Node, v.Kind, v.Detail)
}
