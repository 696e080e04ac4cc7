package failover_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/routegate/routegate/internal/app/wiring"
	"github.com/routegate/routegate/internal/kube"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

const (
	failoverNodes = 2
	// operatorsValue is on the out-of-service taints that the operator sets.
	operatorsValue = "nodeshutdown"
)

// step is one event, and the time that passes after it. Pick chooses the node, and among the event's variants.
type step struct {
	Event string
	Pick  int
	Then  time.Duration
}

// powerLog is the truth about one VM. Its times are zero for what has not happened.
type powerLog struct {
	// off and on are the start and the end of its last spell of being fully off, and offBoot is the boot before that.
	off, on, offBoot time.Time
	// earlier are the spells before that one.
	earlier  []powerLog
	reported time.Time
	// taintedBoot is the boot that had ended when routegate set its taint, and newBootRead is when a read first showed a later one.
	taintedBoot, newBootRead time.Time
	// oldBootRead is when a read last showed no later boot.
	oldBootRead time.Time
}

// failoverHistory is also the manager's backend, to see what each read shows.
type failoverHistory struct {
	providers.Cloud
	cluster *sim.Cluster
	flagOn  bool

	mu       sync.Mutex
	vms      map[string]*powerLog
	broken   []string
	trailing time.Duration
}

var failoverEvents = map[string]func(h *failoverHistory, name string, pick int){
	"stop begins": func(h *failoverHistory, name string, _ int) {
		h.changePower(name, providers.StateRunning, func(vm *providers.VM) { vm.State = providers.StateStopping })
	},
	"suspend": func(h *failoverHistory, name string, _ int) {
		h.changePower(name, providers.StateRunning, func(vm *providers.VM) { vm.State = providers.StateStopped })
	},
	"power off": func(h *failoverHistory, name string, _ int) { h.powerOff(name) },
	"die": func(h *failoverHistory, name string, _ int) {
		h.powerOff(name)
		h.missKubelet(name)
	},
	"start":                         func(h *failoverHistory, name string, _ int) { h.start(name) },
	"Kubernetes misses the kubelet": func(h *failoverHistory, name string, _ int) { h.missKubelet(name) },
	"kubelet reports":               func(h *failoverHistory, name string, pick int) { h.report(name, pick < 4) },
	"start, report and be cut off": func(h *failoverHistory, name string, _ int) {
		h.start(name)
		h.report(name, true)
		h.missKubelet(name)
	},
	"operator taints": func(h *failoverHistory, name string, _ int) {
		h.setOperatorsTaint(name, v1.Taint{Key: v1.TaintNodeOutOfService, Value: operatorsValue, Effect: v1.TaintEffectNoExecute})
	},
	"operator lifts": func(h *failoverHistory, name string, _ int) { h.setOperatorsTaint(name) },
	"stale reads": func(h *failoverHistory, _ string, pick int) {
		h.cluster.Cloud.Misbehave(func(f *sim.Faults) { f.Stale, f.Flicker = h.trailing, pick%3 == 0 })
	},
	"reads fail": func(h *failoverHistory, _ string, _ int) {
		h.cluster.Cloud.Misbehave(func(f *sim.Faults) { f.ReadErr = sim.ErrOutage })
	},
	"mend the cloud": func(h *failoverHistory, _ string, _ int) { h.cluster.Cloud.Mend() },
	"restart":        func(h *failoverHistory, _ string, pick int) { h.restart(pick > 0) },
}

