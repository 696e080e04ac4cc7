package main

import (
	"slices"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

// row is one measure for every contender, and the targets that routegate's figure must meet.
type row struct {
	scenario scenario
	cloud    mockcloud.Kind
	label    string
	// unit follows each figure.
	unit string
	// ratios shows each peer's figure as a multiple of routegate's too.
	ratios bool
	// chart is the title of its panel, if the chart shows it.
	chart  string
	checks []check
	cells  map[string]cell
}

type cell struct {
	value float64
	// atLeast marks the figure of a wait that was cut short.
	atLeast bool
	runs    []time.Time
}

// check is one target. Without peers it is a limit on routegate's figure alone.
type check struct {
	text  string
	peers []contender
	holds func(ours, theirs float64) bool
}

func atMost(limit float64, text string) check {
	return check{text: text, holds: func(ours, _ float64) bool { return ours <= limit }}
}

type verdict string

const (
	noTarget verdict = ""
	met      verdict = "met"
	// metAcrossRuns rests on figures that were merged from different runs.
	metAcrossRuns verdict = "met, across runs"
	missed        verdict = "**missed**"
	notJudged     verdict = "not judged"
)

func (r row) judge() verdict {
	ours, measured := r.cells[routegate.name]
	switch {
	case len(r.checks) == 0:
		return noTarget
	case !measured:
		return notJudged
	case ours.atLeast:
		return missed
	}
	runs, complete := slices.Clone(ours.runs), true
	for _, c := range r.checks {
		if len(c.peers) == 0 && !c.holds(ours.value, 0) {
			return missed
		}
		for _, peer := range c.peers {
			theirs, ran := r.cells[peer.name]
			if ran && !c.holds(ours.value, theirs.value) {
				return missed
			}
			runs, complete = append(runs, theirs.runs...), complete && ran
		}
	}
	switch {
	case !complete:
		return notJudged
	case len(slices.CompactFunc(runs, time.Time.Equal)) > 1:
		return metAcrossRuns
	default:
		return met
	}
}

// sheet makes the rows of one scenario on one cloud.
type sheet struct {
	results  *results
	scenario scenario
	cloud    mockcloud.Kind
	rows     []row
}

// add fills in a row from each contender's result at one size.
func (s *sheet) add(r row, nodes int, value func(figures) float64) {
	s.compare(r, nodes, nodes, func(f, _ figures) float64 { return value(f) })
}

// compare fills in a row from each contender's results at two sizes.
func (s *sheet) compare(r row, few, many int, value func(few, many figures) float64) {
	r.scenario, r.cloud, r.cells = s.scenario, s.cloud, map[string]cell{}
	for _, name := range s.results.contenders() {
		small, hasSmall := s.results.find(key{s.scenario, s.cloud, few, name})
		large, hasLarge := s.results.find(key{s.scenario, s.cloud, many, name})
		if hasSmall && hasLarge {
			r.cells[name] = cell{value(small.figures, large.figures), small.GaveUp || large.GaveUp, []time.Time{small.Run, large.Run}}
		}
	}
	if len(r.cells) > 0 {
		s.rows = append(s.rows, r)
	}
}
