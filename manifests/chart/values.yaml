# Values that consul-k8s also has mean what they mean there. Where it takes a string of YAML, plain YAML works too.
# values-without-effect.yaml has those of its values that do nothing here.

# Leave this as it is. `helm upgrade --reuse-values` from a chart that ran no servers lacks it, and so the defaults below.
valuesRevision: 2

global:
  # Decides for each `enabled` that is "-".
  enabled: true
  # Names in Consul become NAME--NAMESPACE, so that namespaces cannot meet; see docs/tasks/namespaces.md.
  enableConsulNamespaces: false

  acls:
    # ACLs that deny by default, for the servers, the client agents and the mesh.
    manageSystemACLs: false
    # The management token's Secret, which may be missing or empty. An uninstall leaves it.
    bootstrapToken:
      secretName: null
      secretKey: null

  tls:
    enabled: false
    # Your own CA. Without one, the chart's servers get a new one.
    caCert:
      secretName: null
      secretKey: null
    caKey:
      secretName: null
      secretKey: null
    # Agents demand each other's certificates on the RPC port.
    verify: true
    # Closes the agents' port 8500.
    httpsOnly: true
    # The servers sign client agents' certificates. That is always so with client.enabled; set this for agents elsewhere.
    enableAutoEncrypt: false
    serverAdditionalDNSSANs: []
    serverAdditionalIPSANs: []

  # The rest describes the servers and client agents that this chart runs.

  # Their objects' names start with this. Null is fullnameOverride, or else RELEASE-consul.
  name: null
  # Their label `release`, if not this release's name. Adopted servers keep consul-k8s's; see docs/tasks/migrating.md.
  releaseLabel: ""
  datacenter: dc1
  domain: consul
  image: docker.io/hashicorp/consul:2.0.1
  imagePullPolicy: ""
  imagePullSecrets: []
  logLevel: info
  logJSON: false
  # DNS servers for names outside Consul's domain.
  recursors: []
  extraLabels: {}
  gossipEncryption:
    # Makes a key once. Or name a Secret that holds yours.
    autoGenerate: false
    secretName: ""
    secretKey: ""
  metrics:
    # With both, agents serve /v1/agent/metrics for Prometheus.
    enabled: false
    enableAgentMetrics: false
    agentMetricsRetentionTime: 1m
    disableAgentHostName: false
    enableHostMetrics: false
    # With `enabled`, gateways serve Envoy's metrics at port 20200.
    enableGatewayMetrics: true
    prefixFilter:
      allowList: []
      blockList: []
  peering:
    # Acts on PeeringAcceptors and PeeringDialers; see docs/tasks/peering.md, and `peering` below. The servers need TLS.
    enabled: false
  # Consul's `experiments`.
  experiments: []
  dualStack:
    # The agents bind an IPv6 address. It sets our dualStack too.
    enabled: false
  openshift:
    # Leaves the agents' user and group to OpenShift.
    enabled: false

# As a subchart this chart gets its parent's `global` too. List here the paths under `global` that are meant for
# another chart: [gossipEncryption, tls.enableAutoEncrypt].
ignoredGlobals: []

# The label `app` of servers and client agents, and the end of their default name. Empty is consul.
nameOverride: ""

# Replaces the name of the objects, which is otherwise made from the release's.
fullnameOverride: ""

# Our image: for the injector, the ACL Job, and the init and lifecycle containers of injected pods.
# None is published, so build it and name it here.
image:
  # Empty is localhost, for an image that is loaded onto the nodes. With another repository, empty adds no registry.
  registry: ""
  repository: consul-injector
  # Empty is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent

# For the chart's own pods, as in a pod: [{name: my-secret}].
imagePullSecrets: []

# For the injector and the ACL Job. No user is fixed, so that OpenShift can choose one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault

proxy:
  # dataplane is consul-dataplane with Envoy. builtin is `consul connect proxy`, for development.
  kind: dataplane
  # What is left empty comes from defaultImages, which are on docker.io. For a mirror, set only the registry.
  image:
    registry: ""
    repository: ""
    tag: ""
    digest: ""
  defaultImages:
    dataplane: {repository: hashicorp/consul-dataplane, tag: 2.0.1}
    builtin: {repository: hashicorp/consul, tag: "1.21"}
  logLevel: info
  logJSON: false

