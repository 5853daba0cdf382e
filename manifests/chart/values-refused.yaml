# Values of consul-k8s's chart that ask for safety or a topology that this chart lacks. The install stops, and prints
# `why`, if one is true or not empty. `unless` names a condition in templates/_unread-values.tpl that lifts the refusal.

- why: The chart runs no Consul agent with these values. Set server.enabled, or set this where your servers are installed.
  unless: knowsAgents
  paths:
    - global.gossipEncryption.autoGenerate
    - global.gossipEncryption.secretName
    - global.tls.enableAutoEncrypt
    - global.tls.caKey.secretName

- why: It is used only with global.tls.enabled; set that too.
  unless: tls
  paths: [server.serverCert.secretName]

- why: The chart sets up no federation or link to HCP, and makes no token for them; remove it.
  paths:
    - global.federation.enabled
    - global.federation.createFederationSecret
    - global.acls.createReplicationToken
    - global.acls.replicationToken.secretName
    - global.cloud.enabled

- why: That needs Consul Enterprise, which is not supported; remove it.
  paths:
    - global.adminPartitions.enabled
    - global.acls.partitionToken.secretName
    - global.enterpriseLicense.secretName
    - server.enterpriseLicense.secretName
    - server.auditLogs.enabled

- why: The snapshot agent needs Consul Enterprise. Set server.snapshots.enabled for snapshots on a schedule.
  paths: [server.snapshotAgent.enabled, client.snapshotAgent.enabled]

- why: Certificates and tokens come from Kubernetes Secrets, not from Vault; name those in global.tls and global.acls.
  paths: [global.secretsBackend.vault.enabled]

- why: Put the CAs of Consul's servers in the Secret that consul.caCert names, and mount others with server.extraVolumes.
  paths: [global.trustedCAs]

- why: Kubernetes 1.25 removed PodSecurityPolicies; label the namespace for Pod Security instead.
  paths: [global.enablePodSecurityPolicies]

- why: It is an old name. Set global.acls.manageSystemACLs instead.
  paths: [global.bootstrapACLs]

- why: The injector has one token; name it in connectInject.aclInjectToken.
  paths: [connectInject.globalConfigACLToken.secretName, controller.aclToken.secretName]

# Not consul-k8s's. A release may have stored these, empty, and `helm upgrade --reuse-values` hands them back.
- why: Each pod keeps its own DNS settings; remove it.
  paths: [dns.clusterServers, dns.clusterDomain]
