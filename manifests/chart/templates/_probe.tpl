{{- define "routegate.probeLabels" -}}
{{- merge (dict "app.kubernetes.io/name" "routegate-probe") (include "routegate.labels" (list .) | fromYaml) | toYaml -}}
{{- end -}}

{{/* The manager reads this from its ConfigMap and creates it, so that `helm --wait` never waits for a pod on every node. */}}
{{- define "routegate.probeDaemonSet" -}}
{{- $probe := .Values.probe -}}
{{- $namespace := $probe.namespace -}}
{{- $labels := include "routegate.probeLabels" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  # The manager knows the probe's pods by this name.
  name: routegate-probe
  namespace: {{ quote $namespace }}
  labels:
    {{- nindent 4 $labels }}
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
        {{- nindent 8 $labels }}
    spec:
      serviceAccountName: routegate-probe
      automountServiceAccountToken: false
      enableServiceLinks: false
      dnsPolicy: Default
      priorityClassName: {{ $probe.priorityClassName | default $namespace | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Files.Lines "files/platforms.txt" | compact }}
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: In, values: [{{ dir . }}]}
                  - {key: kubernetes.io/arch, operator: In, values: [{{ base . }}]}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
              {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          {{- $image := $probe.image }}
          image: {{ $image.repository | default (printf "%s-probe" .Values.image.repository) }}
            {{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Values.image.tag | default .Chart.AppVersion }}{{ end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
            {{- $probe.resources | default (fromYaml "{requests: {cpu: 1m, memory: 16Mi}, limits: {memory: 32Mi}}") | toYaml | nindent 12 }}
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
{{- end -}}

{{/* What that DaemonSet needs in the served cluster. */}}
{{- define "routegate.probeSupport" -}}
{{- $probe := .Values.probe -}}
{{- $namespace := $probe.namespace -}}
{{- $labels := include "routegate.probeLabels" . -}}
{{- if $probe.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- merge (dict "pod-security.kubernetes.io/enforce" "restricted") (fromYaml $labels) | toYaml | nindent 4 }}
  annotations:
    # A pod on a dead node would keep it terminating, and the chart could not be installed again until that ended.
    helm.sh/resource-policy: keep
{{- else if .Values.rbac.create }}
{{- with lookup "v1" "Namespace" "" $namespace }}
{{- if ne (dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "" .) "restricted" }}
{{- fail (printf "routegate may create DaemonSets in the namespace %s, so that namespace must allow no privileged pod. Run: kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=restricted" $namespace $namespace) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $probe.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- nindent 4 $labels }}
description: The routegate probe is scheduled early and evicted late, and never takes another pod's place.
value: 1000000000
preemptionPolicy: Never
{{- end }}
---
# It has no rights and no token. It owns the DaemonSet, which therefore goes when it does.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: routegate-probe
  namespace: {{ quote $namespace }}
  labels:
    {{- nindent 4 $labels }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: routegate-probe
  namespace: {{ quote $namespace }}
  labels:
    {{- nindent 4 $labels }}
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
  name: routegate-probe
  namespace: {{ quote $namespace }}
  labels:
    {{- nindent 4 $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: routegate-probe}
subjects:
  {{- if .Values.hosted.enabled }}
  {{- /* This is the account that docs/guides/managed.md makes in the served cluster. */}}
  - {kind: ServiceAccount, name: {{ .Values.serviceAccount.name | default .Values.fullnameOverride | default "routegate" }}, namespace: kube-system}
  {{- else }}
  - {kind: ServiceAccount, name: {{ include "routegate.serviceAccountName" . }}, namespace: {{ quote .Release.Namespace }}}
  {{- end }}
{{- end }}
{{- end -}}
