nodes:
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/gated-too":"true","example.com/tolerant":"true"}'
    creationTimestamp: "2026-12-29T10:45:19Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: m5.large
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-east-1
      failure-domain.beta.kubernetes.io/zone: us-east-1a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: blocked
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m5.large
      topology.k8s.aws/zone-id: use1-az1
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
    name: blocked
    uid: 1a181425-0e14-4163-8aa6-a19ec250d6dc
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs:
    - 10.244.3.0/24
    providerID: aws:///us-east-1a/i-03
    taints:
    - effect: NoSchedule
      key: routegate.io/route-pending
    - effect: NoSchedule
      key: node.kubernetes.io/network-unavailable
      timeAdded: "2026-12-29T10:45:19Z"
  status:
    addresses:
    - address: 10.0.0.103
      type: InternalIP
    - address: blocked
      type: InternalDNS
    - address: blocked
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: The route for 10.244.3.0/24 to vgw-1 in rtb-0000000000000000a is in
        the way, and is not the cluster's.
      reason: ForeignRoute
      status: "True"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough PIDs
      reason: KubeletHasSufficientPID
      status: "False"
      type: PIDPressure
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/gated-too":"true","example.com/tolerant":"true"}'
    creationTimestamp: "2026-12-29T10:45:17Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: m5.large
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-east-1
      failure-domain.beta.kubernetes.io/zone: us-east-1a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: dual-stack
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m5.large
      pool: web
      spot: "true"
      topology.k8s.aws/zone-id: use1-az1
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
      version: "1.1"
    name: dual-stack
    uid: 3309f51d-5362-4985-b919-4001827d171e
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
    - fd00:10:0:1::/64
    providerID: aws:///us-east-1a/i-01
  status:
    addresses:
    - address: 10.0.0.101
      type: InternalIP
    - address: dual-stack
      type: InternalDNS
    - address: dual-stack
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:18Z"
      lastTransitionTime: "2026-12-29T10:45:18Z"
      message: The cloud shows a working route to each of this node's pod CIDRs.
      reason: RouteCreated
      status: "False"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:17Z"
      lastTransitionTime: "2026-12-29T10:45:17Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:17Z"
      lastTransitionTime: "2026-12-29T10:45:17Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:17Z"
      lastTransitionTime: "2026-12-29T10:45:17Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:17Z"
      lastTransitionTime: "2026-12-29T10:45:17Z"
      message: enough PIDs
      reason: KubeletHasSufficientPID
      status: "False"
      type: PIDPressure
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/gated-too":"true","example.com/tolerant":"true"}'
    creationTimestamp: "2026-12-29T10:45:19Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: m5.large
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-east-1
      failure-domain.beta.kubernetes.io/zone: us-east-1a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: exempt
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m5.large
      routegate.io/ignore: "true"
      topology.k8s.aws/zone-id: use1-az1
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
    name: exempt
    uid: 40c92698-967c-4745-be7d-d032cdbd14cb
  spec:
    podCIDR: 10.244.4.0/24
    podCIDRs:
    - 10.244.4.0/24
    providerID: aws:///us-east-1a/i-04
  status:
    addresses:
    - address: 10.0.0.104
      type: InternalIP
    - address: exempt
      type: InternalDNS
    - address: exempt
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: enough PIDs
      reason: KubeletHasSufficientPID
      status: "False"
      type: PIDPressure
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/chained":"yes","example.com/expressions":"","example.com/gated-too":"true","example.com/string":"true","example.com/tolerant":"true","example.com/version":"1.10"}'
    creationTimestamp: "2026-12-29T10:45:16Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: m5.large
      beta.kubernetes.io/os: linux
      example.com/chained: "yes"
      example.com/expressions: ""
      example.com/gated-too: "true"
      example.com/string: "true"
      example.com/tolerant: "true"
      example.com/version: "1.10"
      failure-domain.beta.kubernetes.io/region: us-east-1
      failure-domain.beta.kubernetes.io/zone: us-east-1a
      gpu: "no"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: in-service
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m5.large
      pool: batch
      topology.k8s.aws/zone-id: use1-az1
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
      version: "1.10"
    name: in-service
    uid: 0e836b99-99ec-4343-9fdc-09f72847ded9
  spec:
    podCIDR: 10.244.0.0/24
    podCIDRs:
    - 10.244.0.0/24
    providerID: aws:///us-east-1a/i-00
  status:
    addresses:
    - address: 10.0.0.100
      type: InternalIP
    - address: in-service
      type: InternalDNS
    - address: in-service
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:17Z"
      lastTransitionTime: "2026-12-29T10:45:17Z"
      message: The cloud shows a working route to each of this node's pod CIDRs.
      reason: RouteCreated
      status: "False"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:16Z"
      lastTransitionTime: "2026-12-29T10:45:16Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:16Z"
      lastTransitionTime: "2026-12-29T10:45:16Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:16Z"
      lastTransitionTime: "2026-12-29T10:45:16Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:16Z"
      lastTransitionTime: "2026-12-29T10:45:16Z"
      message: enough PIDs
      reason: KubeletHasSufficientPID
      status: "False"
      type: PIDPressure
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/tolerant":"true"}'
    creationTimestamp: "2026-12-29T10:45:18Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: m5.large
      beta.kubernetes.io/os: linux
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-east-1
      failure-domain.beta.kubernetes.io/zone: us-east-1a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: stopped
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m5.large
      topology.k8s.aws/zone-id: use1-az1
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
    name: stopped
    uid: 2ab4f3ab-0bdc-4822-aa37-db35300435e6
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs:
    - 10.244.2.0/24
    providerID: aws:///us-east-1a/i-02
    taints:
    - effect: NoSchedule
      key: node.cloudprovider.kubernetes.io/shutdown
    - effect: NoSchedule
      key: routegate.io/route-pending
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
      timeAdded: "2026-12-29T10:45:18Z"
    - effect: NoSchedule
      key: node.kubernetes.io/network-unavailable
      timeAdded: "2026-12-29T10:45:19Z"
  status:
    addresses:
    - address: 10.0.0.102
      type: InternalIP
    - address: stopped
      type: InternalDNS
    - address: stopped
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:19Z"
      lastTransitionTime: "2026-12-29T10:45:19Z"
      message: VM i-02 is stopped.
      reason: VMStopped
      status: "True"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:18Z"
      lastTransitionTime: "2026-12-29T10:45:18Z"
      message: container runtime is down
      reason: KubeletNotReady
      status: "False"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:18Z"
      lastTransitionTime: "2026-12-29T10:45:18Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:18Z"
      lastTransitionTime: "2026-12-29T10:45:18Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:18Z"
      lastTransitionTime: "2026-12-29T10:45:18Z"
      message: enough PIDs
      reason: KubeletHasSufficientPID
      status: "False"
      type: PIDPressure
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
routes:
- destination: 10.244.0.0/24
  interface: eni-00
  vm: in-service
- destination: fd00:10:0:1::/64
  interface: eni-01
  vm: dual-stack
- destination: 10.244.1.0/24
  interface: eni-01
  vm: dual-stack
- destination: 10.244.2.0/24
  interface: eni-02
  vm: stopped
