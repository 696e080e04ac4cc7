package providers

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Config is what the manager's flags tell a backend.
type Config struct {
	// File is the path given to --cloud-config. It may be empty.
	File string
	// Content, if it is not nil, is read in place of File, which then only names it
	// in errors. A command sets it when it takes the cloud config from the cluster.
	Content []byte
	// ClusterName is --cluster-name.
	ClusterName string
	// ClusterRanges is --cluster-cidr. It is empty when routes are off.
	ClusterRanges []netip.Prefix
	// AllocatorRanges is --cluster-cidr when pod CIDRs come from the cloud, even
	// with routes off. It helps to choose among a VM's ranges, and may be empty.
	AllocatorRanges []netip.Prefix
	// AllowUntagged is --allow-untagged-cloud.
	AllowUntagged bool
	// ProviderID names one of the cluster's VMs, for a caller that runs outside the
	// cluster. That VM then supplies what the metadata server would. It may be empty.
	ProviderID string
}

// Factory opens a backend. It writes nothing, and reads only to discover what
// the config leaves out. The backend outlives ctx.
//
// The manager tries again after ErrTransient, ErrThrottled or ErrDenied. Any
// other error stops it, and should name the cause and the remedy in one line.
type Factory func(ctx context.Context, config Config) (Cloud, error)

var (
	factoriesMu sync.Mutex
	factories   = map[string]Factory{}
)

// Register offers a backend under the name that --cloud-provider takes.
func Register(name string, factory Factory) {
	factoriesMu.Lock()
	defer factoriesMu.Unlock()
	if _, taken := factories[name]; taken {
		panic(fmt.Sprintf("cloud provider %q is registered twice", name))
	}
	factories[name] = factory
}

// Lookup returns the factory that was registered under name.
func Lookup(name string) (Factory, error) {
	factoriesMu.Lock()
	defer factoriesMu.Unlock()
	if factory, ok := factories[name]; ok {
		return factory, nil
	}
	known := strings.Join(slices.Sorted(maps.Keys(factories)), ", ")
	if name == "" {
		return nil, fmt.Errorf("no cloud provider is named: set --cloud-provider to one of %s", known)
	}
	return nil, fmt.Errorf("unknown cloud provider %q: set --cloud-provider to one of %s", name, known)
}
