{{/* The files of the servers' ConfigMap. */}}

{{/* server.json of the development Consul. It has only keys that every Consul from 1.7 on accepts. */}}
{{- define "injector.devConsulConfig" -}}
{{- $config := merge (include "injector.baseServerConfig" . | fromJson) (dict
  "bootstrap_expect" 1
  "datacenter" "dc1"
  "primary_datacenter" "dc1"
  "performance" (dict "raft_multiplier" 1)
  "ports" (dict "http" 8500 "grpc" 8502 "serf_wan" -1)
) }}
{{- if .Values.devConsul.tls.secretName }}
{{- $_ := set $config "ports" (dict "http" -1 "https" 8501 "serf_wan" -1) }}
{{- $config = merge $config (dict "ca_file" "/consul/tls/ca.crt" "cert_file" "/consul/tls/tls.crt" "key_file" "/consul/tls/tls.key") }}
{{- end }}
{{- mergeOverwrite $config .Values.devConsul.extraConfig | toPrettyJson }}
{{- end }}

{{/*
An agent caches a service's certificate and key by its name, and then hands them to callers with any token. Only the
builtin proxy asks a server for them here.
*/}}
{{- define "injector.blockedEndpoints" -}}
{{- if ne .Values.proxy.kind "builtin" }}
http_config: {block_endpoints: [/v1/agent/connect/ca/leaf]}
{{- end }}
{{- end }}

{{/* Consul adds up the lists of its files, so an empty one in extraConfig is honoured by us. Takes (list $ "server" or "client"). */}}
{{- define "injector.blockedUnlessOpened" -}}
{{- $blocked := ((include "injector.extraConfig" . | fromJson).http_config).block_endpoints }}
{{- if ne (toJson $blocked) "[]" }}{{ include "injector.blockedEndpoints" (first .) }}{{ end }}
{{- end }}

{{- define "injector.baseServerConfig" -}}
{{- $config := dict
  "server" true
  "data_dir" "/consul/data"
  "client_addr" "0.0.0.0"
  "disable_update_check" true
  "enable_central_service_config" true
  "connect" (dict "enabled" true)
}}
{{- if include "injector.hasAcls" . }}
{{- $_ := set $config "acl" (dict "enabled" true "default_policy" "deny" "enable_token_persistence" true) }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* The part of server.json that turns TLS on. The files lie where consul-k8s has them. */}}
{{- define "injector.serverTlsConfig" -}}
{{- $tls := (include "injector.values" . | fromJson).global.tls }}
{{- $verify := $tls.verify }}
ports:
  http: {{ ternary -1 8500 $tls.httpsOnly }}
  https: 8501
  grpc: -1
  grpc_tls: 8502
tls:
  defaults:
    ca_file: /consul/tls/ca/tls.crt
    cert_file: /consul/tls/server/tls.crt
    key_file: /consul/tls/server/tls.key
    verify_outgoing: {{ $verify }}
  internal_rpc:
    verify_incoming: {{ $verify }}
    verify_server_hostname: {{ $verify }}
# Consul watches the certificate, and reads the CA again with it.
auto_reload_config: true
{{- if or $tls.enableAutoEncrypt (include "injector.hasClients" .) }}
auto_encrypt: {allow_tls: true}
{{- end }}
{{- end }}

{{- define "injector.serverUiConfig" -}}
{{- $values := include "injector.values" . | fromJson }}
{{- $ui := $values.ui }}
enabled: true
{{- if include "injector.isOn" (list $ui.metrics.enabled $values.global.metrics.enabled) }}
metrics_provider: {{ quote $ui.metrics.provider }}
metrics_proxy:
  base_url: {{ quote $ui.metrics.baseURL }}
{{- end }}
{{- with ($ui.dashboardURLTemplates).service }}
dashboard_url_templates:
  service: {{ quote . }}
{{- end }}
{{- end }}

