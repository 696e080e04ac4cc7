{{- $name := include "routegate.name" . -}}
{{- $hosted := .Values.hosted.enabled -}}
{{- /* A hosting cluster may have a release of one name in many namespaces. */ -}}
{{- $clusterRole := ternary (printf "%s:%s" .Release.Namespace $name) $name $hosted -}}
{{- $leaseNamespace := include "routegate.leaseNamespace" . -}}
{{- $subject := printf "{kind: ServiceAccount, name: %s, namespace: %q}" (include "routegate.serviceAccountName" .) .Release.Namespace -}}
{{- $labels := include "routegate.labels" (list .) -}}
{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "routegate.serviceAccountName" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- nindent 4 $labels }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- nindent 4 $labels }}
rules:
  {{- if and (not $hosted) (eq .Values.mode "shadow") }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  {{- else if not $hosted }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch{{ if ne .Values.mode "routes-only" }}, delete{{ end }}]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- end }}
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- nindent 4 $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $clusterRole }}}
subjects:
  - {{ $subject }}
{{- if or (not $hosted) (include "routegate.hostedLease" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $leaseNamespace }}
  labels:
    {{- nindent 4 $labels }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "routegate.leaseName" . }}]
    verbs: [get, update]
  {{- if not $hosted }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $leaseNamespace }}
  labels:
    {{- nindent 4 $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {{ $subject }}
{{- end }}
{{- end }}
{{- if and (include "routegate.probeMode" .) (not $hosted) }}
{{- include "routegate.probeSupport" . }}
{{- end }}
