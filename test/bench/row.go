package main

import (
	"slices"
	"strings"
	"time"
)

// row is one measure for every contender, and the targets that routegate's figure must meet.
type row struct {
	label string
	// unit follows each figure.
	unit string
	// ratios shows each peer's figure as a multiple of routegate's too.
	ratios bool
	// worst takes the highest of a measurement's repeats, in place of their median.
	worst bool
	// headline puts the row in docs/performance.md, and chart in the chart.
	headline, chart bool
	// everySecond puts the figure of routegateEverySecond in routegate's column, beside the tuned peer's alone.
	everySecond bool
	checks      []check
	cells       map[string]cell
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

func under(limit float64, text string) check {
	return check{text: text, holds: func(ours, _ float64) bool { return ours < limit }}
}

// times is a limit on routegate's figure, as a multiple of each peer's.
func times(factor float64, text string, peers ...contender) check {
	return check{text, peers, func(ours, theirs float64) bool { return ours <= factor*theirs }}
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
	results *results
	// key lacks the size and the contender.
	key
	rows []row
}

// add fills in a row from each contender's results at one size.
func (s *sheet) add(r row, nodes int, value func(figures) float64) {
	s.fill(r, func(contender string) (cell, bool) {
		if r.everySecond {
			contender = map[string]string{routegate.name: routegateEverySecond.name, tuned.name: tuned.name}[contender]
		}
		return s.cell(contender, nodes, r.worst, value)
	})
}

// compare fills in a row from each contender's results at two sizes.
func (s *sheet) compare(r row, few, many int, value func(figures) float64, combine func(few, many float64) float64) {
	s.fill(r, func(contender string) (cell, bool) {
		small, hasSmall := s.cell(contender, few, false, value)
		large, hasLarge := s.cell(contender, many, false, value)
		return cell{value: combine(small.value, large.value), runs: append(small.runs, large.runs...)}, few < many && hasSmall && hasLarge
	})
}

func (s *sheet) fill(r row, cellOf func(contender string) (cell, bool)) {
	r.label, r.cells = strings.ToUpper(string(s.Cloud))+", "+r.label, map[string]cell{}
	for _, name := range s.results.contenders() {
		if c, ran := cellOf(name); ran {
			r.cells[name] = c
		}
	}
	if len(r.cells) > 0 {
		s.rows = append(s.rows, r)
	}
}

func (s *sheet) cell(contender string, nodes int, worst bool, value func(figures) float64) (c cell, ran bool) {
	k := s.key
	k.Contender, k.Nodes = contender, nodes
	var values []float64
	for _, repeat := range s.results.find(k) {
		values, c.runs, c.atLeast = append(values, value(repeat.figures)), append(c.runs, repeat.Run), c.atLeast || repeat.GaveUp
	}
	if len(values) == 0 {
		return c, false
	}
	if c.value = median(values); worst {
		c.value = slices.Max(values)
	}
	return c, true
}
