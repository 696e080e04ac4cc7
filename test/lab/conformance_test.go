//go:build lab

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	// conformanceDir has the programs that `make test-conformance` builds from test/neighbours.
	conformanceDir = "dist/conformance"
	// The group's other two tests are for SCTP, and are no part of conformance.
	conformanceFocus = `\[sig-network\] Networking Granular Checks: Pods .*\[Conformance\]`
)

func TestConformance(t *testing.T) {
	if os.Getenv("CONFORMANCE") != "1" {
		t.Skip("runs with make test-conformance")
	}
	for name, options := range map[string]options{"routes": {clusterCIDR: ipv4Pods}, "cloud ranges": cloudRanges()} {
		t.Run(name, func(t *testing.T) {
			c := use(t, options)
			dir := filepath.Join(c.root, conformanceDir)
			repositories := filepath.Join(c.dir, "repositories.yaml")
			check(t, writeFile(repositories, "promoterE2eRegistry: "+registry))
			t.Setenv("KUBE_TEST_REPO_LIST", repositories)
			writeAgnhostImage(t, dir)

			// The tests put a server on each worker, so two make their packets cross the router.
			var workers []*machine
			for range 2 {
				m := c.bootWith(t, append([]string{"agnhost.tar"}, workerImages...))
				check(t, m.join(t.Context()))
				awaitNode(t, m, "in service", inService)
				workers = append(workers, m)
			}
			output, err := run(t.Context(), "", filepath.Join(dir, "conformance"), "--kubeconfig", c.kubeconfig,
				"--ginkgo.focus", conformanceFocus, "--ginkgo.fail-fast", "--ginkgo.no-color", "--ginkgo.v")
			check(t, err)
			t.Log(output)
			if !strings.Contains(output, " 4 Passed | 0 Failed ") {
				t.Error("want 4 tests to have passed")
			}
			for _, m := range workers {
				if !strings.Contains(output, " on host "+c.addressOf(m.VM).String()+"...") {
					t.Errorf("the tests dialled no pod on %s", m.Name)
				}
			}
		})
	}
}

// writeAgnhostImage gives the image the name that the tests ask for, and the programs that they run in it.
func writeAgnhostImage(t *testing.T, dir string) {
	t.Helper()
	version, err := os.ReadFile(filepath.Join(dir, "agnhost.version"))
	check(t, err)
	var base []file
	for _, tool := range []string{"sh", "curl", "nc", "grep"} {
		files, err := withLibraries(t.Context(), tool)
		check(t, err)
		if tool == "sh" {
			files[0].path = "bin/sh"
		}
		base = append(base, files...)
	}
	check(t, writeImage(registry+"/agnhost:"+strings.TrimSpace(string(version)), filepath.Join(dir, "agnhost"), base))
}
