{{/* The parts of client.yaml. */}}

{{/* Not empty if client agents get their tokens from this chart. */}}
{{- define "injector.hasClientTokens" -}}
{{ and (include "injector.hasClients" .) (include "injector.hasAclJob" .) }}
{{- end }}

{{/* The addresses that client agents join, as a JSON list. */}}
{{- define "injector.clientJoin" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- if $v.client.join }}
{{- toJson $v.client.join }}
{{- else if include "injector.hasServers" . }}
{{- list (printf "%s-server.%s.svc:%d" (include "injector.consulFullname" .) .Release.Namespace (int $v.server.ports.serflan.port)) | toJson }}
{{- else if $v.externalServers.enabled }}
{{- toJson $v.externalServers.hosts }}
{{- else }}
{{- fail "client.enabled is true, but the agents have no servers to join; set server.enabled, externalServers or client.join" }}
{{- end }}
{{- end }}

{{/* The API's ports that an agent opens on its node, as a JSON map from name to number. */}}
{{- define "injector.clientPorts" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- $ports := dict }}
{{- if not (and $v.global.tls.enabled $v.global.tls.httpsOnly) }}{{ $_ := set $ports "http" 8500 }}{{ end }}
{{- if $v.global.tls.enabled }}{{ $_ := set $ports "https" 8501 }}{{ end }}
{{- if $v.client.grpc }}{{ $_ := set $ports "grpc" 8502 }}{{ end }}
{{- toJson $ports }}
{{- end }}

{{/* client.json, which is the same for every agent. */}}
{{- define "injector.clientConfig" -}}
{{- $v := include "injector.values" . | fromJson }}
{{- $tls := $v.global.tls }}
{{- $anyAddress := ternary "0.0.0.0" "::" (empty (include "injector.isDualStack" .)) }}
{{- $ports := include "injector.clientPorts" . | fromJson }}
{{- if and $tls.enabled $ports.grpc }}{{ $ports = set (omit $ports "grpc") "grpc_tls" $ports.grpc }}{{ end }}
{{- /* Consul would list the node of a lost agent for three days. */}}
{{- $config := dict
  "datacenter" $v.global.datacenter
  "domain" $v.global.domain
  "data_dir" "/consul/data"
  "bind_addr" $anyAddress
  "client_addr" $anyAddress
  "ports" (merge $ports (dict "http" -1))
  "retry_join" (include "injector.clientJoin" . | fromJsonArray)
  "retry_interval" "3s"
  "advertise_reconnect_timeout" "15m"
  "disable_update_check" true
  "recursors" $v.global.recursors
  "log_level" (coalesce $v.client.logLevel $v.global.logLevel | lower)
  "log_json" $v.global.logJSON
}}
{{- if include "injector.hasAcls" . }}
{{- $_ := set $config "acl" (dict "enabled" true "default_policy" "deny" "down_policy" "extend-cache") }}
{{- end }}
{{- if $tls.enabled }}
{{- /* The servers sign each agent's certificate, and it renews that by itself. */}}
{{- $_ := set $config "auto_encrypt" (dict "tls" true) }}
{{- $_ := set $config "tls" (dict
  "defaults" (dict "ca_file" "/consul/tls/ca/tls.crt" "verify_outgoing" true)
  "internal_rpc" (dict "verify_server_hostname" $tls.verify)
  "grpc" (dict "use_auto_cert" true)
) }}
{{- end }}
{{- with include "injector.agentTelemetry" . }}{{ $_ := set $config "telemetry" (fromJson .) }}{{ end }}
{{- $config = merge $config (include "injector.blockedUnlessOpened" (list . "client") | fromYaml) }}
{{- with $v.global.experiments }}{{ $_ := set $config "experiments" . }}{{ end }}
{{- toPrettyJson $config }}
{{- end }}

{{/* The agent's arguments that hold variables, which the kubelet fills in. */}}
{{- define "injector.clientArguments" -}}
{{- $v := include "injector.values" . | fromJson -}}
- agent
- -config-file=/consul/config/client.json
- -advertise=$({{ ternary "POD_IP" "HOST_IP" (empty $v.client.exposeGossipPorts) }})
{{- if $v.global.tls.enabled }}
- -hcl=auto_encrypt { ip_san = ["$(HOST_IP)", "$(POD_IP)"] }
{{- end }}
{{- range $key, $text := $v.client.nodeMeta }}
{{- if not (kindIs "invalid" $text) }}
- {{ printf "-node-meta=%s:%s" $key (regexReplaceAll `\$\$\{(\w+)\}` (toString $text | replace "$" "$$") "$$(${1})") | quote }}
{{- end }}
{{- end }}
{{- include "injector.extraVolumeArguments" $v.client.extraVolumes }}
- -config-dir=/consul/generated
{{- end }}

{{- define "injector.clientPodVariables" -}}
- {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: HOSTNAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
{{- end }}

{{- define "injector.clientContainerSecurity" -}}
{{- with ((include "injector.values" . | fromJson).client.containerSecurityContext).client -}}
securityContext: {{ toJson . }}
{{- else }}
{{- include "injector.containerSecurity" . }}
{{- end }}
{{- end }}

{{/* What both init containers have. */}}
{{- define "injector.clientInitContainer" -}}
image: {{ include "injector.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
{{ include "injector.clientContainerSecurity" . }}
volumeMounts:
  - {name: generated, mountPath: /consul/generated}
  - {name: config, mountPath: /consul/config, readOnly: true}
  - {name: pod, mountPath: /consul/pod, readOnly: true}
  {{- if include "injector.gossipKey" . }}
  - {name: gossip, mountPath: /consul/gossip, readOnly: true}
  {{- end }}
{{- end }}

{{- define "injector.clientVolumes" -}}
{{- $client := (include "injector.values" . | fromJson).client -}}
- name: data
  {{- with $client.dataDirectoryHostPath }}
  hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
  {{- else }}
  emptyDir: {}
  {{- end }}
- {name: generated, emptyDir: {medium: Memory}}
- {name: config, configMap: {name: {{ include "injector.consulFullname" . }}-client-config}}
- name: pod
  downwardAPI:
    items:
      - path: sealed-token
        fieldRef: {fieldPath: "metadata.annotations['consul-injector/sealed-agent-token']"}
{{- if include "injector.hasTls" . }}
{{- $ca := include "injector.consulCa" . | fromYaml }}
{{- if not $ca }}
{{- fail "client agents verify the servers with a CA that they mount; name its Secret, in the release's namespace, in global.tls.caCert" }}
{{- end }}
- name: ca
  secret:
    secretName: {{ quote $ca.secretName }}
    items: [{key: {{ quote $ca.secretKey }}, path: tls.crt}]
{{- end }}
{{- with include "injector.gossipKey" . | fromYaml }}
- name: gossip
  secret:
    secretName: {{ quote .secretName }}
    items: [{key: {{ quote .secretKey }}, path: key}]
{{- end }}
{{- include "injector.extraVolumes" $client.extraVolumes }}
{{- end }}
