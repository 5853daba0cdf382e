{{- if and (include "injector.enabled" .) (eq (include "injector.hasConfigEntries" .) "true") }}
{{- $injector := include "injector.name" . }}
{{- $name := print $injector "-config-entries" }}
{{- $entryPlurals := include "injector.configPlurals" . | fromYamlArray }}
{{- $plurals := append $entryPlurals "registrations" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
rules:
  # Patching a resource sets and removes its finalizer.
  - apiGroups: [consul.hashicorp.com]
    resources: [{{ join ", " $plurals }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [consul.hashicorp.com]
    resources: [{{ join "/status, " $plurals }}/status]
    verbs: [patch]
  # A kind is watched once its CRD exists, and no entry is deleted while its CRD is being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $plurals }}
      - {{ . }}.consul.hashicorp.com
      {{- end }}
    verbs: [get, list, watch]
  # While consul-k8s holds this Lease, config entries are left to it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [consul-controller-lock]
    verbs: [list, watch]
  {{- if eq .Values.certificates.mode "self-managed" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $injector }}]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $injector }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $injector }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
  {{- $annotations := deepCopy .Values.certificates.webhookAnnotations }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $injector) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $entries := list (list "config-entries" "/validate" $entryPlurals) (list "registrations" "/validate-registration" (list "registrations")) }}
{{- if include "injector.hasPeering" . }}
{{- $entries = append $entries (list "peering" "/validate-peering" (list "peeringacceptors" "peeringdialers")) }}
{{- end }}
webhooks:
  {{- range $entries }}
  - name: {{ first . }}.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller applies the same rules, and reports in the resource's status.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: {{ $injector }}
        namespace: {{ quote $.Release.Namespace }}
        path: {{ index . 1 }}
        port: 443
      {{- if and (eq $.Values.certificates.mode "secret") $.Values.certificates.caBundle }}
      caBundle: {{ b64enc $.Values.certificates.caBundle }}
      {{- end }}
    rules:
      - apiGroups: [consul.hashicorp.com]
        apiVersions: [v1alpha1]
        resources: [{{ join ", " (last .) }}]
        operations: [CREATE, UPDATE]
        scope: {{ eq (first .) "registrations" | ternary "Cluster" "Namespaced" }}
    {{- with include "injector.aksExpressions" $ | fromYamlArray }}
    namespaceSelector:
      matchExpressions:
        {{- range . }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
    matchConditions:
      # A finalizer or a label can always be changed, even on a resource that is invalid.
      - name: spec-changes
        expression: oldObject == null || object.metadata.generation != oldObject.metadata.generation
  {{- end }}
{{- end }}
