package inventory

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// forgetAfter is how long a VM that nobody asks about is remembered.
const forgetAfter = 15 * time.Minute

// AnswerFor takes one answer from a backend's batch. One that was left out is an error, never a VM.
func AnswerFor[K comparable](answers map[K]providers.Answer, key K) providers.Answer {
	answer, ok := answers[key]
	if !ok {
		answer.Err = errors.New("the backend gave no answer for this VM")
	}
	return answer
}

// WantVMs sees to it that a lookup of each VM begins after that time. It is for VMs that a node is waiting for.
func (inv *Inventory) WantVMs(after time.Time, keys ...plan.VMKey) { inv.wantVMs(idLane, after, keys) }

// WantSweep is WantVMs for many VMs, such as all of the cluster's.
func (inv *Inventory) WantSweep(after time.Time, keys ...plan.VMKey) {
	inv.wantVMs(sweepLane, after, keys)
}

// AwaitVMs is WantVMs, and returns when those lookups have ended.
func (inv *Inventory) AwaitVMs(ctx context.Context, after time.Time, keys ...plan.VMKey) error {
	inv.WantVMs(after, keys...)
	return inv.await(ctx, lookedUp(after, keys))
}

// AwaitSweep is WantSweep, and returns when those lookups have ended.
func (inv *Inventory) AwaitSweep(ctx context.Context, after time.Time, keys ...plan.VMKey) error {
	inv.WantSweep(after, keys...)
	return inv.await(ctx, lookedUp(after, keys))
}

func (inv *Inventory) wantVMs(kind laneKind, after time.Time, keys []plan.VMKey) {
	zoned, isZoned := inv.Cloud.(providers.Zoned)
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, key := range keys {
		switch {
		case inv.reads.VM(key).Began.After(after):
		case key.ID == "":
			inv.want(laneKey{kind: nameLane}, key, after)
		case kind == idLane && isZoned:
			inv.want(laneKey{idLane, zoned.Zone(key.ID)}, key, after)
		default:
			inv.want(laneKey{kind: kind}, key, after)
		}
	}
}

func lookedUp(after time.Time, keys []plan.VMKey) func(plan.Reads) bool {
	return func(reads plan.Reads) bool {
		return !slices.ContainsFunc(keys, func(key plan.VMKey) bool { return !reads.VM(key).Began.After(after) })
	}
}

func (inv *Inventory) await(ctx context.Context, done func(plan.Reads) bool) error {
	for {
		inv.mu.Lock()
		reads, changed := inv.reads, inv.changed
		inv.mu.Unlock()
		if done(reads) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// readVMs fails only if every lookup does: one odd VM is reported on its Node, and is no outage.
func (inv *Inventory) readVMs(ctx context.Context, began time.Time, lane laneKey, keys sets.Set[plan.VMKey]) (failure error) {
	answerFor := inv.lookUp(ctx, lane, keys)
	someWorked := false
	inv.publish(func(reads *plan.Reads) {
		reads.VMs, reads.Hops, reads.RangeOwners = maps.Clone(reads.VMs), maps.Clone(reads.Hops), maps.Clone(reads.RangeOwners)
		for key := range keys {
			answer := answerFor(key)
			if answer.Err == nil || errors.Is(answer.Err, providers.ErrNotFound) {
				someWorked = true
			} else {
				failure = answer.Err
			}
			if byID := (plan.VMKey{ID: answer.VM.ID}); answer.Err == nil && key != byID {
				// Spares the lookup that would follow once the Node has its provider ID.
				answer = inv.store(reads, byID, began, answer)
			}
			inv.store(reads, key, began, answer)
		}
		inv.prune(reads, began)
	})
	if someWorked {
		return nil
	}
	return failure
}

// lookUp makes the lane's call.
func (inv *Inventory) lookUp(ctx context.Context, lane laneKey, keys sets.Set[plan.VMKey]) func(plan.VMKey) providers.Answer {
	var ids []providers.VMID
	var names []string
	for key := range keys {
		ids, names = append(ids, key.ID), append(names, key.NodeName)
	}
	slices.Sort(ids)
	slices.Sort(names)
	if lane.kind == nameLane {
		answers := inv.FindVMs(ctx, names)
		return func(key plan.VMKey) providers.Answer { return AnswerFor(answers, key.NodeName) }
	}
	call := inv.ListVMs
	if lane.zone != "" {
		// A list covers every zone, so it hangs if any does.
		call = inv.GetVMs
	}
	answers := call(ctx, ids)
	return func(key plan.VMKey) providers.Answer { return AnswerFor(answers, key.ID) }
}

// store keeps an answer, unless a later lookup has ended first. It returns what is believed in its place.
func (inv *Inventory) store(reads *plan.Reads, key plan.VMKey, began time.Time, answer providers.Answer) providers.Answer {
	last := reads.VM(key)
	if began.Before(last.Began) {
		return answer
	}
	for _, hop := range answer.VM.Hops {
		reads.Hops[hop] = answer.VM.ID
	}
	read := last.After(began, answer, inv.staleWindow)
	for _, cidr := range read.VM.PodCIDRs {
		reads.RangeOwners[cidr] = read.VM.ID
	}
	read.Ended, reads.VMs[key] = time.Now(), read
	return read.Answer
}

func (inv *Inventory) prune(reads *plan.Reads, now time.Time) {
	if now.Sub(inv.pruned) < forgetAfter {
		return
	}
	inv.pruned = now
	maps.DeleteFunc(reads.VMs, func(_ plan.VMKey, read *plan.VMRead) bool { return now.Sub(read.Began) > forgetAfter })
	maps.DeleteFunc(reads.Hops, func(_ providers.Hop, id providers.VMID) bool { return reads.VMs[plan.VMKey{ID: id}] == nil })
	maps.DeleteFunc(reads.RangeOwners, func(_ netip.Prefix, id providers.VMID) bool { return reads.VMs[plan.VMKey{ID: id}] == nil })
}
