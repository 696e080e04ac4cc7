package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// exampleDir holds the files that docs/guides/kubeadm.md shows.
	exampleDir     = "examples/kubeadm"
	bootstrapToken = "labtok.0123456789abcdef"
)

func (l *lab) example(name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(l.root, exampleDir, name))
	return string(content), err
}

// initCluster runs `kubeadm init`, and connects to the result.
func (l *lab) initCluster(ctx context.Context) error {
	m := l.controlPlane
	// With one replica, an election only adds a way to fail on a busy machine.
	controllerFlags := []string{"--leader-elect=false"}
	if !l.options.defaultTimers {
		controllerFlags = append(controllerFlags, controllerManagerTimers...)
	}
	if l.options.cloudCIDRs || l.options.managed {
		controllerFlags = append(controllerFlags, "--allocate-node-cidrs=false")
	}
	if l.options.managed {
		if err := m.addFlags("kube-apiserver", "--enable-aggregator-routing"); err != nil {
			return err
		}
	}
	err := errors.Join(
		m.addFlags("kube-controller-manager", controllerFlags...),
		m.addFlags("kube-scheduler", "--leader-elect=false"),
		m.kubeadm(ctx, "init", "KubeletConfiguration", "KubeProxyConfiguration"),
	)
	if err != nil {
		return err
	}
	l.kubeconfig = filepath.Join(m.disk, "kubernetes/admin.conf")
	config, err := clientcmd.BuildConfigFromFlags("", l.kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if l.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	// containerd would create /lib/modules on a host that has none, but / is read-only.
	_, err = l.kubectl(ctx, "patch", "daemonset", "kube-proxy", "--namespace", metav1.NamespaceSystem, "--patch",
		`{"spec":{"template":{"spec":{"volumes":[{"name":"lib-modules","hostPath":{"path":"/var/no-modules"}}]}}}}`)
	return err
}

// addFlags writes one of kubeadm's patches for a static pod.
func (m *machine) addFlags(component string, flags ...string) error {
	var patch strings.Builder
	for _, flag := range flags {
		fmt.Fprintf(&patch, "- {op: add, path: /spec/containers/0/command/-, value: %q}\n", flag)
	}
	return m.writeFile("/etc/lab/patches/"+component+"+json.yaml", patch.String())
}

// writeFile writes to a running VM.
func (m *machine) writeFile(path, content string) error {
	return writeFile(fmt.Sprintf("/proc/%d/root%s", m.init.Process.Pid, path), content)
}

// join runs `kubeadm join`. The Node exists soon after.
func (m *machine) join(ctx context.Context) error {
	admin, err := clientcmd.LoadFromFile(m.lab.kubeconfig)
	if err != nil {
		return err
	}
	discovery, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       admin.Clusters,
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"join": {Token: bootstrapToken}},
		Contexts:       map[string]*clientcmdapi.Context{"join": {Cluster: admin.Contexts[admin.CurrentContext].Cluster, AuthInfo: "join"}},
		CurrentContext: "join",
	})
	if err != nil {
		return err
	}
	if err := m.writeFile("/etc/kubernetes/discovery.conf", string(discovery)); err != nil {
		return err
	}
	return m.kubeadm(ctx, "join")
}

// kubeadm runs a command with the example file of its name, and with the lab's
// additions: to the example's kinds, and of these other kinds.
func (m *machine) kubeadm(ctx context.Context, command string, otherKinds ...string) error {
	example, err := m.lab.example(command + ".yaml")
	if err != nil {
		return err
	}
	additions, err := m.kubeadmAdditions()
	if err != nil {
		return err
	}
	config, err := mergeByKind(example, additions, otherKinds)
	if err != nil {
		return err
	}
	if err := m.writeFile("/etc/lab/kubeadm.yaml", config); err != nil {
		return err
	}
	if _, err := m.shell(ctx, "kubeadm "+command+" --config /etc/lab/kubeadm.yaml"); err != nil {
		return fmt.Errorf("%w%s", err, m.logTail("var/log/kubelet.log"))
	}
	return nil
}

func (m *machine) kubeadmAdditions() (string, error) {
	l := m.lab
	values := map[string]string{
		"Version":        l.version,
		"Etcd":           etcdURL,
		"Token":          bootstrapToken,
		"Address":        l.addressOf(m.VM).String(),
		"ServiceSubnet":  "10.96.0.0/16",
		"OtherPodSubnet": "",
	}
	if l.options.managed {
		values["Managed"] = "true"
	}
	if l.options.clusterCIDR != ipv4Pods {
		values["OtherPodSubnet"] = l.options.clusterCIDR
	}
	if l.addressOf(m.VM).Is6() {
		values["ServiceSubnet"] = "fd00:96::/112"
	}
	var text strings.Builder
	err := template.Must(template.New("").Parse(embedded("kubeadm.yaml"))).Execute(&text, values)
	return text.String(), err
}

func mergeByKind(example, additions string, otherKinds []string) (string, error) {
	bases, err := documentsByKind(example)
	if err != nil {
		return "", err
	}
	patches, err := documentsByKind(additions)
	if err != nil {
		return "", err
	}
	var merged []string
	for kind, patch := range patches {
		if base, found := bases[kind]; found {
			if patch, err = jsonpatch.MergePatch(base, patch); err != nil {
				return "", err
			}
		} else if !slices.Contains(otherKinds, kind) {
			continue
		}
		merged = append(merged, string(patch))
	}
	return strings.Join(merged, "\n---\n"), nil
}

func documentsByKind(text string) (map[string][]byte, error) {
	documents := map[string][]byte{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		asJSON, err := yaml.ToJSON([]byte(document))
		if err != nil {
			return nil, err
		}
		var meta metav1.TypeMeta
		if err := json.Unmarshal(asJSON, &meta); err != nil {
			return nil, err
		}
		documents[meta.Kind] = asJSON
	}
	return documents, nil
}
