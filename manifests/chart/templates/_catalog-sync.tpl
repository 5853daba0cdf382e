{{/* Not empty if catalog sync is on. `helm upgrade --reuse-values` from a chart that had no such values leaves them unset. */}}
{{- define "injector.syncs" -}}
{{- $enabled := (.Values.syncCatalog).enabled }}
{{- if eq (toString $enabled) "-" }}{{ $enabled = dig "enabled" true (include "injector.global" . | fromJson) }}{{ end }}
{{- if $enabled }}true{{ end }}
{{- end }}

{{- define "injector.syncFlags" -}}
{{- if include "injector.syncs" . }}
{{- $sync := .Values.syncCatalog }}
{{- $allowed := dig "k8sAllowNamespaces" (list "*") $sync | compact }}
{{- with $sync.k8sSourceNamespace }}
{{- $allowed = ternary (list .) list (or (has . $allowed) (has "*" $allowed)) }}
{{- end }}
{{- if and (not $allowed) (dig "toConsul" true $sync) }}
{{- fail "syncCatalog.k8sAllowNamespaces is empty or lacks k8sSourceNamespace, which allows nothing; name the namespaces, or set toConsul to false" }}
{{- end }}
- --sync-catalog
{{- include "injector.flags" (dict
  "injection" (not (empty (include "injector.enabled" .)))
  "sync-to-consul" $sync.toConsul
  "sync-default" $sync.default
  "sync-allow-namespaces" (join "," $allowed)
  "sync-deny-namespaces" (ternary (list (join "," $sync.k8sDenyNamespaces)) "" (hasKey $sync "k8sDenyNamespaces"))
  "sync-cluster-ip-services" $sync.syncClusterIPServices
  "sync-load-balancer-endpoints" $sync.syncLoadBalancerEndpoints
  "sync-node-port-type" $sync.nodePortSyncType
  "sync-ingress" ($sync.ingress).enabled
  "sync-ingress-load-balancer-ips" ($sync.ingress).loadBalancerIPs
  "sync-consul-prefix" $sync.consulPrefix
  "sync-namespace-suffix" $sync.addK8SNamespaceSuffix
  "sync-tag" $sync.k8sTag
  "sync-node" $sync.consulNodeName
  "sync-to-kubernetes" $sync.toK8S
  "sync-kubernetes-prefix" $sync.k8sPrefix
  "sync-write-namespace" $sync.k8sWriteNamespace
  "sync-interval" $sync.consulWriteInterval
) }}
{{- end }}
{{- end }}

{{/* What catalog sync adds to the injector's ClusterRole. */}}
{{- define "injector.syncRules" -}}
{{- if include "injector.syncs" . }}
  # Catalog sync. The UID of kube-system is the cluster id.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- if dig "toConsul" true .Values.syncCatalog }}
  - apiGroups: [""]
    resources: [services, nodes]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- if (.Values.syncCatalog.ingress).enabled }}
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- if .Values.doctor.inPod }}
  # For `doctor`, which looks for Consul's servers.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
{{- end }}
{{- end }}
