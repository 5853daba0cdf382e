{{- /*
What our programs fill in at run time. These ship empty, so that applying them again changes nothing
and an uninstall removes them.
*/}}
{{- if include "injector.runs" . }}
{{- if dig "createLease" true .Values.controller }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "injector.metadata" (list . "injector" "") | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "injector.metadata" (list . "injector" "-settings") | nindent 2 }}
{{- if and (include "injector.enabled" .) (eq .Values.certificates.mode "self-managed") }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "injector.metadata" (list . "injector" "-tls") | nindent 2 }}
{{- end }}
{{- if include "injector.hasAclJob" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "injector.metadata" (list . "injector" "-acl-token") | nindent 2 }}
{{- end }}
{{- end }}
