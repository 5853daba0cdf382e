{{/*
server.yaml renders one of the two descriptions here, which are YAML: that of devConsul, or that of server.enabled.
Their `pod` and `container` are laid over what all servers have.
*/}}

{{- define "injector.devConsulDescription" -}}
{{- $consul := .Values.devConsul }}
{{- $tls := not (empty $consul.tls.secretName) }}
{{- $ports := dict "api" (ternary 8501 8500 $tls) "grpc" (include "injector.consulGrpcPort" . | int) }}
metadata:
  {{- include "injector.metadata" (list . "consul" "-consul") | nindent 2 }}
configMap: {{ include "injector.name" . }}-consul
files:
  server.json: {{ mergeOverwrite (include "injector.blockedEndpoints" . | fromYaml) (include "injector.devConsulConfig" . | fromJson) | toPrettyJson | toJson }}
# A restart may lose this server's data, so the blocked endpoints wait for its next one.
checksum: {{ include "injector.devConsulConfig" . | sha256sum | quote }}
replicas: 1
selector: &selector
  {{- include "injector.selector" (list . "consul") | nindent 2 }}
serviceSelector: *selector
ports:
  {{- range $name, $port := $ports }}
  - {name: {{ $name }}, containerPort: {{ $port }}}
  {{- end }}
podLabels:
  {{- /* No version: upgrading the injector must not restart Consul. */}}
  {{- omit (include "injector.labels" (list . "consul") | fromYaml) "app.kubernetes.io/version" | toYaml | nindent 2 }}
pod:
  securityContext: {{ toJson $consul.podSecurityContext }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
container:
  image: {{ include "injector.imageReference" $consul.image | quote }}
  imagePullPolicy: {{ $consul.image.pullPolicy }}
  resources: {{ toJson $consul.resources }}
  # The only server always votes.
  readinessProbe:
    httpGet: {path: /v1/status/leader, port: api, scheme: {{ ternary "HTTPS" "HTTP" $tls }}}
    periodSeconds: 2
    timeoutSeconds: 5
args: [-advertise=$(POD_IP), -ui]
{{- if $tls }}
mounts:
  - {name: tls, mountPath: /consul/tls, readOnly: true}
volumes:
  - {name: tls, secret: {secretName: {{ quote $consul.tls.secretName }}}}
{{- end }}
dataVolume: data
{{- if $consul.persistence.enabled }}
claim:
  size: {{ quote $consul.persistence.size }}
  storageClass: {{ quote $consul.persistence.storageClass }}
statefulSet:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
{{- end }}
{{- end }}

{{- define "injector.serverDescription" -}}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $global := (include "injector.values" . | fromJson).global }}
{{- $name := print (include "injector.consulFullname" .) "-server" }}
{{- $labels := include "injector.consulLabels" (list . "server") | fromYaml }}
{{- $selector := merge (include "injector.consulSelector" (list . "server") | fromYaml) (dict "chart" "consul-helm" "hasDNS" "true") }}
metadata:
  {{- include "injector.consulMetadata" (list . "server" "-server") | nindent 2 }}
# Not consul-k8s's name, as its pods need their own until they are replaced.
configMap: {{ $name }}-agent
files:
  server.json: {{ include "injector.serverConfig" . | toJson }}
  extra.json.in: {{ include "injector.serverExtraConfig" . | toJson }}
  peers.hcl.in: {{ include "injector.serverPeers" . | toJson }}
{{- /*
What follows from the number of servers is left out, as only a new cluster needs it. Kubernetes would restart one server
while it removes another, and the two could take the quorum with them.
*/}}
{{- $lasting := omit (include "injector.serverConfig" . | fromJson) "bootstrap_expect" "autopilot" }}
checksum: {{ list $lasting (include "injector.serverExtraConfig" .) | toJson | sha256sum | quote }}
replicas: {{ int $server.replicas }}
# The selector, the claim and its name are consul-k8s's. Kubernetes lets none of them change.
selector: {{ toJson $selector }}
serviceSelector:
  {{- include "injector.consulSelector" (list . "server") | nindent 2 }}
