# routegate keeps pods off a node with a taint, the "gate", until the node's route works.
# The "vendor's manager" is cloud-provider-aws or cloud-provider-gcp. Start with README.md.

# Required: aws or gce.
cloud: ""

# Required in the full mode. routegate makes no load balancers, so choose:
#   vendor  the vendor's manager keeps running, and makes them (recommended)
#   none    the cluster has no Services of type LoadBalancer
loadBalancers: ""

# What routegate does:
#   full                  node initialisation, node lifecycle and routes
#   routes-only           routes; the vendor's manager does the rest
#   routes-and-lifecycle  routes and node lifecycle; the vendor's manager does the rest
#   shadow                changes nothing; runs beside the vendor's manager, and reports what full would do
mode: full

# Makes `helm test` run `selftest --yes` in place of `check`. That writes and
# deletes one route outside the cluster CIDR, with the pod's own credentials.
selftest: false

# If you are replacing the vendor's manager, use its --cluster-name. On GCE, routes are named after it.
clusterName: kubernetes
# The CIDR that contains every pod CIDR. A dual-stack cluster has two, separated by a comma.
# Required if configureRoutes is true, or podCIDRs is routegate.
clusterCIDR: ""

# Where a Node's pod CIDRs come from:
#   cluster    something else sets them, usually kube-controller-manager
#   routegate  routegate takes them from clusterCIDR, as it must on EKS. Each is a /24 or
#              a /64, unless extraArgs has --node-cidr-mask-size-ipv4 or -ipv6.
#   cloud      routegate copies the VM's own range: an alias or IPv6 range on GCE,
#              a delegated IPv6 prefix on AWS. Such a node needs no route.
podCIDRs: cluster

# Set this to false for an overlay network. routegate then creates no routes, and gates no node.
configureRoutes: true

# The cloud config, in the vendor's INI format. Give either its text, or the name of a Secret
# that has it under the key cloud.conf. Optional if routegate runs on one of the cluster's VMs.
cloudConfig: ""
cloudConfigSecret: ""

image:
  # Required. No image is published: push your own with `make image`.
  repository: ""
  # Defaults to the chart's appVersion. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

gate:
  # enforce or observe. observe is the emergency exit: it opens every gate and closes none,
  # whatever extraArgs says. See docs/guides/emergency-exit.md.
  mode: enforce
  # Change this only while no node is gated.
  taintKey: routegate.io/route-pending
  # How long a gate stays closed after the cloud has confirmed the node's routes.
  settleDelay: 0s

# A pod on each node that tests traffic to other nodes, before the node's gate opens and
# for as long as the node runs. See docs/how-it-works/probe.md.
probe:
  #   auto     a node that fails the test while others pass takes no new pods. If the
  #            test gives no result for a new node, its gate opens after a minute.
  #   enforce  like auto, but a new node stays gated until it passes
  #   observe  reports failures, but gates and taints no node
  #   off      runs no probe
  mode: auto
  # routegate may patch every pod in this namespace, so keep other pods out of it.
  namespace: routegate-probe
  createNamespace: true
  image:
    # These default to <image.repository>-probe and the manager's tag.
    repository: ""
    tag: ""
    digest: ""
  # Defaults to a class that the chart creates, whose pods preempt no others.
  priorityClassName: ""
  # Defaults to requests of 1m and 16Mi, and a limit of 32Mi.
  resources: {}

# Sets the out-of-service taint on the Node of a VM that is powered off, so that
# its StatefulSet pods and volumes move. See docs/guides/failover.md before you turn it on.
failOverStoppedNodes: false

# Rules that keep a label on a Node while it can take pods. See docs/guides/label-rules.md.
labelRules: []
# Gives the worker role to control-plane nodes that accept ordinary pods.
labelControlPlaneAsWorker: false

# Where routegate runs: control-plane or prefer-workers. prefer-workers puts cloud credentials on workers.
placement: control-plane

# The URL at which the pod reaches the API server without kube-proxy or cluster
# DNS. It defaults to https://127.0.0.1:6443, and prefer-workers requires it.
# With hosted.enabled, this is the hosting cluster's API server, and defaults to the kubernetes Service.
apiServer: ""

# Each replica needs its own node, so use 1 if you have one control-plane node.
replicas: 2

# Whether updates and drains must leave one replica running: true, false or auto.
# With true, they never finish while a replica has no node to run on. So auto means true
# only if Helm sees a node for each replica, or hosted.enabled is set. Helm cannot tell under
# `helm template`, or if you set affinity or topologySpreadConstraints, so choose yourself then.
keepOneRunning: auto

# The leader lease and the HTTPS port. The defaults are:
#   in place of the vendor's manager  cloud-controller-manager and 10258
#   beside the vendor's manager       routegate and 10268
#   as a shadow                       routegate-shadow and 10278
leaseName: ""
port: null

# Run routegate in one cluster (the hosting cluster), and manage the nodes of another
# (the served cluster). See docs/guides/managed.md.
hosted:
  enabled: false
  # A Secret whose key holds the served cluster's kubeconfig.
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig
  # Where the lease is: hosting (in the release's namespace) or served.
  lease: hosting

monitoring:
  # serviceMonitor and alerts need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for the ServiceMonitor, the alerts and the dashboard, so that your Prometheus selects them.
  labels: {}
  # How often to scrape, such as 30s. Empty leaves it to Prometheus.
  interval: ""
  # Where the alerts' runbook_url points: a copy of docs/monitoring.md. Each alert
  # adds its own anchor. Empty means the project's own page.
  runbookURL: ""
  # Each alert fires when its value is above the threshold.
  thresholds:
    # RoutegateNodeGatedTooLong
    gatedSeconds: 300
    # RoutegateCloudReadsFailing
    readAgeSeconds: 120
    # RoutegateRouteTableFilling. Set it to 80% of your route quota.
    awsRoutes: 400
    gceRoutes: 160
    # RoutegateCloudThrottled
    throttledShare: 0.25

priorityClassName: system-cluster-critical
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# The name of every object. It defaults to the release's.
fullnameOverride: ""
# Added to every object and pod.
commonLabels: {}
podAnnotations: {}
podLabels: {}

serviceAccount:
  create: true
  # Defaults to the name of the other objects.
  name: ""
  annotations: {}
rbac:
  create: true

nodeSelector: {}
# A kind of affinity that you set here replaces the chart's own. The chart's nodeAffinity
# implements the placement, and keeps the pod on platforms that the image is built for.
affinity: {}
topologySpreadConstraints: []
# Added to the tolerations that the pod needs to start on a new cluster.
tolerations: []

# Merged over the chart's defaults: user and group 65532, the runtime's seccomp profile,
# no capabilities, no privilege escalation, and a read-only root file system.
podSecurityContext: {}
securityContext: {}

# More flags: see docs/reference/manager.md. The chart refuses
# --use-service-account-credentials and the probe's flags here.
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
