# Rendered from manifests/chart with its default values by `npm run generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: consul-injector
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: consul-injector/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: consul-injector
      app.kubernetes.io/instance: "consul-injector"
      app.kubernetes.io/component: injector
---
# Source: consul-injector/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
---
# Source: consul-injector/templates/state.yaml
apiVersion: v1
kind: Secret
metadata:
  name: consul-injector-tls
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
---
# Source: consul-injector/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: consul-injector-settings
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
---
# Source: consul-injector/templates/config-entries.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: consul-injector-config-entries
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
rules:
  # Patching a resource sets and removes its finalizer.
  - apiGroups: [consul.hashicorp.com]
    resources: [exportedservices, ingressgateways, jwtproviders, meshes, proxydefaults, servicedefaults, serviceintentions, serviceresolvers, servicerouters, servicesplitters, terminatinggateways, registrations]
    verbs: [get, list, watch, patch]
  - apiGroups: [consul.hashicorp.com]
    resources: [exportedservices/status, ingressgateways/status, jwtproviders/status, meshes/status, proxydefaults/status, servicedefaults/status, serviceintentions/status, serviceresolvers/status, servicerouters/status, servicesplitters/status, terminatinggateways/status, registrations/status]
    verbs: [patch]
  # A kind is watched once its CRD exists, and no entry is deleted while its CRD is being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - exportedservices.consul.hashicorp.com
      - ingressgateways.consul.hashicorp.com
      - jwtproviders.consul.hashicorp.com
      - meshes.consul.hashicorp.com
      - proxydefaults.consul.hashicorp.com
      - servicedefaults.consul.hashicorp.com
      - serviceintentions.consul.hashicorp.com
      - serviceresolvers.consul.hashicorp.com
      - servicerouters.consul.hashicorp.com
      - servicesplitters.consul.hashicorp.com
      - terminatinggateways.consul.hashicorp.com
      - registrations.consul.hashicorp.com
    verbs: [get, list, watch]
  # While consul-k8s holds this Lease, config entries are left to it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [consul-controller-lock]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [consul-injector]
    verbs: [get, list, watch, patch]
