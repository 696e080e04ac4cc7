{{/*
`helm upgrade --reuse-values` supplies no default for a value that the installed chart lacked.
So the templates write (.Values.rbac).create, which allows a missing parent, and have their own defaults.
*/}}

{{- define "routegate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-routegate" .Release.Name) (contains "routegate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "routegate.serviceAccountName" -}}
{{- (.Values.serviceAccount).name | default (include "routegate.name" .) -}}
{{- end -}}

{{- define "routegate.selector" -}}
app.kubernetes.io/name: routegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the chart's context, then any maps of further labels. No label displaces the selector's. */}}
{{- define "routegate.labels" -}}
{{- $labels := include "routegate.selector" (first .) | fromYaml -}}
{{- range append (rest .) (first .).Values.commonLabels | compact }}{{ $labels = merge $labels . }}{{ end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* The labels and name of an object in the release's namespace. */}}
{{- define "routegate.metadata" -}}
name: {{ include "routegate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "routegate.labels" (list .) | nindent 2 }}
{{- end -}}

{{/* Not empty when the vendor's manager (cloud-provider-aws or cloud-provider-gcp) keeps running. */}}
{{- define "routegate.besideVendor" -}}
{{- if or (ne .Values.mode "full") (eq .Values.loadBalancers "vendor") }}true{{ end -}}
{{- end -}}

{{/* Not empty when routegate sets the Nodes' pod CIDRs. */}}
{{- define "routegate.cloudCIDRs" -}}
{{- if eq (toString .Values.podCIDRs) "cloud" }}true{{ end -}}
{{- end -}}

{{/* Empty while the probe is off. YAML reads a bare off as false. Without routes there is no gate to probe for. */}}
{{- define "routegate.probeMode" -}}
{{- $mode := (.Values.probe).mode | default "off" -}}
{{- if and .Values.configureRoutes (ne $mode "off") }}{{ $mode }}{{ end -}}
{{- end -}}

{{- define "routegate.probeNamespace" -}}
{{- (.Values.probe).namespace | default "routegate-probe" -}}
{{- end -}}

{{/* Not empty when the lease is in the hosting cluster. */}}
{{- define "routegate.hostedLease" -}}
{{- if and .Values.hosted.enabled (eq .Values.hosted.lease "hosting") }}true{{ end -}}
{{- end -}}

{{/* A hosted lease is named after the release: one namespace may serve several clusters. */}}
{{- define "routegate.leaseName" -}}
{{- if .Values.leaseName }}{{ .Values.leaseName }}
{{- else if include "routegate.hostedLease" . }}{{ include "routegate.name" . }}
{{- else if include "routegate.besideVendor" . }}routegate
{{- else }}cloud-controller-manager{{ end -}}
{{- end -}}

{{- define "routegate.leaseNamespace" -}}
{{- if include "routegate.hostedLease" . }}{{ .Release.Namespace }}{{ else }}kube-system{{ end -}}
{{- end -}}

{{- define "routegate.port" -}}
{{- if .Values.port }}{{ int .Values.port }}{{ else if include "routegate.besideVendor" . }}10268{{ else }}10258{{ end -}}
{{- end -}}

{{- define "routegate.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* How many replicas an update or a drain may take at once. */}}
{{- define "routegate.maxUnavailable" -}}
{{- $keep := .Values.keepOneRunning -}}
{{- if eq (toString $keep) "auto" -}}
  {{- /* A replica that stays Pending uses up the one that may be unavailable. */ -}}
  {{- $countable := not (or .Values.affinity .Values.topologySpreadConstraints) -}}
  {{- $keep = or .Values.hosted.enabled (and $countable (ge (include "routegate.eligibleNodes" . | int) (max 2 .Values.replicas))) -}}
{{- end -}}
{{- if $keep }}1{{ else }}100%{{ end -}}
{{- end -}}

{{/* How many of the cluster's nodes could take the pod now. */}}
{{- define "routegate.eligibleNodes" -}}
{{- $platforms := .Files.Lines "files/platforms.txt" -}}
{{- $tolerations := include "routegate.tolerations" . | fromYamlArray -}}
{{- $count := 0 -}}
{{- range (lookup "v1" "Node" "" "").items -}}
  {{- $labels := .metadata.labels | default dict -}}
  {{- $fits := has (printf "%s/%s" (get $labels "kubernetes.io/os") (get $labels "kubernetes.io/arch")) $platforms -}}
  {{- if eq $.Values.placement "control-plane" -}}
    {{- $fits = and $fits (hasKey $labels "node-role.kubernetes.io/control-plane") -}}
  {{- end -}}
  {{- range $key, $value := $.Values.nodeSelector -}}
    {{- $fits = and $fits (hasKey $labels $key) (eq (get $labels $key) $value) -}}
  {{- end -}}
  {{- range $taint := .spec.taints -}}
    {{- $passes := eq $taint.effect "PreferNoSchedule" -}}
    {{- range $tolerations -}}
      {{- $key := has (get . "key") (list "" $taint.key) -}}
      {{- $effect := has (get . "effect") (list "" $taint.effect) -}}
      {{- $value := or (eq (get . "operator") "Exists") (eq (get . "value") (get $taint "value")) -}}
      {{- $passes = or $passes (and $key $effect $value) -}}
    {{- end -}}
    {{- $fits = and $fits $passes -}}
  {{- end -}}
  {{- if $fits }}{{ $count = add1 $count }}{{ end -}}
{{- end -}}
{{- $count -}}
{{- end -}}

{{/* What the schema cannot say with a remedy. */}}
{{- define "routegate.validate" -}}
{{- with .Values -}}
{{- if not .cloud }}{{ fail "cloud is not set: set it to aws or gce" }}{{ end -}}
{{- if and (eq .mode "full") (not .loadBalancers) -}}
  {{- fail "routegate makes no load balancers: set loadBalancers=vendor to keep the vendor's manager for them, or loadBalancers=none if the cluster has none" -}}
{{- end -}}
{{- if and .configureRoutes (not .clusterCIDR) }}{{ fail "clusterCIDR is not set: set it to the cluster's pod CIDR, such as 10.244.0.0/16" }}{{ end -}}
{{- if not .image.repository }}{{ fail "image.repository is not set: push an image with `make image IMAGE=<repository>`, and name it here" }}{{ end -}}
{{- if and .cloudConfig .cloudConfigSecret }}{{ fail "cloudConfig and cloudConfigSecret are both set: keep one" }}{{ end -}}
{{- if and (include "routegate.besideVendor" $) (not (include "routegate.hostedLease" $)) (eq .leaseName "cloud-controller-manager") -}}
  {{- fail "leaseName is the vendor's, so only one of the two managers would run: leave it empty" -}}
{{- end -}}
{{- if or (has "--use-service-account-credentials" .extraArgs) (has "--use-service-account-credentials=true" .extraArgs) -}}
  {{- fail "the chart's account may write to Nodes itself, and may not act as another: take --use-service-account-credentials out of extraArgs" -}}
{{- end -}}
{{- if regexMatch `(^| )--probe` (join " " .extraArgs) -}}
  {{- fail "the probe's flags must agree with its DaemonSet: take them out of extraArgs, and set probe.mode and probe.namespace" -}}
{{- end -}}
{{- if and (include "routegate.probeMode" $) (has (include "routegate.probeNamespace" $) (list "kube-system" $.Release.Namespace)) -}}
  {{- fail "the manager may patch every pod in probe.namespace: give the probe a namespace of its own" -}}
{{- end -}}
{{- if .hosted.enabled -}}
  {{- if not .hosted.kubeconfigSecret }}{{ fail "hosted.kubeconfigSecret is not set: name the Secret that holds the served cluster's kubeconfig" }}{{ end -}}
  {{- if not (or .cloudConfig .cloudConfigSecret) }}{{ fail "a hosted manager cannot discover its cluster from instance metadata: set cloudConfig or cloudConfigSecret" }}{{ end -}}
{{- else if and (eq .placement "prefer-workers") (not .apiServer) -}}
  {{- fail "a worker has no API server on loopback: set apiServer to the URL that the kubelets use" -}}
{{- end -}}
{{- end -}}
{{- end -}}
