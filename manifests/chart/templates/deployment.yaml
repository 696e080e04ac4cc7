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
        {{- include "routegate.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "routegate.name" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if not $hosted }}
      # The pod network and cluster DNS may be waiting for this pod.
      hostNetwork: true
      dnsPolicy: Default
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- include "routegate.affinity" . | nindent 8 }}
      {{- with include "routegate.tolerations" . | trim }}
      tolerations:
        {{- nindent 8 . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: routegate
          image: {{ include "routegate.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "routegate.args" . | nindent 12 }}
          {{- $env := .Values.env }}
          {{- if and $hosted (eq .Values.cloud "aws") }}
          {{- /* The hosting node's identity must never stand in for a missing one. */}}
          {{- $env = prepend $env (dict "name" "AWS_EC2_METADATA_DISABLED" "value" "true") }}
          {{- end }}
          {{- with $env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: {{ include "routegate.port" . }}
              {{- if not $hosted }}
              hostPort: {{ include "routegate.port" . }}
              {{- end }}
          livenessProbe:
            {{- include "routegate.probe" (dict "hosted" $hosted "path" "/healthz") | nindent 12 }}
            failureThreshold: 8
          readinessProbe:
            {{- include "routegate.probe" (dict "hosted" $hosted "path" "/readyz") | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/routegate, readOnly: true}
            {{- if .Values.cloudConfigSecret }}
            - {name: cloud-config, mountPath: /etc/routegate-cloud, readOnly: true}
            {{- end }}
            {{- if $hosted }}
            - {name: served, mountPath: /etc/routegate-served, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "routegate.name" . }}}
        {{- with .Values.cloudConfigSecret }}
        - name: cloud-config
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $hosted }}
        - name: served
          secret: {secretName: {{ quote .Values.hosted.kubeconfigSecret }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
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
