{{- define "injector.webhookClient" -}}
clientConfig:
  service:
    name: {{ include "injector.name" . }}
    namespace: {{ quote $.Release.Namespace }}
    path: /mutate
    port: 443
  {{- if and (eq $.Values.certificates.mode "secret") $.Values.certificates.caBundle }}
  caBundle: {{ b64enc $.Values.certificates.caBundle }}
  {{- end }}
{{- end }}

{{- if include "injector.enabled" . }}
{{- $name := include "injector.name" . }}
{{- $inject := .Values.connectInject }}
{{- $true := list "true" "True" "TRUE" "t" "T" "1" }}
{{- $false := list "false" "False" "FALSE" "f" "F" "0" }}
{{- /* The namespace's label also takes the words that other meshes use. */}}
{{- $enabled := append $true "enabled" }}
{{- $disabled := append $false "disabled" }}

{{- /* Outside these selectors we are never called, not even to warn: the namespace may be consul-k8s's. */}}
{{- $ours := list }}
{{- if kindIs "invalid" $inject.namespaceSelector }}
{{- $ours = list
  (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "local-path-storage" "openebs" "gmp-system" "gke-managed-cim"))
  (dict "key" "openshift.io/cluster-monitoring" "operator" "DoesNotExist")
}}
{{- end }}
{{- range $path, $given := dict "connectInject" $inject.namespaceSelector "handover" .Values.handover.namespaceSelector }}
{{- $selector := include "injector.yaml" (list $ (default dict $given)) | fromYaml }}
{{- if omit $selector "matchLabels" "matchExpressions" }}
{{- fail (printf "%s.namespaceSelector is not a label selector; it may hold only matchLabels and matchExpressions" $path) }}
{{- end }}
{{- range $key, $value := $selector.matchLabels }}
{{- $ours = append $ours (dict "key" $key "operator" "In" "values" (list (toString $value))) }}
{{- end }}
{{- $ours = concat $ours (default list $selector.matchExpressions) }}
{{- end }}

{{- /* Within them, the namespaces that the server injects in, and a test for those that it skips. */}}
{{- $denied := concat (list "kube-system" "kube-public" "kube-node-lease") $inject.k8sDenyNamespaces | compact | uniq }}
{{- $served := append $ours (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $denied) }}
{{- $isSkipped := printf "request.namespace in %s" (toJson $denied) }}
{{- if not (has "*" $inject.k8sAllowNamespaces) }}
{{- $served = append $served (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $inject.k8sAllowNamespaces) }}
{{- $isSkipped = printf "%s || !(request.namespace in %s)" $isSkipped (toJson $inject.k8sAllowNamespaces) }}
{{- end }}

