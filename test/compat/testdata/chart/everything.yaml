cloud: gce
loadBalancers: vendor
mode: routes-and-lifecycle
clusterName: prod
clusterCIDR: 10.244.0.0/16,fd00:10::/56
cloudConfig: |
  [global]
  project-id = my-project
image:
  repository: registry.example/routegate
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
imagePullSecrets: [{name: registry}]
gate: {mode: observe, taintKey: example.com/unrouted, settleDelay: 1m30s}
labelRules:
  - {name: batch, label: example.com/batch=true, nodeSelector: pool=batch, tolerations: [{key: upgrading, operator: Exists}]}
  - {name: web, label: web, nodeSelector: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
labelControlPlaneAsWorker: true
placement: prefer-workers
apiServer: https://api.example:443
replicas: 3
keepOneRunning: true
leaseName: routes
port: 10300
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
  interval: 30s
  thresholds: {gatedSeconds: 600, readAgeSeconds: 300, awsRoutes: 40, gceRoutes: 200, throttledShare: 0.5}
priorityClassName: high
resources: {limits: {memory: 512Mi}}
serviceAccount: {name: ccm, annotations: {example.com/role: routegate}}
podAnnotations: {example.com/note: a}
podLabels: {team: net}
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
extraArgs: [--v=2]
env: [{name: HTTPS_PROXY, value: "http://proxy.example:3128"}]
extraVolumes: [{name: extra, secret: {secretName: extra}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
envFrom: [{secretRef: {name: proxy}}]
podCIDRs: cloud
commonLabels: {owner: platform}
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]
podSecurityContext: {runAsUser: 1000}
securityContext: {readOnlyRootFilesystem: false}
global: {}
