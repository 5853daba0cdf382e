{{- /* Consul's servers, or the development Consul. _server-pod.tpl describes each. */}}
{{- $hasServers := include "injector.hasServers" . }}
{{- if or $hasServers .Values.devConsul.enabled }}
{{- $server := include (ternary "injector.devConsulDescription" "injector.serverDescription" (empty $hasServers)) . | fromYaml }}
{{- with $server.Error }}{{ fail (printf "a value under server is not valid YAML: %s" .) }}{{ end }}
{{- $name := $server.metadata.name }}
{{- if gt (len $name) 52 }}
{{- fail (printf "the servers' StatefulSet would be named %s, which is longer than 52 characters; set a shorter global.name" $name) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" $server.configMap) $server.metadata | toYaml | nindent 2 }}
data:
  {{- range $file, $text := $server.files }}
  {{ $file }}: |
    {{- $text | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- merge (default dict $server.service) $server.metadata | toYaml | nindent 2 }}
spec:
  clusterIP: None
  # Servers find each other here before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    {{- toYaml $server.serviceSelector | nindent 4 }}
  ports:
    {{- range $server.ports }}
    - name: {{ .name }}
      port: {{ .containerPort }}
      {{- with .protocol }}
      protocol: {{ . }}
      {{- end }}
    {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- toYaml $server.metadata | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $server.replicas }}
  # No server is ready until several run. And a pod that never became ready must give way to a corrected one.
  podManagementPolicy: Parallel
  {{- with $server.statefulSet }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $server.selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $server.podLabels | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" $server.checksum }}
        {{- merge $checksum (include "injector.podAnnotations" . | fromYaml) (default dict $server.podAnnotations) | toYaml | nindent 8 }}
    spec:
      {{- $pod := dict "automountServiceAccountToken" false "enableServiceLinks" false "nodeSelector" (dict "kubernetes.io/os" "linux") }}
      {{- mergeOverwrite $pod $server.pod | toYaml | nindent 6 }}
      containers:
        - name: consul
          {{- $container := include "injector.containerSecurity" . | fromYaml }}
          {{- range $field, $value := $server.container }}{{ $_ := set $container $field $value }}{{ end }}
          {{- toYaml $container | nindent 10 }}
          command: [consul]
          args:
            - agent
            - -config-file=/consul/config/server.json
            - -node=$(POD_NAME)
            {{- toYaml $server.args | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with $server.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- toYaml $server.ports | nindent 12 }}
          volumeMounts:
            - name: {{ $server.dataVolume }}
              mountPath: /consul/data
            # Saving and restoring a snapshot go through a file here.
            - name: tmp
              mountPath: /tmp
            - name: config
              mountPath: /consul/config
              readOnly: true
            {{- with $server.mounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with $server.sidecars }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: {{ $server.configMap }}
        {{- with $server.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- with $server.claim }}
  volumeClaimTemplates:
    - metadata:
        name: {{ $server.dataVolume }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .size }}
  {{- else }}
        - name: {{ $server.dataVolume }}
          emptyDir: {}
  {{- end }}
{{- end }}
