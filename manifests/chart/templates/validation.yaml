{{- /* What the schema cannot refuse, or not with a remedy. This file renders nothing. */}}

{{- $global := include "injector.global" . | fromJson }}
{{- $conditions := include "injector.valueConditions" . | fromJson }}

{{- /* A slip in these groups, or anywhere while we run Consul's agents, could leave something open. */}}
{{- range include "injector.strangeGlobals" . | splitList "\n" | compact }}
{{- if or $conditions.agents (regexMatch `^global\.(acls|tls|gossipEncryption)(\.|$)` .) }}
{{- fail (printf "%s is not a known value, or not of its type; values.yaml has the names and types. %s" . (include "injector.ignoreAdvice" .)) }}
{{- end }}
{{- end }}

{{- range $group := (include "injector.givenOf" (list . "values-refused.yaml") | fromJson).groups }}
{{- range $path, $given := $group.given }}
{{- if $given }}
{{- fail (printf "%s cannot be honoured. %s %s" $path $group.why (include "injector.ignoreAdvice" $path) | trim) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* consul-k8s runs servers unless told not to, so its values files often describe them with no switch. */}}
{{- $v := include "injector.values" . | fromJson }}
{{- if and (kindIs "invalid" $v.server.enabled) (not $v.externalServers.enabled) }}
{{- $defaults := .Files.Get "consul-defaults.json" | fromJson }}
{{- with include "injector.changedPaths" (list "server" $v.server $defaults.server) | splitList "\n" | compact }}
{{- fail (printf "%s describes Consul's servers, but server.enabled is not set. Set it to true to run them, or to false if they run elsewhere" (first .)) }}
{{- end }}
{{- end }}

{{- if $global.enableConsulNamespaces }}
{{- $mirroring := default dict .Values.connectInject.consulNamespaces }}
{{- if eq (toString $mirroring.mirroringK8S) "false" }}
{{- fail "connectInject.consulNamespaces.mirroringK8S is false, but each Kubernetes namespace is its own namespace in the mesh; for one shared set of names, turn global.enableConsulNamespaces off" }}
{{- end }}
{{- if $mirroring.mirroringK8SPrefix }}
{{- fail "connectInject.consulNamespaces.mirroringK8SPrefix is set, but namespaces keep their Kubernetes names; remove the prefix here, and from resources and upstreams" }}
{{- end }}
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
