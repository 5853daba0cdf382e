# Values of consul-k8s's chart that do nothing here. The install's notes name each one that is given, and print `why`.
# With `unless`, they have an effect while that condition in templates/_unread-values.tpl holds.

# Values of a part that is off.

- why: The chart runs no servers, as server.enabled is not true.
  unless: servers
  paths:
    - server
    - ui
    - global.tls.caKey
    - global.tls.enableAutoEncrypt
    - global.tls.serverAdditionalDNSSANs
    - global.tls.serverAdditionalIPSANs

- why: The chart runs no client agents, as client.enabled is not true.
  unless: clients
  paths: [client]

- why: meshGateway.enabled is not true.
  unless: meshGateway
  paths: [meshGateway]

- why: ingressGateways.enabled is not true.
  unless: ingressGateways
  paths: [ingressGateways]

- why: terminatingGateways.enabled is not true.
  unless: terminatingGateways
  paths: [terminatingGateways]

- why: No gateway is enabled.
  unless: gateways
  paths: [global.metrics.enableGatewayMetrics]

- why: They describe Consul's agents and gateways, and the chart runs none.
  unless: ownPods
  paths: [nameOverride, global.name, global.releaseLabel, global.extraLabels, global.metrics]

- why: They describe Consul's agents, and neither server.enabled nor client.enabled is true.
  unless: agents
  paths:
    - global.datacenter
    - global.experiments
    - global.image
    - global.imagePullPolicy
    - global.imagePullSecrets
    - global.logLevel
    - global.logJSON
    - global.recursors
    - global.gossipEncryption
    - global.openshift
    - global.tls.verify
    - global.tls.httpsOnly

- why: None of server.enabled, client.enabled and externalServers.enabled is true. Set dns.consulDomains or dualStack.
  unless: knowsAgents
  paths: [global.domain, global.dualStack]

- why: It decides only for an `enabled` that is "-", and there is none.
  unless: followsGlobal
  paths: [global.enabled]

- why: global.tls.enabled is not true.
  unless: tls
  paths: [global.tls, externalServers.useSystemRoots]

- why: It is always on with client agents.
  unless: noClients
  paths: [global.tls.enableAutoEncrypt]

- why: The chart makes neither a certificate nor a gossip key with these values.
  unless: secretKeeper
  paths: [server.secretKeeper]

- why: The chart issues the servers no certificate with these values.
  unless: issuesCertificate
  paths:
    - global.tls.caKey
    - global.tls.serverAdditionalDNSSANs
    - global.tls.serverAdditionalIPSANs
    - server.secretKeeper.certLifetime

- why: global.gossipEncryption.secretName is empty.
  unless: ownGossipKey
  paths: [global.gossipEncryption.secretKey]

- why: ACLs are off, as global.acls.manageSystemACLs is not true.
  unless: acls
  paths: [global.acls.bootstrapToken, externalServers.k8sAuthMethodHost]

- why: Agents serve metrics only with both global.metrics.enabled and global.metrics.enableAgentMetrics.
  unless: agentMetrics
  paths:
    - global.metrics.enableAgentMetrics
    - global.metrics.agentMetricsRetentionTime
    - global.metrics.disableAgentHostName
    - global.metrics.enableHostMetrics
    - global.metrics.prefixFilter

- why: It turns on the metrics of agents, gateways and the UI. Set connectInject.metrics.defaultEnabled for those of proxies.
  unless: metrics
  paths: [global.metrics.enabled]

- why: externalServers.enabled is not true.
  unless: externalServers
  paths: [externalServers]

- why: server.exposeService.enabled is not true.
  unless: exposeService
  paths: [server.exposeService]

- why: server.exposeService.type is not NodePort.
  unless: exposeNodePorts
  paths: [server.exposeService.nodePort]

- why: server.snapshots.enabled is not true.
  unless: snapshots
  paths: [server.snapshots]

- why: ui.enabled is off.
  unless: ui
  paths: [ui]

- why: The UI shows no metrics, as ui.metrics.enabled is off.
  unless: uiMetrics
  paths: [ui.metrics]

- why: The UI has no Service.
  unless: uiService
  paths: [ui.service, ui.ingress]

- why: ui.service.type is ClusterIP.
  unless: uiNodePorts
  paths: [ui.service.nodePort]

- why: The servers have no such port with these values of global.tls.
  unless: httpPort
  paths: [ui.service.port.http, ui.service.nodePort.http, server.exposeService.nodePort.http]

- why: The servers have no such port without global.tls.enabled.
  unless: tls
  paths: [ui.service.port.https, ui.service.nodePort.https, server.exposeService.nodePort.https]

- why: ui.ingress.enabled is not true.
  unless: uiIngress
  paths: [ui.ingress]

- why: There is no DNS Service. It needs dns.enabled, and servers or client agents of this chart.
  unless: dnsService
  paths: [dns.enabled, dns.type, dns.clusterIP, dns.annotations, dns.additionalSpec]

- why: Catalog sync is off, as syncCatalog.enabled is not true.
  unless: sync
  paths: [syncCatalog]

- why: Neither connectInject.enabled nor syncCatalog.enabled is true.
  unless: injector
  paths: [connectInject, global.peering]

# Values that never have an effect.

- why: A gateway's pod gets the containers of any meshed pod; see connectInject.initContainer and lifecycleContainer.
  paths:
    - meshGateway.initServiceInitContainer
    - meshGateway.initCopyConsulContainer
    - ingressGateways.defaults.initCopyConsulContainer
    - terminatingGateways.defaults.initCopyConsulContainer

