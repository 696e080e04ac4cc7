package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/manual"
	"github.com/routegate/routegate/internal/testing/sim"
)

func TestTheGuidesShowRealOutput(t *testing.T) {
	swap, exit := manual.Open(t, "docs/guides/swap.md"), manual.Open(t, "docs/guides/emergency-exit.md")
	var steps, released string
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		load(t, "aws-chart")
		steps = run(t, "swap", "--image", "registry.example/routegate").out
	})
	titles := regexp.MustCompile(`(?m)^# [0-9].*`).FindAllString(steps, -1)
	swap.Shows("kubectl routegate swap --image registry.example/routegate | grep '^# [0-9]'", strings.Join(titles, "\n"))

	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		add(t, stopped(ours()))
		t.SeedMany(2)
		holdForProbe(t, "n2", plan.CauseProbeNoAnswer)
		released = run(t, "cleanup", "--nodes", "--yes", "--force").out
	})
	exit.Shows("kubectl routegate cleanup --nodes --yes --force", released)
}
