{{- include "routegate.validate" . -}}
{{- $hosted := .Values.hosted.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "routegate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # An extra pod would wait for the old one's host port.
      maxSurge: 0
      {{- /* The emergency exit must not wait for a replica that cannot start. */}}
      maxUnavailable: {{ ternary "100%" (include "routegate.maxUnavailable" .) (eq .Values.gate.mode "observe") }}
  selector:
    matchLabels:
      {{- include "routegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "routegate.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "routegate.podSpec" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      affinity:
        {{- include "routegate.affinity" . | nindent 8 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: routegate
          args:
            {{- include "routegate.args" . | nindent 12 }}
          {{- include "routegate.container" . | nindent 10 }}
          ports:
            - name: https
              containerPort: {{ include "routegate.port" . }}
              {{- if not $hosted }}
              hostPort: {{ include "routegate.port" . }}
              {{- end }}
          livenessProbe:
            {{- include "routegate.healthCheck" (dict "hosted" $hosted "path" "/healthz") | nindent 12 }}
            failureThreshold: 8
          readinessProbe:
            {{- include "routegate.healthCheck" (dict "hosted" $hosted "path" "/readyz") | nindent 12 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "routegate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ include "routegate.maxUnavailable" . }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "routegate.selector" . | nindent 6 }}