- why: A gateway's name is flat, and is written under the release's namespace.
  paths: [ingressGateways.defaults.consulNamespace, terminatingGateways.defaults.consulNamespace]

- why: Set meshGateway.mode in a ProxyDefaults resource. The mesh gateway always has its Service.
  paths: [meshGateway.globalMode, meshGateway.service.enabled]

- why: The chart runs no API gateway, and nothing for the Gateway API. See docs/tasks/ingress.md for other ways in.
  paths:
    - apiGateway
    - connectInject.apiGateway
    - global.installK8sNetworkingCRDs
    - global.crds

- why: The chart runs no such program.
  paths: [telemetryCollector, global.metrics.enableTelemetryCollector, prometheus, tests, dns.proxy]

- why: Set our image with `image`, and the proxy's with proxy.image.
  paths: [global.imageK8S, global.imageConsulDataplane, global.imageEnvoy, connectInject.imageConsul]

- why: Set Consul's `telemetry` in server.extraConfig or client.extraConfig.
  paths: [global.metrics.datadog]

- why: They describe Jobs and containers of consul-k8s that this chart does not have. acls.init describes its ACL Job.
  paths:
    - global.acls.logLevel
    - global.acls.resources
    - global.acls.tolerations
    - global.acls.nodeSelector
    - global.acls.annotations
    - global.tls.logLevel
    - global.tls.annotations
    - global.gossipEncryption.logLevel
    - global.consulAPITimeout
    - global.consulSidecarContainer
    - global.argocd
    - global.podSecurityContext
    - global.generateManifests
    - global.generateManifestsStorage
    - global.generateManifestsStorageClassName
    - global.openshift.crds
    - global.openshift.upgradeTo419From418
    - global.openshift.isOcpGreaterthan4_18
    - server.containerSecurityContext.aclInit
    - server.containerSecurityContext.tlsInit
    - client.containerSecurityContext.aclInit
    - client.containerSecurityContext.tlsInit
    - client.aclInit

- why: A client agent is ready while it reaches a server, and no probe restarts it.
  paths: [client.livenessProbe, client.readinessProbe]

- why: They belong to Enterprise, federation, HCP or Vault, which are not supported.
  paths:
    - global.adminPartitions.name
    - global.adminPartitions.service
    - global.enterpriseLicense.secretKey
    - global.enterpriseLicense.enableLicenseAutoload
    - global.federation.primaryDatacenter
    - global.federation.primaryGateways
    - global.federation.k8sAuthMethodHost
    - global.federation.logLevel
    - global.acls.replicationToken.secretKey
    - global.acls.partitionToken.secretKey
    - global.cloud
    - global.secretsBackend.vault
    - server.enterpriseLicense
    - server.auditLogs
    - server.snapshotAgent
    - client.snapshotAgent

- why: Names follow their Kubernetes namespace with global.enableConsulNamespaces, and are flat without it.
  paths: [connectInject.consulNamespaces]

- why: Synced services have flat names; syncCatalog.addK8SNamespaceSuffix keeps namespaces apart.
  paths: [syncCatalog.consulNamespaces]

- why: consul-k8s has no such value either; global.acls.manageSystemACLs turns ACLs on.
  paths: [global.acls.enabled]

- why: The injector does that work, always. configEntries.enabled turns its controller of config entries off.
  paths:
    - controller.enabled
    - controller.replicas
    - controller.logLevel
    - controller.serviceAccount
    - controller.resources
    - controller.nodeSelector
    - controller.tolerations
    - controller.affinity
    - controller.priorityClassName
    - controller.aclToken
    - connectInject.healthChecks
    - connectInject.centralConfig
    - connectInject.globalConfigACLToken

- why: The webhook's certificate is set under `certificates`.
  paths: [webhookCertManager]

- why: There is no CNI plugin. connectInject.cni.enabled installs the node agent, whose values are under nodeAgent.
  paths:
    - connectInject.cni.autorotateToken
    - connectInject.cni.tokenExpiration
    - connectInject.cni.logLevel
    - connectInject.cni.namespace
    - connectInject.cni.cniBinDir
    - connectInject.cni.cniNetDir
    - connectInject.cni.multus
    - connectInject.cni.resources
    - connectInject.cni.resourceQuota
    - connectInject.cni.securityContext
    - connectInject.cni.updateStrategy

- why: >-
    The proxy always starts before the app and stops after it. connectInject.drainDelay sets how long before its app
    stops a pod leaves rotation, and dataplaneAsSidecarInitContainer.probeCheckFailureThreshold how long the proxy may
    take to start.
  paths:
    - connectInject.dataplaneAsSidecarInitContainer.defaultEnabled
    - connectInject.sidecarProxy.lifecycle.defaultEnabled
    - connectInject.sidecarProxy.lifecycle.defaultEnableShutdownDrainListeners
    - connectInject.sidecarProxy.lifecycle.defaultStartupGracePeriodSeconds

- why: The chart has no hooks; after uninstalling, run consul-injector sweep --remove-synced.
  paths: [syncCatalog.cleanupNodeOnRemoval]

- why: Metrics are always served, at /metrics on connectInject.ports.ops.
  paths: [syncCatalog.metrics]

- why: Catalog sync runs in the injector's pods; set this under connectInject.
  paths:
    - syncCatalog.affinity
    - syncCatalog.annotations
    - syncCatalog.extraLabels
    - syncCatalog.image
    - syncCatalog.logLevel
    - syncCatalog.nodeSelector
    - syncCatalog.priorityClassName
    - syncCatalog.resources
    - syncCatalog.serviceAccount
    - syncCatalog.tolerations
