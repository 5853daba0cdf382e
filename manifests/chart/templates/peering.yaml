{{- if include "injector.hasPeering" . }}
{{- if and (include "injector.hasServers" .) (not (include "injector.hasTls" .)) }}
{{- fail "global.peering.enabled needs TLS on the servers' gRPC port, where peers connect; set global.tls.enabled" }}
{{- end }}
{{- $injector := include "injector.name" . }}
{{- $name := print $injector "-peering" }}
{{- $peering := include "injector.peering" . | fromYaml }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
rules:
  # In every namespace, so that a resource in the wrong one is told so, and can lose its finalizer.
  - apiGroups: [consul.hashicorp.com]
    resources: [peeringacceptors, peeringdialers]
    verbs: [list, watch, patch]
  - apiGroups: [consul.hashicorp.com]
    resources: [peeringacceptors/status, peeringdialers/status]
    verbs: [patch]
  # No peering is deleted while its CRD is being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [peeringacceptors.consul.hashicorp.com, peeringdialers.consul.hashicorp.com]
    verbs: [get]
  # While consul-k8s holds this Lease, peerings are left to it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [consul-controller-lock]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $injector }}
    namespace: {{ quote .Release.Namespace }}
{{- range $peering.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "injector.labels" (list $ "injector") | nindent 4 }}
rules:
  # By name, since the release's namespace also holds the bootstrap token and the CA's key.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $peering.secretNames }}
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "injector.labels" (list $ "injector") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $injector }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
