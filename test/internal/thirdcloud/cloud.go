// Package thirdcloud is a small cloud provider that knows only the stock
// interface. Its cloud config is the URL of a server of a list of routes.
package thirdcloud

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// Name is its name for --cloud-provider.
const Name = "third"

func init() {
	cloudprovider.RegisterCloudProvider(Name, func(config io.Reader) (cloudprovider.Interface, error) {
		url, err := io.ReadAll(config)
		return cloud(url), err
	})
}

type cloud string

func (cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool)                  { return nil, false }
func (cloud) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (cloud) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (cloud) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (cloud) ProviderName() string                                              { return Name }
func (cloud) HasClusterID() bool                                                { return true }
func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool)                  { return c, true }
func (c cloud) Routes() (cloudprovider.Routes, bool)                            { return c, true }
func (cloud) InstanceExists(context.Context, *v1.Node) (bool, error)            { return true, nil }
func (cloud) InstanceShutdown(context.Context, *v1.Node) (bool, error)          { return false, nil }

func (cloud) InstanceMetadata(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return &cloudprovider.InstanceMetadata{
		ProviderID: Name + "://" + node.Name, NodeAddresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}},
	}, nil
}

func (c cloud) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	return c.call(ctx, http.MethodGet, &cloudprovider.Route{})
}

func (c cloud) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	_, err := c.call(ctx, http.MethodPut, route)
	return err
}

func (c cloud) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	_, err := c.call(ctx, http.MethodDelete, route)
	return err
}

// call sends a route, and gets the whole list back.
func (c cloud) call(ctx context.Context, method string, route *cloudprovider.Route) (list []*cloudprovider.Route, err error) {
	body, err := json.Marshal(route)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, string(c), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", method, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&list)
	return list, err
}
