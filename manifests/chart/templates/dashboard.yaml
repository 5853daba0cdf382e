{{- $monitoring := .Values.monitoring }}
{{- /* An upgrade with --reuse-values from a release that lacked these values has neither of them. */}}
{{- if and (include "injector.enabled" .) ($monitoring.podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "injector.metadata" (list . "injector" "-proxies") | fromYaml) (dict "labels" $monitoring.labels) | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      consul.hashicorp.com/connect-inject-status: injected
  podMetricsEndpoints:
    # Only a proxy with metrics turned on has this port.
    - port: prometheus
      interval: {{ $monitoring.podMonitor.interval | default "30s" }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
          regex: (.+)
          targetLabel: __metrics_path__
{{- end }}
{{- if and (include "injector.runs" .) ($monitoring.dashboard).enabled }}
{{- $labels := $monitoring.dashboard.labels | default (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "injector.metadata" (list . "injector" "-dashboard") | fromYaml) (dict "labels" $labels) | toYaml | nindent 2 }}
data:
  consul-injector.json: |
    {{- .Files.Get "dashboards/consul-injector.json" | nindent 4 }}
{{- end }}
