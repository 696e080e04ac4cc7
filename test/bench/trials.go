package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/routegate/routegate/test/mockcloud"
)

type scenario string

const (
	join     scenario = "join"
	burst    scenario = "burst"
	stockQPS scenario = "stock-qps" // a burst with kube-controller-manager at its stock limit
	alias    scenario = "alias"
	memory   scenario = "memory"
	idle     scenario = "idle"
	repair   scenario = "repair"
	cpu      scenario = "cpu"
)

// scenarios is in the order in which the trials of one company start.
var scenarios = []scenario{burst, stockQPS, alias, join, memory, idle, repair, cpu}

// company says what a trial may share the machine with.
type company int

const (
	// alone is for trials that the cores bound.
	alone company = iota
	// quiet trials count milliseconds and use almost no CPU. They run beside each other only.
	quiet
	// paced trials are bursts that a rate limit bounds. A few leave each other enough CPU.
	paced
	// shared trials wait on a period, or count calls.
	shared
)

func (c company) mostAtOnce() int {
	return map[company]int{alone: 1, quiet: math.MaxInt, paced: 3, shared: math.MaxInt}[c]
}

// trial is one control plane's work.
type trial struct {
	scenario   scenario
	cloud      mockcloud.Kind
	nodes      int
	contenders []contender
	// repeat counts from 0.
	repeat  int
	company company
	run     func(context.Context, *arena) error
}

func (t trial) String() string {
	return fmt.Sprintf("%s %s %d (%s)", t.scenario, t.cloud, t.nodes, commas(t.contenders))
}

func (t trial) key(c contender) key {
	return key{Scenario: t.scenario, Cloud: t.cloud, Nodes: t.nodes, Contender: c.name}
}

func (t trial) fileName(name string) string {
	return fmt.Sprintf("%s-%s-%d-run%d-%s", t.scenario, t.cloud, t.nodes, t.repeat+1, name)
}

// runsOn is false for the scenarios that would tell nothing more on AWS, or that cannot run there.
func (sc scenario) runsOn(cloud mockcloud.Kind) bool {
	return cloud == mockcloud.GCE || !slices.Contains([]scenario{stockQPS, alias, memory, cpu}, sc)
}

func planTrials(s *settings) (trials []trial) {
	for _, sc := range scenarios {
		for _, cloud := range s.clouds {
			if !slices.Contains(s.scenarios, sc) || !sc.runsOn(cloud) {
				continue
			}
			entered := *s
			entered.contenders = slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return c.only != nil && !slices.Contains(c.only, sc) })
			for _, t := range trialsOf(&entered, sc, cloud) {
				t.scenario, t.cloud = sc, cloud
				trials = append(trials, t)
			}
		}
	}
	return slices.DeleteFunc(trials, func(t trial) bool { return len(t.contenders) == 0 })
}

func trialsOf(s *settings, sc scenario, cloud mockcloud.Kind) (trials []trial) {
	ours := slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return !c.is(routegate) })
	add := func(nodes int, contenders []contender, company company, run func(context.Context, *arena) error) {
		trials = append(trials, trial{nodes: nodes, contenders: contenders, company: company, run: run})
	}
	switch sc {
	case join:
		for _, c := range s.contenders {
			if c.slow {
				add(s.joins, []contender{c}, shared, runJoins)
			} else {
				add(s.joins, []contender{c}, quiet, runJoins)
			}
		}
	case burst, stockQPS:
		for _, nodes := range s.burstNodes {
			trials = append(trials, burstTrials(s, sc, cloud, nodes)...)
		}
	case alias:
		add(s.aliasNodes, ours, alone, runAliases)
	case memory:
		add(s.memoryNodes[1], s.contenders, shared, runMemory)
		add(s.memoryNodes[0], s.contenders, shared, runMemory)
	case idle:
		add(s.idleNodes, s.contenders, shared, inTurn(measureIdle))
	case repair:
		add(s.repairs, s.contenders, shared, inTurn(measureRepairs))
	case cpu:
		add(s.cpuNodes[1], ours, alone, nil)
	}
	return trials
}

// burstTrials has the contenders take turns, so that a change in the machine's speed meets them all.
func burstTrials(s *settings, sc scenario, cloud mockcloud.Kind, nodes int) (trials []trial) {
	for repeat := range s.runs {
		for _, c := range s.contenders {
			// No target rests on these peers' bursts, and EC2's limit gives the same time in every run.
			noTarget := sc == burst && !c.is(routegate) && (cloud == mockcloud.AWS || c.slow)
			once := noTarget || cloud == mockcloud.AWS
			if once && repeat > 0 || noTarget && !s.allPeers && nodes > slices.Min(s.burstNodes) {
				continue
			}
			trials = append(trials, trial{nodes: nodes, contenders: []contender{c}, repeat: repeat, company: burstCompany(sc, cloud, c), run: runBurst})
		}
	}
	return trials
}

func burstCompany(sc scenario, cloud mockcloud.Kind, c contender) company {
	switch {
	case sc == stockQPS || cloud == mockcloud.AWS && c.is(routegate):
		return paced
	case cloud == mockcloud.AWS:
		return shared
	default:
		// The cores bound every GCE burst. Beside other trials, a slow peer's takes several times as long.
		return alone
	}
}
