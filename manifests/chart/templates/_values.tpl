{{/*
The sections of consul-k8s's for Consul's agents and gateways, as JSON, with their defaults. `global` lacks what
ignoredGlobals lists. Values that are reused from a chart that ran no servers lack all the defaults.
*/}}
{{- define "injector.values" -}}
{{- $values := pick (.Files.Get "consul-defaults.json" | fromJson) "global" "server" "client" "ui" "dns" "externalServers" "meshGateway" "ingressGateways" "terminatingGateways" }}
{{- range $section, $defaults := $values }}
{{- $given := default dict (get $.Values $section) }}
{{- if eq $section "global" }}
{{- $_ := mergeOverwrite $defaults (include "injector.global" $ | fromJson) }}
{{- else if and $.Values.valuesRevision $given }}
{{- /* Helm has merged these, and removed what the user set to null. */}}
{{- $_ := set $values $section $given }}
{{- else }}
{{- $_ := mergeOverwrite $defaults $given }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{/* Not empty if a switch of consul-k8s is on. Takes (list switch whatDashFollows). */}}
{{- define "injector.isOn" -}}
{{- if ternary (last .) (first .) (eq (toString (first .)) "-") }}true{{ end }}
{{- end }}

{{- define "injector.hasClients" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- include "injector.isOn" (list $v.client.enabled $v.global.enabled) }}
{{- end }}

{{- define "injector.hasUi" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- and (include "injector.hasServers" .) (include "injector.isOn" (list $v.ui.enabled $v.global.enabled)) }}
{{- end }}

{{- define "injector.hasUiService" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- and (include "injector.hasUi" .) (include "injector.isOn" (list $v.ui.service.enabled $v.global.enabled)) }}
{{- end }}

{{- define "injector.hasDnsService" -}}
{{- if or (include "injector.hasServers" .) (include "injector.hasClients" .) }}
{{- include "injector.isOn" (list (include "injector.values" . | fromJson).dns.enabled .Values.connectInject.transparentProxy.defaultEnabled) }}
{{- end }}
{{- end }}