{{/* server.json of the servers that server.enabled asks for. */}}
{{- define "injector.serverConfig" -}}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $global := (include "injector.values" . | fromJson).global }}
{{- $replicas := int $server.replicas }}
{{- $expected := int (default $replicas $server.bootstrapExpect) }}
{{- if lt $expected $replicas }}
{{- fail (printf "server.bootstrapExpect is %d, fewer than the %d of server.replicas, so the servers could form two clusters; remove it" $expected $replicas) }}
{{- end }}
{{- $anyAddress := ternary "0.0.0.0" "::" (empty (include "injector.isDualStack" .)) }}
{{- $limits := default dict ($server.limits).requestLimits }}
{{- /*
A server that leaves hands over its leadership first, so no write fails. Consul's default for server_rejoin_age_max
would stop servers whose volumes were out of use for a week.
*/}}
{{- $config := mergeOverwrite (include "injector.baseServerConfig" . | fromJson) (dict
  "bootstrap_expect" $expected
  "datacenter" $global.datacenter
  "domain" $global.domain
  "bind_addr" $anyAddress
  "client_addr" $anyAddress
  "ports" (dict "grpc" 8502 "grpc_tls" -1 "serf_lan" $server.ports.serflan.port)
  "retry_interval" "3s"
  "leave_on_terminate" true
  "autopilot" (dict "min_quorum" (add1 (div $replicas 2)))
  "server_rejoin_age_max" "87600h"
  "recursors" (default list $global.recursors)
  "log_level" (coalesce $server.logLevel $global.logLevel "info" | lower)
  "log_json" (default false $global.logJSON)
  "enable_debug" (default false $server.enableAgentDebug)
  "limits" (dict "request_limits" (dict
    "mode" (default "disabled" $limits.mode | replace "enforce" "enforcing")
    "read_rate" (dig "readRate" -1 $limits)
    "write_rate" (dig "writeRate" -1 $limits)
  ))
) }}
{{- $_ := set $config "connect" (dict "enabled" $server.connect) }}
{{- /*
At Consul's default pace an election takes longer than a pod's drain delay, so calls would go to pods that have left.
A server whose CPU is throttled needs that pace, to keep its leadership.
*/}}
{{- $resources := include "injector.yaml" (list . (default dict $server.resources)) | fromYaml }}
{{- if not ($resources.limits).cpu }}{{ $_ := set $config "performance" (dict "raft_multiplier" 1) }}{{ end }}
{{- if include "injector.hasTls" . }}{{ $config = mergeOverwrite $config (include "injector.serverTlsConfig" . | fromYaml) }}{{ end }}
{{- if include "injector.hasUi" . }}{{ $_ := set $config "ui_config" (include "injector.serverUiConfig" . | fromYaml) }}{{ end }}
{{- with include "injector.agentTelemetry" . }}{{ $_ := set $config "telemetry" (fromJson .) }}{{ end }}
{{- $config = merge $config (include "injector.blockedUnlessOpened" (list . "server") | fromYaml) }}
{{- if ($global.peering).enabled }}{{ $_ := set $config "peering" (dict "enabled" true) }}{{ end }}
{{- with $global.experiments }}{{ $_ := set $config "experiments" . }}{{ end }}
{{- toPrettyJson $config }}
{{- end }}

{{/* server.extraConfig, as JSON. */}}
{{- define "injector.serverExtraConfig" -}}
{{- $text := include "injector.extraConfig" (list . "server") }}
{{- if regexMatch `"(acl_)?agent_(recovery|master)(_token)?"` $text }}
{{- fail "server.extraConfig sets the agent recovery token, but each server makes its own, for its readiness probe; remove it" }}
{{- end }}
{{- $text }}
{{- end }}

{{/* Every server's address, one on a line, so that each server can take out its own. */}}
{{- define "injector.serverPeers" -}}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $name := print (include "injector.consulFullname" .) "-server" -}}
retry_join = [
{{- range until (int $server.replicas) }}
  "{{ $name }}-{{ . }}.{{ $name }}.{{ $.Release.Namespace }}.svc:{{ $server.ports.serflan.port }}",
{{- end }}
]
{{- end }}
