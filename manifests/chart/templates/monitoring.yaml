{{- $monitoring := .Values.monitoring }}
{{- if and (include "injector.runs" .) $monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "injector.metadata" (list . "injector" "") | fromYaml) (dict "labels" $monitoring.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "injector.selector" (list . "injector") | nindent 6 }}
  endpoints:
    - port: ops
      path: /metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
{{- end }}
{{- if and (include "injector.runs" .) $monitoring.prometheusRule.enabled }}
{{- $ours := printf `{job=%q,namespace=%q}` (include "injector.name" .) .Release.Namespace }}
{{- $errors := replace "}" `,outcome="error"}` $ours }}
{{- $running := printf "unless max(consul_injector_controller_paused%s) == 1" $ours }}
{{- $expiry := print "consul_injector_certificate_expiry_timestamp_seconds" $ours }}
{{- $alerts := list
  (dict "alert" "ConsulInjectorNoLeader" "severity" "critical" "for" "3m"
    "expr" (printf "(max(consul_injector_leader%s) or vector(0)) == 0" $ours)
    "summary" "No replica holds the Lease, so pods are neither registered nor removed.")
  (dict "alert" "ConsulInjectorSweepFailing" "severity" "warning" "for" "5m"
    "expr" (printf "time() - max(consul_injector_last_sweep_success_timestamp_seconds%s) > %d %s" $ours (int $monitoring.prometheusRule.sweepOverdueSeconds) $running)
    "summary" "Sweeps are not completing, so dead pods may stay in Consul.")
  (dict "alert" "ConsulInjectorAdmissionErrors" "severity" "critical" "for" "1m"
    "expr" (printf "sum(increase(consul_injector_admissions_total%s[5m])) > 0" $errors)
    "summary" "The webhook fails on requests through no fault of the pod.")
  (dict "alert" "ConsulInjectorCertificateExpiring" "severity" "warning" "for" "15m"
    "expr" (printf "%s - time() < (%s - consul_injector_certificate_start_timestamp_seconds%s) / 5" $expiry $expiry $ours)
    "summary" "The webhook's certificate has less than a fifth of its life left.")
  (dict "alert" "ConsulInjectorPodsNotRegistered" "severity" "warning" "for" "10m"
    "expr" (printf "max(consul_injector_pods_not_registered%s) > 0" $ours)
    "summary" "Injected pods are missing from Consul's catalog and cannot become ready.")
  (dict "alert" "ConsulInjectorRoutingConflicts" "severity" "warning" "for" "1h"
    "expr" (printf "max by (reason) (consul_injector_routing_conflicts%s) > 0" $ours)
    "summary" "Some pods are held out of rotation, or calls to some Services fail or go astray.")
}}
{{- if eq (include "injector.hasConfigEntries" .) "true" }}
{{- $alerts = append $alerts
  (dict "alert" "ConsulInjectorConfigEntriesNotSynced" "severity" "warning" "for" "10m"
    "expr" (printf "max(consul_injector_config_entries_not_synced%s) > 0" $ours)
    "summary" "Consul lacks the intentions or routing that some resources ask for.")
}}
{{- end }}
{{- if include "injector.syncs" . }}
{{- $alerts = append $alerts
  (dict "alert" "ConsulInjectorServicesNotSynced" "severity" "warning" "for" "15m"
    "expr" (printf "max(consul_injector_sync_problems%s) > 0 or sum(increase(consul_injector_controller_errors_total%s[5m])) > 0" $ours (replace "}" `,task=~"sync-.*"}` $ours))
    "summary" "Catalog sync keeps failing, or leaves out some Services.")
}}
{{- end }}
{{- if and (include "injector.enabled" .) (include "injector.hasServers" .) }}
{{- $serverExpiry := print "consul_injector_server_certificate_expiry_timestamp_seconds" $ours }}
{{- $alerts = concat $alerts (list
  (dict "alert" "ConsulInjectorServerPending" "severity" "warning" "for" "10m"
    "expr" (printf "max(consul_injector_servers%s) > 0" (replace "}" `,state="pending"}` $ours))
    "summary" "A Consul server waits for a node, a volume or a Secret.")
  (dict "alert" "ConsulInjectorServerNotVoting" "severity" "critical" "for" "5m"
    "expr" (printf "max(consul_injector_servers%s) > 0" (replace "}" `,state="not_voting"}` $ours))
    "summary" "A Consul server does not vote, so losing another may stop all writes.")
  (dict "alert" "ConsulInjectorServerCertificateExpiring" "severity" "warning" "for" "15m"
    "expr" (printf "min by (role) (%s - time() < clamp_max((%s - consul_injector_server_certificate_start_timestamp_seconds%s) / 5, 30 * 86400))" $serverExpiry $serverExpiry $ours)
    "summary" "The certificate of a Consul server, or its CA, is near its end.")
) }}
{{- if (include "injector.values" . | fromJson).server.snapshots.enabled }}
{{- $alerts = append $alerts
  (dict "alert" "ConsulInjectorSnapshotStale" "severity" "warning" "for" "10m"
    "expr" (printf "time() > min(consul_injector_snapshot_stale_timestamp_seconds%s)" $ours)
    "summary" "The newest snapshot of Consul is more than two intervals old.")
}}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "injector.metadata" (list . "injector" "") | fromYaml) (dict "labels" $monitoring.labels) | toYaml | nindent 2 }}
spec:
  groups:
    - name: consul-injector
      rules:
        {{- range $alerts }}
        - alert: {{ .alert }}
          expr: {{ .expr | quote }}
          for: {{ .for }}
          labels:
            severity: {{ .severity }}
            namespace: {{ quote $.Release.Namespace }}
          annotations:
            summary: {{ quote .summary }}
            {{- $anchor := lower .alert }}
            {{- with $monitoring.prometheusRule.runbookUrl }}
            runbook_url: {{ printf "%s#%s" . $anchor | quote }}
            {{- else }}
            runbook: docs/reference/monitoring.md#{{ $anchor }}
            {{- end }}
        {{- end }}
{{- end }}
