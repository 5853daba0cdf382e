{{- /*
Makes the CA, the servers' certificate and the gossip key, and renews the certificate. Their Secrets are not part of
the release: they belong with the servers' volumes, and outlive an uninstall as those do.
*/}}
{{- if include "injector.hasServers" . }}
{{- $global := (include "injector.values" . | fromJson).global }}
{{- $server := (include "injector.values" . | fromJson).server }}
{{- $tls := $global.tls }}
{{- $prefix := include "injector.consulFullname" . }}
{{- $flags := dict }}
{{- $written := list }}
{{- $read := list }}

{{- if ($global.gossipEncryption).autoGenerate }}
{{- $_ := set $flags "gossip-key-secret" (include "injector.gossipKey" . | fromYaml).secretName }}
{{- $written = append $written (get $flags "gossip-key-secret") }}
{{- $claims := list }}
{{- range until (int $server.replicas) }}
{{- $claims = append $claims (printf "%s-%s-server-%d" (include "injector.serverDataVolume" $) $prefix .) }}
{{- end }}
{{- $_ := set $flags "server-claim" $claims }}
{{- end }}

{{- $ca := include "injector.serverCa" . | fromYaml }}
{{- $hasOwnCa := ne $ca.secretName (print $prefix "-ca-cert") | or ($tls.caKey).secretName }}
{{- if not $tls.enabled }}
{{- if ($server.serverCert).secretName }}{{ fail "server.serverCert is read only with global.tls.enabled; set that too" }}{{ end }}
{{- else if ($server.serverCert).secretName }}
{{- if not (or ($tls.caCert).secretName .Values.consul.caCert.secretName) }}
{{- fail "server.serverCert names your own certificate, so name its CA in global.tls.caCert.secretName" }}
{{- end }}
{{- else }}
{{- if and $hasOwnCa (not (and ($tls.caCert).secretName ($tls.caKey).secretName)) }}
{{- fail "to issue the servers' certificate from your own CA, set both global.tls.caCert.secretName and global.tls.caKey.secretName. Or give the certificate in server.serverCert.secretName" }}
{{- end }}
{{- $hosts := list "localhost" "127.0.0.1" }}
{{- range list
  (printf "server.%s.%s" $global.datacenter $global.domain)
  (print $prefix "-server") (print $prefix "-server." .Release.Namespace) (print $prefix "-server." .Release.Namespace ".svc")
}}
{{- $hosts = concat $hosts (list . (print "*." .)) }}
{{- end }}
{{- $caKey := default (print $prefix "-ca-key") ($tls.caKey).secretName }}
{{- $flags = merge $flags (dict
  "ca-cert-secret" (print $ca.secretName "/" $ca.secretKey)
  "ca-key-secret" (print $caKey "/" (default "tls.key" ($tls.caKey).secretKey))
  "server-cert-secret" (print $prefix "-server-cert")
  "server-host" (concat $hosts (default list $tls.serverAdditionalDNSSANs) (default list $tls.serverAdditionalIPSANs) | uniq)
  "cert-lifetime" ($server.secretKeeper).certLifetime
) }}
{{- $_ := set $flags "make-ca" (not $hasOwnCa) }}
{{- $written = append $written (print $prefix "-server-cert") }}
{{- if $hasOwnCa }}{{ $read = list $ca.secretName $caKey | uniq }}{{ else }}{{ $written = concat $written (list $ca.secretName $caKey) }}{{ end }}
{{- end }}

{{- if $written }}
{{- $metadata := include "injector.consulMetadata" (list . "secret-keeper" "-secret-keeper") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  # It makes a Secret by server-side apply, which Kubernetes checks against these names.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $written }}
    verbs: [get, list, watch, create, patch]
  {{- with $read }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get, list, watch]
  {{- end }}
  {{- with get $flags "server-claim" }}
  # It marks the volumes that have a gossip key, to tell a lost key from a first install.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: {{ toJson . }}
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $prefix }}-secret-keeper
subjects:
  - kind: ServiceAccount
    name: {{ $prefix }}-secret-keeper
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  # Two keepers with different settings would undo each other's certificate.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "injector.consulSelector" (list . "secret-keeper") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "injector.consulLabels" (list . "secret-keeper") | nindent 8 }}
      annotations:
        {{- include "injector.podAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $prefix }}-secret-keeper
      {{- include "injector.podSettings" . | nindent 6 }}
      containers:
        - name: secret-keeper
          image: {{ include "injector.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - keep-secrets
            - --ops-listen=:9444
            {{- include "injector.flags" $flags | trim | nindent 12 }}
          ports:
            - name: ops
              containerPort: 9444
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            {{- toYaml (default dict ($server.secretKeeper).resources) | nindent 12 }}
          {{- include "injector.containerSecurity" . | nindent 10 }}
{{- end }}
{{- end }}