service:
  {{- include "injector.givenAnnotations" (list . ($server.service).annotations) | indent 2 }}
dataVolume: {{ include "injector.serverDataVolume" . }}
claim:
  size: {{ quote $server.storage }}
  storageClass: {{ toJson $server.storageClass }}
statefulSet:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {partition: {{ int $server.updatePartition }}}
  {{- with $server.persistentVolumeClaimRetentionPolicy }}
  persistentVolumeClaimRetentionPolicy: {{ toJson . }}
  {{- end }}
ports:
  {{- include "injector.serverPorts" . | nindent 2 }}
podLabels: {{ merge (dict "consul-injector/control-plane" "true") $selector (default dict $server.extraLabels) $labels | toJson }}
podAnnotations:
  {{- $annotations := include "injector.yaml" (list . (default dict $server.annotations)) | fromYaml }}
  {{- with $annotations.Error }}{{ fail (printf "server.annotations is not valid YAML: %s" .) }}{{ end }}
  {{- if include "injector.agentTelemetry" . }}
  {{- $tls := not (empty $global.tls.enabled) }}
  {{- $annotations = merge $annotations (dict
    "prometheus.io/scrape" "true"
    "prometheus.io/path" "/v1/agent/metrics"
    "prometheus.io/port" (ternary "8501" "8500" $tls)
    "prometheus.io/scheme" (ternary "https" "http" $tls)
  ) }}
  {{- end }}
  {{- toYaml $annotations | nindent 2 }}
pod:
  {{- include "injector.serverPod" . | nindent 2 }}
container:
  {{- include "injector.serverContainer" . | nindent 2 }}
  readinessProbe:
    {{- include "injector.serverReadiness" . | nindent 4 }}
  lifecycle:
    preStop:
      {{- include "injector.serverPreStop" . | nindent 6 }}
sidecars: {{ toJson (default list $server.extraContainers) }}
args:
  - -advertise=$({{ include "injector.serverAddress" . }})
  {{- include "injector.extraVolumeArguments" $server.extraVolumes | indent 2 }}
  - -config-dir=/consul/generated
env:
  - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
  {{- $variables := deepCopy (default dict $server.extraEnvironmentVars) }}
  {{- if $global.tls.enabled }}
  {{- /* For `consul` under kubectl exec. */}}
  {{- $variables = merge $variables (dict "CONSUL_HTTP_ADDR" "https://localhost:8501" "CONSUL_CACERT" "/consul/tls/ca/tls.crt") }}
  {{- end }}
  {{- range $variable, $text := $variables }}
  - {name: {{ quote $variable }}, value: {{ quote $text }}}
  {{- end }}
mounts:
  - {name: generated, mountPath: /consul/generated, readOnly: true}
  {{- if $global.tls.enabled }}
  - {name: tls, mountPath: /consul/tls, readOnly: true}
  {{- end }}
  {{- include "injector.extraVolumeMounts" $server.extraVolumes | indent 2 }}
volumes:
  {{- include "injector.serverVolumes" . | nindent 2 }}
{{- end }}

{{/* The name of the claim template, with which each claim's name begins. */}}
{{- define "injector.serverDataVolume" -}}
data-{{ .Release.Namespace | trunc 58 | trimSuffix "-" }}
{{- end }}

{{/* The variable that holds the address at which other agents reach a server. */}}
{{- define "injector.serverAddress" -}}
{{ ternary "POD_IP" "HOST_IP" (empty (include "injector.values" . | fromJson).server.exposeGossipAndRPCPorts) }}
{{- end }}

{{- define "injector.serverPorts" -}}
{{- $tls := (include "injector.values" . | fromJson).global.tls }}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $lan := $server.ports.serflan.port }}
{{- if not (and $tls.enabled $tls.httpsOnly) }}
- {name: http, containerPort: 8500}
{{- end }}
{{- if $tls.enabled }}
- {name: https, containerPort: 8501}
{{- end }}
{{- range list
  (list "grpc" 8502 "TCP") (list "server" 8300 "TCP")
  (list "serflan-tcp" $lan "TCP") (list "serflan-udp" $lan "UDP")
  (list "serfwan-tcp" 8302 "TCP") (list "serfwan-udp" 8302 "UDP")
}}
- name: {{ index . 0 }}
  containerPort: {{ index . 1 }}
  protocol: {{ index . 2 }}
  {{- if $server.exposeGossipAndRPCPorts }}
  hostPort: {{ index . 1 }}
  {{- end }}
{{- end }}
- {name: dns-tcp, containerPort: 8600, protocol: TCP}
- {name: dns-udp, containerPort: 8600, protocol: UDP}
{{- end }}

