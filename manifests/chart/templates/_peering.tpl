{{/* Not empty if the injector acts on PeeringAcceptors and PeeringDialers. */}}
{{- define "injector.hasPeering" -}}
{{- if and (include "injector.enabled" .) ((include "injector.global" . | fromJson).peering).enabled }}true{{ end }}
{{- end }}

{{/* The values of `peering`, as YAML. `helm upgrade --reuse-values` from a chart that had none leaves them unset. */}}
{{- define "injector.peering" -}}
namespaces: {{ prepend (default list (.Values.peering).namespaces) .Release.Namespace | uniq | toJson }}
secretNames: {{ default (list "peering-token") (.Values.peering).secretNames | toJson }}
{{- end }}

{{- define "injector.peeringFlags" -}}
{{- if include "injector.hasPeering" . }}
{{- $peering := include "injector.peering" . | fromYaml }}
- --peering
{{- include "injector.flags" (dict "peering-namespace" (rest $peering.namespaces) "peering-secret" $peering.secretNames) }}
{{- end }}
{{- end }}
