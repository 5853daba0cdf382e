{{- /* Gives each client agent its token. It runs as the ACL Job's account, which may read the management token. */}}
{{- if include "injector.hasClientTokens" . }}
{{- $name := include "injector.name" . }}
{{- $bootstrap := include "injector.bootstrapToken" . | fromYaml }}
{{- $metadata := include "injector.metadata" (list . "client-tokens" "-client-tokens") }}
# It ships empty, and is filled with the seed that the tokens are derived from.
apiVersion: v1
kind: Secret
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-client-tokens]
    verbs: [get, update]
---
{{- $binding := include "injector.binding" (list . "client-tokens" "-client-tokens" "Role") | fromYaml }}
{{- $_ := set (first $binding.subjects) "name" (print $name "-acl-init") }}
{{ toYaml $binding }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "injector.selector" (list . "client-tokens") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "injector.labels" (list . "client-tokens") | nindent 8 }}
      annotations:
        {{- include "injector.podAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-acl-init
      {{- include "injector.podSettings" . | nindent 6 }}
      containers:
        - name: client-tokens
          image: {{ include "injector.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - client-tokens
            {{- include "injector.flags" (dict
              "account" (print (include "injector.consulFullname" .) "-client")
              "seed-secret" (print $name "-client-tokens")
              "bootstrap-secret" $bootstrap.secretName
              "bootstrap-secret-key" $bootstrap.secretKey
              "bootstrap-secret-namespace" $bootstrap.namespace
            ) | trim | nindent 12 }}
          env:
            {{- include "injector.consulEnv" . | trim | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.acls.init.resources | nindent 12 }}
          {{- include "injector.containerSecurity" . | nindent 10 }}
      {{- with include "injector.consulSecrets" . | fromYaml }}
      {{- include "injector.secretVolumes" . | nindent 6 }}
      {{- end }}
{{- end }}