---
# Source: consul-injector/templates/diagnosis-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: consul-injector-diagnosis
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: diagnosis
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
rules:
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services, limitranges, events]
    verbs: [list]
  # To reach Consul, and a pod's loopback. A WebSocket needs get, and from Kubernetes 1.35 on also create.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [consul.hashicorp.com]
    resources: [exportedservices, ingressgateways, jwtproviders, meshes, proxydefaults, servicedefaults, serviceintentions, serviceresolvers, servicerouters, servicesplitters, terminatinggateways, registrations]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # Only doctor needs the rest.
  - apiGroups: [""]
    resources: [nodes, resourcequotas, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: consul-injector/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: consul-injector
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
rules:
  # Patching a pod marks it when its token is lost; patching its status sets the readiness gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services, limitranges]
    verbs: [list, watch]
  # A name stays its namespace's for as long as that has the account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch]
  # A Service that also sends to pods outside the mesh cannot be dialled directly.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Admission warns of a policy that keeps calls from a pod's proxy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [consul-injector]
    verbs: [get, list, watch, patch]
  # For `doctor`, run with `kubectl exec`.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [resourcequotas, events]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [get]
---
# Source: consul-injector/templates/config-entries.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: consul-injector-config-entries
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: consul-injector-config-entries
subjects:
  - kind: ServiceAccount
    name: consul-injector
    namespace: "consul-injector"
---
# Source: consul-injector/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: consul-injector
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: consul-injector
subjects:
  - kind: ServiceAccount
    name: consul-injector
    namespace: "consul-injector"
---
# Source: consul-injector/templates/diagnosis-rbac.yaml
# A ClusterRole would open these in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: consul-injector-diagnosis
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: diagnosis
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
rules:
  # The stored routes.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
# Source: consul-injector/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [consul-injector]
    verbs: [get, update]
  # Should someone delete the Lease. RBAC cannot limit a POST to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Each name's route is a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [consul-injector-tls]
    verbs: [get, list, watch, create, patch]
---
# Source: consul-injector/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: consul-injector
subjects:
  - kind: ServiceAccount
    name: consul-injector
    namespace: "consul-injector"
---
# Source: consul-injector/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
spec:
  selector:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: ops
      port: 9444
      targetPort: ops
---
# Source: consul-injector/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: consul-injector
      app.kubernetes.io/instance: "consul-injector"
      app.kubernetes.io/component: injector
  template:
    metadata:
      labels:
        app.kubernetes.io/component: injector
        app.kubernetes.io/instance: consul-injector
        app.kubernetes.io/name: consul-injector
        app.kubernetes.io/version: 0.1.0
        consul-injector/control-plane: "true"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
    spec:
      serviceAccountName: consul-injector
      # The links to our own Service would be named CONSUL_INJECTOR_*, like our settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: consul-injector
              app.kubernetes.io/instance: "consul-injector"
              app.kubernetes.io/component: injector
      containers:
        - name: injector
          image: "localhost/consul-injector:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - "--allow-namespace=*"
            - "--caller-audience=consul-injector"
            - "--config-entries=true"
            - "--consul-grpc-port=8502"
            - "--gateways=[]"
            - "--image=localhost/consul-injector:0.1.0"
            - "--lease=consul-injector"
            - "--listen=:8443"
            - "--log-level=info"
            - "--ops-listen=:9444"
            - "--proxy=dataplane"
            - "--proxy-image=docker.io/hashicorp/consul-dataplane:2.0.1"
            - "--proxy-log-level=info"
            - "--registration-interval=30s"
            - "--sweep-interval=60s"
            - "--tls-ca-lifetime=8760h"
            - "--tls-cert-lifetime=720h"
            - "--tls-secret=consul-injector-tls"
            - "--tls-service=consul-injector"
            - "--tls-trust-delay=1m"
            - "--tls-webhook-configuration=consul-injector"
            - "--default-consul-dns=true"
            - "--default-drain-delay=3s"
            - "--default-enable-metrics=false"
            - "--default-enable-metrics-merging=false"
            - "--default-envoy-proxy-concurrency=2"
            - "--default-graceful-port=20600"
            - "--default-graceful-shutdown-path=/graceful_shutdown"
            - "--default-init-timeout=2m"
            - "--default-inject=false"
            - "--default-merged-metrics-port=20100"
            - "--default-overwrite-probes=true"
            - "--default-prestop-attempt-timeout=2s"
            - "--default-prestop-retries=5"
            - "--default-prestop-timeout=10s"
            - "--default-prometheus-scrape-path=/metrics"
            - "--default-prometheus-scrape-port=20200"
            - "--default-sidecar-probe-delay-seconds=0"
            - "--default-sidecar-probe-failure-threshold=120"
            - "--default-sidecar-probe-period-seconds=1"
            - "--default-sidecar-probe-timeout-seconds=5"
            - "--default-transparent-proxy=true"
            - "--default-sidecar-proxy-cpu-limit="
            - "--default-sidecar-proxy-cpu-request=50m"
            - "--default-sidecar-proxy-memory-limit="
            - "--default-sidecar-proxy-memory-request=64Mi"
            - "--default-init-cpu-limit="
            - "--default-init-cpu-request=50m"
            - "--default-init-memory-limit=150Mi"
            - "--default-init-memory-request=64Mi"
            - "--default-lifecycle-cpu-limit="
            - "--default-lifecycle-cpu-request=10m"
            - "--default-lifecycle-memory-limit=150Mi"
            - "--default-lifecycle-memory-request=24Mi"
          env:
            - name: CONSUL_INJECTOR_CONSUL_ADDRESS
              value: "http://consul-server.consul.svc:8500"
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
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
# Source: consul-injector/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: consul-injector
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
webhooks:
  - name: annotated.pods.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: opts-in
        expression: >-
          object.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.?spec.?volumes.orValue([]).exists(volume, volume.?name.orValue("") == "consul-injector-pod") ||
          !(object.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("false")
          in ["false","False","FALSE","f","F","0"])
  - name: namespace.pods.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"In","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: opts-in
        expression: >-
          object.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.?spec.?volumes.orValue([]).exists(volume, volume.?name.orValue("") == "consul-injector-pod") ||
          !(object.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("true")
          in ["false","False","FALSE","f","F","0"])
  - name: skipped.pods.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: skipped-namespace
        expression: >-
          request.namespace in ["kube-system","kube-public","kube-node-lease"]
      - name: opts-in
        expression: >-
          object.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.?spec.?volumes.orValue([]).exists(volume, volume.?name.orValue("") == "consul-injector-pod") ||
          !(object.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("false")
          in ["false","False","FALSE","f","F","0"])
  - name: skipped.namespace.pods.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"consul-injector/inject","operator":"In","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: skipped-namespace
        expression: >-
          request.namespace in ["kube-system","kube-public","kube-node-lease"]
      - name: opts-in
        expression: >-
          object.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.?spec.?volumes.orValue([]).exists(volume, volume.?name.orValue("") == "consul-injector-pod") ||
          !(object.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("true")
          in ["false","False","FALSE","f","F","0"])
  - name: skipped.mislabelled.pods.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"Exists"}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled","false","False","FALSE","f","F","0","disabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: unannotated
        expression: >-
          !object.?metadata.?annotations[?"consul-injector/record"].hasValue() &&
          !object.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue()
  - name: annotated.workloads.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.kruise.io"], apiVersions: ["*"], resources: [clonesets, daemonsets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.openshift.io"], apiVersions: ["*"], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["argoproj.io"], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: opts-in
        expression: >-
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          !((has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("false")
          in ["false","False","FALSE","f","F","0"])
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  - name: namespace.workloads.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.kruise.io"], apiVersions: ["*"], resources: [clonesets, daemonsets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.openshift.io"], apiVersions: ["*"], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["argoproj.io"], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"In","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: opts-in
        expression: >-
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          !((has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("true")
          in ["false","False","FALSE","f","F","0"])
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  - name: skipped.workloads.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.kruise.io"], apiVersions: ["*"], resources: [clonesets, daemonsets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.openshift.io"], apiVersions: ["*"], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["argoproj.io"], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: skipped-namespace
        expression: >-
          request.namespace in ["kube-system","kube-public","kube-node-lease"]
      - name: opts-in
        expression: >-
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          !((has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("false")
          in ["false","False","FALSE","f","F","0"])
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  - name: skipped.namespace.workloads.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.kruise.io"], apiVersions: ["*"], resources: [clonesets, daemonsets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.openshift.io"], apiVersions: ["*"], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["argoproj.io"], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"consul-injector/inject","operator":"In","values":["true","True","TRUE","t","T","1","enabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: skipped-namespace
        expression: >-
          request.namespace in ["kube-system","kube-public","kube-node-lease"]
      - name: opts-in
        expression: >-
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul-injector/record"].hasValue() ||
          object.metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          object.?spec.?jobTemplate.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?labels[?"consul.hashicorp.com/connect-inject"].hasValue() ||
          !((has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].orValue("true")
          in ["false","False","FALSE","f","F","0"])
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  - name: skipped.mislabelled.workloads.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # This entry only warns.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["batch"], apiVersions: [v1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.kruise.io"], apiVersions: ["*"], resources: [clonesets, daemonsets, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["apps.openshift.io"], apiVersions: ["*"], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: ["argoproj.io"], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
        - {"key":"consul-injector/inject","operator":"Exists"}
        - {"key":"consul-injector/inject","operator":"NotIn","values":["true","True","TRUE","t","T","1","enabled","false","False","FALSE","f","F","0","disabled"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: unannotated
        expression: >-
          !(has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul-injector/record"].hasValue() &&
          !(has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).?spec.?template.?metadata.?annotations[?"consul.hashicorp.com/connect-inject"].hasValue()
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  # These entries only warn: of a Service whose calls the mesh would not carry as Kubernetes does, and of a
  # NetworkPolicy that keeps calls from a proxy.
  - name: services.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: selects-pods
        expression: object.?spec.?selector.hasValue()
  - name: networkpolicies.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /mutate
        port: 443
    rules:
      - {apiGroups: ["networking.k8s.io"], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["local-path-storage","openebs","gmp-system","gke-managed-cim"]}
        - {"key":"openshift.io/cluster-monitoring","operator":"DoesNotExist"}
        - {"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kube-public","kube-node-lease"]}
    objectSelector:
      matchExpressions:
        - {key: consul-injector/control-plane, operator: NotIn, values: ["true"]}
---
# Source: consul-injector/templates/config-entries.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: consul-injector
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
webhooks:
  - name: config-entries.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller applies the same rules, and reports in the resource's status.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /validate
        port: 443
    rules:
      - apiGroups: [consul.hashicorp.com]
        apiVersions: [v1alpha1]
        resources: [exportedservices, ingressgateways, jwtproviders, meshes, proxydefaults, servicedefaults, serviceintentions, serviceresolvers, servicerouters, servicesplitters, terminatinggateways]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      # A finalizer or a label can always be changed, even on a resource that is invalid.
      - name: spec-changes
        expression: oldObject == null || object.metadata.generation != oldObject.metadata.generation
  - name: registrations.consul-injector.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller applies the same rules, and reports in the resource's status.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: consul-injector
        namespace: "consul-injector"
        path: /validate-registration
        port: 443
    rules:
      - apiGroups: [consul.hashicorp.com]
        apiVersions: [v1alpha1]
        resources: [registrations]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      # A finalizer or a label can always be changed, even on a resource that is invalid.
      - name: spec-changes
        expression: oldObject == null || object.metadata.generation != oldObject.metadata.generation
---
# Source: consul-injector/templates/state.yaml
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: consul-injector
  namespace: "consul-injector"
  labels:
    app.kubernetes.io/name: consul-injector
    app.kubernetes.io/instance: "consul-injector"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
    consul-injector/control-plane: "true"
