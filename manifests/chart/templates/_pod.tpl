{{/* A value given as YAML or, as consul-k8s takes it, as a string of YAML. Takes (list $ value). */}}
{{- define "injector.yaml" -}}
{{- if kindIs "string" (last .) }}{{ tpl (last .) (first .) | trim }}{{ else }}{{ toYaml (last .) }}{{ end -}}
{{- end }}

{{/*
Container arguments from a map of flag to value. Null or "" leaves a flag out; a list repeats it, also for "".
"$" is doubled, as the kubelet would otherwise expand $(NAME).
*/}}
{{- define "injector.flags" -}}
{{- range $flag, $given := . }}
{{- if not (or (kindIs "invalid" $given) (eq (toJson $given) `""`)) }}
{{- range $value := ternary $given (list $given) (kindIs "slice" $given) }}
- {{ printf "--%s=%s" $flag (ternary $value (toJson $value) (kindIs "string" $value)) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Environment variables from a map of name to text. An empty one is left out. */}}
{{- define "injector.env" -}}
{{- range $name, $text := . }}
{{- if $text }}
- name: {{ $name }}
  value: {{ replace "$" "$$" $text | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "injector.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What the injector's pods and the ACL Job's have in common. */}}
{{- define "injector.podSettings" -}}
# The links to our own Service would be named CONSUL_INJECTOR_*, like our settings.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.connectInject.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
nodeSelector:
  {{- include "injector.yaml" (list $ (default (dict "kubernetes.io/os" "linux") .Values.connectInject.nodeSelector)) | nindent 2 }}
{{- with .Values.connectInject.tolerations }}
tolerations:
  {{- include "injector.yaml" (list $ .) | nindent 2 }}
{{- end }}
{{- end }}

{{/* Keeps consul-k8s, where it injects by default, away from our pods. */}}
{{- define "injector.podAnnotations" -}}
consul.hashicorp.com/connect-inject: "false"
{{- end }}

{{/*
The mounts of the pod's last container, then the pod's volumes, from a map of name to {secretName, secretKey, optional}.
A Secret appears in /secrets/<name>: whole, or only its secretKey as the file "value".
*/}}
{{- define "injector.secretVolumes" -}}
{{ indent 4 "volumeMounts:" }}
      {{- range $name, $_ := . }}
      - name: {{ $name }}
        mountPath: /secrets/{{ $name }}
        readOnly: true
      {{- end }}
volumes:
  {{- range $name, $secret := . }}
  - name: {{ $name }}
    secret:
      secretName: {{ quote $secret.secretName }}
      {{- if $secret.optional }}
      optional: true
      {{- end }}
      {{- with $secret.secretKey }}
      items:
        - key: {{ quote . }}
          path: value
      {{- end }}
  {{- end }}
{{- end }}
