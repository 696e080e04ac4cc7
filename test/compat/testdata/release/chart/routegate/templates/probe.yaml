{{- define "routegate.probe" -}}
{{- $probe := .Values.probe -}}
{{- $namespace := include "routegate.probeNamespace" . -}}
{{- $selector := dict "app.kubernetes.io/name" "routegate-probe" -}}
{{- $labels := merge (dict) $selector (include "routegate.labels" (list .) | fromYaml) | toYaml -}}
{{- if ne (toString $probe.createNamespace) "false" -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- merge (dict "pod-security.kubernetes.io/enforce" "restricted") (fromYaml $labels) | toYaml | nindent 4 }}
{{- end }}
---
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
      {{- toYaml $selector | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- nindent 8 $labels }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      dnsPolicy: Default
      {{- with ternary $probe.priorityClassName "system-node-critical" (hasKey $probe "priorityClassName") }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with include "routegate.imagePullSecrets" . | trim }}
      imagePullSecrets:
        {{- nindent 8 . }}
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
              {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          {{- $image := $probe.image | default dict }}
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
{{- if ne (toString (.Values.rbac).create) "false" }}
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
  {{- /* This is the account that docs/managed.md makes in the served cluster. */}}
  - {kind: ServiceAccount, name: {{ (.Values.serviceAccount).name | default .Values.fullnameOverride | default "routegate" }}, namespace: kube-system}
  {{- else }}
  - {kind: ServiceAccount, name: {{ include "routegate.serviceAccountName" . }}, namespace: {{ quote .Release.Namespace }}}
  {{- end }}
{{- end }}
{{- end -}}

{{- if include "routegate.probeMode" . }}
{{- if .Values.hosted.enabled }}
# The probe runs in the served cluster. Apply this ConfigMap's manifest there.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "routegate.name" . }}-probe
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "routegate.labels" (list .) | nindent 4 }}
data:
  manifest: |
    {{- include "routegate.probe" . | trim | nindent 4 }}
{{- else }}
{{ include "routegate.probe" . }}
{{- end }}
{{- end }}
