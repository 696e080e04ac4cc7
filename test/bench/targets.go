package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/routegate/routegate/test/mockcloud"
)

var (
	none           = []check{atMost(0, "none")}
	fewerThanTuned = []check{{"< tuned", []contender{tuned}, func(ours, theirs float64) bool { return ours < theirs }}}
)

// rows is the whole table: every measure, with its targets.
func rows(r *results) (all []row) {
	for _, part := range []struct {
		scenario scenario
		fill     func(s *sheet, sizes []int)
	}{
		{join, eachSize(joinRows)}, {burst, eachSize(burstRows)}, {stockQPS, eachSize(stockQPSRows)}, {repair, eachSize(repairRows)},
		{idle, eachSize(idleRows)}, {memory, memoryRows}, {alias, eachSize(aliasRows)}, {cpu, cpuRows},
	} {
		for _, cloud := range clouds {
			s := &sheet{results: r, key: key{Scenario: part.scenario, Cloud: cloud}}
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

func (s *sheet) isSmallest(nodes int) bool { return nodes == s.results.sizes(s.Scenario, s.Cloud)[0] }

func within(seconds float64) []check { return []check{atMost(seconds, "≤ "+number(seconds)+" s")} }

func duration(f figures) float64 { return f.Seconds[0] }

func joinRows(s *sheet, joins int) {
	s.add(row{label: "one node joins", unit: " s", ratios: true, headline: true, chart: true},
		joins, func(f figures) float64 { return median(f.Seconds) })
	s.add(row{label: fmt.Sprintf("one node joins: median of %d, beyond the route write", joins), unit: " s", checks: within(0.12)},
		joins, func(f figures) float64 { return median(f.Seconds) - writeTime[s.Cloud].Seconds() })
	s.add(row{label: "one node joins: p95", unit: " s", ratios: true}, joins, func(f figures) float64 { return p95(f.Seconds) })
}

// bucketFloor is the least time in which EC2 accepts and finishes so many routes.
func bucketFloor(routes int) float64 {
	bucket := mockcloud.EC2RateLimits()["CreateRoute"]
	return max(float64(routes-bucket.Burst)/bucket.PerSecond, writeTime[mockcloud.AWS].Seconds())
}

func burstRows(s *sheet, nodes int) {
	label, smallest := count(nodes)+" nodes join at once", s.isSmallest(nodes)
	usable := row{label: label, unit: " s", ratios: true, headline: true, chart: smallest, checks: []check{times(0.8, "≤ 0.8 × tuned", tuned)}}
	if floor := bucketFloor(nodes); s.Cloud == mockcloud.AWS {
		usable.headline, usable.checks = smallest, []check{atMost(1.06*floor, "≤ 1.06 × EC2's limit of "+number(floor)+" s")}
	}
	s.add(usable, nodes, duration)
	s.add(row{label: label + ": cloud calls a node", ratios: true, checks: []check{atMost(3, "≤ 3")}},
		nodes, func(f figures) float64 { return float64(f.Calls) / float64(nodes) })
	if s.Cloud == mockcloud.AWS {
		s.add(row{label: label + ": calls throttled", unit: "%", checks: []check{under(2, "< 2%")}},
			nodes, func(f figures) float64 { return 100 * float64(f.Throttled) / float64(max(1, f.Calls)) })
	} else {
		writeRows(s, label, nodes)
	}
	s.add(row{label: label + ": CPU time", unit: " s", ratios: true}, nodes, func(f figures) float64 { return f.CPUSeconds })
	safetyRows(s, label, nodes, smallest && s.Cloud == mockcloud.GCE)
}

func stockQPSRows(s *sheet, nodes int) {
	label := count(nodes) + " nodes join at once, at 20 QPS"
	s.add(row{label: label, unit: " s", ratios: true, headline: s.isSmallest(nodes), checks: []check{times(1.05, "≤ 1.05 × the best peer", shipped, tuned)}},
		nodes, duration)
	writeRows(s, label, nodes)
	safetyRows(s, label, nodes, false)
}

func writeRows(s *sheet, label string, nodes int) {
	perNode := func(what string, checks []check, total func(figures) int) {
		s.add(row{label: label + ": " + what, checks: checks}, nodes, func(f figures) float64 { return float64(total(f)) / float64(nodes) })
	}
	perNode("Node writes a node", fewerThanTuned, func(f figures) int { return f.NodeWrites })
	perNode("of those, refused", nil, func(f figures) int { return f.Refused })
	perNode("events a node", nil, func(f figures) int { return f.Events })
	perNode("Node writes and events a node", fewerThanTuned, func(f figures) int { return f.NodeWrites + f.Events })
	perNode("kube-controller-manager's Node writes a node", nil, func(f figures) int { return f.ControlPlaneWrites })
}

// safetyRows must hold in every run.
func safetyRows(s *sheet, label string, nodes int, headline bool) {
	s.add(row{label: label + ": nodes that took pods before their route worked", worst: true, headline: headline, checks: none},
		nodes, func(f figures) float64 { return float64(f.Early) })
	s.add(row{label: label + ": longest time without renewing the lease", unit: " s", worst: true, checks: []check{under(10, "< the deadline of 10 s")}},
		nodes, func(f figures) float64 { return f.LeaseGap })
}

const atOneSecond = ", with a period of 1 s"

func repairRows(s *sheet, routes int) {
	label := fmt.Sprintf("a deleted route is back, slowest of %d", routes)
	slowest := func(f figures) float64 { return slices.Max(f.Seconds) }
	s.add(row{
		label: label, unit: " s", ratios: true, headline: true,
		// The worst case is a deletion just after a read: a period, the next read and a write.
		checks: within((period + callTime + writeTime[s.Cloud]).Seconds()),
	}, routes, slowest)
	s.add(row{label: label + atOneSecond, unit: " s", ratios: true, headline: true, everySecond: true, checks: []check{times(1, "≤ tuned", tuned)}},
		routes, slowest)
}

func idleRows(s *sheet, nodes int) {
	label := count(nodes) + " nodes at rest"
	onAWS := s.Cloud == mockcloud.AWS
	callsAMinute := func(f figures) float64 { return float64(f.Calls) * 60 / f.Window }
	s.add(row{label: label + ": cloud calls a minute", ratios: true, headline: true, chart: onAWS, checks: []check{atMost(12, "≤ 12")}},
		nodes, callsAMinute)
	s.add(row{
		label: label + atOneSecond + ": cloud calls a minute", ratios: true, headline: true, everySecond: true,
		checks: []check{times(0.5, "≤ 0.5 × tuned", tuned)},
	}, nodes, callsAMinute)
	s.add(row{label: label + ": Node and cloud writes", checks: none}, nodes, func(f figures) float64 { return float64(f.NodeWrites + f.CloudWrites) })
	s.add(row{label: "taking over " + count(nodes) + " nodes: Node writes"}, nodes, func(f figures) float64 { return float64(f.StartWrites) })
}

func resident(f figures) float64 { return f.MiB }

func memoryRows(s *sheet, sizes []int) {
	few, many := sizes[0], sizes[len(sizes)-1]
	s.compare(row{label: "memory for each added Node", unit: " KiB", ratios: true, headline: true, chart: true, checks: []check{under(12.5, "12 KiB")}},
		few, many, resident, func(small, large float64) float64 { return (large - small) * 1024 / float64(many-few) })
	label := count(many) + " nodes at rest"
	s.add(row{label: label + ": memory", unit: " MiB", ratios: true}, many, resident)
	s.add(row{label: label + ": CPU time a minute", unit: " s", ratios: true}, many, func(f figures) float64 { return f.CPUSeconds * 60 / f.Window })
}

func aliasRows(s *sheet, nodes int) {
	label, pages := count(nodes)+" nodes on alias ranges", math.Ceil(float64(nodes)/500)
	// A burst that was given up misses any target.
	s.add(row{label: label + ": all usable", unit: " s", headline: true, checks: []check{atMost(math.Inf(1), "all")}}, nodes, duration)
	safetyRows(s, label, nodes, false)
	s.add(row{label: label + ": cloud writes", checks: none}, nodes, func(f figures) float64 { return float64(f.CloudWrites) })
	s.add(row{label: label + ": memory at rest", unit: " MiB", headline: true, checks: []check{under(250, "< 250 MiB")}}, nodes, resident)
	s.add(row{label: label + ": cloud calls a period", checks: []check{atMost(pages, "≤ "+number(pages)+", one for 500 VMs")}},
		nodes, func(f figures) float64 { return float64(f.Calls) * period.Seconds() / f.Window })
}

func cpuRows(s *sheet, sizes []int) {
	few, many := sizes[0], sizes[len(sizes)-1]
	limit := 1.2 * float64(many) / float64(few)
	for _, situation := range situations {
		s.Situation = situation.name
		s.compare(row{
			label: fmt.Sprintf("CPU time of %s simulated nodes against %s, %s", count(many), count(few), situation.label),
			unit:  "×", checks: []check{atMost(limit, "≤ "+number(limit)+"×")},
		}, few, many, func(f figures) float64 { return f.CPUSeconds }, func(small, large float64) float64 { return large / small })
	}
}
