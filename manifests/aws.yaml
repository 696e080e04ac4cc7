# Generated from the chart by `make generate`. DO NOT EDIT.
# routegate on aws, in place of the vendor's manager, with no load balancers.
# In your copy, set the image, --cluster-name and --cluster-cidr: see docs/getting-started/install.md.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "routegate-probe"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate-probe
description: The routegate probe is scheduled early and evicted late, and never takes another pod's place.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: v1
kind: Namespace
metadata:
  name: "routegate-probe"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate-probe
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # A pod on a dead node would keep it terminating, and the chart could not be installed again until that ended.
    helm.sh/resource-policy: keep
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
spec:
  maxUnavailable: 100%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: routegate
      app.kubernetes.io/instance: "routegate"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
---
# It has no rights and no token. It owns the DaemonSet, which therefore goes when it does.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: routegate-probe
  namespace: "routegate-probe"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate-probe
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
data:
  # The pod's own identity, at an address that needs no kube-proxy.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: pod
    contexts:
      - name: pod
        context: {cluster: pod, user: pod}
    clusters:
      - name: pod
        cluster:
          server: https://127.0.0.1:6443
          tls-server-name: kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
  probe.yaml: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      # The manager knows the probe's pods by this name.
      name: routegate-probe
      namespace: "routegate-probe"
      labels:
        app.kubernetes.io/instance: routegate
        app.kubernetes.io/name: routegate-probe
    spec:
      selector:
        matchLabels:
          app.kubernetes.io/name: routegate-probe
      updateStrategy:
        # A probe on a dead or cut-off node counts as unavailable, and a few of those must not stall an update.
        rollingUpdate: {maxUnavailable: 50%}
      template:
        metadata:
          labels:
            app.kubernetes.io/instance: routegate
            app.kubernetes.io/name: routegate-probe
        spec:
          serviceAccountName: routegate-probe
          automountServiceAccountToken: false
          enableServiceLinks: false
          dnsPolicy: Default
          priorityClassName: "routegate-probe"
          tolerations:
            - operator: Exists
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: kubernetes.io/os, operator: In, values: [linux]}
                      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
                      - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                      - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - matchExpressions:
                      - {key: kubernetes.io/os, operator: In, values: [linux]}
                      - {key: kubernetes.io/arch, operator: In, values: [arm64]}
                      - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                      - {key: type, operator: NotIn, values: [virtual-kubelet]}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: probe
              image: registry.example/routegate-probe:v0.2.0
              imagePullPolicy: IfNotPresent
              args: ["--pod-uid=$(POD_UID)"]
              env:
                - name: POD_UID
                  valueFrom: {fieldRef: {fieldPath: metadata.uid}}
                # Go's memory would otherwise grow with the node's CPUs.
                - {name: GOMAXPROCS, value: "1"}
              ports:
                - {name: probe, containerPort: 10269}
              # The port closes while a call fails, which tells the manager to read the log.
              readinessProbe:
                tcpSocket: {port: 10270}
                periodSeconds: 3
                failureThreshold: 1
              resources:
                limits:
                  memory: 32Mi
                requests:
                  cpu: 1m
                  memory: 16Mi
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: challenge, mountPath: /etc/routegate-probe, readOnly: true}
          volumes:
            - name: challenge
              downwardAPI:
                items:
                  - path: challenge
                    fieldRef: {fieldPath: "metadata.annotations['routegate.io/probe-challenge']"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: routegate
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: routegate
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "routegate"}
subjects:
  - {kind: ServiceAccount, name: routegate, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cloud-controller-manager]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: routegate-probe
  namespace: "routegate-probe"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate-probe
rules:
  # The manager sends a challenge in an annotation, and reads the result in the log.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # RBAC cannot limit a create to one name.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [routegate-probe]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [routegate-probe]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: routegate}
subjects:
  - {kind: ServiceAccount, name: routegate, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: routegate-probe
  namespace: "routegate-probe"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate-probe
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: routegate-probe}
subjects:
  - {kind: ServiceAccount, name: routegate, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: routegate
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: routegate
    app.kubernetes.io/name: routegate
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # An extra pod would wait for the old one's host port.
      maxSurge: 0
      maxUnavailable: 100%
  selector:
    matchLabels:
      app.kubernetes.io/name: routegate
      app.kubernetes.io/instance: "routegate"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: routegate
        app.kubernetes.io/name: routegate
      annotations:
        checksum/config: 489cabc7d516f1684ad9fe21e82e8646666cd3c1502d7a1846e4c8853197ca73
    spec:
      serviceAccountName: routegate
      # The pod network and cluster DNS may be waiting for this pod.
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        # Each of these can be on every node until this pod has run.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
        - {key: routegate.io/route-pending, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
        - {key: routegate.io/pod-network-problem, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists, effect: NoSchedule}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: config
          configMap: {name: routegate}
      priorityClassName: system-cluster-critical
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/os
                operator: In
                values:
                - linux
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            - matchExpressions:
              - key: kubernetes.io/os
                operator: In
                values:
                - linux
              - key: kubernetes.io/arch
                operator: In
                values:
                - arm64
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      containers:
        - name: routegate
          args:
            - --cloud-provider=aws
            - --cluster-name=kubernetes
            - --cluster-cidr=10.244.0.0/16
            - --gate=enforce
            - --gate-taint-key=routegate.io/route-pending
            - --gate-settle-delay=0s
            - --probe=auto
            - --probe-namespace=routegate-probe
            - --kubeconfig=/etc/routegate/kubeconfig
            - --authentication-kubeconfig=/etc/routegate/kubeconfig
            - --authorization-kubeconfig=/etc/routegate/kubeconfig
            - --leader-elect-resource-namespace=kube-system
            - --leader-elect-resource-name=cloud-controller-manager
            - --secure-port=10258
          image: registry.example/routegate:v0.2.0
          imagePullPolicy: IfNotPresent
          env:
            - name: ROUTEGATE_PROBE_DAEMONSET
              value: /etc/routegate/probe.yaml
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/routegate, readOnly: true}
          ports:
            - name: https
              containerPort: 10258
              hostPort: 10258
          livenessProbe:
            httpGet:
              # An uninitialised node may have no address yet, and then nor has the pod.
              host: 127.0.0.1
              port: https
              path: /healthz
              scheme: HTTPS
            timeoutSeconds: 5
            failureThreshold: 8
          readinessProbe:
            httpGet:
              # An uninitialised node may have no address yet, and then nor has the pod.
              host: 127.0.0.1
              port: https
              path: /readyz
              scheme: HTTPS
            timeoutSeconds: 5
