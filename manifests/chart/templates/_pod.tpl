{{- define "routegate.args" -}}
{{- $own := "/etc/routegate/kubeconfig" -}}
{{- with .Values -}}
- --cloud-provider={{ .cloud }}
{{- if .cloudConfig }}
- --cloud-config=/etc/routegate/cloud.conf
{{- else if .cloudConfigSecret }}
- --cloud-config=/etc/routegate-cloud/cloud.conf
{{- end }}
- {{ print "--cluster-name=" .clusterName | toYaml }}
{{- with .clusterCIDR }}
- --cluster-cidr={{ . }}
{{- end }}
{{- if not .configureRoutes }}
- --configure-cloud-routes=false
{{- end }}
{{- with include "routegate.allocator" $ }}
- --allocate-node-cidrs
- --cidr-allocator-type={{ . }}
{{- end }}
{{- if eq .mode "shadow" }}
- --shadow
{{- else if ne .mode "full" }}
- --controllers=route{{ if eq .mode "routes-and-lifecycle" }},cloud-node-lifecycle{{ end }}{{ if include "routegate.allocator" $ }},node-ipam-controller{{ end }}
{{- end }}
- --gate={{ .gate.mode }}
- --gate-taint-key={{ .gate.taintKey }}
- --gate-settle-delay={{ .gate.settleDelay }}
{{- with include "routegate.probeMode" $ }}
- --probe={{ . }}
- --probe-namespace={{ $.Values.probe.namespace }}
{{- end }}
{{- if .labelRules }}
- --label-rules-file=/etc/routegate/label-rules.yaml
{{- end }}
{{- if .failOverStoppedNodes }}
- --fail-over-stopped-nodes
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
{{- if and .extraArgs (eq .gate.mode "observe") }}
{{- /* A flag's last value wins, so the emergency exit works whatever extraArgs says. */}}
- --gate=observe
{{- end }}
{{- end -}}
{{- end -}}

{{/* What the manager's pod and the pod of `helm test` share, so that the test has the manager's credentials and network. */}}
{{- define "routegate.podSpec" -}}
serviceAccountName: {{ include "routegate.serviceAccountName" . }}
{{- if not .Values.hosted.enabled }}
# The pod network and cluster DNS may be waiting for this pod.
hostNetwork: true
dnsPolicy: Default
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with include "routegate.tolerations" . | trim }}
tolerations:
  {{- nindent 2 . }}
{{- end }}
securityContext:
  {{- $defaults := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $defaults (.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
volumes:
  - name: config
    configMap: {name: {{ include "routegate.name" . }}}
  {{- with .Values.cloudConfigSecret }}
  - name: cloud-config
    secret: {secretName: {{ quote . }}}
  {{- end }}
  {{- if .Values.hosted.enabled }}
  - name: served
    secret: {secretName: {{ quote .Values.hosted.kubeconfigSecret }}}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* What the containers of those two pods share. */}}
{{- define "routegate.container" -}}
image: {{ include "routegate.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- $env := .Values.env }}
{{- if and .Values.hosted.enabled (eq .Values.cloud "aws") }}
{{- /* The hosting node's identity must never stand in for a missing one. */}}
{{- $env = prepend $env (dict "name" "AWS_EC2_METADATA_DISABLED" "value" "true") }}
{{- end }}
{{- if include "routegate.probeMode" . }}
{{- $env = append $env (dict "name" "ROUTEGATE_PROBE_DAEMONSET" "value" "/etc/routegate/probe.yaml") }}
{{- end }}
{{- with $env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
  {{- mergeOverwrite $defaults (.Values.securityContext | default dict) | toYaml | nindent 2 }}
volumeMounts:
  - {name: config, mountPath: /etc/routegate, readOnly: true}
  {{- if .Values.cloudConfigSecret }}
  - {name: cloud-config, mountPath: /etc/routegate-cloud, readOnly: true}
  {{- end }}
  {{- if .Values.hosted.enabled }}
  - {name: served, mountPath: /etc/routegate-served, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "routegate.healthCheck" -}}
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

{{/* Each kind of affinity in the values replaces the chart's own of that kind. */}}
{{- define "routegate.affinity" -}}
{{- $affinity := include "routegate.defaultAffinity" . | fromYaml -}}
{{- range $kind, $terms := .Values.affinity }}{{ $_ := set $affinity $kind $terms }}{{ end -}}
{{- toYaml $affinity -}}
{{- end -}}

{{- define "routegate.defaultAffinity" -}}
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
{{- range regexFindAll `--gate-taint-key=\S+` (join " " .Values.extraArgs) -1 }}
- {key: {{ trimPrefix "--gate-taint-key=" . | quote }}, operator: Exists, effect: NoSchedule}
{{- end }}
- {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
- {key: routegate.io/pod-network-problem, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
- {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
- {key: node.cluster.x-k8s.io/uninitialized, operator: Exists, effect: NoSchedule}
- {key: node.cilium.io/agent-not-ready, operator: Exists}
{{- if .Values.failOverStoppedNodes }}
# The only node that is up may be one whose taint this pod has yet to lift.
- {key: node.kubernetes.io/out-of-service, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
{{- end }}
{{- end }}
{{- with .Values.tolerations }}
{{ toYaml . }}
{{- end }}
{{- end -}}
