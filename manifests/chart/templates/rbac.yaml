{{- if include "injector.runs" . }}
{{- $name := include "injector.name" . }}
{{- $injects := include "injector.enabled" . }}
{{- $selfManaged := and $injects (eq .Values.certificates.mode "self-managed") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "injector.metadata" (list . "injector" "") | nindent 2 }}
  {{- with .Values.connectInject.serviceAccount.annotations }}
  annotations:
    {{- include "injector.yaml" (list $ .) | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
rules:
  {{- if $injects }}
  # Patching a pod marks it when its token is lost; patching its status sets the readiness gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services, limitranges]
    verbs: [list, watch]
  # A name stays its namespace's for as long as that has the account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch]
  # A Service that also sends to pods outside the mesh cannot be dialled directly.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Admission warns of a policy that keeps calls from a pod's proxy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  {{- end }}
  {{- include "injector.syncRules" . }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if .Values.callers.subjects }}
  - nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks]
    verbs: [get]
  {{- end }}
  {{- if $selfManaged }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if .Values.doctor.inPod }}
  # For `doctor`, run with `kubectl exec`.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [resourcequotas, events]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [get]
  {{- end }}
---
{{ include "injector.binding" (list . "injector" "" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "injector.metadata" (list . "injector" "") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  # Should someone delete the Lease. RBAC cannot limit a POST to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- if $injects }}
  # Each name's route is a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  {{- else }}
  # Catalog sync stores the owners of the names that several namespaces ask for.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, update]
  {{- end }}
  {{- if (include "injector.gateways" . | fromJson).list }}
  # A gateway's pod that was created before the webhook is deleted, to be made again.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  {{- if $selfManaged }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "injector.certificateSecret" . }}]
    verbs: [get, list, watch, create, patch]
  {{- end }}
  {{- if and $injects .Values.doctor.inPod (not $selfManaged) }}
  # For `doctor`, run with `kubectl exec`.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "injector.certificateSecret" . | quote }}]
    verbs: [get]
  {{- end }}
---
{{ include "injector.binding" (list . "injector" "" "Role") }}
{{- end }}
