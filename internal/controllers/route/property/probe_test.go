package property

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/controllers/prober"
	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/testing/fakeprobe"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	// Two nodes are in service throughout, and the first always has a probe. So a peer exists,
	// dead or alive, except while the first is tainted as cut off and no other node has a probe.
	anchors = 2
	// joiners is how many other nodes there can be.
	joiners = 4
	// bootUnseen is how long a VM's restart can go unnoticed: until the next list of VMs.
	bootUnseen = 11 * time.Second
)

// probeWorld is a cluster with --probe=enforce, and the truth about its pod network.
type probeWorld struct {
	*sim.Cluster
	probes *fakeprobe.DaemonSet
	began  time.Time

	mu           sync.Mutex
	nodes        map[string]*probedNode
	trace, fouls []string
}

type probedNode struct {
	cidrs []netip.Prefix
	// fault is how calls from and to the node end, if they fail. With onlyLastFamily, the other IP family works.
	fault          probe.Outcome
	onlyLastFamily bool
	// passed is when its probe last passed. stopped is when its VM last stopped.
	registered, booted, stopped, passed time.Time
}

func TestOnlyAFreshProbePassOpensAGate(t *testing.T) {
	names := append(slices.Sorted(maps.Keys(probeEvents)), "register", "register", "mend the network")
	probeSteps := rapid.Custom(func(t *rapid.T) step {
		return step{
			Event: rapid.SampledFrom(names).Draw(t, "event"),
			Pick:  rapid.IntRange(0, 23).Draw(t, "pick"),
			Then:  rapid.SampledFrom([]time.Duration{time.Millisecond, 300 * time.Millisecond, 2 * time.Second, 12 * time.Second, 45 * time.Second}).Draw(t, "then"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		flavour := rapid.SampledFrom(slices.Sorted(maps.Keys(sim.Flavours))).Draw(t, "flavour")
		dualStack := rapid.Bool().Draw(t, "dualStack")
		script := rapid.SliceOfN(probeSteps, 10, 30).Draw(t, "script")
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newProbeWorld(sim.New(sim.Flavours[flavour]), dualStack)
			defer w.Close()
			defer w.probes.Close()
			for _, s := range script {
				w.notef("%s (%d)", s.Event, s.Pick)
				probeEvents[s.Event](w, s.Pick)
				time.Sleep(s.Then)
			}
			w.settle()
			synctest.Wait()
			if len(w.fouls) > 0 {
				t.Fatal(w.fouls[0] + "\n" + strings.Join(w.trace, "\n"))
			}
		})
	})
}

func joinerName(pick int) string { return sim.Name(anchors + 1 + pick%joiners) }
func anyName(pick int) string    { return sim.Name(1 + pick%(anchors+joiners)) }

func probeFault(change func(*fakeprobe.Faults)) func(*probeWorld, int) {
	return func(w *probeWorld, _ int) { w.probes.Misbehave(change) }
}

var probeEvents = map[string]func(w *probeWorld, pick int){
	// A Node that registers again keeps its pod, and that pod's log.
	"register": func(w *probeWorld, pick int) { w.register(joinerName(pick)) },
	"stop": func(w *probeWorld, pick int) {
		if name := joinerName(pick); w.API.Node(name) != nil {
			w.change(name, func(n *probedNode) { n.stopped = time.Now() })
			w.Power(name, providers.StateStopped)
		}
	},
	"start": func(w *probeWorld, pick int) { w.boot(joinerName(pick)) },
	// An anchor with a broken network is a dead peer.
	"break the network": func(w *probeWorld, pick int) {
		w.change(anyName(pick), func(n *probedNode) {
			n.fault = []probe.Outcome{probe.NoAnswer, probe.NoCallBack, probe.SourceRewritten, probe.NoAnswer}[pick/6]
			n.onlyLastFamily = pick >= 18
		})
	},
	"mend the network": func(w *probeWorld, pick int) { w.change(anyName(pick), func(n *probedNode) { n.fault = "" }) },
	"replace a probe":  func(w *probeWorld, pick int) { w.startProbe(anyName(pick)) },
	"evict a probe": func(w *probeWorld, pick int) {
		if name := anyName(pick); name != sim.Name(1) {
			w.probes.Delete(name)
		}
	},
	"results are lost":    probeFault(func(f *fakeprobe.Faults) { f.Lose = true }),
	"results are late":    probeFault(func(f *fakeprobe.Faults) { f.Delay = 40 * time.Second }),
	"challenges are lost": probeFault(func(f *fakeprobe.Faults) { f.Deaf = true }),
	"logs fail":           probeFault(func(f *fakeprobe.Faults) { f.LogErr = errors.New("no route to host") }),
	"mend the kubelets":   probeFault(func(f *fakeprobe.Faults) { *f = fakeprobe.Faults{} }),
	"restart": func(w *probeWorld, _ int) {
		w.Stop()
		w.Start()
	},
}