{{/* What Consul's container and the one before it have in common. Our own image is in neither. */}}
{{- define "injector.serverContainer" -}}
{{- $server := (include "injector.values" . | fromJson).server -}}
image: {{ include "injector.consulImage" (list . $server.image) | quote }}
{{- with (include "injector.global" . | fromJson).imagePullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources:
  {{- include "injector.yaml" (list . (default dict $server.resources)) | nindent 2 }}
{{- with ($server.containerSecurityContext).server }}
securityContext: {{ toJson . }}
{{- else }}
{{ include "injector.containerSecurity" . }}
{{- end }}
{{- end }}

{{- define "injector.serverPod" -}}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $global := (include "injector.values" . | fromJson).global -}}
serviceAccountName: {{ include "injector.consulFullname" . }}-server
# Leaving Raft and gossip takes up to 25 s.
terminationGracePeriodSeconds: 60
{{- $security := ternary (default dict $server.securityContext) (dict "runAsNonRoot" true) (empty ($global.openshift).enabled) }}
securityContext: {{ merge (deepCopy $security) (dict "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
{{- with concat (default list .Values.imagePullSecrets) (default list $global.imagePullSecrets) | uniq }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $server.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- /* Placement selects the other servers by their label `release`, which it takes from .Release.Name. */}}
{{- $context := set (omit . "Release") "Release" (merge (dict "Name" (include "injector.consulRelease" .)) .Release) }}
{{- range $field := list "affinity" "tolerations" "topologySpreadConstraints" "nodeSelector" }}
{{- with get $server $field }}
{{ $field }}:
  {{- include "injector.yaml" (list $context .) | nindent 2 }}
{{- end }}
{{- end }}
initContainers:
  # Writes the configuration that differs from pod to pod, or is secret. A server that found itself among its peers
  # would count that as having joined, and stop trying.
  #
  # Consul would rejoin the members in Serf's snapshot before it has fully started. 1.23-dev then fails to apply
  # some of Raft's log, and silently lacks those entries. So the snapshot is marked as left, and retry_join, which comes
  # later, gets a few of its client agents. Those cannot find the servers again after all have moved.
  - name: configure
    {{- include "injector.serverContainer" . | nindent 4 }}
    command:
      - sh
      - -ec
      - |
        cd /consul/generated
        sed "s/HOST_IP/$HOST_IP/g; s/POD_IP/$POD_IP/g; s/HOSTNAME/$POD_NAME/g" ../config/extra.json.in > extra.json
        grep -vF "\"$POD_NAME." ../config/peers.hcl.in > peers.hcl
        # Servers that limit their share of proxies refuse those of a failed one for up to ten seconds. A Consul
        # that lacks the setting would not start with it. The file's name puts it before extra.json, which can undo it.
        echo 'performance { enable_xds_load_balancing = false }' > balancing.hcl
        echo 'data_dir = "." bind_addr = "127.0.0.1"' > required.hcl
        consul validate balancing.hcl required.hcl || rm balancing.hcl
        rm required.hcl
        members=../data/serf/local.snapshot
        if [ -f $members ]; then
          agents=$(awk -v server="^${POD_NAME%-*}-[0-9]+$" '
            $1 == "alive:" && $2 !~ server { address[$2] = $3 }
            $1 == "not-alive:" { delete address[$2] }
            END { for (agent in address) print "\"" address[agent] "\"," }' $members | head -n 5)
          echo "retry_join = [$agents]" > remembered-agents.hcl
          echo leave >> $members
        fi
        read -r token < /proc/sys/kernel/random/uuid
        echo "acl { tokens { agent_recovery = \"$token\" } }" > probe.hcl
        echo "X-Consul-Token: $token" > probe-header
        {{- if include "injector.gossipKey" . }}
        if ! grep -q '[^[:space:]]' ../gossip/key; then
          echo "the Secret of global.gossipEncryption holds an empty key, which would turn encryption off; put the servers' key in it" >&2
          exit 1
        fi
        echo "encrypt = \"$(cat ../gossip/key)\"" > gossip.hcl
        {{- end }}
    env:
      - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
    volumeMounts:
      - {name: config, mountPath: /consul/config, readOnly: true}
      - {name: generated, mountPath: /consul/generated}
      - {name: {{ include "injector.serverDataVolume" . }}, mountPath: /consul/data}
      {{- if include "injector.gossipKey" . }}
      - {name: gossip, mountPath: /consul/gossip, readOnly: true}
      {{- end }}
{{- end }}

{{/* The command with which a server's container reads a path of its own agent. The path follows it directly. */}}
{{- define "injector.serverCurl" -}}
{{- $url := "http://localhost:8500" }}
{{- if include "injector.hasTls" . }}
{{- $url = "--insecure --cert /consul/tls/server/tls.crt --key /consul/tls/server/tls.key https://localhost:8501" }}
{{- end -}}
curl --silent --show-error --fail --noproxy '*' --max-time 4 --header @/consul/generated/probe-header {{ $url }}
{{- end }}

{{/*
A server that has left Raft would serve its proxies old state for eight more seconds. So the hook begins the leave, and
returns once the server is no peer. The kubelet's SIGTERM is then the second, at which Consul exits.
*/}}
{{- define "injector.serverPreStop" -}}
exec:
  command:
    - sh
    - -c
    - |
      read_peers() { peers=$({{ include "injector.serverCurl" . }}/v1/status/peers); }
      is_peer() { echo "$peers" | grep -qE "\"\[?${{ include "injector.serverAddress" . }}]?:"; }
      # An only server never leaves Raft.
      read_peers && is_peer && echo "$peers" | grep -q , || exit 0
      kill -TERM 1
      until read_peers && ! is_peer; do sleep 0.2; done
{{- end }}

{{/*
Ready means that the server votes, so that neither a rollout nor a drain takes the next server too early. A server
names a leader about 20 s before it votes. The recovery token reads this one agent, even before ACLs are bootstrapped.
*/}}
{{- define "injector.serverReadiness" -}}
exec:
  command:
    - sh
    - -ec
    - |
      self=$({{ include "injector.serverCurl" . }}/v1/agent/self)
      echo "$self" | grep -qE '"leader_addr": ?"[^"]' || { echo "this server knows no leader"; exit 1; }
      echo "$self" | grep -qE "Suffrage:Voter ID:[^ ]+ Address:\[?${{ include "injector.serverAddress" . }}]?:" || { echo "this server does not vote"; exit 1; }
periodSeconds: 3
timeoutSeconds: 5
# A server that has just started may still hold the membership from before it stopped.
successThreshold: 2
failureThreshold: 2
{{- end }}

{{- define "injector.serverVolumes" -}}
{{- $server := (include "injector.values" . | fromJson).server }}
- {name: generated, emptyDir: {medium: Memory}}
{{- if include "injector.hasTls" . }}
{{- $ca := include "injector.serverCa" . | fromYaml }}
# In one volume, a change to the CA replaces the certificate's file too, and so makes Consul reload.
- name: tls
  projected:
    sources:
      - secret:
          name: {{ quote $ca.secretName }}
          items: [{key: {{ quote $ca.secretKey }}, path: ca/tls.crt}]
      - secret:
          name: {{ default (print (include "injector.consulFullname" .) "-server-cert") ($server.serverCert).secretName | quote }}
          items: [{key: tls.crt, path: server/tls.crt}, {key: tls.key, path: server/tls.key}]
{{- end }}
{{- with include "injector.gossipKey" . | fromYaml }}
- name: gossip
  secret:
    secretName: {{ quote .secretName }}
    items: [{key: {{ quote .secretKey }}, path: key}]
{{- end }}
{{- include "injector.extraVolumes" $server.extraVolumes }}
{{- end }}
