package cli

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

func stopped(d *appsv1.Deployment) *appsv1.Deployment {
	d.Spec.Replicas = new(int32(0))
	return d
}

func TestCheckPassesAfterTheUsualInstall(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		shop := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
		add(t, vendor("--controllers=service"), shop)
		if r := run(t, "check"); r.code != Fine {
			t.Errorf("before the install: %s", r.out)
		}
		add(t, ours())
		grant(t, func(user string, what authv1.ResourceAttributes) bool {
			return user == "system:serviceaccount:kube-system:routegate" && what.Name != "cloud-controller-manager"
		})
		if r := run(t, "check"); r.code != Fine || !strings.Contains(r.out, "service account kube-system/routegate has all") {
			t.Errorf("without flags: %s", r.out)
		}
		decode[checkReport](t, Fine, "check", "--service-account=kube-system/routegate")
		decode[checkReport](t, Attention, "check", "--service-account=kube-system/routegate", "--leader-elect-resource-name=cloud-controller-manager")
	})
}

func TestCheckFindsAVendorThatCompetes(t *testing.T) {
	for name, tc := range map[string]struct {
		cluster []runtime.Object
		want    providers.Status
	}{
		"defaults":              {[]runtime.Object{ours(), vendor()}, providers.StatusFailed},
		"long name":             {[]runtime.Object{ours(), vendor("--controllers=service,node-route-controller")}, providers.StatusFailed},
		"routes off":            {[]runtime.Object{ours(), vendor("--configure-cloud-routes=false")}, providers.StatusWarning},
		"still deletes Nodes":   {[]runtime.Object{ours(), vendor("--controllers=*,-route,-cloud-node")}, providers.StatusWarning},
		"narrowed":              {[]runtime.Object{ours(), vendor("--controllers=service")}, providers.StatusOK},
		"before the swap":       {[]runtime.Object{stopped(ours()), vendor()}, providers.StatusOK},
		"vendor stopped":        {[]runtime.Object{ours(), stopped(vendor())}, providers.StatusOK},
		"one lease":             {[]runtime.Object{ours("--leader-elect-resource-name=cloud-controller-manager"), vendor()}, providers.StatusOK},
		"one lease, not heeded": {[]runtime.Object{ours("--leader-elect-resource-name=cloud-controller-manager"), vendor("--leader-elect=false")}, providers.StatusFailed},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				add(t, tc.cluster...)
				wantFinding(t, "other-managers", tc.want)
			})
		})
	}
}

func TestCheckSeesARoutegateThatRunsElsewhereByItsLease(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		add(t, vendor(), heldLease("routegate", "host_1_routegate"))
		wantFinding(t, "other-managers", providers.StatusFailed, "kube-system/vendor")
	})
}

func TestWhatTheIdentityMayNotReadIsUnchecked(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(1)
		grantAll(t)
		forbid(t, "services", "deployments", "daemonsets", "pods", "leases")
		decode[checkReport](t, Fine, "check")
		for _, check := range []string{"load-balancers", "network-daemonsets", "other-managers"} {
			wantFinding(t, check, providers.StatusUnchecked, "may not list")
		}
	})
}

func TestCleanupRefusesWhileRoutegateLeads(t *testing.T) {
	const shared = "cloud-controller-manager"
	for name, tc := range map[string]struct {
		lease, holder string
		installed     *appsv1.Deployment
		age           time.Duration
		refuses       bool
	}{
		"its own lease":           {lease: "routegate", holder: "a_1_routegate", refuses: true},
		"a lease of another name": {lease: "mine", holder: "a_1_routegate", installed: ours("--leader-elect-resource-name=mine"), refuses: true},
		"the vendor's lease":      {lease: shared, holder: "a_1_routegate", refuses: true},
		"the vendor leads":        {lease: shared, holder: "a_1", installed: stopped(ours("--leader-elect-resource-name=" + shared))},
		"expired":                 {lease: "routegate", holder: "a_1_routegate", age: 16 * time.Second},
		"released":                {lease: "routegate"},
	} {
		for _, what := range []string{"--nodes", "--include-in-use"} {
			t.Run(name+what, func(t *testing.T) {
				sim.Run(t, sim.Flavour{}, func(t sim.Test) {
					t.SeedMany(1)
					t.API.Edit("n1", func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: t.Options.TaintKey}} })
					add(t, heldLease(tc.lease, tc.holder))
					if tc.installed != nil {
						add(t, tc.installed)
					}
					time.Sleep(tc.age)
					args := []string{"cleanup", what, "--yes"}
					if tc.refuses {
						decode[cleanupReport](t, Attention, "cleanup", what)
						out, _ := execute(t, args...)
						wantText(t, out, tc.holder, "--force")
						t.WantCount("writes", t.Cloud.RouteWrites()+t.API.Writes(), 0, 0)
						args = append(args, "--force")
					}
					decode[cleanupReport](t, Fine, args...)
					t.WantCount("writes", t.Cloud.RouteWrites()+t.API.Writes(), 1, 1)
				})
			})
		}
	}
}