func TestFailoverTaintsOnlyAVMThatWasFullyOff(t *testing.T) {
	names := append(slices.Sorted(maps.Keys(failoverEvents)), "die", "die", "start", "stale reads", "operator lifts", "mend the cloud")
	waits := []time.Duration{time.Millisecond, 2 * time.Second, 11 * time.Second, 25 * time.Second, 50 * time.Second, 90 * time.Second}
	rapid.Check(t, func(t *rapid.T) {
		flavour := sim.Flavours[rapid.SampledFrom(slices.Sorted(maps.Keys(sim.Flavours))).Draw(t, "flavour")]
		// Rapid favours the start of a list, so each history has the events in another order.
		events := rapid.SampledFrom(rapid.Permutation(names).Draw(t, "order"))
		script := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
			return step{Event: events.Draw(t, "event"), Pick: rapid.IntRange(0, 5).Draw(t, "pick"), Then: rapid.SampledFrom(waits).Draw(t, "then")}
		}), 10, 30).Draw(t, "script")
		noRoutes := rapid.Bool().Draw(t, "noRoutes")
		rapid.SyncTest(t, func(t *rapid.T) {
			h := beginFailover(flavour, noRoutes)
			defer h.cluster.Close()
			for _, s := range script {
				failoverEvents[s.Event](h, sim.Name(1+s.Pick%failoverNodes), s.Pick)
				h.sleepAndJudge(t, s.Then)
			}
			h.cluster.Cloud.Mend()
			h.restart(true)
			h.sleepAndJudge(t, 2*time.Minute)
			for _, node := range h.cluster.API.All() {
				dead := h.vm(node.Name).PoweredOff && readyStatus(node) == v1.ConditionUnknown
				if value, tainted := outOfService(node); dead != tainted && value != operatorsValue {
					t.Fatalf("at the end, %s has the taints %v, and its VM is %+v", node.Name, node.Spec.Taints, h.vm(node.Name))
				}
			}
		})
	})
}

func beginFailover(flavour sim.Flavour, noRoutes bool) *failoverHistory {
	c := sim.New(flavour)
	h := &failoverHistory{Cloud: c.Cloud, cluster: c, flagOn: true, vms: map[string]*powerLog{}, trailing: c.Options.StaleReadWindow - 5*time.Second}
	c.Backend, c.NoRoutes = h, noRoutes
	c.API.OnWrite(h.judgeWrite)
	c.Configure = func(settings *wiring.Controllers, _ *wiring.Process) { settings.FailOver = h.flagOn }
	c.SeedMany(failoverNodes)
	for _, node := range c.API.All() {
		h.vms[node.Name] = &powerLog{}
	}
	time.Sleep(time.Hour) // No stale read goes back to before the VMs.
	c.Start()
	return h
}

func (h *failoverHistory) vm(name string) providers.VM {
	return h.cluster.Cloud.State().VMs[providers.VMID(name)]
}

func (h *failoverHistory) note(name string, change func(*powerLog)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(h.vms[name])
}

func (h *failoverHistory) changePower(name string, from providers.State, change func(*providers.VM)) {
	if h.vm(name).State == from {
		h.cluster.Cloud.ChangeVM(name, change)
	}
}

func (h *failoverHistory) powerOff(name string) {
	if vm := h.vm(name); !vm.PoweredOff {
		h.cluster.Cloud.ChangeVM(name, func(vm *providers.VM) { vm.State, vm.PoweredOff = providers.StateStopped, true })
		h.note(name, func(log *powerLog) {
			log.earlier = append(log.earlier, powerLog{off: log.off, on: log.on, offBoot: log.offBoot})
			log.off, log.on, log.offBoot = time.Now(), time.Time{}, vm.Started
		})
	}
}

// start boots a VM that is off, and resumes a suspended one in the boot that it had.
func (h *failoverHistory) start(name string) {
	if h.vm(name).PoweredOff {
		h.note(name, func(log *powerLog) { log.on = time.Now() })
	}
	h.changePower(name, providers.StateStopped, func(vm *providers.VM) {
		if vm.PoweredOff {
			vm.Started = time.Now()
		}
		vm.State, vm.PoweredOff = providers.StateRunning, false
	})
}

func (h *failoverHistory) report(name string, ready bool) {
	if h.vm(name).State == providers.StateStopped {
		return
	}
	h.note(name, func(log *powerLog) { log.reported = time.Now() })
	h.editReady(name, func(c *v1.NodeCondition) {
		c.Status, c.LastHeartbeatTime = map[bool]v1.ConditionStatus{true: v1.ConditionTrue, false: v1.ConditionFalse}[ready], metav1.Now().Rfc3339Copy()
	})
}

func (h *failoverHistory) missKubelet(name string) {
	h.editReady(name, func(c *v1.NodeCondition) { c.Status = v1.ConditionUnknown })
}

func (h *failoverHistory) editReady(name string, edit func(*v1.NodeCondition)) {
	h.cluster.API.Edit(name, func(node *v1.Node) {
		edit(&node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, isReadyCondition)])
	})
}

func isReadyCondition(c v1.NodeCondition) bool { return c.Type == v1.NodeReady }

