package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/routegate/routegate/test/mockcloud"
)

type scenario string

const (
	join    scenario = "join"
	burst   scenario = "burst"
	scale   scenario = "scale" // routegate's bursts at two sizes
	memory  scenario = "memory"
	idle    scenario = "idle"
	restart scenario = "restart"
	repair  scenario = "repair"
	swap    scenario = "swap"
)

// scenarios has the longest first, which is the order in which their trials start.
var scenarios = []scenario{join, burst, memory, idle, repair, restart, scale, swap}

// company says what a trial may share the machine with.
type company int

const (
	// alone is for bursts, whose time and CPU time other trials' start-up would sway.
	alone company = iota
	// quiet trials count milliseconds and use almost no CPU. They run beside each other only.
	quiet
	// shared trials wait on a period, or count calls.
	shared
)

// trial is one control plane's work.
type trial struct {
	scenario   scenario
	cloud      mockcloud.Kind
	nodes      int
	contenders []contender
	company    company
	run        func(context.Context, *arena) error
}

func (t trial) String() string {
	return fmt.Sprintf("%s %s %d (%s)", t.scenario, t.cloud, t.nodes, commas(t.contenders))
}

func planTrials(s *settings) []trial {
	var trials []trial
	for _, sc := range scenarios {
		for _, cloud := range clouds {
			if !slices.Contains(s.scenarios, sc) || !slices.Contains(s.clouds, cloud) {
				continue
			}
			for _, t := range trialsOf(s, sc, cloud) {
				t.scenario, t.cloud = cmp.Or(t.scenario, sc), cloud
				planned := slices.ContainsFunc(trials, func(other trial) bool { return other.String() == t.String() })
				if len(t.contenders) > 0 && !planned {
					trials = append(trials, t)
				}
			}
		}
	}
	return trials
}

func trialsOf(s *settings, sc scenario, cloud mockcloud.Kind) (trials []trial) {
	ours := slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return !c.is(routegate) })
	together := func(nodes int, contenders []contender, run func(context.Context, *arena) error) {
		trials = append(trials, trial{nodes: nodes, contenders: contenders, company: shared, run: run})
	}
	switch sc {
	case join:
		for _, c := range s.contenders {
			t := trial{nodes: s.joins, contenders: []contender{c}, company: quiet, run: runJoins}
			if c.slow {
				t.company = shared
			}
			trials = append(trials, t)
		}
	case burst:
		for _, nodes := range s.burstNodes {
			for _, c := range s.contenders {
				judged := c.is(routegate) || cloud == mockcloud.GCE && (c.is(shipped) || c.is(tuned))
				if judged || s.allPeers || nodes == slices.Min(s.burstNodes) {
					trials = append(trials, burstTrial(nodes, []contender{c}))
				}
			}
		}
	case scale:
		for _, nodes := range s.scaleNodes {
			trials = append(trials, burstTrial(nodes, ours))
		}
	case memory:
		if cloud == mockcloud.GCE {
			together(s.memoryNodes[1], s.contenders, runMemory)
			together(s.memoryNodes[0], s.contenders, runMemory)
		}
	case idle:
		together(s.idleNodes, s.contenders, inTurn(measureIdle))
	case repair:
		together(s.repairs, s.contenders, inTurn(measureRepairs))
	case restart:
		together(s.restartNodes[1], s.contenders, inTurn(measureRestart))
		together(s.restartNodes[0], ours, inTurn(measureRestart))
	case swap:
		if len(ours) > 0 {
			together(s.swapNodes, []contender{shipped, routegate}, runSwap)
		}
	}
	return trials
}

func burstTrial(nodes int, contenders []contender) trial {
	return trial{scenario: burst, nodes: nodes, contenders: contenders, company: alone, run: runBurst}
}
