package shadow

import (
	"maps"
	"time"

	"github.com/routegate/routegate/internal/plan"
)

// Lease is the default name of a shadow's lease.
const Lease = "routegate-shadow"

// A shadow counts these writes to Nodes beside package plan's writes to the cloud.
const (
	CloseGate  plan.Action = "close_gate"
	DeleteNode plan.Action = "delete_node"
)

// Report is what a shadow has seen since it began to lead.
type Report struct {
	Since               time.Time           `json:"since"`
	Actions             map[plan.Action]int `json:"actions"`
	Disagreements       int                 `json:"disagreements"`
	LastDisagreement    string              `json:"lastDisagreement,omitempty"`
	Joins               int                 `json:"joins"`
	EarlyNodes          int                 `json:"earlyNodes"`
	EarlySeconds        float64             `json:"earlySeconds"`
	LongestEarlySeconds float64             `json:"longestEarlySeconds"`
}

// Report returns a copy of the figures, or nil until the shadow leads.
func (s *Shadow) Report() *Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.report.Since.IsZero() {
		return nil
	}
	report := s.report
	report.Actions = maps.Clone(report.Actions)
	return &report
}
