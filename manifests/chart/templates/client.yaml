{{- /* A Consul agent on each node. _client.tpl has the parts. */}}
{{- if include "injector.hasClients" . }}
{{- $v := include "injector.values" . | fromJson }}
{{- $client := $v.client }}
{{- $global := $v.global }}
{{- $config := include "injector.clientConfig" . }}
{{- $extraConfig := include "injector.extraConfig" (list . "client") }}
{{- $apiPort := ternary 8501 8500 $global.tls.enabled }}
{{- $scheme := ternary "https" "http" $global.tls.enabled }}
{{- if and $global.gossipEncryption.autoGenerate (not (include "injector.hasServers" .)) }}
{{- fail "global.gossipEncryption.autoGenerate makes a key only for this chart's servers; give the key of yours in global.gossipEncryption.secretName" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "injector.consulMetadata" (list . "client" "-client") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . ($client.serviceAccount).annotations) | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "injector.consulMetadata" (list . "client" "-client-config") | nindent 2 }}
data:
  client.json: |
    {{- $config | nindent 4 }}
  extra.json.in: |
    {{- $extraConfig | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "injector.consulMetadata" (list . "client" "-client") | nindent 2 }}
spec:
  {{- with $client.updateStrategy }}
  updateStrategy:
    {{- include "injector.yaml" (list $ .) | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "injector.consulSelector" (list . "client") | nindent 6 }}
      chart: consul-helm
      hasDNS: "true"
  template:
    metadata:
      labels:
        {{- merge (dict "hasDNS" "true") (include "injector.consulLabels" (list . "client") | fromYaml) (default dict $client.extraLabels) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := include "injector.podAnnotations" . | fromYaml }}
        {{- $_ := set $annotations "checksum/config" (print $config $extraConfig | sha256sum) }}
        {{- $_ := merge $annotations (include "injector.yaml" (list . (default dict $client.annotations)) | fromYaml) }}
        {{- if include "injector.agentTelemetry" . }}
        {{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/path" "/v1/agent/metrics" "prometheus.io/port" (toString $apiPort) "prometheus.io/scheme" $scheme) }}
        {{- end }}
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "injector.consulFullname" . }}-client
      # Only Consul's own `provider=k8s` reads the Kubernetes API.
      automountServiceAccountToken: {{ contains "provider=k8s" (include "injector.clientJoin" .) }}
      enableServiceLinks: false
      hostNetwork: {{ default false $client.hostNetwork }}
      dnsPolicy: {{ default (ternary "ClusterFirst" "ClusterFirstWithHostNet" (empty $client.hostNetwork)) $client.dnsPolicy }}
      {{- $security := ternary (dict "runAsNonRoot" true) (default dict $client.securityContext) $global.openshift.enabled }}
      securityContext: {{ merge $security (dict "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
      {{- with concat (default list .Values.imagePullSecrets) $global.imagePullSecrets | uniq }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with $client.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector:
        {{- include "injector.yaml" (list . (default (dict "kubernetes.io/os" "linux") $client.nodeSelector)) | nindent 8 }}
      {{- range $field := list "affinity" "tolerations" }}
      {{- with get $client $field }}
      {{ $field }}:
        {{- include "injector.yaml" (list $ .) | nindent 8 }}
      {{- end }}
      {{- end }}
      initContainers:
        {{- if include "injector.hasClientTokens" . }}
        # Its termination message is the public key that the pod's token is encrypted for.
        - name: make-key
          args: [client-init, --public-key-file=/dev/termination-log]
          {{- include "injector.clientInitContainer" . | nindent 10 }}
        {{- end }}
        - name: configure
          args:
            - client-init
            - --node-name=$(NODE)
            - --pod-name=$(HOSTNAME)
            - --pod-ip=$(POD_IP)
            - --host-ip=$(HOST_IP)
            {{- if include "injector.hasDnsService" . }}
            - --serves-dns
            {{- end }}
          env:
            {{- include "injector.clientPodVariables" . | nindent 12 }}
          {{- include "injector.clientInitContainer" . | nindent 10 }}
      containers:
        - name: consul
          image: {{ include "injector.consulImage" (list . $client.image) | quote }}
          {{- with $global.imagePullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          command: [consul]
          args:
            {{- include "injector.clientArguments" . | nindent 12 }}
          env:
            {{- include "injector.clientPodVariables" . | nindent 12 }}
            {{- $variables := deepCopy (default dict $client.extraEnvironmentVars) }}
            {{- if $global.tls.enabled }}
            {{- /* For `consul` under kubectl exec. The agent's certificate is from the mesh's CA, which is in no file. */}}
            {{- $_ := merge $variables (dict "CONSUL_HTTP_ADDR" "https://localhost:8501" "CONSUL_HTTP_SSL_VERIFY" "false") }}
            {{- end }}
            {{- range $variable, $text := $variables }}
            - {name: {{ quote $variable }}, value: {{ quote $text }}}
            {{- end }}
          ports:
            {{- range $name, $port := include "injector.clientPorts" . | fromJson }}
            - {name: {{ $name }}, containerPort: {{ $port }}, hostPort: {{ $port }}}
            {{- end }}
            {{- range $protocol := list "TCP" "UDP" }}
            - {name: serflan-{{ lower . }}, containerPort: 8301, protocol: {{ . }}{{ if $client.exposeGossipPorts }}, hostPort: 8301{{ end }}}
            - {name: dns-{{ lower . }}, containerPort: 8600, protocol: {{ . }}}
            {{- end }}
          # It fails while the agent reaches no server.
          readinessProbe:
            httpGet: {path: /v1/status/leader, port: {{ $apiPort }}, scheme: {{ upper $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            {{- include "injector.yaml" (list . (default dict $client.resources)) | nindent 12 }}
          {{- include "injector.clientContainerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /consul/data}
            - {name: config, mountPath: /consul/config, readOnly: true}
            - {name: generated, mountPath: /consul/generated, readOnly: true}
            {{- if $global.tls.enabled }}
            - {name: ca, mountPath: /consul/tls/ca, readOnly: true}
            {{- end }}
            {{- with $client.extraVolumes }}
            {{- include "injector.extraVolumeMounts" . | trim | nindent 12 }}
            {{- end }}
        {{- with $client.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "injector.clientVolumes" . | nindent 8 }}
{{- end }}
