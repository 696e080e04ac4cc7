package metrics

import (
	"slices"
	"sync"
)

// mostNamed keeps the number of series from growing with the cluster.
const mostNamed = 5

// Values of the problem label.
const (
	ProblemGated       = "gated"
	ProblemUnrouted    = "unrouted"
	ProblemUnreachable = "unreachable"
	ProblemStopped     = "stopped"
	ProblemProbe       = "probe"
	ProblemCutOff      = "cut_off"
)

var (
	nodeProblem = gauge("node_problem",
		"1 for each of the first five nodes with a problem (gated, unrouted, unreachable, stopped, probe, cut_off). The alerts name these nodes.", "problem", "node")

	namedMu sync.Mutex
	named   = map[string][]string{}
)

// NameNodes says which nodes have the problem now. Only the first few get a series.
func NameNodes(problem string, nodes []string) {
	nodes = nodes[:min(len(nodes), mostNamed)]
	namedMu.Lock()
	defer namedMu.Unlock()
	for _, node := range named[problem] {
		if !slices.Contains(nodes, node) {
			nodeProblem.Delete(map[string]string{"problem": problem, "node": node})
		}
	}
	for _, node := range nodes {
		nodeProblem.WithLabelValues(problem, node).Set(1)
	}
	named[problem] = nodes
}
