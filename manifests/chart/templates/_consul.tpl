{{/* Refuses values that name Consul's servers in two ways. */}}
{{- define "injector.requireOneConsul" -}}
{{- $ways := list }}
{{- $ownAddress := printf `^https?://%s-server\.%s\.svc[^,]*$` (include "injector.consulFullname" .) .Release.Namespace }}
{{- $namesOwnServers := and (include "injector.hasServers" .) (regexMatch $ownAddress (join "," .Values.consul.addresses)) }}
{{- if include "injector.hasServers" . }}{{ $ways = append $ways "server.enabled" }}{{ end }}
{{- if include "injector.hasExternalServers" . }}{{ $ways = append $ways "externalServers.enabled" }}{{ end }}
{{- if .Values.devConsul.enabled }}{{ $ways = append $ways "devConsul.enabled" }}
{{- else if not (or (include "injector.hasDefaultAddress" .) $namesOwnServers) }}{{ $ways = append $ways "consul.addresses" }}
{{- end }}
{{- if gt (len $ways) 1 }}
{{- fail (printf "%s each say where Consul's servers are; keep one of them" (join " and " $ways)) }}
{{- end }}
{{- end }}

{{- define "injector.hasDefaultAddress" -}}
{{- if eq (join "," .Values.consul.addresses) "http://consul-server.consul.svc:8500" }}true{{ end }}
{{- end }}

{{/*
How to reach Consul's servers, as YAML in the form of the `consul` values. Our default address is that of the official
chart's servers, so with global.tls.enabled it becomes their https address, with their CA.
*/}}
{{- define "injector.consulServers" -}}
{{- include "injector.requireOneConsul" . }}
{{- $tls := (include "injector.global" . | fromJson).tls }}
{{- $servers := deepCopy .Values.consul }}
{{- $ca := include "injector.eitherSecret" (list
  "consul.caCert" .Values.consul.caCert (dict "secretName" "" "secretKey" "tls.crt")
  "global.tls.caCert" (ternary $tls.caCert nil (not (empty $tls.enabled)))
) | fromYaml }}
{{- $addresses := $servers.addresses }}
{{- if .Values.devConsul.enabled }}
{{- $isPlain := empty .Values.devConsul.tls.secretName }}
{{- $addresses = list (printf (ternary "http://%s-consul.%s.svc:8500" "https://%s-consul.%s.svc:8501" $isPlain) (include "injector.name" .) .Release.Namespace) }}
{{- /* Since 1.14 a server keeps gRPC with TLS on a port of its own, 8503 unless told otherwise. */}}
{{- $_ := set $servers "grpcPort" (ternary 8502 8503 $isPlain) }}
{{- else if include "injector.hasServers" . }}
{{- $prefix := include "injector.consulFullname" . }}
{{- $addresses = list (printf (ternary "http://%s-server.%s.svc:8500" "https://%s-server.%s.svc:8501" (empty $tls.enabled)) $prefix .Release.Namespace) }}
{{- $_ := set $servers "grpcPort" 8502 }}
{{- if not (has $ca.namespace (list nil "" .Release.Namespace)) }}
{{- fail (printf "consul.caCert.namespace is %s, but the servers mount their CA from %s; remove it" $ca.namespace .Release.Namespace) }}
{{- end }}
{{- if and $tls.enabled (not $ca.secretName) }}{{ $ca = dict "secretName" (print $prefix "-ca-cert") "secretKey" "tls.crt" }}{{ end }}
{{- if and $tls.enabled ((.Values.server).serverCert).secretName (not $servers.tlsServerName) }}
{{- /* The one name that every server's certificate must have. */}}
{{- $global := (include "injector.values" . | fromJson).global }}
{{- $_ := set $servers "tlsServerName" (printf "server.%s.%s" $global.datacenter $global.domain) }}
{{- end }}
{{- else if include "injector.hasExternalServers" . }}
{{- $external := (include "injector.values" . | fromJson).externalServers }}
{{- $addresses = include "injector.externalAddresses" . | fromJsonArray }}
{{- $servers = mergeOverwrite $servers (dict
  "grpcPort" $external.grpcPort
  "tlsServerName" (default $servers.tlsServerName $external.tlsServerName)
  "skipServerWatch" (or $servers.skipServerWatch $external.skipServerWatch)
) }}
{{- if $external.useSystemRoots }}{{ $ca = dict }}
{{- else if and $tls.enabled (not $ca.secretName) }}
{{- fail "externalServers with global.tls.enabled needs the servers' CA in global.tls.caCert.secretName, or externalServers.useSystemRoots for a public one" }}
{{- end }}
{{- else if and $tls.enabled (include "injector.hasDefaultAddress" .) }}
{{- $addresses = list "https://consul-server.consul.svc:8501" }}
{{- if not $ca.secretName }}{{ $ca = merge $ca (dict "secretName" "consul-ca-cert" "namespace" "consul") }}{{ end }}
{{- end }}
{{- set (set $servers "addresses" $addresses) "caCert" $ca | toYaml }}
{{- end }}

