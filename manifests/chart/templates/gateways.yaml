{{- /* Names, labels and selectors are those of consul-k8s, so that its gateways can be taken over in place. */}}
{{- $gateways := (include "injector.gateways" . | fromJson).list }}
{{- range $gateway := $gateways }}
{{- $kind := .spec.kind }}
{{- $selector := include "injector.consulSelector" (list $ $kind) | fromYaml }}
{{- $fixed := dict "chart" "consul-helm" }}
{{- if ne $kind "mesh-gateway" }}
{{- $_ := set $selector (print $kind "-name") .spec.account }}
{{- $_ := set $fixed "heritage" "Helm" }}
{{- end }}
{{- $labels := merge (dict) $selector $fixed (include "injector.consulLabels" (list $ $kind) | fromYaml) }}
{{- $metadata := dict "name" .spec.account "namespace" $.Release.Namespace "labels" $labels }}
{{- $grace := int (default 30 .terminationGracePeriodSeconds) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
  {{- with include "injector.mergedAnnotations" (list $ .accountAnnotations) }}
  annotations:
    {{- . | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
  {{- with include "injector.mergedAnnotations" (list $ .serviceAnnotations) }}
  annotations:
    {{- . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .service.type }}
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
    {{- toYaml .servicePorts | nindent 4 }}
  {{- with .service.additionalSpec }}
  {{- include "injector.yaml" (list $ .) | nindent 2 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  strategy:
    rollingUpdate:
      {{- if or .hostNetwork .hostPort }}
      # A new pod cannot share a node's ports with an old one, and there may be no spare node.
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      maxUnavailable: 0
      maxSurge: 1
      {{- end }}
  selector:
    matchLabels:
      {{- merge (dict) $selector $fixed | toYaml | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict "consul-injector/gateway" .spec.name) $labels | toYaml | nindent 8 }}
      annotations:
        {{- $ours := merge (dict "consul-injector/gateway-revision" .spec.revision) (include "injector.podAnnotations" $ | fromYaml) }}
        {{- $given := include "injector.mergedAnnotations" (list $ (prepend .podAnnotations (include "injector.gatewayAnnotations" (list $ .) | fromYaml))) | fromYaml }}
        {{- merge $ours $given | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .spec.account }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $grace }}
      # The injector adds the proxy. A pod that has not passed it never becomes Ready.
      readinessGates:
        - conditionType: consul-injector/registered
      {{- $security := deepCopy (default dict $.Values.podSecurityContext) }}
      {{- range .containerPorts }}
      {{- if lt (int .containerPort) 1024 }}
      {{- $_ := set $security "sysctls" (list (dict "name" "net.ipv4.ip_unprivileged_port_start" "value" "0")) }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml $security | nindent 8 }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with default (and .hostNetwork "ClusterFirstWithHostNet") .dnsPolicy }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- with .priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector:
        {{- include "injector.yaml" (list $ (default (dict "kubernetes.io/os" "linux") .nodeSelector)) | nindent 8 }}
      {{- range $field := list "affinity" "tolerations" "topologySpreadConstraints" }}
      {{- with get $gateway $field }}
      {{ $field }}:
        {{- include "injector.yaml" (list $ .) | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        # It stays until the proxy has drained.
        - name: {{ $kind }}
          image: {{ include "injector.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [consul-injector-pod, gateway]
          env:
            - name: CONSUL_INJECTOR_ENVOY_ADMIN
              value: http://{{ if include "injector.isDualStack" $ }}[::1]{{ else }}127.0.0.1{{ end }}:19000
            # The rest of the grace period is for the pod to leave Consul.
            - name: CONSUL_INJECTOR_DRAIN_TIMEOUT
              value: {{ max (div $grace 2) (sub $grace 8) }}s
          ports:
            {{- toYaml .containerPorts | nindent 12 }}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          {{- include "injector.containerSecurity" $ | nindent 10 }}
      {{- with .extraVolumes }}
      volumes:
        {{- include "injector.extraVolumes" . | trim | nindent 8 }}
      {{- end }}
{{- if gt (int .replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