# Consul's servers, run by this chart; see docs/tasks/servers.md.
server:
  # Null runs none. "-" follows global.enabled.
  enabled: null
  # Use 3 or 5 in production.
  replicas: 1
  # Null is replicas.
  bootstrapExpect: null
  # Null and empty take what `global` has.
  image: null
  logLevel: ""
  # Each server's volume, which an uninstall leaves.
  storage: 10Gi
  storageClass: null
  persistentVolumeClaimRetentionPolicy: null
  # Your own certificate: a Secret with tls.crt and tls.key, signed by global.tls.caCert.
  serverCert:
    secretName: null
  # The service mesh.
  connect: true
  # Serves Go's profiles, to a token with operator:read.
  enableAgentDebug: false
  limits:
    # Each server's calls a second. The mode is disabled, permissive or enforce, and -1 is no limit.
    requestLimits: {mode: disabled, readRate: -1, writeRate: -1}
  # Servers advertise their node's address, and take their gossip and RPC ports on it.
  exposeGossipAndRPCPorts: false
  ports:
    serflan:
      port: 8301
  # A Service for agents and proxies outside the cluster.
  exposeService:
    enabled: "-"
    type: LoadBalancer
    nodePort: {http: null, https: null, serf: null, rpc: null, grpc: null}
    annotations: null
  service:
    annotations: null
  serviceAccount:
    annotations: null
  # Servers with a lower number keep their old template in an upgrade.
  updatePartition: 0
  disruptionBudget:
    enabled: true
    # Null lets one server go at a time.
    maxUnavailable: null
  resources:
    requests: {cpu: 100m, memory: 200Mi}
    # None for CPU, as a throttled server loses elections.
    limits: {memory: 1Gi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 100
    runAsGroup: 1000
    fsGroup: 1000
  containerSecurityContext:
    server: null
  # More of the agent's configuration, as JSON. HOST_IP, POD_IP and HOSTNAME in it are replaced at start.
  extraConfig: "{}"
  # [{type: secret or configMap, name, load, items}], mounted at /consul/userconfig/NAME. `load` reads it as configuration.
  extraVolumes: []
  extraContainers: []
  extraEnvironmentVars: {}
  # One server on each node. Null lets them share one.
  affinity: |
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              app: {{ include "consul.name" . }}
              release: {{ include "injector.consulRelease" . | quote }}
              component: server
  tolerations: ""
  topologySpreadConstraints: ""
  nodeSelector: null
  priorityClassName: ""
  annotations: null
  extraLabels: null
  # The Deployment that makes the CA, the servers' certificate and the gossip key; see docs/tasks/servers.md.
  secretKeeper:
    # The certificate is renewed with a third of this left.
    certLifetime: 8760h
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 256Mi}
  # Snapshots on a schedule, to a volume that an uninstall leaves; see docs/tasks/snapshots.md.
  snapshots:
    enabled: false
    interval: 1h
    # How many to keep.
    keep: 24
    storage: 10Gi
    storageClass: null
    # A claim of your own, in place of the chart's.
    existingClaim: ""
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 256Mi}

