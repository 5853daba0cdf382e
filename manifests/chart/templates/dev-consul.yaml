{{- define "injector.devConsulConfig" -}}
{{- /* Only keys that every Consul from 1.7 on accepts, which is why TLS has its older spelling. */}}
{{- $config := dict
  "server" true
  "bootstrap_expect" 1
  "datacenter" "dc1"
  "primary_datacenter" "dc1"
  "data_dir" "/consul/data"
  "client_addr" "0.0.0.0"
  "disable_update_check" true
  "enable_central_service_config" true
  "connect" (dict "enabled" true)
  "performance" (dict "raft_multiplier" 1)
  "ports" (dict "http" 8500 "grpc" 8502 "serf_wan" -1)
}}
{{- if .Values.devConsul.tls.secretName }}
{{- $_ := set $config "ports" (dict "http" -1 "https" 8501 "serf_wan" -1) }}
{{- $config = merge $config (dict "ca_file" "/consul/tls/ca.crt" "cert_file" "/consul/tls/tls.crt" "key_file" "/consul/tls/tls.key") }}
{{- end }}
{{- if include "injector.hasAcls" . }}
{{- $_ := set $config "acl" (dict "enabled" true "default_policy" "deny" "enable_token_persistence" true) }}
{{- end }}
{{- mergeOverwrite $config .Values.devConsul.extraConfig | toPrettyJson }}
{{- end }}

{{- if .Values.devConsul.enabled }}
{{- $consul := .Values.devConsul }}
{{- $name := print (include "injector.name" .) "-consul" }}
{{- $tls := not (empty $consul.tls.secretName) }}
{{- $config := include "injector.devConsulConfig" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "injector.metadata" (list . "consul" "-consul") | nindent 2 }}
data:
  server.json: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "injector.metadata" (list . "consul" "-consul") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "injector.selector" (list . "consul") | nindent 4 }}
  ports:
    - name: api
      port: {{ ternary 8501 8500 $tls }}
    - name: grpc
      port: {{ include "injector.consulGrpcPort" . }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "injector.metadata" (list . "consul" "-consul") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  # Otherwise a pod that never became ready would not be replaced by a corrected one.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "injector.selector" (list . "consul") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- /* No version: upgrading the injector must not restart Consul. */}}
        {{- omit (include "injector.labels" (list . "consul") | fromYaml) "app.kubernetes.io/version" | toYaml | nindent 8 }}
      annotations:
        {{- include "injector.podAnnotations" . | nindent 8 }}
        checksum/config: {{ sha256sum $config | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml $consul.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: consul
          image: {{ include "injector.imageReference" $consul.image | quote }}
          imagePullPolicy: {{ $consul.image.pullPolicy }}
          command: [consul]
          args:
            - agent
            - -config-file=/consul/config/server.json
            - -node=$(POD_NAME)
            - -advertise=$(POD_IP)
            - -ui
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - name: api
              containerPort: {{ ternary 8501 8500 $tls }}
            - name: grpc
              containerPort: {{ include "injector.consulGrpcPort" . }}
          readinessProbe:
            httpGet: {path: /v1/status/leader, port: api, scheme: {{ ternary "HTTPS" "HTTP" $tls }}}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml $consul.resources | nindent 12 }}
          {{- include "injector.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - name: data
              mountPath: /consul/data
            # Saving and restoring a snapshot go through a file here.
            - name: tmp
              mountPath: /tmp
            - name: config
              mountPath: /consul/config
              readOnly: true
            {{- if $tls }}
            - name: tls
              mountPath: /consul/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: {{ $name }}
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ quote $consul.tls.secretName }}
        {{- end }}
  {{- if not $consul.persistence.enabled }}
        - name: data
          emptyDir: {}
  {{- else }}
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $consul.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $consul.persistence.size }}
  {{- end }}
{{- end }}
