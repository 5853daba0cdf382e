{{/* extraConfig and extraVolumes, which servers and client agents read alike. */}}

{{/* extraConfig as JSON. It is given as a string of JSON, as in consul-k8s, or a map. Takes (list $ "server" or "client"). */}}
{{- define "injector.extraConfig" -}}
{{- $given := default dict (get (include "injector.values" (first .) | fromJson) (last .)).extraConfig }}
{{- $text := toPrettyJson $given }}
{{- if kindIs "string" $given }}{{ $text = tpl $given (first .) | trim | trimAll "\"" | default "{}" }}{{ end }}
{{- with (fromJson $text).Error }}{{ fail (printf "%s.extraConfig is not a JSON object: %s" (last $) .) }}{{ end }}
{{- $text }}
{{- end }}

{{/* These three take the list extraVolumes, and begin each item with a new line. */}}
{{- define "injector.extraVolumes" -}}
{{- range . }}
- name: {{ print "userconfig-" .name | quote }}
  {{ .type }}: {{ merge (dict (ternary "secretName" "name" (eq .type "secret")) .name) (pick . "items") | toJson }}
{{- end }}
{{- end }}

{{- define "injector.extraVolumeMounts" -}}
{{- range . }}
- {name: {{ print "userconfig-" .name | quote }}, mountPath: {{ print "/consul/userconfig/" .name | quote }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "injector.extraVolumeArguments" -}}
{{- range . }}
{{- if .load }}
- {{ print "-config-dir=/consul/userconfig/" .name | quote }}
{{- end }}
{{- end }}
{{- end }}