# An agent on each node, for apps that talk to a local one; see docs/tasks/client-agents.md. The mesh needs none.
client:
  # "-" follows global.enabled.
  enabled: false
  # Null and empty take what `global` has.
  image: null
  logLevel: ""
  # The addresses to join. Null is this chart's servers, or externalServers.hosts.
  join: null
  # Opens port 8502 on the node.
  grpc: true
  # Agents advertise their node's address and take port 8301 on it, for servers that cannot reach pods.
  exposeGossipPorts: false
  hostNetwork: false
  dnsPolicy: null
  # Keeps what apps have registered when an agent's pod is replaced. The agent's user must be able to write there.
  dataDirectoryHostPath: null
  nodeMeta:
    pod-name: ${HOSTNAME}
    host-ip: ${HOST_IP}
  serviceAccount:
    annotations: null
  resources:
    requests: {cpu: 100m, memory: 100Mi}
    limits: {memory: 256Mi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 100
    runAsGroup: 1000
    fsGroup: 1000
  containerSecurityContext:
    client: null
  # These four are as under `server`.
  extraConfig: "{}"
  extraVolumes: []
  extraContainers: []
  extraEnvironmentVars: {}
  updateStrategy: null
  affinity: null
  tolerations: ""
  nodeSelector: null
  priorityClassName: ""
  annotations: null
  extraLabels: null

# Consul's web interface, on this chart's servers.
ui:
  # "-" follows global.enabled.
  enabled: "-"
  service:
    enabled: true
    # Null is ClusterIP.
    type: null
    port: {http: 80, https: 443}
    nodePort: {http: null, https: null}
    annotations: null
    # More fields of the Service's spec.
    additionalSpec: null
  ingress:
    enabled: false
    ingressClassName: ""
    pathType: Prefix
    # [{host: consul.example.com, paths: [/]}]
    hosts: []
    # As in an Ingress.
    tls: []
    annotations: null
  metrics:
    # "-" follows global.metrics.enabled.
    enabled: "-"
    provider: prometheus
    baseURL: http://prometheus-server
  dashboardURLTemplates:
    service: ""

# Servers that run elsewhere, in consul-k8s's words. `consul` below says the same in ours; use one of the two.
externalServers:
  enabled: false
  hosts: []
  # The port of the API, with TLS or without.
  httpsPort: 8501
  grpcPort: 8502
  tlsServerName: null
  # Trusts the public CAs in place of global.tls.caCert.
  useSystemRoots: false
  # The Kubernetes API as those servers reach it.
  k8sAuthMethodHost: null
  skipServerWatch: false

# Consul servers that run elsewhere. With devConsul on, its address, port and CA are used.
consul:
  # A name may resolve to many servers. The official chart's Service is RELEASE-consul-server, or consul-server
  # where its global.name is consul.
  addresses:
    - http://consul-server.consul.svc:8500
  # The official chart uses 8502, also with TLS. A server that is set up otherwise has TLS on 8503 by default.
  grpcPort: 8502
  # The CA of https addresses: a Secret, which may hold several and may change. An intermediate CA is enough.
  caCert:
    secretName: ""
    secretKey: tls.crt
    # Empty is the release's. In another namespace, the chart makes a Role there that reads this one Secret.
    namespace: ""
  # For servers with verify_incoming: a Secret with tls.crt and tls.key, for the injector and the ACL Job.
  # Injected pods get no certificate, and cannot join through a port that demands one.
  clientCert:
    secretName: ""
  # The name to expect in the servers' certificates. Empty is the address's host.
  tlsServerName: ""
  # For servers behind a load balancer: proxies keep to the address and do not look for others.
  skipServerWatch: false

acls:
  # Consul has ACLs on, so pods log in and the injector needs a token. global.acls.manageSystemACLs turns it on too.
  enabled: false
  # The Job that runs acl-init. Without it, set connectInject.aclInjectToken and overrideAuthMethodName.
  init:
    enabled: true
    # How many Consul servers there are. Required, unless the chart runs them or externalServers names them.
    expectServers: null
    timeout: 10m
    # A cron schedule on which to run it again, which mends servers that lost their token. With server.enabled, empty
    # is hourly.
    schedule: ""
    # The Secret may be missing, empty or filled. An uninstall leaves it.
    bootstrapToken:
      secretName: consul-bootstrap-acl-token
      secretKey: token
      # Empty is the release's.
      namespace: ""
    # Turn off where something else gives the servers their agent tokens.
    serverTokens: true
    # Lets anyone with no token read all nodes and services. Names under .consul need it only before
    # Consul 1.19 or consul-dataplane 1.5. Later ones look names up with the pod's token.
    anonymousDns: false
    # The Kubernetes API as the Consul servers reach it.
    authMethodHost: https://kubernetes.default.svc
    # The CA of that address, where it is not the cluster's own.
    authMethodCaCert:
      secretName: ""
      secretKey: ca.crt
    extraArgs: []
    resources:
      requests: {cpu: 50m, memory: 96Mi}
      limits: {memory: 256Mi}

# One Consul server in the release's namespace, for trying the mesh out. It follows acls.enabled.
devConsul:
  enabled: false
  image:
    # Empty is docker.io. With another repository, empty adds no registry.
    registry: ""
    repository: hashicorp/consul
    tag: 2.0.1
    digest: ""
    pullPolicy: IfNotPresent
  tls:
    # Turns TLS on: a Secret with ca.crt, tls.key, and a tls.crt for <name>-consul.<namespace>.svc.
    secretName: ""
  # Off, the data outlives a restart of the container but not of the pod.
  persistence:
    enabled: false
    size: 1Gi
    storageClass: ""
  # Merged over the server's configuration.
  extraConfig: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 100
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile:
      type: RuntimeDefault

connectInject:
  # Off leaves only catalog sync, the ACL Job and the development Consul. "-" follows global.enabled.
  enabled: true

  # Which pods are injected.

  # Injects pods that do not say. While no replica is up, none of them can start.
  default: false
  k8sAllowNamespaces: ["*"]
  k8sDenyNamespaces: []
  # Namespaces outside it never reach the webhook. A label selector, or a string that holds one.
  # Null leaves out, as consul-k8s does, local-path-storage, openebs, gmp-system, gke-managed-cim, and namespaces
  # labelled openshift.io/cluster-monitoring. {} leaves out none.
  namespaceSelector: null
  # Adds the two expressions that AKS would add to every namespaceSelector, so that upgrades do not conflict with it.
  excludeAksNamespaces: false
  # Ignore lets pods that opted in start outside the mesh while no replica is up.
  failurePolicy: Fail
  timeoutSeconds: 10

  # What they get. Most of these are the defaults of an annotation.

  # A whole image reference, in place of `image` above.
  image: null
  # For injected containers. Null leaves it to Kubernetes.
  imagePullPolicy: null
  # Names of Secrets to add to injected pods. They must exist in each pod's namespace.
  imagePullSecrets: []
  drainDelay: 3s
  transparentProxy:
    defaultEnabled: true
    defaultOverwriteProbes: true
  metrics:
    defaultEnabled: false
    defaultEnableMerging: false
    defaultMergedMetricsPort: 20100
    defaultPrometheusScrapePort: 20200
    defaultPrometheusScrapePath: /metrics
  envoyExtraArgs: null
  # In the three sets of resources, null sets none.
  sidecarProxy:
    concurrency: 2
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {cpu: null, memory: null}
    lifecycle:
      # The most that the proxy stays after the app has exited. Unset, the pod's grace period.
      defaultShutdownGracePeriodSeconds: null
      defaultGracefulPort: 20600
      defaultGracefulShutdownPath: /graceful_shutdown
      defaultGracefulStartupPath: null
    defaultStartupFailureSeconds: 0
    defaultLivenessFailureSeconds: 0
  # The proxy may take the delay, plus the period times the threshold, to start. The timeout is its readiness probe's.
  dataplaneAsSidecarInitContainer:
    initialProbeCheckDelaySeconds: 0
    probeCheckPeriodSeconds: 1
    probeCheckFailureThreshold: 120
    probeCheckTimeoutSeconds: 5
  initContainer:
    timeout: 2m
    # Names of a pod's own init containers that run before ours, outside the mesh.
    runAfter: []
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {cpu: null, memory: 150Mi}
  lifecycleContainer:
    preStopTimeout: 10s
    preStopAttemptTimeout: 2s
    preStopRetries: 5
    resources:
      requests: {cpu: 10m, memory: 24Mi}
      limits: {cpu: null, memory: 150Mi}

  # Consul.

  # Who may share a name in Consul beyond the pods that its home Service selects: named (pods that give the name in
  # their connect-service annotation), never, or always (as in consul-k8s). always also lets every namespace run
  # every name; see docs/concepts/owners.md.
  sharedNames: named
  consulNode:
    # Meta for the nodes that we register.
    meta: null
  # Empty is consul-injector- and part of the cluster id.
  overrideAuthMethodName: ""
  aclBindingRuleSelector: serviceaccount.name!=default
  # The injector's token, in place of the one that the ACL Job makes.
  aclInjectToken:
    secretName: null
    secretKey: null

  # The injector's own pods. Where consul-k8s takes a string of YAML, plain YAML works too.

  replicas: 2
  logLevel: info
  # What the pods listen on: the API server's calls, and health and metrics. The Service's ports stay 443 and 9444.
  ports:
    webhook: 8443
    ops: 9444
  # For an API server that cannot reach pods' addresses. Each replica then needs a node of its own.
  hostNetwork: false
  # For up to about 5,000 injected pods. docs/tasks/install.md has a table for more.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  disruptionBudget:
    enabled: true
    # With neither set, one replica may be unavailable. minAvailable wins.
    maxUnavailable: null
    minAvailable: null
  # Null is Linux nodes. The ACL Job shares this, the tolerations and the priority class.
  nodeSelector: null
  tolerations: null
  priorityClassName: ""
  affinity: null
  # Null spreads the replicas over nodes where there are enough.
  topologySpreadConstraints: null
  annotations: null
  extraLabels: {}
  serviceAccount:
    annotations: null
  extraArgs: []
  extraEnv: []

# The gateways, as in consul-k8s. See docs/tasks/gateways.md.
meshGateway:
  enabled: false
  replicas: 1
  # Empty means proxy.logLevel.
  logLevel: ""
  # Its name in Consul.
  consulServiceName: mesh-gateway
  containerPort: 8443
  # The address that other clusters dial.
  wanAddress:
    # Service, NodeIP, NodeName or Static. With Service the port is the Service's too.
    source: Service
    port: 443
    static: ""
  service:
    type: LoadBalancer
    port: 443
    nodePort: null
    annotations: null
    # More of the Service's spec.
    additionalSpec: null
  hostNetwork: false
  hostPort: null
  dnsPolicy: null
  affinity: null
  tolerations: null
  topologySpreadConstraints: ""
  nodeSelector: null
  priorityClassName: ""
  # On its pods. They may set what any meshed pod's may, such as consul-injector/drain-delay.
  annotations: null
  serviceAccount:
    annotations: null
  # The proxy's. There is no limit, as all the gateway's traffic passes through it.
  resources:
    requests: {cpu: 100m, memory: 100Mi}
  # The most that a pod has to drain and leave Consul, after its drain delay.
  terminationGracePeriodSeconds: 30

terminatingGateways:
  enabled: false
  logLevel: ""
  # Each has a name, and may override `defaults`. Its TerminatingGateway resource has the same name.
  gateways:
    - name: terminating-gateway
  defaults:
    replicas: 1
    # Each is {type: secret or configMap, name, items}. The proxy has it at /consul/userconfig/NAME.
    extraVolumes: []
    affinity: null
    tolerations: null
    topologySpreadConstraints: ""
    nodeSelector: null
    priorityClassName: ""
    # On its pods. They may set what any meshed pod's may, such as consul-injector/drain-delay.
    annotations: null
    serviceAccount:
      annotations: null
    # The proxy's. There is no limit, as all the gateway's traffic passes through it.
    resources:
      requests: {cpu: 100m, memory: 100Mi}
    # The most that a pod has to drain and leave Consul, after its drain delay.
    terminationGracePeriodSeconds: 30

ingressGateways:
  enabled: false
  logLevel: ""
  # Each has a name, and may override `defaults`. Its IngressGateway resource has the same name.
  gateways:
    - name: ingress-gateway
  defaults:
    replicas: 1
    service:
      type: ClusterIP
      # Each leads to the listener on the same port. With a NodePort Service, each may have a nodePort.
      ports:
        - port: 8080
        - port: 8443
      annotations: null
      additionalSpec: null
    affinity: null
    tolerations: null
    topologySpreadConstraints: ""
    nodeSelector: null
    priorityClassName: ""
    # On its pods. They may set what any meshed pod's may, such as consul-injector/drain-delay.
    annotations: null
    serviceAccount:
      annotations: null
    # The proxy's. There is no limit, as all the gateway's traffic passes through it.
    resources:
      requests: {cpu: 100m, memory: 100Mi}
    # The most that a pod has to drain and leave Consul, after its drain delay.
    terminationGracePeriodSeconds: 30

# A DaemonSet that redirects pods' traffic, so that they meet Pod Security restricted; see docs/concepts/transparent-proxy.md.
nodeAgent:
  # consul-k8s's connectInject.cni.enabled turns it on too. The release's namespace must allow privileged pods.
  enabled: false
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 80Mi}
    limits: {memory: 256Mi}
  # Null is Linux nodes. A meshed pod on a node with no agent waits.
  nodeSelector: null
  # Null tolerates every taint.
  tolerations: null
  # system-node-critical makes room for the agent on a full node.
  priorityClassName: ""
  annotations: {}

