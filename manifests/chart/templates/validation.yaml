{{- /* What the schema cannot refuse, or not with a remedy. This file renders nothing. */}}

{{- /* Refuses a value of consul-k8s that is not at its default. Takes (list path given default advice). */}}
{{- define "injector.requireDefault" -}}
{{- $path := index . 0 }}
{{- $given := index . 1 }}
{{- $default := index . 2 }}
{{- $advice := index . 3 }}
{{- if kindIs "invalid" $given }}
{{- else if and (kindIs "map" $given) (kindIs "map" $default) }}
{{- range $key, $value := $given }}
{{- if not (hasKey $default $key) }}
{{- fail (printf "%s.%s is not a known value. %s %s" $path $key $advice (include "injector.ignoreAdvice" (print $path "." $key)) | trim) }}
{{- end }}
{{- include "injector.requireDefault" (list (print $path "." $key) $value (index $default $key) $advice) }}
{{- end }}
{{- else if and (ne (toJson $given) (toJson $default)) (or $given (not (kindIs "invalid" $default))) }}
{{- $accepted := ternary "" (print ", and is accepted only at consul-k8s's default, " (toJson $default)) (kindIs "invalid" $default) }}
{{- fail (printf "%s has no effect here%s. %s %s" $path $accepted $advice (include "injector.ignoreAdvice" $path) | trim) }}
{{- end }}
{{- end }}

{{- $global := include "injector.global" . | fromJson }}
{{- range $path, $entry := .Files.Get "values-without-effect.yaml" | fromYaml }}
{{- $given := set (omit $.Values "global") "global" $global }}
{{- range splitList "." $path }}{{ $given = index (ternary $given dict (kindIs "map" $given)) . }}{{ end }}
{{- range $entry.except }}{{ $given = omit (default dict $given) . }}{{ end }}
{{- include "injector.requireDefault" (list $path $given $entry.default $entry.instead) }}
{{- end }}

{{- /* What asks for TLS must not end in plain text. */}}
{{- $servers := include "injector.consulServers" . | fromYaml }}
{{- $remedy := ternary "set devConsul.tls.secretName" "give https addresses in consul.addresses" .Values.devConsul.enabled }}
{{- range $path, $isSet := dict
  "global.tls.enabled" $global.tls.enabled
  "consul.caCert" .Values.consul.caCert.secretName
  "consul.clientCert" (.Values.consul.clientCert).secretName
}}
{{- range $servers.addresses }}
{{- if and $isSet (hasPrefix "http://" .) }}
{{- fail (printf "%s asks for TLS, but Consul's address %s has none; %s, or remove that value. %s" $path . $remedy (include "injector.ignoreAdvice" $path) | trim) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and ($global.tls.caCert).secretName (not $global.tls.enabled) }}
{{- fail (print "global.tls.caCert is read only with global.tls.enabled; set that too. " (include "injector.ignoreAdvice" "global.tls.caCert")) }}
{{- end }}
{{- if and $global.tls.enabled .Values.devConsul.enabled (dig "verify" true $global.tls) }}
{{- fail "global.tls.verify, which is true unless set, asks for mutual TLS on Consul's RPC port. The development Consul has TLS only for its API and gRPC; set global.tls.verify to false, or use your own servers" }}
{{- end }}
{{- if and (contains "fips" (toString $global.imageConsulDataplane)) (not (contains "fips" (include "injector.proxyImage" .))) }}
{{- fail (printf "global.imageConsulDataplane asks for a FIPS build, but the proxy's image is %s; name that build in proxy.image" (include "injector.proxyImage" .)) }}
{{- end }}
{{- if contains "fips" (toString $global.imageK8S) }}
{{- fail (print "global.imageK8S asks for a FIPS build, and the injector has none; remove it. " (include "injector.ignoreAdvice" "global.imageK8S")) }}
{{- end }}

{{- $inject := .Values.connectInject }}
{{- $ports := include "injector.ports" . | fromYaml }}
{{- if eq (int $ports.webhook) (int $ports.ops) }}
{{- fail "connectInject.ports.webhook and connectInject.ports.ops are the same; give each its own port" }}
{{- end }}
{{- if and $inject.hostNetwork (has 10250 (list (int $ports.webhook) (int $ports.ops))) }}
{{- fail "connectInject.ports: on the host's network, port 10250 is the kubelet's; choose another" }}
{{- end }}
{{- if and $inject.hostNetwork .Values.networkPolicy.apiServerCidrs }}
{{- fail "networkPolicy.apiServerCidrs cannot protect a pod with connectInject.hostNetwork; use the nodes' firewall instead" }}
{{- end }}