{{/* The URLs of externalServers, as a JSON list. As in consul-k8s, httpsPort is also the port without TLS. */}}
{{- define "injector.externalAddresses" -}}
{{- $external := (include "injector.values" . | fromJson).externalServers }}
{{- $scheme := ternary "http" "https" (empty (include "injector.hasTls" .)) }}
{{- $addresses := list }}
{{- range $host := $external.hosts }}
{{- if not (regexMatch `^([\w.-]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*)$` $host) }}
{{- fail (printf "externalServers.hosts has %q; write a DNS name or an IP address, with no port. A name may resolve to many servers, and no command is run to find them" $host) }}
{{- end }}
{{- $addresses = append $addresses (printf (ternary "%s://[%s]:%d" "%s://%s:%d" (contains ":" $host)) $scheme $host (int $external.httpsPort)) }}
{{- else }}
{{- fail "externalServers.enabled is set, but externalServers.hosts is empty; name the servers there" }}
{{- end }}
{{- toJson $addresses }}
{{- end }}

{{/* Not empty if Consul's CA is in another namespace. Such a Secret cannot be mounted, and is read through the API. */}}
{{- define "injector.consulCaIsElsewhere" -}}
{{- with (include "injector.consulServers" . | fromYaml).caCert }}
{{- if and .secretName .namespace (ne .namespace $.Release.Namespace) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The Secret to mount for the CA of Consul's servers, as YAML; empty if there is none. */}}
{{- define "injector.consulCa" -}}
{{- $ca := (include "injector.consulServers" . | fromYaml).caCert }}
{{- if include "injector.consulCaIsElsewhere" . }}
{{- else if $ca.secretName }}
{{- toYaml (omit $ca "namespace") }}
{{- else if and .Values.devConsul.enabled .Values.devConsul.tls.secretName }}
{{- toYaml (dict "secretName" .Values.devConsul.tls.secretName "secretKey" "ca.crt") }}
{{- end }}
{{- end }}

{{/* The Secrets to mount for TLS to Consul, as YAML in the form that injector.secretVolumes takes. */}}
{{- define "injector.consulSecrets" -}}
{{- $secrets := dict }}
{{- with include "injector.consulCa" . | fromYaml }}{{ $_ := set $secrets "consul-ca" . }}{{ end }}
{{- if (.Values.consul.clientCert).secretName }}{{ $_ := set $secrets "consul-client" .Values.consul.clientCert }}{{ end }}
{{- toYaml $secrets }}
{{- end }}

{{/* How to reach Consul. Variables, not arguments, so that `doctor` and `sweep` get them under `kubectl exec`. */}}
{{- define "injector.consulEnv" -}}
{{- $servers := include "injector.consulServers" . | fromYaml }}
{{- include "injector.env" (dict
  "CONSUL_INJECTOR_CONSUL_ADDRESS" (join "," $servers.addresses)
  "CONSUL_INJECTOR_CONSUL_CA_FILE" (ternary "" "/secrets/consul-ca/value" (empty (include "injector.consulCa" .)))
  "CONSUL_INJECTOR_CONSUL_TLS_SERVER_NAME" $servers.tlsServerName
  "CONSUL_INJECTOR_ACL_AUTH_METHOD" .Values.connectInject.overrideAuthMethodName
) }}
{{- if include "injector.consulCaIsElsewhere" . }}
{{- $ca := $servers.caCert }}
{{- include "injector.env" (dict "CONSUL_INJECTOR_CONSUL_CA_SECRET" (printf "%s/%s/%s" $ca.namespace $ca.secretName $ca.secretKey)) }}
{{- end }}
{{- if (.Values.consul.clientCert).secretName }}
{{- include "injector.env" (dict
  "CONSUL_INJECTOR_CONSUL_CLIENT_CERT_FILE" "/secrets/consul-client/tls.crt"
  "CONSUL_INJECTOR_CONSUL_CLIENT_KEY_FILE" "/secrets/consul-client/tls.key"
) }}
{{- end }}
{{- end }}

{{- define "injector.consulGrpcPort" -}}
{{ (include "injector.consulServers" . | fromYaml).grpcPort }}
{{- end }}

{{/* The Secret that holds the injector's Consul token, as YAML; empty if it needs none. */}}
{{- define "injector.consulToken" -}}
{{- $given := .Values.connectInject.aclInjectToken }}
{{- if and (include "injector.syncs" .) (.Values.syncCatalog.aclSyncToken).secretName }}
{{- if include "injector.enabled" . }}
{{- fail "syncCatalog.aclSyncToken is for catalog sync with injection off. The injector has one token; name it in connectInject.aclInjectToken" }}
{{- end }}
{{- $given = .Values.syncCatalog.aclSyncToken }}
{{- end }}
{{- /* Optional, as admission needs no token: the injector starts before the ACL Job has made one. */}}
{{- if $given.secretName }}
{{- toYaml (dict "secretName" $given.secretName "secretKey" (default "token" $given.secretKey) "optional" true) }}
{{- else if include "injector.hasAcls" . }}
{{- toYaml (dict "secretName" (print (include "injector.name" .) "-acl-token") "secretKey" "token" "optional" true) }}
{{- end }}
{{- end }}
