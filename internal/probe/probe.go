// Package probe tests whether a node's pods can talk to the pods of other nodes.
//
// The manager writes a Challenge into an annotation of the node's probe pod,
// and the kubelet copies it into a file. The probe keeps calling the peers that
// it names, each of which calls back, and prints a Result when something changes.
// While calls fail, the pod is not Ready, which tells the manager to read its log.
// So the probe needs no credentials, the control plane never has to reach a pod
// address, and a healthy cluster makes no request to the API server.
//
// Every node pulls this code before it can open, so it imports only the standard library.
package probe

import (
	"net/netip"
	"slices"
)

// What the chart, the manager and the probe agree on.
const (
	// DaemonSetName is the name of the DaemonSet whose pods count as probes, and of their service account.
	DaemonSetName = "routegate-probe"
	// Container is the name of the probe's container.
	Container = "probe"
	// DefaultNamespace contains nothing but the probe, because the manager may patch every pod in it.
	DefaultNamespace = "routegate-probe"
	// Annotation is a pod's Challenge, as JSON.
	Annotation = "routegate.io/probe-challenge"
	// Port is the TCP port on which probes call each other.
	Port = 10269
	// ReadyPort accepts the kubelet's connections while every call passes.
	ReadyPort = 10270
	// MaxMessage is the size in bytes of the largest Challenge or Result.
	MaxMessage = 16 << 10
	// MaxCalls is how many calls a Challenge may have: six in each IP family.
	MaxCalls = 12
)

// Runs reports whether the DaemonSet puts a probe on a Node with these labels.
func Runs(labels map[string]string) bool {
	arch := labels["kubernetes.io/arch"]
	virtual := labels["eks.amazonaws.com/compute-type"] == "fargate" || labels["type"] == "virtual-kubelet"
	return labels["kubernetes.io/os"] == "linux" && (arch == "amd64" || arch == "arm64") && !virtual
}

// Challenge tells a probe which peers to call, until the next Challenge.
type Challenge struct {
	// ID is random, so a Result that repeats it was made after the Challenge was sent.
	ID    string `json:"id"`
	Calls []Call `json:"calls"`
}

// Call is one connection to a peer, and one back.
type Call struct {
	// Node is the peer's Node, and Pod the UID of the probe that must answer.
	Node string `json:"node"`
	Pod  string `json:"pod"`
	// From is the caller's pod address, if the manager knows it yet, and To is the peer's.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to"`
}

// Outcome is how a Call ended.
type Outcome string

// The outcomes.
const (
	Passed          Outcome = "passed"
	NoAnswer        Outcome = "no-answer"
	NoCallBack      Outcome = "no-call-back"
	SourceRewritten Outcome = "source-rewritten"
)

// Attempt is a Call that has ended.
type Attempt struct {
	Call
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// Seconds is how long the call has passed every time, or has failed every time.
	Seconds int `json:"seconds"`
	// LosesLargePackets is set on a call that passes, but stalls when it carries full-size packets.
	LosesLargePackets bool `json:"losesLargePackets,omitempty"`
}

// Result answers a Challenge. It is one line of the probe's log.
type Result struct {
	Challenge string    `json:"challenge"`
	Attempts  []Attempt `json:"attempts"`
}

// Passes reports whether some attempt passed in the IP family of addr.
func Passes(attempts []Attempt, addr netip.Addr) bool {
	return slices.ContainsFunc(attempts, func(a Attempt) bool { return a.Outcome == Passed && a.To.Is4() == addr.Is4() })
}

// AllFamiliesPass reports whether there are attempts, and some passed in each of their IP families.
func AllFamiliesPass(attempts []Attempt) bool {
	return len(attempts) > 0 && !slices.ContainsFunc(attempts, func(a Attempt) bool { return !Passes(attempts, a.To) })
}
