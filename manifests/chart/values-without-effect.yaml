# Values of consul-k8s's chart that do nothing here. Each is accepted at consul-k8s's default, so that its whole
# global, connectInject and syncCatalog sections can be pasted.
# At any other value the install stops, and prints `instead`.
# Of `global`, only what asks for safety or a topology is here. The install's notes name the rest.

global.acls:
  instead: >-
    Of global.acls the chart reads manageSystemACLs and bootstrapToken. It makes and uses no token for replication or
    for a partition.
  # The first two have an effect. The rest describe the pod of consul-k8s's Job.
  except: [manageSystemACLs, bootstrapToken, logLevel, resources, tolerations, nodeSelector, annotations]
  default:
    createReplicationToken: false
    replicationToken: {secretName: null, secretKey: null}
    partitionToken: {secretName: null, secretKey: null}

global.tls:
  instead: >-
    Of global.tls the chart reads enabled and caCert. It issues no certificate to Consul's agents; set that where they
    are installed.
  # With TLS the injector and the proxies always verify the servers, and never use the http port.
  except: [enabled, caCert, verify, httpsOnly, logLevel, annotations, serverAdditionalDNSSANs, serverAdditionalIPSANs]
  default:
    enableAutoEncrypt: false
    caKey: {secretName: null, secretKey: null}

global.gossipEncryption:
  instead: The chart sets no gossip key; set it where your Consul servers are installed.
  except: [logLevel]
  default: {autoGenerate: false, secretName: null, secretKey: null}

global.secretsBackend.vault.enabled:
  instead: Certificates and tokens come from Kubernetes Secrets; name those in consul.caCert and acls.init.bootstrapToken.
  default: false

global.trustedCAs:
  instead: Put the CAs of Consul's servers in the Secret that consul.caCert names.
  default: []

global.enablePodSecurityPolicies:
  instead: Kubernetes 1.25 removed PodSecurityPolicies; label the namespace for Pod Security instead.
  default: false

global.adminPartitions.enabled: &enterprise
  instead: Consul's partitions need Consul Enterprise, which is not supported; remove it.
  default: false

global.federation.enabled: &topology
  instead: The chart sets up no federation, peering or link to HCP; set that where your Consul servers are installed.
  default: false
global.federation.createFederationSecret: *topology
global.peering.enabled: *topology
global.cloud.enabled: *topology

# Not consul-k8s's. A release may have stored these, empty, and `helm upgrade --reuse-values` hands them back.
dns.clusterServers: &podsDns
  instead: Each pod keeps its own DNS settings; remove it.
  default: null
dns.clusterDomain: *podsDns

externalServers:
  instead: Name the servers in consul.addresses, as URLs, and their CA in consul.caCert.
  default: null

webhookCertManager:
  instead: The webhook's certificate is set under certificates.
  default: null

server: &elsewhere
  instead: This chart does not run that part of Consul; leave it in the release of consul-k8s.
  default: null
client: *elsewhere
ui: *elsewhere
meshGateway: *elsewhere
ingressGateways: *elsewhere
terminatingGateways: *elsewhere
telemetryCollector: *elsewhere

connectInject.apiGateway:
  instead: Gateways stay with consul-k8s; set this in its chart.
  default:
    manageExternalCRDs: true
    manageNonStandardCRDs: false
    serviceAccount: {annotations: null}
    managedGatewayClass:
      nodeSelector: null
      tolerations: null
      serviceType: LoadBalancer
      copyAnnotations: {service: null}
      metrics: {enabled: "-", port: null, path: null}
      resources:
        requests: {cpu: 100m, memory: 100Mi}
        limits: {cpu: 100m, memory: 100Mi}
      scaling: {enabled: false}
      deployment: {defaultInstances: 1, minInstances: 1, maxInstances: 1}
      openshiftSCCName: restricted-v2
      mapPrivilegedContainerPorts: 0
      resourceJob:
        resources:
          requests: {cpu: 50m, memory: 50Mi}
          limits: {cpu: 50m, memory: 50Mi}

connectInject.cni:
  instead: >-
    There is no CNI plugin: connectInject.cni.enabled installs the node agent, whose values are under nodeAgent.
  # This one has an effect.
  except: [enabled]
  default:
    autorotateToken: false
    tokenExpiration: 3600
    logLevel: null
    namespace: null
    cniBinDir: /opt/cni/bin
    cniNetDir: /etc/cni/net.d
    multus: false
    resources:
      requests: {cpu: 75m, memory: 75Mi}
      limits: {cpu: 100m, memory: 100Mi}
    resourceQuota: {pods: 5000}
    securityContext: {runAsNonRoot: false, runAsUser: 0, runAsGroup: 0}
    updateStrategy: null

connectInject.consulNamespaces:
  instead: Consul's namespaces need Consul Enterprise, which is not supported; remove it.
  default: {consulDestinationNamespace: default, mirroringK8S: true, mirroringK8SPrefix: ""}

connectInject.globalConfigACLToken:
  instead: The injector has one token; name it in connectInject.aclInjectToken.
  default: {secretName: null, secretKey: null}

connectInject.imageConsul:
  instead: Set the proxy's image with proxy.image.
  default: null

connectInject.sidecarProxy.lifecycle.defaultEnabled:
  instead: The proxy always starts before the app and stops after it; remove it.
  default: true

connectInject.sidecarProxy.lifecycle.defaultEnableShutdownDrainListeners:
  instead: A pod leaves rotation before its app is told to stop; connectInject.drainDelay sets how long before.
  default: true

connectInject.sidecarProxy.lifecycle.defaultStartupGracePeriodSeconds:
  instead: >-
    The app starts once the proxy is ready; connectInject.dataplaneAsSidecarInitContainer.probeCheckFailureThreshold
    sets how long the proxy may take.
  default: 0

syncCatalog.cleanupNodeOnRemoval:
  instead: The chart has no hooks; after uninstalling, run consul-injector sweep --remove-synced.
  default: false

syncCatalog.consulNamespaces:
  instead: Consul's namespaces need Consul Enterprise, which is not supported; remove it.
  default: {consulDestinationNamespace: default, mirroringK8S: true, mirroringK8SPrefix: ""}

syncCatalog.metrics.path: &metrics
  instead: Metrics are served at /metrics, on connectInject.ports.ops.
  default: null
syncCatalog.metrics.port: *metrics

syncCatalog.affinity:
  instead: &pods Catalog sync runs in the injector's pods; set this under connectInject.
  default: null
syncCatalog.annotations:
  instead: *pods
  default: null
syncCatalog.extraLabels:
  instead: *pods
  default: null
syncCatalog.image:
  instead: *pods
  default: null
syncCatalog.logLevel:
  instead: *pods
  default: ""
syncCatalog.nodeSelector:
  instead: *pods
  default: null
syncCatalog.priorityClassName:
  instead: *pods
  default: ""
syncCatalog.resources:
  instead: *pods
  default: {requests: {cpu: 50m, memory: 50Mi}, limits: {cpu: 50m, memory: 50Mi}}
syncCatalog.serviceAccount:
  instead: *pods
  default: {annotations: null}
syncCatalog.tolerations:
  instead: *pods
  default: null
