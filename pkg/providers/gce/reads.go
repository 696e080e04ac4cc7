package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/option"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	instanceCountFields = "items/*/instances/name,nextPageToken"
	zoneListFields      = "items(" + instanceFields + "),nextPageToken"
	routeListFields     = "items(" + routeFields + "),nextPageToken,warning/code"
	instanceListFields  = "items/*/instances(" + instanceFields + "),items/*/warning/code,nextPageToken,unreachables,warning/code"
)

// listLimits leave room for a page of 500 VMs with 150 alias ranges each. Little is kept of a page once it has been visited.
var listLimits = backend.ListLimits{Page: backend.Size{Bytes: 16 << 20, Items: 100_000}, Whole: backend.Size{Bytes: 128 << 20, Items: 500_000}}

// opener is the constructor of one of the SDK's clients.
type opener[Client any] func(context.Context, ...option.ClientOption) (Client, error)

// reply is any answer of the API. Each names its kind.
type reply interface{ GetKind() string }

// The SDK takes a proxy's {} for an empty list, or for a route with no fields.
var errNoKind = errors.New("the answer did not come from Compute Engine: check api-endpoint and any proxy")

// fetch sends a request through a client of the SDK, and returns the reply's fields.
// Each attempt has a client of its own. Such clients are cheap, and share all connections.
func fetch[Client any, Reply reply](ctx context.Context, a *api, req request, open opener[Client], fields string,
	call func(context.Context, Client) (Reply, error),
) (got Reply, err error) {
	err = a.send(ctx, req, func(ctx context.Context, token string) error {
		transport := &exchange{ctx: ctx, next: a.transport, token: token, fields: fields}
		client, err := open(ctx, option.WithEndpoint(a.endpoint), option.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: refuseRedirect}))
		if err == nil {
			got, err = call(ctx, client)
		}
		if err == nil && got.GetKind() == "" {
			return errNoKind
		}
		return err
	})
	return got, err
}

func isPartial(warning *computepb.Warning) bool {
	return warning.GetCode() == "UNREACHABLE" || warning.GetCode() == "PARTIAL_SUCCESS"
}

// page is one page of any list.
type page interface {
	reply
	GetNextPageToken() string
}

// eachPage fetches a list, and calls visit with every page, even an empty one, since that may carry a warning.
// The SDK's iterators hide pages. So pageAt makes one that starts at the token, and returns its Response after one step.
func eachPage[Client any, Page page](ctx context.Context, a *api, m method, open opener[Client], fields string,
	pageAt func(ctx context.Context, client Client, token *string) (response any, err error), visit func(Page) (goOn bool),
) error {
	ctx = backend.ForList(ctx, listLimits)
	for token := (*string)(nil); ; {
		got, err := fetch(ctx, a, request{method: m}, open, fields, func(ctx context.Context, client Client) (none Page, _ error) {
			response, err := pageAt(ctx, client, token)
			if got, ok := response.(Page); ok {
				return got, nil
			}
			return none, err
		})
		token = new(got.GetNextPageToken())
		if err != nil || !visit(got) || *token == "" {
			return err
		}
	}
}

// listRoutes visits at least the routes of the network.
func (a *api) listRoutes(ctx context.Context, network networkRef, visit func(*computepb.Route)) error {
	// A link's host depends on the endpoint, so the filter leaves it open.
	filter, partial := fmt.Sprintf(`network eq ".*/%s"`, network.path()), false
	err := eachPage(ctx, a, routesList, compute.NewRoutesRESTClient, routeListFields,
		func(ctx context.Context, client *compute.RoutesClient, token *string) (any, error) {
			it := client.List(ctx, &computepb.ListRoutesRequest{Project: network.project, Filter: &filter, PageToken: token}, noRetry)
			_, err := it.Next()
			return it.Response, err
		},
		func(page *computepb.RouteList) bool {
			partial = partial || isPartial(page.GetWarning())
			for _, route := range page.GetItems() {
				visit(route)
			}
			return true
		})
	if err == nil && partial {
		return backend.Errorf(providers.ErrTransient, "%s: the list is partial", routesList.name)
	}
	return err
}

