package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"cloud.google.com/go/compute/metadata"

	"github.com/routegate/routegate/pkg/providers"
)

// discover fills in what the config leaves out, from the named VM or else from the metadata server.
func (c *cloud) discover(ctx context.Context, server *metadata.Client, providerID string) error {
	if c.project != "" && c.network.name != "" {
		return nil
	}
	if providerID == "" {
		return c.discoverFromMetadata(ctx, server)
	}
	vm := splitID(providers.VMID(strings.TrimPrefix(providerID, scheme)))
	if !vm.legal() {
		return fmt.Errorf("provider ID %.200q names no GCE VM: set project-id and network-name in the cloud config", providerID)
	}
	if c.project == "" {
		c.project, c.zone = vm.project, cmp.Or(c.zone, vm.zone)
	}
	return c.readNetworkOf(ctx, vm)
}

func (c *cloud) discoverFromMetadata(ctx context.Context, server *metadata.Client) (err error) {
	if c.project == "" {
		if c.project, err = askMetadata(ctx, server, "project/project-id", "project-id"); err != nil {
			return err
		}
		if c.zone == "" {
			// The zone only tells VMs of one name apart, so we can do without if the server has none.
			zone, err := askMetadata(ctx, server, "instance/zone", "local-zone")
			if errors.Is(err, providers.ErrTransient) {
				return err
			}
			c.zone = lastSegment(zone)
		}
	}
	if c.network.name != "" && c.network.project != "" {
		return nil
	}
	// The answer is projects/NUMBER/networks/NAME. Workload Identity's server has none.
	network, err := askMetadata(ctx, server, "instance/network-interfaces/0/network", "network-name")
	if err != nil && (c.network.name == "" || errors.Is(err, providers.ErrTransient)) {
		return err
	}
	c.network.name = cmp.Or(c.network.name, lastSegment(network))
	if c.network.project != "" || c.network.name != lastSegment(network) {
		return nil
	}
	return c.discoverHostProject(ctx, server, segmentFromEnd(network, 2))
}

// discoverHostProject handles a Shared VPC. Metadata gives the host project's number, and
// links need its ID. Reading that from our own VM takes no permission on the host project.
func (c *cloud) discoverHostProject(ctx context.Context, server *metadata.Client, hostNumber string) (err error) {
	ask := func(path string) (value string) {
		if err == nil {
			value, err = askMetadata(ctx, server, path, "network-project-id")
		}
		return lastSegment(value)
	}
	number := ask("project/numeric-project-id")
	if number == hostNumber {
		return err
	}
	self := instanceRef{ask("project/project-id"), ask("instance/zone"), ask("instance/name")}
	if err != nil || c.project != self.project && c.project != number {
		return err
	}
	return c.readNetworkOf(ctx, self)
}

// readNetworkOf takes the network and its project from a VM's first interface, where the config leaves them out.
func (c *cloud) readNetworkOf(ctx context.Context, vm instanceRef) error {
	instance, err := c.api.getInstance(ctx, vm)
	if err != nil {
		return fmt.Errorf("read the network from VM %s: %w; to skip this read, set network-name and network-project-id in the cloud config", vm.id(), err)
	}
	for _, nic := range instance.GetNetworkInterfaces() {
		c.network.name = cmp.Or(c.network.name, lastSegment(nic.GetNetwork()))
		if c.network.name == lastSegment(nic.GetNetwork()) {
			c.network.project = cmp.Or(c.network.project, networkProject(nic.GetNetwork()))
		}
	}
	return nil
}

// askMetadata returns a value that stands in for a config key.
func askMetadata(ctx context.Context, server *metadata.Client, path, key string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	value, err := server.GetWithContext(ctx, path)
	if err != nil && unanswered(err) {
		return "", newError(providers.ErrTransient, fmt.Sprintf("the metadata server gave no %s (%s): outside GCE, set %s in the cloud config",
			path, describeFailure(err), key), err)
	}
	value = strings.TrimSpace(value)
	if err != nil || !legalProject(lastSegment(value)) {
		return "", fmt.Errorf("the metadata server has no %s: set %s in the cloud config", path, key)
	}
	return value, nil
}

// resolveProjects replaces project numbers with IDs.
func (c *cloud) resolveProjects(ctx context.Context) (err error) {
	given := c.project
	if c.project, err = c.api.projectID(ctx, given); err != nil {
		return err
	}
	if given != c.project {
		c.projectNumber = given
	}
	if cmp.Or(c.network.project, given) == given {
		c.network.project = c.project
	}
	c.network.project, err = c.api.projectID(ctx, c.network.project)
	return err
}
