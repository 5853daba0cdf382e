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
  "CONSUL_INJECTOR_CONSUL_TLS_SERVER_NAME" .Values.consul.tlsServerName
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

{{/* Since 1.14 a server keeps gRPC with TLS on a port of its own, 8503 unless told otherwise. */}}
{{- define "injector.consulGrpcPort" -}}
{{- if .Values.devConsul.enabled }}{{ ternary 8502 8503 (empty .Values.devConsul.tls.secretName) }}
{{- else }}{{ .Values.consul.grpcPort }}
{{- end }}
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
