{{/* Not empty if pods are injected. As in consul-k8s, "-" follows global.enabled, which is true unless set. */}}
{{- define "injector.enabled" -}}
{{- $enabled := .Values.connectInject.enabled }}
{{- if eq (toString $enabled) "-" }}{{ $enabled = dig "enabled" true (include "injector.global" . | fromJson) }}{{ end }}
{{- if $enabled }}true{{ end }}
{{- end }}

{{/* Not empty if the injector's Deployment is installed: for the mesh, for catalog sync, or for both. */}}
{{- define "injector.runs" -}}
{{ or (include "injector.enabled" .) (include "injector.syncs" .) }}
{{- end }}

{{/* Short enough for the longest suffix within a CronJob's 52 characters. */}}
{{- define "injector.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 43 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "injector.selector" -}}
app.kubernetes.io/name: consul-injector
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component). The last label keeps our own pods and workloads away from our webhook. */}}
{{- define "injector.labels" -}}
{{ include "injector.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
consul-injector/control-plane: "true"
{{- end }}

{{/* The name, namespace and labels of an object. Takes (list $ component nameSuffix). */}}
{{- define "injector.metadata" -}}
name: {{ include "injector.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "injector.labels" (initial .) | nindent 2 }}
{{- end }}

{{/*
Takes {registry, repository, tag, digest}. CRI-O may refuse a name with no registry, so the default repositories get one.
Ours is published nowhere, and localhost keeps a node from pulling someone else's image of that name.
*/}}
{{- define "injector.imageReference" -}}
{{- $registries := dict "consul-injector" "localhost" "hashicorp/consul" "docker.io" "hashicorp/consul-dataplane" "docker.io" -}}
{{ with default (get $registries .repository) .registry }}{{ . }}/{{ end }}{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "injector.image" -}}
{{- $image := merge (dict "tag" (default .Chart.AppVersion .Values.image.tag)) .Values.image -}}
{{- default (include "injector.imageReference" $image) .Values.connectInject.image -}}
{{- end }}

{{- define "injector.proxyImage" -}}
{{- include "injector.imageReference" (merge (deepCopy .Values.proxy.image) (get .Values.proxy.defaultImages .Values.proxy.kind)) -}}
{{- end }}

{{- define "injector.certificateSecret" -}}
{{- $name := include "injector.name" . -}}
{{- if eq .Values.certificates.mode "self-managed" }}{{ $name }}-tls
{{- else if eq .Values.certificates.mode "cert-manager" }}{{ $name }}-serving
{{- else }}{{ required "certificates.mode is secret, so set certificates.secretName" .Values.certificates.secretName }}
{{- end }}
{{- end }}

{{/* Binds a role to the service account of the same name. Takes (list $ component nameSuffix Role|ClusterRole). */}}
{{- define "injector.binding" -}}
{{- $name := print (include "injector.name" (first .)) (index . 2) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ last . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq (last .) "Role" }}
  namespace: {{ quote (first .).Release.Namespace }}
  {{- end }}
  labels:
    {{- include "injector.labels" (slice . 0 2) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ last . }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote (first .).Release.Namespace }}
{{- end }}
