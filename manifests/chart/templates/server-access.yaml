{{- /* What the servers have and the development Consul lacks: an account, a budget, and a way in from outside. */}}
{{- if include "injector.hasServers" . }}
{{- $server := (include "injector.values" . | fromJson).server }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "injector.consulMetadata" (list . "server" "-server") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . ($server.serviceAccount).annotations) | indent 2 }}
{{- if ($server.disruptionBudget).enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "injector.consulMetadata" (list . "server" "-server") | nindent 2 }}
spec:
  {{- /* A server that leaves shrinks Raft, so a second one could take the quorum, however many there are. */}}
  {{- $given := $server.disruptionBudget.maxUnavailable }}
  maxUnavailable: {{ ternary (min 1 (sub (int $server.replicas) 1)) $given (kindIs "invalid" $given) }}
  selector:
    matchLabels:
      {{- include "injector.consulSelector" (list . "server") | nindent 6 }}
{{- end }}
{{- /* In consul-k8s, "-" follows admin partitions, which are never on here. */}}
{{- if eq (toString ($server.exposeService).enabled) "true" }}
{{- $exposed := $server.exposeService }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "injector.consulMetadata" (list . "server" "-expose-servers") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . $exposed.annotations) | indent 2 }}
spec:
  type: {{ $exposed.type }}
  selector:
    {{- include "injector.consulSelector" (list . "server") | nindent 4 }}
  ports:
    {{- /* From the container's port to its names in the Service and under nodePort. */}}
    {{- $names := dict "http" (list "http") "https" (list "https") "grpc" (list "grpc") "server" (list "rpc") "serflan-tcp" (list "serflan" "serf") }}
    {{- range $port := include "injector.serverPorts" . | fromYamlArray }}
    {{- with get $names $port.name }}
    - name: {{ first . }}
      port: {{ $port.containerPort }}
      {{- with and (eq $exposed.type "NodePort") (get (default dict $exposed.nodePort) (last .)) }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
