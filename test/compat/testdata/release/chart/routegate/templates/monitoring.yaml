{{- define "routegate.monitoringMetadata" -}}
name: {{ include "routegate.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "routegate.labels" (list . .Values.monitoring.labels) | nindent 2 }}
{{- end -}}

{{/* files/alerts.yaml is also a plain rule file, so each threshold is found by the text before it. */}}
{{- define "routegate.alerts" -}}
{{- $before := dict
  "gatedSeconds" `routegate_oldest_gated_node_age_seconds)`
  "readAgeSeconds" `routegate_last_good_read_timestamp_seconds)`
  "awsRoutes" `routegate_routes{table=~"rtb-.*"})`
  "gceRoutes" `routegate_routes{table!~"rtb-.*"})`
  "throttledShare" `rate(routegate_cloud_calls_total[5m]))` -}}
{{- $alerts := .Files.Get "files/alerts.yaml" -}}
{{- range $name, $threshold := .Values.monitoring.thresholds -}}
  {{- $alerts = regexReplaceAll (printf `(%s > )[0-9.]+` (get $before $name | regexQuoteMeta)) $alerts (printf "${1}%v" $threshold) -}}
{{- end -}}
{{- trim $alerts -}}
{{- end -}}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "routegate.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "routegate.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ include "routegate.port" . }}, targetPort: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "routegate.monitoringMetadata" . | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "routegate.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      {{- with .Values.monitoring.interval }}
      interval: {{ . }}
      {{- end }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # The serving certificate is self-signed at each start.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "routegate.monitoringMetadata" . | nindent 2 }}
spec:
  {{- include "routegate.alerts" . | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "routegate.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "routegate.labels" (list . .Values.monitoring.labels (dict "grafana_dashboard" "1")) | nindent 4 }}
data:
  routegate.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
