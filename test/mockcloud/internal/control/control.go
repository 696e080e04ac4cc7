// Package control has the JSON bodies of the API under /mock/, for its server and its client.
package control

import "time"

// Fault is the part of mockcloud.Fault that can be injected over HTTP.
type Fault struct {
	// ID and Hits are set by the server.
	ID   int `json:"id,omitempty"`
	Hits int `json:"hits"`

	On          string `json:"on,omitempty"`
	Table       string `json:"table,omitempty"`
	Destination string `json:"destination,omitempty"`
	Zone        string `json:"zone,omitempty"`
	Skip        int    `json:"skip,omitempty"`
	Times       int    `json:"times,omitempty"`
	Every       int    `json:"every,omitempty"`

	Fail         string   `json:"fail,omitempty"`
	AfterWrite   bool     `json:"afterWrite,omitempty"`
	Latency      string   `json:"latency,omitempty"`
	Hold         bool     `json:"hold,omitempty"`
	Hang         bool     `json:"hang,omitempty"`
	Lose         bool     `json:"lose,omitempty"`
	Stale        string   `json:"stale,omitempty"`
	StaleTable   string   `json:"staleTable,omitempty"`
	HideTables   []string `json:"hideTables,omitempty"`
	HideVMs      []string `json:"hideVMs,omitempty"`
	WrongAccount bool     `json:"wrongAccount,omitempty"`
	ZoneDown     string   `json:"zoneDown,omitempty"`
}

// Quotas changes the limits that it names, and leaves the others.
type Quotas struct {
	Routes *int `json:"routes,omitempty"`
	// Table limits Routes to one table.
	Table string `json:"table,omitempty"`
	// PerMinute limits the calls of an operation or group.
	PerMinute map[string]int `json:"perMinute,omitempty"`
}

// State puts a VM in a state.
type State struct {
	VM    string `json:"vm"`
	State string `json:"state"`
}

// Call is an entry of the call log.
type Call struct {
	Began       time.Time `json:"began"`
	Op          string    `json:"op"`
	Table       string    `json:"table,omitempty"`
	Destination string    `json:"destination,omitempty"`
	VMs         []string  `json:"vms,omitempty"`
	// Result is "ok", "running" or the cloud's error code.
	Result string `json:"result"`
}

// Routed is the oracle's answer.
type Routed struct {
	Routed bool      `json:"routed"`
	Since  time.Time `json:"since,omitzero"`
}

// Refusal is the body of every answer with a status of 400 or more.
type Refusal struct {
	Error string `json:"error"`
}
