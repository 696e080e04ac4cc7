# What the lab adds to the files in examples/kubeadm, as JSON merge patches.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {{.Version}}
imageRepository: registry.example
networking:
  {{- if .OtherPodSubnet}}
  podSubnet: "{{.OtherPodSubnet}}"
  {{- end}}
  serviceSubnet: "{{.ServiceSubnet}}"
# conda-forge's etcd is too old for the flags of kubeadm's static pod.
etcd:
  external:
    endpoints: ["{{.Etcd}}"]
dns: {disabled: true}
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "{{.Address}}"}
bootstrapTokens: [{token: {{.Token}}, ttl: 0s}]
nodeRegistration:
  imagePullPolicy: Never
  {{- if .Managed}}
  kubeletExtraArgs: [{name: register-node, value: "false"}]
  {{- end}}
patches: {directory: /etc/lab/patches}
# The checks judge the host's kernel and init system, and look for images to pull.
skipPhases: [preflight{{if .Managed}}, mark-control-plane{{end}}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration:
  imagePullPolicy: Never
  ignorePreflightErrors: [all]
  {{- if .Managed}}
  taints: [{key: routegate.io/route-pending, effect: NoSchedule}]
  {{- end}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
oomScoreAdj: 0
failSwapOn: false
resolvConf: /etc/resolv.conf
# The disk is the host's memory, and no image can be pulled again.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
nodeLeaseDurationSeconds: 12
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
oomScoreAdj: 0
# The size of the table belongs to the whole machine.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
