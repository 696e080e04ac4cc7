package gce

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// coverage says which zones a list of VMs has covered.
type coverage struct {
	zones []string
	// unreachable holds zones or whole regions.
	unreachable []string
	// partial is set when the list warns that something is missing.
	partial bool
}

// gap returns an error if the list may lack a VM in a zone or region that matters.
func (c coverage) gap(matters func(scope string) bool) error {
	if scopes := backend.Where(c.unreachable, matters); len(scopes) > 0 {
		return backend.Errorf(providers.ErrTransient, "%s: the list is partial: cannot reach %s", instancesList.name, strings.Join(scopes, ", "))
	}
	if c.partial && len(c.unreachable) == 0 {
		return backend.Errorf(providers.ErrTransient, "%s: the list is partial", instancesList.name)
	}
	return nil
}

// zoneIndex is what earlier reads showed of the zones. It chooses how to ask, and never stands in for an answer.
type zoneIndex struct {
	mu sync.Mutex
	// regions are those in which the cluster has had a VM.
	regions  sets.Set[string]
	lastList coverage
}

func (z *zoneIndex) noteRegion(region string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.regions.Insert(region)
}

func (z *zoneIndex) noteList(list coverage) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.lastList = list
}

// mayHoldNodes reports whether a zone or region is one where the cluster has VMs, or that is not known yet.
func (z *zoneIndex) mayHoldNodes(scope string) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	return len(z.regions) == 0 || z.regions.HasAny(scope, regionOf(scope))
}

// clusterZones returns the zones of the cluster's regions that the last list reached, and that list's coverage.
func (z *zoneIndex) clusterZones() ([]string, coverage) {
	z.mu.Lock()
	defer z.mu.Unlock()
	return backend.Where(z.lastList.zones, func(zone string) bool { return z.regions.Has(regionOf(zone)) }), z.lastList
}
