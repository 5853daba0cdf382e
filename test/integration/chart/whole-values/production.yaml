# Every part that the chart runs, with its values away from their defaults.
global:
  name: east
  releaseLabel: earlier
  datacenter: east
  domain: mesh
  image: registry.test/consul:2
  imagePullPolicy: Always
  imagePullSecrets: [{name: pull}]
  logLevel: warn
  logJSON: true
  recursors: [192.0.2.53]
  extraLabels: {team: mesh}
  experiments: [v1dns]
  dualStack: {enabled: true}
  gossipEncryption: {secretName: gossip, secretKey: text}
  tls:
    enabled: true
    verify: false
    httpsOnly: false
    caCert: {secretName: ca, secretKey: ca.pem}
    caKey: {secretName: ca-key, secretKey: key.pem}
    serverAdditionalDNSSANs: [consul.example.com]
    serverAdditionalIPSANs: [192.0.2.1]
  acls:
    manageSystemACLs: true
    bootstrapToken: {secretName: root, secretKey: id}
  metrics:
    enabled: true
    enableAgentMetrics: true
    agentMetricsRetentionTime: 5m
    disableAgentHostName: true
    enableHostMetrics: true
    prefixFilter: {allowList: [consul.rpc], blockList: [consul.raft]}
server:
  enabled: true
  replicas: 3
  bootstrapExpect: 4
  storage: 20Gi
  storageClass: ssd
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  enableAgentDebug: true
  limits: {requestLimits: {mode: permissive, readRate: 500}}
  exposeGossipAndRPCPorts: true
  ports: {serflan: {port: 9301}}
  exposeService: {enabled: true, type: NodePort, nodePort: {https: 30501, serf: 30301}, annotations: "a: b"}
  service: {annotations: "a: b"}
  serviceAccount: {annotations: "a: b"}
  updatePartition: 1
  secretKeeper: {certLifetime: 720h}
  snapshots: {enabled: true, interval: 30m, keep: 5, storage: 1Gi}
  resources: {limits: {memory: 1Gi}}
  extraConfig: '{"raft_snapshot_threshold": 100}'
  extraVolumes: [{type: secret, name: more, load: true}]
  extraEnvironmentVars: {TZ: UTC}
  tolerations: "- operator: Exists"
  nodeSelector: "pool: consul"
  priorityClassName: high
  annotations: "a: b"
  extraLabels: {tier: data}
client:
  enabled: true
  image: registry.test/consul:3
  logLevel: debug
  join: [consul.example.com]
  grpc: false
  exposeGossipPorts: true
  hostNetwork: true
  dnsPolicy: Default
  dataDirectoryHostPath: /var/lib/consul
  nodeMeta: {rack: a}
  serviceAccount: {annotations: "a: b"}
  resources: {limits: {memory: 1Gi}}
  securityContext: {runAsUser: 101}
  containerSecurityContext: {client: {readOnlyRootFilesystem: false}}
  extraConfig: '{"advertise_addr_wan": "HOST_IP"}'
  extraVolumes: [{type: configMap, name: more, load: true}]
  extraContainers: [{name: tail, image: registry.test/tail}]
  extraEnvironmentVars: {TZ: UTC}
  updateStrategy: "type: OnDelete"
  affinity: "nodeAffinity: {}"
  tolerations: "- operator: Exists"
  nodeSelector: "pool: apps"
  priorityClassName: high
  annotations: "a: b"
  extraLabels: {tier: node}
ui:
  service:
    type: NodePort
    port: {http: 8080, https: 8443}
    nodePort: {https: "30443"}
    annotations: "a: b"
    additionalSpec: "externalTrafficPolicy: Local"
  ingress:
    enabled: true
    ingressClassName: nginx
    pathType: Exact
    hosts: [{host: consul.example.com, paths: [/ui, /v1]}]
    tls: [{hosts: [consul.example.com], secretName: ui}]
    annotations: "a: b"
  metrics: {baseURL: "http://prometheus.monitoring"}
  dashboardURLTemplates: {service: "https://grafana.example.com"}
dns:
  enabled: true
  type: LoadBalancer
  clusterIP: 10.96.0.53
  annotations: "a: b"
  additionalSpec: "externalTrafficPolicy: Local"
