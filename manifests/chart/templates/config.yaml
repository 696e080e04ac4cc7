{{- $server := .Values.apiServer | default (ternary "https://kubernetes.default.svc" "https://127.0.0.1:6443" .Values.hosted.enabled) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "routegate.metadata" . | nindent 2 }}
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
          server: {{ $server }}
          {{- if regexMatch `^https://(127\.0\.0\.1|localhost|\[::1\])(:|/|$)` $server }}
          tls-server-name: kubernetes.default.svc
          {{- end }}
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
  {{- with .Values.cloudConfig }}
  cloud.conf: {{ quote . }}
  {{- end }}
  {{- with .Values.labelRules }}
  label-rules.yaml: |
    {{- dict "rules" . | toYaml | nindent 4 }}
  {{- end }}
  {{- if include "routegate.probeMode" . }}
  probe.yaml: |
    {{- include "routegate.probeDaemonSet" . | trim | nindent 4 }}
  {{- end }}
