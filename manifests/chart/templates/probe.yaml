{{- if and (include "routegate.probeMode" .) .Values.hosted.enabled }}
# What the probe needs in the served cluster. The identity that docs/guides/managed.md makes there includes it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "routegate.name" . }}-probe
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "routegate.labels" (list .) | nindent 4 }}
data:
  manifest: |
    {{- include "routegate.probeSupport" . | trim | nindent 4 }}
{{- end }}
