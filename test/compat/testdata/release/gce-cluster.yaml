nodes:
- metadata:
    annotations:
      routegate.io/managed-labels: '{"example.com/gated-too":"true","example.com/tolerant":"true"}'
    creationTimestamp: "2026-12-29T10:45:28Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: e2-standard-2
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-central1
      failure-domain.beta.kubernetes.io/zone: us-central1-a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: blocked
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: e2-standard-2
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
    name: blocked
    uid: 700f61e0-1fd6-47c6-8048-364c558a3d64
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs:
    - 10.244.3.0/24
    providerID: gce://mock-project/us-central1-a/blocked
    taints:
    - effect: NoSchedule
      key: routegate.io/route-pending
    - effect: NoSchedule
      key: node.kubernetes.io/network-unavailable
      timeAdded: "2026-12-29T10:45:29Z"
  status:
    addresses:
    - address: 10.0.0.103
      type: InternalIP
    - address: 2001:db8::4:0:0
      type: InternalIP
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: The route office for 10.244.3.0/24 to tunnel office in mock-project/mock-network
        is in the way, and is not the cluster's.
      reason: ForeignRoute
      status: "True"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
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
    creationTimestamp: "2026-12-29T10:45:27Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: e2-standard-2
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-central1
      failure-domain.beta.kubernetes.io/zone: us-central1-a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: dual-stack
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: e2-standard-2
      pool: web
      spot: "true"
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
      version: "1.1"
    name: dual-stack
    uid: 3f141ca6-5d00-45fe-b747-6aa62dcfb29f
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
    - fd00:10:0:1::/64
    providerID: gce://mock-project/us-central1-a/dual-stack
  status:
    addresses:
    - address: 10.0.0.101
      type: InternalIP
    - address: 2001:db8::2:0:0
      type: InternalIP
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
      message: The cloud shows a working route to each of this node's pod CIDRs.
      reason: RouteCreated
      status: "False"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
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
    creationTimestamp: "2026-12-29T10:45:29Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: e2-standard-2
      beta.kubernetes.io/os: linux
      example.com/gated-too: "true"
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-central1
      failure-domain.beta.kubernetes.io/zone: us-central1-a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: exempt
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: e2-standard-2
      routegate.io/ignore: "true"
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
    name: exempt
    uid: c5a3b1a5-ed52-4c19-b609-700140560827
  spec:
    podCIDR: 10.244.4.0/24
    podCIDRs:
    - 10.244.4.0/24
    providerID: gce://mock-project/us-central1-a/exempt
  status:
    addresses:
    - address: 10.0.0.104
      type: InternalIP
    - address: 2001:db8::5:0:0
      type: InternalIP
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:29Z"
      lastTransitionTime: "2026-12-29T10:45:29Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:29Z"
      lastTransitionTime: "2026-12-29T10:45:29Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:29Z"
      lastTransitionTime: "2026-12-29T10:45:29Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:29Z"
      lastTransitionTime: "2026-12-29T10:45:29Z"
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
    creationTimestamp: "2026-12-29T10:45:26Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: e2-standard-2
      beta.kubernetes.io/os: linux
      example.com/chained: "yes"
      example.com/expressions: ""
      example.com/gated-too: "true"
      example.com/string: "true"
      example.com/tolerant: "true"
      example.com/version: "1.10"
      failure-domain.beta.kubernetes.io/region: us-central1
      failure-domain.beta.kubernetes.io/zone: us-central1-a
      gpu: "no"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: in-service
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: e2-standard-2
      pool: batch
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
      version: "1.10"
    name: in-service
    uid: 6bef9c0d-bf8d-4794-90bd-860c29879d8f
  spec:
    podCIDR: 10.244.0.0/24
    podCIDRs:
    - 10.244.0.0/24
    providerID: gce://mock-project/us-central1-a/in-service
  status:
    addresses:
    - address: 10.0.0.100
      type: InternalIP
    - address: 2001:db8::1:0:0
      type: InternalIP
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:27Z"
      lastTransitionTime: "2026-12-29T10:45:27Z"
      message: The cloud shows a working route to each of this node's pod CIDRs.
      reason: RouteCreated
      status: "False"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:26Z"
      lastTransitionTime: "2026-12-29T10:45:26Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:26Z"
      lastTransitionTime: "2026-12-29T10:45:26Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:26Z"
      lastTransitionTime: "2026-12-29T10:45:26Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:26Z"
      lastTransitionTime: "2026-12-29T10:45:26Z"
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
    creationTimestamp: "2026-12-29T10:45:28Z"
    labels:
      beta.kubernetes.io/arch: amd64
      beta.kubernetes.io/instance-type: e2-standard-2
      beta.kubernetes.io/os: linux
      example.com/tolerant: "true"
      failure-domain.beta.kubernetes.io/region: us-central1
      failure-domain.beta.kubernetes.io/zone: us-central1-a
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: stopped
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: e2-standard-2
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
    name: stopped
    uid: a3cacfa9-9141-4dc7-b689-5c991b76ecf9
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs:
    - 10.244.2.0/24
    providerID: gce://mock-project/us-central1-a/stopped
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
      timeAdded: "2026-12-29T10:45:28Z"
    - effect: NoSchedule
      key: routegate.io/route-pending
    - effect: NoSchedule
      key: node.kubernetes.io/network-unavailable
      timeAdded: "2026-12-29T10:45:28Z"
    - effect: NoSchedule
      key: node.cloudprovider.kubernetes.io/shutdown
  status:
    addresses:
    - address: 10.0.0.102
      type: InternalIP
    - address: 2001:db8::3:0:0
      type: InternalIP
    conditions:
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: VM mock-project/us-central1-a/stopped is stopped.
      reason: VMStopped
      status: "True"
      type: NetworkUnavailable
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: container runtime is down
      reason: KubeletNotReady
      status: "False"
      type: Ready
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: enough memory
      reason: KubeletHasSufficientMemory
      status: "False"
      type: MemoryPressure
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
      message: enough disk
      reason: KubeletHasNoDiskPressure
      status: "False"
      type: DiskPressure
    - lastHeartbeatTime: "2026-12-29T10:45:28Z"
      lastTransitionTime: "2026-12-29T10:45:28Z"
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
- description: k8s-node-route
  destination: 10.244.0.0/24
  name: mock-6bef9c0d-bf8d-4794-90bd-860c29879d8f
  priority: 1000
  vm: in-service
- description: k8s-node-route
  destination: fd00:10:0:1::/64
  name: mock-0fb756ce-618d-5f96-8236-47ef0f4a91d4
  priority: 1000
  vm: dual-stack
- description: k8s-node-route
  destination: 10.244.1.0/24
  name: mock-3f141ca6-5d00-45fe-b747-6aa62dcfb29f
  priority: 1000
  vm: dual-stack
- description: k8s-node-route
  destination: 10.244.2.0/24
  name: mock-a3cacfa9-9141-4dc7-b689-5c991b76ecf9
  priority: 1000
  vm: stopped
