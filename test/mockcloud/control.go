package mockcloud

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/routegate/routegate/test/mockcloud/internal/control"
)

const (
	controlPath = "/mock/"
	maxBody     = 1 << 20
)

// controlHandler serves the JSON API by which a shell does what a Go test does
// with Cloud's methods. Faults, quotas and the call log do not apply to it.
func (c *Cloud) controlHandler() http.Handler {
	faults := &remoteFaults{cloud: c}
	mux := http.NewServeMux()
	mux.Handle("GET /mock/faults", jsonHandler(faults.list))
	mux.Handle("POST /mock/faults", jsonHandler(faults.inject))
	mux.Handle("DELETE /mock/faults", jsonHandler(faults.lift))
	mux.Handle("DELETE /mock/faults/{id}", jsonHandler(faults.lift))
	mux.Handle("POST /mock/quotas", jsonHandler(c.setQuotas))
	mux.Handle("POST /mock/state", jsonHandler(c.putState))
	mux.Handle("GET /mock/calls", jsonHandler(c.listCalls))
	mux.Handle("GET /mock/routed", jsonHandler(c.askOracle))
	mux.HandleFunc("GET /mock/env", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c.ShellEnv()) })
	mux.HandleFunc("GET /mock/config", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c.Config()) })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeControl(w, http.StatusNotFound, control.Refusal{Error: notImplemented(r.Method + " " + r.URL.Path)})
	})
	return mux
}

func jsonHandler[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if reply, err := answer(r); err != nil {
			writeControl(w, http.StatusBadRequest, control.Refusal{Error: err.Error()})
		} else {
			writeControl(w, http.StatusOK, reply)
		}
	}
}

func writeControl[T any](w http.ResponseWriter, status int, reply T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

// readControl refuses unknown keys, or a misspelt fault would do nothing without a word.
func readControl[T any](r *http.Request) (body T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, fmt.Errorf("the body must be a JSON object with the keys that docs/reference/mockcloud.md lists: %w", err)
	}
	return body, nil
}

// parseOp takes an operation or a group, with hyphens for spaces and in any case.
func (c *Cloud) parseOp(name string) (Op, error) {
	known := slices.Concat([]Op{Reads, Writes, RouteReads, VMReads, RouteWrites, RouteCreates, RouteDeletes, Metadata}, c.implemented())
	op, ok := first(known, func(op Op) bool { return strings.EqualFold(string(op), strings.ReplaceAll(name, "-", " ")) })
	if !ok && name != "" {
		names := collect(known, func(op Op) string { return strings.ToLower(strings.ReplaceAll(string(op), " ", "-")) })
		return "", fmt.Errorf("%q is no operation or group of this cloud: choose from %s", name, strings.Join(names, ", "))
	}
	return op, nil
}

// implemented returns the operations of the cloud's API that the mock answers.
func (c *Cloud) implemented() []Op {
	if c.kind == AWS {
		return slices.Concat(slices.Sorted(maps.Keys(ec2Actions)), slices.Sorted(maps.Keys(stsActions)))
	}
	var ops []Op
	for _, method := range c.computeMethods() {
		ops = append(ops, method.op)
	}
	return ops
}

func notImplemented(call string) string {
	return "mockcloud does not implement " + call + "; docs/reference/mockcloud.md lists what it does"
}

func (c *Cloud) setQuotas(r *http.Request) (control.Quotas, error) {
	quotas, err := readControl[control.Quotas](r)
	switch {
	case err != nil:
		return quotas, err
	case quotas.Routes == nil && len(quotas.PerMinute) == 0:
		return quotas, errors.New("no quota is named: set routes or perMinute")
	case quotas.Table != "" && quotas.Routes == nil:
		return quotas, errors.New("a table has only a route quota: set routes")
	case quotas.Routes != nil && *quotas.Routes < 0:
		return quotas, errors.New("the route quota must be 0 or more")
	}
	buckets := map[Op]*bucket{}
	for name, calls := range quotas.PerMinute {
		op, err := c.parseOp(name)
		if err != nil {
			return quotas, err
		}
		if calls < 0 {
			return quotas, fmt.Errorf("the quota for %s must be 0 or more", name)
		}
		buckets[op] = newBucket(RateLimit{Burst: calls, Refill: time.Minute})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.buckets, buckets)
	switch {
	case quotas.Table != "":
		c.tableQuotas[quotas.Table] = *quotas.Routes
	case quotas.Routes != nil:
		c.routeQuota = *quotas.Routes
	}
	return quotas, nil
}

func (c *Cloud) putState(r *http.Request) (control.State, error) {
	change, err := readControl[control.State](r)
	if err != nil {
		return change, err
	}
	state, err := c.parseState(change.State)
	if err != nil {
		return change, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	vm := c.present().namedVM(change.VM)
	switch {
	case vm == nil:
		return change, fmt.Errorf("no VM has the name or ID %q", change.VM)
	case vm.State == Terminated:
		return change, fmt.Errorf("%q is terminated for good: launch another VM", change.VM)
	}
	c.updateVM(vm, func(vm *VM) { vm.State, vm.Status = state, "" })
	return change, nil
}

func (c *Cloud) listCalls(r *http.Request) ([]control.Call, error) {
	op, err := c.parseOp(r.FormValue("op"))
	if err != nil {
		return nil, err
	}
	entries := []control.Call{}
	for _, call := range c.Calls(op) {
		destination, _ := call.Destination.MarshalText() // Empty if there is none.
		entry := control.Call{
			Began: call.Began, Op: string(call.Op), Table: call.Table, Destination: string(destination),
			VMs: call.VMs, Result: cmp.Or(call.Code, "ok"),
		}
		if call.Ended.IsZero() {
			entry.Result = "running"
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (c *Cloud) askOracle(r *http.Request) (answer control.Routed, err error) {
	podCIDR, err := parseCIDR("cidr", r.FormValue("cidr"))
	if err != nil {
		return answer, err
	}
	vm := r.FormValue("vm")
	c.mu.Lock()
	known := c.vms[vm] != nil || len(c.vmsNamed[vm]) > 0
	c.mu.Unlock()
	if !known {
		return answer, fmt.Errorf("no VM has ever had the name or ID %q", vm)
	}
	answer.Since, answer.Routed = c.Routed(vm, podCIDR)
	return answer, nil
}

func parseCIDR(key, text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%s is %q: write it like 10.244.1.0/24", key, text)
	}
	return prefix.Masked(), nil
}
