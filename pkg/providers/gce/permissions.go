package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// absentName belongs to no resource. A read that answers "not found" for it was permitted.
const absentName = "routegate-permission-probe"

func (c *cloud) inspectPermissions(ctx context.Context, survey providers.Survey) []providers.Finding {
	host := c.network.project
	_, listed := c.api.listInstances(ctx, c.project, []string{absentName}, func(instanceRef, *computepb.Instance) {})
	switch tokenless := errors.Is(listed, errNoToken); {
	case tokenless && errors.Is(listed, providers.ErrDenied):
		return []providers.Finding{backend.Finding("credentials", providers.StatusFailed, listed.Error(), "set GOOGLE_APPLICATION_CREDENTIALS to a working file, or correct token-url")}
	case tokenless:
		return []providers.Finding{backend.Finding("credentials", providers.StatusUnknown, listed.Error(), "")}
	}
	findings := []providers.Finding{
		{Check: "credentials", Status: providers.StatusOK, Detail: "they give an access token"},
		permissionFinding(instancesList, c.project, listed),
		permissionFinding(instancesGet, c.project, errorOf(c.api.getInstance(ctx, instanceRef{c.project, c.someZone(survey), absentName}))),
	}
	if survey.NoRoutesNeeded {
		return findings
	}
	findings = append(findings,
		permissionFinding(routesList, host, c.api.listRoutes(ctx, networkRef{host, absentName}, func(*computepb.Route) {})),
		permissionFinding(networksGet, host, errorOf(c.api.getNetwork(ctx, c.network))),
	)
	if survey.ReadOnly {
		return findings
	}
	findings = append(findings,
		permissionFinding(routesGet, host, errorOf(c.api.getRoute(ctx, host, absentName))),
		permissionFinding(operationsWait, host, errorOf(c.api.waitForOperation(ctx, host, absentName))),
	)
	unchecked := []string{routesInsert.permission, routesDelete.permission, "compute.networks.updatePolicy"}
	if host == c.project {
		unchecked = append(unchecked, "compute.instances.use")
	}
	for _, permission := range unchecked {
		detail := fmt.Sprintf("%s on project %s is used only by a write", permission, host)
		findings = append(findings, backend.Finding(checkOf(permission), providers.StatusUnchecked, detail, ""))
	}
	return findings
}

// someZone returns a zone that exists: a missing one would hide whether the permission is granted.
func (c *cloud) someZone(survey providers.Survey) string {
	for _, vm := range survey.VMs {
		return vm.Zone
	}
	return cmp.Or(c.zone, "us-central1-a")
}

var capital = regexp.MustCompile(`[A-Z]`)

// checkOf turns compute.networks.updatePolicy into permission-networks-update-policy.
func checkOf(permission string) string {
	words := capital.ReplaceAllString(strings.TrimPrefix(permission, "compute"), ".$0")
	return "permission" + strings.ToLower(strings.ReplaceAll(words, ".", "-"))
}

func errorOf[Reply any](_ Reply, err error) error { return err }

func permissionFinding(m method, project string, err error) providers.Finding {
	check, detail := checkOf(m.permission), m.permission+" on project "+project
	switch {
	case err == nil, errors.Is(err, providers.ErrNotFound):
		return backend.Finding(check, providers.StatusOK, detail, "")
	case errors.Is(err, providers.ErrDenied):
		return backend.Finding(check, providers.StatusFailed, detail+": "+err.Error(), "grant the role in manifests/iam/gce-role.yaml on project "+project)
	}
	return backend.Finding(check, providers.StatusUnknown, detail+": "+err.Error(), "")
}
