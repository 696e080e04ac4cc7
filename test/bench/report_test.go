package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

const aws, gce = mockcloud.AWS, mockcloud.GCE

func took(sc scenario, cloud mockcloud.Kind, nodes int, c contender, seconds ...float64) result {
	return result{key: key{sc, cloud, nodes, c.name}, figures: figures{Seconds: seconds}}
}

func with(sc scenario, nodes int, c contender, f figures) result {
	return result{key: key{sc, gce, nodes, c.name}, figures: f}
}

func joins(ours, ofShipped, ofTuned float64) []result {
	return []result{
		took(join, aws, 1, routegate, ours), took(join, aws, 1, shipped, ofShipped),
		took(join, aws, 1, watching, 10), took(join, aws, 1, tuned, ofTuned),
	}
}

func TestVerdicts(t *testing.T) {
	gceBurst := func(ours float64) []result {
		return []result{took(burst, gce, 300, routegate, ours), took(burst, gce, 300, shipped, 40), took(burst, gce, 300, tuned, 8)}
	}
	perNode := func(ours float64) []result {
		return []result{
			with(memory, 100, routegate, figures{MiB: 90}), with(memory, 2000, routegate, figures{MiB: 90 + ours}),
			with(memory, 100, shipped, figures{MiB: 50}), with(memory, 2000, shipped, figures{MiB: 140}),
		}
	}
	restarts := func(calls int) []result {
		return []result{with(restart, 100, routegate, figures{Calls: 8, Window: 30}), with(restart, 1000, routegate, figures{Calls: calls, Window: 30})}
	}
	bursts := func(cpu float64) []result {
		return []result{
			with(burst, 100, routegate, figures{Seconds: []float64{1}, CPUSeconds: 1}),
			with(burst, 1000, routegate, figures{Seconds: []float64{1}, CPUSeconds: cpu}),
		}
	}
	merged, unfinished := gceBurst(9), took(burst, aws, 300, routegate, 1)
	merged[0].Run, unfinished.GaveUp = time.Unix(1, 0), true

	for name, tc := range map[string]struct {
		results []result
		row     string
		want    verdict
	}{
		"fast join":                 {joins(0.3, 5, 1), "median", met},
		"join over its limit":       {joins(0.41, 5, 1), "median", missed},
		"join not ten times ahead":  {joins(0.3, 2.9, 1), "median", missed},
		"join behind a peer":        {joins(0.6, 7, 0.25), "p95", missed},
		"peer did not run":          {joins(0.3, 5, 1)[:3], "median", notJudged},
		"a miss needs no peer":      {joins(0.5, 5, 1)[:1], "median", missed},
		"routegate did not run":     {joins(0.3, 5, 1)[1:], "median", notJudged},
		"near the floor":            {[]result{took(burst, aws, 300, routegate, 57)}, "all usable", met},
		"far from the floor":        {[]result{took(burst, aws, 300, routegate, 58)}, "all usable", missed},
		"unfinished":                {[]result{unfinished}, "all usable", missed},
		"near the tuned peer":       {gceBurst(10), "all usable", met},
		"far from the tuned peer":   {gceBurst(10.1), "all usable", missed},
		"merged":                    {merged, "all usable", metAcrossRuns},
		"calls scaled to a minute":  {[]result{with(idle, 300, routegate, figures{Calls: 11, Window: 30})}, "a minute", missed},
		"idle write":                {[]result{with(idle, 300, routegate, figures{NodeWrites: 1, Window: 60})}, "writes", missed},
		"restart by the page":       {restarts(20), "more calls", met},
		"restart by the node":       {restarts(908), "more calls", missed},
		"one slow repair":           {[]result{took(repair, gce, 2, routegate, 3, 12.1)}, "repair", missed},
		"a third of the growth":     {perNode(29), "per added Node", met},
		"over a third of it":        {perNode(31), "per added Node", missed},
		"linear":                    {bursts(10), "CPU time", met},
		"more than linear":          {bursts(11), "CPU time", missed},
		"a write at the swap":       {[]result{with(swap, 30, routegate, figures{CloudWrites: 1})}, "cloud writes", missed},
		"figures without a verdict": {restarts(20), "nodes: cloud calls", noTarget},
	} {
		t.Run(name, func(t *testing.T) {
			all := rows(&results{Results: tc.results})
			i := slices.IndexFunc(all, func(r row) bool { return strings.Contains(r.label, tc.row) })
			if i < 0 {
				t.Fatalf("no row has %q in its label", tc.row)
			}
			// Judging must leave the row as it is.
			for range 2 {
				if got := all[i].judge(); got != tc.want {
					t.Errorf("%s: verdict %q, want %q", all[i].label, got, tc.want)
				}
			}
		})
	}
}

func TestReportAndChartShowRatios(t *testing.T) {
	r := &results{Results: joins(0.25, 5.5, 1)}
	svg := chart(r)
	for _, text := range []string{report(r), svg} {
		if want := "5.5 s (22×)"; !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
}

func TestRerunReplacesOnlyItsOwnResults(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	for i, measured := range [][]result{joins(0.3, 5, 1), joins(0.2, 5, 1)[:1], joins(0.1, 5, 1)[:1]} {
		saved, err := loadResults(path)
		if err == nil {
			err = saved.add(runInfo{Began: time.Unix(int64(i), 0).UTC()}, measured, path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	saved, err := loadResults(path)
	if err != nil {
		t.Fatal(err)
	}
	if ours, _ := saved.find(key{join, aws, 1, routegate.name}); len(saved.Results) != 4 || len(saved.Runs) != 2 || ours.Seconds[0] != 0.1 {
		t.Errorf("got %+v, want the peers of the first run and routegate of the last", saved)
	}
}

func TestPublishingKeepsTheRestOfThePage(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	once, err := betweenMarkers(string(page), "FIRST\n")
	if err != nil {
		t.Fatal(err)
	}
	if twice, _ := betweenMarkers(once, "SECOND\n"); twice != strings.Replace(once, "FIRST", "SECOND", 1) || !strings.Contains(twice, "## Sizing") {
		t.Errorf("the page is now:\n%s", twice)
	}
	if _, err := betweenMarkers("# No markers\n", ""); err == nil {
		t.Error("a page without markers was accepted")
	}
}
