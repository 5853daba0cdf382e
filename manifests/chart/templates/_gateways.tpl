{{/*
Every gateway that is turned on, in one shape, as JSON under "list". `spec` is what the injector is told of it, and the
rest is for its Deployment, Service and account. An item of `gateways` overrides `defaults`, but annotations add up.
*/}}
{{- define "injector.gateways" -}}
{{- $list := list }}
{{- if or (.Values.meshGateway).enabled (.Values.ingressGateways).enabled (.Values.terminatingGateways).enabled }}
{{- $v := include "injector.values" . | fromJson }}
{{- if not (include "injector.enabled" .) }}{{ fail "A gateway needs the injector; set connectInject.enabled" }}{{ end }}
{{- if ne .Values.proxy.kind "dataplane" }}{{ fail "A gateway needs Envoy; set proxy.kind to dataplane" }}{{ end }}
{{- if $v.meshGateway.enabled }}
{{- $list = append $list (include "injector.meshGateway" (list . $v.meshGateway) | fromJson) }}
{{- end }}
{{- range $kind := list "ingress" "terminating" }}
{{- $section := get $v (print $kind "Gateways") }}
{{- range ternary (default list $section.gateways) list (not (empty $section.enabled)) }}
{{- $list = append $list (include "injector.listedGateway" (list $ $kind $section .) | fromJson) }}
{{- end }}
{{- end }}
{{- $taken := dict }}
{{- $supply := list (include "injector.image" .) (include "injector.proxyImage" .) (include "injector.consulEnv" .) (include "injector.consulGrpcPort" .) (include "injector.hasAcls" .) (include "injector.isDualStack" .) }}
{{- range $list }}
{{- if not (regexMatch "^[a-z0-9]+(-[a-z0-9]+)*$" .spec.name) }}
{{- fail (printf "A gateway is named %q; use lower-case letters and digits, with single hyphens between words" .spec.name) }}
{{- end }}
{{- $account := print (include "injector.consulFullname" $) "-" .suffix }}
{{- if gt (len $account) 63 }}{{ fail (printf "%s is too long for a Service; shorten the gateway's name, or global.name" $account) }}{{ end }}
{{- if or (hasKey $taken .spec.name) (hasKey $taken .suffix) }}{{ fail (printf "Two gateways are named %q; give each a name of its own" .spec.name) }}{{ end }}
{{- $_ := set (set $taken .spec.name true) .suffix true }}
{{- $_ := set (set .spec "namespace" $.Release.Namespace) "account" $account }}
{{- if .logLevel }}{{ $_ := set .spec "logLevel" (lower .logLevel) }}{{ end }}
{{- $_ := set .spec "revision" (list .spec $supply | toJson | sha256sum | trunc 12) }}
{{- end }}
{{- end }}
{{- toJson (dict "list" $list) }}
{{- end }}

{{/* The value of --gateways. */}}
{{- define "injector.gatewaySpecs" -}}
{{- $specs := list }}
{{- range (include "injector.gateways" . | fromJson).list }}{{ $specs = append $specs .spec }}{{ end }}
{{- toJson $specs }}
{{- end }}

{{/* Takes (list $ meshGateway). */}}
{{- define "injector.meshGateway" -}}
{{- $mesh := last . }}
{{- $service := $mesh.service }}
{{- $wan := dict "source" $mesh.wanAddress.source "port" (int $mesh.wanAddress.port) }}
{{- if eq $wan.source "Static" }}
{{- $_ := set $wan "static" (required "meshGateway.wanAddress.source is Static, so set meshGateway.wanAddress.static" (default nil $mesh.wanAddress.static)) }}
{{- else if and (eq $wan.source "Service") (eq $service.type "NodePort") }}
{{- $_ := set $wan "port" (required "The mesh gateway's WAN address comes from a NodePort Service, so set meshGateway.service.nodePort" $service.nodePort | int) }}
{{- else if eq $wan.source "Service" }}
{{- $_ := set $wan "port" (int $service.port) }}
{{- end }}
{{- $port := int $mesh.containerPort }}
{{- if and $mesh.hostNetwork (lt $port 1024) }}{{ fail "On the host's network the mesh gateway cannot listen below port 1024; raise meshGateway.containerPort" }}{{ end }}
{{- $given := dict "name" "gateway" "port" (int $service.port) "targetPort" $port }}
{{- with $service.nodePort }}{{ $_ := set $given "nodePort" (int .) }}{{ end }}
{{- $opened := dict "name" "gateway" "containerPort" $port }}
{{- with $mesh.hostPort }}{{ $_ := set $opened "hostPort" (int .) }}{{ end }}
{{- toJson (merge (dict
  "suffix" "mesh-gateway"
  "spec" (dict "kind" "mesh-gateway" "name" (default "mesh-gateway" $mesh.consulServiceName) "port" $port "wan" $wan)
  "servicePorts" (list $given)
  "containerPorts" (list $opened)
  "podAnnotations" (list $mesh.annotations)
  "serviceAnnotations" (list $service.annotations)
  "accountAnnotations" (list ($mesh.serviceAccount).annotations)
) $mesh) }}
{{- end }}

