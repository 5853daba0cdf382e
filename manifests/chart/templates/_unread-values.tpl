{{/* What the `unless` of values-refused.yaml and values-without-effect.yaml may name, as JSON. */}}
{{- define "injector.valueConditions" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- $servers := include "injector.hasServers" . }}
{{- $agents := or $servers (include "injector.hasClients" .) }}
{{- $issues := and $v.global.tls.enabled (not ($v.server.serverCert).secretName) }}
{{- $agentMetrics := and $agents ($v.global.metrics).enabled ($v.global.metrics).enableAgentMetrics }}
{{- $gateways := or $v.meshGateway.enabled $v.ingressGateways.enabled $v.terminatingGateways.enabled }}
{{- $switches := list $v.server.enabled $v.client.enabled .Values.connectInject.enabled (.Values.syncCatalog).enabled }}
{{- if $servers }}{{ $switches = concat $switches (list $v.ui.enabled ($v.ui.service).enabled) }}{{ end }}
{{- toJson (dict
  "followsGlobal" (has "-" $switches)
  "servers" $servers
  "clients" (include "injector.hasClients" .)
  "agents" $agents
  "knowsAgents" (or $agents $v.externalServers.enabled)
  "tls" $v.global.tls.enabled
  "httpPort" (not (and $v.global.tls.enabled $v.global.tls.httpsOnly))
  "acls" (include "injector.hasAcls" .)
  "noClients" (not (include "injector.hasClients" .))
  "issuesCertificate" $issues
  "secretKeeper" (and $servers (or $issues $v.global.gossipEncryption.autoGenerate))
  "ownGossipKey" (and $agents $v.global.gossipEncryption.secretName)
  "agentMetrics" $agentMetrics
  "metrics" (or $agentMetrics (and $gateways ($v.global.metrics).enableGatewayMetrics) (and (include "injector.hasUi" .) (eq (toString ($v.ui.metrics).enabled) "-")))
  "uiMetrics" (and $servers (include "injector.isOn" (list ($v.ui.metrics).enabled $v.global.metrics.enabled)))
  "exposeNodePorts" (eq (toString ($v.server.exposeService).type) "NodePort")
  "externalServers" $v.externalServers.enabled
  "exposeService" (eq (toString ($v.server.exposeService).enabled) "true")
  "snapshots" ($v.server.snapshots).enabled
  "ui" (include "injector.hasUi" .)
  "uiService" (include "injector.hasUiService" .)
  "uiNodePorts" (has ($v.ui.service).type (list "NodePort" "LoadBalancer"))
  "uiIngress" ($v.ui.ingress).enabled
  "dnsService" (include "injector.hasDnsService" .)
  "meshGateway" $v.meshGateway.enabled
  "ingressGateways" $v.ingressGateways.enabled
  "terminatingGateways" $v.terminatingGateways.enabled
  "gateways" $gateways
  "ownPods" (or $agents $gateways)
  "sync" (include "injector.syncs" .)
  "injector" (include "injector.runs" .)
) }}
{{- end }}

{{/*
Prints a line with the path of each value that differs from its default. Takes (list path given default). A value that
has no default is named whole. A switch that turns a part off is left out, as that part is indeed off.
*/}}
{{- define "injector.changedPaths" -}}
{{- $path := index . 0 }}
{{- $given := index . 1 }}
{{- $default := index . 2 }}
{{- if and (kindIs "map" $given) (kindIs "map" $default) $default }}
{{- range $key, $value := $given }}
{{- include "injector.changedPaths" (list (print $path "." $key) $value (index $default $key)) }}
{{- end }}
{{- else if and (hasSuffix ".enabled" $path) (ne $path "global.enabled") (eq (toJson $given) "false") (not (kindIs "invalid" $default)) }}
{{- else if not (or (kindIs "invalid" $given) (eq (toJson $given) (toJson $default))) }}
{{ $path }}
{{- end }}
{{- end }}

