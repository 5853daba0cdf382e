{{- define "injector.aclJobSpec" -}}
{{- $init := .Values.acls.init }}
{{- $bootstrap := include "injector.bootstrapToken" . | fromYaml }}
{{- $name := include "injector.name" . }}
{{- $values := include "injector.values" . | fromJson }}
{{- $isExternal := not (empty (include "injector.hasExternalServers" .)) }}
{{- $servers := $init.expectServers }}
{{- if .Values.devConsul.enabled }}{{ $servers = 1 }}
{{- else if include "injector.hasServers" . }}{{ $servers = int $values.server.replicas }}
{{- else if $isExternal }}{{ $servers = default 1 $servers }}
{{- end }}
backoffLimit: 10
template:
  metadata:
    labels:
      {{- include "injector.labels" (list . "acl-init") | nindent 6 }}
    annotations:
      {{- include "injector.podAnnotations" . | nindent 6 }}
      {{- if .Values.devConsul.enabled }}
      # A development Consul that is replaced may come back empty, and then needs the Job again.
      checksum/consul: {{ list .Values.devConsul (include "injector.imageReference" .Values.devConsul.image) | toJson | sha256sum | quote }}
      {{- end }}
  spec:
    serviceAccountName: {{ $name }}-acl-init
    # A failed pod stays, and with it the log that says why.
    restartPolicy: Never
    {{- include "injector.podSettings" . | nindent 4 }}
    containers:
      - name: acl-init
        image: {{ include "injector.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
          - acl-init
          {{- include "injector.flags" (dict
            "expect-servers" (required "acls.init.expectServers is not set; with acls.enabled or global.acls.manageSystemACLs, give the number of Consul servers. docs/tasks/acls.md has the other values" $servers)
            "timeout" $init.timeout
            "bootstrap-secret" $bootstrap.secretName
            "bootstrap-secret-key" $bootstrap.secretKey
            "bootstrap-secret-namespace" $bootstrap.namespace
            "server-tokens" (and $init.serverTokens (not $isExternal))
            "mesh" (not (empty (include "injector.enabled" .)))
            "sync-node" (ternary (default "k8s-sync" (.Values.syncCatalog).consulNodeName) "" (and (empty (include "injector.enabled" .)) (not (empty (include "injector.syncs" .)))))
            "token-secret" (print $name "-acl-token")
            "reviewer-secret" (print $name "-auth-method")
            "auth-method-host" (default $init.authMethodHost (and $isExternal $values.externalServers.k8sAuthMethodHost))
            "auth-method-ca-file" (ternary "" "/secrets/auth-method-ca/value" (empty $init.authMethodCaCert.secretName))
            "gateways" (include "injector.gatewaySpecs" .)
            "binding-rule-selector" .Values.connectInject.aclBindingRuleSelector
            "shared-names" (ternary "always" "" (eq .Values.connectInject.sharedNames "always"))
          ) | trim | nindent 10 }}
          {{- with include "injector.namespaceFlags" . }}{{ trim . | nindent 10 }}{{ end }}
          {{- if and (include "injector.hasServers" .) (include "injector.hasDnsService" .) }}
          - --dns-token
          {{- end }}
          {{- if $init.anonymousDns }}
          - --anonymous-dns
          {{- end }}
          {{- range $init.extraArgs }}
          - {{ quote . }}
          {{- end }}
        env:
          {{- include "injector.consulEnv" . | trim | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          {{- toYaml $init.resources | nindent 10 }}
        {{- include "injector.containerSecurity" . | nindent 8 }}
    {{- $secrets := include "injector.consulSecrets" . | fromYaml }}
    {{- if $init.authMethodCaCert.secretName }}
    {{- $_ := set $secrets "auth-method-ca" $init.authMethodCaCert }}
    {{- end }}
    {{- with $secrets }}
    {{- include "injector.secretVolumes" . | nindent 4 }}
    {{- end }}
{{- end }}

{{- if include "injector.hasAclJob" . }}
{{- $spec := include "injector.aclJobSpec" . | trim }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so a changed one is another Job. */}}
  {{- include "injector.metadata" (list . "acl-init" (print "-acl-init-" (sha256sum $spec | trunc 8))) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- /* A server of ours that gets a new volume has lost its token. */}}
{{- with default (and (include "injector.hasServers" .) "@hourly") .Values.acls.init.schedule }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "injector.metadata" (list $ "acl-init" "-acl-init") | nindent 2 }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      {{- $spec | nindent 6 }}
{{- end }}
{{- end }}
