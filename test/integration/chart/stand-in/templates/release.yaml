{{- $kinds := list }}
{{- $deployments := list }}
{{- if .Values.connectInject.enabled }}
{{- $deployments = append $deployments "connect-injector" }}
{{- $kinds = list "ServiceIntentions serviceintentions.consul.hashicorp.com v1alpha1" "MeshService meshservices.consul.hashicorp.com v1alpha1" "Gateway gateways.gateway.networking.k8s.io v1beta1" "HTTPRoute httproutes.gateway.networking.k8s.io v1beta1" }}
{{- if .Values.global.peering.enabled }}{{ $kinds = append $kinds "PeeringDialer peeringdialers.consul.hashicorp.com v1alpha1" }}{{ end }}
{{- if .Values.global.crds.consulapi.enabled }}{{ $kinds = append $kinds "Unforeseen unforeseens.example.com v1" }}{{ end }}
{{- else if .Values.global.peering.enabled }}
{{- fail "peering needs connectInject.enabled" }}
{{- end }}
{{- if .Values.syncCatalog.enabled }}{{ $deployments = append $deployments "sync-catalog" }}{{ end }}

{{- range $kinds }}
{{- $words := splitList " " . }}
{{- $name := splitn "." 2 (index $words 1) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ index $words 1 }}
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: {{ $name._1 }}
  scope: Namespaced
  names: {kind: {{ first $words }}, plural: {{ $name._0 }}}
  versions:
    - name: {{ last $words }}
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}

{{- range $deployments }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consul-{{ . }}
spec:
  replicas: 1
  selector:
    matchLabels: {component: {{ . }}}
  template:
    metadata:
      labels: {component: {{ . }}}
    spec:
      containers: [{name: main, image: localhost/stand-in}]
{{- end }}
