package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestFlagsSelectTrials(t *testing.T) {
	for args, want := range map[string][]string{
		"-scenarios=": nil,
		"-scenarios burst -clouds aws -contenders routegate,watch": {"burst aws 300 (routegate)", "burst aws 300 (watch)", "burst aws 1000 (routegate)"},
		"-scenarios burst -clouds gce -runs 2 -burst-nodes 300": {
			"burst gce 300 (routegate)", "burst gce 300 (shipped)", "burst gce 300 (tuned)", "burst gce 300 (watch)", "burst gce 300 (routegate)", "burst gce 300 (tuned)",
		},
		"-scenarios stock-qps,alias -contenders shipped -runs 1":             {"stock-qps gce 300 (shipped)", "stock-qps gce 1000 (shipped)"},
		"-scenarios burst -clouds aws -contenders watch -all-peers":          {"burst aws 300 (watch)", "burst aws 1000 (watch)"},
		"-scenarios join,idle -clouds gce -contenders tuned -quick -joins 7": {"join gce 7 (tuned)", "idle gce 20 (tuned)"},
		"-scenarios idle,cpu,memory -clouds aws -contenders= -add mine=true": {"idle aws 300 (mine)"},
	} {
		s, err := parseSettings(strings.Fields(args), io.Discard)
		if err != nil {
			t.Fatalf("%s: %v", args, err)
		}
		var got []string
		for _, planned := range planTrials(s) {
			got = append(got, planned.String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: trials %q, want %q", args, got, want)
		}
	}
}

func TestBadFlagsNameTheRemedy(t *testing.T) {
	for args, want := range map[string]string{
		"-scenarios joins":      "choose from burst,",
		"-burst-nodes 0":        "give 1 to",
		"-memory-nodes 2000":    "two sizes",
		"-joins 0":              "at least 1",
		"-idle-window 0s":       "at least 1s",
		"-add true":             "name=binary",
		"-add tuned=true":       "is taken",
		"-add mine=/no/program": "no such file",
		"join":                  "-help",
	} {
		if _, err := parseSettings(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", args, err, want)
		}
	}
}

func TestSpreadCoversTheCycle(t *testing.T) {
	for i, wait := range slices.Sorted(slices.Values(spread(10, 10*time.Second))) {
		if int(wait.Seconds()) != i {
			t.Errorf("wait %d is %s, want it in second %[1]d", i, wait)
		}
	}
}

func TestParseUsage(t *testing.T) {
	const stat = "42 (odd) name) S 1 42 42 0 -1 4194560 900 7 0 0 150 25 9000 9000 20 0 8 0 100"
	got, err := parseUsage(stat, "Name:\todd\nVmHWM:\t    4096 kB\nVmRSS:\t    2048 kB\n")
	if want := (usage{cpuSeconds: 1.75, residentMiB: 2}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := parseUsage(stat, "State:\tZ (zombie)\n"); err == nil {
		t.Error("a process that has ended was measured")
	}
}

func TestOnlyTheContendersWritesAreCounted(t *testing.T) {
	var log []byte
	add := func(second int, agent, resource string, code int) {
		log = fmt.Appendf(log, `{"stageTimestamp":"1970-01-01T00:00:%02d.000000Z","userAgent":%q,"objectRef":{"resource":%q},"responseStatus":{"code":%d}}`+"\n",
			second, agent, resource, code)
	}
	add(1, "manager", "nodes", 200)
	add(3, "manager", "nodes", 200)
	add(3, "manager", "nodes", 409)
	add(3, "manager", "events", 201)
	add(3, rest.DefaultKubernetesUserAgent(), "nodes", 200)
	add(3, "kube-controller-manager/v1", "nodes", 200)
	add(3, "kube-controller-manager/v1", "events", 201)
	add(4, "manager", "leases", 200)
	add(6, "kube-apiserver/v1", "leases", 200)
	add(7, "manager", "leases", 500)
	add(11, "manager", "leases", 200)
	if got := countAllButLeases(log); got != 7 {
		t.Errorf("%d writes would put off the end of a burst; want the 7 that are not to leases", got)
	}
	log = append(log, `{"stage`...)
	for ended, gap := range map[int64]float64{12: 7, 20: 9} {
		got, err := countWrites(log, time.Unix(2, 0), time.Unix(ended, 0))
		if want := (apiWrites{NodeWrites: 2, Refused: 1, Events: 1, ControlPlaneWrites: 1, LeaseGap: gap}); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
