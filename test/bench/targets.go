package main

import (
	"fmt"
	"slices"

	"github.com/routegate/routegate/test/mockcloud"
)

// smallestPage is the fewest items that either cloud's lists are read in.
const smallestPage = 100

var none = []check{atMost(0, "none")}

// rows is the whole table: every measure, with its targets.
func rows(r *results) (all []row) {
	for _, part := range []struct {
		scenario scenario
		fill     func(s *sheet, sizes []int)
	}{
		{join, eachSize(joinRows)}, {burst, burstRows}, {idle, eachSize(idleRows)}, {restart, restartRows},
		{repair, eachSize(repairRows)}, {memory, memoryRows}, {burst, scaleRows}, {swap, eachSize(swapRows)},
	} {
		for _, cloud := range clouds {
			s := &sheet{results: r, scenario: part.scenario, cloud: cloud}
			if sizes := r.sizes(part.scenario, cloud); len(sizes) > 0 {
				part.fill(s, sizes)
			}
			all = append(all, s.rows...)
		}
	}
	return all
}

func eachSize(fill func(*sheet, int)) func(*sheet, []int) {
	return func(s *sheet, sizes []int) {
		for _, nodes := range sizes {
			fill(s, nodes)
		}
	}
}

func within(seconds float64) check { return atMost(seconds, "≤ "+number(seconds)+" s") }

func joinRows(s *sheet, joins int) {
	write := writeTime[s.cloud].Seconds()
	keepsUp := check{"≤ any peer + 0.3 s", []contender{shipped, watching, tuned}, func(ours, theirs float64) bool { return ours <= theirs+0.3 }}
	checks := []check{within(write + 0.2), keepsUp}
	if s.cloud == mockcloud.AWS {
		checks = append(checks, check{"≤ shipped ÷ 10", []contender{shipped}, func(ours, theirs float64) bool { return ours <= theirs/10 }})
	}
	s.add(row{label: fmt.Sprintf("One node joins: median of %d", joins), unit: " s", ratios: true, checks: checks, chart: "One node joins (median)"},
		joins, func(f figures) float64 { return median(f.Seconds) })
	s.add(row{label: "One node joins: p95", unit: " s", ratios: true, checks: []check{within(write + 0.5), keepsUp}},
		joins, func(f figures) float64 { return p95(f.Seconds) })
}

// bucketFloor is the least time in which EC2 accepts and finishes so many routes.
func bucketFloor(routes int) float64 {
	bucket := mockcloud.EC2RateLimits()["CreateRoute"]
	return max(float64(routes-bucket.Burst)/bucket.PerSecond, writeTime[mockcloud.AWS].Seconds())
}

func burstRows(s *sheet, sizes []int) {
	contested := func(nodes int) bool {
		return slices.ContainsFunc(s.results.Results, func(r result) bool {
			return r.key == key{burst, s.cloud, nodes, r.Contender} && r.Contender != routegate.name
		})
	}
	// A smaller burst than any that a peer ran is there for scaleRows alone.
	sizes = sizes[max(0, slices.IndexFunc(sizes, contested)):]
	for i, nodes := range sizes {
		label := count(nodes) + " nodes join at once"
		usable := row{label: label + ": all usable", unit: " s", ratios: true, checks: []check{
			{"< shipped", []contender{shipped}, func(ours, theirs float64) bool { return ours < theirs }},
			{"≤ 1.25 × tuned", []contender{tuned}, func(ours, theirs float64) bool { return ours <= 1.25*theirs }},
		}}
		if floor := bucketFloor(nodes); s.cloud == mockcloud.AWS {
			usable.checks = []check{atMost(1.15*floor, "≤ 1.15 × the floor of "+number(floor)+" s")}
		}
		if i == 0 {
			usable.chart = label
		}
		s.add(usable, nodes, func(f figures) float64 { return f.Seconds[0] })
		s.add(row{label: label + ": cloud calls per node", ratios: true, checks: []check{atMost(3, "≤ 3")}},
			nodes, func(f figures) float64 { return float64(f.Calls) / float64(nodes) })
		if s.cloud == mockcloud.AWS {
			under := check{text: "< 2%", holds: func(ours, _ float64) bool { return ours < 2 }}
			s.add(row{label: label + ": calls throttled", unit: "%", checks: []check{under}},
				nodes, func(f figures) float64 { return 100 * float64(f.Throttled) / float64(max(1, f.Calls)) })
		}
		s.add(row{label: label + ": released before routed", checks: none}, nodes, func(f figures) float64 { return float64(f.Early) })
	}
}