func newProbeWorld(cluster *sim.Cluster, dualStack bool) *probeWorld {
	w := &probeWorld{Cluster: cluster, probes: fakeprobe.New(), began: time.Now(), nodes: map[string]*probedNode{}}
	for n := 1; n <= anchors+joiners; n++ {
		node := &probedNode{cidrs: []netip.Prefix{sim.Range(n)}}
		if dualStack {
			node.cidrs = append(node.cidrs, sim.Range6(n))
		}
		w.nodes[sim.Name(n)] = node
	}
	w.probes.Network, w.probes.OnPass = w.outcome, func(name string) {
		w.notef("the probe on %s passes", name)
		w.change(name, func(n *probedNode) { n.passed = time.Now() })
	}
	w.Configure = func(settings *wiring.Controllers, process *wiring.Process) {
		settings.Probe = prober.Options{Mode: prober.Enforce, Namespace: probe.DefaultNamespace}
		process.Client, process.WatchClient = w.probes.Serve(process.Client), w.probes.Serve(process.WatchClient)
	}
	w.Start()
	for n := 1; n <= anchors; n++ {
		w.register(sim.Name(n))
	}
	time.Sleep(time.Minute)
	synctest.Wait()
	w.API.OnWrite(w.nodeWritten)
	w.expectAllInService()
	return w
}

func (w *probeWorld) change(name string, change func(*probedNode)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(w.nodes[name])
}

func (w *probeWorld) notef(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trace = append(w.trace, fmt.Sprintf("%9.3fs ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *probeWorld) foulf(format string, args ...any) {
	w.notef("FOUL: "+format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fouls = append(w.fouls, fmt.Sprintf(format, args...))
}

func (w *probeWorld) startProbe(name string) { w.probes.Start(name, w.nodes[name].cidrs) }

func (w *probeWorld) register(name string) {
	if w.API.Node(name) == nil {
		w.Cloud.AddVM(name)
		w.startProbe(name)
	} else {
		w.API.Remove(name)
	}
	w.change(name, func(n *probedNode) { n.registered = time.Now() })
	node := sim.NewNode(name, w.nodes[name].cidrs...)
	node.Labels[v1.LabelOSStable], node.Labels[v1.LabelArchStable] = "linux", "amd64"
	w.API.Add(node)
}

func (w *probeWorld) boot(name string) {
	if w.API.Node(name) != nil && !w.Cloud.State().Runs(providers.VMID(name)) {
		w.change(name, func(n *probedNode) { n.booted = time.Now() })
		w.Power(name, providers.StateRunning)
	}
}

func (w *probeWorld) outcome(caller string, call probe.Call) probe.Outcome {
	state := w.Cloud.State()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range []string{caller, call.Node} {
		node := w.nodes[name]
		if !state.Runs(providers.VMID(name)) {
			return probe.NoAnswer
		}
		if node.fault != "" && (!node.onlyLastFamily || call.From.Is4() == node.cidrs[len(node.cidrs)-1].Addr().Is4()) {
			return node.fault
		}
	}
	return probe.Passed
}

func (w *probeWorld) nodeWritten(beforeNode, afterNode *v1.Node) {
	if afterNode == nil {
		w.foulf("the Node %s was deleted", beforeNode.Name)
		return
	}
	before, after := w.Read(beforeNode), w.Read(afterNode)
	w.notef("manager writes %s: gated=%t %s %s", after.Name, after.Gated(), after.Condition.Status, after.Condition.Cause)
	var node probedNode
	w.change(after.Name, func(n *probedNode) { node = *n })
	switch opens := before.Gated() && !after.Gated(); {
	case opens && !w.hasPeer(after.Name):
		w.notef("%s has no peer, so its routes alone decide", after.Name)
	case opens && node.passed.Before(node.registered):
		w.foulf("%s opened, and its probe has not passed since this Node registered", after.Name)
	case opens && node.passed.Before(node.booted) && time.Since(node.booted) > bootUnseen:
		w.foulf("%s opened on a pass from before its VM restarted", after.Name)
	case before.InService() && !after.InService() && node.stopped.IsZero():
		w.foulf("%s was taken out of service, and its VM never stopped", after.Name)
	}
}

func (w *probeWorld) hasPeer(name string) bool {
	return slices.ContainsFunc(w.API.All(), func(other *v1.Node) bool {
		return other.Name != name && w.Read(other).InService() && prober.ProblemOn(other).Cause == "" && w.probes.Has(other.Name)
	})
}

// settle mends everything but one peer, and requires every gate to open. Once that peer is mended too, all requests must end.
func (w *probeWorld) settle() {
	w.notef("peace")
	w.probes.Misbehave(func(f *fakeprobe.Faults) { *f = fakeprobe.Faults{} })
	for name := range w.nodes {
		w.change(name, func(n *probedNode) { n.fault = "" })
		w.boot(name)
		if !w.probes.Has(name) {
			w.startProbe(name)
		}
	}
	// A tainted node is nobody's peer, and needs the other anchor to prove that it is mended.
	if prober.ProblemOn(w.API.Node(sim.Name(2))).Cause == "" {
		w.change(sim.Name(1), func(n *probedNode) { n.fault, n.onlyLastFamily = probe.NoAnswer, false })
	}
	time.Sleep(3 * time.Minute)
	w.expectAllInService()
	w.change(sim.Name(1), func(n *probedNode) { n.fault = "" })
	time.Sleep(3 * time.Minute)
	requests := w.probes.Requests()
	time.Sleep(time.Minute)
	if more := w.probes.Requests() - requests; more > 0 || w.probes.Streams() > 0 {
		w.foulf("no convergence: %d requests for pods in a quiet minute, and %d open logs", more, w.probes.Streams())
	}
}

func (w *probeWorld) expectAllInService() {
	for _, current := range w.API.All() {
		if node := w.Read(current); !node.InService() {
			w.foulf("no convergence: %s is not in service: %+v", node.Name, node.Condition)
		}
	}
}
