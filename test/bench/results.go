package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/mockcloud"
)

// results is the JSON file.
type results struct {
	Runs    []runInfo `json:"runs"`
	Results []result  `json:"results"`
}

// runInfo is what the results of one run have in common.
type runInfo struct {
	Began        time.Time `json:"began"`
	Commit       string    `json:"commit"`
	Machine      string    `json:"machine"`
	ControlPlane string    `json:"controlPlane"`
}

type result struct {
	key
	// Run is when its run began.
	Run time.Time `json:"run"`
	figures
}

type key struct {
	Scenario  scenario       `json:"scenario"`
	Cloud     mockcloud.Kind `json:"cloud"`
	Nodes     int            `json:"nodes"`
	Contender string         `json:"contender"`
	// Situation is set for the scenario cpu.
	Situation string `json:"situation,omitempty"`
}

// figures are what the scenarios measure. Each fills in its own.
type figures struct {
	// Seconds has each join, each repair, or the whole burst.
	Seconds []float64 `json:"seconds,omitempty"`
	// GaveUp says that the wait was cut short, so the true figures are higher.
	GaveUp bool `json:"gaveUp,omitempty"`
	// Window is the seconds over which the rest was counted.
	Window      float64 `json:"window,omitempty"`
	Calls       int     `json:"calls,omitempty"`
	Throttled   int     `json:"throttled,omitempty"`
	CloudWrites int     `json:"cloudWrites,omitempty"`
	apiWrites
	// StartWrites are the writes to Nodes between the contender's start and the window.
	StartWrites int `json:"startWrites,omitempty"`
	// Early counts nodes released before they were routed.
	Early      int     `json:"early,omitempty"`
	CPUSeconds float64 `json:"cpuSeconds,omitempty"`
	// MiB is resident memory at rest.
	MiB float64 `json:"mib,omitempty"`
}

func loadResults(path string) (*results, error) {
	r := &results{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Find out now, not after the first trial, that it cannot be written.
		return r, r.save(path)
	}
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	if err != nil {
		return nil, fmt.Errorf("read the results in %s: %w; name another file with -results", path, err)
	}
	return r, nil
}

// add replaces what earlier runs have for the same measurements, and saves.
func (r *results) add(run runInfo, measured []result, path string) error {
	for _, fresh := range measured {
		fresh.Run = run.Began
		outdated := func(old result) bool { return old.key == fresh.key && !old.Run.Equal(run.Began) }
		r.Results = append(slices.DeleteFunc(r.Results, outdated), fresh)
	}
	slices.SortStableFunc(r.Results, func(a, b result) int {
		return cmp.Or(cmp.Compare(a.Scenario, b.Scenario), cmp.Compare(a.Cloud, b.Cloud), a.Nodes-b.Nodes, cmp.Compare(a.Contender, b.Contender))
	})
	r.Runs = slices.DeleteFunc(slices.Compact(append(r.Runs, run)), func(run runInfo) bool {
		return !slices.ContainsFunc(r.Results, func(kept result) bool { return kept.Run.Equal(run.Began) })
	})
	return r.save(path)
}

func (r *results) save(path string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}

// sizes returns, in order, those at which a scenario has a result.
func (r *results) sizes(sc scenario, cloud mockcloud.Kind) (sizes []int) {
	for _, each := range r.Results {
		if each.Scenario == sc && each.Cloud == cloud {
			sizes = append(sizes, each.Nodes)
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// find returns each repeat of a measurement.
func (r *results) find(k key) []result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(each result) bool { return each.key != k })
}

// contenders returns those that have a result, the built-in ones first.
func (r *results) contenders() (names []string) {
	for _, c := range builtIn {
		names = append(names, c.name)
	}
	for _, each := range r.Results {
		if !slices.Contains(names, each.Contender) {
			names = append(names, each.Contender)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return name == routegateEverySecond.name || !slices.ContainsFunc(r.Results, func(each result) bool { return each.Contender == name })
	})
}

func describeRun(ctx context.Context) runInfo {
	output := func(program string, args ...string) string {
		text, _ := exec.CommandContext(ctx, program, args...).Output()
		return cmp.Or(strings.TrimSpace(string(text)), "unknown")
	}
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	programs, _ := cluster.Programs(ctx, os.Stderr) // The first trial reports a failure.
	return runInfo{
		Began:        time.Now().UTC().Truncate(time.Second),
		Commit:       output("git", "describe", "--always", "--dirty"),
		Machine:      fmt.Sprintf("%d cores of %s", runtime.NumCPU(), cmp.Or(procField(string(cpus), "model name"), runtime.GOARCH)),
		ControlPlane: output(programs+"/kube-apiserver", "--version"),
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// p95 goes by nearest rank: of 30 values it is the second highest.
func p95(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(0.95*float64(len(values))))-1]
}
