package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/cli/discovery"
	"github.com/routegate/routegate/pkg/routes"
)

// chartValues are those of the chart's values that a swap sets.
type chartValues struct {
	Cloud             string           `json:"cloud"`
	LoadBalancers     string           `json:"loadBalancers"`
	ClusterName       string           `json:"clusterName"`
	ClusterCIDR       string           `json:"clusterCIDR,omitempty"`
	ConfigureRoutes   bool             `json:"configureRoutes"`
	Replicas          int              `json:"replicas"`
	APIServer         string           `json:"apiServer,omitempty"`
	Image             chartImage       `json:"image,omitzero"`
	Tolerations       []v1.Toleration  `json:"tolerations,omitempty"`
	ExtraArgs         []string         `json:"extraArgs,omitempty"`
	ExtraVolumes      []v1.Volume      `json:"extraVolumes,omitempty"`
	ExtraVolumeMounts []v1.VolumeMount `json:"extraVolumeMounts,omitempty"`
}

type chartImage struct {
	Repository string `json:"repository"`
	Tag        string `json:"tag,omitempty"`
	Digest     string `json:"digest,omitempty"`
}

// values returns the chart's values, and what the operator must still see to.
func (w *swapper) values(controlPlane []*v1.Node) (values chartValues, notes []string, err error) {
	shared := w.options.Stock.KubeCloudShared
	values = chartValues{
		Cloud: shared.CloudProvider.Name, LoadBalancers: "vendor", ClusterName: shared.ClusterName, ClusterCIDR: shared.ClusterCIDR,
		ConfigureRoutes: shared.ConfigureCloudRoutes, APIServer: apiServerOf(w.vendor), Image: parseImage(w.image),
		// A replica without a node would keep `helm --wait` from returning.
		Replicas: min(2, max(1, len(controlPlane))), Tolerations: tolerationsLike(w.vendor, controlPlane),
	}
	if values.Cloud != "aws" && values.Cloud != "gce" {
		return values, nil, fmt.Errorf("%s is for the cloud %q: routegate's chart serves aws and gce", w.vendor, values.Cloud)
	}
	if !values.ConfigureRoutes {
		notes = append(notes, "The vendor has --configure-cloud-routes=false, so routegate will write no route and gate no node either.")
	} else if _, err := routes.ParseClusterRanges(values.ClusterCIDR); err != nil {
		return values, nil, err
	}
	if shared.AllowUntaggedCloud {
		values.ExtraArgs = append(values.ExtraArgs, "--allow-untagged-cloud")
	}
	if w.flags.Changed("cloud-config") {
		return values, nil, errors.New("swap mounts the vendor's own cloud config: leave out --cloud-config, or set the chart's cloudConfig afterwards")
	}
	if file := w.vendor.File("cloud-config"); file != nil {
		notes = append(notes, values.mountCloudConfig(file))
	}
	if len(controlPlane) == 0 {
		notes = append(notes, "No Node has the label "+discovery.ControlPlaneLabel+": add placement: prefer-workers and apiServer to the values.")
	}
	if names := cloudVariables(w.vendor); len(names) > 0 {
		notes = append(notes, "The vendor's pod sets "+strings.Join(names, ", ")+". These variables are not copied: set routegate's own with the chart's env or envFrom.")
	}
	return values, append(notes, "routegate's pods need the cloud permissions in manifests/iam, from their node or their own service account."), nil
}

// tolerationsLike returns what routegate must tolerate to run where the vendor does, as on a control plane of k3s or RKE2.
// A toleration of every taint is not copied, since it would keep routegate's pod on a node that has died or is being drained.
// The taints that it lets the vendor pass are named instead.
func tolerationsLike(vendor *discovery.Manager, controlPlane []*v1.Node) (tolerations []v1.Toleration) {
	add := func(t v1.Toleration) {
		// Kubernetes sets these by itself, and the chart tolerates those of them that it should.
		builtIn := strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "node.cloudprovider.kubernetes.io/")
		if t.Key != "" && !builtIn {
			tolerations = append(tolerations, t)
		}
	}
	for _, toleration := range vendor.Pod.Tolerations {
		add(toleration)
	}
	for _, node := range controlPlane {
		for _, taint := range node.Spec.Taints {
			if (vendor.Kind == discovery.StaticPod || tolerate(vendor.Pod.Tolerations, taint)) && !tolerate(tolerations, taint) {
				add(v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpExists, Effect: taint.Effect})
			}
		}
	}
	return tolerations
}

// mountCloudConfig gives routegate the vendor's own file, so that nothing secret is read or printed.
func (v *chartValues) mountCloudConfig(file *discovery.File) (note string) {
	const name, target = "vendor-cloud-config", "/etc/routegate-cloud/cloud.conf"
	volume, mount := v1.Volume{Name: name}, v1.VolumeMount{Name: name, MountPath: path.Dir(target), ReadOnly: true}
	items := []v1.KeyToPath{{Key: file.Key, Path: path.Base(target)}}
	note = "routegate mounts the vendor's cloud config, " + file.String() + "."
	switch {
	case file.ConfigMap != "":
		volume.ConfigMap = &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: file.ConfigMap}, Items: items}
	case file.Secret != "":
		volume.Secret = &v1.SecretVolumeSource{SecretName: file.Secret, Items: items}
	case file.HostPath != "":
		volume.HostPath, mount.MountPath = &v1.HostPathVolumeSource{Path: file.HostPath, Type: new(v1.HostPathFile)}, target
		note += " User 65532 must be able to read it."
	default:
		return "The vendor's cloud config, " + file.String() + ", cannot be mounted: add its text to the values as cloudConfig."
	}
	v.ExtraArgs = append(v.ExtraArgs, "--cloud-config="+target)
	v.ExtraVolumes, v.ExtraVolumeMounts = []v1.Volume{volume}, []v1.VolumeMount{mount}
	return note
}

// apiServerOf returns the address at which the vendor's pod reaches the API server, if it has one of its own, as under kOps.
func apiServerOf(m *discovery.Manager) string {
	if host := m.Env("KUBERNETES_SERVICE_HOST"); host != "" {
		return "https://" + net.JoinHostPort(host, cmp.Or(m.Env("KUBERNETES_SERVICE_PORT"), "443"))
	}
	return ""
}

var cloudVariable = regexp.MustCompile(`(?i)^(aws|google|gce)_|_proxy$`)

// cloudVariables names the variables that give the vendor's pod its credentials or its way to the cloud.
func cloudVariables(m *discovery.Manager) (names []string) {
	for _, variable := range m.Container.Env {
		if cloudVariable.MatchString(variable.Name) {
			names = append(names, variable.Name)
		}
	}
	return names
}

func parseImage(reference string) (image chartImage) {
	image.Repository, image.Digest, _ = strings.Cut(reference, "@")
	// An earlier colon is the registry's port.
	if colon := strings.LastIndex(image.Repository, ":"); colon > strings.LastIndex(image.Repository, "/") {
		image.Repository, image.Tag = image.Repository[:colon], image.Repository[colon+1:]
	}
	return image
}
