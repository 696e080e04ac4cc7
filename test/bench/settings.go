package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

const (
	// period is the default --route-reconciliation-period of every contender.
	period = 10 * time.Second
	// callTime is how long every cloud call but a route write takes.
	callTime = 20 * time.Millisecond
	// clusterRange has room for mostNodes and the nodes that a scenario adds.
	clusterRange = "10.64.0.0/11"
	mostNodes    = 8000
	// fastQPS keeps kube-controller-manager from pacing a burst, as its stock limit does.
	fastQPS = 1000
)

// writeTime is how long a route write takes in all. Both figures are assumptions.
var writeTime = map[mockcloud.Kind]time.Duration{mockcloud.AWS: 200 * time.Millisecond, mockcloud.GCE: 2 * time.Second}

var clouds = []mockcloud.Kind{mockcloud.AWS, mockcloud.GCE}

type settings struct {
	scenarios  []scenario
	clouds     []mockcloud.Kind
	contenders []contender

	runs, joins, repairs, idleNodes, aliasNodes int
	burstNodes, memoryNodes, cpuNodes           []int
	idleWindow, memoryWindow, patience          time.Duration

	allPeers                bool
	lanes                   int
	resultsFile, profileDir string
	publish                 bool
}

// quickFlags show in a few minutes that every scenario works. Their figures mean little.
var quickFlags = map[string]string{
	"runs": "1", "joins": "2", "repairs": "1", "burst-nodes": "20", "idle-nodes": "20", "alias-nodes": "20",
	"memory-nodes": "10,40", "cpu-nodes": "20,200", "idle-window": "10s", "memory-window": "20s",
}

func parseSettings(args []string, usage io.Writer) (*settings, error) {
	s := &settings{}
	fs := flag.NewFlagSet("bench", flag.ContinueOnError)
	fs.SetOutput(usage)
	listFlag(fs, &s.scenarios, "scenarios", scenarios, "what to measure; empty only prints or publishes -results", oneOf(scenarios))
	listFlag(fs, &s.clouds, "clouds", clouds, "the mock clouds", oneOf(clouds))
	listFlag(fs, &s.contenders, "contenders", builtIn, "who runs, besides those of -add", oneOf(builtIn))
	var added []contender
	fs.Func("add", "another contender, as `name=binary [flags]`; it gets the stock flags first (repeatable)", func(text string) error {
		c, err := parseContender(text, slices.Concat(builtIn, added))
		added = append(added, c)
		return err
	})
	fs.IntVar(&s.runs, "runs", 3, "how often each GCE burst and each CPU time is measured; the median counts")
	fs.IntVar(&s.joins, "joins", 30, "how many nodes join, one at a time")
	fs.IntVar(&s.repairs, "repairs", 5, "how many routes are deleted, one at a time")
	fs.IntVar(&s.idleNodes, "idle-nodes", 300, "size of the idle cluster")
	fs.IntVar(&s.aliasNodes, "alias-nodes", 5000, "size of the cluster on alias ranges")
	listFlag(fs, &s.burstNodes, "burst-nodes", []int{300, 1000}, "sizes of the bursts", parseSize)
	listFlag(fs, &s.memoryNodes, "memory-nodes", []int{100, 2000}, "the two sizes between which memory per Node is taken", parseSize)
	listFlag(fs, &s.cpuNodes, "cpu-nodes", []int{500, 5000}, "the two sizes whose CPU time is compared", parseSize)
	fs.DurationVar(&s.idleWindow, "idle-window", time.Minute, "how long calls at rest are counted")
	fs.DurationVar(&s.memoryWindow, "memory-window", statusPeriod, "how long memory and CPU time are watched")
	fs.DurationVar(&s.patience, "patience", 7*time.Minute, "when to give up on a burst")
	fs.BoolVar(&s.allPeers, "all-peers", false, "run every peer in the larger bursts too, not only those that a target needs")
	fs.IntVar(&s.lanes, "side-by-side", 12, "most control planes at once, at about 1 GB each")
	fs.StringVar(&s.resultsFile, "results", "", "JSON `file` to merge the results into (default: a new temporary one)")
	fs.StringVar(&s.profileDir, "profiles", "", "`folder` for routegate's CPU and heap profiles, and everyone's logs; profiling costs some CPU time and memory")
	fs.BoolVar(&s.publish, "publish", false, "rewrite results.md, and the table and the chart of docs/performance.md")
	quick := fs.Bool("quick", false, "small sizes and short windows, wherever no flag sets them")
	if err := fs.Parse(args); err != nil {
		return nil, err
	}
	if fs.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: see -help for the flags", fs.Arg(0))
	}
	if *quick {
		if err := setUnlessGiven(fs, quickFlags); err != nil {
			return nil, err
		}
	}
	s.contenders = append(s.contenders, added...)
	if s.resultsFile == "" {
		s.resultsFile = filepath.Join(os.TempDir(), "routegate-bench-"+time.Now().Format("20060102-150405")+".json")
	}
	return s, s.validate()
}

func (s *settings) validate() error {
	for _, sizes := range [][]int{s.memoryNodes, s.cpuNodes} {
		if len(sizes) != 2 || sizes[0] >= sizes[1] {
			return fmt.Errorf("%v cannot be compared: give -memory-nodes and -cpu-nodes two sizes each, the smaller first", sizes)
		}
	}
	counts := []int{s.joins, s.repairs, s.idleNodes, s.aliasNodes, s.lanes, s.runs}
	if slices.Min(counts) < 1 || s.aliasNodes < 2 || max(s.joins, s.repairs, s.idleNodes, s.aliasNodes) > mostNodes {
		return fmt.Errorf("a count is out of range: each must be at least 1, -alias-nodes at least 2, and no cluster may exceed %d nodes", mostNodes)
	}
	if min(s.idleWindow, s.memoryWindow, s.patience) < time.Second {
		return errors.New("a window or -patience is too short: give at least 1s")
	}
	return nil
}

func setUnlessGiven(fs *flag.FlagSet, values map[string]string) (err error) {
	given := map[string]bool{}
	fs.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range values {
		if !given[name] {
			err = errors.Join(err, fs.Set(name, value))
		}
	}
	return err
}

// listFlag declares a flag that takes values with commas between them.
func listFlag[T any](fs *flag.FlagSet, list *[]T, name string, initial []T, usage string, parse func(string) (T, error)) {
	*list = slices.Clone(initial)
	fs.Func(name, fmt.Sprintf("%s (default %s)", usage, commas(initial)), func(text string) error {
		*list = nil
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			value, err := parse(word)
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	})
}

func oneOf[T any](choices []T) func(string) (T, error) {
	return func(word string) (none T, _ error) {
		for _, choice := range choices {
			if fmt.Sprint(choice) == word {
				return choice, nil
			}
		}
		return none, fmt.Errorf("%q is unknown: choose from %s", word, commas(choices))
	}
}

func parseSize(word string) (int, error) {
	size, err := strconv.Atoi(word)
	if err != nil || size < 1 || size > mostNodes {
		return 0, fmt.Errorf("%q is no size: give 1 to %d nodes", word, mostNodes)
	}
	return size, nil
}

func commas[T any](values []T) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = fmt.Sprint(value)
	}
	return strings.Join(words, ",")
}
