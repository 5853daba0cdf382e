{{- /* For people who run trace, status and doctor. Nothing is bound to these roles: see docs/tasks/troubleshooting.md. */}}
{{- if include "injector.runs" . }}
{{- $name := print (include "injector.name" .) "-diagnosis" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "diagnosis") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services, limitranges, events]
    verbs: [list]
  # To reach Consul, and a pod's loopback. A WebSocket needs get, and from Kubernetes 1.35 on also create.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies{{ if include "injector.syncs" . }}, ingresses{{ end }}]
    verbs: [list]
  - apiGroups: [consul.hashicorp.com]
    resources: [{{ include "injector.configPlurals" . | fromYamlArray | join ", " }}, registrations]
    verbs: [list]
  {{- if include "injector.hasPeering" . }}
  - apiGroups: [consul.hashicorp.com]
    resources: [peeringacceptors, peeringdialers]
    verbs: [list]
  {{- end }}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # Only doctor needs the rest.
  - apiGroups: [""]
    resources: [nodes, resourcequotas, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
{{- $secrets := list }}
{{- range include "injector.consulSecrets" . | fromYaml }}{{ $secrets = append $secrets .secretName }}{{ end }}
{{- with include "injector.consulToken" . | fromYaml }}{{ $secrets = append $secrets .secretName }}{{ end }}
---
# A ClusterRole would open these in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "injector.metadata" (list . "diagnosis" "-diagnosis") | nindent 2 }}
rules:
  # The stored routes.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  {{- if $secrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ uniq $secrets | toJson }}
    verbs: [get]
  {{- end }}
{{- end }}