func idleRows(s *sheet, nodes int) {
	label := "Idle, " + count(nodes) + " nodes"
	calls := row{label: label + ", a tenth unready: cloud calls a minute", ratios: true, checks: []check{atMost(20, "≤ 20")}}
	if s.cloud == mockcloud.AWS {
		calls.chart = "Cloud calls a minute, " + count(nodes) + " idle nodes"
	}
	s.add(calls, nodes, func(f figures) float64 { return float64(f.Calls) * 60 / f.Window })
	s.add(row{label: label + ": Node and cloud writes", checks: none}, nodes, func(f figures) float64 { return float64(f.NodeWrites + f.CloudWrites) })
}

func restartRows(s *sheet, sizes []int) {
	few, many := sizes[0], sizes[len(sizes)-1]
	label := "Restart on " + count(many) + " nodes"
	s.add(row{label: label + ": cloud writes", checks: none}, many, func(f figures) float64 { return float64(f.CloudWrites) })
	s.add(row{label: label + ": cloud calls", ratios: true}, many, func(f figures) float64 { return float64(f.Calls) })
	if few < many {
		s.compare(row{
			label:  fmt.Sprintf("Restart: more calls a period for each %d nodes over %s", smallestPage, count(few)),
			checks: []check{atMost(1, "≤ 1, a page")},
		}, few, many, func(small, large figures) float64 {
			return float64(large.Calls-small.Calls) / (large.Window / period.Seconds()) / (float64(many-few) / smallestPage)
		})
	}
}

func repairRows(s *sheet, routes int) {
	s.add(row{
		label: fmt.Sprintf("Route deleted by hand: slowest repair of %d", routes), unit: " s", ratios: true,
		checks: []check{within((period + writeTime[s.cloud]).Seconds())},
	}, routes, func(f figures) float64 { return slices.Max(f.Seconds) })
}

func memoryRows(s *sheet, sizes []int) {
	few, many := sizes[0], sizes[len(sizes)-1]
	label := count(many) + " Nodes"
	if few < many {
		s.compare(row{
			label: label + ": memory per added Node", unit: " KiB", ratios: true, chart: "Memory per added Node, up to " + count(many),
			checks: []check{{"≤ shipped ÷ 3", []contender{shipped}, func(ours, theirs float64) bool { return ours <= theirs/3 }}},
		}, few, many, func(small, large figures) float64 { return (large.MiB - small.MiB) * 1024 / float64(many-few) })
	}
	s.add(row{label: label + ": resident memory", unit: " MiB", ratios: true}, many, func(f figures) float64 { return f.MiB })
	s.add(row{
		label: label + ": CPU time a minute", unit: " s", ratios: true,
		checks: []check{{"< shipped", []contender{shipped}, func(ours, theirs float64) bool { return ours < theirs }}},
	}, many, func(f figures) float64 { return f.CPUSeconds * 60 / f.Window })
}

func scaleRows(s *sheet, sizes []int) {
	few, many := sizes[0], sizes[len(sizes)-1]
	if few == many {
		return
	}
	growth := float64(many) / float64(few)
	label, linear := "Burst of "+count(many)+" against "+count(few), []check{atMost(growth, "≤ "+number(growth)+"×")}
	s.compare(row{label: label + ": CPU time", unit: "×", checks: linear}, few, many,
		func(small, large figures) float64 { return large.CPUSeconds / small.CPUSeconds })
	s.compare(row{label: label + ": memory added", unit: "×", checks: linear}, few, many,
		func(small, large figures) float64 { return large.MiB / small.MiB })
}

func swapRows(s *sheet, nodes int) {
	label := "Shipped → routegate → shipped, " + count(nodes) + " nodes"
	s.add(row{label: label + ": cloud writes", checks: none}, nodes, func(f figures) float64 { return float64(f.CloudWrites) })
	s.add(row{label: label + ": nodes disturbed", checks: none}, nodes, func(f figures) float64 { return float64(f.Disturbed) })
}
