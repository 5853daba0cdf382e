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
  "CONSUL_INJECTOR_CONSUL_CA_FILE" (ternary "" "/consul/ca/ca.crt" (empty (include "injector.consulCa" .)))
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

{{- define "injector.consulCaMount" -}}
{{- if include "injector.consulCa" . }}
- name: consul-ca
  mountPath: /consul/ca
  readOnly: true
{{- end }}
{{- end }}

{{- define "injector.consulCaVolume" -}}
{{- with include "injector.consulCa" . | fromYaml }}
- name: consul-ca
  secret:
    secretName: {{ quote .secretName }}
    items:
      - key: {{ quote .secretKey }}
        path: ca.crt
{{- end }}
{{- end }}

{{/* Not empty if the injector has a Consul token. */}}
{{- define "injector.hasToken" -}}
{{- if or .Values.acls.enabled .Values.connectInject.aclInjectToken.secretName }}yes{{ end }}
{{- end }}
