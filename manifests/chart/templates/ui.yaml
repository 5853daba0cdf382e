{{- if include "injector.hasUiService" . }}
{{- $v := include "injector.values" . | fromJson }}
{{- $service := $v.ui.service }}
{{- $tls := $v.global.tls }}
{{- $targets := dict }}
{{- if not (and $tls.enabled $tls.httpsOnly) }}{{ $_ := set $targets "http" 8500 }}{{ end }}
{{- if $tls.enabled }}{{ $_ := set $targets "https" 8501 }}{{ end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "injector.consulMetadata" (list . "ui" "-ui") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . $service.annotations) | nindent 2 }}
spec:
  type: {{ default "ClusterIP" $service.type }}
  selector:
    {{- include "injector.consulSelector" (list . "server") | nindent 4 }}
  ports:
    {{- range $name, $target := $targets }}
    - name: {{ $name }}
      port: {{ get $service.port $name | int }}
      targetPort: {{ $target }}
      {{- with and (has $service.type (list "NodePort" "LoadBalancer")) (get (default dict $service.nodePort) $name) }}
      nodePort: {{ int . }}
      {{- end }}
    {{- end }}
  {{- with $service.additionalSpec }}
  {{- include "injector.yaml" (list $ .) | nindent 2 }}
  {{- end }}
{{- if ($v.ui.ingress).enabled }}
{{- $ingress := $v.ui.ingress }}
{{- if not $ingress.hosts }}{{ fail "ui.ingress.enabled is true, but ui.ingress.hosts is empty; write [{host: consul.example.com}]" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "injector.consulMetadata" (list . "ui" "-ui") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . $ingress.annotations) | nindent 2 }}
spec:
  {{- with $ingress.ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls: {{ toJson . }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ default "" .host | quote }}
      http:
        paths:
          {{- range default (list "/") .paths }}
          - path: {{ quote . }}
            pathType: {{ $ingress.pathType }}
            backend:
              service:
                name: {{ include "injector.consulFullname" $ }}-ui
                {{- /* A controller speaks plain HTTP to a backend unless an annotation of its own says otherwise. */}}
                port: {name: {{ ternary "http" "https" (hasKey $targets "http") }}}
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}
