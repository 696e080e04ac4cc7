package metrics

// The probe's metrics.
var (
	ProbeResults = counter("probe_results_total",
		"New nodes that the probe has finished with, by result (passed, no_peer, unsupported, inconclusive).", "result")
	ProbeFailingNodes = gauge("probe_failing_nodes",
		"Nodes that have failed the probe for 5 s, or that are gated because the probe gives no result, by cause.", "cause")
	ProbeUntestedNodes = gauge("probe_untested_nodes",
		"Ready nodes in service that have no running probe, or no peer.")
	ProbeProblemNodes = gauge("probe_problem_nodes",
		"Nodes in service that have the condition PodNetworkProblem.")
	ProbeWidespread = gauge("probe_widespread_failure",
		"1 while so many nodes in service fail the probe that no further one is tainted.")
	ProbeSeconds = histogram("probe_duration_seconds",
		"Time from confirming a node's routes to its probe's pass.",
		[]float64{0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900})
)

// Values of the result label.
const (
	ProbePassed       = "passed"
	ProbeNoPeer       = "no_peer"
	ProbeUnsupported  = "unsupported"
	ProbeInconclusive = "inconclusive"
)

// StartProbing gives the probe's series their zero.
func StartProbing() {
	for _, result := range []string{ProbePassed, ProbeNoPeer, ProbeUnsupported, ProbeInconclusive} {
		ProbeResults.WithLabelValues(result)
	}
}
