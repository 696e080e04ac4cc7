package karpenter

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2/textlogger"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	kwokv1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

const (
	recipePage  = "docs/guides/integrations.md"
	podsPerNode = 8
	// bootTime passes between a launch and the registration of its Node.
	bootTime = 5 * time.Second
	// name is that of the NodePool, of its class and of the Deployment.
	name = "batch"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard()) // Each Karpenter has a logger of its own.
	rig.Main(m)
}

// scenario is a cluster with no nodes, routegate, Karpenter and one NodePool.
type scenario struct {
	*rig.Rig
	t             *testing.T
	client        client.Client
	provider      *provider
	stopKarpenter func()
}

type setup struct {
	startupTaints []corev1.Taint
	routesOnly    bool
	// holdBoot, if set, replaces bootTime: each VM boots once the channel is closed.
	holdBoot chan struct{}
}

func start(t *testing.T, setup setup) *scenario {
	t.Helper()
	// A control plane that an earlier test has used would still have its NodeClaims.
	plane, err := cluster.Start(t.Context(), cluster.Options{})
	check(t, err)
	t.Cleanup(plane.Stop)
	s := &scenario{Rig: rig.ForTest(t, rig.Options{Kind: mockcloud.AWS, Cluster: plane}), t: t}
	t.Cleanup(func() {
		for _, violation := range s.Watcher.Violations() {
			t.Error(violation)
		}
	})
	var flags []string
	if setup.routesOnly {
		flags = []string{"--controllers=route"}
	}
	_, err = s.StartManager(t.Context(), rig.ManagerOptions{Flags: flags})
	check(t, err)

	var booting sync.WaitGroup
	t.Cleanup(booting.Wait)
	s.provider = &provider{rig: s.Rig, initialized: setup.routesOnly, claims: map[string]*karpv1.NodeClaim{}}
	s.provider.boot = func(join func(context.Context) error) { booting.Go(func() { s.boot(setup.holdBoot, join) }) }
	s.client, err = client.New(plane.Config, client.Options{})
	check(t, err)
	s.createNodePool(setup.startupTaints)
	s.startKarpenter()
	return s
}

func (s *scenario) boot(hold <-chan struct{}, join func(context.Context) error) {
	ctx, booted := s.t.Context(), time.After(bootTime)
	if hold != nil {
		booted = nil
	}
	select {
	case <-ctx.Done():
	case <-hold:
	case <-booted:
	}
	if err := join(ctx); err != nil && ctx.Err() == nil {
		s.t.Error(err)
	}
}

func (s *scenario) createNodePool(startupTaints []corev1.Taint) {
	ctx := s.t.Context()
	check(s.t, s.Cluster.Apply(ctx, slices.Concat(apis.NodePoolCRD, apis.NodeClaimCRD, kwokapis.KWOKNodeClassCRD)))
	class := &kwokv1.KWOKNodeClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.await("the node class to be accepted", func() error { return s.client.Create(ctx, class) })
	class.StatusConditions().SetTrue(status.ConditionReady)
	check(s.t, s.client.Status().Update(ctx, class))

	// From YAML, so that whatever it leaves out gets the API's default.
	taints, err := json.Marshal(append([]corev1.Taint{}, startupTaints...)) // Not null.
	check(s.t, err)
	pool := fmt.Appendf(nil, `apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s}
spec:
  template:
    spec:
      nodeClassRef: {group: %[2]s, kind: KWOKNodeClass, name: %[1]s}
      requirements: []
      startupTaints: %[3]s
`, name, kwokapis.Group, taints)
	s.await("the NodePool to be accepted", func() error { return s.Cluster.Apply(ctx, pool) })
	s.await("NodeClaims to be served", func() error { return s.client.List(ctx, &karpv1.NodeClaimList{}) })
}

// startKarpenter logs to a file, which `go test -artifacts` keeps.
func (s *scenario) startKarpenter() {
	output, err := os.CreateTemp(s.t.ArtifactDir(), "karpenter-*.log")
	check(s.t, err)
	s.t.Cleanup(func() { _ = output.Close() })
	logger := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(output)))
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := runKarpenter(ctx, s.Cluster.Config, s.provider, logger); err != nil && ctx.Err() == nil {
			s.t.Errorf("run Karpenter: %v", err)
		}
	})
	s.stopKarpenter = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(s.stopKarpenter)
}

// deploy creates pods that fill so many nodes exactly.
func (s *scenario) deploy(nodes int) {
	labels, spec := map[string]string{"app": name}, cluster.Pod(name).Spec
	spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	check(s.t, s.client.Create(s.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(nodes * podsPerNode)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}))
}

func (s *scenario) awaitPods() {
	s.t.Helper()
	s.await("every pod to run", func() error {
		deployment, err := s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(s.t.Context(), name, metav1.GetOptions{})
		if err == nil && deployment.Status.ReadyReplicas != *deployment.Spec.Replicas {
			return fmt.Errorf("%d are ready", deployment.Status.ReadyReplicas)
		}
		return err
	})
}

// awaitClaim waits until there is only one NodeClaim, and its condition has this reason.
func (s *scenario) awaitClaim(condition, reason string) *karpv1.NodeClaim {
	s.t.Helper()
	var claims karpv1.NodeClaimList
	s.await(fmt.Sprintf("a NodeClaim whose condition %s has the reason %s", condition, reason), func() error {
		if err := s.client.List(s.t.Context(), &claims); err != nil {
			return err
		}
		if len(claims.Items) != 1 {
			return fmt.Errorf("there are %d NodeClaims", len(claims.Items))
		}
		if got := claims.Items[0].StatusConditions().Get(condition).Reason; got != reason {
			return fmt.Errorf("the reason is %s", got)
		}
		return nil
	})
	return &claims.Items[0]
}

func (s *scenario) awaitGatedClaim() *karpv1.NodeClaim {
	s.t.Helper()
	return s.awaitClaim(karpv1.ConditionTypeInitialized, "StartupTaintsExist")
}

func (s *scenario) awaitInitializedClaim() *karpv1.NodeClaim {
	s.t.Helper()
	return s.awaitClaim(karpv1.ConditionTypeInitialized, "Initialized")
}

func (s *scenario) awaitCounts(wantLaunched, wantTerminated int) {
	s.t.Helper()
	s.await(fmt.Sprintf("%d launches and %d terminations", wantLaunched, wantTerminated), func() error {
		if launched, terminated := s.provider.counts(); launched != wantLaunched || terminated != wantTerminated {
			return fmt.Errorf("there were %d and %d", launched, terminated)
		}
		return nil
	})
}

// await polls more slowly than rig.Await, to leave the CPUs to the controllers.
func (s *scenario) await(what string, try func() error) {
	s.t.Helper()
	check(s.t, rig.Await(s.t.Context(), what, func() error {
		err := try()
		if err != nil {
			time.Sleep(250 * time.Millisecond)
		}
		return err
	}))
}

// documentedTaints returns the startupTaints of the NodePool in the recipe.
func documentedTaints(t *testing.T) []corev1.Taint {
	t.Helper()
	root, err := rig.Root()
	check(t, err)
	page, err := os.ReadFile(filepath.Join(root, recipePage))
	check(t, err)
	block := regexp.MustCompile("```yaml\n([^`]*startupTaints[^`]*)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("%s has no YAML with startupTaints", recipePage)
	}
	var pool karpv1.NodePool
	check(t, yaml.UnmarshalStrict(block[1], &pool))
	return pool.Spec.Template.Spec.StartupTaints
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
