package mockcloud

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/routegate/routegate/test/mockcloud/internal/control"
)

var failureNames = map[string]Failure{
	"outage": Outage, "internal": Internal, "throttled": Throttled, "denied": Denied, "expired": Expired, "disconnect": Disconnect,
}

// remoteFaults are those injected over HTTP. The program that hosts the cloud
// may have faults of its own, such as the demo's latency, which a client cannot lift.
type remoteFaults struct {
	cloud *Cloud

	mu      sync.Mutex
	lastID  int
	inForce []remoteFault
}

type remoteFault struct {
	spec      control.Fault
	injection *Injection
}

func describeFaults(faults []remoteFault) []control.Fault {
	specs := make([]control.Fault, len(faults))
	for i, fault := range faults {
		specs[i] = fault.spec
		specs[i].Hits = fault.injection.Hits()
	}
	return specs
}

func (f *remoteFaults) list(*http.Request) ([]control.Fault, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return describeFaults(f.inForce), nil
}

func (f *remoteFaults) inject(r *http.Request) (control.Fault, error) {
	spec, err := readControl[control.Fault](r)
	if err != nil {
		return spec, err
	}
	fault, err := f.cloud.parseFault(spec)
	if err != nil {
		return spec, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	spec.ID, spec.Hits = f.lastID, 0
	f.inForce = append(f.inForce, remoteFault{spec, f.cloud.Inject(fault)})
	return spec, nil
}

// lift ends one fault, or all if the path names none, and returns what it ended.
func (f *remoteFaults) lift(r *http.Request) ([]control.Fault, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	id := r.PathValue("id")
	var lifted []remoteFault
	f.inForce = slices.DeleteFunc(f.inForce, func(fault remoteFault) bool {
		if id != "" && id != strconv.Itoa(fault.spec.ID) {
			return false
		}
		fault.injection.Lift()
		lifted = append(lifted, fault)
		return true
	})
	if id != "" && len(lifted) == 0 {
		return nil, fmt.Errorf("no fault in force has the ID %q", id)
	}
	return describeFaults(lifted), nil
}

func (c *Cloud) parseFault(spec control.Fault) (Fault, error) {
	fault := Fault{
		Table: spec.Table, Zone: spec.Zone, Skip: spec.Skip, Times: spec.Times, Every: spec.Every,
		Fail: failureNames[strings.ToLower(spec.Fail)], AfterWrite: spec.AfterWrite, Hold: spec.Hold, Hang: spec.Hang, Lose: spec.Lose,
		StaleTable: spec.StaleTable, HideTables: spec.HideTables, HideVMs: spec.HideVMs, WrongAccount: spec.WrongAccount, ZoneDown: spec.ZoneDown,
	}
	var opErr, destinationErr, latencyErr, staleErr error
	fault.On, opErr = c.parseOp(spec.On)
	fault.Latency, latencyErr = parseDuration("latency", spec.Latency)
	fault.Stale, staleErr = parseDuration("stale", spec.Stale)
	if spec.Destination != "" {
		fault.Destination, destinationErr = parseCIDR("destination", spec.Destination)
	}
	switch err := cmp.Or(opErr, destinationErr, latencyErr, staleErr); {
	case err != nil:
		return fault, err
	case spec.Fail != "" && fault.Fail == 0:
		return fault, fmt.Errorf("fail is %q: choose outage, internal, throttled, denied, expired or disconnect", spec.Fail)
	case min(fault.Skip, fault.Times, fault.Every) < 0:
		return fault, errors.New("skip, times and every must be 0 or more")
	case c.kind != AWS && (fault.StaleTable != "" || len(fault.HideTables) > 0):
		return fault, errors.New("staleTable and hideTables are for AWS: a GCE network has one table")
	case !hasEffect(fault):
		return fault, errors.New("the fault would change nothing: give it an effect, such as fail, latency or lose")
	}
	return fault, nil
}

func hasEffect(f Fault) bool {
	return f.Fail != 0 || f.Latency > 0 || f.Stale > 0 || f.Hold || f.Hang || f.Lose ||
		len(f.HideTables) > 0 || len(f.HideVMs) > 0 || f.WrongAccount || f.ZoneDown != ""
}

func parseDuration(key, text string) (time.Duration, error) {
	duration, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%s is %q: write it like 500ms or 10s", key, text)
	}
	return duration, nil
}
