{{- if .Values.connectInject.enabled }}
{{- $inject := .Values.connectInject }}
{{- $mountsCertificate := ne .Values.certificates.mode "self-managed" }}
{{- $mountsToken := include "injector.hasToken" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "injector.metadata" (list . "injector" "") | nindent 2 }}
spec:
  replicas: {{ $inject.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "injector.selector" (list . "injector") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "injector.labels" (list . "injector") | fromYaml) $inject.extraLabels | toYaml | nindent 8 }}
      annotations:
        {{- $given := include "injector.yaml" (list $ (default dict $inject.annotations)) | fromYaml }}
        {{- merge (include "injector.podAnnotations" . | fromYaml) $given | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "injector.name" . }}
      {{- include "injector.podSettings" . | nindent 6 }}
      {{- with $inject.affinity }}
      affinity:
        {{- include "injector.yaml" (list $ .) | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $inject.topologySpreadConstraints }}
        {{- include "injector.yaml" (list $ .) | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "injector.selector" (list . "injector") | nindent 14 }}
        {{- end }}
      containers:
        - name: injector
          image: {{ include "injector.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "injector.serveArguments" . | trim | nindent 12 }}
          env:
            {{- include "injector.serveEnv" . | trim | nindent 12 }}
          ports:
            - name: webhook
              containerPort: 8443
            - name: ops
              containerPort: 9444
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The API server goes on calling this replica until it sees the endpoint go.
            preStop:
              sleep:
                seconds: 5
          resources:
            {{- toYaml $inject.resources | nindent 12 }}
          {{- include "injector.containerSecurity" . | nindent 10 }}
      {{- if or $mountsCertificate $mountsToken (include "injector.consulCa" .) }}
          volumeMounts:
            {{- if $mountsCertificate }}
            - name: certificate
              mountPath: /certs
              readOnly: true
            {{- end }}
            {{- if $mountsToken }}
            - name: consul-token
              mountPath: /consul/token
              readOnly: true
            {{- end }}
            {{- with include "injector.consulCaMount" . }}{{ trim . | nindent 12 }}{{ end }}
      volumes:
        {{- if $mountsCertificate }}
        - name: certificate
          secret:
            secretName: {{ include "injector.certificateSecret" . | quote }}
        {{- end }}
        {{- if $mountsToken }}
        - name: consul-token
          secret:
            secretName: {{ include "injector.tokenSecret" . | quote }}
            # Admission needs no token, so the injector starts before the ACL Job has made one.
            optional: true
            items:
              - key: {{ and $inject.aclInjectToken.secretName $inject.aclInjectToken.secretKey | default "token" | quote }}
                path: token
        {{- end }}
        {{- with include "injector.consulCaVolume" . }}{{ trim . | nindent 8 }}{{ end }}
      {{- end }}
{{- end }}