# Beside consul-k8s: only namespaces that this label selector matches are ours.
handover:
  namespaceSelector: {}

dns:
  # Under transparent proxy, pods resolve the names in Consul's domain through Consul.
  enableRedirection: true
  # Consul's `domain` and `alt_domain`. Empty means consul.
  consulDomains: []
  # A Service for Consul's DNS, on this chart's servers and client agents. "-" follows transparent proxy's default.
  enabled: "-"
  type: ClusterIP
  clusterIP: null
  annotations: null
  # More fields of the Service's spec.
  additionalSpec: null

# The Consul servers are 1.22 or later and bind an IPv6 address, as with the official chart's global.dualStack.enabled.
# They then have proxies listen on ::1. The pods' own addresses do not decide this.
dualStack: false

controller:
  sweepInterval: 60s
  # How soon a Registration's instance is restored after it was changed or removed in Consul.
  registrationInterval: 30s
  # Stops all writes to Consul while admission goes on. New pods wait in init meanwhile.
  paused: false
  # Off leaves the Lease for the injector to make, and an uninstall then leaves it behind. For Argo CD, which
  # excludes Leases and warns of them.
  createLease: true

# ServiceIntentions and the other consul.hashicorp.com resources; see docs/tasks/config-entries.md.
configEntries:
  enabled: true
  # With flat names, refuses a resource about a name that another namespace owns, and a mesh-wide one outside the
  # release's.
  homeNamespaceOnly: false

