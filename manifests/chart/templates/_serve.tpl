{{/* The four resource flags of an injected container. Takes (list flagStem resources). Null unsets. */}}
{{- define "injector.resourceFlags" -}}
{{- $flags := dict }}
{{- range $bound := list "request" "limit" }}
{{- range $resource := list "cpu" "memory" }}
{{- $amount := get (default dict (get (default dict (last $)) (print $bound "s"))) $resource }}
{{- $_ := set $flags (printf "default-%s-%s-%s" (first $) $resource $bound) (list (ternary "" $amount (kindIs "invalid" $amount))) }}
{{- end }}
{{- end }}
{{- include "injector.flags" $flags }}
{{- end }}

{{- define "injector.certificateFlags" -}}
{{- $name := include "injector.name" . }}
{{- if eq .Values.certificates.mode "self-managed" }}
{{- include "injector.flags" (dict
  "tls-secret" (include "injector.certificateSecret" .)
  "tls-service" $name
  "tls-webhook-configuration" $name
  "tls-cert-lifetime" .Values.certificates.lifetime
  "tls-ca-lifetime" .Values.certificates.caLifetime
  "tls-trust-delay" .Values.certificates.trustDelay
) }}
{{- else }}
{{- include "injector.flags" (dict "tls-cert-dir" "/secrets/certificate") }}
{{- end }}
{{- end }}

{{/* What a pod gets when it has no annotation of its own. */}}
{{- define "injector.defaultFlags" -}}
{{- $inject := .Values.connectInject }}
{{- $proxy := $inject.sidecarProxy }}
{{- $dns := .Values.dns.enableRedirection }}
{{- $probe := $inject.dataplaneAsSidecarInitContainer }}
{{- include "injector.flags" (dict
  "default-inject" $inject.default
  "default-transparent-proxy" $inject.transparentProxy.defaultEnabled
  "default-overwrite-probes" $inject.transparentProxy.defaultOverwriteProbes
  "default-consul-dns" (ternary $inject.transparentProxy.defaultEnabled $dns (eq (toString $dns) "-"))
  "default-prestop-timeout" $inject.lifecycleContainer.preStopTimeout
  "default-prestop-attempt-timeout" $inject.lifecycleContainer.preStopAttemptTimeout
  "default-prestop-retries" $inject.lifecycleContainer.preStopRetries
  "default-drain-delay" $inject.drainDelay
  "default-init-timeout" $inject.initContainer.timeout
  "default-init-before" (join "," $inject.initContainer.runAfter)
  "default-envoy-proxy-concurrency" $proxy.concurrency
  "default-envoy-extra-args" $inject.envoyExtraArgs
  "default-shutdown-grace-period-seconds" $proxy.lifecycle.defaultShutdownGracePeriodSeconds
  "default-graceful-port" $proxy.lifecycle.defaultGracefulPort
  "default-graceful-shutdown-path" $proxy.lifecycle.defaultGracefulShutdownPath
  "default-graceful-startup-path" $proxy.lifecycle.defaultGracefulStartupPath
  "default-sidecar-proxy-startup-failure-seconds" (default "" $proxy.defaultStartupFailureSeconds)
  "default-sidecar-proxy-liveness-failure-seconds" (default "" $proxy.defaultLivenessFailureSeconds)
  "default-sidecar-probe-delay-seconds" $probe.initialProbeCheckDelaySeconds
  "default-sidecar-probe-period-seconds" $probe.probeCheckPeriodSeconds
  "default-sidecar-probe-failure-threshold" $probe.probeCheckFailureThreshold
  "default-sidecar-probe-timeout-seconds" $probe.probeCheckTimeoutSeconds
  "default-enable-metrics" (eq (toString $inject.metrics.defaultEnabled) "true")
  "default-enable-metrics-merging" $inject.metrics.defaultEnableMerging
  "default-merged-metrics-port" $inject.metrics.defaultMergedMetricsPort
  "default-prometheus-scrape-port" $inject.metrics.defaultPrometheusScrapePort
  "default-prometheus-scrape-path" $inject.metrics.defaultPrometheusScrapePath
) }}
{{- include "injector.resourceFlags" (list "sidecar-proxy" $proxy.resources) }}
{{- include "injector.resourceFlags" (list "init" $inject.initContainer.resources) }}
{{- include "injector.resourceFlags" (list "lifecycle" $inject.lifecycleContainer.resources) }}
{{- end }}

