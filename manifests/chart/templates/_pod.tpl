{{- define "routegate.args" -}}
{{- $own := "/etc/routegate/kubeconfig" -}}
{{- with .Values -}}
- --cloud-provider={{ .cloud }}
{{- if .cloudConfig }}
- --cloud-config=/etc/routegate/cloud.conf
{{- else if .cloudConfigSecret }}
- --cloud-config=/etc/routegate-cloud/cloud.conf
{{- end }}
- --cluster-name={{ .clusterName }}
{{- with .clusterCIDR }}
- --cluster-cidr={{ . }}
{{- end }}
{{- if not .configureRoutes }}
- --configure-cloud-routes=false
{{- end }}
{{- if eq .mode "routes-only" }}
- --controllers=route
{{- else if eq .mode "routes-and-lifecycle" }}
- --controllers=route,cloud-node-lifecycle
{{- end }}
- --gate={{ .gate.mode }}
- --gate-taint-key={{ .gate.taintKey }}
- --gate-settle-delay={{ .gate.settleDelay }}
{{- if .labelRules }}
- --label-rules-file=/etc/routegate/label-rules.yaml
{{- end }}
{{- if .labelControlPlaneAsWorker }}
- --label-control-plane-as-worker
{{- end }}
{{- if .hosted.enabled }}
- --kubeconfig=/etc/routegate-served/{{ .hosted.kubeconfigKey }}
- --authentication-skip-lookup
{{- else }}
- --kubeconfig={{ $own }}
{{- end }}
- --authentication-kubeconfig={{ $own }}
- --authorization-kubeconfig={{ $own }}
{{- if include "routegate.hostedLease" $ }}
- --leader-elect-kubeconfig={{ $own }}
{{- end }}
- --leader-elect-resource-namespace={{ include "routegate.leaseNamespace" $ }}
- --leader-elect-resource-name={{ include "routegate.leaseName" $ }}
- --secure-port={{ include "routegate.port" $ }}
{{- with .extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end -}}
{{- end -}}

{{- define "routegate.probe" -}}
httpGet:
  {{- if not .hosted }}
  # An uninitialised node may have no address yet, and then nor has the pod.
  host: 127.0.0.1
  {{- end }}
  port: https
  path: {{ .path }}
  scheme: HTTPS
timeoutSeconds: 5
{{- end -}}

{{- define "routegate.affinity" -}}
{{- $placement := ternary "" .Values.placement .Values.hosted.enabled -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      {{- range .Files.Lines "files/platforms.txt" | compact }}
      - matchExpressions:
          - {key: kubernetes.io/os, operator: In, values: [{{ dir . }}]}
          - {key: kubernetes.io/arch, operator: In, values: [{{ base . }}]}
          {{- if eq $placement "control-plane" }}
          - {key: node-role.kubernetes.io/control-plane, operator: Exists}
          {{- end }}
      {{- end }}
  {{- if eq $placement "prefer-workers" }}
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      preference:
        matchExpressions:
          - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  {{- end }}
{{- /* On the host network the port already keeps replicas apart. */}}
{{- if .Values.hosted.enabled }}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "routegate.selector" . | nindent 12 }}
{{- end }}
{{- end -}}

{{- define "routegate.tolerations" -}}
{{- if not .Values.hosted.enabled }}
# Each of these can be on every node until this pod has run.
- {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
- {key: {{ .Values.gate.taintKey }}, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
- {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
- {key: node.cluster.x-k8s.io/uninitialized, operator: Exists, effect: NoSchedule}
- {key: node.cilium.io/agent-not-ready, operator: Exists}
{{- end }}
{{- with .Values.extraTolerations }}
{{ toYaml . }}
{{- end }}
{{- end -}}
