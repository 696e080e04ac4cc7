//go:build moto

package moto

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/aws"
	"github.com/routegate/routegate/test/mockcloud"
)

var listening = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)\s`)

// startServer runs moto_server on a free loopback port until the test ends, and
// points this process's AWS SDK at it.
func startServer(t *testing.T) (address string) {
	t.Helper()
	program, err := exec.LookPath("moto_server")
	if err != nil {
		t.Fatalf("%v: install conda-forge's moto, flask and flask-cors, and put their bin folder on PATH", err)
	}
	// The mock serves only for its environment, which keeps both processes off any real cloud.
	mockcloud.New(t, mockcloud.AWS).Setenv(t)

	log, err := os.Create(filepath.Join(t.TempDir(), "moto.log"))
	if err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), program, "--host", "127.0.0.1", "--port", "0")
	server.Env = append(os.Environ(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false", "PYTHONUNBUFFERED=1")
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Wait(), log.Close() })

	var output []byte
	err = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (_ bool, err error) {
		output, err = os.ReadFile(log.Name())
		return listening.Match(output), err
	})
	if err != nil {
		t.Fatalf("moto_server did not start: %v\n%s", err, output)
	}
	address = string(listening.FindSubmatch(output)[1])
	t.Setenv("AWS_ENDPOINT_URL", address)
	t.Setenv("AWS_ENDPOINT_URL_STS", address)
	return address
}

// network is one cluster's VPC in moto, with one tagged route table.
type network struct {
	*testing.T
	address, cluster   string
	vpc, subnet, table string
	cloud              providers.Cloud
}

func newNetwork(t *testing.T, address string) *network {
	t.Helper()
	n := &network{T: t, address: address, cluster: filepath.Base(t.Name())}
	n.vpc = n.element("vpcId", n.ec2("CreateVpc", "CidrBlock=10.0.0.0/16"))
	n.subnet = n.element("subnetId", n.ec2("CreateSubnet", "VpcId="+n.vpc, "CidrBlock=10.0.0.0/24", "AvailabilityZone=us-east-1a"))
	n.table = n.addTable("kubernetes.io/cluster/"+n.cluster, "owned")
	n.ec2("AssociateRouteTable", "RouteTableId="+n.table, "SubnetId="+n.subnet)
	n.open("")
	return n
}

func (n *network) open(moreConfig string) {
	n.Helper()
	file := filepath.Join(n.TempDir(), "cloud.conf")
	n.must(os.WriteFile(file, []byte("[Global]\nRegion = us-east-1\nKubernetesClusterID = "+n.cluster+"\n"+moreConfig), 0o600))
	var err error
	n.cloud, err = aws.New(n.Context(), providers.Config{File: file, ClusterRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}})
	n.must(err)
}

// ec2 arranges and examines moto without the backend. Each parameter is "name=value".
func (n *network) ec2(action string, parameters ...string) (answer string) {
	n.Helper()
	form := url.Values{"Action": {action}, "Version": {"2016-11-15"}}
	for _, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		form.Set(name, value)
	}
	request, err := http.NewRequestWithContext(n.Context(), http.MethodPost, n.address, strings.NewReader(form.Encode()))
	n.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Moto picks the service and the region from the signature's scope.
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=AKIAMOCK/20260101/us-east-1/ec2/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	n.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		n.Fatalf("%s: %s, %v: %s", action, response.Status, err, body)
	}
	return string(body)
}

// element is the text of the first XML element of that name.
func (n *network) element(name, answer string) string {
	n.Helper()
	match := regexp.MustCompile("<" + name + ">([^<]+)<").FindStringSubmatch(answer)
	if match == nil {
		n.Fatalf("no %s in %s", name, answer)
	}
	return match[1]
}

func (n *network) tag(id, key, value string) {
	n.Helper()
	n.ec2("CreateTags", "ResourceId.1="+id, "Tag.1.Key="+key, "Tag.1.Value="+value)
}

func (n *network) addTable(tagKey, tagValue string) string {
	n.Helper()
	id := n.element("routeTableId", n.ec2("CreateRouteTable", "VpcId="+n.vpc))
	n.tag(id, tagKey, tagValue)
	return id
}

func (n *network) addInstance() providers.VM {
	n.Helper()
	id := n.element("instanceId", n.ec2("RunInstances", "ImageId=ami-12345678", "MinCount=1", "MaxCount=1", "InstanceType=m5.large", "SubnetId="+n.subnet))
	n.tag(id, "kubernetes.io/cluster/"+n.cluster, "owned")
	return n.vm(providers.VMID(id))
}

func (n *network) vm(id providers.VMID) providers.VM {
	n.Helper()
	answer := n.cloud.ListVMs(n.Context(), []providers.VMID{id})[id]
	n.must(answer.Err)
	return answer.VM
}

func (n *network) list() providers.RouteList {
	n.Helper()
	list, err := n.cloud.ListRoutes(n.Context())
	n.must(err)
	return list
}

func (n *network) routesTo(destination netip.Prefix) (routes []providers.Route) {
	n.Helper()
	for _, route := range n.list().Routes {
		if route.Destination == destination {
			routes = append(routes, route)
		}
	}
	return routes
}

func (n *network) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}
