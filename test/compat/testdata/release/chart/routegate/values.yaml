# Required: aws or gce.
cloud: ""

# Required in the full mode. routegate makes no load balancers, so choose:
#   vendor  the vendor's manager (cloud-provider-aws or cloud-provider-gcp) stays for them (recommended)
#   none    the cluster has no Services of type LoadBalancer
loadBalancers: ""

# What routegate does:
#   full                  node initialisation, node lifecycle and routes
#   routes-only           routes; the vendor's manager does the rest
#   routes-and-lifecycle  routes and node lifecycle; the vendor's manager does the rest
mode: full

# The same values as the vendor's manager has. The CIDR is required while
# routes are on; a dual-stack cluster has two, separated by a comma.
clusterName: kubernetes
clusterCIDR: ""

# Where a Node's pod CIDRs come from:
#   cluster  something else sets them, usually kube-controller-manager
#   cloud    routegate copies the VM's own range: an alias or IPv6 range on GCE,
#            a delegated IPv6 prefix on AWS. Such a node needs no route.
podCIDRs: cluster

# False for an overlay network: no routes, and no gate.
configureRoutes: true

# The vendor's INI cloud config: inline, or as the key cloud.conf of a Secret.
cloudConfig: ""
cloudConfigSecret: ""

image:
  # Required. No image is published: push your own with `make image`.
  repository: ""
  # Defaults to the chart's appVersion. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. The same as imagePullSecrets, in short.
  pullSecrets: []
imagePullSecrets: []

gate:
  # observe is the emergency exit: it releases every node and gates none,
  # whatever extraArgs says.
  mode: enforce
  taintKey: routegate.io/route-pending
  settleDelay: 0s

# Tests traffic between pods before a node opens. See docs/probe.md.
probe:
  # off, observe (events and metrics only) or enforce (the gate waits for a pass).
  mode: "off"
  # The manager may patch every pod here, so keep other pods out of it.
  namespace: routegate-probe
  createNamespace: true
  image:
    # These default to <image.repository>-probe and the manager's tag.
    repository: ""
    tag: ""
    digest: ""
  priorityClassName: system-node-critical
  # Defaults to requests of 1m and 16Mi, and a limit of 32Mi.
  resources: {}

# Labels that follow a node's state. See docs/label-rules.md.
labelRules: []
labelControlPlaneAsWorker: false

# control-plane, or prefer-workers, which puts cloud credentials on workers.
placement: control-plane

# The URL at which the pod reaches the API server without kube-proxy or cluster
# DNS. It defaults to https://127.0.0.1:6443, and prefer-workers requires it.
# With hosted.enabled it is the hosting cluster's, and defaults to its Service.
apiServer: ""

replicas: 2

# Whether updates and drains must leave one replica running. They could then
# never finish while a replica has no node, so auto says yes only when Helm
# sees a node for each, or the pod is hosted. Helm cannot tell under
# `helm template`, or with your own affinity or topologySpreadConstraints.
keepOneRunning: auto

# These default to the vendor's (cloud-controller-manager, 10258) when routegate
# replaces it, and to routegate and 10268 when it runs beside it.
leaseName: ""
port: null

# Run in another cluster than the one that is served.
hosted:
  enabled: false
  # A Secret whose key holds the served cluster's kubeconfig.
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig
  # Where the lease is: hosting (in the release's namespace) or served.
  lease: hosting

monitoring:
  # The first two need the Prometheus operator's resource types.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for your Prometheus to select them by.
  labels: {}
  # How often to scrape, such as 30s. Empty leaves it to Prometheus.
  interval: ""
  # The alerts fire above these.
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
# The same as serviceAccount.annotations, which wins where both set a key.
serviceAccountAnnotations: {}
rbac:
  create: true

nodeSelector: {}
# Each kind that you set (nodeAffinity, say) replaces the chart's own, which
# holds the placement and the platforms that the image is built for.
affinity: {}
topologySpreadConstraints: []
# Both are added to the tolerations that the pod needs to start on a new cluster.
tolerations: []
extraTolerations: []

# Merged over the chart's: user and group 65532, the runtime's seccomp profile,
# no capabilities or privilege escalation, and a read-only root.
podSecurityContext: {}
securityContext: {}

extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