// listInstances visits at least the project's VMs that have one of names, in every
// zone that can be reached. After an error some may be missing.
func (a *api) listInstances(ctx context.Context, project string, names []string, visit func(instanceRef, *computepb.Instance)) (coverage, error) {
	zones, unreachable, partial := sets.New[string](), sets.New[string](), false
	err := eachPage(ctx, a, instancesList, compute.NewInstancesRESTClient, instanceListFields, pageOfProject(project, new(nameFilter(names))),
		func(page *computepb.InstanceAggregatedList) bool {
			partial = partial || isPartial(page.GetWarning())
			for _, scope := range page.GetUnreachables() {
				unreachable.Insert(lastSegment(scope))
			}
			for scope, list := range page.GetItems() {
				zone := lastSegment(scope)
				zones.Insert(zone)
				if isPartial(list.GetWarning()) {
					unreachable.Insert(zone)
				}
				for _, instance := range list.GetInstances() {
					visit(instanceRef{project, zone, instance.GetName()}, instance)
				}
			}
			return true
		})
	return coverage{zones: sets.List(zones.Difference(unreachable)), unreachable: sets.List(unreachable), partial: partial}, err
}

// hasFewerVMs counts a project's VMs by a list without a filter, which is not charged. It is false if that fails.
func (a *api) hasFewerVMs(ctx context.Context, project string, limit int) bool {
	total := 0
	err := eachPage(ctx, a, instancesList, compute.NewInstancesRESTClient, instanceCountFields, pageOfProject(project, nil),
		func(page *computepb.InstanceAggregatedList) bool {
			for _, list := range page.GetItems() {
				total += len(list.GetInstances())
			}
			return total < limit
		})
	return err == nil && total < limit
}

func pageOfProject(project string, filter *string) func(context.Context, *compute.InstancesClient, *string) (any, error) {
	return func(ctx context.Context, client *compute.InstancesClient, token *string) (any, error) {
		it := client.AggregatedList(ctx, &computepb.AggregatedListInstancesRequest{Project: project, Filter: filter, PageToken: token}, noRetry)
		_, err := it.Next()
		return it.Response, err
	}
}

// listZone is listInstances for one zone. It depends on no other, and is charged only for the VMs in that one.
func (a *api) listZone(ctx context.Context, project, zone string, names []string, visit func(instanceRef, *computepb.Instance)) error {
	return eachPage(ctx, a, zoneList, compute.NewInstancesRESTClient, zoneListFields,
		func(ctx context.Context, client *compute.InstancesClient, token *string) (any, error) {
			it := client.List(ctx, &computepb.ListInstancesRequest{Project: project, Zone: zone, Filter: new(nameFilter(names)), PageToken: token}, noRetry)
			_, err := it.Next()
			return it.Response, err
		},
		func(page *computepb.InstanceList) bool {
			for _, instance := range page.GetItems() {
				visit(instanceRef{project, zone, instance.GetName()}, instance)
			}
			return true
		})
}

func (a *api) getInstance(ctx context.Context, ref instanceRef) (*computepb.Instance, error) {
	return fetch(ctx, a, request{instancesGet, "/zones/" + ref.zone + "/instances/" + ref.name}, compute.NewInstancesRESTClient, instanceFields,
		func(ctx context.Context, client *compute.InstancesClient) (*computepb.Instance, error) {
			return client.Get(ctx, &computepb.GetInstanceRequest{Project: ref.project, Zone: ref.zone, Instance: ref.name}, noRetry)
		})
}

func routeSubject(name string) string { return "/global/routes/" + name }

func (a *api) getRoute(ctx context.Context, project, name string) (*computepb.Route, error) {
	return fetch(ctx, a, request{routesGet, routeSubject(name)}, compute.NewRoutesRESTClient, routeFields,
		func(ctx context.Context, client *compute.RoutesClient) (*computepb.Route, error) {
			return client.Get(ctx, &computepb.GetRouteRequest{Project: project, Route: name}, noRetry)
		})
}

func (a *api) getNetwork(ctx context.Context, ref networkRef) (*computepb.Network, error) {
	return fetch(ctx, a, request{networksGet, "/global/networks/" + ref.name}, compute.NewNetworksRESTClient, "name,autoCreateSubnetworks",
		func(ctx context.Context, client *compute.NetworksClient) (*computepb.Network, error) {
			return client.Get(ctx, &computepb.GetNetworkRequest{Project: ref.project, Network: ref.name}, noRetry)
		})
}

// projectID returns the ID of a project that may be given by its number. Links
// in replies always use the ID.
func (a *api) projectID(ctx context.Context, project string) (string, error) {
	if !projectNumber.MatchString(project) {
		return project, nil
	}
	got, err := fetch(ctx, a, request{method: projectsGet}, compute.NewProjectsRESTClient, "name",
		func(ctx context.Context, client *compute.ProjectsClient) (*computepb.Project, error) {
			return client.Get(ctx, &computepb.GetProjectRequest{Project: project}, noRetry)
		})
	if err == nil && !legalProject(got.GetName()) {
		err = fmt.Errorf("project %s has no usable ID: give the ID, not the number, in the cloud config", project)
	}
	return got.GetName(), err
}