func readyStatus(node *v1.Node) v1.ConditionStatus {
	return node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, isReadyCondition)].Status
}

// setOperatorsTaint replaces any out-of-service taint, as kubectl taint --overwrite does.
func (h *failoverHistory) setOperatorsTaint(name string, taint ...v1.Taint) {
	h.note(name, func(log *powerLog) { log.taintedBoot, log.newBootRead = time.Time{}, time.Time{} })
	h.cluster.API.Edit(name, func(node *v1.Node) {
		kube.SetTaint(node, v1.TaintNodeOutOfService, false)
		node.Spec.Taints = append(node.Spec.Taints, taint...)
	})
}

func (h *failoverHistory) restart(flagOn bool) {
	h.cluster.Stop()
	for name := range h.vms {
		// The last manager may have ended between its read and its write.
		h.note(name, func(log *powerLog) { log.newBootRead = time.Time{} })
	}
	h.flagOn = flagOn
	h.cluster.Start()
}

func (h *failoverHistory) ListVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return h.noteRead(h.Cloud.ListVMs(ctx, ids))
}

func (h *failoverHistory) GetVMs(ctx context.Context, ids []providers.VMID) map[providers.VMID]providers.Answer {
	return h.noteRead(h.Cloud.GetVMs(ctx, ids))
}

func (h *failoverHistory) noteRead(answers map[providers.VMID]providers.Answer) map[providers.VMID]providers.Answer {
	for id, answer := range answers {
		h.note(string(id), func(log *powerLog) {
			if !answer.VM.Started.After(log.taintedBoot) {
				log.oldBootRead = time.Now()
			} else if !log.taintedBoot.IsZero() && log.newBootRead.IsZero() {
				log.newBootRead = time.Now()
			}
			// If two reads at one moment disagree, the manager may believe either until its next read.
			if log.newBootRead.Equal(log.oldBootRead) {
				log.newBootRead = time.Time{}
			}
		})
	}
	return answers
}

func outOfService(node *v1.Node) (value string, tainted bool) {
	for _, taint := range node.Spec.Taints {
		if taint.Key == v1.TaintNodeOutOfService {
			value, tainted = value+taint.Value, true
		}
	}
	return value, tainted
}

func (h *failoverHistory) judgeWrite(before, after *v1.Node) {
	h.note(before.Name, func(log *powerLog) {
		if after == nil {
			h.broken = append(h.broken, before.Name+" was deleted")
			return
		}
		old, was := outOfService(before)
		switch value, is := outOfService(after); {
		case was == is && old == value:
		case old == operatorsValue:
			h.broken = append(h.broken, "the operator's taint on "+before.Name+" was changed")
		case !is:
			log.taintedBoot, log.newBootRead = time.Time{}, time.Time{}
		default:
			if fault := h.judgeTaint(before, log); fault != "" {
				h.broken = append(h.broken, fmt.Sprintf("%s was tainted at %s, but %s: %+v", before.Name, time.Now(), fault, log))
			}
		}
	})
}

// judgeTaint allows that the VM has started again too lately for any read to have to show it.
func (h *failoverHistory) judgeTaint(node *v1.Node, log *powerLog) (fault string) {
	const sweepGap = 20 * time.Second
	if !h.flagOn || readyStatus(node) != v1.ConditionUnknown {
		return "the flag is off, or its kubelet reports"
	}
	for _, spell := range slices.Backward(append(slices.Clone(log.earlier), *log)) {
		recent := spell.on.IsZero() || time.Since(spell.on) < h.trailing+sweepGap
		if !spell.off.IsZero() && time.Since(spell.off) > h.cluster.Options.StaleReadWindow && recent && !log.reported.After(spell.off) {
			log.taintedBoot = spell.offBoot
			return ""
		}
	}
	return "its VM has not been fully off, since its kubelet's last report, for the stale-read window"
}

func (h *failoverHistory) sleepAndJudge(t *rapid.T, d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, log := range h.vms {
		if !log.newBootRead.IsZero() && time.Since(log.newBootRead) > time.Second {
			t.Fatalf("%s is still tainted %s after a read showed its next boot", name, time.Since(log.newBootRead))
		}
	}
	if len(h.broken) > 0 {
		t.Fatal(h.broken)
	}
}