# Who may open the mesh to another cluster, with global.peering.enabled.
peering:
  # Where PeeringAcceptors, PeeringDialers and the ExportedServices count, beside the release's namespace.
  namespaces: []
  # The only Secrets that the injector may read and write there. Each peering needs its own.
  secretNames: [peering-token]

# Services into Consul's catalog, and Consul's services into Kubernetes; see docs/tasks/catalog-sync.md. It runs in the
# injector's pods, which connectInject's replicas, resources and the like describe even with injection off.
syncCatalog:
  # "-" follows global.enabled.
  enabled: false

  toConsul: true
  # Syncs the Services that have no service-sync annotation.
  default: true
  k8sAllowNamespaces: ["*"]
  k8sDenyNamespaces: [kube-system, kube-public]
  # Narrows k8sAllowNamespaces to this one.
  k8sSourceNamespace: null
  syncClusterIPServices: true
  # Registers a LoadBalancer's endpoints in place of its addresses.
  syncLoadBalancerEndpoints: false
  # Which address of a Node a NodePort gets: ExternalFirst, ExternalOnly or InternalOnly.
  nodePortSyncType: ExternalFirst
  ingress:
    # Registers a ClusterIP Service at the host of its Ingress or, with loadBalancerIPs, at the Ingress's address.
    enabled: false
    loadBalancerIPs: false
  # A name in Consul is this prefix, the Service's name and, with the suffix, "-" and its namespace.
  consulPrefix: null
  addK8SNamespaceSuffix: true
  # Null is k8s. Clusters may share the tag and the node.
  k8sTag: null
  consulNodeName: k8s-sync

  toK8S: true
  k8sPrefix: null
  # Where the ExternalName Services are made. Null is the release's namespace.
  k8sWriteNamespace: null

  # How often Consul is read to find drift. Changes are written at once. Null is 30s.
  consulWriteInterval: null
  # With injection off: the token, in place of the one that the ACL Job makes.
  aclSyncToken:
    secretName: null
    secretKey: null

