package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// maxGets bounds the by-ID lookups that one GetVMs has under way in a zone.
const maxGets = 16

func (c *cloud) ListVMs(ctx context.Context, ids []providers.VMID) backend.Answers {
	return c.lookUp(ctx, ids, func(ref instanceRef) string { return ref.project }, c.listProject)
}

func (c *cloud) GetVMs(ctx context.Context, ids []providers.VMID) backend.Answers {
	return c.lookUp(ctx, ids, byZone, c.getZone)
}

func byZone(ref instanceRef) string { return ref.project + "/" + ref.zone }

// asker answers for VMs of one project.
type asker func(context.Context, []instanceRef) backend.Answers

// lookUp groups the VMs, and asks about the groups side by side.
func (c *cloud) lookUp(ctx context.Context, ids []providers.VMID, groupOf func(instanceRef) string, ask asker) backend.Answers {
	illegal, groups := backend.Answers{}, map[string][]instanceRef{}
	for _, id := range ids {
		if ref := splitID(id); ref.legal() {
			groups[groupOf(ref)] = append(groups[groupOf(ref)], ref)
		} else {
			illegal[id] = providers.Answer{Err: fmt.Errorf("%.200q is not the ID of a GCE VM", id)}
		}
	}
	answers := backend.Gather(maps.Values(groups), backend.Unlimited, func(refs []instanceRef) backend.Answers {
		got := ask(ctx, refs)
		if refs[0].project != c.project {
			c.retryInClusterProject(ctx, got, ask)
		}
		return got
	})
	maps.Copy(answers, illegal)
	return answers
}

// retryInClusterProject looks in the cluster's project for VMs that the provider ID's project does not show.
// cloud-provider-gcp ignores a provider ID's project, so a healthy cluster may
// carry a wrong one. A VM is not found only if both projects say so.
func (c *cloud) retryInClusterProject(ctx context.Context, got backend.Answers, ask asker) {
	var refs []instanceRef
	askedAs := map[providers.VMID]providers.VMID{}
	for id, answer := range got {
		if errors.Is(answer.Err, providers.ErrDenied) || errors.Is(answer.Err, errBadPath) || errors.Is(answer.Err, providers.ErrNotFound) {
			ref := splitID(id)
			ref.project = c.project
			refs, askedAs[ref.id()] = append(refs, ref), id
		}
	}
	if len(refs) == 0 {
		return
	}
	for id, answer := range ask(ctx, refs) {
		asked := askedAs[id]
		switch missed := errors.Is(got[asked].Err, providers.ErrNotFound); {
		case answer.Err == nil && missed:
			// It may be the Node's VM or another of the same name, so it gets no route and the Node stays.
			got[asked] = providers.Answer{Err: fmt.Errorf("VM %s is not shown, but %s is: if that is the Node's VM, "+
				"register the Node again with that provider ID; if not, delete the Node once its VM is gone", asked, id)}
		case answer.Err == nil:
			answer.VM.ID = asked
			got[asked] = answer
		case missed && !errors.Is(answer.Err, providers.ErrNotFound):
			got[asked] = answer
		}
	}
}

// listProject answers for VMs of one project with one list.
func (c *cloud) listProject(ctx context.Context, refs []instanceRef) backend.Answers {
	listed, covered, err := c.listNamed(ctx, refs[0].project, namesOf(refs))
	answers := make(backend.Answers, len(refs))
	for _, ref := range refs {
		answer, found := listed[ref.id()]
		if !found {
			gap := covered.gap(func(scope string) bool { return scope == ref.zone || scope == regionOf(ref.zone) })
			answer = missing(string(ref.id()), cmp.Or(err, gap))
		}
		answers[ref.id()] = answer
	}
	return answers
}

// listNamed returns the project's VMs that have one of the names, in any zone.
func (c *cloud) listNamed(ctx context.Context, project string, names sets.Set[string]) (backend.Answers, coverage, error) {
	listed := make(backend.Answers, len(names))
	covered, err := c.api.listInstances(ctx, project, names.UnsortedList(), c.collect(names, listed))
	if err == nil {
		c.zones.noteList(covered)
	}
	return listed, covered, err
}

// getZone answers for VMs of one zone. A list finds many at once, but only a get proves that one is gone.
func (c *cloud) getZone(ctx context.Context, refs []instanceRef) backend.Answers {
	answers := backend.Answers{}
	if names := namesOf(refs); len(refs) > maxGets && c.mayList(ctx, refs[0].project) {
		// If the list fails, the gets give each VM its own answer.
		_ = c.api.listZone(ctx, refs[0].project, refs[0].zone, names.UnsortedList(), c.collect(names, answers))
	}
	maps.Copy(answers, c.getEach(ctx, backend.Where(refs, func(ref instanceRef) bool { return answers[ref.id()].VM.ID == "" })))
	return answers
}

func namesOf(refs []instanceRef) sets.Set[string] {
	return sets.New(backend.Map(refs, func(ref instanceRef) string { return ref.name })...)
}

// collect returns a function that keeps each listed VM that has one of the names. A list's filter may let others through.
func (c *cloud) collect(names sets.Set[string], into backend.Answers) func(instanceRef, *computepb.Instance) {
	return func(ref instanceRef, instance *computepb.Instance) {
		if names.Has(ref.name) {
			into[ref.id()] = providers.Answer{VM: c.toVM(ref, instance)}
		}
	}
}

// missing is the answer for a VM that a list did not show. Only a whole list means "not found".
func missing(vm string, listErr error) providers.Answer {
	if listErr != nil {
		return providers.Answer{Err: listErr}
	}
	return providers.Answer{Err: fmt.Errorf("VM %s %w", vm, providers.ErrNotFound)}
}

func (c *cloud) getEach(ctx context.Context, refs []instanceRef) backend.Answers {
	return backend.Gather(slices.Values(refs), maxGets, func(ref instanceRef) backend.Answers {
		instance, err := c.api.getInstance(ctx, ref)
		if err != nil {
			return backend.Answers{ref.id(): {Err: err}}
		}
		return backend.Answers{ref.id(): {VM: c.toVM(ref, instance)}}
	})
}