{{/* Takes (list $ "ingress"|"terminating" section item). */}}
{{- define "injector.listedGateway" -}}
{{- $kind := index . 1 }}
{{- $section := index . 2 }}
{{- $defaults := $section.defaults }}
{{- $own := last . }}
{{- $gateway := deepCopy $defaults }}
{{- range $key, $value := $own }}{{ if or $value (kindIs "float64" $value) }}{{ $_ := set $gateway $key $value }}{{ end }}{{ end }}
{{- $name := required (printf "Each of %sGateways.gateways needs a name" $kind) (default nil $own.name) }}
{{- $spec := dict "kind" (print $kind "-gateway") "name" $name "port" 8443 }}
{{- range $gateway.extraVolumes }}{{ $_ := set $spec "volumes" (append (default list $spec.volumes) (toString .name)) }}{{ end }}
{{- $service := dict "type" "ClusterIP" }}
{{- $servicePorts := list (dict "port" 80 "targetPort" 8443) }}
{{- $containerPorts := list (dict "name" "gateway" "containerPort" 8443) }}
{{- if eq $kind "ingress" }}
{{- $service = deepCopy $defaults.service }}
{{- range $key, $value := $own.service }}{{ if $value }}{{ $_ := set $service $key $value }}{{ end }}{{ end }}
{{- $isNodePort := eq $service.type "NodePort" }}
{{- $servicePorts = list }}
{{- $containerPorts = list }}
{{- range $index, $given := required (printf "The ingress gateway %s needs service.ports" $name) (default nil $service.ports) }}
{{- $port := dict "name" (print "gateway-" $index) "port" (required (printf "Each of service.ports of the ingress gateway %s needs a port" $name) $given.port | int) }}
{{- if and $isNodePort $given.nodePort }}{{ $_ := set $port "nodePort" (int $given.nodePort) }}{{ end }}
{{- $servicePorts = append $servicePorts $port }}
{{- $containerPorts = append $containerPorts (dict "name" $port.name "containerPort" $port.port) }}
{{- end }}
{{- $wanPort := get (first $servicePorts) (ternary "nodePort" "port" $isNodePort) }}
{{- if not $wanPort }}{{ fail (printf "The ingress gateway %s has a NodePort Service, so its first port needs a nodePort" $name) }}{{ end }}
{{- /* Its listeners come from its config entry, so its instance has the port that answers its probes. */}}
{{- $_ := set (set $spec "port" 21000) "wan" (dict "source" "Service" "port" $wanPort) }}
{{- end }}
{{- toJson (merge (dict
  "suffix" $name
  "spec" $spec
  "logLevel" $section.logLevel
  "service" $service
  "servicePorts" $servicePorts
  "containerPorts" $containerPorts
  "podAnnotations" (list $defaults.annotations $own.annotations)
  "serviceAnnotations" (list ($defaults.service).annotations ($own.service).annotations)
  "accountAnnotations" (list ($defaults.serviceAccount).annotations ($own.serviceAccount).annotations)
) (omit $gateway "service")) }}
{{- end }}

{{/* Several values that hold annotations as one map, in YAML. The last one wins. Takes (list $ values). */}}
{{- define "injector.mergedAnnotations" -}}
{{- $merged := dict }}
{{- range compact (last .) }}{{ $_ := mergeOverwrite $merged (include "injector.yaml" (list (first $) .) | fromYaml) }}{{ end }}
{{- with $merged }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The annotations by which a gateway's values reach the containers that the injector adds. Takes (list $ gateway). */}}
{{- define "injector.gatewayAnnotations" -}}
{{- $gateway := last . }}
{{- $metrics := default dict (include "injector.values" (first .) | fromJson).global.metrics }}
{{- $resources := include "injector.yaml" (list (first .) (default dict $gateway.resources)) | fromYaml }}
consul.hashicorp.com/enable-metrics: {{ and $metrics.enabled $metrics.enableGatewayMetrics | not | not | quote }}
{{- range $bound := list "request" "limit" }}
{{- range $resource, $amount := pick (default dict (get $resources (print $bound "s"))) "cpu" "memory" }}
{{- if $amount }}
consul.hashicorp.com/sidecar-proxy-{{ $resource }}-{{ $bound }}: {{ quote $amount }}
{{- end }}
{{- end }}
{{- end }}
{{- with $gateway.extraVolumes }}
consul.hashicorp.com/consul-sidecar-user-volume-mount: {{ include "injector.extraVolumeMounts" . | fromYamlArray | toJson | quote }}
{{- end }}
{{- end }}
