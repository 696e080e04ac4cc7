// Package deploy tests routegate as it is shipped: the chart, the rendered
// YAML, the image, the alerts and the ways to run it.
//
// Tests that need another program than Go are behind the build tags helm,
// promtool and qemu, each with its make target.
package deploy
