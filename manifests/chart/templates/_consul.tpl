{{/* The Secret that holds the CA of Consul's servers, as YAML; empty if there is none. */}}
{{- define "injector.consulCa" -}}
{{- if .Values.consul.caCert.secretName }}
{{- toYaml .Values.consul.caCert }}
{{- else if and .Values.devConsul.enabled .Values.devConsul.tls.secretName }}
{{- toYaml (dict "secretName" .Values.devConsul.tls.secretName "secretKey" "ca.crt") }}
{{- end }}
{{- end }}

{{/* How to reach Consul. Variables, not arguments, so that `doctor` and `sweep` get them under `kubectl exec`. */}}
{{- define "injector.consulEnv" -}}
{{- $addresses := .Values.consul.addresses }}
{{- if .Values.devConsul.enabled }}
{{- $form := ternary "http://%s-consul.%s.svc:8500" "https://%s-consul.%s.svc:8501" (empty .Values.devConsul.tls.secretName) }}
{{- $addresses = list (printf $form (include "injector.name" .) .Release.Namespace) }}
{{- end }}
{{- include "injector.env" (dict
  "CONSUL_INJECTOR_CONSUL_ADDRESS" (join "," $addresses)
  "CONSUL_INJECTOR_CONSUL_CA_FILE" (ternary "" "/secrets/consul-ca/value" (empty (include "injector.consulCa" .)))
  "CONSUL_INJECTOR_CONSUL_TLS_SERVER_NAME" .Values.consul.tlsServerName
  "CONSUL_INJECTOR_ACL_AUTH_METHOD" .Values.connectInject.overrideAuthMethodName
) }}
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
{{- /* Optional, as admission needs no token: the injector starts before the ACL Job has made one. */}}
{{- if $given.secretName }}
{{- toYaml (dict "secretName" $given.secretName "secretKey" (default "token" $given.secretKey) "optional" true) }}
{{- else if .Values.acls.enabled }}
{{- toYaml (dict "secretName" (print (include "injector.name" .) "-acl-token") "secretKey" "token" "optional" true) }}
{{- end }}
{{- end }}