# The webhook's serving certificate.
certificates:
  # self-managed, cert-manager, or secret for one that you keep yourself.
  mode: self-managed
  # self-managed and cert-manager.
  lifetime: 720h
  # self-managed.
  caLifetime: 8760h
  trustDelay: 1m
  # cert-manager: {name, kind, group}. Empty makes a CA for this release.
  issuerRef: {}
  # secret: the Secret with tls.crt and tls.key, and its CA in PEM unless something else fills the caBundle.
  secretName: ""
  caBundle: ""
  webhookAnnotations: {}

# Who may call the webhook; by default, anyone who can reach it. The API server must be set up to identify itself.
callers:
  # Subjects of a bearer token that the cluster signed or, with caCert, common names.
  subjects: []
  audience: consul-injector
  # Asks for a client certificate from this CA, in place of a token.
  caCert:
    secretName: ""
    secretKey: ca.crt

networkPolicy:
  # The addresses that the API server calls from, or the tunnel that it calls through. If any are given, a
  # NetworkPolicy closes the webhook's port to all others. Health and metrics stay open.
  apiServerCidrs: []

doctor:
  # Gives the injector's account the further reads that `doctor` needs to run in its pod.
  inPod: true

# For the Prometheus Operator.
monitoring:
  # Labels by which your Prometheus selects these objects.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 30s
  prometheusRule:
    enabled: false
    # Keep it well above controller.sweepInterval.
    sweepOverdueSeconds: 600
    # Where you serve docs/reference/monitoring.md.
    runbookUrl: ""