{{/*
The groups of a table of values whose `unless` does not hold, as JSON under "groups". Each has its `why`, and `given`:
a map from path to what the user gave there. Takes (list $ file).
*/}}
{{- define "injector.givenOf" -}}
{{- $root := first . }}
{{- $values := set (omit $root.Values "global") "global" (include "injector.global" $root | fromJson) }}
{{- $conditions := include "injector.valueConditions" $root | fromJson }}
{{- $groups := list }}
{{- range $root.Files.Get (last .) | fromYamlArray }}
{{- if not (and .unless (get $conditions .unless)) }}
{{- $found := dict }}
{{- range $path := .paths }}
{{- $given := $values }}
{{- range splitList "." $path }}{{ $given = index (ternary $given dict (kindIs "map" $given)) . }}{{ end }}
{{- if not (kindIs "invalid" $given) }}{{ $_ := set $found $path $given }}{{ end }}
{{- end }}
{{- $groups = append $groups (dict "why" .why "given" $found) }}
{{- end }}
{{- end }}
{{- toJson (dict "groups" $groups) }}
{{- end }}

{{/*
Prints a line with the path of each value under `global` that neither chart has, or that is of another type here.
Takes (list path given default listed), where `listed` has the paths of both tables.
*/}}
{{- define "injector.strangePaths" -}}
{{- $default := index . 2 }}
{{- $listed := index . 3 }}
{{- range $key, $given := index . 1 }}
{{- $path := print (first $) "." $key }}
{{- $expected := index $default $key }}
{{- $isGroup := and (kindIs "map" $expected) $expected }}
{{- if kindIs "invalid" $given }}
{{- else if and (kindIs "map" $given) $isGroup }}
{{- include "injector.strangePaths" (list $path $given $expected $listed) }}
{{- else if hasKey $default $key }}
{{- if ne (kindOf $given) (ternary "string" (kindOf $expected) (kindIs "invalid" $expected)) }}
{{ $path }}
{{- end }}
{{- else if has $path $listed }}
{{- else if and (kindIs "map" $given) (contains (print " " $path ".") (print " " (join " " $listed))) }}
{{- include "injector.strangePaths" (list $path $given dict $listed) }}
{{- else }}
{{ $path }}
{{- end }}
{{- end }}
{{- end }}

{{/* The schema cannot check `global`, which may hold other charts' values. The paths that are not ours, one a line. */}}
{{- define "injector.strangeGlobals" -}}
{{- $listed := list }}
{{- range $file := list "values-refused.yaml" "values-without-effect.yaml" }}
{{- range $.Files.Get $file | fromYamlArray }}{{ $listed = concat $listed .paths }}{{ end }}
{{- end }}
{{- $defaults := (.Files.Get "consul-defaults.json" | fromJson).global }}
{{- include "injector.strangePaths" (list "global" (include "injector.global" . | fromJson) $defaults $listed) }}
{{- end }}

{{/* The part of the install's notes that names each given value that has no effect, once, with the reason. */}}
{{- define "injector.valuesWithoutEffect" -}}
{{- $defaults := .Files.Get "consul-defaults.json" | fromJson }}
{{- $named := list "" "server.enabled" }}
{{- range (include "injector.givenOf" (list . "values-without-effect.yaml") | fromJson).groups }}
{{- $paths := list }}
{{- range $path, $given := .given }}
{{- $default := $defaults }}
{{- range splitList "." $path }}{{ $default = index (ternary $default dict (kindIs "map" $default)) . }}{{ end }}
{{- range include "injector.changedPaths" (list $path $given $default) | splitList "\n" }}
{{- if not (has . $named) }}{{ $paths = append $paths . }}{{ $named = append $named . }}{{ end }}
{{- end }}
{{- end }}
{{- if $paths }}
- {{ join ", " $paths }}
  {{ .why }}
{{- end }}
{{- end }}
{{- $strange := include "injector.strangeGlobals" . | splitList "\n" }}
{{- range $named }}{{ $strange = without $strange . }}{{ end }}
{{- with $strange }}
- {{ join ", " . }}
  The chart does not know them. List those that are another chart's in ignoredGlobals.
{{- end }}
{{- end }}
