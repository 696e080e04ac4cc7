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

func took(sc scenario, cloud mockcloud.Kind, nodes int, c contender, seconds float64) result {
	return result{key: trial{scenario: sc, cloud: cloud, nodes: nodes}.key(c), figures: figures{Seconds: []float64{seconds}}}
}

func with(sc scenario, nodes int, c contender, f figures) result {
	r := took(sc, gce, nodes, c, 1)
	f.Seconds = r.Seconds
	return result{key: r.key, figures: f}
}

func joins(ours float64) []result {
	return []result{took(join, aws, 1, routegate, ours), took(join, aws, 1, shipped, 5.5), took(join, aws, 1, tuned, 1)}
}

func TestVerdicts(t *testing.T) {
	bursts := func(sc scenario, ours ...float64) []result {
		all := []result{took(sc, gce, 300, tuned, 10), took(sc, gce, 300, shipped, 9)}
		for _, seconds := range ours {
			all = append(all, took(sc, gce, 300, routegate, seconds))
		}
		return all
	}
	writes := func(ours ...apiWrites) []result {
		all := []result{with(burst, 10, tuned, figures{apiWrites: apiWrites{NodeWrites: 30, Events: 10}})}
		for _, w := range ours {
			all = append(all, with(burst, 10, routegate, figures{apiWrites: w}))
		}
		return all
	}
	perNode := func(added float64) []result {
		return []result{with(memory, 100, routegate, figures{MiB: 90}), with(memory, 1124, routegate, figures{MiB: 90 + added})}
	}
	aliases := func(f figures) []result { return []result{with(alias, 5000, routegate, f)} }
	growth := func(factor float64) []result {
		all := []result{with(cpu, 500, routegate, figures{CPUSeconds: 1}), with(cpu, 5000, routegate, figures{CPUSeconds: factor})}
		all[0].Situation, all[1].Situation = "reused", "reused"
		return all
	}
	repairs := func(everySecond float64) []result {
		return []result{took(repair, gce, 2, routegate, 10), took(repair, gce, 2, tuned, 3), took(repair, gce, 2, routegateEverySecond, everySecond)}
	}
	merged := bursts(burst, 8)
	merged[0].Run = time.Unix(1, 0)

	for name, tc := range map[string]struct {
		results []result
		row     string
		want    verdict
	}{
		"fast join":                 {joins(0.31), "beyond", met},
		"join over its limit":       {joins(0.33), "beyond", missed},
		"routegate did not run":     {joins(0.3)[1:], "beyond", notJudged},
		"figures without a verdict": {joins(0.3), "p95", noTarget},
		"near the floor":            {[]result{took(burst, aws, 300, routegate, 52.9)}, "at once", met},
		"far from the floor":        {[]result{took(burst, aws, 300, routegate, 53.1)}, "at once", missed},
		"one slow run of three":     {bursts(burst, 30, 7, 7.9), "at once", met},
		"one fast run of three":     {bursts(burst, 1, 8.1, 8.2), "at once", missed},
		"peer did not run":          {bursts(burst, 1)[1:], "at once", notJudged},
		"merged":                    {merged, "at once", metAcrossRuns},
		"near the best peer":        {bursts(stockQPS, 9.4), "20 QPS", met},
		"near only the other":       {bursts(stockQPS, 9.5), "20 QPS", missed},
		"fewer writes":              {writes(apiWrites{NodeWrites: 29}), "Node writes", met},
		"saved writes go to events": {writes(apiWrites{NodeWrites: 29, Events: 11}), "writes and events", missed},
		"lease in doubt in one run": {writes(apiWrites{LeaseGap: 2}, apiWrites{LeaseGap: 11}, apiWrites{LeaseGap: 2}), "the lease", missed},
		"calls scaled to a minute":  {[]result{with(idle, 300, routegate, figures{Calls: 7, Window: 30})}, "a minute", missed},
		"idle write":                {[]result{with(idle, 300, routegate, figures{CloudWrites: 1, Window: 60})}, "writes", missed},
		"one slow repair":           {[]result{took(repair, gce, 2, routegate, 12.1)}, "deleted route", missed},
		"as fast at 1 s":            {repairs(2.5), "period of 1 s", met},
		"slower at 1 s":             {repairs(3.1), "period of 1 s", missed},
		"12 KiB a Node":             {perNode(12), "added Node", met},
		"13 KiB a Node":             {perNode(13), "added Node", missed},
		"unfinished":                {aliases(figures{GaveUp: true, Window: 60}), "all usable", missed},
		"a call for 500 VMs":        {aliases(figures{Calls: 60, Window: 60}), "a period", met},
		"a call more":               {aliases(figures{Calls: 66, Window: 60}), "a period", missed},
		"nearly linear":             {growth(12), "reused", met},
		"more than linear":          {growth(12.1), "reused", missed},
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
	r := &results{Results: joins(0.25)}
	svg := chart(r)
	for _, text := range []string{report(r), summary(r), svg} {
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
	for i, measured := range [][]result{joins(0.3), joins(0.2)[:1], slices.Repeat(joins(0.1)[:1], 2)} {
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
	if ours := saved.find(joins(0)[0].key); len(saved.Results) != 4 || len(saved.Runs) != 2 || ours[0].Seconds[0] != 0.1 {
		t.Errorf("got %+v, want the peers of the first run and both repeats of the last", saved)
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
