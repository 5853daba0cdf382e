{{- /*
A Deployment and not a CronJob: its pod binds the volume at once, which `helm install --wait` waits for, and is there
to copy a snapshot out of.
*/}}
{{- $snapshots := (include "injector.values" . | fromJson).server.snapshots }}
{{- if and $snapshots.enabled (include "injector.hasServers" .) }}
{{- $name := print (include "injector.consulFullname" .) "-snapshots" }}
{{- $metadata := include "injector.consulMetadata" (list . "snapshots" "-snapshots") }}
{{- $token := dict }}
{{- if include "injector.hasAcls" . }}{{ $token = include "injector.bootstrapToken" . | fromYaml }}{{ end }}
{{- if not (has $token.namespace (list nil "" .Release.Namespace)) }}
{{- fail (printf "server.snapshots needs the bootstrap token in namespace %s, but it is in %s" .Release.Namespace $token.namespace) }}
{{- end }}
{{- if not $snapshots.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- $metadata | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $snapshots.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $snapshots.storage }}
{{- end }}
---
# The agent notes its last result here, for `doctor` and the metrics.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata | nindent 2 }}
data:
  interval: {{ quote $snapshots.interval }}
---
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
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [patch]
  {{- with $token }}
  # A token that may save a snapshot can read all others from it, so a lesser one would protect nothing.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote .secretName }}]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  # The volume takes one node at a time.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "injector.selector" (list . "snapshots") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "injector.labels" (list . "snapshots") | nindent 8 }}
      annotations:
        {{- include "injector.podAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- $settings := include "injector.podSettings" . | fromYaml }}
      {{- /* The group makes the volume writable. OpenShift chooses its own, and refuses any other. */}}
      {{- $isOpenShift := or ((include "injector.global" . | fromJson).openshift).enabled (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
      {{- if not $isOpenShift }}
      {{- $settings = merge $settings (dict "securityContext" (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch")) }}
      {{- end }}
      {{- toYaml $settings | nindent 6 }}
      {{- $secrets := printf "containers:\n  - name: agent\n%s" (include "injector.secretVolumes" (include "injector.consulSecrets" . | fromYaml)) | fromYaml }}
      containers:
        - name: snapshot-agent
          image: {{ include "injector.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - snapshot-agent
            {{- include "injector.flags" (dict
              "interval" $snapshots.interval
              "keep" $snapshots.keep
              "status-config-map" $name
              "bootstrap-secret" $token.secretName
              "bootstrap-secret-key" $token.secretKey
            ) | trim | nindent 12 }}
          env:
            {{- include "injector.consulEnv" . | trim | nindent 12 }}
          resources:
            {{- toYaml $snapshots.resources | nindent 12 }}
          {{- include "injector.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: snapshots, mountPath: /snapshots}
            {{- range (first $secrets.containers).volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: snapshots
          persistentVolumeClaim:
            claimName: {{ default $name $snapshots.existingClaim | quote }}
        {{- range $secrets.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