{{/* The injector's ports, as YAML. `helm upgrade --reuse-values` from a chart that had no such values leaves them unset. */}}
{{- define "injector.ports" -}}
{{- $ports := default dict .Values.connectInject.ports -}}
webhook: {{ dig "webhook" 8443 $ports }}
ops: {{ dig "ops" 9444 $ports }}
{{- end }}

{{- define "injector.serveArguments" -}}
{{- $inject := .Values.connectInject }}
{{- $ports := include "injector.ports" . | fromYaml }}
{{- if not (compact $inject.k8sAllowNamespaces) }}
{{- fail "connectInject.k8sAllowNamespaces is empty, which allows nothing; write [\"*\"] or name the namespaces" }}
{{- end }}
{{- $nodeMeta := list }}
{{- range $key, $value := $inject.consulNode.meta }}
{{- $nodeMeta = append $nodeMeta (printf "%s=%s" $key $value) }}
{{- end }}
- serve
{{- include "injector.flags" (dict
  "listen" (printf ":%d" (int $ports.webhook))
  "ops-listen" (printf ":%d" (int $ports.ops))
  "lease" (include "injector.name" .)
  "log-level" (lower (default "" $inject.logLevel))
  "sweep-interval" .Values.controller.sweepInterval
  "registration-interval" (default "30s" .Values.controller.registrationInterval)
  "gateways" (include "injector.gatewaySpecs" .)
  "node-meta" $nodeMeta
  "watch-servers" (and (include "injector.hasServers" .) (printf "app=%s,release=%s,component=server" (include "injector.consulName" .) (include "injector.consulRelease" .)))
  "config-entries" (include "injector.hasConfigEntries" .)
  "consul-grpc-port" (include "injector.consulGrpcPort" .)
  "image" (include "injector.image" .)
  "image-pull-policy" $inject.imagePullPolicy
  "image-pull-secret" $inject.imagePullSecrets
  "proxy" .Values.proxy.kind
  "proxy-image" (include "injector.proxyImage" .)
  "proxy-log-level" .Values.proxy.logLevel
  "allow-namespace" (compact $inject.k8sAllowNamespaces)
  "deny-namespace" (compact (default list $inject.k8sDenyNamespaces))
  "shared-names" (ternary "" $inject.sharedNames (eq $inject.sharedNames "named"))
  "consul-domain" (include "injector.consulDomains" . | fromJsonArray)
  "caller-subject" .Values.callers.subjects
  "caller-audience" .Values.callers.audience
  "caller-ca-file" (ternary "" "/secrets/caller-ca/value" (empty .Values.callers.caCert.secretName))
) }}
{{- range $switch, $on := dict
  "pause-controller" .Values.controller.paused
  "config-entries-home-namespace-only" (.Values.configEntries).homeNamespaceOnly
  "dual-stack" (include "injector.isDualStack" .)
  "node-agent" (include "injector.hasNodeAgent" .)
  "skip-server-watch" (include "injector.consulServers" . | fromYaml).skipServerWatch
  "proxy-log-json" .Values.proxy.logJSON
}}
{{- if $on }}
- --{{ $switch }}
{{- end }}
{{- end }}
{{- if include "injector.enabled" . }}{{ include "injector.certificateFlags" . }}{{ end }}
{{- include "injector.syncFlags" . }}
{{- include "injector.peeringFlags" . }}
{{- include "injector.defaultFlags" . }}
{{- range $inject.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "injector.serveEnv" -}}
{{- include "injector.consulEnv" . }}
{{- if include "injector.namespaceFlags" . }}
{{- include "injector.env" (dict "CONSUL_INJECTOR_ENABLE_CONSUL_NAMESPACES" "true" "CONSUL_INJECTOR_FLAT_NAMESPACE" .Release.Namespace) }}
{{- end }}
{{- include "injector.env" (dict
  "CONSUL_INJECTOR_ACLS" (include "injector.hasAcls" .)
  "CONSUL_INJECTOR_CONSUL_TOKEN_FILE" (ternary "" "/secrets/consul-token/value" (empty (include "injector.consulToken" .)))
) }}
{{- if .Values.connectInject.hostNetwork }}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- end }}
{{- with .Values.connectInject.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
