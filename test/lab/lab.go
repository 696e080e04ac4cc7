package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/internal/undo"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	// labDir is in memory. The router and every VM see it, and the host does not.
	labDir  = "/run/lab"
	etcdURL = "http://" + routerIPv4 + ":2379"
)

// Values for options.clusterCIDR. The first is the one in examples/kubeadm.
const (
	ipv4Pods      = "10.244.0.0/16"
	dualStackPods = ipv4Pods + ",fd00:10::/56"
)

// options are what cannot be changed on a running cluster.
type options struct {
	clusterCIDR string
	// cloudCIDRs gives each VM a range of clusterCIDR. It turns off
	// kube-controller-manager's allocator, and leaves no room for routes.
	cloudCIDRs bool
	// defaultTimers leaves routegate's waits, and those of Kubernetes, as they ship.
	defaultTimers bool
	// managed makes a cluster like EKS. Its control plane has no Node and no allocator, and
	// reaches a Service by its pods' addresses. Its workers register with the gate's taint.
	managed bool
}

// lab is a mock cloud, its router and a kubeadm cluster. One can run at a time.
type lab struct {
	options      options
	cloud        *mockcloud.Cloud
	router       *router
	controlPlane *machine
	machines     map[string]*machine // by VM ID
	// client and kubeconfig are an administrator's.
	client     kubernetes.Interface
	kubeconfig string

	root     string // of the checkout
	dir      string
	cgroup   cgroup
	version  string // of Kubernetes
	launched int
	cleanups undo.Stack
}

var assembleImagesOnce = sync.OnceValues(func() (string, error) { return assembleImages(context.Background()) })

// startLab returns a cluster of one uninitialised node: routegate is not installed yet.
func startLab(ctx context.Context, options options) (*lab, error) {
	if !isolated() {
		return nil, errors.New("a lab starts only in the router's namespaces")
	}
	l := &lab{options: options, machines: map[string]*machine{}, cgroup: strings.Split(os.Getenv(cgroupsEnv), ":")}
	for _, step := range []func(context.Context) error{l.prepare, l.startCloud, l.startEtcd, l.startControlPlane} {
		if err := step(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func (l *lab) close() { l.cleanups.Run() }

func (l *lab) prepare(context.Context) (err error) {
	if l.root, err = rig.Root(); err != nil {
		return err
	}
	if l.version, err = assembleImagesOnce(); err != nil {
		return fmt.Errorf("assemble the images: %w", err)
	}
	if l.dir, err = os.MkdirTemp(labDir, "cluster-"); err != nil {
		return err
	}
	l.cleanups.Push(func() { _ = os.RemoveAll(l.dir) })
	return l.cgroup.delegate()
}

// startCloud serves the mock at the router's address, and has the router follow it.
func (l *lab) startCloud(context.Context) error {
	listener, err := net.Listen("tcp", routerIPv4+":80")
	if err != nil {
		return err
	}
	if l.cloud, err = mockcloud.StartOn(cloudKind(), listener); err != nil {
		return err
	}
	l.cleanups.Push(l.cloud.Close)
	if l.options.cloudCIDRs {
		l.cloud.SetRouteQuota(0)
	}
	l.router = newRouter(l.cloud)
	following, stop := context.WithCancel(context.Background())
	l.cleanups.Push(stop)
	go func() {
		if err := l.router.follow(following); err != nil {
			log.Fatalf("The router no longer follows the cloud: %v", err)
		}
	}()
	return nil
}

func (l *lab) startEtcd(context.Context) error {
	cmd := exec.Command("etcd", "--data-dir", filepath.Join(l.dir, "etcd"),
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL)
	if err := cmd.Start(); err != nil {
		return err
	}
	l.cleanups.Push(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return nil
}

func (l *lab) startControlPlane(ctx context.Context) (err error) {
	vm := l.launch("control-plane")
	l.cloud.SetMetadataVM(vm.ID)
	if l.controlPlane, err = l.newMachine(ctx, vm, controlPlaneImages); err != nil {
		return err
	}
	return l.initCluster(ctx)
}

// launch adds a VM to the cloud, as this cluster's launch template would.
func (l *lab) launch(name string) mockcloud.VM {
	l.launched++
	vm := mockcloud.VM{Name: name, DualStack: strings.Contains(l.options.clusterCIDR, ":")}
	switch gce := l.cloud.Kind() == mockcloud.GCE; {
	case !l.options.cloudCIDRs:
		vm.Forwarding = gce // On AWS routegate turns it on.
	case gce:
		vm.Interfaces = []mockcloud.Interface{{Ranges: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", 100+l.launched))}}}
	default:
		vm.Interfaces = []mockcloud.Interface{{Ranges: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("2001:db8:0:0:%x::/80", l.launched))}}}
	}
	return l.cloud.AddVM(vm)
}

// bootWorker launches and boots a VM, which has not joined the cluster yet.
func (l *lab) bootWorker(ctx context.Context) (*machine, error) {
	return l.newMachine(ctx, l.launch(fmt.Sprint("worker-", l.launched)), workerImages)
}

// addressOf returns the VM's address in the cluster's first IP family.
func (l *lab) addressOf(vm mockcloud.VM) netip.Addr {
	if strings.HasPrefix(l.options.clusterCIDR, ipv4Pods) {
		return vm.Interfaces[0].IP
	}
	return vm.Interfaces[0].IPv6
}

func (l *lab) kubectl(ctx context.Context, args ...string) (string, error) {
	return run(ctx, "", append([]string{"kubectl", "--kubeconfig", l.kubeconfig}, args...)...)
}

// report describes the cluster after a failure.
func (l *lab) report() string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var report strings.Builder
	for _, command := range []string{
		"get nodes,pods --all-namespaces --output=wide",
		"get events --all-namespaces --field-selector=involvedObject.kind=Node",
		"logs --namespace=kube-system --tail=30 deployment/" + release,
	} {
		text, _ := l.kubectl(ctx, strings.Fields(command)...)
		fmt.Fprintf(&report, "--- kubectl %s\n%s", command, text)
	}
	fmt.Fprintf(&report, "--- the cloud's routes\n%v\n", l.cloud.Routes())
	return report.String()
}
