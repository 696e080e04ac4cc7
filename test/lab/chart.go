package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/routegate/routegate/test/mockcloud"
)

const release = "routegate"

// These flags shorten waits that would only make the tests slow.
var (
	managerTimers           = []string{"--gate-grace-period=3s", "--vm-not-found-wait=5s", "--node-monitor-period=1s"}
	controllerManagerTimers = []string{"--node-monitor-grace-period=20s", "--node-monitor-period=1s"}
)

// values point both clouds' SDKs, and their metadata clients, at the mock.
const values = `cloud: %[1]s
loadBalancers: none
clusterName: %[2]s
clusterCIDR: %[3]q
cloudConfig: %[4]q
replicas: 1
image: {repository: %[5]s/routegate, tag: %[6]q, pullPolicy: Never}
env:
  - {name: AWS_ENDPOINT_URL, value: "%[7]s"}
  - {name: AWS_ENDPOINT_URL_STS, value: "%[7]s"}
  - {name: AWS_EC2_METADATA_SERVICE_ENDPOINT, value: "%[7]s"}
  - {name: GCE_METADATA_HOST, value: "%[8]s"}
`

// install installs or upgrades the chart, with the lab's values and these
// others, each as --set takes it. It returns once the manager has rolled out.
func (l *lab) install(ctx context.Context, sets ...string) error {
	return l.installChart(ctx, "manifests/chart", sets...)
}

func (l *lab) valuesFile() string { return filepath.Join(l.dir, "values.yaml") }

func (l *lab) writeValues() error {
	text := fmt.Sprintf(values, l.cloud.Kind(), mockcloud.ClusterName, l.options.clusterCIDR, l.cloudConfig(),
		registry, os.Getenv("VERSION"), l.cloud.URL(), routerIPv4)
	if !l.options.defaultTimers {
		text += "extraArgs: [" + strings.Join(managerTimers, ", ") + "]\n"
	}
	return writeFile(l.valuesFile(), text)
}

func (l *lab) installChart(ctx context.Context, chart string, sets ...string) error {
	if err := l.writeValues(); err != nil {
		return err
	}
	if l.options.cloudCIDRs {
		sets = append([]string{"podCIDRs=cloud"}, sets...)
	}
	_, err := l.helm(ctx, "upgrade", "--install", release, filepath.Join(l.root, chart),
		"--wait", "--values", l.valuesFile(), "--set", strings.Join(sets, ","))
	if err != nil {
		return err
	}
	return l.awaitRollout(ctx, "deployment/"+release)
}

func (l *lab) helm(ctx context.Context, args ...string) (string, error) {
	return run(ctx, "", append([]string{"helm", "--kubeconfig", l.kubeconfig, "--namespace", metav1.NamespaceSystem}, args...)...)
}

func (l *lab) awaitRollout(ctx context.Context, object string) error {
	_, err := l.kubectl(ctx, "rollout", "status", object, "--namespace", metav1.NamespaceSystem, "--timeout=2m")
	return err
}

func (l *lab) cloudConfig() string {
	config := l.cloud.Config()
	if l.cloud.Kind() == mockcloud.GCE {
		return config
	}
	for cidr := range strings.SplitSeq(l.options.clusterCIDR, ",") {
		if strings.Contains(cidr, ":") {
			config += "NodeIPFamilies = ipv6\n"
		} else {
			config += "NodeIPFamilies = ipv4\n"
		}
	}
	return config
}
