{{- if include "injector.hasAclJob" . }}
{{- $name := include "injector.name" . }}
{{- $bootstrap := include "injector.bootstrapToken" . | fromYaml }}
{{- $elsewhere := not (has $bootstrap.namespace (list "" .Release.Namespace)) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "injector.metadata" (list . "acl-init" "-acl-init") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-acl-init
  labels:
    {{- include "injector.labels" (list . "acl-init") | nindent 4 }}
rules:
  # Its UID is the cluster id.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
{{ include "injector.binding" (list . "acl-init" "-acl-init" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "injector.metadata" (list . "acl-init" "-acl-init") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-acl-token{{ if not $elsewhere }}, {{ quote $bootstrap.secretName }}{{ end }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-auth-method]
    verbs: [get]
---
{{ include "injector.binding" (list . "acl-init" "-acl-init" "Role") }}
{{- if $elsewhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-acl-init
  namespace: {{ quote $bootstrap.namespace }}
  labels:
    {{- include "injector.labels" (list . "acl-init") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote $bootstrap.secretName }}]
    verbs: [get, update]
---
{{- $binding := include "injector.binding" (list . "acl-init" "-acl-init" "Role") | fromYaml }}
{{ mergeOverwrite $binding (dict "metadata" (dict "namespace" $bootstrap.namespace)) | toYaml }}
{{- end }}
{{- if include "injector.enabled" . }}
---
# Consul checks pods' tokens as this account. It cannot renew a token, so it gets one that does not expire.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "injector.metadata" (list . "auth-method" "-auth-method") | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "injector.metadata" (list . "auth-method" "-auth-method") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-auth-method
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-auth-method
  labels:
    {{- include "injector.labels" (list . "auth-method") | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
---
{{ include "injector.binding" (list . "auth-method" "-auth-method" "ClusterRole") }}
{{- end }}
{{- end }}
