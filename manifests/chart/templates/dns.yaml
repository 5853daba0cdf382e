{{- if include "injector.hasDnsService" . }}
{{- $dns := (include "injector.values" . | fromJson).dns }}
apiVersion: v1
kind: Service
metadata:
  {{- include "injector.consulMetadata" (list . "dns" "-dns") | nindent 2 }}
  {{- include "injector.givenAnnotations" (list . $dns.annotations) | nindent 2 }}
spec:
  type: {{ default "ClusterIP" $dns.type }}
  {{- with $dns.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  # Servers and client agents alike.
  selector:
    {{- omit (include "injector.consulSelector" (list . "dns") | fromYaml) "component" | toYaml | nindent 4 }}
    hasDNS: "true"
  ports:
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: dns-tcp}
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
  {{- with $dns.additionalSpec }}
  {{- include "injector.yaml" (list $ .) | nindent 2 }}
  {{- end }}
{{- end }}