func TestCleanupOfNodesGoesOnWhenNothingElseCanBeRead(t *testing.T) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		t.SeedMany(2)
		add(t, stopped(ours("--gate-taint-key=example.com/gate", "--cloud-config=/unreadable", "--cluster-name=$(NAME)")))
		for name, key := range map[string]string{"n1": "example.com/gate", "n2": t.Options.TaintKey} {
			t.API.Edit(name, func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: key}} })
		}
		wantText(t, run(t, "cleanup", "--nodes", "--yes").out, "taint example.com/gate", "!Warning")
		forbid(t, "deployments", "leases")
		r := run(t, "cleanup", "--nodes", "--yes")
		wantText(t, r.out, "--gate-taint-key", "could not tell: read the lease")
		if r.code != Fine || plan.HasTaint(t.API.Node("n1"), "example.com/gate") || plan.HasTaint(t.API.Node("n2"), t.Options.TaintKey) {
			t.Errorf("a taint is left: %+v", r)
		}
	})
}

// vendorWorkload is the vendor's manager as a Deployment or a DaemonSet, with tolerations for these keys.
func vendorWorkload(daemonSet, hostNetwork bool, tolerated []string, args ...string) runtime.Object {
	d := vendor(args...)
	d.Spec.Template.Spec.HostNetwork = hostNetwork
	for _, key := range tolerated {
		d.Spec.Template.Spec.Tolerations = append(d.Spec.Template.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	}
	if daemonSet {
		return &appsv1.DaemonSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: d.Spec.Template}}
	}
	return d
}

func TestCheckJudgesTheVendorsTolerations(t *testing.T) {
	const gate, second = "routegate.io/route-pending", v1.TaintNodeNetworkUnavailable
	const initializes, narrowed = "--controllers=*,-route", "--controllers=service"
	for name, tc := range map[string]struct {
		ours   *appsv1.Deployment
		vendor runtime.Object
		want   providers.Status
		words  []string
	}{
		"an initialiser with one":     {ours(), vendorWorkload(false, true, []string{gate}, initializes), providers.StatusFailed, []string{"--controllers=route", second, "!" + gate}},
		"one off the host's network":  {ours(), vendorWorkload(true, false, []string{gate}, initializes), providers.StatusFailed, []string{"--controllers=route", second}},
		"one on the host's network":   {ours(), vendorWorkload(true, true, []string{gate}, initializes), providers.StatusOK, nil},
		"an initialiser with both":    {ours(), vendorWorkload(false, false, []string{gate, second}, initializes), providers.StatusOK, nil},
		"an allocator with none":      {ours(), vendor("--controllers=nodeipam", "--allocate-node-cidrs"), providers.StatusFailed, []string{gate, second}},
		"only for load balancers":     {ours(), vendor(narrowed), providers.StatusWarning, []string{"kube-system/vendor"}},
		"before the swap, which adds": {stopped(ours()), vendor(), providers.StatusWarning, []string{"swap"}},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				add(t, tc.ours, tc.vendor)
				wantFinding(t, "vendor-tolerations", tc.want, tc.words...)
			})
		})
	}
}

func TestCommandsDoNotGuessAtAVariable(t *testing.T) {
	for variable, args := range map[string][]string{
		"--controllers=$(LIST)":                {"--controllers=$(LIST)"},
		"--controllers=service,$(MORE)":        {"--controllers=service", "--controllers", "$(MORE)"},
		"--configure-cloud-routes=$(ROUTES)":   {"--configure-cloud-routes=$(ROUTES)"},
		"--leader-elect-resource-name=$(NAME)": {"--leader-elect-resource-name=$(NAME)"},
		"$(EXTRA)":                             {"--controllers=service", "$(EXTRA)"},
		"$@":                                   {`exec manager --cloud-provider=aws --controllers=service "$@"`},
	} {
		t.Run(variable, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				add(t, ours(), vendor(append([]string{"--cloud-provider=aws"}, args...)...))
				r := run(t, "swap")
				if wantText(t, r.out, "cannot tell", variable); r.code != CouldNotTell {
					t.Errorf("swap exits with %d", r.code)
				}
				wantFinding(t, "other-managers", providers.StatusUnknown, "kube-system/vendor", "has "+variable)
			})
		})
	}
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		known := vendor("--controllers=$(LIST)", "--tags=$(TAGS)", "--v", "$(LEVEL)")
		known.Spec.Template.Spec.Containers[0].Env = []v1.EnvVar{{Name: "LIST", Value: "service"}}
		add(t, ours(), known)
		wantFinding(t, "other-managers", providers.StatusOK)
	})
}

func TestCheckCountsOnlyTheServicesThatTheVendorServes(t *testing.T) {
	for _, tc := range []struct {
		cloud, kind, class string
		want               providers.Status
	}{
		{"aws", "", "", providers.StatusFailed},
		{"aws", "nlb", "", providers.StatusFailed},
		{"aws", "external", "", providers.StatusOK},
		{"aws", "nlb-ip", "", providers.StatusOK},
		{"aws", "", "service.k8s.aws/nlb", providers.StatusOK},
		{"gce", "external", "", providers.StatusFailed},
		{"gce", "", "networking.gke.io/l4-regional-internal-legacy", providers.StatusFailed},
		{"gce", "", "networking.gke.io/l4-regional-internal", providers.StatusOK},
	} {
		t.Run(tc.cloud+" "+tc.kind+tc.class, func(t *testing.T) {
			sim.Run(t, sim.Flavour{}, func(t sim.Test) {
				shop := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
				shop.Annotations = map[string]string{"service.beta.kubernetes.io/aws-load-balancer-type": tc.kind}
				if tc.class != "" {
					shop.Spec.LoadBalancerClass = &tc.class
				}
				add(t, shop)
				wantFinding(t, "load-balancers", tc.want, "--cloud-provider="+tc.cloud)
			})
		})
	}
}