{{- /*
The entries divide namespaces between them, not pods. A pod must match the same entry after we have changed it,
or the API server would not call us again for a container that a later webhook adds.
*/}}
{{- $label := dict "key" "consul-injector/inject" "values" (ternary $disabled $enabled $inject.default) }}
{{- $optOut := append $served (merge (dict "operator" (ternary "NotIn" "In" $inject.default)) $label) }}
{{- $optIn := append $served (merge (dict "operator" (ternary "In" "NotIn" $inject.default)) $label) }}
{{- $asks := dict "key" "consul-injector/inject" "values" $enabled }}
{{- $entries := list
  (dict "name" "annotated" "namespaces" $optIn "unannotated" "false")
  (dict "name" "namespace" "namespaces" $optOut "unannotated" "true")
  (dict "name" "skipped" "namespaces" (append $ours (merge (dict "operator" "NotIn") $asks)) "unannotated" "false" "only" $isSkipped)
  (dict "name" "skipped.namespace" "namespaces" (append $ours (merge (dict "operator" "In") $asks)) "unannotated" "true" "only" $isSkipped)
}}
{{- /* Where a label with an unknown value leaves pods outside the mesh, one more entry says so. */}}
{{- if not $inject.default }}
{{- $unknownValue := list
  (dict "key" "consul-injector/inject" "operator" "Exists")
  (dict "key" "consul-injector/inject" "operator" "NotIn" "values" (concat $enabled $disabled))
}}
{{- $entries = append $entries (dict "name" "skipped.mislabelled" "namespaces" (concat $served $unknownValue) "unannotatedOnly" true) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "injector.labels" (list . "injector") | nindent 4 }}
  {{- $annotations := deepCopy .Values.certificates.webhookAnnotations }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
{{- range $subject := list "pods" "workloads" }}
{{- range $entry := $entries }}
{{- $pods := eq $subject "pods" }}
{{- $injects := and $pods (not $entry.only) (not $entry.unannotatedOnly) }}
{{- $metadata := ternary "object.?metadata" "(has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata" $pods }}
  - name: {{ $entry.name }}.{{ $subject }}.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    {{- if $injects }}
    failurePolicy: {{ $inject.failurePolicy }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $inject.timeoutSeconds }}
    {{- else }}
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    {{- end }}
    {{- include "injector.webhookClient" $ | nindent 4 }}
    rules:
      {{- if $pods }}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
      {{- else }}
      {{- range $group, $resources := dict "" "replicationcontrollers" "apps" "daemonsets, deployments, replicasets, statefulsets" "batch" "cronjobs, jobs" }}
      - {apiGroups: [{{ quote $group }}], apiVersions: [v1], resources: [{{ $resources }}], operations: [CREATE, UPDATE], scope: Namespaced}
      {{- end }}
      {{- range $group, $resources := dict "argoproj.io" "rollouts" "apps.kruise.io" "clonesets, daemonsets, statefulsets" "apps.openshift.io" "deploymentconfigs" }}
      - {apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: [{{ $resources }}], operations: [CREATE, UPDATE], scope: Namespaced}
      {{- end }}
      {{- end }}
    {{- with concat $entry.namespaces (include "injector.aksExpressions" $ | fromYamlArray) }}
    namespaceSelector:
      matchExpressions:
        {{- range . }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      {{- with $entry.only }}
      - name: skipped-namespace
        expression: >-
          {{ . }}
      {{- end }}
      {{- if $entry.unannotatedOnly }}
      - name: unannotated
        expression: >-
          !{{ $metadata }}.?annotations[?"consul-injector/record"].hasValue() &&
          !{{ $metadata }}.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue()
      {{- else }}
      {{- /* Any value but a false one is sent, so that a typo gets a denial and not a pod outside the mesh. */}}
      - name: opts-in
        expression: >-
          {{ $metadata }}.?annotations[?"consul-injector/record"].hasValue() ||
          {{- if $pods }}
          {{- /* A copy of an injected pod has our volume but may have no annotations, and would hang in our init container. */}}
          object.?spec.?volumes.orValue([]).exists(volume, volume.?name.orValue("") == "consul-injector-pod") ||
          {{- else }}
          {{- /* An opt-in in the wrong place is sent too, to be warned of. */}}
          {{- $jobMetadata := "object.?spec.?jobTemplate.?metadata" }}
          {{- range $map := list "object.metadata.?annotations" "object.metadata.?labels" (print $jobMetadata ".?annotations") (print $jobMetadata ".?labels") (print $metadata ".?labels") }}
          {{ $map }}[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          {{- end }}
          {{- end }}
          !({{ $metadata }}.?annotations[?"consul.hashicorp.com/connect-inject"].orValue({{ quote $entry.unannotated }})
          in {{ toJson $false }})
      {{- end }}
      {{- if not $pods }}
      {{- /* Nobody reads the warnings on a Deployment's ReplicaSet or a CronJob's Job. */}}
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
      {{- end }}
{{- end }}
{{- end }}
  {{- if (include "injector.gateways" . | fromJson).list }}
  # The chart's own gateways, whichever namespaces the injector serves.
  - name: gateways.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $inject.timeoutSeconds }}
    {{- include "injector.webhookClient" $ | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [{{ quote .Release.Namespace }}]}
        {{- range include "injector.aksExpressions" $ | fromYamlArray }}
        - {{ toJson . }}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/gateway, operator: Exists}
  {{- end }}
  # These entries only warn: of a Service whose calls the mesh would not carry as Kubernetes does, and of a
  # NetworkPolicy that keeps calls from a proxy.
  {{- range $warned := list (list "services" "") (list "networkpolicies" "networking.k8s.io") }}
  - name: {{ first $warned }}.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    {{- include "injector.webhookClient" $ | nindent 4 }}
    rules:
      - {apiGroups: [{{ last $warned | quote }}], apiVersions: [v1], resources: [{{ first $warned }}], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        {{- range concat $served (include "injector.aksExpressions" $ | fromYamlArray) }}
        - {{ toJson . }}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    {{- if eq (first $warned) "services" }}
    matchConditions:
      - name: selects-pods
        expression: object.?spec.?selector.hasValue()
    {{- end }}
  {{- end }}
{{- end }}
