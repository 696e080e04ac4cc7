{{- /* Under the manager's own name, the Service and the disruption budget would count this pod as a replica. */ -}}
{{- $labels := include "routegate.labels" (list . .Values.podLabels) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/name" "routegate-check" -}}
# `helm test` runs this pod.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "routegate.name" . }}-check
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    {{- /* helm uninstall removes no hook. An earlier Helm would delete the pod before --logs has read it. */}}
    {{- if semverCompare ">=4.2.0-0" .Capabilities.HelmVersion.Version }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    {{- end }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- include "routegate.podSpec" . | nindent 2 }}
  restartPolicy: Never
  affinity:
    {{- /* A rule that keeps the replicas apart would leave no node for this pod. */}}
    {{- pick (include "routegate.affinity" . | fromYaml) "nodeAffinity" | toYaml | nindent 4 }}
  containers:
    - name: check
      args:
        {{- if .Values.selftest }}
        - selftest
        - --yes
        {{- else }}
        - check
        {{- end }}
        {{- include "routegate.args" . | nindent 8 }}
      {{- include "routegate.container" . | nindent 6 }}
