{{/* What the parts of Consul that this chart runs have in common. They take consul-k8s's names and labels. */}}

{{/* Not empty if the chart runs Consul's servers. The development Consul does not count. */}}
{{- define "injector.hasServers" -}}
{{- $values := include "injector.values" . | fromJson }}
{{- include "injector.isOn" (list $values.server.enabled $values.global.enabled) }}
{{- end }}

{{/* Not empty if externalServers names the servers. */}}
{{- define "injector.hasExternalServers" -}}
{{- if (.Values.externalServers).enabled }}true{{ end }}
{{- end }}

{{- define "injector.hasTls" -}}
{{- if (include "injector.global" . | fromJson).tls.enabled }}true{{ end }}
{{- end }}

{{/* The label `app`. */}}
{{- define "injector.consulName" -}}
{{ default "consul" .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The label `release`. Adopted servers keep that of consul-k8s's release. */}}
{{- define "injector.consulRelease" -}}
{{ default .Release.Name (include "injector.global" . | fromJson).releaseLabel }}
{{- end }}

{{/* The start of each object's name. global.name wins, as fullnameOverride also names the injector of an adopting release. */}}
{{- define "injector.consulFullname" -}}
{{- $byRelease := printf "%s-%s" (include "injector.consulRelease" .) (include "injector.consulName" .) -}}
{{ coalesce (include "injector.global" . | fromJson).name .Values.fullnameOverride $byRelease | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* For values that are templates, such as server.affinity, which call these by consul-k8s's names. */}}
{{- define "consul.name" -}}{{ include "injector.consulName" . }}{{- end }}
{{- define "consul.fullname" -}}{{ include "injector.consulFullname" . }}{{- end }}

{{/* Takes (list $ component). */}}
{{- define "injector.consulSelector" -}}
app: {{ include "injector.consulName" (first .) | quote }}
release: {{ include "injector.consulRelease" (first .) | quote }}
component: {{ last . }}
{{- end }}

{{/* Takes (list $ component). There is no version, as upgrading the injector must not restart Consul. */}}
{{- define "injector.consulLabels" -}}
{{- $fixed := merge (include "injector.consulSelector" . | fromYaml) (dict "chart" "consul-helm" "consul-injector/control-plane" "true") }}
{{- $given := default dict (include "injector.global" (first .) | fromJson).extraLabels }}
{{- merge $fixed $given (include "injector.selector" . | fromYaml) | toYaml }}
{{- end }}

{{/* The name, namespace and labels of an object. Takes (list $ component nameSuffix). */}}
{{- define "injector.consulMetadata" -}}
name: {{ include "injector.consulFullname" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "injector.consulLabels" (initial .) | nindent 2 }}
{{- end }}

{{/* An agent's image. Takes (list $ override). */}}
{{- define "injector.consulImage" -}}
{{- $image := coalesce (last .) (include "injector.values" (first .) | fromJson).global.image | required "global.image is empty; name Consul's image" | trimAll "\"" -}}
{{ if hasPrefix "hashicorp/" $image }}docker.io/{{ end }}{{ $image }}
{{- end }}

{{/* The Secret that holds the gossip key, as YAML; empty if gossip is not encrypted. */}}
{{- define "injector.gossipKey" -}}
{{- $gossip := default dict (include "injector.global" . | fromJson).gossipEncryption }}
{{- if and $gossip.autoGenerate $gossip.secretName }}
{{- fail "global.gossipEncryption has both autoGenerate and secretName; remove one of them" }}
{{- else if $gossip.autoGenerate }}
{{- toYaml (dict "secretName" (print (include "injector.consulFullname" .) "-gossip-encryption-key") "secretKey" "key") }}
{{- else if $gossip.secretName }}
{{- toYaml (dict "secretName" $gossip.secretName "secretKey" (default "key" $gossip.secretKey)) }}
{{- end }}
{{- end }}

{{/* An agent's `telemetry` block, as JSON; empty unless agents' metrics are on. */}}
{{- define "injector.agentTelemetry" -}}
{{- $metrics := default dict (include "injector.global" . | fromJson).metrics }}
{{- if and $metrics.enabled $metrics.enableAgentMetrics }}
{{- $filter := list }}
{{- range ($metrics.prefixFilter).allowList }}{{ $filter = append $filter (print "+" .) }}{{ end }}
{{- range ($metrics.prefixFilter).blockList }}{{ $filter = append $filter (print "-" .) }}{{ end }}
{{- toJson (dict
  "prometheus_retention_time" (default "1m" $metrics.agentMetricsRetentionTime)
  "disable_hostname" (default false $metrics.disableAgentHostName)
  "enable_host_metrics" (default false $metrics.enableHostMetrics)
  "prefix_filter" $filter
) }}
{{- end }}
{{- end }}

{{/* Not empty if Consul's servers bind an IPv6 address. */}}
{{- define "injector.isDualStack" -}}
{{- $describesServers := or (include "injector.hasServers" .) (include "injector.hasExternalServers" .) }}
{{- if or .Values.dualStack (and $describesServers ((include "injector.global" . | fromJson).dualStack).enabled) }}true{{ end }}
{{- end }}

{{/* The DNS domains of Consul's servers, as a JSON list. Empty means consul. */}}
{{- define "injector.consulDomains" -}}
{{- $domains := default list .Values.dns.consulDomains }}
{{- $domain := default "consul" (include "injector.global" . | fromJson).domain }}
{{- if and (or (include "injector.hasServers" .) (include "injector.hasExternalServers" .)) (ne $domain "consul") }}
{{- $domains = append $domains $domain | uniq }}
{{- end }}
{{- toJson $domains }}
{{- end }}

{{/* Annotations from a value of consul-k8s's, which is YAML or a string of YAML. Takes (list $ value). */}}
{{- define "injector.givenAnnotations" -}}
{{- with last . }}
annotations:
  {{- include "injector.yaml" $ | nindent 2 }}
{{- end }}
{{- end }}

{{/* The Secret that holds the CA of the chart's own servers, as YAML. */}}
{{- define "injector.serverCa" -}}
{{- omit (include "injector.consulServers" . | fromYaml).caCert "namespace" | toYaml }}
{{- end }}
