{{- $name := include "injector.name" . }}
{{- $readers := list }}
{{- if include "injector.runs" . }}{{ $readers = append $readers $name }}{{ end }}
{{- if include "injector.hasAclJob" . }}{{ $readers = append $readers (print $name "-acl-init") }}{{ end }}
{{- if and (include "injector.consulCaIsElsewhere" .) $readers }}
{{- $ca := (include "injector.consulServers" . | fromYaml).caCert }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-consul-ca
  namespace: {{ quote $ca.namespace }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote $ca.secretName }}]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-consul-ca
  namespace: {{ quote $ca.namespace }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-consul-ca
subjects:
  {{- range $readers }}
  - kind: ServiceAccount
    name: {{ . }}
    namespace: {{ quote $.Release.Namespace }}
  {{- end }}
{{- end }}
